// Tagged or parsed words that can be crossed out and corrected.

import { html, hue, percent, plural } from "./dom.js";
import { drawArcs } from "./tree.js";

export const valuesOf = (answer) => answer.heads ?? answer.labels;

export class Words {
  // `edits` maps a position to its correction, or to null if it is only wrong. Without `onEdit`
  // the words are for reading alone. `earlier` is another answer for the same words.
  constructor({ prediction, answer, labels, edits, earlier, onEdit, onWord }) {
    Object.assign(this, { tokens: prediction.tokens, answer, labels, onEdit, onWord });
    this.marks = edits ?? new Map();
    this.values = valuesOf(answer);
    this.earlier = valuesOf(earlier ?? answer);
    this.sentences = prediction.sentences ?? [[0, this.tokens.length]];
    this.words = this.tokens.map((_, at) => this.word(at));
    const row = { class: "words", dir: "auto", onkeydown: (event) => this.step(event) };
    this.element = this.row = html("div", row, this.words);
    if (answer.heads) {
      const frame = { class: "tree", role: "group", "aria-label": "Tree", tabindex: onEdit ? null : 0 };
      // Only if the frame runs the same way does the part that does not fit lie where it scrolls.
      this.row.removeAttribute("dir");
      this.element = html("div", { ...frame, dir: "auto" }, this.row);
      new ResizeObserver(() => this.redraw()).observe(this.row);
    }
    for (const at of this.marks.keys()) this.showMark(at);
  }

  get size() {
    return this.marks.size;
  }

  get caption() {
    return plural(this.size, "mark");
  }

  judgement() {
    const marks = [...this.marks];
    const wrong = marks.filter(([, right]) => right === null).map(([at]) => at);
    const corrections = marks.filter(([, right]) => right !== null);
    return { wrong, corrections: corrections.length ? Object.fromEntries(corrections) : null };
  }

  // A mark on an answer that has not moved is kept, so that sending it again takes one click.
  standing(next) {
    return new Map([...this.marks].filter(([at]) => valuesOf(next)[at] === this.values[at]));
  }

  changed(at) {
    return this.earlier[at] !== this.values[at];
  }

  toggle(at) {
    if (!this.onEdit || this.onWord(at)) return;
    if (!this.marks.delete(at)) this.marks.set(at, null);
    this.showMark(at);
    this.redraw();
    this.onEdit();
  }

  word(at) {
    const confidence = this.answer.confidence?.[at];
    const label = this.answer.labels?.[at];
    const visible = label ? `${this.tokens[at]} ${label}` : this.tokens[at];
    const head = this.answer.heads ? `, attached to ${this.name(this.values[at])}` : "";
    const token = html(
      "button",
      {
        class: "token",
        type: "button",
        disabled: this.onEdit ? null : "",
        "aria-pressed": false,
        "aria-label": `${visible}${head}. Cross out`,
        title: confidence == null ? null : `${percent(confidence, 0)} sure`,
        onclick: () => this.toggle(at),
      },
      html("span", { class: "form" }, this.tokens[at]),
      " ",
      label && html("span", { class: "label", "--hue": hue(label, this.labels) }, label),
      confidence != null && html("span", { class: "confidence", "--share": percent(confidence) }),
    );
    const was =
      this.changed(at) && html("span", { class: "was" }, `was ${this.name(this.earlier[at])}`);
    return html("div", { class: was ? "word changed" : "word" }, token, was);
  }

  showMark(at) {
    const word = this.words[at];
    word.firstChild.ariaPressed = this.marks.has(at);
    word.querySelector("select")?.remove();
    if (this.marks.has(at)) word.firstChild.after(this.corrector(at));
  }

  corrector(at) {
    const [first, end] = this.sentences.find(([, end]) => at < end);
    const others = Array.from({ length: end - first }, (_, place) => first + place + 1);
    const heads = [0, ...others.filter((head) => head !== at + 1)];
    const choices = (this.answer.heads ? heads : this.labels).filter(
      (each) => each !== this.values[at],
    );
    const select = html(
      "select",
      {
        "aria-label": `The right ${this.answer.heads ? "head" : "label"} of ${this.tokens[at]}`,
        onchange: () => {
          this.marks.set(at, choices[select.selectedIndex - 1] ?? null);
          this.redraw();
          this.onEdit();
        },
      },
      ["wrong", ...choices.map((each) => this.name(each))].map((text) => html("option", {}, text)),
    );
    select.selectedIndex = choices.indexOf(this.marks.get(at)) + 1;
    return select;
  }

  name(value) {
    if (!this.answer.heads) return value;
    const token = this.tokens[value - 1];
    const repeated = this.tokens.indexOf(token) !== this.tokens.lastIndexOf(token);
    return value === 0 ? "the root" : repeated ? `${token} (${value})` : token;
  }

  redraw() {
    if (this.answer.heads) drawArcs(this);
  }

  step({ key, target }) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const at = this.words.findIndex((word) => word.firstChild === target);
    const forward = this.row.matches(":dir(rtl)") ? -1 : 1;
    if (step && at >= 0) this.words[at + step * forward]?.firstChild.focus();
  }
}

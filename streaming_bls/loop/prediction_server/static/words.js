// A tagged, chunked or parsed sentence whose words can be crossed out and corrected.

import { html, percent } from "./dom.js";
import { drawArcs } from "./tree.js";

const GOLDEN_SECTION = 0.618;

export const valuesOf = (answer) => answer.heads ?? answer.labels;

export class Words {
  // `marks` maps a position to its correction, or to null if it is only wrong. Without `marks`
  // the sentence is for reading alone. `before` is an earlier answer for the same sentence.
  constructor({ tokens, answer, labels, marks, before, onMark }) {
    Object.assign(this, { tokens, answer, labels, marks, onMark });
    this.values = valuesOf(answer);
    this.earlier = before ? valuesOf(before) : this.values;
    this.words = tokens.map((_, at) => this.word(at));
    this.row = html(
      "div",
      {
        class: answer.spans ? "words spans" : "words",
        dir: "auto",
        onkeydown: (e) => this.step(e),
      },
      answer.spans ? this.inSpans() : this.words,
    );
    this.element = answer.heads ? html("div", { class: "tree" }, this.row) : this.row;
    if (answer.heads) new ResizeObserver(() => this.redraw()).observe(this.row);
    for (const at of marks?.keys() ?? []) this.showMark(at);
  }

  changed(at) {
    return this.earlier[at] !== this.values[at];
  }

  toggle(at) {
    if (!this.marks) return;
    if (!this.marks.delete(at)) this.marks.set(at, null);
    this.showMark(at);
    this.redraw();
    this.onMark();
  }

  word(at) {
    const confidence = this.answer.confidence?.[at];
    const label = this.answer.labels?.[at];
    const said = this.answer.heads ? `attached to ${this.name(this.values[at])}` : label;
    const token = html(
      "button",
      {
        class: "token",
        type: "button",
        disabled: this.marks ? null : "",
        "aria-pressed": false,
        "aria-label": `${this.tokens[at]}, ${said}. Cross out`,
        title: confidence == null ? null : `${percent(confidence, 0)} sure`,
        onclick: () => this.toggle(at),
      },
      html("span", { class: "form" }, this.tokens[at]),
      label && this.coloured(label === "O" ? "label plain" : "label", label),
      confidence != null && html("span", { class: "confidence", "--share": percent(confidence) }),
    );
    const was =
      this.changed(at) && html("span", { class: "was" }, `was ${this.name(this.earlier[at])}`);
    return html("div", { class: was ? "word changed" : "word" }, token, was);
  }

  coloured(kind, label) {
    return html("span", { class: kind, "--hue": hue(label, this.labels) }, label);
  }

  inSpans() {
    const parts = [...this.words];
    for (const { label, token_start: start, token_end: end } of this.answer.spans.toReversed()) {
      const type = this.coloured("span-type", label);
      const inside = html("div", { class: "words" }, this.words.slice(start, end));
      const span = html("div", { class: "span", "--hue": hue(label, this.labels) }, type, inside);
      parts.splice(start, end - start, span);
    }
    return parts;
  }

  showMark(at) {
    const word = this.words[at];
    word.firstChild.ariaPressed = this.marks.has(at);
    word.querySelector("select")?.remove();
    if (this.marks.has(at)) word.firstChild.after(this.corrector(at));
  }

  corrector(at) {
    const heads = [0, ...this.tokens.map((_, other) => other + 1)].filter(
      (head) => head !== at + 1,
    );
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
          this.onMark();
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

// Neighbours in the model's list of types get distant colours, clear of the red that means wrong.
function hue(label, labels) {
  const typeOf = (each) => each.replace(/^[BI]-/, "");
  const place = [...new Set(labels.map(typeOf))].indexOf(typeOf(label));
  return 65 + 265 * (((place + 1) * GOLDEN_SECTION) % 1);
}

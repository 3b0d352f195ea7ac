// Tagged or parsed words that can be crossed out and corrected.

import { conflictsWith } from "./conflicts.js";
import { html, hue, percent, plural, update } from "./dom.js";
import { drawArcs } from "./tree.js";

const CONFLICT =
  "This parser draws one tree, with no crossing arcs. Cross those out too, or choose another head.";

export const valuesOf = (answer) => answer.heads ?? answer.labels;

export class Words {
  // `edits.marks` maps a position to its correction, or to null if it is only wrong, and
  // `edits.relations` to its relation. Without `onEdit` the words are for reading alone. `earlier`
  // is another answer for the same words.
  constructor({ prediction, answer, labels, edits, earlier, onEdit, onWord }) {
    Object.assign(this, { tokens: prediction.tokens, answer, labels, onEdit, onWord });
    this.marks = edits?.marks ?? new Map();
    this.relations = edits?.relations ?? new Map();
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
      this.warning = html("p", { class: "conflict", role: "status" });
      this.element = html("div", {}, html("div", { ...frame, dir: "auto" }, this.row), this.warning);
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

  get disputed() {
    return [...this.marks.keys()];
  }

  // For each corrected head, the words whose heads cannot stand beside it.
  get conflicts() {
    if (!this.answer.heads) return [];
    const heads = this.values.map((head, at) => (this.marks.has(at) ? this.marks.get(at) : head));
    return this.disputed.flatMap((at) => {
      if ([null, this.values[at]].includes(heads[at])) return [];
      const sentence = this.sentences.find(([, end]) => at < end);
      const hasOneRoot = this.values.slice(...sentence).filter((head) => !head).length === 1;
      const others = conflictsWith(heads, at, sentence, hasOneRoot);
      return others.length ? [{ at, others }] : [];
    });
  }

  judgement() {
    if (this.conflicts.length) throw new Error("the heads make no tree that this parser can draw");
    const marks = [...this.marks].filter(([at, right]) => right !== this.values[at]);
    const some = (entries) => (entries.length ? Object.fromEntries(entries) : null);
    return {
      wrong: marks.filter(([, right]) => right === null).map(([at]) => at),
      corrections: some(marks.filter(([, right]) => right !== null)),
      relations: some([...this.relations]),
    };
  }

  // A mark on an answer that has not moved is kept, so that sending it again takes one click.
  standing(next) {
    const relations = new Map([...this.relations].filter(([at, right]) => next.labels[at] !== right));
    const marks = new Map([...relations.keys()].map((at) => [at, valuesOf(next)[at]]));
    for (const [at, right] of this.marks) {
      if (right !== this.values[at] && valuesOf(next)[at] === this.values[at]) marks.set(at, right);
    }
    return { marks, relations };
  }

  changed(at) {
    return this.earlier[at] !== this.values[at];
  }

  toggle(at) {
    if (!this.onEdit || this.onWord(at)) return;
    if (!this.marks.delete(at)) this.marks.set(at, null);
    this.relations.delete(at);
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
    for (const select of word.querySelectorAll("select")) select.remove();
    if (!this.marks.has(at)) return;
    const hasRelation = this.answer.heads && this.answer.labels;
    word.firstChild.after(this.corrector(at), ...(hasRelation ? [this.relationCorrector(at)] : []));
  }

  // A word whose relation is corrected keeps its head, unless the user has given it another.
  relationCorrector(at) {
    const onchange = () => {
      this.relations.set(at, select.value);
      if (this.marks.get(at) === null) this.marks.set(at, this.values[at]);
      select.previousSibling.replaceWith(this.corrector(at));
      this.redraw();
      this.onEdit();
    };
    const attributes = { "aria-label": `The right relation of ${this.tokens[at]}`, onchange };
    const select = html("select", attributes, this.labels.map((label) => html("option", {}, label)));
    select.value = this.relations.get(at) ?? this.answer.labels[at];
    return select;
  }

  corrector(at) {
    const [first, end] = this.sentences.find(([, end]) => at < end);
    const others = Array.from({ length: end - first }, (_, place) => first + place + 1);
    const heads = [0, ...others.filter((head) => head !== at + 1)];
    const choices = this.answer.heads ? heads : this.labels.filter((it) => it !== this.values[at]);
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
    if (!this.answer.heads) return;
    drawArcs(this);
    const quoted = (words) => words.map((at) => `“${this.name(at + 1)}”`).join(", ");
    const said = this.conflicts.map(
      ({ at, others }) => `The head of ${quoted([at])} cannot stand beside that of ${quoted(others)}. `,
    );
    update(this.warning, said, said.length > 0 && CONFLICT);
  }

  step({ key, target }) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const at = this.words.findIndex((word) => word.firstChild === target);
    const forward = this.row.matches(":dir(rtl)") ? -1 : 1;
    if (step && at >= 0) this.words[at + step * forward]?.firstChild.focus();
  }
}

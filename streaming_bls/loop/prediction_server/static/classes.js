// A text's likeliest classes, of which a user picks the right one.

import { html, percent } from "./dom.js";

let groups = 0; // The page may show two answers, whose buttons must not be one group.

export class Classes {
  // `edits` is the class that was picked, or null if the answer is only wrong. `earlier` is another
  // answer for the same text.
  constructor({ answer, labels, edits = answer.label, earlier = answer, onEdit }) {
    Object.assign(this, { shown: answer.label, picked: edits, onEdit });
    const radio = radioOf(`classes-${groups++}`);
    const listed = answer.classes.map(({ label }) => label);
    const others = [null, ...labels.filter((label) => !listed.includes(label))];
    const select = html(
      "select",
      {
        "aria-label": "Another class",
        onchange: () => {
          other.firstChild.checked = true;
          this.pick(others[select.selectedIndex]);
        },
      },
      others.map((label) => html("option", {}, label ?? "Wrong, and I do not know which")),
    );
    select.selectedIndex = Math.max(others.indexOf(edits), 0);
    const pickOther = () => this.pick(others[select.selectedIndex]);
    const other = html("div", {}, radio(!listed.includes(edits), pickOther, "None of these"), select);
    const rows = answer.classes.map(({ label, probability }) =>
      html(
        "label",
        {},
        radio(label === edits, () => this.pick(label)),
        html("bdi", {}, label),
        html("span", { class: "confidence", "--share": percent(probability) }),
        html("span", {}, percent(probability, 0)),
      ),
    );
    const was = earlier.label !== answer.label && html("p", { class: "was" }, `was ${earlier.label}`);
    const group = { class: "classes", role: "radiogroup", "aria-label": "The right class" };
    this.element = html("div", group, rows, other, was);
  }

  get size() {
    return Number(this.picked !== this.shown);
  }

  get caption() {
    return this.picked === null ? "as wrong" : "the correction";
  }

  get disputed() {
    return this.size ? [0] : [];
  }

  judgement() {
    return this.size && this.picked !== null ? { label: this.picked } : { loss: this.size };
  }

  // What is still to be said of a new answer, so that sending it again takes one click.
  standing(next) {
    const isMoot = !this.size || (this.picked === null && next.label !== this.shown);
    return isMoot ? next.label : this.picked;
  }

  pick(label) {
    this.picked = label;
    this.onEdit();
  }
}

const radioOf = (name) => (checked, onchange, label) =>
  html("input", { type: "radio", name, "aria-label": label, onchange, checked: checked ? "" : null });

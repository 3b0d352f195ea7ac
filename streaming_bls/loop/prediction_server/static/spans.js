// A text whose spans can be edited: select words to add one, and click one to remove it.

import { html, hue, percent, plural } from "./dom.js";

const KEYS = "1234567890";
const same = (a, b) =>
  a.token_start === b.token_start && a.token_end === b.token_end && a.label === b.label;
const overlap = (a, b) => a.token_start < b.token_end && b.token_start < a.token_end;
const without = (spans, others) => spans.filter((span) => !others.some((it) => same(span, it)));
const asEdit = ({ token_start, token_end, label }) => ({ token_start, token_end, label });

// These last from one text to the next.
let chosenType = null;
let readsAll = true;

export class SpanEditor {
  // `edits` are the spans that the user wants. Without `onEdit` the text is for reading alone.
  // `earlier` is another answer for the same text.
  constructor({ text, prediction, answer, labels, edits, earlier, onEdit, onWord }) {
    Object.assign(this, { prediction, answer, labels, earlier, onEdit, onWord });
    this.wanted = edits ?? answer.spans;
    this.types = labels.filter((label) => label.startsWith("B-")).map((label) => label.slice(2));
    if (!this.types.includes(chosenType)) chosenType = this.types[0];
    this.gaps = prediction.tokens.map((_, at) =>
      !at ? "" : text?.slice(prediction.offsets[at - 1][1], prediction.offsets[at][0]) ?? " ",
    );
    this.cursor = this.anchor = 0;
    this.text = html("div", { class: "text", dir: "auto" });
    this.tools = html("div", { class: "types", role: "group", "aria-label": "Type to add" });
    this.element = html("div", {}, onEdit && this.tools, this.text, onEdit && this.scope());
    if (onEdit) this.listen();
    this.draw();
  }

  get size() {
    const { add, remove } = this.judgement();
    return add.length + remove.length;
  }

  get caption() {
    return plural(this.size, "edit");
  }

  judgement() {
    const whole = [{ token_start: 0, token_end: this.prediction.tokens.length }];
    return {
      remove: without(this.answer.spans, this.wanted).map(asEdit),
      add: without(this.wanted, this.answer.spans).map(asEdit),
      reviewed: readsAll ? whole : "spans",
    };
  }

  // What the next answer is to be edited into, so that sending it again takes one click.
  standing(next) {
    const { add, remove } = this.judgement();
    const kept = without(next.spans, remove).filter((it) => !add.some((new_) => overlap(it, new_)));
    return [...kept, ...add];
  }

  listen() {
    let pressed = -1;
    this.text.addEventListener("mousedown", ({ target }) => (pressed = this.pieces.indexOf(target)));
    this.text.addEventListener("mouseup", ({ target }) => {
      // A quick drag can end before the browser has selected anything.
      const ends = [pressed, this.pieces.indexOf(target)];
      if (!this.addSelection() && !ends.includes(-1) && ends[0] !== ends[1]) this.add(...ends);
      pressed = -1;
    });
    this.element.addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey || event.altKey) && this.press(event)) {
        event.preventDefault();
      }
    });
  }

  press({ key, shiftKey, target }) {
    const type = this.types[KEYS.indexOf(key)];
    const onWord = target.matches(".piece");
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key] * (this.text.matches(":dir(rtl)") ? -1 : 1);
    if (type) this.choose(type);
    else if (onWord && step) this.move(this.cursor + step, shiftKey);
    else if (onWord && [" ", "Enter"].includes(key)) this.activate(this.cursor, true);
    else return false;
    return true;
  }

  choose(type) {
    chosenType = type;
    if (this.cursor !== this.anchor) this.add(this.anchor, this.cursor);
    else if (!this.addSelection()) this.draw();
  }

  move(to, extends_) {
    this.cursor = Math.max(0, Math.min(to, this.pieces.length - 1));
    if (!extends_) this.anchor = this.cursor;
    this.showCursor(true);
  }

  activate(at, adds) {
    if (this.onWord?.(at)) return;
    const span = this.wanted.find((it) => it.token_start <= at && at < it.token_end);
    if (adds && (!span || this.cursor !== this.anchor)) return this.add(this.anchor, at);
    this.cursor = this.anchor = at;
    if (span) this.edit(without(this.wanted, [span]));
    else this.showCursor(false);
  }

  // A selection grows to whole words.
  addSelection() {
    const selection = getSelection();
    if (selection.isCollapsed) return false;
    const range = selection.getRangeAt(0);
    const covered = this.pieces.flatMap((piece, at) => {
      const word = piece.firstChild;
      const endsBefore = range.endContainer === word && range.endOffset === 0;
      const startsAfter = range.startContainer === word && range.startOffset === word.length;
      return range.intersectsNode(word) && !endsBefore && !startsAfter ? [at] : [];
    });
    if (!covered.length) return false;
    selection.removeAllRanges();
    this.add(covered[0], covered.at(-1));
    return true;
  }

  add(one, other) {
    const [first, last] = [Math.min(one, other), Math.max(one, other)];
    const span = { token_start: first, token_end: last + 1, label: chosenType };
    this.cursor = this.anchor = last;
    if (chosenType) this.edit([...this.wanted.filter((it) => !overlap(it, span)), span]);
  }

  edit(wanted) {
    this.wanted = wanted;
    this.draw(true);
    this.onEdit();
  }

  draw(focuses = this.element.contains(document.activeElement)) {
    const removed = this.judgement().remove;
    this.pieces = this.prediction.tokens.map((token, at) => {
      const holds = (span) => span.token_start <= at && at < span.token_end;
      const span = this.wanted.find(holds);
      const controls = this.onEdit && {
        role: "button",
        "aria-label": span ? `${token}, ${span.label}. Remove` : `${token}. Add a span`,
        onclick: (event) => (event.stopPropagation(), this.activate(at, false)),
      };
      const kind = !span && removed.some(holds) ? "piece removed" : "piece";
      return html("span", { class: kind, ...controls }, token);
    });
    const parts = this.pieces.map((piece, at) => [this.gaps[at], piece]);
    for (const span of this.wanted) {
      const inside = parts.slice(span.token_start, span.token_end).flat();
      parts.fill([], span.token_start, span.token_end);
      parts[span.token_start] = [inside[0], this.highlight(span, inside.slice(1))];
    }
    this.text.replaceChildren(html("p", {}, parts.flat()));
    this.tools.replaceChildren(...this.types.map((type, at) => this.typeButton(type, KEYS[at])));
    if (this.onEdit) this.showCursor(focuses);
  }

  highlight(span, inside) {
    const predicted = this.answer.spans.find((it) => same(it, span));
    const isNew = predicted && this.earlier && !this.earlier.spans.some((it) => same(it, span));
    const attributes = {
      class: !predicted ? "added" : isNew ? "changed" : null,
      "--hue": hue(span.label, this.labels),
      title: predicted ? `${percent(predicted.confidence, 0)} sure` : "Added by you",
      onclick: () => this.onEdit && this.activate(span.token_start, false),
    };
    return html("mark", attributes, inside, html("span", { class: "span-type" }, span.label));
  }

  showCursor(focuses) {
    const [first, last] = [this.anchor, this.cursor].sort((a, b) => a - b);
    for (const [at, piece] of this.pieces.entries()) {
      piece.tabIndex = at === this.cursor ? 0 : -1;
      piece.classList.toggle("selected", first < last && first <= at && at <= last);
    }
    if (focuses) this.pieces[this.cursor].focus({ preventScroll: true });
  }

  typeButton(type, key) {
    const attributes = {
      type: "button",
      "aria-pressed": type === chosenType,
      "aria-keyshortcuts": key,
      "--hue": hue(type, this.labels),
      onmousedown: (event) => event.preventDefault(), // Which would drop the selection.
      onclick: () => this.choose(type),
    };
    return html("button", attributes, type, key && html("kbd", { "aria-hidden": true }, key));
  }

  scope() {
    const box = html("input", { type: "checkbox", onchange: () => (readsAll = box.checked) });
    box.checked = readsAll;
    return html("label", { class: "scope" }, box, "I read the whole text, not only its spans");
  }
}

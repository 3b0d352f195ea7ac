// A text whose spans can be edited: choose words to add one, and click one to remove it.

import { html, hue, percent, plural } from "./dom.js";
import { followPointer, wordOnNextLine } from "./pointing.js";

const KEYS = "1234567890";
const same = (a, b) =>
  a.token_start === b.token_start && a.token_end === b.token_end && a.label === b.label;
const overlap = (a, b) => a.token_start < b.token_end && b.token_start < a.token_end;
const without = (spans, others) => spans.filter((span) => !others.some((it) => same(span, it)));
const asEdit = ({ token_start, token_end, label }) => ({ token_start, token_end, label });

// What was last chosen, which the next text begins with.
const latest = { type: null, readsAll: true };

export class SpanEditor {
  // `edits` are the spans that the user wants. Without `onEdit` the text is for reading alone.
  // `earlier` is another answer for the same text. `text` is a string, or a list of code points.
  constructor({ text, prediction, answer, labels, edits, earlier, onEdit, onWord }) {
    Object.assign(this, { prediction, answer, labels, earlier, onEdit, onWord });
    this.wanted = edits ?? answer.spans;
    this.types = labels.filter((label) => label.startsWith("B-")).map((label) => label.slice(2));
    this.type = this.types.includes(latest.type) ? latest.type : this.types[0];
    this.readsAll = latest.readsAll;
    const { tokens, offsets } = prediction;
    this.gaps = tokens.map((_, at) => {
      const [start, end] = at && offsets ? [offsets[at - 1][1], offsets[at][0]] : [0, at && 1];
      return at && text ? [...text.slice(start, end)].join("") : " ".repeat(start < end);
    });
    this.cursor = this.anchor = 0;
    this.text = html("div", { class: onEdit ? "text editable" : "text", dir: "auto" });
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

  // The tokens of which the user wants something else.
  get disputed() {
    const { add, remove } = this.judgement();
    return [...remove, ...add].flatMap((span) => [span.token_start, span.token_end - 1]);
  }

  judgement() {
    return {
      remove: without(this.answer.spans, this.wanted).map(asEdit),
      add: without(this.wanted, this.answer.spans).map(asEdit),
      ...(this.readsAll ? { complete: true } : { reviewed: "spans" }),
    };
  }

  // What the next answer is to be edited into, so that sending it again takes one click.
  standing(next) {
    const { add, remove } = this.judgement();
    const kept = without(next.spans, remove).filter((it) => !add.some((new_) => overlap(it, new_)));
    return [...kept, ...add];
  }

  listen() {
    const select = (words) => {
      [this.anchor, this.cursor] = words ?? [this.cursor, this.cursor];
      this.showCursor(false);
    };
    followPointer(this.text, () => this.pieces, {
      onDrag: select,
      onDrop: (words) => (words && !this.onWord(words[0]) ? this.add(...words) : select(null)),
      onTap: (at) => ((this.cursor = this.anchor = at), this.activate()),
    });
    this.element.addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey || event.altKey) && this.press(event)) {
        event.preventDefault();
      }
    });
  }

  press({ key, shiftKey, target }) {
    const alike = this.types.filter((type) => type[0].toLowerCase() === key.toLowerCase());
    const type = this.types[KEYS.indexOf(key)];
    if (!type && alike.length) this.choose(alike[(alike.indexOf(this.type) + 1) % alike.length], false);
    else if (type) this.choose(type, true);
    else if (!target.matches(".piece")) return false;
    else if ([" ", "Enter"].includes(key)) this.activate();
    else return this.move(key, shiftKey);
    return true;
  }

  choose(type, adds) {
    latest.type = this.type = type;
    if (adds && this.cursor !== this.anchor) this.add(this.anchor, this.cursor);
    else this.draw();
    this.tools.querySelector("[aria-pressed=true]").scrollIntoView({ block: "nearest" });
  }

  move(key, extends_) {
    const forward = this.text.matches(":dir(rtl)") ? -1 : 1;
    const to = {
      ArrowLeft: () => this.cursor - forward,
      ArrowRight: () => this.cursor + forward,
      ArrowUp: () => wordOnNextLine(this.pieces, this.cursor, -1),
      ArrowDown: () => wordOnNextLine(this.pieces, this.cursor, 1),
      Home: () => 0,
      End: () => Infinity,
    }[key];
    if (!to) return false;
    this.cursor = Math.max(0, Math.min(to(), this.pieces.length - 1));
    if (!extends_) this.anchor = this.cursor;
    this.showCursor(true);
    return true;
  }

  activate() {
    const at = this.cursor;
    if (this.onWord(at)) return;
    const span = this.wanted.find((it) => it.token_start <= at && at < it.token_end);
    if (span && at === this.anchor) this.edit(without(this.wanted, [span]));
    else this.add(this.anchor, at);
  }

  add(one, other) {
    const [first, last] = [Math.min(one, other), Math.max(one, other)];
    const span = { token_start: first, token_end: last + 1, label: this.type };
    this.cursor = this.anchor = last;
    if (this.type) this.edit([...this.wanted.filter((it) => !overlap(it, span)), span]);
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
    };
    return html("mark", attributes, inside, html("span", { class: "span-type" }, span.label));
  }

  showCursor(focuses) {
    const [first, last] = [this.anchor, this.cursor].sort((a, b) => a - b);
    for (const [at, piece] of this.pieces.entries()) {
      piece.tabIndex = at === this.cursor ? 0 : -1;
      piece.classList.toggle("selected", first < last && first <= at && at <= last);
    }
    if (!focuses) return;
    this.pieces[this.cursor].focus({ preventScroll: true });
    this.pieces[this.cursor].scrollIntoView({ block: "nearest" });
  }

  typeButton(type, key) {
    const attributes = {
      type: "button",
      "aria-pressed": type === this.type,
      "aria-keyshortcuts": key,
      "--hue": hue(type, this.labels),
      onclick: () => this.choose(type, true),
    };
    return html("button", attributes, type, key && html("kbd", { "aria-hidden": true }, key));
  }

  scope() {
    const onchange = () => (latest.readsAll = this.readsAll = box.checked);
    const box = html("input", { type: "checkbox", onchange });
    box.checked = this.readsAll;
    return html("label", { class: "scope" }, box, "I read the whole text, not only its spans");
  }
}

// An answer as it is shown: words to mark, spans to edit, classes, an output to rate, or a pair.

import { Classes } from "./classes.js";
import { html } from "./dom.js";
import { SpanEditor } from "./spans.js";
import { Words, valuesOf } from "./words.js";

const RATINGS = { Useless: 1, Poor: 0.75, Fair: 0.5, Good: 0.25, Perfect: 0 };
const OMISSIONS = {
  duplicate: "it came twice",
  overlap: "it overlaps another",
  unknown_label: "the model has no such label",
};
const SPAN_KEYS = {
  Arrows: "move",
  "Shift+Arrows": "select",
  Space: "add or remove",
  "1–9, A–Z": "choose the type",
};
const WORD_KEYS = { "← →": "move", Space: "cross out", Tab: "to its correction" };
const CLASS_KEYS = { "↑ ↓": "pick", Tab: "to the other classes" };

export const outputOf = (answer) =>
  JSON.stringify(valuesOf(answer) ?? answer.label ?? answer.chosen ?? answer.translation);
export const isTie = ({ pair }) => Boolean(pair) && outputOf(pair[0]) === outputOf(pair[1]);

export function instruction(prediction) {
  const { pair, spans, heads, labels } = prediction;
  if (isTie(prediction)) return "Both answers came out the same, so there is nothing to choose.";
  if (pair) return "Choose the better answer.";
  if (prediction.classes) return "Pick the right class, if it is not the first.";
  if (spans) return "Click a word or drag over several to add a span. Click a span to remove it.";
  if (heads)
    return "Click each word whose head or relation is wrong. Correct it if you like.";
  if (labels) return "Click each word whose label is wrong. Correct it if you like.";
  return "Rate the answer.";
}

export function leftOut({ text }, { left_out: parts }) {
  const said = parts?.map(({ reason, label, start, end }) => {
    const words = text && start != null ? `“${text.slice(start, end)}” as ` : "";
    return `${words}${label} (${OMISSIONS[reason]})`;
  });
  return said && `Left out of the base: ${said.join("; ")}.`;
}

export function keysOf({ spans, classes }, more) {
  const own = spans ? SPAN_KEYS : classes ? CLASS_KEYS : WORD_KEYS;
  return Object.entries({ ...own, "Ctrl+Enter": "send", ...more }).map(([key, action]) =>
    html("span", {}, html("kbd", {}, key), ` ${action}`),
  );
}

export const sendCaption = (editor) => (editor.size ? `Send ${editor.caption}` : "Send as all right");

export const firstControl = (element) =>
  element.querySelector(".piece[tabindex='0']") ??
  element.querySelector("[type=radio]:checked, button:enabled");

// `editor` is there if the answer can be corrected. Buttons call `judge` otherwise.
export function present({ request, prediction, model, judge, text = request.text, ...editing }) {
  const button = (text, judgement) =>
    html("button", { type: "button", onclick: () => judge(judgement) }, text);
  const view = (answer, options) => {
    const Editor = answer.classes ? Classes : answer.spans ? SpanEditor : valuesOf(answer) && Words;
    const given = { text, prediction, answer, labels: model.labels, ...options };
    return Editor ? new Editor(given) : { element: wholeOutput(request, answer) };
  };
  if (isTie(prediction)) return { element: view(prediction).element };
  if (prediction.pair) {
    const choices = prediction.pair.map((answer) => {
      const prefer = button(`Prefer ${answer.id.toUpperCase()}`, { preferred: answer.id });
      return html("div", { class: "choice" }, view(answer).element, prefer);
    });
    const equal = html("div", {}, button("They are equal", { preferred: "equal" }));
    return { element: html("div", { class: "choices" }, choices, equal) };
  }
  if (valuesOf(prediction) || prediction.classes) {
    const editor = view(prediction, editing);
    return { element: editor.element, editor };
  }
  const buttons = Object.entries(RATINGS).map(([text, loss]) => button(text, { loss }));
  const rating = html("div", { class: "rating", role: "group", "aria-label": "Rating" }, buttons);
  return { element: html("div", {}, view(prediction).element, rating) };
}

function wholeOutput({ candidates }, { ranking, translation }) {
  if (!ranking) return html("p", { class: "translation", dir: "auto" }, translation);
  const textOf = (id) => candidates.find((each) => each.id === id).text ?? id;
  const items = ranking.map((id) => html("li", { dir: "auto" }, textOf(id)));
  return html("ol", { class: "ranking" }, items);
}

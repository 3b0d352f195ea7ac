// The form in which a user types an input, and the request that it makes.

import { byId, html, plural } from "./dom.js";

const EXAMPLE = "omg we can watch that movie w my mom";
const EXAMPLE_TAGS = "INTJ PRON AUX VERB DET NOUN ADP DET NOUN";
const EXAMPLE_COLUMNS = { tags: 0, spans: 0, trees: 1 }; // The most that the example can fill.
const PLACEHOLDERS = {
  candidates: "A candidate a line: its text, and if you like ||| feature=1.5 other=-2",
  spans: "Type or paste a text",
  classes: "Type or paste a text",
};
const BASES = {
  tags: '{"labels": ["NOUN", "VERB"]}',
  spans: '{"spans": [{"start": 0, "end": 3, "label": "PER"}]}',
  trees: '{"heads": [2, 0]}',
  classes: '{"label": "billing"}',
};
const sentence = byId("sentence");
const split = (text) => text.trim().split(/\s+/);
const columnFields = () => [...byId("fields").querySelectorAll(".column")];

// Fits the form to a model. Returns whether it holds an example that the model can read.
export function prepareForm({ annotation, columns: read, tags_itself, takes_base, takes_threshold }) {
  const columns = tags_itself ? 0 : read;
  for (const field of columnFields()) field.remove();
  byId("context").hidden = annotation !== "candidates";
  byId("threshold").hidden = !takes_threshold;
  byId("given-base").hidden = !takes_base;
  byId("given-base").placeholder = `A base, if you like: ${BASES[annotation]}`;
  for (let column = 1; column <= columns; column++) {
    const name =
      annotation === "trees" && columns === 1 ? "Part-of-speech tags" : `Input column ${column}`;
    const placeholder = `${name}, one for each word`;
    byId("options").before(html("input", { class: "column", "aria-label": name, placeholder, required: "" }));
  }
  sentence.placeholder = PLACEHOLDERS[annotation] ?? "Type a sentence";
  const suits = columns <= (EXAMPLE_COLUMNS[annotation] ?? -1);
  if (!suits || sentence.value) return false;
  sentence.value = EXAMPLE;
  for (const field of columnFields()) field.value = EXAMPLE_TAGS;
  return true;
}

export function readForm({ annotation }) {
  const [base, threshold] = ["given-base", "threshold"].map((id) => !byId(id).hidden && byId(id).value.trim());
  return { ...readInput(annotation), ...(base && { base: parsed(base) }), ...(threshold && { threshold: +threshold }) };
}

function parsed(base) {
  try {
    return JSON.parse(base);
  } catch {
    throw new Error("the base is not JSON");
  }
}

function readInput(annotation) {
  if (annotation === "candidates") {
    const candidates = sentence.value.trim().split(/\s*\n\s*/).map(candidate);
    return { candidates, context: byId("context").value.trim() || null };
  }
  const columns = columnFields().map((field) => split(field.value));
  if (!columns.length) return { text: sentence.value, offset_unit: "utf16" };
  const tokens = split(sentence.value);
  const odd = columns.find((column) => column.length !== tokens.length);
  if (odd)
    throw new Error(`${plural(tokens.length, "word")}, but ${plural(odd.length, "value")} below`);
  return { tokens, columns };
}

function candidate(line, at) {
  const [text, written = ""] = line.split("|||");
  const features = split(written).filter(Boolean).map((feature) => feature.split("="));
  if (!features.every(([, value]) => value && Number.isFinite(+value))) {
    throw new Error(`line ${at + 1} is not of the form “text ||| feature=1.5 other=-2”`);
  }
  const numbers = features.map(([name, value]) => [name, +value]);
  return { id: `${at}`, text: text.trim(), features: Object.fromEntries(numbers) };
}

// Enter predicts, unless it ends a candidate's line or an input method's composition.
export function submitOnEnter(model) {
  sentence.addEventListener("keydown", (event) => {
    const breaksLine = event.shiftKey || (model()?.annotation === "candidates" && !event.ctrlKey);
    if (event.key !== "Enter" || breaksLine || event.isComposing) return;
    event.preventDefault();
    byId("ask").requestSubmit();
  });
}

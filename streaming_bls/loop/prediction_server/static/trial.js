// The loop by hand: predict, judge the answer, send that, and see the next policy's answer.

import { call } from "./api.js";
import { byId, count, html, pause, percent, plural } from "./dom.js";
import { prepareForm, readForm, submitOnEnter } from "./question.js";
import { Words, valuesOf } from "./words.js";

const RATINGS = { Useless: 1, Poor: 0.75, Fair: 0.5, Good: 0.25, Perfect: 0 };
const PATIENCE_MS = 30_000;
// Under traffic, others' events move the count too, so ours may still be on its way.
const BUSY_LOOP_MS = 500;

let model = null;
let shown = null; // The request, its prediction, and the user's marks on that.

export function followPolicy(current, version) {
  const differs = current.task !== model?.task || current.columns !== model?.columns;
  model = current;
  // Nobody has asked for the example, so it is not logged until it is judged.
  if (differs && prepareForm(model)) attempt(() => predict({ learn: false }));
  else if (isUntouched() && shown.prediction.policy_version !== version) refresh();
}

const isUntouched = () =>
  shown?.preview && !shown.marks.size && !byId("answer").matches(":focus-within, :hover");

// The example keeps up with the policy until someone reaches for it.
async function refresh() {
  const before = shown;
  const prediction = await call("v1/predict", { ...before.request, learn: false }).catch(
    () => null,
  );
  if (prediction && shown === before && isUntouched() && byId("trial").ariaBusy !== "true") {
    show({ ...before, prediction });
  }
}

async function attempt(action) {
  const card = byId("trial");
  if (card.ariaBusy === "true") return;
  card.ariaBusy = true;
  try {
    await action();
  } catch (error) {
    say("bad", `That did not work: ${error.message}.`);
  } finally {
    card.ariaBusy = false;
  }
}

function say(tone, text) {
  byId("message").dataset.tone = tone;
  byId("message").textContent = text;
}

async function predict(options = {}) {
  const request = readForm(model);
  const prediction = await call("v1/predict", { ...request, ...options });
  show({ request, prediction, marks: new Map(), preview: options.learn === false });
  say("quiet", instruction(prediction));
}

function instruction({ pair, heads, labels }) {
  if (pair) return "Choose the better answer.";
  if (heads)
    return "Click each word whose arrow comes from the wrong head. Correct it if you like.";
  if (labels) return "Click each word whose label is wrong. Correct it if you like.";
  return "Rate the answer.";
}

function show(next, before) {
  shown = next;
  const { prediction, marks } = shown;
  const byWord = !prediction.pair && Boolean(valuesOf(prediction));
  let content;
  if (prediction.pair) content = html("div", { class: "choices" }, prediction.pair.map(choice));
  else if (byWord) content = view(prediction, { marks, before, onMark: labelSendButton });
  else content = html("div", {}, view(prediction), rating());
  const hadFocus = byId("answer").contains(document.activeElement);
  byId("answer").replaceChildren(content);
  if (hadFocus) content.querySelector("button:enabled")?.focus();
  byId("send").hidden = !byWord;
  labelSendButton();
}

function view(answer, marking = {}) {
  const { request, prediction } = shown;
  if (valuesOf(answer)) {
    return new Words({ tokens: prediction.tokens, answer, labels: model.labels, ...marking })
      .element;
  }
  if (!answer.ranking) return html("p", { class: "translation", dir: "auto" }, answer.translation);
  const texts = answer.ranking.map((id) => request.candidates[id].text);
  return html(
    "ol",
    { class: "ranking" },
    texts.map((text) => html("li", { dir: "auto" }, text)),
  );
}

const judgeButton = (text, judgement) =>
  html("button", { type: "button", onclick: () => attempt(() => send(judgement)) }, text);

function choice(answer) {
  const button = judgeButton(`Prefer ${answer.id.toUpperCase()}`, { preferred: answer.id });
  return html("div", { class: "choice" }, view(answer), button);
}

function rating() {
  const buttons = Object.entries(RATINGS).map(([text, loss]) => judgeButton(text, { loss }));
  return html("div", { class: "rating", role: "group", "aria-label": "Rating" }, buttons);
}

function labelSendButton() {
  const { size } = shown.marks;
  byId("send").textContent = size ? `Send ${plural(size, "mark")}` : "Send as all right";
}

function marksAsFeedback() {
  const marks = [...shown.marks];
  const wrong = marks.filter(([, right]) => right === null).map(([at]) => at);
  const corrections = marks.filter(([, right]) => right !== null);
  return { wrong, corrections: corrections.length ? Object.fromEntries(corrections) : null };
}

async function send(judgement) {
  const { request, prediction: judged } = shown;
  const decision = judged.logged ? judged : await logged(request, judged);
  const { feedback: counts, paused } = await call("v1/status");
  await call("v1/feedback", { id: decision.id, ...judgement });
  say("quiet", "Sent. Waiting for the next policy…");
  const learned = !paused && (await served(counts.received + 1));
  const prediction = await call("v1/predict", request);
  const standing = marksStanding(prediction);
  show({ request, prediction, marks: new Map(learned ? standing : []) }, judged);
  if (learned) say("good", outcome(judged, prediction, standing));
  else say("warning", "The feedback is stored, but the loop has not learned from it yet.");
}

// A mark on a label that has not moved is kept, so that sending it again takes one click.
const marksStanding = (next) =>
  [...shown.marks].filter(([at]) => valuesOf(next)[at] === valuesOf(shown.prediction)[at]);

// Only a logged decision takes feedback, and the judgement fits only if it says the same.
async function logged(request, judged) {
  const prediction = await call("v1/predict", request);
  if (!prediction.logged) throw new Error("the event log is down, so it takes no feedback");
  if (valuesOf(judged) && !prediction.pair && !judged.pair && !changes(judged, prediction))
    return prediction;
  show({ request, prediction, marks: new Map(marksStanding(prediction)) }, judged);
  throw new Error("the answer has changed meanwhile, so judge this one");
}

async function served(wanted) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline;) {
    const { received } = await call(`v1/policy?received=${wanted}`);
    if (received > wanted) await pause(BUSY_LOOP_MS);
    if (received >= wanted) return true;
  }
  return false;
}

const changes = (before, after) =>
  valuesOf(after).filter((value, at) => value !== valuesOf(before)[at]).length;

function outcome(before, after, standing) {
  const policy = `Policy ${count(after.policy_version)}`;
  if (after.pair || !valuesOf(after)) return `${policy} has learned from that, and answers anew.`;
  const changed = changes(before, after);
  if (changed) return `${policy} has learned from that, and changed ${plural(changed, "word")}.`;
  const [at] = standing[0] ?? [];
  if (at === undefined || !after.confidence) return `${policy} has learned from that.`;
  const [then, now] = [before, after].map(({ confidence }) => percent(confidence[at], 0));
  return `${policy} was ${then} sure of “${after.tokens[at]}” and is now ${now} sure. Send again to insist.`;
}

submitOnEnter(() => model);
byId("send").addEventListener("click", () => attempt(() => send(marksAsFeedback())));
byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  if (model) attempt(predict);
});

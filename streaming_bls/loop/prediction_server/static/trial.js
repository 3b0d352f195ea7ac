// The loop by hand: predict, judge the answer, send that, and see what became of it.

import { firstControl, instruction, isTie, keysOf, leftOut, outputOf, present, sendCaption } from "./answers.js";
import { call } from "./api.js";
import { byId, count, isSendKey, pause, plural, say, update, whileBusy } from "./dom.js";
import { hideExplanation, showExplanation } from "./explanation.js";
import { outcomeOf } from "./outcomes.js";
import { prepareForm, readForm, submitOnEnter } from "./question.js";
import { valuesOf } from "./words.js";

const PATIENCE_MS = 30_000;
// Under traffic, others' events move the count too, so ours may still be on its way.
const BUSY_LOOP_MS = 500;
const PAIR_DRAWS = 8;
const WORDS_CHECKED_FOR_RULES = 8;
const HELD = "It is learned out of sight. While the guard holds, the trusted policy gives the answers.";
const LATER_CHANGES = " That was your first send; an answer takes feedback once.";

let model = null;
let isHolding = false;
// The request, its prediction and its editor; and `sent`, while feedback has no outcome yet.
let shown = null;

const tell = (tone, text) => say("message", tone, text);
const attempt = (action) => whileBusy(byId("trial"), action, (text) => tell("bad", text));
const comparesPairs = () => model.feedback_kinds[0] === "pairs";
// The live policy's best. It neither explores nor falls to the control group.
const best = (request) => call("v1/predict", { ...request, learn: false });

export function followLoop({ model: current, policy_version: version, paused, guard }) {
  const differs = current.task !== model?.task || current.columns !== model?.columns;
  model = current;
  isHolding = Boolean(guard?.holding);
  // Nobody has asked for the example, so it is not logged until it is judged.
  if (differs && prepareForm(model) && !comparesPairs()) attempt(() => predict(best));
  else if (shown?.sent && !paused) attempt(report);
  else if (isUntouched() && shown.prediction.policy_version !== version) refresh();
}

const isUntouched = () =>
  shown?.isExample && !shown.editor?.size && !byId("trial").matches(":focus-within, :hover");

// The example keeps up with the policy until someone reaches for it.
async function refresh() {
  const before = shown;
  const prediction = await best(before.request).catch(() => null);
  if (prediction && shown === before && isUntouched() && byId("trial").ariaBusy !== "true") {
    show(before.request, prediction).isExample = true;
  }
}

async function predict(ask) {
  const request = readForm(model);
  const prediction = await ask(request);
  show(request, prediction).isExample = ask === best;
  const control = "This answer is the trusted policy's, for the control group. ";
  tell("quiet", (prediction.control ? control : "") + instruction(prediction));
}

// The outputs of a pair are drawn at random, and two of a kind are no question.
async function logged(request) {
  for (let draw = 1; ; draw++) {
    const prediction = await call("v1/predict", request);
    if (!isTie(prediction) || draw === PAIR_DRAWS) return prediction;
  }
}

function show(request, prediction, editing = {}) {
  const judge = (judgement) => attempt(() => send(judgement));
  const hooks = { judge, onEdit: labelSendButton, onWord: explain };
  const { element, editor } = present({ request, prediction, model, ...hooks, ...editing });
  const hadFocus = byId("answer").contains(document.activeElement);
  shown = { request, prediction, editor };
  byId("answer").replaceChildren(element);
  if (hadFocus) firstControl(element)?.focus();
  update(byId("left-out"), leftOut(request, prediction));
  update(byId("keys"), editor ? keysOf(prediction) : []);
  byId("send").hidden = byId("why").hidden = !editor;
  byId("why").ariaPressed = false;
  hideExplanation();
  labelSendButton();
  return shown;
}

function labelSendButton() {
  if (shown.editor) byId("send").textContent = sendCaption(shown.editor);
}

// Returns whether the word was clicked to be explained.
function explain(position) {
  if (byId("why").ariaPressed !== "true") return false;
  attempt(async () => showExplanation(await call("v1/explain", { ...shown.request, position })));
  return true;
}

// `sent` is noted first, since an event may arrive though its acknowledgement does not.
async function send(judgement) {
  if (!shown.prediction.logged) await logShown();
  const [before, status] = await Promise.all([best(shown.request), call("v1/status")]);
  shown.isExample = false;
  shown.sent ??= { before, received: status.feedback.received, judgements: new Set() };
  shown.sent.judgements.add(JSON.stringify(judgement));
  await call("v1/feedback", { id: shown.prediction.id, ...judgement });
  if (status.paused) return tell("warning", "Learning is paused. The feedback is stored, and waits.");
  tell("quiet", "Sent. Waiting for the loop…");
  await report();
}

// Only a logged decision takes feedback, and the judgement fits only if it says the same.
async function logShown() {
  const { request, editor } = shown;
  const prediction = await logged(request);
  if (!prediction.logged) throw new Error("the event log is down, so it takes no feedback");
  if (prediction.pair || outputOf(prediction) !== outputOf(shown.prediction)) {
    show(request, prediction, { edits: editor?.standing(prediction) });
    const cause = prediction.control ? "fell to the control group" : "came out differently";
    throw new Error(`the logged answer ${cause}, so judge this one`);
  }
  shown.prediction = prediction;
}

async function report() {
  const { request, prediction, editor, sent } = shown;
  const outcome = await outcomeOf(prediction.id);
  if (!outcome) return; // The next overview asks again.
  shown.sent = null;
  shown.prediction = { ...prediction, logged: false }; // So that sending again logs it anew.
  if (!outcome.isLearned) return tell("bad", `Not learned: ${outcome.cause}.`);
  if (!(await served(sent.received + 1))) {
    return tell("warning", "The feedback was accepted, but the learner has not reached it yet.");
  }
  const after = await best(request);
  if (editor) show(request, after, { edits: editor.standing(after), earlier: sent.before });
  else show(request, await logged(request));
  if (isHolding) return tell("warning", HELD);
  const late = outcome.isRepeat && sent.judgements.size > 1 ? LATER_CHANGES : "";
  tell("good", effect(sent.before, after) + late + (await advice()));
}

// What to do about the edits that still stand.
async function advice() {
  const { request, editor } = shown;
  for (const position of editor?.disputed.slice(0, WORDS_CHECKED_FOR_RULES) ?? []) {
    const { token, contributions } = await call("v1/explain", { ...request, position });
    if (contributions.some(({ source }) => source === "rule")) {
      const what = shown.prediction.classes ? "this text" : `“${token}”`;
      return ` A rule decides ${what}, and no feedback overrules it: see Labels and rules.`;
    }
  }
  return editor?.size ? " Send again to insist." : "";
}

async function served(wanted) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; ) {
    const { received } = await call(`v1/policy?received=${wanted}`);
    if (received > wanted) await pause(BUSY_LOOP_MS);
    if (received >= wanted) return true;
  }
  return false;
}

function effect(before, after) {
  const learned = `Policy ${count(after.policy_version)} has learned from that`;
  if (outputOf(before) === outputOf(after)) return `${learned}. Its best answer is the same.`;
  if (!valuesOf(after)) return `${learned}, and its best answer has changed.`;
  const changed = valuesOf(after).filter((value, at) => value !== valuesOf(before)[at]);
  return `${learned}, and changed ${plural(changed.length, "word")}.`;
}

submitOnEnter(() => model);
const sendEdits = () => attempt(() => shown?.editor && send(shown.editor.judgement()));
byId("send").addEventListener("click", sendEdits);
byId("answer").addEventListener("keydown", (event) => isSendKey(event) && sendEdits());
byId("why").addEventListener("click", ({ target }) => {
  if (shown.prediction.classes) {
    return attempt(async () => showExplanation(await call("v1/explain", shown.request), "this text"));
  }
  const asks = target.ariaPressed !== "true";
  target.ariaPressed = asks;
  hideExplanation();
  tell("quiet", asks ? "Click a word to see why it got its answer." : instruction(shown.prediction));
});
byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  if (model) attempt(() => predict(logged));
});

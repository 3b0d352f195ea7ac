// The review queue: the most doubtful open answer, edited and sent, and then the next.

import { admin, onUnlock } from "./admin-key.js";
import { firstControl, instruction, keysOf, present, sendCaption } from "./answers.js";
import { call } from "./api.js";
import { age, byId, count, isSendKey, say, update, whileBusy } from "./dom.js";
import { outcomeOf } from "./outcomes.js";

const card = byId("review");
const tally = { sent: 0, learned: 0, lost: 0, cause: "" };
const awaited = []; // The ids of the events that have no outcome yet.
let overview = null;
let item = null; // With its editor.
let isAsking = false;

const tell = (tone, text) => say("review-message", tone, text);
const attempt = (action) => whileBusy(card, action, (text) => tell("bad", text));

export async function followReviews(current) {
  overview = current;
  if (isAsking || overview.paused) return;
  isAsking = true;
  for (let outcome; awaited.length && (outcome = await outcomeOf(awaited[0]).catch(() => null)); ) {
    awaited.shift();
    if (outcome.isLearned && !outcome.isRepeat) tally.learned++;
    else Object.assign(tally, { lost: tally.lost + 1, cause: outcome.cause });
    showTally();
  }
  isAsking = false;
}

function showTally() {
  const { sent, learned, lost, cause } = tally;
  const unlearned = lost ? `, ${count(lost)} not learned (${cause})` : "";
  say("review-tally", lost ? "bad" : "quiet", `${count(sent)} sent, ${count(learned)} learned${unlearned}`);
}

// What is shown goes first, so that a failure here cannot leave it to be sent again.
async function next() {
  show(null);
  const [taken] = await admin("review?limit=1");
  show(taken);
  if (taken) tell("quiet", instruction(taken.prediction));
  else tell("quiet", "No answer is waiting. Only logged answers come here, and each text once.");
}

function show(taken) {
  const judge = (judgement) => attempt(() => send(judgement));
  const hooks = { judge, onEdit: labelButtons, onWord: () => false };
  const text = taken?.offset_unit === "codepoint" ? [...taken.text] : taken?.text;
  const view = taken && present({ ...taken, text, model: overview.model, ...hooks });
  item = taken && { ...taken, editor: view.editor };
  update(byId("review-keys"), view?.editor ? keysOf(item.prediction, { Esc: "skip" }) : []);
  byId("review-answer").replaceChildren(...(view ? [view.element] : []));
  const when = taken && age(overview.time - taken.time);
  update(byId("review-about"), taken && `Doubt ${taken.prediction.doubt.toFixed(2)} · answered ${when}`);
  labelButtons();
  (firstControl(byId("review-answer")) ?? byId("review-next")).focus();
}

function labelButtons() {
  byId("review-send").hidden = !item?.editor;
  if (item?.editor) byId("review-send").textContent = sendCaption(item.editor);
  byId("review-next").textContent = item ? "Skip" : "Look again";
}

async function send(judgement) {
  const reviewer = byId("reviewer").value.trim() || null;
  const isWhole = judgement.wrong && { complete: true };
  await call("v1/feedback", { id: item.prediction.id, reviewer, ...judgement, ...isWhole });
  awaited.push(item.prediction.id);
  tally.sent++;
  showTally();
  await next();
}

const sendEdits = () => attempt(() => item?.editor && send(item.editor.judgement()));

byId("reviewer").value = localStorage.getItem("reviewer") ?? "";
onUnlock(byId("review-start"), "review-message", () => {
  localStorage.setItem("reviewer", byId("reviewer").value.trim());
  byId("review-next").hidden = false;
  attempt(next);
});
byId("review-send").addEventListener("click", sendEdits);
byId("review-next").addEventListener("click", () => attempt(next));
card.addEventListener("keydown", (event) => {
  if (!item || event.repeat) return; // A key that is held down must not pass unread answers.
  if (isSendKey(event)) sendEdits();
  else if (event.key === "Escape") attempt(next);
});

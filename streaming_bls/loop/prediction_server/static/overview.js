// The header, gain, throughput, feedback outcomes, snapshots and actors.

import { age, byId, count, html, percent, plural, say, svg, update } from "./dom.js";

const HISTORY = 60;
const OUTCOMES = {
  learned: ["good", "Handed to the learner"],
  pending: ["reference", "Waiting for its decision or a later revision"],
  duplicate: ["quiet", "Its decision already had feedback"],
  late: ["warning", "Came after its decision's window"],
  unknown: ["warning", "No decision has its id"],
  invalid: ["bad", "Malformed, or does not fit its decision"],
  distrusted: ["bad", "Its reviewer is not believed"],
};
const ALARMS = {
  worse: "The live policy is doing worse than the trusted one.",
  shift: "The feedback has turned against the trusted policy: it has a bug, or a new meaning.",
  rates: "The live policy has lost outputs that users had upheld.",
  holdout: "The newest snapshot scores under the trusted one on the holdout.",
};
const HOLDING =
  "The trusted policy is served, and learning goes on out of sight. The loop recovers by itself " +
  "when the fault ends; “streaming-bls resume” accepts the change, and “resume --discard” drops it.";
const SCORES = { f1: "F1", uas: "UAS", accuracy: "Accuracy", precision: "Precision", recall: "Recall" };
const rates = { Predictions: [], Learned: [] };
const RESTART_SHOWN_S = 30;
const restarts = new Map(); // For each actor, its count of restarts and when that last rose.
let previous = null;
let heardAt = null;

// Nothing that was last heard still holds.
export function showSilence() {
  say("state", "bad", "No answer");
  const since = heardAt ? ` What stands below is from ${heardAt.toLocaleTimeString()}.` : "";
  update(byId("alarm"), `The loop does not answer.${since}`);
  for (const history of Object.values(rates)) history.length = 0;
  previous = null;
  showRates();
  for (const row of byId("actors").children) {
    row.dataset.tone = "quiet";
    row.lastChild.textContent = "not known";
  }
}

export function showOverview(overview) {
  const { name, model, feedback, down, guard, faults, paused, backlog } = overview;
  heardAt = new Date();
  document.title = `${name} · streaming-bls`;
  update(byId("name"), name);
  const explorer = model.explorer && ` · explorer ${model.explorer}`;
  update(byId("model"), `Task ${model.task} · learner ${model.learner}`, explorer);
  const trusted = guard ? `, trusting ${count(guard.trusted_version)}` : "";
  const live = `serving policy ${count(overview.policy_version)}${trusted}`;
  const held = guard && `serving the trusted policy ${count(guard.trusted_version)}`;
  update(byId("policy"), guard?.holding ? held : live);
  const alarms = guard?.alarms.map((kind) => ALARMS[kind]) ?? [];
  if (guard?.holding) alarms.push(HOLDING);
  const troubles = faults.map(({ actor, message }) => `The ${spoken(actor)}: ${message}.`);
  update(byId("alarm"), [...alarms, ...troubles].join(" "));
  if (down.length) say("state", "bad", `${plural(down.length, "actor")} down`);
  else if (paused) say("state", "warning", `Learning paused${backlog ? ", feedback waiting" : ""}`);
  else if (guard?.holding) say("state", "warning", "Holding");
  else say("state", "good", overview.standby ? "Standby" : "Live");
  showGain(overview.gain);
  showDoubt(overview);
  showThroughput(overview);
  showOutcomes(feedback, backlog);
  update(
    byId("snapshots"),
    overview.snapshots.toReversed().map((each) => snapshotRow(each, overview)),
  );
  showActors(overview);
}

function showGain(gain) {
  const signed = (points) => `${points < 0 ? "−" : "+"}${Math.abs(points).toFixed(1)}`;
  const rows = Object.entries(gain?.scores ?? {}).map(([name, it]) =>
    html(
      "tr",
      {},
      html("td", {}, SCORES[name] ?? name),
      html("td", {}, it.first.toFixed(1)),
      html("td", {}, it.served.toFixed(1)),
      html("td", {}, html("strong", {}, signed(it.gain))),
      html("td", {}, `${signed(it.low)} to ${signed(it.high)}`),
    ),
  );
  update(byId("gain"), rows);
  byId("gain").closest(".scroll").hidden = !gain;
  update(byId("gain-answers"), gain ? `on the last ${count(gain.answers)} judged answers` : "");
  const waiting = "It shows once 300 answers have had marks, corrections or edits.";
  update(byId("gain-note"), gain ? gain.note && `Note: ${gain.note}.` : waiting);
}

function showDoubt({ base, doubt, model }) {
  const rows = doubt.map(({ above, share, score }) => {
    const cells = [above.toFixed(3), percent(share, 0), score?.toFixed(1) ?? "not known"];
    return html("tr", {}, cells.map((cell) => html("td", {}, cell)));
  });
  update(byId("doubt"), rows);
  byId("doubt").closest(".scroll").hidden = !rows.length;
  const agreement = base?.agreement != null && ` · agreement ${base.agreement.toFixed(1)}`;
  const sampling = base?.share < 1 && ` · sampling ${percent(base.share)} under load`;
  update(byId("base"), base && `${plural(base.imitated, "answer")} imitated`, agreement, sampling);
  const who = model.takes_base ? "the base or a person" : "a person";
  const meaning = `The score is that of all answers, if ${who} put right those above the level.`;
  update(byId("doubt-note"), rows.length ? meaning : "It shows once there have been 100 answers.");
}

function showThroughput({ time, predictions, feedback }) {
  const totals = { Predictions: predictions, Learned: feedback.learned };
  for (const [title, history] of previous && time > previous.time ? Object.entries(rates) : []) {
    // A restarted server counts from zero again.
    history.push(Math.max(0, totals[title] - previous[title]) / (time - previous.time));
    history.splice(0, history.length - HISTORY);
  }
  previous = { time, ...totals };
  showRates();
}

function showRates() {
  const rows = Object.entries(rates).map(([title, history]) => {
    const now = history.length ? count(history.at(-1)) : "–";
    const figure = html("dl", {}, html("dt", {}, title), html("dd", {}, now));
    return html("div", { class: "rate", "data-tone": "good" }, figure, sparkline(history));
  });
  update(byId("throughput"), rows);
}

function sparkline(values) {
  const top = Math.max(1, ...values);
  const step = 100 / Math.max(values.length - 1, 1);
  const line = values.map((value, at) => `${at * step},${100 - (100 * value) / top}`).join(" ");
  return svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    svg("polygon", { class: "band", points: `0,100 ${line} ${(values.length - 1) * step},100` }),
    svg("polyline", { class: "series", points: line }),
  );
}

function showOutcomes(feedback, backlog) {
  const shares = [];
  const rows = Object.entries(OUTCOMES).map(([outcome, [tone, meaning]]) => {
    const events = feedback[outcome];
    if (events) {
      shares.push(html("span", { "data-tone": tone }));
      shares.at(-1).style.flexGrow = events;
    }
    const title = outcome[0].toUpperCase() + outcome.slice(1);
    return html(
      "div",
      { class: events ? null : "none", "data-tone": tone, title: meaning },
      html("dt", { class: "dot" }, title),
      html("dd", { id: `outcome-${outcome}` }, count(events)),
    );
  });
  const unread = backlog > 0 && `, ${count(backlog)} waiting`;
  update(byId("received"), `${count(feedback.received)} received`, unread);
  update(byId("shares"), shares);
  update(byId("outcomes"), rows);
}

function snapshotRow({ id, policy_version, bytes, time, pinned }, overview) {
  const cells = [
    [html("code", {}, id), pinned && html("span", { class: "pinned" }, "pinned")],
    count(policy_version),
    size(bytes),
    age(overview.time - time),
  ];
  return html(
    "tr",
    {},
    cells.map((cell) => html("td", {}, cell)),
  );
}

function showActors({ actors, down, time }) {
  const row = (name, tone, detail) => {
    const title = html("dt", { class: "dot" }, spoken(name));
    return html("div", { "data-tone": tone }, title, html("dd", {}, detail));
  };
  const running = actors.filter(({ name }) => !down.includes(name));
  update(
    byId("actors"),
    running.map((actor) => {
      if (sinceRestart(actor, time) < RESTART_SHOWN_S) {
        return row(actor.name, "warning", "just restarted");
      }
      const earlier = actor.restarts ? `${plural(actor.restarts, "restart")} · ` : "";
      return row(actor.name, "good", earlier + size(actor.memory_bytes));
    }),
    down.map((name) => row(name, "bad", "down")),
  );
}

// Ray may bring an actor back between two looks, so its death is told from its count.
function sinceRestart({ name, restarts: now }, time) {
  const known = restarts.get(name) ?? { now, time: -Infinity };
  restarts.set(name, now > known.now ? { now, time } : known);
  return time - restarts.get(name).time;
}

const spoken = (actor) => actor.replace(/[_-]/g, " ");
const size = (bytes) => (bytes < 1e6 ? `${count(bytes / 1e3)} kB` : `${count(bytes / 1e6)} MB`);

// The model's labels and rules, for someone with the admin key.

import { call } from "./api.js";
import { byId, count, html, say } from "./dom.js";

const LISTED_RULES = 50;
let key = null; // Never stored: it can replace the model.
let rules = [];

const admin = (path, body) => call(`v1/admin/${path}`, body, { key });

async function attempt(action) {
  try {
    const reply = await action();
    await load();
    const behind = reply?.applied === false;
    say("admin-message", behind ? "warning" : "good", behind ? "Recorded; the learner is behind." : "");
  } catch (error) {
    say("admin-message", "bad", `That did not work: ${error.message}.`);
  }
}

async function load() {
  const [labels, byPhrase] = await Promise.all([admin("labels"), admin("rules")]);
  const names = [...new Set(labels.map((label) => label.replace(/^[BI]-/, "")))];
  const chosen = byId("rule-label").value;
  byId("labels").replaceChildren(...names.map((name) => html("li", {}, name)));
  byId("rule-label").replaceChildren(...names.map((name) => html("option", {}, name)));
  if (names.includes(chosen)) byId("rule-label").value = chosen;
  rules = Object.entries(byPhrase);
  showRules();
  byId("admin-unlock").hidden = true;
  byId("admin-body").hidden = false;
}

function showRules() {
  const matching = rules.filter(([phrase]) => phrase.includes(byId("rule-phrase").value.trim()));
  const listed = matching.slice(0, LISTED_RULES);
  byId("rules").replaceChildren(...listed.map(ruleItem));
  byId("rules-note").textContent = !rules.length
    ? "There are no rules."
    : `Showing ${count(listed.length)} of ${count(rules.length)}. Type a phrase to find its rule.`;
}

function ruleItem([phrase, label]) {
  const remove = {
    type: "button",
    "aria-label": `Remove the rule for ${phrase}`,
    onclick: () => attempt(() => admin("rules", { remove: [phrase] })),
  };
  const parts = [html("bdi", {}, phrase), html("code", {}, label), html("button", remove, "Remove")];
  return html("li", {}, parts);
}

function onSubmit(form, field, action) {
  byId(form).addEventListener("submit", (event) => {
    event.preventDefault();
    const typed = byId(field).value.trim();
    byId(field).value = "";
    attempt(() => action(typed));
  });
}

onSubmit("admin-unlock", "admin-key", (typed) => void (key = typed));
onSubmit("add-label", "label-name", (name) => admin("labels", { add: [name] }));
onSubmit("add-rule", "rule-phrase", (phrase) =>
  admin("rules", { add: { [phrase]: byId("rule-label").value } }),
);
byId("rule-phrase").addEventListener("input", showRules);

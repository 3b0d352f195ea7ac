// The model's labels and rules, for someone with the admin key.

import { admin, onUnlock } from "./admin-key.js";
import { byId, count, html, say, update } from "./dom.js";

const LISTED_RULES = 50;
const WITHOUT_LABELS = ["candidates", "translations"];
let rules = [];
let offered = "";

export function showLabels({ names, annotation, takes_rules }) {
  byId("admin").hidden = WITHOUT_LABELS.includes(annotation);
  byId("admin-rules").hidden = !takes_rules;
  update(byId("admin-title"), takes_rules ? "Labels and rules" : "Labels");
  if (offered === (offered = JSON.stringify(names))) return;
  const select = byId("rule-label");
  const chosen = select.value;
  const options = [["", "Choose its label"], ...names.map((name) => [name, name])];
  if (annotation === "spans") options.push(["O", "O: never in a span"]);
  byId("labels").replaceChildren(...names.map((name) => html("li", {}, name)));
  select.replaceChildren(...options.map(([value, text]) => html("option", { value }, text)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

// What was typed into `field` stays there unless the loop takes it.
async function change(path, body, field) {
  try {
    const reply = path && (await admin(path, body));
    if (field) byId(field).value = "";
    rules = Object.entries(await admin("rules/details"));
    showRules();
    const behind = reply?.applied === false;
    say("admin-message", behind ? "warning" : "good", behind ? "Recorded; the learner is behind." : "");
  } catch (error) {
    say("admin-message", "bad", `That did not work: ${error.message}.`);
    byId("admin-message").scrollIntoView({ block: "nearest" });
  }
}

function showRules() {
  const matching = rules.filter(([phrase]) => phrase.includes(byId("rule-phrase").value.trim()));
  const listed = matching.slice(0, LISTED_RULES);
  byId("rules").replaceChildren(...listed.map(ruleItem));
  byId("rules-note").textContent = !rules.length
    ? "There are no rules."
    : `Showing ${count(listed.length)} of ${count(rules.length)}. Type a phrase to find its rule.`;
}

function ruleItem([phrase, { label, pattern, ignore_case }]) {
  const remove = {
    type: "button",
    "aria-label": `Remove the rule for ${phrase}`,
    onclick: () => change("rules", { remove: [phrase] }),
  };
  const how = [pattern && "pattern", ignore_case && "any case"].filter(Boolean).join(", ");
  const parts = [html("bdi", {}, phrase), html("span", { class: "note" }, how), html("code", {}, label), html("button", remove, "Remove")];
  return html("li", {}, parts);
}

function onSubmit(form, path, field, bodyOf) {
  byId(form).addEventListener("submit", (event) => {
    event.preventDefault();
    change(path, bodyOf(byId(field).value.trim()), field);
  });
}

onUnlock(byId("admin-unlock"), "admin-message", () => {
  byId("admin-body").hidden = false;
  byId("label-name").focus();
  change();
});
onSubmit("add-label", "labels", "label-name", (name) => ({ add: [name] }));
onSubmit("add-rule", "rules", "rule-phrase", (phrase) => ({
  [byId("rule-pattern").checked ? "patterns" : "add"]: { [phrase]: byId("rule-label").value },
  ignore_case: byId("rule-case").checked,
}));
byId("rule-phrase").addEventListener("input", showRules);

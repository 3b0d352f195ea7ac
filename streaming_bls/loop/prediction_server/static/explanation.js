// Why a word got its answer: what each feature, the encoder and the base gave to each choice.

import { byId, html, percent } from "./dom.js";

const ROWS = 10;
const SOURCES = {
  encoder: "The encoder",
  base: "The base",
  tenant: "The tenant's own weights",
  rule: "A rule",
  correction: "A remembered correction",
  neighbours: "The labels beside it",
};

export function hideExplanation() {
  byId("explanation").replaceChildren();
}

export function showExplanation({ token, choice, confidence, scores, contributions }, what) {
  const choices = [choice, ...Object.keys(scores).filter((other) => other !== choice)];
  const row = (title, score) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, title),
      choices.map((each) => html("td", {}, score(each).toFixed(2))),
    );
  const rest = contributions.slice(ROWS);
  const sure = confidence == null ? "" : `, ${percent(confidence, 0)} sure`;
  const table = html(
    "table",
    {},
    html("caption", {}, `Why ${what ?? `“${token}”`} got ${choice}${sure}`),
    html("thead", {}, html("tr", {}, ["From", ...choices].map((title) => html("th", {}, title)))),
    html(
      "tbody",
      {},
      contributions.slice(0, ROWS).map((part) => row(titleOf(part), (each) => part.scores[each])),
      rest.length > 0 &&
        row(`${rest.length} more`, (each) => rest.reduce((sum, part) => sum + part.scores[each], 0)),
    ),
    html("tfoot", {}, row("Score", (each) => scores[each])),
  );
  const frame = { class: "scroll", tabindex: 0, role: "group", "aria-label": "Explanation" };
  byId("explanation").replaceChildren(html("div", frame, table));
  byId("explanation").scrollIntoView({ block: "nearest" });
}

const titleOf = ({ source, name, value }) =>
  SOURCES[source] ?? [html("code", {}, name), value && html("bdi", {}, ` ${value}`)];

import { showLabels } from "./admin.js";
import { call } from "./api.js";
import { showCurve } from "./curve.js";
import { byId, pause } from "./dom.js";
import { showOverview, showSilence } from "./overview.js";
import { followReviews } from "./review.js";
import { followLoop } from "./trial.js";

const REFRESH_MS = 1000;
// A server waits up to three seconds for the other actors and the snapshots.
const ANSWER_MS = 4500;
const root = document.documentElement;

function showTheme(chosen) {
  if (chosen) root.dataset.theme = chosen;
  const dark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  byId("theme").value = dark ? "light" : "dark";
  byId("theme").textContent = dark ? "Light theme" : "Dark theme";
}

showTheme(localStorage.getItem("theme"));
byId("theme").addEventListener("click", ({ target }) => {
  localStorage.setItem("theme", target.value);
  showTheme(target.value);
});

for (; ; await pause(REFRESH_MS)) {
  if (document.hidden) continue;
  const overview = await call("v1/overview", undefined, { timeout: ANSWER_MS }).catch(showSilence);
  if (!overview) continue;
  showOverview(overview);
  showCurve(overview.curve);
  showLabels(overview.model);
  followLoop(overview);
  followReviews(overview);
}

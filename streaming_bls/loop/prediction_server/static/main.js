import { call } from "./api.js";
import { showCurve } from "./curve.js";
import { byId, pause } from "./dom.js";
import { showOverview, showState } from "./overview.js";
import { followPolicy } from "./trial.js";

const REFRESH_MS = 1000;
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
  const overview = await call("v1/overview").catch(() => showState("bad", "No answer"));
  if (!overview) continue;
  showOverview(overview);
  showCurve(overview.curve);
  followPolicy(overview.model, overview.policy_version);
}

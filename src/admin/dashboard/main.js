// Asks the node for its state every second, and keeps the page in step.

import { call, nextSecond, Unauthorized } from "./api.js";
import { createCharts } from "./charts.js";
import { find } from "./dom.js";
import { connectForms } from "./forms.js";
import { showPanels, showStatus } from "./panels.js";
import { between } from "./samples.js";

/** @import { Sample, State } from "./types" */

const CHART_SAMPLES = 300;
const TILE_STATES = 5;
const THEME_KEY = "seawall-theme";

const drawCharts = createCharts();
/** @type {Sample[]} */
let samples = [];
/** @type {State[]} */
let earlier = [];

connectTheme();
connectForms();
for (;;) {
  await call("state").then(update).catch(fail);
  await nextSecond();
}

/** @param {State} state */
function update(state) {
  // After a restart the totals begin again.
  earlier = earlier.filter((before) => before.uptime < state.uptime);
  const [oldest, latest] = [earlier[0], earlier.at(-1)];
  if (latest) samples = [...samples, between(latest, state)].slice(-CHART_SAMPLES);
  earlier = [...earlier, state].slice(-TILE_STATES);

  showSignIn(false);
  find("#board").classList.remove("offline");
  showPanels(state, oldest && between(oldest, state));
  drawCharts(samples);
}

/** @param {unknown} error */
function fail(error) {
  earlier = [];
  if (error instanceof Unauthorized) {
    showStatus("warn", "Signed out");
    showSignIn(true);
  } else {
    showStatus("bad", "No answer from the node");
    find("#board").classList.add("offline");
    console.warn(error);
  }
}

/** @param {boolean} needed */
function showSignIn(needed) {
  find("#sign-in").hidden = !needed;
  find("#board").hidden = needed;
}

/** Follows the system's theme until the operator picks one. */
function connectTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (localStorage.getItem(THEME_KEY) ?? (system.matches ? "dark" : "light")) === "dark";
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    find("#theme").textContent = isDark() ? "Light theme" : "Dark theme";
    drawCharts(samples);
  };
  system.addEventListener("change", apply);
  find("#theme").addEventListener("click", () => {
    localStorage.setItem(THEME_KEY, isDark() ? "light" : "dark");
    apply();
  });
  apply();
}

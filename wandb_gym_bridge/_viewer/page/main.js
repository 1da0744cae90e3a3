// Starts the page, and takes in new episodes while training goes on.
"use strict";

const POLL_MILLISECONDS = 2000;
/** Long runs are taken in less often, so that a training beside the viewer keeps its CPU. */
const MAX_BUSY_SHARE = 0.1;

const curves = new Curves();
const table = new Table();
const player = new Player();

function draw() {
  const hasRuns = catalogue.runs.length > 0;
  byId("main", HTMLElement).hidden = !hasRuns;
  byId("empty", HTMLElement).hidden = hasRuns;
  byId("advice", HTMLElement).textContent = catalogue.advice;
  const notes = [...catalogue.skipped, hasRuns ? catalogue.advice : ""].filter(Boolean);
  byId("notes", HTMLElement).replaceChildren(...notes.map((text) => element("li", {}, text)));
  if (!hasRuns) return;
  document.title = `${catalogue.runs.map((run) => run.name).join(", ")}: episodes`;
  drawRuns();
  drawFilters();
  player.draw();
  curves.draw();
  table.draw();
}

function drawRuns() {
  const buttons = catalogue.runs.map((run, index) => {
    const isShown = !state.hiddenRuns.includes(run.id);
    const others = state.hiddenRuns.filter((id) => id !== run.id);
    const onclick = () => change({ hiddenRuns: isShown ? [...others, run.id] : others });
    const config = Object.entries(run.config).map(([name, value]) => `${name}=${value}`);
    config.sort((a, b) => a.length - b.length); // so that a long path hides no seed
    const title = [`Show or hide run ${run.id}`, ...config].join("\n");
    return element(
      "button",
      { id: `run-${index}`, title, ariaPressed: String(isShown), onclick },
      swatch(runColour(run.id)),
      element("strong", {}, run.name),
      element("span", { className: "faint" }, config.join(", ")),
    );
  });
  refill(byId("runs", HTMLElement), buttons);
}

function drawFilters() {
  const lines = catalogue.runs.flatMap((run) => run.lines);
  const envs = [...new Set(lines.map((line) => line.env))];
  if (!envs.includes(state.env)) {
    const playing = allEpisodes().find((each) => each.key === state.chosen[0]);
    remember({ env: playing?.env ?? envs[0] });
  }
  if (!metricNames().includes(state.metric)) remember({ metric: "return" });
  const phases = new Set(lines.filter((line) => line.env === state.env).map((line) => line.phase));
  if (phases.size < 2) remember({ phase: "" });
  setOptions(byId("env", HTMLSelectElement), envs, state.env);
  byId("env-label", HTMLElement).hidden = envs.length < 2;
  byId("phase", HTMLSelectElement).value = state.phase;
  byId("phase-label", HTMLElement).hidden = phases.size < 2;
}

async function refresh() {
  const status = byId("status", HTMLElement);
  try {
    const newer = await source.catalogue(catalogue.version);
    status.textContent = "";
    // To redraw under a pressed button would lose that click, or the zoom that is being dragged.
    if (!newer || (source.isLive && document.documentElement.matches(":active"))) return;
    const isFirst = !catalogue.runs.length;
    catalogue = newer;
    if (isFirst && !state.chosen.length) state.chosen = catalogue.opening.slice(0, MAX_CHOSEN);
    draw();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    status.textContent = error.message;
    status.className = "warning";
  }
}

async function start() {
  const env = byId("env", HTMLSelectElement);
  const phase = byId("phase", HTMLSelectElement);
  env.onchange = () => change({ env: env.value, ending: "" });
  phase.onchange = () => change({ phase: phase.value });
  window.onhashchange = () => {
    change(readAddress());
    player.update();
  };
  await refresh();
  let busy = 0;
  while (source.isLive) {
    await sleep(Math.max(POLL_MILLISECONDS, busy / MAX_BUSY_SHARE));
    const began = performance.now();
    if (!document.hidden) await refresh();
    busy = Math.min(performance.now() - began, POLL_MILLISECONDS);
  }
}

start();

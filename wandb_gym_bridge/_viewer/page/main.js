// Starts the page, and takes in new runs and episodes while training goes on.
"use strict";

const POLL_MILLISECONDS = 2000;
/** Long runs are taken in less often, so that a training beside the viewer keeps its CPU. */
const MAX_BUSY_SHARE = 0.1;

const runs = new Runs();
const curves = new Curves();
const table = new Table();
const player = new Player();

/** @type {Catalogue | null} */
let catalogue = null;
/** Whether the player is yet to get its first episodes. An address of ours names its own. */
let isOpening = !state.env && !state.chosen.length;
/** The runs that the command has named so far. Each joins the page once. */
const named = new Set();
let refreshing = Promise.resolve();

function draw() {
  const hasRows = chosenRuns().some((run) => linesOf(run.id).length);
  const advice = catalogue?.advice ?? "";
  byId("main", HTMLElement).hidden = !hasRows;
  byId("empty", HTMLElement).hidden = hasRows;
  byId("advice", HTMLElement).textContent =
    advice || (state.runs.length ? "Reading the runs" : "Choose a run above.");
  byId("how-to-start", HTMLElement).hidden = offeredRuns.size > 0 && !advice.includes("--record");
  const notes = [...(catalogue?.skipped ?? []), hasRows ? advice : ""].filter(Boolean);
  byId("notes", HTMLElement).replaceChildren(...notes.map((text) => element("li", {}, text)));
  if (hasRows) drawFilters();
  runs.draw();
  if (!hasRows) return;
  document.title = `${chosenRuns()
    .map((run) => run.name)
    .join(", ")}: episodes`;
  player.draw();
  curves.draw();
  table.draw();
}

function drawFilters() {
  const lines = chosenRuns().flatMap((run) => linesOf(run.id));
  const envs = [...new Set(lines.map((line) => line.env))];
  if (isOpening && source.playing.length) state.chosen = source.playing.slice(0, MAX_CHOSEN);
  if (!envs.includes(state.env)) {
    const playing = findEpisode(state.chosen[0] ?? "");
    const env = playing?.env ?? (lines.find((line) => line.phase === "train") ?? lines[0]).env;
    if (state.env) showEnv(env);
    else remember({ env });
  }
  if (isOpening && !state.chosen.length) playTheLatest();
  isOpening = false;
  if (!metricNames().includes(state.metric)) remember({ metric: "return" });
  const phases = new Set(lines.filter((line) => line.env === state.env).map((line) => line.phase));
  if (phases.size < 2) remember({ phase: "" });
  setOptions(byId("env", HTMLSelectElement), envs, state.env);
  byId("env-label", HTMLElement).hidden = envs.length < 2;
  byId("phase", HTMLSelectElement).value = state.phase;
  byId("phase-label", HTMLElement).hidden = phases.size < 2;
}

/**
 * Another env has other steps, endings and episodes.
 * @param {string} env
 */
function showEnv(env) {
  remember({ env, ending: "", from: null, to: null, cursor: null });
  playTheLatest();
  player.restart();
}

/** Each shown run's last episode of the env, in training if it has any. */
function playTheLatest() {
  const latest = shownRuns().flatMap((run) => {
    const ofEnv = linesOf(run.id).filter((line) => line.env === state.env);
    const training = ofEnv.filter((line) => line.phase === "train");
    const lines = (training.length ? training : ofEnv).slice(-1);
    return bestEpisode(lines, WORTH_PLAYING, (line, row) => -line.step[row])?.key ?? [];
  });
  remember({ chosen: latest.slice(0, MAX_CHOSEN) });
}

/** One at a time, so that an earlier answer never replaces a later one. */
function refresh() {
  refreshing = refreshing.then(async () => {
    const status = byId("status", HTMLElement);
    try {
      await takeInNews();
      status.textContent = "";
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      status.textContent = error.message;
      status.className = "warning";
    }
  });
  return refreshing;
}

async function takeInNews() {
  const before = catalogue;
  const isNewPage = !before && !state.runs.length;
  const asked = state.runs;
  const news = await source.catalogue(before?.version ?? -1, isNewPage ? null : asked);
  if (news.runs) offeredRuns = new Map(news.runs.map((run) => [run.id, run]));
  const joining = news.opening.filter((id) => !named.has(id) && !state.runs.includes(id));
  for (const id of news.opening) named.add(id);
  catalogue = news;
  if (joining.length && (before || isNewPage) && state.runs.length < MAX_RUNS) {
    remember({ runs: [...state.runs, ...joining] });
    if (!isNewPage) return takeInNews();
  }
  const hasNewRows = await takeInJobs(news.jobs);
  const isSaid = before?.advice === news.advice && before.skipped.length === news.skipped.length;
  if (!hasNewRows && !news.runs && isSaid) return;
  // To redraw under a pressed button would lose that click, or the zoom that is being dragged.
  while (before && document.documentElement.matches(":active")) await sleep(50);
  draw();
}

/** After a click, the keys are the player's again. Those who use the keyboard keep their place. */
function leaveFocusToThePlayer() {
  let isByPointer = false;
  document.addEventListener("pointerdown", () => (isByPointer = true), true);
  document.addEventListener("keydown", () => (isByPointer = false), true);
  /** @param {string} controls */
  const leave = (controls) => () => {
    const focused = document.activeElement;
    if (isByPointer && focused instanceof HTMLElement && focused.matches(controls)) focused.blur();
  };
  document.addEventListener("click", leave("button, #plots summary, [type=checkbox]"), true);
  document.addEventListener("change", leave("select"));
}

async function start() {
  const env = byId("env", HTMLSelectElement);
  const phase = byId("phase", HTMLSelectElement);
  env.onchange = () => {
    showEnv(env.value);
    change({});
  };
  phase.onchange = () => change({ phase: phase.value });
  window.onhashchange = () => {
    clearTimeout(addressTimer);
    const { runs: earlierRuns } = state;
    state = readAddress();
    if (!state.runs.length) state.runs = earlierRuns;
    refresh().then(() => {
      draw();
      player.update();
    });
  };
  leaveFocusToThePlayer();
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

// What the person has chosen, which the address keeps, and the runs that it applies to.
"use strict";

const MAX_CHOSEN = 4;
const LETTERS = "ABCD";
const PHASES = { train: "training", eval: "evaluation" };

/**
 * @typedef {object} State
 * @property {string} env
 * @property {string} metric
 * @property {string} phase Empty for both.
 * @property {string} ending Empty for any.
 * @property {string[]} hiddenRuns
 * @property {number | null} from
 * @property {number | null} to
 * @property {string[]} chosen The keys of the episodes in the player.
 * @property {string} camera
 * @property {number | null} cursor The step that the player holds. Null while it plays.
 */

/** @type {Catalogue} */
let catalogue = { version: "", runs: [], opening: [], advice: "", skipped: [] };
let state = readAddress();
let addressTimer = 0;

/** @returns {State} */
function readAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  /** @param {string} name */
  const number = (name) => {
    const value = parseFloat(query.get(name) ?? "");
    return Number.isFinite(value) ? value : null;
  };
  return {
    env: query.get("env") ?? "",
    metric: query.get("metric") ?? "return",
    phase: query.get("phase") ?? "",
    ending: query.get("ending") ?? "",
    hiddenRuns: query.getAll("hiddenRuns"),
    from: number("from"),
    to: number("to"),
    chosen: [...new Set(query.getAll("chosen"))].slice(0, MAX_CHOSEN),
    camera: query.get("camera") ?? "",
    cursor: number("cursor"),
  };
}

function writeAddress() {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(state)) {
    for (const value of [values].flat()) {
      if (value !== null && value !== "") query.append(name, String(value));
    }
  }
  history.replaceState(null, "", `#${query}`);
}

/** @param {Partial<State>} changes */
function remember(changes) {
  Object.assign(state, changes);
  // Browsers limit how often the address may change.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 150);
}

/** @param {Partial<State>} changes */
function change(changes) {
  remember(changes);
  draw();
}

/**
 * @param {Episode} episode
 * @param {boolean} isBeside Beside those that are playing, in place of the last if there are four.
 */
function choose(episode, isBeside) {
  const others = isBeside ? state.chosen.filter((key) => key !== episode.key) : [];
  change({ chosen: [...others.slice(0, MAX_CHOSEN - 1), episode.key], cursor: null });
  player.restart();
}

/** @param {string} key */
function unchoose(key) {
  change({ chosen: state.chosen.filter((each) => each !== key) });
}

function allEpisodes() {
  return catalogue.runs.flatMap((run) => run.episodes);
}

function shownRuns() {
  return catalogue.runs.filter((run) => !state.hiddenRuns.includes(run.id));
}

/** @param {Episode | Line} each */
function isOfShownEnvAndPhase(each) {
  return each.env === state.env && (!state.phase || each.phase === state.phase);
}

/** @param {{step: number}} each */
function isInZoom({ step }) {
  return step >= (state.from ?? -Infinity) && step <= (state.to ?? Infinity);
}

/** @param {Run} run */
function shownEpisodes(run) {
  return run.episodes.filter(
    (each) =>
      isOfShownEnvAndPhase(each) &&
      isInZoom(each) &&
      (!state.ending || each.ending === state.ending),
  );
}

/** @param {string} id */
function runColour(id) {
  const index = catalogue.runs.findIndex((run) => run.id === id);
  return PALETTE[Math.max(index, 0) % PALETTE.length];
}

/** @param {string} id */
function runName(id) {
  return catalogue.runs.find((run) => run.id === id)?.name ?? id;
}

/**
 * Whether it can be seen at once or on demand.
 * @param {Episode} episode
 */
function isWatchable(episode) {
  return episode.has_picture && (source.isLive || episode.is_recorded);
}

// What the person has chosen, which the address keeps.
"use strict";

const MAX_CHOSEN = 4;
const LETTERS = "ABCD";
const PHASES = { train: "training", eval: "evaluation" };

/**
 * @typedef {object} State
 * @property {string[]} runs
 * @property {string[]} hiddenRuns
 * @property {boolean} isGrouped Runs that differ only in their seed are one curve.
 * @property {string} env
 * @property {string} metric
 * @property {string} phase Empty for both.
 * @property {string} ending Empty for any.
 * @property {boolean} isPicturesOnly
 * @property {string} sort The title of a column.
 * @property {boolean} isDescending
 * @property {number | null} page
 * @property {number | null} from
 * @property {number | null} to
 * @property {string[]} chosen The keys of the episodes in the player.
 * @property {string} camera
 * @property {number | null} cursor The step that the player holds. Null while it plays.
 */

let state = readAddress();
let addressTimer = 0;
/** Whether the next address is one more for the browser's Back. */
let isNewView = false;

/** @returns {State} */
function readAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  /** @param {string} name */
  const number = (name) => {
    const value = parseFloat(query.get(name) ?? "");
    return Number.isFinite(value) ? value : null;
  };
  return {
    runs: [...new Set(query.getAll("runs"))],
    hiddenRuns: query.getAll("hiddenRuns"),
    isGrouped: query.has("isGrouped"),
    env: query.get("env") ?? "",
    metric: query.get("metric") ?? "return",
    phase: query.get("phase") ?? "",
    ending: query.get("ending") ?? "",
    isPicturesOnly: query.has("isPicturesOnly"),
    sort: query.get("sort") ?? "",
    isDescending: query.has("isDescending"),
    page: number("page"),
    from: number("from"),
    to: number("to"),
    chosen: [...new Set(query.getAll("chosen"))].slice(0, MAX_CHOSEN),
    camera: query.get("camera") ?? "",
    cursor: number("cursor"),
  };
}

function writeAddress() {
  if (location.protocol === "about:") return; // in a notebook's cell, it has none
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(state)) {
    for (const value of [values].flat()) {
      if (value !== null && value !== "" && value !== false) query.append(name, String(value));
    }
  }
  const address = `#${query}`;
  if (isNewView && address !== location.hash) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
  isNewView = false;
}

/** @param {Partial<State>} changes */
function remember(changes) {
  Object.assign(state, changes);
  // Browsers limit how often the address may change.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 150);
}

/**
 * The table goes back to its first page, unless `changes` has one.
 * @param {Partial<State>} changes
 */
function change(changes) {
  isNewView = true;
  remember({ page: null, ...changes });
  draw();
}

/**
 * @param {Episode} episode
 * @param {boolean} isBeside Beside those that are playing, in place of the last if there are four.
 */
function choose(episode, isBeside) {
  const others = isBeside ? state.chosen.filter((key) => key !== episode.key) : [];
  const isHeld = others.length > 0 && state.cursor !== null;
  const chosen = [...others.slice(0, MAX_CHOSEN - 1), episode.key];
  change({ chosen, cursor: isHeld ? state.cursor : null, page: state.page });
  if (!isHeld) player.restart();
}

/** @param {string} key */
function unchoose(key) {
  change({ chosen: state.chosen.filter((each) => each !== key), page: state.page });
}

/** @param {Episode | Line} each */
function isOfShownEnvAndPhase(each) {
  return each.env === state.env && (!state.phase || each.phase === state.phase);
}

function shownLines() {
  return shownRuns().flatMap((run) => linesOf(run.id).filter(isOfShownEnvAndPhase));
}

/** @returns {Extent} */
function zoom() {
  return { least: state.from ?? -Infinity, most: state.to ?? Infinity };
}

/**
 * The steps that the chart spans.
 * @returns {Extent}
 */
function shownSteps() {
  const all = extent(shownLines().flatMap((line) => [line.step[0], line.step[line.length - 1]]));
  const isEmpty = all.least > all.most;
  const least = state.from ?? Math.min(isEmpty ? 0 : all.least, state.to ?? Infinity);
  return { least, most: state.to ?? Math.max(isEmpty ? 1 : all.most, least) };
}

/**
 * Whether it passes the filters of the table, which hold for the dots too.
 * @param {Line} line
 * @param {number} row
 */
function isShownRow(line, row) {
  if (state.ending && line.endings[line.ending[row]].name !== state.ending) return false;
  return !state.isPicturesOnly || isWatchable(line, row);
}

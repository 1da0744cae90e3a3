// The runs: those that are offered, those that are chosen, and groups of seeds.
"use strict";

const MAX_RUNS = 20;
const MAX_LISTED = 100;
const SEED = /(^|[^a-z])seeds?$/i;

/**
 * By id.
 * @type {Map<string, Run>}
 */
let offeredRuns = new Map();

/** @typedef {{name: string, colour: string, runs: Run[]}} Group */

function chosenRuns() {
  return state.runs.flatMap((id) => offeredRuns.get(id) ?? []);
}

function shownRuns() {
  return chosenRuns().filter((run) => !state.hiddenRuns.includes(run.id));
}

/**
 * With its id, if another chosen run has the same name.
 * @param {string} id
 */
function runName(id) {
  const name = offeredRuns.get(id)?.name ?? id;
  const isShared = chosenRuns().some((run) => run.name === name && run.id !== id);
  return isShared ? `${name} (${id})` : name;
}

/** @param {string} id */
function runColour(id) {
  const groups = state.isGrouped ? seedGroups(chosenRuns()) : chosenRuns().map((run) => [run]);
  return colourNumber(groups.findIndex((group) => group.some((run) => run.id === id)));
}

/**
 * The config values in which that run differs from others, the shortest first.
 * @param {Run} run
 * @param {Run[]} others
 */
function differences(run, others) {
  const configs = others.map((each) => each.config).filter((each) => Object.keys(each).length);
  return Object.entries(run.config)
    .filter(([name, value]) => configs.some((config) => config[name] !== value))
    .sort((a, b) => a.join().length - b.join().length); // so that a long path hides no seed
}

/**
 * Those whose configs differ only in the seed are together.
 * @param {Run[]} runs
 */
function seedGroups(runs) {
  /** @type {Map<string, Run[]>} */
  const groups = new Map();
  for (const run of runs) {
    const entries = Object.entries(run.config).sort();
    const others = entries.filter(([name]) => !SEED.test(name));
    const key = others.length < entries.length ? JSON.stringify(others) : run.id;
    groups.set(key, [...(groups.get(key) ?? []), run]);
  }
  return [...groups.values()];
}

/**
 * Each has a curve. Unless the seeds are grouped, each is one run.
 * @returns {Group[]}
 */
function shownGroups() {
  const runs = shownRuns().filter((run) => linesOf(run.id).some(isOfShownEnvAndPhase));
  const groups = state.isGrouped ? seedGroups(runs) : runs.map((run) => [run]);
  return groups.map((members) => {
    const [first] = members;
    const own = differences(first, runs).filter(([name]) => !SEED.test(name));
    const words = [...own.map((pair) => pair.join("=")), counted(members.length, "seed")];
    const name = members.length > 1 ? words.join(", ") : runName(first.id);
    return { name, colour: runColour(first.id), runs: members };
  });
}

class Runs {
  #picker = byId("picker", HTMLDetailsElement);
  #search = byId("search", HTMLInputElement);
  #grouped = byId("grouped", HTMLInputElement);

  constructor() {
    this.#picker.ontoggle = () => {
      this.#drawOffers();
      if (this.#picker.open) this.#search.focus();
    };
    this.#picker.onkeydown = (event) => {
      if (event.key === "Escape") this.#picker.open = false;
    };
    document.addEventListener("pointerdown", ({ target }) => {
      if (target instanceof Node && !this.#picker.contains(target)) this.#picker.open = false;
    });
    this.#search.oninput = () => this.#drawOffers();
    this.#grouped.onchange = () => change({ isGrouped: this.#grouped.checked });
    byId("only-found", HTMLElement).onclick = () => {
      const newest = this.#found().slice(0, MAX_RUNS);
      this.#choose(newest.map((run) => run.id).reverse());
      this.#picker.open = false;
    };
  }

  draw() {
    const runs = chosenRuns();
    this.#picker.hidden = offeredRuns.size < 2 && runs.length > 0;
    byId("picker-title", HTMLElement).textContent =
      `Runs: ${runs.length} of ${grouped(offeredRuns.size)}`;
    this.#grouped.checked = state.isGrouped;
    byId("grouped-label", HTMLElement).hidden = seedGroups(runs).length === runs.length;
    refill(
      byId("runs", HTMLElement),
      runs.map((run, index) => chip(run, index, runs)),
    );
    this.#drawOffers();
  }

  /** Those that have every word of the search, in their name, their id or their config. */
  #found() {
    const words = this.#search.value.toLowerCase().split(/\s+/);
    return [...offeredRuns.values()].filter((run) => {
      const config = Object.entries(run.config).map((pair) => pair.join("="));
      const text = [run.name, run.id, ...config].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }

  #drawOffers() {
    if (!this.#picker.open) return;
    const found = this.#found();
    const listed = found.slice(0, MAX_LISTED);
    const rows = listed.map((run) => {
      const checked = state.runs.includes(run.id);
      const others = state.runs.filter((id) => id !== run.id);
      const box = element("input", {
        id: `offer-${run.id}`,
        type: "checkbox",
        checked,
        disabled: !checked && others.length >= MAX_RUNS,
        onchange: () => this.#choose(checked ? others : [...others, run.id]),
      });
      const config = differences(run, listed).map((pair) => pair.join("="));
      const title = [run.id, ...config].join("\n");
      const faint = element("span", { className: "faint" }, config.join(", "));
      return element("label", { title }, box, element("strong", {}, run.name), faint);
    });
    refill(byId("offers", HTMLElement), rows);
    const more = found.length > listed.length ? `, of which the newest ${MAX_LISTED} are here` : "";
    byId("found", HTMLElement).textContent = `${counted(found.length, "run")}${more}`;
    const button = byId("only-found", HTMLButtonElement);
    button.textContent = found.length > MAX_RUNS ? `Show the newest ${MAX_RUNS}` : "Show these";
    button.disabled = !found.length;
  }

  /** @param {string[]} runs */
  #choose(runs) {
    const chosen = state.chosen.filter((key) => runs.some((id) => key.startsWith(`${id}/`)));
    change({ runs, chosen, hiddenRuns: state.hiddenRuns.filter((id) => runs.includes(id)) });
    refresh();
  }
}

/**
 * @param {Run} run
 * @param {number} index
 * @param {Run[]} runs
 */
function chip(run, index, runs) {
  const isShown = !state.hiddenRuns.includes(run.id);
  const others = state.hiddenRuns.filter((id) => id !== run.id);
  const onclick = () => change({ hiddenRuns: isShown ? [...others, run.id] : others });
  const config = differences(run, runs).map((pair) => pair.join("="));
  const envs = [...new Set(linesOf(run.id).map((line) => line.env))];
  const isElsewhere = envs.length > 0 && !envs.includes(state.env);
  const title = [`Show or hide ${run.name} (${run.id})`, ...config].join("\n");
  return element(
    "button",
    {
      id: `run-${index}`,
      className: isElsewhere ? "elsewhere" : "",
      title,
      ariaPressed: String(isShown),
      onclick,
    },
    swatch(runColour(run.id)),
    element("strong", {}, shortName(runName(run.id))),
    element("span", { className: "faint" }, isElsewhere ? `on ${envs[0]}` : config.join(", ")),
  );
}

/**
 * Long names often differ only at their ends, so the words that others begin with are left out.
 * @param {string} name
 */
function shortName(name) {
  const words = name.split(/(?<=[-_/ ])(?![-_/ ])/);
  const alike = chosenRuns().filter((run) => run.name.startsWith(words[0]));
  const isShared = (/** @type {number} */ count) =>
    alike.every((run) => run.name.startsWith(words.slice(0, count).join("")));
  let shared = 0;
  while (shared < words.length - 1 && isShared(shared + 1)) shared++;
  const isLong = alike.length > 1 && shared > 0 && name.length > 24;
  return isLong ? `…${words.slice(shared).join("")}` : name;
}

// The table of the kept episodes within the zoom.
"use strict";

const PAGE_ROWS = 20;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} className
 * @property {(episode: Episode) => string | number} value What it sorts by.
 * @property {(episode: Episode) => (Node | string)[]} content
 */

/** @returns {Column[]} */
function columns() {
  /** @type {Column[]} */
  const found = [
    {
      title: "Run",
      className: "name",
      value: (each) => runName(each.run),
      content: (each) => [swatch(runColour(each.run)), runName(each.run)],
    },
    {
      title: "Phase",
      className: "optional",
      value: (each) => each.phase,
      content: (each) => [each.phase],
    },
    {
      title: "Step",
      className: "number",
      value: (each) => each.step,
      content: (each) => [grouped(each.step)],
    },
    {
      title: "Return",
      className: "number",
      value: (each) => each.return ?? NaN,
      content: (each) => [each.return_label],
    },
    {
      title: "Length",
      className: "number optional",
      value: (each) => each.steps,
      content: (each) => [grouped(each.steps)],
    },
    {
      title: "Ending",
      className: "name ending",
      value: (each) => each.ending,
      content: (each) => [each.failure ? `✕ ${each.failure}` : each.ending],
    },
  ];
  if (state.metric.startsWith("terms/")) {
    /** @param {Episode} each */
    const value = (each) => episodeValue(each, state.metric);
    found.push({
      title: metricTitle(state.metric),
      className: "number optional",
      value,
      content: (each) => [Number.isNaN(value(each)) ? "" : brief(value(each))],
    });
  }
  return found;
}

class Table {
  #sortedBy = "Step";
  #isDescending = false;
  #page = 0;
  #filters = "";

  constructor() {
    const ending = byId("ending", HTMLSelectElement);
    ending.onchange = () => change({ ending: ending.value });
    byId("previous-page", HTMLElement).onclick = () => this.#turn(-1);
    byId("next-page", HTMLElement).onclick = () => this.#turn(1);
    byId("save-table", HTMLElement).onclick = () => this.#save();
  }

  draw() {
    const ofEnv = allEpisodes().filter((each) => each.env === state.env);
    const endings = new Set([...ofEnv.map((each) => each.ending), state.ending].filter(Boolean));
    setOptions(byId("ending", HTMLSelectElement), [...endings].sort(), state.ending, "Any");

    const { env, phase, ending, hiddenRuns, from, to } = state;
    const filters = JSON.stringify({ env, phase, ending, hiddenRuns, from, to });
    if (filters !== this.#filters) this.#page = 0;
    this.#filters = filters;

    const episodes = this.#sorted();
    const pages = Math.ceil(episodes.length / PAGE_ROWS);
    this.#page = Math.max(0, Math.min(this.#page, pages - 1));
    const onPage = episodes.slice(this.#page * PAGE_ROWS, (this.#page + 1) * PAGE_ROWS);
    byId("table-title", HTMLElement).textContent = counted(episodes.length, "kept episode");
    byId("pages", HTMLElement).hidden = pages < 2;
    byId("page-number", HTMLElement).textContent = `Page ${this.#page + 1} of ${pages}`;
    refill(byId("headings", HTMLElement), [
      ...columns().map((column, index) => this.#heading(column, index)),
      element("th", { ariaLabel: "Play" }),
    ]);
    refill(byId("rows", HTMLElement), onPage.map(episodeRow));
  }

  #sorted() {
    const { value } = columns().find(({ title }) => title === this.#sortedBy) ?? columns()[0];
    const sign = this.#isDescending ? -1 : 1;
    const episodes = shownRuns().flatMap(shownEpisodes);
    const unknown = episodes.filter((each) => Number.isNaN(value(each)));
    const known = episodes.filter((each) => !Number.isNaN(value(each)));
    known.sort((a, b) => {
      if (value(a) === value(b)) return a.step - b.step;
      return value(a) < value(b) ? -sign : sign;
    });
    return [...known, ...unknown];
  }

  /**
   * @param {Column} column
   * @param {number} index
   */
  #heading({ title, className }, index) {
    const isSorted = title === this.#sortedBy;
    const onclick = () => {
      this.#isDescending = isSorted && !this.#isDescending;
      this.#sortedBy = title;
      this.#page = 0;
      this.draw();
    };
    const button = element("button", { id: `sort-${index}`, onclick }, title);
    const heading = element("th", { className, scope: "col" }, button);
    if (isSorted) heading.ariaSort = this.#isDescending ? "descending" : "ascending";
    return heading;
  }

  /** @param {number} pages */
  #turn(pages) {
    this.#page += pages;
    this.draw();
  }

  #save() {
    const episodes = this.#sorted();
    const terms = [...new Set(episodes.flatMap((each) => Object.keys(each.terms)))];
    const names = /** @type {const} */ ([
      "env",
      "phase",
      "step",
      "return",
      "steps",
      "success",
      "ending",
      "has_picture",
    ]);
    const rows = episodes.map((each) => [
      each.id,
      each.run,
      runName(each.run),
      ...names.map((name) => each[name]),
      ...terms.map((term) => each.terms[term]),
    ]);
    const headings = ["id", "run", "run_name", ...names, ...terms.map((term) => `terms/${term}`)];
    saveCsv([headings, ...rows], `${state.env}_episodes`);
  }
}

/** @param {Episode} episode */
function episodeRow(episode) {
  const name = `${runName(episode.run)}, ${episode.step_label}, ${episode.description}`;
  const isChosen = state.chosen.includes(episode.key);
  const play = element(
    "button",
    { id: `play-${episode.key}`, className: "play", ariaLabel: `Play ${name}` },
    isWatchable(episode) ? "▶" : "▷",
  );
  play.title = isWatchable(episode) ? "Play" : "It has no video here";
  const title = isChosen ? "Take out of the player" : "Play beside the others";
  const beside = element(
    "button",
    { id: `beside-${episode.key}`, className: "beside", title, ariaLabel: `${title}: ${name}` },
    isChosen ? "−" : "+",
  );
  beside.onclick = (event) => {
    event.stopPropagation();
    if (isChosen) unchoose(episode.key);
    else choose(episode, true);
  };
  const row = element(
    "tr",
    { title: name, onclick: (event) => choose(episode, event.shiftKey) },
    ...columns().map(({ className, content }) => element("td", { className }, ...content(episode))),
    element("td", { className: "actions" }, play, beside),
  );
  row.classList.toggle("chosen", isChosen);
  row.classList.toggle("failure", Boolean(episode.failure));
  return row;
}

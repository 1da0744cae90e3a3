// The table of every episode within the zoom, and above it what they come to.
"use strict";

const PAGE_ROWS = 20;
const ENDINGS_SHOWN = 3;

/**
 * @typedef {object} TableColumn
 * @property {string} title
 * @property {string} className
 * @property {(line: Line) => (row: number) => string | number} value What it sorts by.
 * @property {(episode: Episode) => (Node | string)[]} content
 */

/**
 * @param {string} metric
 * @param {(value: number) => string} written
 * @param {string} className
 * @returns {TableColumn}
 */
function metricColumn(metric, written, className) {
  return {
    title: metricTitle(metric),
    className,
    value: (line) => {
      const values = line.metrics.get(metric);
      return (row) => values?.[row] ?? NaN;
    },
    content: (each) => [Number.isNaN(each.value(metric)) ? "" : written(each.value(metric))],
  };
}

/** @returns {TableColumn[]} */
function columns() {
  const hasOwnColumn = /^(terms|values)\//.test(state.metric);
  /** @type {TableColumn[]} */
  const all = [
    {
      title: "Run",
      className: "name",
      value: (line) => {
        const name = runName(line.run);
        return () => name;
      },
      content: (each) => [swatch(runColour(each.run)), shortName(runName(each.run))],
    },
    {
      title: "Phase",
      className: "optional",
      value: (line) => () => line.phase,
      content: (each) => [each.phase],
    },
    {
      title: "Step",
      className: "number",
      value: (line) => (row) => line.step[row],
      content: (each) => [grouped(each.step)],
    },
    metricColumn("return", returnLabel, "number"),
    metricColumn("length", grouped, "number optional"),
    {
      title: "Ending",
      className: "name ending",
      value: (line) => (row) => line.endings[line.ending[row]].name,
      content: (each) => [
        each.failure ? `✕ ${each.failure}` : each.ending,
        each.count > 1 ? ` ×${grouped(each.count)}` : "",
      ],
    },
    ...(hasOwnColumn ? [metricColumn(state.metric, brief, "number term")] : []),
  ];
  const lines = chosenRuns().flatMap((run) => linesOf(run.id));
  /** @type {Record<string, boolean>} */
  const isAllTheSame = {
    Run: state.runs.length < 2,
    Phase: lines.every((line) => line.phase === "train"),
  };
  return all.filter(({ title }) => !isAllTheSame[title]);
}

/**
 * The first so many in the table's order, and how many rows and episodes there are. A long run
 * has too many to sort, so it sorts only those that are still among the first.
 * @param {number} wanted
 */
function firstEpisodes(wanted) {
  const { value } = sortedColumn();
  const sign = state.isDescending ? -1 : 1;
  /** @typedef {{line: Line, row: number, value: string | number}} Entry */
  /** @type {(a: Entry, b: Entry) => number} */
  const compare = (a, b) => {
    const unknown = Number(Number.isNaN(a.value)) - Number(Number.isNaN(b.value));
    if (a.value < b.value || a.value > b.value) return a.value < b.value ? -sign : sign;
    return unknown || a.line.step[a.row] - b.line.step[b.row];
  };
  /** @type {Entry[]} */
  let first = [];
  /** @type {Entry | undefined} */
  let last;
  let [rows, episodes] = [0, 0];
  for (const line of shownLines()) {
    const valueOf = value(line);
    const [start, end] = line.range(zoom());
    for (let index = start; index < end; index++) {
      const row = state.isDescending ? start + end - 1 - index : index;
      if (!isShownRow(line, row)) continue;
      rows++;
      episodes += Math.max(1, line.count[row]);
      const entry = { line, row, value: valueOf(row) };
      if (!last || compare(entry, last) < 0) first.push(entry);
      if (first.length > 2 * wanted + 1000) {
        first = first.sort(compare).slice(0, wanted);
        last = first.at(-1);
      }
    }
  }
  const found = first.sort(compare).slice(0, wanted);
  return { rows, episodes, found };
}

function sortedColumn() {
  const all = columns();
  const titled = (/** @type {string} */ wanted) => all.find(({ title }) => title === wanted);
  return titled(state.sort) ?? titled("Step") ?? all[0];
}

class Table {
  #pictures = byId("pictures-only", HTMLInputElement);

  constructor() {
    const ending = byId("ending", HTMLSelectElement);
    ending.onchange = () => change({ ending: ending.value });
    this.#pictures.onchange = () => change({ isPicturesOnly: this.#pictures.checked });
    byId("previous-page", HTMLElement).onclick = () => this.#turn(-1);
    byId("next-page", HTMLElement).onclick = () => this.#turn(1);
    byId("save-table", HTMLElement).onclick = () => this.#save();
  }

  draw() {
    const names = shownLines().flatMap((line) => line.endings.map((each) => each.name));
    const endings = new Set([...names, state.ending].filter(Boolean));
    setOptions(byId("ending", HTMLSelectElement), [...endings].sort(), state.ending, "Any");
    this.#pictures.checked = state.isPicturesOnly;

    const asked = Math.max(0, Math.floor(state.page ?? 0));
    const { rows, episodes, found } = firstEpisodes((asked + 1) * PAGE_ROWS);
    const pages = Math.ceil(rows / PAGE_ROWS);
    const page = Math.max(0, Math.min(asked, pages - 1));
    state.page = page || null;
    const onPage = found.slice(page * PAGE_ROWS).map(({ line, row }) => new Episode(line, row));
    byId("table-title", HTMLElement).textContent = counted(episodes, "episode");
    byId("pages", HTMLElement).hidden = pages < 2;
    byId("page-number", HTMLElement).textContent = `Page ${page + 1} of ${grouped(pages)}`;
    refill(byId("headings", HTMLElement), [
      ...columns().map((column, index) => this.#heading(column, index)),
      element("th", { ariaLabel: "Play" }),
    ]);
    refill(byId("rows", HTMLElement), onPage.map(episodeRow));
    byId("summary", HTMLElement).replaceChildren(...shownGroups().flatMap(summaries));
  }

  /**
   * @param {TableColumn} column
   * @param {number} index
   */
  #heading({ title, className }, index) {
    const isSorted = title === sortedColumn().title;
    const onclick = () => change({ sort: title, isDescending: isSorted && !state.isDescending });
    const button = element("button", { id: `sort-${index}`, title, onclick }, title);
    const heading = element("th", { className, scope: "col" }, button);
    if (isSorted) heading.ariaSort = state.isDescending ? "descending" : "ascending";
    return heading;
  }

  /** @param {number} pages */
  #turn(pages) {
    remember({ page: (state.page ?? 0) + pages });
    this.draw();
  }

  #save() {
    const names = new Set(shownLines().flatMap((line) => [...line.metrics.keys()]));
    const terms = [...names].filter((name) => name.startsWith("terms/"));
    const runNames = new Map(shownRuns().map((run) => [run.id, runName(run.id)]));
    /** @type {(episode: Episode, metric: string) => number | null} */
    const known = (each, metric) => (Number.isNaN(each.value(metric)) ? null : each.value(metric));
    /** @type {[string, (episode: Episode) => Cell][]} */
    const fields = [
      ["id", (each) => each.id],
      ["run", (each) => each.run],
      ["run_name", (each) => runNames.get(each.run)],
      ["env", (each) => each.env],
      ["phase", (each) => each.phase],
      ["step", (each) => Math.round(each.step)],
      ["return", (each) => known(each, "return")],
      ["steps", (each) => known(each, "length")],
      ["success", (each) => (known(each, "success") === null ? null : each.value("success") > 0)],
      ["ending", (each) => each.ending],
      ["failure", (each) => each.failure],
      ["has_picture", (each) => each.hasPicture],
      ["is_counted", (each) => each.isCounted],
      ["count", (each) => each.count],
    ];
    for (const term of terms) fields.push([term, (each) => known(each, term)]);
    const rows = firstEpisodes(Infinity).found.map(({ line, row }) => {
      const episode = new Episode(line, row);
      return fields.map(([, cell]) => cell(episode));
    });
    saveCsv([fields.map(([heading]) => heading), ...rows], `${state.env}_episodes`);
  }
}

/**
 * For each phase, of all its episodes within the zoom, whatever the table's filters.
 * @param {Group} group
 */
function summaries({ name, colour, runs }) {
  const all = runs.flatMap((run) => linesOf(run.id)).filter(isOfShownEnvAndPhase);
  return Object.keys(PHASES).flatMap((phase) => {
    const lines = all.filter((line) => line.phase === phase);
    const names = new Set(lines.flatMap((line) => line.endings.map((each) => each.name)));
    const endings = [...names]
      .map((ending) => ({
        ending,
        value: meanOver(lines, `endings/${ending}`, zoom())?.value ?? 0,
      }))
      .filter(({ value }) => value > 0)
      .sort((a, b) => b.value - a.value);
    if (!endings.length) return [];
    const mean = meanOver(lines, "return", zoom());
    const success = meanOver(lines, "success", zoom());
    const shares = endings.map(({ ending, value }) => `${ending} ${amount("endings", value)}`);
    const words = [
      mean ? `mean return ${brief(mean.value)} over ${counted(mean.count, "episode")}` : "no mean",
      ...(success ? [`${amount("success", success.value)} success`] : []),
      ...shares.slice(0, ENDINGS_SHOWN),
      ...(shares.length > ENDINGS_SHOWN ? [`${shares.length - ENDINGS_SHOWN} more endings`] : []),
    ];
    const shown = runs.length > 1 ? name : shortName(name);
    const label = element(
      "strong",
      {},
      swatch(colour),
      shown,
      phase === "eval" ? `, ${PHASES.eval}` : "",
    );
    return element("li", { title: shares.join("\n") }, label, `: ${words.join(", ")}`);
  });
}

/** @param {Episode} episode */
function episodeRow(episode) {
  const name = `${runName(episode.run)}, ${episode.stepLabel}, ${episode.description}`;
  const isChosen = state.chosen.includes(episode.key);
  const play = element(
    "button",
    { id: `play-${episode.key}`, className: "play", ariaLabel: `Play ${name}` },
    episode.isWatchable ? "▶" : "▷",
  );
  play.title = episode.isWatchable ? "Play" : "It has no video here";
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
  row.classList.toggle("faint", !episode.isCounted && !episode.failure);
  return row;
}

// The rows of the chosen runs. A metric is named as in W&B, such as "return" or "terms/NAME".
"use strict";

const STEP_KINDS = ["training step", "after step", "env step"];

/** @typedef {Uint8Array | Float32Array | Float64Array} Column */

/** One job's episodes of one env and phase, in the order of their steps. */
class Line {
  /** @type {Map<string, {values: Column, weights: Column}>} */
  #weighted = new Map();
  #ids;

  /**
   * @param {string} run
   * @param {string} job
   * @param {StoredLine} stored
   */
  constructor(run, job, stored) {
    /** @param {string} base64 */
    const column = (base64) => {
      const bytes = decoded(base64);
      if (bytes.length === stored.length) return bytes;
      const isSingle = bytes.length === 4 * stored.length;
      return isSingle ? new Float32Array(bytes.buffer) : new Float64Array(bytes.buffer);
    };
    const { columns } = stored;
    this.run = run;
    this.job = job;
    this.env = stored.env;
    this.phase = stored.phase;
    this.length = stored.length;
    this.endings = stored.endings;
    this.#ids = stored.ids;
    this.metrics = new Map(Object.entries(stored.metrics).map(([k, v]) => [k, column(v)]));
    this.step = column(columns.step);
    this.stepKind = column(columns.step_kind);
    /** Of the episodes that a row stands for. Its numbers are their means. */
    this.count = column(columns.count);
    this.isCounted = column(columns.is_counted);
    this.hasPicture = column(columns.has_picture);
    this.ending = column(columns.ending);
    this.returns = this.metrics.get("return") ?? new Float32Array(this.length).fill(NaN);
    this.least = columns.least ? column(columns.least) : this.returns;
    this.most = columns.most ? column(columns.most) : this.returns;
    /** The rows that ended in one. */
    this.failures = this.endings.some((each) => each.failure)
      ? this.rowsWhere((row) => Boolean(this.endings[this.ending[row]].failure))
      : [];
  }

  /** @param {number} row */
  id(row) {
    const width = this.#ids.length / this.length;
    return this.#ids.slice(row * width, (row + 1) * width).trimEnd();
  }

  /** @param {string} key */
  find(key) {
    const prefix = `${this.run}/${this.job}/`;
    if (!key.startsWith(prefix)) return undefined;
    const width = this.#ids.length / this.length;
    const id = key.slice(prefix.length).padEnd(width);
    for (let at = this.#ids.indexOf(id); at >= 0; at = this.#ids.indexOf(id, at + 1)) {
      if (at % width === 0) return new Episode(this, at / width);
    }
    return undefined;
  }

  /**
   * The first row within those steps, and the one after the last.
   * @param {Extent} steps
   */
  range({ least, most }) {
    return [this.#firstPast((step) => step >= least), this.#firstPast((step) => step > most)];
  }

  /**
   * @param {(row: number) => boolean} holds
   * @param {Extent} steps
   */
  rowsWhere(holds, steps = ALL_STEPS) {
    const [first, end] = this.range(steps);
    const rows = [];
    for (let row = first; row < end; row++) if (holds(row)) rows.push(row);
    return rows;
  }

  /**
   * Each row's value, and how many episodes that is worth in a mean. A share of an ending is of
   * failures and of those cut short too. Undefined if the line has no such metric.
   * @param {string} metric
   */
  weighted(metric) {
    const isEnding = metric.startsWith("endings/");
    const own = this.metrics.get(metric);
    if (!this.#weighted.has(metric) && (own || isEnding)) {
      const isIt = this.endings.map(({ name }) => Number(metric === `endings/${name}`));
      const hasEnded = this.endings.map(({ name }) => isEnding && name !== "unfinished");
      const weights = Float32Array.from(this.count);
      for (let row = 0; row < this.length; row++) {
        if (!(this.isCounted[row] || hasEnded[this.ending[row]])) weights[row] = 0;
      }
      const values = own ?? new Uint8Array(this.ending).map((_, row) => isIt[this.ending[row]]);
      this.#weighted.set(metric, { values, weights });
    }
    return this.#weighted.get(metric);
  }

  /** @param {(step: number) => boolean} isPast */
  #firstPast(isPast) {
    let low = 0;
    let high = this.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (isPast(this.step[middle])) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}

const ALL_STEPS = { least: -Infinity, most: Infinity };

/** One row. */
class Episode {
  /**
   * @param {Line} line
   * @param {number} row
   */
  constructor(line, row) {
    this.line = line;
    this.row = row;
    this.run = line.run;
    this.env = line.env;
    this.phase = line.phase;
    this.id = line.id(row);
    /** Unique among all runs. */
    this.key = `${line.run}/${line.job}/${this.id}`;
    this.step = line.step[row];
    this.stepLabel = `${STEP_KINDS[line.stepKind[row]]} ${Math.round(this.step)}`;
    this.count = Math.max(1, line.count[row]);
    this.isCounted = Boolean(line.isCounted[row]);
    this.hasPicture = Boolean(line.hasPicture[row]);
    this.ending = line.endings[line.ending[row]].name;
    /** Its cause, if it ended in one. */
    this.failure = line.endings[line.ending[row]].failure;
  }

  /**
   * NaN if it has no such number.
   * @param {string} metric
   */
  value(metric) {
    return this.line.metrics.get(metric)?.[this.row] ?? NaN;
  }

  /** The player has a longer one. */
  get description() {
    const length = this.value("length");
    return [
      `return ${returnLabel(this.value("return"))}`,
      ...(Number.isNaN(length) ? [] : [counted(length, "step")]),
      this.failure ? `then ${this.failure}` : this.ending,
      ...(this.count > 1 ? [`means of ${counted(this.count, "episode")}`] : []),
    ].join(", ");
  }

  /** Whether it can be seen at once or on demand. */
  get isWatchable() {
    return source.isLive ? this.hasPicture : Boolean(source.recorded[this.key]?.has_video);
  }
}

/** @param {number} value */
function returnLabel(value) {
  return Math.abs(value) >= 1e5 && Math.abs(value) < 1e21 ? value.toFixed(0) : precise(value);
}

/**
 * By run and job.
 * @type {Map<string, {version: string, lines: Line[]}>}
 */
const readJobs = new Map();

/**
 * Fetches the rows that are new, and forgets those of other jobs. Returns whether any changed.
 * @param {Job[]} jobs
 */
async function takeInJobs(jobs) {
  /** @param {Job} job */
  const keyOf = (job) => `${job.run}/${job.name}`;
  const changed = jobs.filter((job) => readJobs.get(keyOf(job))?.version !== job.version);
  const gone = [...readJobs.keys()].filter((key) => !jobs.some((job) => keyOf(job) === key));
  for (const key of gone) readJobs.delete(key);
  const take = async (/** @type {Job} */ job) => {
    const lines = (await source.lines(job)).map((each) => new Line(job.run, job.name, each));
    // What was rendered into a folder stays, though its row has been merged since.
    for (const [key, recorded] of Object.entries(source.recorded)) {
      if (key.startsWith(`${keyOf(job)}/`) && !lines.some((line) => line.find(key))) {
        lines.push(new Line(job.run, job.name, recorded.line));
      }
    }
    readJobs.set(keyOf(job), { version: job.version, lines });
  };
  await Promise.all(changed.map(take));
  return changed.length + gone.length > 0;
}

/**
 * Oldest job first.
 * @param {string} run
 */
function linesOf(run) {
  const keys = [...readJobs.keys()].sort();
  return keys.flatMap((key) => readJobs.get(key)?.lines ?? []).filter((line) => line.run === run);
}

/** @param {string} key */
function findEpisode(key) {
  const lines = [...readJobs.values()].flatMap((job) => job.lines);
  return lines.map((line) => line.find(key)).find(Boolean);
}

/**
 * Of the rows that pass the first test which any passes, the one with the lowest cost.
 * @param {Line[]} lines
 * @param {((line: Line, row: number) => boolean)[]} tests
 * @param {(line: Line, row: number) => number} cost
 */
function bestEpisode(lines, tests, cost) {
  for (const test of [...tests, () => true]) {
    /** @type {[Line, number] | undefined} */
    let best;
    let least = Infinity;
    for (const line of lines) {
      for (let row = 0; row < line.length; row++) {
        const own = test(line, row) ? cost(line, row) : Infinity;
        if (own <= least && own < Infinity) [best, least] = [[line, row], own];
      }
    }
    if (best) return new Episode(...best);
  }
  return undefined;
}

/**
 * For `bestEpisode`. A part of an episode would look like a dip, so those that count go first.
 * @type {((line: Line, row: number) => boolean)[]}
 */
const WORTH_PLAYING = [
  (line, row) => Boolean(line.isCounted[row] && line.hasPicture[row] && isWatchable(line, row)),
  (line, row) => Boolean(line.isCounted[row] && line.hasPicture[row]),
  (line, row) => Boolean(line.hasPicture[row]),
  (line, row) => Boolean(line.isCounted[row]) && line.count[row] <= 1,
];

/**
 * @param {Line} line
 * @param {number} row
 */
function isWatchable(line, row) {
  return Boolean(line.hasPicture[row]) && (source.isLive || new Episode(line, row).isWatchable);
}

// The numbers behind the curves. A metric is named as in W&B, such as "return" or "terms/NAME".
"use strict";

/**
 * @typedef {object} Mean
 * @property {number} step
 * @property {number} value
 * @property {number} count
 * @property {Extent} returns
 *
 * @typedef {{run: Run, line: Line}} RunLine
 */

/** @returns {RunLine[]} */
function shownLines() {
  return shownRuns().flatMap((run) =>
    run.lines.filter(isOfShownEnvAndPhase).map((line) => ({ run, line })),
  );
}

/** Those that the env has in any run. */
function metricNames() {
  const names = new Set(["return", "length"]);
  for (const line of catalogue.runs.flatMap((run) => run.lines)) {
    if (line.env !== state.env) continue;
    for (const point of line.points) {
      for (const name in point.means) names.add(name);
    }
  }
  const kinds = [
    "return",
    "agent_return",
    "length",
    "success",
    "success_once",
    "terms",
    "endings",
    "values",
  ];
  return kinds.flatMap((kind) => [...names].filter((name) => name.split("/")[0] === kind));
}

/** @param {string} metric */
function metricTitle(metric) {
  if (metric.startsWith("terms/")) return metric.replace("terms/", "Term: ");
  if (metric.startsWith("endings/")) return metric.replace("endings/", "Ending: ");
  if (metric.startsWith("values/")) return metric.replace("values/", "Sum of ");
  return metric[0].toUpperCase() + metric.slice(1).replace("_", " ");
}

/** @param {string} metric */
function isShare(metric) {
  return metric.startsWith("success") || metric.startsWith("endings/");
}

/**
 * NaN if an episode has no such number, as with a share of many episodes.
 * @param {Episode} episode
 * @param {string} metric
 */
function episodeValue(episode, metric) {
  if (metric === "return") return episode.return ?? NaN;
  if (metric === "agent_return") return episode.agent_return ?? NaN;
  if (metric === "length") return episode.steps;
  if (metric.startsWith("terms/")) return episode.terms[metric.replace("terms/", "")] ?? NaN;
  return NaN;
}

/**
 * The steps that the chart spans.
 * @returns {Extent}
 */
function shownSteps() {
  const points = shownLines().flatMap(({ line }) => line.points);
  const episodes = shownRuns().flatMap((run) => run.episodes.filter(isOfShownEnvAndPhase));
  const all = extent([...points, ...episodes].map((each) => each.step));
  if (all.least > all.most) return { least: state.from ?? 0, most: state.to ?? 1 };
  return { least: state.from ?? all.least, most: state.to ?? all.most };
}

/**
 * Groups items into bins of equal width, in the order of their steps.
 * @template {{step: number}} T
 * @param {T[]} items
 * @param {Extent} steps
 * @param {number} bins
 * @returns {T[][]}
 */
function binned(items, steps, bins) {
  /** @type {Map<number, T[]>} */
  const found = new Map();
  for (const item of [...items].sort((a, b) => a.step - b.step)) {
    const bin = Math.floor(share(item.step, steps) * bins);
    const members = found.get(bin) ?? [];
    members.push(item);
    found.set(bin, members);
  }
  return [...found.values()];
}

/**
 * The line's means within those steps, and the next on each side, so that it runs to the edge.
 * @param {Line} line
 * @param {string} metric
 * @param {Extent} steps
 * @param {number} bins
 * @returns {Mean[]}
 */
function means(line, metric, steps, bins) {
  const isEnding = metric.startsWith("endings/");
  /** @param {Point} point */
  const valueOf = (point) => point.means[metric] ?? (isEnding ? 0 : NaN);
  /** @param {Point} point */
  const weight = (point) => (isEnding ? point.ended : point.count);
  const points = line.points.filter((point) => weight(point) && Number.isFinite(valueOf(point)));
  const all = binned(points, steps, bins).map((members) => {
    const count = members.reduce((sum, point) => sum + weight(point), 0);
    return {
      step: members.reduce((sum, point) => sum + point.step * weight(point), 0) / count,
      value: members.reduce((sum, point) => sum + valueOf(point) * weight(point), 0) / count,
      count,
      returns: extent(members.flatMap((point) => [point.least ?? NaN, point.most ?? NaN])),
    };
  });
  return all.filter(
    (mean, index) =>
      (all[index + 1] ?? mean).step >= steps.least && (all[index - 1] ?? mean).step <= steps.most,
  );
}

// The numbers behind the curves: means over bins of steps, which all runs share.
"use strict";

const KINDS = ["return", "agent_return", "length", "success", "success_once", "terms", "endings"];
/** An evaluation's episodes have one step, so finer bins keep evaluations apart. */
const FINER_FOR_EVALUATION = 10;
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];

/**
 * @typedef {object} Mean
 * @property {number} step The middle of its bin.
 * @property {number} value
 * @property {number} count Of its episodes.
 * @property {number} least Of its returns, or of its seeds' means.
 * @property {number} most
 *
 * @typedef {object} Curve
 * @property {string} name
 * @property {string} colour
 * @property {string} dash
 * @property {string} metric
 * @property {Line[]} lines
 * @property {number} width Of its bins.
 * @property {Mean[]} means
 * @property {boolean} isOfSeeds
 */

/** Those that the env has in any chosen run. "terms" and "endings" stand for all of that kind. */
function metricNames() {
  const names = new Set(["return", "length"]);
  for (const line of chosenRuns().flatMap((run) => linesOf(run.id))) {
    if (line.env !== state.env) continue;
    for (const name of line.metrics.keys()) names.add(name);
    for (const { name } of line.endings) if (name !== "unfinished") names.add(`endings/${name}`);
  }
  return [...KINDS, "values"].flatMap((kind) => {
    const ofKind = [...names].filter((name) => name.split("/")[0] === kind);
    return ofKind.length > 1 && KINDS.includes(kind) ? [kind, ...ofKind] : ofKind;
  });
}

/** @param {string} metric */
function partsOf(metric) {
  return metricNames().filter((name) => name.startsWith(`${metric}/`));
}

/** @param {string} metric */
function metricTitle(metric) {
  if (metric === "terms" || metric === "endings") return `All ${metric}`;
  if (metric.startsWith("terms/")) return metric.replace("terms/", "Term: ");
  if (metric.startsWith("endings/")) return metric.replace("endings/", "Ending: ");
  if (metric.startsWith("values/")) return metric.replace("values/", "Sum of ");
  return metric[0].toUpperCase() + metric.slice(1).replace("_", " ");
}

/** @param {string} metric */
function isShare(metric) {
  return metric.startsWith("success") || metric.startsWith("endings");
}

/**
 * @param {string} metric
 * @param {number} value
 */
function amount(metric, value) {
  return isShare(metric) ? `${Number((100 * value).toPrecision(3))}%` : brief(value);
}

/**
 * 1, 2 or 5 times a power of ten, so that a bin's middle is a round step.
 * @param {Extent} steps
 * @param {number} bins The most.
 */
function binWidth({ least, most }, bins) {
  const width = Math.max(1, (most - least) / bins);
  const power = 10 ** Math.floor(Math.log10(width));
  return power * ([1, 2, 5].find((factor) => factor * power >= width) ?? 10);
}

/**
 * Over the episodes within those steps. A value that an episode lacks counts as 0.
 * @param {Line[]} lines
 * @param {string} metric
 * @param {Extent} steps
 */
function meanOver(lines, metric, steps) {
  let [total, count, least, most, isKnown] = [0, 0, Infinity, -Infinity, false];
  for (const line of lines) {
    const { values, weights } = line.weighted(metric) ?? {};
    if (!values || !weights) continue;
    const [first, end] = line.range(steps);
    for (let row = first; row < end; row++) {
      if (!weights[row]) continue;
      count += weights[row];
      isKnown ||= !Number.isNaN(values[row]);
      total += (values[row] || 0) * weights[row];
      if (line.least[row] < least) least = line.least[row];
      if (line.most[row] > most) most = line.most[row];
    }
  }
  return isKnown ? { value: total / count, count, least, most } : undefined;
}

/**
 * Those of the bins within the steps, and of the next that has a row on each side.
 * @param {Line[]} lines
 * @param {string} metric
 * @param {Extent} steps
 * @param {number} width
 * @returns {Mean[]}
 */
function binnedMeans(lines, metric, steps, width) {
  const [low, high] = [Math.round(steps.least / width), Math.round(steps.most / width)];
  const bins = new Set(Array.from({ length: high - low + 1 }, (_, index) => low + index));
  for (const line of lines) {
    const [first, end] = line.range({ least: (low - 0.5) * width, most: (high + 0.5) * width });
    for (const step of [line.step[first - 1], line.step[end]]) {
      if (step !== undefined) bins.add(Math.round(step / width));
    }
  }
  return [...bins]
    .sort((a, b) => a - b)
    .flatMap((bin) => {
      const edges = { least: (bin - 0.5) * width, most: (bin + 0.5) * width - 1e-3 };
      const mean = meanOver(lines, metric, edges);
      return mean ? [{ step: bin * width, ...mean }] : [];
    });
}

/**
 * Each seed weighs the same, however many episodes it has in a bin.
 * @param {Mean[][]} bySeed
 * @returns {Mean[]}
 */
function meansOfSeeds(bySeed) {
  const all = bySeed.flat();
  const steps = [...new Set(all.map((mean) => mean.step))].sort((a, b) => a - b);
  return steps.map((step) => {
    const means = all.filter((mean) => mean.step === step);
    const values = means.map((mean) => mean.value);
    const count = sum(means.map((mean) => mean.count));
    return { step, value: sum(values) / values.length, count, ...extent(values) };
  });
}

/**
 * One for each phase of each group, and of each job of a run that stands alone. On the chart of
 * all terms or all endings, each of those has its colour, and each group its dashes.
 * @param {string} metric
 * @param {Extent} steps
 * @param {number} bins
 * @returns {Curve[]}
 */
function curvesOf(metric, steps, bins) {
  const parts = partsOf(metric);
  return shownGroups().flatMap((group, number) => {
    if (!parts.length) return groupCurves(group, metric, steps, bins);
    return parts.flatMap((part, index) => {
      const curves = groupCurves(group, part, steps, bins);
      const phase = curves.some((each) => each.lines[0].phase === "train") ? "train" : "eval";
      return curves
        .filter((each) => each.lines[0].phase === phase)
        .map((each) => ({
          ...each,
          name: `${part.slice(metric.length + 1)}: ${each.name}`,
          colour: colourNumber(index),
          dash: DASHES[number % DASHES.length],
        }));
    });
  });
}

/**
 * @param {Group} group
 * @param {string} metric
 * @param {Extent} steps
 * @param {number} bins
 * @returns {Curve[]}
 */
function groupCurves({ name, colour, runs }, metric, steps, bins) {
  const all = runs.flatMap((run) => linesOf(run.id));
  const jobs = [...new Set(all.map((line) => line.job))];
  const isOfSeeds = runs.length > 1;
  return Object.keys(PHASES).flatMap((phase) => {
    const ofPhase = all.filter((line) => isOfShownEnvAndPhase(line) && line.phase === phase);
    const width = binWidth(steps, phase === "eval" ? bins * FINER_FOR_EVALUATION : bins);
    const sets = isOfSeeds ? [ofPhase] : jobs.map((job) => ofPhase.filter((l) => l.job === job));
    return sets.flatMap((lines, index) => {
      const bySeed = runs.map((run) => lines.filter((line) => line.run === run.id));
      const means = bySeed.map((own) => binnedMeans(own, metric, steps, width));
      const words = [name, ...(sets.length > 1 ? [`job ${index + 1}`] : [])];
      const curve = {
        name: [...words, ...(phase === "eval" ? [PHASES.eval] : [])].join(", "),
        colour,
        dash: phase === "eval" ? "dot" : "solid",
        metric,
        lines,
        width,
        means: isOfSeeds ? meansOfSeeds(means) : means[0],
        isOfSeeds,
      };
      return curve.means.length ? [curve] : [];
    });
  });
}

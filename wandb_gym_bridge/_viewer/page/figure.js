// What Plotly draws in the large chart.
"use strict";

const PIXELS_PER_MEAN = 8;
const PIXELS_PER_DOT = 9;
/** The share of the height that the curves have, under a lane of failures. */
const UNDER_FAILURES = 0.9;

/** @typedef {{curves: Curve[], dots: Episode[], failures: Episode[]}} Drawn */

/**
 * Plotly reads some HTML in its text.
 * @param {string} text
 */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** @param {string} name */
function themeColour(name) {
  return getComputedStyle(document.body).getPropertyValue(name).trim();
}

/**
 * @param {number} width
 * @param {number} height
 */
function figure(width, height) {
  const steps = shownSteps();
  const room = 0.02 * (steps.most - steps.least) || 1;
  const axis = { least: steps.least - room, most: steps.most + room };
  const curves = curvesOf(state.metric, steps, width / PIXELS_PER_MEAN);
  const runs = isShare(state.metric) || state.isGrouped ? [] : shownRuns();
  const dots = runs.map((run) => dotsOf(run, steps, width / PIXELS_PER_DOT / runs.length));
  const failures = shownLines().flatMap((line) => failuresOf(line, steps, width));
  const hasBand = (/** @type {Curve} */ curve) =>
    curve.metric === state.metric && (curve.isOfSeeds || curve.metric === "return");
  // Later traces are drawn over earlier ones, so that no dot hides a mean.
  const traces = [
    ...curves.filter(hasBand).map((curve) => bandTrace(curve, curves.length)),
    ...runs.map((run, index) => dotsTrace(run, dots[index])),
    ...curves.map((curve) => meanTrace(curve, axis)),
    ...(failures.length ? [failuresTrace(failures)] : []), // an empty lane would cover the top
  ];
  const annotations = chosenMarks(steps, failures.length > 0);
  /** @type {Partial<Plotly.Layout>} */
  const layout = { ...axes(axis, failures.length > 0), ...theme(), annotations, width, height };
  return { traces, layout, drawn: { curves, dots: dots.flat(), failures } };
}

/**
 * It spans each bin from edge to edge, so that it holds every dot.
 * @param {Curve} curve
 * @param {number} curves
 * @returns {Partial<Plotly.PlotData>}
 */
function bandTrace({ means, width, colour, isOfSeeds }, curves) {
  const reach = isOfSeeds ? [0] : [-width / 2, width / 2];
  const xs = means.flatMap((mean) => reach.map((offset) => mean.step + offset));
  const highs = means.flatMap((mean) => reach.map(() => mean.most));
  const lows = means.flatMap((mean) => reach.map(() => mean.least));
  return {
    x: [...xs, ...[...xs].reverse()],
    y: [...highs, ...lows.reverse()],
    mode: "none",
    fill: "toself",
    fillcolor: `${colour}${curves > 1 && !isOfSeeds ? "10" : "28"}`,
    showlegend: false,
  };
}

/**
 * @param {Curve} curve
 * @param {Extent} axis
 * @returns {Partial<Plotly.PlotData>}
 */
function meanTrace({ name, means, colour, dash }, axis) {
  // A browser draws every dash of a line, also far outside the chart.
  const xs = means.map(({ step }) => Math.min(Math.max(step, axis.least), axis.most));
  return {
    name: plain(name),
    x: means.length > 1 ? xs : [means[0].step],
    y: means.map((mean, index) => valueAt(means, xs[index]) ?? mean.value),
    mode: means.length > 1 ? "lines" : "markers",
    marker: { color: colour, symbol: "line-ew-open", size: 16, line: { width: 2 } },
    line: { color: colour, width: 2, dash: /** @type {Plotly.Dash} */ (dash) },
  };
}

/**
 * Where the line through those means lies at that step. Undefined beyond its ends.
 * @param {Mean[]} means
 * @param {number} step
 */
function valueAt(means, step) {
  const next = means.findIndex((mean) => mean.step >= step);
  if (means[next]?.step === step) return means[next].value;
  if (next < 1) return undefined;
  const [before, after] = [means[next - 1], means[next]];
  const along = share(step, { least: before.step, most: after.step });
  return before.value + along * (after.value - before.value);
}

/**
 * Where there are too many, each bin shows its highest and its lowest. Zooming shows the rest.
 * @param {Run} run
 * @param {Extent} steps
 * @param {number} bins
 */
function dotsOf(run, steps, bins) {
  const lines = linesOf(run.id).filter(isOfShownEnvAndPhase);
  return lines.flatMap((line) => {
    const values = line.metrics.get(state.metric);
    if (!values) return [];
    const isDot = (/** @type {number} */ row) =>
      Boolean(line.isCounted[row]) && line.count[row] <= 1 && !Number.isNaN(values[row]);
    const rows = line.rowsWhere((row) => isDot(row) && isShownRow(line, row), steps);
    if (rows.length <= 3 * bins) return rows.map((row) => new Episode(line, row));
    /** @type {Map<number, number[]>} */
    const extremes = new Map();
    for (const row of rows) {
      const bin = Math.floor(share(line.step[row], steps) * bins);
      const pair = extremes.get(bin);
      if (!pair) extremes.set(bin, [row, row]);
      else if (values[row] < values[pair[0]]) pair[0] = row;
      else if (values[row] > values[pair[1]]) pair[1] = row;
    }
    const recorded = Object.keys(source.recorded).flatMap((key) => line.find(key)?.row ?? []);
    const shown = [...extremes.values(), recorded.filter((row) => rows.includes(row))].flat();
    return [...new Set(shown)].map((row) => new Episode(line, row));
  });
}

/** @param {Episode} episode */
function dotSize(episode) {
  return !source.isLive && episode.isWatchable ? 10 : 6;
}

/**
 * @param {Run} run
 * @param {Episode[]} dots
 * @returns {Partial<Plotly.PlotData>}
 */
function dotsTrace(run, dots) {
  const isLarge = dots.map((each) => dotSize(each) > 6);
  return {
    x: dots.map((each) => each.step),
    y: dots.map((each) => each.value(state.metric)),
    mode: "markers",
    showlegend: false,
    marker: {
      color: runColour(run.id),
      opacity: isLarge.map((large) => (large ? 1 : 0.5)),
      size: dots.map(dotSize),
      symbol: dots.map(dotSymbol),
      line: { color: themeColour("--text"), width: isLarge.map((large) => (large ? 1.5 : 0)) },
    },
  };
}

/** @param {Episode} episode */
function dotSymbol(episode) {
  const shape = episode.phase === "eval" ? "diamond" : "circle";
  return episode.hasPicture ? shape : `${shape}-open`;
}

/**
 * One for every few pixels, and with a picture if it can be.
 * @param {Line} line
 * @param {Extent} steps
 * @param {number} width
 */
function failuresOf(line, steps, width) {
  /** @type {Map<number, number>} */
  const byPlace = new Map();
  for (const row of line.failures) {
    const along = share(line.step[row], steps);
    const place = Math.floor((along * width) / PIXELS_PER_DOT);
    const isInside = line.step[row] >= steps.least && line.step[row] <= steps.most;
    const isBetter = !line.hasPicture[byPlace.get(place) ?? -1];
    if (isInside && isBetter && isShownRow(line, row)) byPlace.set(place, row);
  }
  return [...byPlace.values()].map((row) => new Episode(line, row));
}

/**
 * In a lane above the curves, as a failure's return is only that of its first steps.
 * @param {Episode[]} failures
 * @returns {Partial<Plotly.PlotData>}
 */
function failuresTrace(failures) {
  return {
    name: "failure",
    x: failures.map((each) => each.step),
    y: failures.map(() => 0),
    yaxis: "y2",
    mode: "markers",
    marker: { color: themeColour("--failure"), symbol: "x", size: 12 },
  };
}

/**
 * The letters of the episodes in the player. Each has its own offset, as they often lie together.
 * @param {Extent} steps
 * @param {boolean} hasFailures
 * @returns {Partial<Plotly.Annotations>[]}
 */
function chosenMarks(steps, hasFailures) {
  return player.panels.flatMap(({ episode, letter, colour }, index) => {
    const value = episode.failure ? 0 : episode.value(state.metric);
    const isShown =
      isOfShownEnvAndPhase(episode) &&
      episode.step >= steps.least &&
      episode.step <= steps.most &&
      !state.hiddenRuns.includes(episode.run) &&
      (episode.failure ? hasFailures : !isShare(state.metric));
    if (!isShown || Number.isNaN(value)) return [];
    const inward = share(episode.step, steps) > 0.5 ? -1 : 1;
    return {
      x: episode.step,
      y: value,
      yref: episode.failure ? "y2" : "y",
      ax: inward * (12 + 20 * index),
      ay: episode.failure ? 26 : -30,
      text: letter,
      font: { color: "#fff", size: 11 },
      bgcolor: colour,
      borderpad: 2,
      arrowcolor: colour,
      arrowwidth: 1.5,
      arrowhead: 6,
    };
  });
}

/**
 * @param {Extent} axis
 * @param {boolean} hasFailures
 * @returns {Partial<Plotly.Layout>}
 */
function axes({ least, most }, hasFailures) {
  const common = { gridcolor: themeColour("--rule"), zeroline: false, automargin: true };
  return {
    xaxis: { ...common, range: [least, most], tickangle: 0, exponentformat: "SI" },
    yaxis: {
      ...common,
      fixedrange: true,
      zeroline: state.metric === "terms",
      zerolinecolor: themeColour("--faint"),
      domain: [0, hasFailures ? UNDER_FAILURES : 1],
      ...(isShare(state.metric) ? { range: [-0.04, 1.04], tickformat: ".0%" } : {}),
    },
    yaxis2: { domain: [UNDER_FAILURES, 1], range: [-1, 1], fixedrange: true, visible: false },
  };
}

/** @returns {Partial<Plotly.Layout>} */
function theme() {
  return {
    margin: { l: 40, r: 12, t: 8, b: 24 },
    showlegend: false,
    hovermode: false, // pointer.js knows of lines too, and not only of their points
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a swipe scrolls
    font: { family: "system-ui, sans-serif", color: themeColour("--faint") },
    paper_bgcolor: themeColour("--card"),
    plot_bgcolor: themeColour("--card"),
  };
}

// What Plotly draws in the large chart.
"use strict";

const PIXELS_PER_MEAN = 5;
const PIXELS_PER_DOT = 9;

/**
 * @typedef {object} Layer
 * @property {Partial<Plotly.PlotData>} trace
 * @property {(index: number) => Episode | undefined} episodeAt What a click on a point plays.
 */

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

/** @param {RunLine} runLine */
function lineName({ run, line }) {
  const jobs = [...new Set(run.lines.map((each) => each.job))].sort();
  const words = [run.name];
  if (jobs.length > 1) words.push(`job ${jobs.indexOf(line.job) + 1}`);
  if (line.phase === "eval") words.push(PHASES.eval);
  return words.join(", ");
}

/** @param {Episode} episode */
function episodeHover(episode) {
  const lines = [`${runName(episode.run)}, ${PHASES[episode.phase]}`, episode.step_label];
  if (state.metric.startsWith("terms/")) {
    lines.push(`${metricTitle(state.metric)} ${brief(episodeValue(episode, state.metric))}`);
  }
  // A description is long, and a label does not wrap.
  return [...lines, ...episode.description.split(", ")].map(plain).join("<br>");
}

/**
 * @param {number} width
 * @param {number} height
 */
function figure(width, height) {
  const steps = shownSteps();
  const runs = shownRuns();
  const lines = shownLines();
  const bins = width / PIXELS_PER_MEAN;
  const failures = runs.flatMap((run) => shownEpisodes(run).filter((each) => each.failure));
  // Later layers are drawn over earlier ones, so that no dot hides a mean.
  const layers = [
    ...(state.metric === "return" ? lines.map((each) => bandLayer(each, steps, bins)) : []),
    ...runs.map((run) => dotsLayer(run, steps, width / PIXELS_PER_DOT / runs.length)),
    ...lines.map((each) => meanLayer(each, steps, bins)),
    ...(failures.length ? [failuresLayer(failures)] : []), // an empty lane would cover the top
  ];
  const annotations = chosenMarks(steps);
  /** @type {Partial<Plotly.Layout>} */
  const layout = { ...axes(steps, failures.length > 0), ...theme(), annotations, width, height };
  return { layers, layout };
}

/**
 * @param {RunLine} runLine
 * @param {Extent} steps
 * @param {number} bins
 * @returns {Layer}
 */
function bandLayer({ run, line }, steps, bins) {
  const there = means(line, "return", steps, bins);
  const back = [...there].reverse();
  return {
    trace: {
      x: [...there, ...back].map((mean) => mean.step),
      y: [...there.map((mean) => mean.returns.most), ...back.map((mean) => mean.returns.least)],
      mode: "none",
      fill: "toself",
      fillcolor: `${runColour(run.id)}${shownRuns().length > 1 ? "12" : "24"}`,
      hoverinfo: "skip",
      showlegend: false,
    },
    episodeAt: () => undefined,
  };
}

/**
 * @param {RunLine} runLine
 * @param {Extent} steps
 * @param {number} bins
 * @returns {Layer}
 */
function meanLayer({ run, line }, steps, bins) {
  const found = means(line, state.metric, steps, bins);
  const name = plain(lineName({ run, line }));
  /** @param {Mean} mean */
  const hover = ({ step, value, count, returns }) => {
    const amount = isShare(state.metric) ? `${brief(100 * value)}%` : `mean ${brief(value)}`;
    const lines = [name, `step ${grouped(step)}`, `${amount} of ${counted(count, "episode")}`];
    if (state.metric === "return") lines.push(`${brief(returns.least)} to ${brief(returns.most)}`);
    return lines.join("<br>");
  };
  return {
    trace: {
      name,
      x: found.map((mean) => mean.step),
      y: found.map((mean) => mean.value),
      text: found.map(hover),
      hoverinfo: "text",
      mode: found.length > 1 ? "lines" : "markers",
      marker: { color: runColour(run.id), symbol: "line-ew-open", size: 16, line: { width: 2 } },
      line: { color: runColour(run.id), width: 2, dash: line.phase === "eval" ? "dot" : "solid" },
    },
    episodeAt: (index) => typicalEpisode({ run, line }, found[index], steps),
  };
}

/**
 * The kept episode that lies nearest to a point of the mean, with a picture if any has one.
 * @param {RunLine} runLine
 * @param {Mean} mean
 * @param {Extent} steps
 */
function typicalEpisode({ run, line }, mean, steps) {
  const own = run.episodes.filter(
    (each) => each.job === line.job && each.env === line.env && each.phase === line.phase,
  );
  // On the curve of an ending, people look for an episode that ended so.
  const ended = own.filter((each) => state.metric === `endings/${each.ending}`);
  const candidates = ended.length ? ended : comparable(own);
  const pictured = candidates.filter((each) => each.has_picture);
  const episodes = pictured.length ? pictured : candidates;
  const values = extent(episodes.map((each) => episodeValue(each, state.metric)));
  return lowest(episodes, (each) => {
    const across = share(each.step, steps) - share(mean.step, steps);
    const up = share(episodeValue(each, state.metric), values) - share(mean.value, values);
    return Math.hypot(4 * across, up || 0);
  });
}

/**
 * A part of an episode would look like a dip, so parts count only if there is no whole one.
 * @param {Episode[]} episodes
 */
function comparable(episodes) {
  const whole = episodes.filter((each) => each.is_counted);
  return whole.length ? whole : episodes;
}

/**
 * Where there are too many, each bin shows its highest and its lowest. Zooming shows the rest.
 * @param {Run} run
 * @param {Extent} steps
 * @param {number} bins
 * @returns {Layer}
 */
function dotsLayer(run, steps, bins) {
  /** @param {Episode} episode */
  const value = (episode) => episodeValue(episode, state.metric);
  const all = comparable(shownEpisodes(run)).filter((each) => !each.failure);
  const extremes = new Set(
    binned(all, steps, bins).flatMap((bin) => [lowest(bin, value), lowest(bin, (e) => -value(e))]),
  );
  const dots = all.filter(
    (each) => all.length <= 3 * bins || extremes.has(each) || each.is_recorded,
  );
  return {
    trace: {
      x: dots.map((each) => each.step),
      y: dots.map(value),
      text: dots.map(episodeHover),
      hoverinfo: "text",
      mode: "markers",
      showlegend: false,
      marker: {
        color: runColour(run.id),
        opacity: dots.map((each) => (each.is_recorded ? 1 : 0.55)),
        size: dots.map((each) => (each.is_recorded ? 10 : 6)),
        symbol: dots.map(dotSymbol),
        line: {
          color: themeColour("--text"),
          width: dots.map((each) => (each.is_recorded ? 1.5 : 0)),
        },
      },
    },
    episodeAt: (index) => dots[index],
  };
}

/** @param {Episode} episode */
function dotSymbol(episode) {
  const shape = episode.phase === "eval" ? "diamond" : "circle";
  return episode.has_picture ? shape : `${shape}-open`;
}

/**
 * In a lane above the curves, as a failure's return is only that of its first steps.
 * @param {Episode[]} failures
 * @returns {Layer}
 */
function failuresLayer(failures) {
  return {
    trace: {
      name: "failure",
      x: failures.map((each) => each.step),
      y: failures.map(() => 0),
      yaxis: "y2",
      text: failures.map(episodeHover),
      hoverinfo: "text",
      mode: "markers",
      marker: { color: themeColour("--failure"), symbol: "x", size: 12 },
    },
    episodeAt: (index) => failures[index],
  };
}

/**
 * The letters of the episodes in the player. Each has its own offset, as they often lie together.
 * @param {Extent} steps
 * @returns {Partial<Plotly.Annotations>[]}
 */
function chosenMarks(steps) {
  return player.panels.flatMap(({ episode, letter, colour }, index) => {
    const value = episode.failure ? 0 : episodeValue(episode, state.metric);
    const isShown =
      isOfShownEnvAndPhase(episode) && isInZoom(episode) && !state.hiddenRuns.includes(episode.run);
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
 * @param {Extent} steps
 * @param {boolean} hasFailures
 * @returns {Partial<Plotly.Layout>}
 */
function axes({ least, most }, hasFailures) {
  const room = 0.02 * (most - least) || 1;
  const common = { gridcolor: themeColour("--rule"), zeroline: false, automargin: true };
  return {
    xaxis: { ...common, range: [least - room, most + room], tickangle: 0, exponentformat: "SI" },
    yaxis: {
      ...common,
      fixedrange: true,
      domain: [0, hasFailures ? 0.9 : 1],
      ...(isShare(state.metric) ? { range: [-0.04, 1.04], tickformat: ".0%" } : {}),
    },
    yaxis2: { domain: [0.92, 1], fixedrange: true, visible: false },
  };
}

/** @returns {Partial<Plotly.Layout>} */
function theme() {
  return {
    margin: { l: 40, r: 12, t: 8, b: 24 },
    showlegend: false,
    hovermode: "closest",
    hoverdistance: -1, // so that a click anywhere finds the nearest point
    hoverlabel: {
      align: "left",
      bgcolor: themeColour("--card"),
      bordercolor: themeColour("--faint"),
      font: { color: themeColour("--text"), size: 12 },
    },
    font: { family: "system-ui, sans-serif", color: themeColour("--faint") },
    paper_bgcolor: themeColour("--card"),
    plot_bgcolor: themeColour("--card"),
  };
}

// What the pointer is at in the large chart: it says what that is, and a click plays it.
"use strict";

/** In pixels. A dot that is nearer goes before any line, and a press that moves less is a click. */
const REACH = 5;

/** @typedef {{distance: number, lines: string[], episode: () => Episode | undefined}} Target */

class Pointer {
  /** @type {Drawn} */
  drawn = { curves: [], dots: [], failures: [] };
  #chart;
  #label = element("div", { className: "hovertext" });
  /** @type {PointerEvent | null} */
  #press = null;

  /** @param {HTMLElement} chart */
  constructor(chart) {
    this.#chart = chart;
    chart.addEventListener("pointermove", (event) => this.#say(event));
    chart.addEventListener("pointerleave", () => this.#label.remove());
    chart.addEventListener("pointerdown", (event) => (this.#press = event.button ? null : event));
    document.addEventListener("pointercancel", () => (this.#press = null));
    // While a button is down, Plotly covers the page.
    document.addEventListener("pointerup", (event) => this.#release(event));
  }

  /** @param {PointerEvent} event */
  #release(event) {
    const press = this.#press;
    this.#press = null;
    if (!press || Math.hypot(event.x - press.x, event.y - press.y) > REACH) return;
    const episode = this.#target(press)?.episode();
    if (episode) setTimeout(choose, 0, episode, event.shiftKey); // once Plotly has ended its drag
  }

  /** @param {PointerEvent} event */
  #say(event) {
    const target = event.pointerType === "touch" ? undefined : this.#target(event);
    if (!target) return this.#label.remove();
    this.#label.replaceChildren(...target.lines.map((line) => element("div", {}, line)));
    this.#chart.append(this.#label);
    const box = this.#chart.getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height } = this.#label;
    const [x, y] = [event.x - box.x, event.y - box.y];
    this.#label.style.left = `${Math.max(0, x > box.width / 2 ? x - width - 14 : x + 14)}px`;
    this.#label.style.top = `${Math.max(0, Math.min(y - height / 2, box.height - height))}px`;
  }

  /** @param {PointerEvent} event */
  #target({ x, y }) {
    const box = this.#chart.querySelector(".nsewdrag")?.getBoundingClientRect();
    const { xaxis, yaxis } = /** @type {Plotly.PlotlyHTMLElement} */ (this.#chart).layout ?? {};
    if (!box || !xaxis?.range || !yaxis?.range) return undefined;
    const [across, up] = [xaxis.range, yaxis.range].map(([least, most]) => ({ least, most }));
    const toX = (/** @type {number} */ step) => box.left + box.width * share(step, across);
    const toY = (/** @type {number} */ value) => box.bottom - box.height * share(value, up);
    const laneY = box.top - (box.height * (1 - UNDER_FAILURES)) / UNDER_FAILURES / 2;
    const marks = [...this.drawn.dots, ...this.drawn.failures].map((episode) => {
      const markY = episode.failure ? laneY : toY(episode.value(state.metric));
      const distance = Math.hypot(toX(episode.step) - x, markY - y) - dotSize(episode) / 2;
      return { distance, episode };
    });
    const mark = lowest(marks, (each) => each.distance);
    const step = across.least + ((x - box.left) / box.width) * (across.most - across.least);
    const lines = this.drawn.curves.map((curve) => {
      const points = curve.means.map((mean) => [toX(mean.step) - x, toY(mean.value) - y]);
      return curveTarget(curve, step, distanceToLine(points), across);
    });
    const line = lowest(lines, (each) => each.distance);
    const isMark = mark && (!line || mark.distance < Math.max(line.distance, REACH / 2));
    return isMark ? episodeTarget(mark.episode, mark.distance) : line;
  }
}

/**
 * From the origin.
 * @param {number[][]} points
 */
function distanceToLine(points) {
  const distances = points.map(([x, y], index) => {
    const [nextX, nextY] = points[index + 1] ?? [x, y];
    const [dx, dy] = [nextX - x, nextY - y];
    const along = Math.min(Math.max(-(x * dx + y * dy) / (dx * dx + dy * dy) || 0, 0), 1);
    return Math.hypot(x + along * dx, y + along * dy);
  });
  return Math.min(...distances);
}

/**
 * @param {Episode} episode
 * @param {number} distance
 * @returns {Target}
 */
function episodeTarget(episode, distance) {
  const lines = [`${runName(episode.run)}, ${PHASES[episode.phase]}`, episode.stepLabel];
  if (state.metric.includes("/") && !episode.failure) {
    lines.push(`${metricTitle(state.metric)} ${brief(episode.value(state.metric))}`);
  }
  return { distance, lines: [...lines, episode.description], episode: () => episode };
}

/**
 * @param {Curve} curve
 * @param {number} step
 * @param {number} distance
 * @param {Extent} across
 * @returns {Target}
 */
function curveTarget(curve, step, distance, across) {
  const { name, metric, means, width, isOfSeeds } = curve;
  const mean = lowest(means, (each) => Math.abs(each.step - step)) ?? means[0];
  const edges = [-0.5, 0.5].map((side) => grouped(Math.max(0, mean.step + side * width)));
  const lines = [
    name,
    width > 1 ? `steps ${edges.join(" to ")}` : `step ${grouped(mean.step)}`,
    `${isShare(metric) ? "" : "mean "}${amount(metric, mean.value)} of ${counted(mean.count, "episode")}`,
  ];
  if (isOfSeeds || metric === "return") {
    const range = `${amount(metric, mean.least)} to ${amount(metric, mean.most)}`;
    lines.push(isOfSeeds ? `seeds from ${range}` : range);
  }
  return { distance, lines, episode: () => typicalEpisode(curve, step, mean, across) };
}

/**
 * The curve's episode that lies nearest to it at that step.
 * @param {Curve} curve
 * @param {number} step
 * @param {Mean} mean
 * @param {Extent} across
 */
function typicalEpisode({ lines, metric, means }, step, mean, across) {
  /** @type {(line: Line, row: number) => boolean} */
  const endedSo = (line, row) => metric === `endings/${line.endings[line.ending[row]].name}`;
  // On the curve of an ending, people look for an episode that ended so.
  const tests = [
    (/** @type {Line} */ l, /** @type {number} */ r) => endedSo(l, r) && isWatchable(l, r),
    endedSo,
  ];
  const values = extent(
    means.flatMap((each) => (metric === "return" ? [each.least, each.most] : each.value)),
  );
  return bestEpisode(lines, [...tests, ...WORTH_PLAYING], (line, row) => {
    const value = line.metrics.get(metric)?.[row] ?? NaN;
    const up = isShare(metric) ? 0 : share(value, values) - share(mean.value, values);
    return Math.hypot(10 * (share(line.step[row], across) - share(step, across)), up || 0);
  });
}

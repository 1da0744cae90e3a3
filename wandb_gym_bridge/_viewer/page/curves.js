// The large chart, and under it a small one for each metric.
"use strict";

/** The table has the others. */
const MAX_CAUSES = 4;
const SMALL_BINS = 40;
/** @type {Record<string, number>} */
const UNITS = { "": 1, k: 1e3, m: 1e6, g: 1e9, b: 1e9 };

class Curves {
  #chart = byId("chart", HTMLElement);
  #from = byId("from", HTMLInputElement);
  #to = byId("to", HTMLInputElement);
  #pointer = new Pointer(this.#chart);
  #isListening = false;

  constructor() {
    for (const input of [this.#from, this.#to]) input.onchange = () => this.#zoomAsTyped();
    byId("reset-zoom", HTMLElement).onclick = () => change({ from: null, to: null });
    byId("save-curve", HTMLElement).onclick = () => this.#save();
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#drawChart();
    new ResizeObserver(() => this.#isResized && this.#drawChart()).observe(this.#chart);
  }

  draw() {
    byId("curve-title", HTMLElement).textContent = `${state.env}: ${metricTitle(state.metric)}`;
    const steps = shownSteps();
    this.#from.placeholder = String(Math.round(steps.least));
    this.#to.placeholder = String(Math.round(steps.most));
    if (document.activeElement !== this.#from) this.#from.value = String(state.from ?? "");
    if (document.activeElement !== this.#to) this.#to.value = String(state.to ?? "");
    this.#drawFailures();
    this.#drawMetrics(steps);
    this.#drawChart();
  }

  get #isResized() {
    const { width, height } = /** @type {Plotly.PlotlyHTMLElement} */ (this.#chart).layout ?? {};
    const isSame = width === this.#chart.clientWidth && height === this.#chart.clientHeight;
    return this.#isListening && !isSame;
  }

  /** @param {Drawn} drawn */
  #drawKey({ curves, dots }) {
    const parts = partsOf(state.metric);
    const words = curves.length ? [] : [whyNoCurve()];
    if (curves.some((each) => each.isOfSeeds)) {
      words.push(`Line: the mean of the seeds.${parts.length ? "" : " Band: their range."}`);
    } else if (curves.length) {
      words.push(`Line: the mean.${state.metric === "return" ? " Band: the range." : ""}`);
    }
    if (!parts.length && curves.some((each) => each.dash === "dot")) {
      words.push("Dotted: evaluation.");
    }
    const isEach = dots.length >= (meanOver(shownLines(), state.metric, shownSteps())?.count ?? 0);
    if (dots.length) words.push(isEach ? "Dots: episodes." : "Dots: some episodes.");
    if (dots.some((each) => !each.hasPicture)) words.push("Hollow: no picture.");
    if (dots.length && !source.isLive) words.push("Large: with a video here.");
    byId("chart-key", HTMLElement).textContent = words.join(" ");
    const groups = shownGroups();
    const ofGroups = groups.map(({ name, colour }, index) => {
      const dash = DASHES[index % DASHES.length];
      return element("span", {}, parts.length ? dashSample(dash) : swatch(colour), name);
    });
    const ofParts = parts.map((name, index) =>
      element("span", {}, swatch(colourNumber(index)), name.slice(state.metric.length + 1)),
    );
    const needsGroups = parts.length ? groups.length > 1 : state.isGrouped;
    byId("legend", HTMLElement).replaceChildren(...ofParts, ...(needsGroups ? ofGroups : []));
  }

  /** A button for each cause, whatever the zoom, the env and the phase. */
  #drawFailures() {
    /** @type {Map<string, {first: Episode, count: number}>} */
    const byCause = new Map();
    for (const line of shownRuns().flatMap((run) => linesOf(run.id))) {
      for (const row of line.failures) {
        const cause = line.endings[line.ending[row]].failure;
        const known = byCause.get(cause) ?? { first: new Episode(line, row), count: 0 };
        if (!known.first.hasPicture && line.hasPicture[row]) known.first = new Episode(line, row);
        known.count += Math.max(1, line.count[row]);
        byCause.set(cause, known);
      }
    }
    const buttons = [...byCause].slice(0, MAX_CAUSES).map(([cause, { first, count }], index) => {
      const where = `${runName(first.run)}, ${first.stepLabel}`;
      const more = count > 1 ? `, and ${grouped(count - 1)} more` : "";
      const onclick = () => {
        const { least, most } = zoom();
        if (first.env !== state.env || first.step < least || first.step > most) {
          remember({ from: null, to: null });
        }
        if (state.phase !== first.phase) remember({ phase: "" });
        if (state.ending) remember({ ending: first.ending, page: null });
        remember({ env: first.env });
        choose(first, false);
      };
      const text = `✕ ${cause}: ${where}${more}`;
      return element("button", { id: `failure-${index}`, onclick }, text);
    });
    refill(byId("failures", HTMLElement), buttons);
  }

  /** @param {Extent} steps */
  #drawMetrics(steps) {
    const buttons = metricNames().map((metric, index) => {
      const strokes = curvesOf(metric, steps, SMALL_BINS).map(({ means, colour, dash }) => {
        const inside = means.filter(({ step }) => Math.abs(share(step, steps) - 0.5) < 0.6);
        return {
          xs: inside.map((mean) => mean.step),
          ys: inside.map((mean) => mean.value),
          colour,
          isDashed: dash !== "solid",
        };
      });
      const values = extent(strokes.flatMap((stroke) => stroke.ys));
      const ends = [...new Set([values.least, values.most].map((end) => amount(metric, end)))];
      const title = metricTitle(metric);
      const ariaPressed = String(metric === state.metric);
      const onclick = () => change({ metric, page: state.page });
      return element(
        "button",
        { id: `metric-${index}`, title, ariaLabel: title, ariaPressed, onclick },
        element("span", {}, title),
        sparkline(strokes, steps, isShare(metric) ? { least: 0, most: 1 } : values),
        element("small", {}, values.least > values.most ? "" : ends.join(" to ")),
      );
    });
    refill(byId("metrics", HTMLElement), buttons);
  }

  async #drawChart() {
    const { traces, layout, drawn } = figure(this.#chart.clientWidth, this.#chart.clientHeight);
    this.#pointer.drawn = drawn;
    this.#drawKey(drawn);
    /** @type {Partial<Plotly.Config>} */
    const config = { displayModeBar: false, doubleClick: false, showTips: false };
    const plot = await Plotly.react(this.#chart, traces, layout, config);
    if (this.#isListening) return;
    this.#isListening = true;
    if (this.#isResized) this.#drawChart();
    plot.on("plotly_relayout", (moved) => {
      const from = moved["xaxis.range[0]"];
      const to = moved["xaxis.range[1]"];
      if (from === undefined || to === undefined) return;
      change({ from: Math.max(0, Math.floor(from)), to: Math.ceil(to) });
    });
  }

  #zoomAsTyped() {
    const [from, to] = [this.#from, this.#to].map((input) => {
      const steps = readSteps(input.value);
      input.setCustomValidity(Number.isNaN(steps) ? "Give a step, such as 45000 or 2.5M." : "");
      return steps;
    });
    if (!this.#from.reportValidity() || !this.#to.reportValidity()) return;
    const isReversed = from !== null && to !== null && from > to;
    change(isReversed ? { from: to, to: from } : { from, to });
  }

  /** With a title and a legend, which the page has outside the chart. */
  async #save() {
    const size = { width: 1000, height: 560 };
    const { traces, layout } = figure(size.width, size.height);
    const title = `${state.env}: ${metricTitle(state.metric)}`;
    layout.title = { text: plain(title) };
    layout.showlegend = true;
    layout.margin = { t: 50 };
    layout.xaxis = { ...layout.xaxis, title: { text: "Step" } };
    const image = await Plotly.toImage(
      { data: traces, layout },
      { format: "png", scale: 2, ...size },
    );
    save(image, title, "png");
  }
}

/**
 * As `render --step` reads them. Null for no text, and NaN for any other.
 * @param {string} text
 */
function readSteps(text) {
  if (!text.trim()) return null;
  const found = /^(\d+(?:\.\d+)?(?:e[+-]?\d{1,2})?)([kmgb]?)$/i.exec(text.replace(/[_, ]/g, ""));
  return found ? Math.round(Number(found[1]) * UNITS[found[2].toLowerCase()]) : NaN;
}

function whyNoCurve() {
  if (!shownLines().length) return `None of the runs that are shown has episodes of ${state.env}.`;
  return "No episode that counts has this number here.";
}

/** @param {string} dash */
function dashSample(dash) {
  const patterns = ["none", "7 4", "2 3", "7 3 2 3", "12 4", "12 3 2 3"];
  const sample = sparkline([{ xs: [0, 1], ys: [0, 0], colour: "currentColor" }], {
    least: 0,
    most: 1,
  });
  sample.setAttribute("stroke-dasharray", patterns[DASHES.indexOf(dash)]);
  return sample;
}

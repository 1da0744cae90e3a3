// The large chart, and under it a small one for each metric.
"use strict";

/** The table has the others. */
const MAX_CAUSES = 4;

class Curves {
  #chart = byId("chart", HTMLElement);
  #from = byId("from", HTMLInputElement);
  #to = byId("to", HTMLInputElement);
  #isListening = false;
  /** @type {Layer[]} */
  #layers = [];

  constructor() {
    for (const input of [this.#from, this.#to]) input.onchange = () => this.#zoomAsTyped();
    byId("reset-zoom", HTMLElement).onclick = () => change({ from: null, to: null });
    byId("save-curve", HTMLElement).onclick = () => this.#save();
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#drawChart();
    new ResizeObserver(() => this.#isListening && this.#drawChart()).observe(this.#chart);
  }

  draw() {
    byId("curve-title", HTMLElement).textContent = `${state.env}: ${metricTitle(state.metric)}`;
    const steps = shownSteps();
    this.#from.placeholder = String(Math.round(steps.least));
    this.#to.placeholder = String(Math.round(steps.most));
    if (document.activeElement !== this.#from) this.#from.value = String(state.from ?? "");
    if (document.activeElement !== this.#to) this.#to.value = String(state.to ?? "");
    this.#drawKey();
    this.#drawFailures();
    this.#drawMetrics(steps);
    this.#drawChart();
  }

  #drawKey() {
    const words = ["Line: the mean."];
    if (shownLines().some(({ line }) => line.phase === "eval")) words.push("Dotted: evaluation.");
    if (state.metric === "return") words.push("Band: the range.");
    if (!isShare(state.metric)) {
      const hasHollow = shownRuns().some((run) => shownEpisodes(run).some((e) => !e.has_picture));
      words.push("Dots: kept episodes.");
      if (hasHollow) words.push("Hollow: no picture.");
      if (!source.isLive) words.push("Large: in this folder.");
    }
    byId("chart-key", HTMLElement).textContent = `${words.join(" ")} Drag to zoom.`;
  }

  /** A button for each cause, whatever the zoom, the env and the phase. */
  #drawFailures() {
    const failures = shownRuns().flatMap((run) => run.episodes.filter((each) => each.failure));
    const causes = [...new Set(failures.map((each) => each.failure))].slice(0, MAX_CAUSES);
    const buttons = causes.map((cause, index) => {
      const alike = failures.filter((each) => each.failure === cause);
      const first = alike.find(isWatchable) ?? alike[0];
      const where = `${runName(first.run)}, ${first.step_label}`;
      const more = alike.length > 1 ? `, and ${grouped(alike.length - 1)} more` : "";
      const onclick = () => {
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
      const strokes = shownLines().map(({ run, line }) => {
        const found = means(line, metric, steps, 40);
        return {
          xs: found.map((mean) => mean.step),
          ys: found.map((mean) => mean.value),
          colour: runColour(run.id),
          isDashed: line.phase === "eval",
        };
      });
      const title = metricTitle(metric);
      const ariaPressed = String(metric === state.metric);
      return element(
        "button",
        { id: `metric-${index}`, title, ariaPressed, onclick: () => change({ metric }) },
        element("span", {}, title),
        sparkline(strokes, steps, isShare(metric) ? { least: 0, most: 1 } : undefined),
      );
    });
    refill(byId("metrics", HTMLElement), buttons);
  }

  async #drawChart() {
    const { layers, layout } = figure(this.#chart.clientWidth, this.#chart.clientHeight);
    const traces = layers.map((layer) => layer.trace);
    this.#layers = layers;
    /** @type {Partial<Plotly.Config>} */
    const config = { displayModeBar: false, doubleClick: false, showTips: false };
    const plot = await Plotly.react(this.#chart, traces, layout, config);
    if (this.#isListening) return;
    this.#isListening = true;
    plot.on("plotly_click", ({ points: [point], event }) => {
      const episode = this.#layers[point.curveNumber].episodeAt(point.pointIndex);
      if (episode) choose(episode, event.shiftKey);
    });
    plot.on("plotly_relayout", (moved) => {
      const from = moved["xaxis.range[0]"];
      const to = moved["xaxis.range[1]"];
      if (from === undefined || to === undefined) return;
      change({ from: Math.max(0, Math.floor(from)), to: Math.ceil(to) });
    });
  }

  #zoomAsTyped() {
    const from = this.#from.value ? this.#from.valueAsNumber : null;
    const to = this.#to.value ? this.#to.valueAsNumber : null;
    const isReversed = from !== null && to !== null && from > to;
    change(isReversed ? { from: to, to: from } : { from, to });
  }

  /** With a title and a legend, which the page has outside the chart. */
  async #save() {
    const size = { width: 1000, height: 560 };
    const { layers, layout } = figure(size.width, size.height);
    const traces = layers.map((layer) => layer.trace);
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

// A row for each of the steps' numbers: its name, its plot, and its values at the cursor.
"use strict";

const GROUPS = {
  reward: "Reward",
  terms: "Terms",
  actions: "Actions",
  values: "Other values in info",
};

/**
 * @typedef {object} Track One number of one episode.
 * @property {Panel} panel
 * @property {number} firstStep That of `values[0]`.
 * @property {number[]} values
 * @property {HTMLElement} readout
 */

class StepPlots {
  #element = byId("plots", HTMLElement);
  /** @type {Track[]} */
  #tracks = [];
  /** @type {Extent} */
  #span = { least: 0, most: 0 };
  /** @type {Set<string>} */
  #closedGroups = new Set();
  #written = brief;
  #onPick;

  /** @param {(step: number) => void} onPick */
  constructor(onPick) {
    this.#onPick = onPick;
  }

  /**
   * @param {Panel[]} panels
   * @param {Extent} span
   */
  draw(panels, span) {
    this.#span = span;
    this.#tracks = [];
    this.#written = panels.length > 1 ? brief : precise;
    this.#element.style.setProperty("--episodes", String(panels.length));
    this.#element.classList.toggle("single", panels.length === 1);
    const series = panels.flatMap((panel) => panel.steps?.series ?? []);
    const sections = [];
    for (const [group, title] of Object.entries(GROUPS)) {
      const names = new Set(series.filter((each) => each.group === group).map((each) => each.name));
      if (!names.size) continue;
      const section = element(
        "details",
        { open: !this.#closedGroups.has(group) },
        element("summary", { id: `group-${group}` }, title),
        element(
          "div",
          { className: "tracks" },
          ...[...names].map((name) => this.#row(panels, group, name)),
        ),
      );
      section.ontoggle = () => {
        if (section.open) this.#closedGroups.delete(group);
        else this.#closedGroups.add(group);
      };
      sections.push(section);
    }
    refill(this.#element, sections);
  }

  /** @param {number} step */
  show(step) {
    this.#element.style.setProperty("--cursor", `${100 * share(step, this.#span)}%`);
    for (const { firstStep, values, readout } of this.#tracks) {
      // An episode that has ended keeps its last numbers.
      const value = values[Math.min(step - firstStep, values.length - 1)];
      readout.classList.toggle("faint", step - firstStep >= values.length);
      readout.textContent = value === undefined ? "–" : this.#written(value);
      readout.title = String(value ?? "");
    }
  }

  /**
   * @param {Panel[]} panels
   * @param {string} group
   * @param {string} name
   */
  #row(panels, group, name) {
    const tracks = panels.map((panel) => {
      const found = panel.steps?.series.find((each) => each.group === group && each.name === name);
      const readout = element("span");
      readout.style.borderColor = panel.colour;
      const firstStep = (panel.steps?.first_step ?? 0) + 1;
      return { panel, firstStep, values: found?.values.map(stepNumber) ?? [], readout };
    });
    this.#tracks.push(...tracks);
    const strokes = tracks.map(({ panel, firstStep, values }) => ({
      xs: values.map((_, index) => firstStep + index),
      ys: values,
      colour: panel.colour,
    }));
    const plot = element("div", { className: "plot" }, sparkline(strokes, this.#span));
    plot.onpointerdown = (event) => {
      plot.setPointerCapture(event.pointerId);
      if (event.pointerType !== "touch") this.#pick(plot, event); // a touch may begin a scroll
    };
    plot.onpointermove = (event) => {
      if (plot.hasPointerCapture(event.pointerId)) this.#pick(plot, event);
    };
    plot.onpointerup = (event) => this.#pick(plot, event);
    const scale = scaleText(extent(tracks.flatMap((track) => track.values)));
    return element(
      "div",
      { className: "track" },
      element(
        "div",
        { className: "name", title: name },
        element("span", {}, name),
        element("small", {}, scale),
      ),
      plot,
      element("div", { className: "readouts" }, ...tracks.map((track) => track.readout)),
    );
  }

  /**
   * @param {HTMLElement} plot
   * @param {PointerEvent} event
   */
  #pick(plot, event) {
    const { left, width } = plot.getBoundingClientRect();
    const { least, most } = this.#span;
    this.#onPick(Math.round(least + ((event.clientX - left) / width) * (most - least)));
  }
}

/** @param {Extent} values */
function scaleText({ least, most }) {
  if (least > most) return "";
  return least === most ? brief(least) : `${brief(least)} to ${brief(most)}`;
}

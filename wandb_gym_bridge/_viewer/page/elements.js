// Builds the page's elements. Text is only ever set as text, so no name can become markup.
"use strict";

/** Red is left for failures. */
const PALETTE = [
  "#2f7ed8",
  "#dd8500",
  "#21a068",
  "#a463d6",
  "#12a5bd",
  "#d964a8",
  "#96862d",
  "#7f8ba0",
  "#7cb518",
  "#5348c9",
  "#8a5a3c",
  "#0b6e63",
];

/**
 * Past the palette come lighter shades of it.
 * @param {number} number
 */
function colourNumber(number) {
  const colour = PALETTE[Math.max(number, 0) % PALETTE.length];
  if (Math.floor(number / PALETTE.length) % 2 < 1) return colour;
  const lighter = (/** @type {string} */ part) => ((parseInt(part, 16) + 255) >> 1).toString(16);
  return colour.replace(/\w\w/g, lighter);
}

/** @param {number[]} values */
function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new TypeError(`#${id} is no ${type.name}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Replaces what `parent` holds. The keyboard's focus passes to the new element of the same id.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
function refill(parent, children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement?.id : "";
  parent.replaceChildren(...children);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/**
 * @param {HTMLSelectElement} select
 * @param {string[]} values
 * @param {string} chosen
 * @param {string} [blank] The name of a first option, whose value is empty.
 */
function setOptions(select, values, chosen, blank) {
  const options = values.map((value) => new Option(value, value));
  if (blank) options.unshift(new Option(blank, ""));
  const isSame =
    options.length === select.length &&
    options.every((option, index) => option.value === select.options[index].value);
  if (!isSame) select.replaceChildren(...options); // which would close it, if it is open
  select.value = chosen;
}

/**
 * @param {string} colour
 * @param {string} [letter]
 */
function swatch(colour, letter = "") {
  const made = element("span", { className: letter ? "letter" : "swatch" }, letter);
  made.style.background = colour;
  return made;
}

/**
 * For the numbers of steps and of means, in about seven letters.
 * @param {number} value
 */
function brief(value) {
  const size = Math.abs(value);
  if (size >= 1e6 || (size > 0 && size < 0.01)) return value.toExponential(1).replace("+", "");
  if (size >= 1000) return value.toFixed(0);
  return String(Number(size < 0.1 ? value.toFixed(4) : value.toPrecision(4)));
}

/** @param {number} value */
function precise(value) {
  return String(Number(value.toPrecision(6)));
}

/** @param {number} value */
function grouped(value) {
  return Math.round(value).toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${grouped(count)} ${count === 1 ? noun : `${noun}s`}`;
}

/** @typedef {{least: number, most: number}} Extent */

/**
 * Of the finite values. With none, `least` is above `most`.
 * @param {number[]} values
 * @returns {Extent}
 */
function extent(values) {
  const finite = values.filter(Number.isFinite);
  return {
    least: finite.reduce((a, b) => Math.min(a, b), Infinity),
    most: finite.reduce((a, b) => Math.max(a, b), -Infinity),
  };
}

/**
 * The item with the lowest cost.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} cost
 * @returns {T | undefined}
 */
function lowest(items, cost) {
  return items.reduce((best, item) => (cost(item) < cost(best) ? item : best), items[0]);
}

/** @typedef {{xs: number[], ys: number[], colour: string, isDashed?: boolean}} Stroke */

/**
 * A plot with no axes, which stretches to its box. A value that is not finite leaves a gap.
 * @param {Stroke[]} strokes
 * @param {Extent} across
 * @param {Extent} up
 */
function sparkline(strokes, across, up = extent(strokes.flatMap((stroke) => stroke.ys))) {
  const space = "http://www.w3.org/2000/svg";
  const plot = document.createElementNS(space, "svg");
  plot.setAttribute("viewBox", "0 0 1000 1000");
  plot.setAttribute("preserveAspectRatio", "none");
  plot.setAttribute("aria-hidden", "true");
  for (const { xs, ys, colour, isDashed } of strokes) {
    const moves = ys.map((y, index) => {
      if (!Number.isFinite(y)) return "";
      const x = 1000 * share(xs[index], across);
      const place = `${x.toFixed(1)} ${(1000 - 1000 * share(y, up)).toFixed(1)}`;
      return Number.isFinite(ys[index - 1]) ? `L${place}` : `M${place}h0`;
    });
    const path = document.createElementNS(space, "path");
    path.setAttribute("d", moves.join(""));
    path.setAttribute("stroke", colour);
    if (isDashed) path.setAttribute("stroke-dasharray", "1 3");
    plot.append(path);
  }
  return plot;
}

/**
 * How far along the extent a value lies, from 0 to 1.
 * @param {number} value
 * @param {Extent} along
 */
function share(value, { least, most }) {
  return most > least ? (value - least) / (most - least) : 0.5;
}

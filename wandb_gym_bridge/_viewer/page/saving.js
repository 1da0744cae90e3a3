// Hands files to the browser to save.
"use strict";

/**
 * @param {Blob | string} content A blob, or a data address.
 * @param {string} name
 * @param {string} suffix
 */
function save(content, name, suffix) {
  const href = content instanceof Blob ? URL.createObjectURL(content) : content;
  const stem = name.replace(/[^\p{L}\p{N}_.-]+/gu, "_").slice(0, 150);
  element("a", { href, download: `${stem}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @typedef {string | number | boolean | null | undefined} Cell */

/**
 * @param {Cell[][]} rows
 * @param {string} name
 */
function saveCsv(rows, name) {
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`);
  // Without the byte order mark, Excel misreads all but ASCII.
  save(new Blob(["\ufeff", ...lines], { type: "text/csv" }), name, "csv");
}

/** @param {Cell} cell */
function csvCell(cell) {
  if (typeof cell !== "string") return String(cell ?? "");
  // A spreadsheet would run text that begins like a formula, even in quotes.
  const text = /^\s*[=+\-@]|^[\t\r]/.test(cell) ? `'${cell}` : cell;
  return `"${text.replaceAll('"', '""')}"`;
}

// What every page needs. Text reaches a page through `element` or `textContent`, never as HTML.
/* exported pageData, byId, element, percent, integer, duration, bytes, utcTime, legendKey */
"use strict";

/** @returns {any} the table that was given to `page.assemble` */
function pageData() {
  return JSON.parse(byId("data").textContent ?? "");
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag with its classes, as in "td.number"
 * @param {...(Node | string | false | null | undefined)} children
 */
function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  for (const child of children) if (child) made.append(child);
  return made;
}

/** @param {number} share */
function percent(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * (share || 0)).toFixed(1)}%`;
}

/** @param {number} number */
function integer(number) {
  return Math.round(number).toLocaleString("en-US");
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds >= 7200) return `${Number((seconds / 3600).toFixed(2))} h`;
  if (seconds >= 100) return `${integer(seconds)} s`;
  if (seconds >= 1 || seconds === 0) return `${Number(seconds.toPrecision(3))} s`;
  return `${Number((seconds * 1000).toPrecision(3))} ms`;
}

/** @param {number} size */
function bytes(size) {
  const power = [1, 2, 3, 4].filter((each) => size >= 1024 ** each).length;
  const figure = size / 1024 ** power;
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${Number(figure.toFixed(power && figure < 100 ? 1 : 0))} ${unit}`;
}

/** @param {string} stamp a manifest's time, such as "2025-03-01T14:02:07.5Z" */
function utcTime(stamp) {
  return stamp.replace("T", " ").replace(/(\.\d+)?Z/, " UTC");
}

/**
 * @param {string} colour a custom property, such as "--jit"
 * @param {string} name
 * @param {string} [figure]
 */
function legendKey(colour, name, figure) {
  const made = element("span.key", name, figure && element("b", ` ${figure}`));
  made.style.setProperty("--colour", `var(${colour})`);
  return made;
}

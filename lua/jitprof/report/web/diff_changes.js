// The functions and frames of a diff, and how their changes are written and coloured.
/* exported Changes, Measure */
"use strict";

/**
 * `before` and `after` are shares of each side.
 * @typedef {{before: number, after: number, isCostNoise: boolean, isShareNoise: boolean}} Change
 * @typedef {{fn: number, name: string, isOwn: boolean, self: Change, total: Change}} ChangedFunction
 * @typedef {{fn: number, name: string, weight: number, children: DiffNode[], change: Change}} DiffNode
 */

class Changes {
  /** @param {any} data the page's, from diff_page.lua */
  constructor({ names, functions, nodes, parts }) {
    /** @type {(list: number[], at: number) => Change} */
    const read = (list, at) => ({
      before: list[at] / parts,
      after: list[at + 1] / parts,
      isCostNoise: Boolean(list[at + 2] & 1),
      isShareNoise: Boolean(list[at + 2] & 2),
    });
    /** @type {ChangedFunction[]} all of them, however small */
    this.functions = [];
    for (let fn = 0, at = 0; fn < names.length; fn++, at += 7) {
      const [self, total] = [read(functions, at + 1), read(functions, at + 4)];
      this.functions.push({ fn, name: names[fn], isOwn: Boolean(functions[at]), self, total });
    }
    /** @type {DiffNode[]} the root first; the narrowest frames are left out */
    this.nodes = [];
    for (let at = 0; at < nodes.length; at += 5) {
      const [fn, change] = [nodes[at + 1], read(nodes, at + 2)];
      const node = { fn, name: names[fn] ?? "all", weight: 0, children: [], change };
      this.nodes[nodes[at]]?.children.push(node);
      this.nodes.push(node);
    }
  }
}

/** Reads a change as one of cost, such as cores, or as one of share. */
class Measure {
  static MORE = "#e5484d";
  static LESS = "#3e7bfa";

  /**
   * @param {any} data the page's
   * @param {boolean} isShare
   */
  constructor(data, isShare) {
    this.isShare = isShare;
    /** @type {number[]} what a share of 1 stands for, before and after */
    this.wholes = isShare ? [1, 1] : [data.before.cost, data.after.cost];
    /** @type {string} */
    this.unit = isShare ? "points" : data.unit;
    /** @type {number} */
    this.decimals = data.decimals;
  }

  /** @param {Change} change */
  before(change) {
    return change.before * this.wholes[0];
  }

  /** @param {Change} change */
  after(change) {
    return change.after * this.wholes[1];
  }

  /** @param {Change} change */
  gain(change) {
    return this.after(change) - this.before(change);
  }

  /** @param {Change} change */
  isNoise(change) {
    return this.isShare ? change.isShareNoise : change.isCostNoise;
  }

  /**
   * The gain as a part of the larger side, from -1 to 1. Noise is 0.
   * @param {Change} change
   */
  strength(change) {
    if (this.isNoise(change)) return 0;
    return this.gain(change) / Math.max(this.before(change), this.after(change));
  }

  /**
   * A class for diff.css.
   * @param {Change} change
   */
  direction(change) {
    return ["fell", "steady", "rose"][Math.sign(this.strength(change)) + 1];
  }

  /** @param {Change} change */
  colour(change) {
    const strength = this.strength(change);
    if (!strength) return "--faded";
    const opacity = Math.round(40 + 140 * Math.abs(strength)).toString(16);
    return (strength > 0 ? Measure.MORE : Measure.LESS) + opacity;
  }

  /**
   * For a column, whose heading has the unit.
   * @param {number} value
   */
  figure(value) {
    if (this.isShare) return percent(value);
    if (this.unit.startsWith("bytes")) return bytes(value);
    const least = 10 ** -this.decimals;
    if (value > 0 && value < least / 2) return `<${least.toFixed(this.decimals)}`;
    return this.decimals ? value.toFixed(this.decimals) : integer(value);
  }

  /** What follows a figure in running text. */
  get suffix() {
    return this.unit.startsWith("bytes") ? this.unit.slice("bytes".length) : ` ${this.unit}`;
  }

  /** @param {Change} change */
  difference(change) {
    const size = Math.abs(this.gain(change));
    const figure = this.isShare ? (100 * size).toFixed(1) : this.figure(size);
    return `${this.isNoise(change) ? "~ " : ""}${this.gain(change) < 0 ? "−" : "+"}${figure}`;
  }

  /**
   * "+35%" or "×4.0", for a change beyond the noise.
   * @param {Change} change
   */
  ratio(change) {
    if (this.isNoise(change)) return "";
    if (!change.before || !change.after) return change.after ? "new" : "gone";
    const ratio = this.after(change) / this.before(change);
    if (ratio >= 3) return `×${ratio < 10 ? ratio.toFixed(1) : integer(ratio)}`;
    return `${ratio < 1 ? "−" : "+"}${integer(Math.abs(100 * (ratio - 1)))}%`;
  }

  /**
   * "0.100 → 0.250 cores (+0.150, +150%)"
   * @param {Change} change
   */
  describe(change) {
    const [from, to] = [this.figure(this.before(change)), this.figure(this.after(change))];
    const difference = this.difference(change).replace("~ ", "");
    const remark = this.ratio(change) || "within noise";
    if (this.isShare) return `${from} → ${to} (${difference} points, ${remark})`;
    return `${from} → ${to}${this.suffix} (${difference}, ${remark})`;
  }
}

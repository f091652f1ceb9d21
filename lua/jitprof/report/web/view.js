// Sums over the samples of some threads in a range of time.
/* exported View */
"use strict";

/** A box of the flame graph. It stands for several stacks, and finds its children when asked. */
class CallNode {
  /**
   * @param {View} view
   * @param {boolean} isInverted
   * @param {number} fn -1 for the root
   */
  constructor(view, isInverted, fn) {
    this.view = view;
    this.isInverted = isInverted;
    this.fn = fn;
    this.name = view.profile.functions[fn]?.name ?? "all";
    this.weight = fn < 0 ? view.weight : 0;
    /** @type {number[]} */
    this.stacks = [];
    /** @type {number[]} the weight of each of those */
    this.weights = [];
    /** @type {CallNode[] | undefined} */
    this.found = undefined;
    this.knownKind = "";
  }

  /** The weight of each kind of frame. */
  get kinds() {
    const { frames, frame } = this.view.profile;
    /** @type {Record<string, number>} */
    const kinds = {};
    this.stacks.forEach((stack, at) => {
      const { kind } = frames[frame[stack]];
      kinds[kind] = (kinds[kind] ?? 0) + this.weights[at];
    });
    return kinds;
  }

  get kind() {
    return (this.knownKind ||= Object.entries(this.kinds).sort((a, b) => b[1] - a[1])[0]?.[0]);
  }

  /** @returns {CallNode[]} heaviest first */
  get children() {
    if (this.found) return this.found;
    const { profile, self, total } = this.view;
    /** @type {Map<number, CallNode>} */
    const nodes = new Map();
    const add = (/** @type {number} */ stack, /** @type {number} */ weight) => {
      if (!stack || !weight) return;
      const fn = profile.fn[stack];
      let node = nodes.get(fn);
      if (!node) nodes.set(fn, (node = new CallNode(this.view, this.isInverted, fn)));
      node.weight += weight;
      node.stacks.push(stack);
      node.weights.push(weight);
    };
    if (!this.isInverted) {
      for (const stack of this.fn < 0 ? [0] : this.stacks) {
        for (let id = profile.firstCallee[stack]; id; id = profile.nextSibling[id])
          add(id, total[id]);
      }
    } else if (this.fn < 0) {
      for (let stack = 1; stack < self.length; stack++) add(stack, self[stack]);
    } else {
      this.stacks.forEach((stack, at) => add(profile.caller[stack], this.weights[at]));
    }
    return (this.found = [...nodes.values()].sort((a, b) => b.weight - a.weight || a.fn - b.fn));
  }
}

/**
 * What a view is of. Leave a part out to have everything.
 * @typedef {object} ViewSelection
 * @property {number[]} [range] the first bucket, and the first that is left out
 * @property {boolean[]} [threads] whether each thread is chosen
 * @property {boolean[]} [parts] whether each activity or class of wait is
 * @property {boolean} [isOwnOnly] stacks hold only the application's own frames
 */

/**
 * `leaves` are the stacks that end in the function where it may hold inlined code.
 * @typedef {{name: string, module: string, fn: number, self: number, total: number,
 *   leaves: number[]}} MethodSums
 */

class View {
  /**
   * The numbers of a view's stacks are those of its own `profile`.
   * @param {Profile} whole
   * @param {ViewSelection} selection
   */
  constructor(whole, selection) {
    const profile = selection.isOwnOnly ? whole.ownOnly : whole;
    this.profile = profile;
    this.count = 0;
    /** The weight of the samples whose stack is whole. */
    this.rooted = 0;
    /** The weight of those whose innermost frame has a name. */
    this.named = 0;
    this.self = new Float64Array(profile.size);
    /** Of every activity or class of wait, chosen or not. */
    this.parts = profile.parts.map(() => 0);
    /** Of every thread, chosen or not. */
    this.threads = profile.threads.map(() => 0);
    /** The weight of each part in turn, for each bucket, in the range or not. */
    this.buckets = new Float64Array(profile.bucketCount * profile.parts.length);
    this.addCells(selection);

    this.total = View.totalsOf(profile, this.self);
    this.weight = this.total[0];
    /** @type {MethodSums[] | undefined} */
    this.knownMethods = undefined;
  }

  /**
   * For each stack, its own weight plus that of all the stacks that it calls.
   * @param {Profile} profile
   * @param {Float64Array} self each stack's own weight
   */
  static totalsOf({ size, caller }, self) {
    const total = self.slice();
    for (let id = size - 1; id > 0; id--) total[caller[id]] += total[id];
    return total;
  }

  /** @param {ViewSelection} selection */
  addCells({ range, threads, parts }) {
    const { cells, bucketCount } = this.profile;
    const { stack, thread, bucket, count, carried, weight, part, isRooted, isNamed } = cells;
    const [from, to] = range ?? [0, bucketCount];
    // This loop may run a million times, and is quickest with only typed arrays.
    const hasThread = Uint8Array.from(this.threads, (_, id) => Number(threads?.[id] ?? true));
    const hasPart = Uint8Array.from(this.parts, (_, id) => Number(parts?.[id] ?? true));
    const [ofThread, ofPart] = [Float64Array.from(this.threads), Float64Array.from(this.parts)];
    const { self, buckets } = this;
    const sums = new Float64Array(3);
    for (let cell = 0; cell < stack.length; cell++) {
      const time = bucket[cell];
      const ifThread = hasThread[thread[cell]] * weight[cell];
      buckets[time * ofPart.length + part[cell]] += hasPart[part[cell]] * ifThread;
      if (time < from || time >= to) continue;
      ofThread[thread[cell]] += hasPart[part[cell]] * weight[cell];
      ofPart[part[cell]] += ifThread;
      if (!hasThread[thread[cell]] || !hasPart[part[cell]]) continue;
      self[stack[cell]] += ifThread;
      // A wait that began before the range counts once, in its first bucket.
      sums[0] += count[cell] + Number(time === from) * carried[cell];
      sums[1] += isRooted[cell] * ifThread;
      sums[2] += isNamed[cell] * ifThread;
    }
    [this.count, this.rooted, this.named] = sums;
    [this.threads, this.parts] = [[...ofThread], [...ofPart]];
  }

  /** The functions that have samples, by their own weight and then by their total. */
  get methods() {
    if (this.knownMethods) return this.knownMethods;
    const { size, functions, frames, frame, fn, isOutermost } = this.profile;
    const [self, total] = [0, 1].map(() => new Float64Array(functions.length));
    /** @type {Map<number, number[]>} */
    const leaves = new Map();
    for (let id = 1; id < size; id++) {
      self[fn[id]] += this.self[id];
      total[fn[id]] += isOutermost[id] * this.total[id];
      if (!this.self[id] || !frames[frame[id]].includes) continue;
      if (!leaves.get(fn[id])?.push(id)) leaves.set(fn[id], [id]);
    }
    // Numbers sort much faster than objects do, and most functions have no time of their own.
    const [busy, callers] = /** @type {number[][]} */ ([[], []]);
    total.forEach((weight, fn) => weight && (self[fn] ? busy : callers).push(fn));
    busy.sort((a, b) => self[b] - self[a] || total[b] - total[a]);
    callers.sort((a, b) => total[b] - total[a]);
    /** @type {number[]} */
    const none = [];
    const methods = busy.concat(callers).map((fn) => {
      const { name, module } = functions[fn];
      return { name, module, fn, self: self[fn], total: total[fn], leaves: leaves.get(fn) ?? none };
    });
    return (this.knownMethods = methods);
  }

  /**
   * The inlined functions whose time may be in the own time of these stacks.
   * @param {number[]} stacks
   */
  included(stacks) {
    const { frames, frame } = this.profile;
    const leaves = stacks.filter((id) => this.self[id]);
    const lists = new Set(leaves.map((id) => frames[frame[id]].includes));
    return [...new Set([...lists].flatMap((list) => (list ? list.split(";") : [])))];
  }

  /** @param {boolean} isInverted */
  tree(isInverted) {
    return new CallNode(this, isInverted, -1);
  }

  /**
   * For each stack, whether one of these functions is on it.
   * @param {(fn: number) => boolean} isWanted
   */
  holding(isWanted) {
    const { size, caller, fn } = this.profile;
    const holds = new Uint8Array(size);
    for (let id = 1; id < size; id++) holds[id] = holds[caller[id]] || Number(isWanted(fn[id]));
    return holds;
  }

  /** @param {boolean[]} matches for each function */
  matchedWeight(matches) {
    const holds = this.holding((fn) => matches[fn]);
    let sum = 0;
    for (let id = 1; id < holds.length; id++) sum += holds[id] * this.self[id];
    return sum;
  }
}

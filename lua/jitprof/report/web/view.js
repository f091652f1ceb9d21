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
    /** @type {Record<string, number>} the weight of each kind of frame */
    this.kinds = {};
    /** @type {number[]} */
    this.stacks = [];
    /** @type {number[]} the weight of each of those */
    this.weights = [];
    /** @type {CallNode[] | undefined} */
    this.found = undefined;
  }

  get kind() {
    return Object.keys(this.kinds).sort((a, b) => this.kinds[b] - this.kinds[a])[0];
  }

  /** @returns {CallNode[]} heaviest first */
  get children() {
    if (this.found) return this.found;
    const { profile, self, total } = this.view;
    /** @type {Map<number, CallNode>} */
    const nodes = new Map();
    const add = (/** @type {number} */ stack, /** @type {number} */ weight) => {
      if (!stack || !weight) return;
      const { fn, kind } = profile.frames[profile.frame[stack]];
      const node = nodes.get(fn) ?? new CallNode(this.view, this.isInverted, fn);
      nodes.set(fn, node);
      node.weight += weight;
      node.kinds[kind] = (node.kinds[kind] ?? 0) + weight;
      node.stacks.push(stack);
      node.weights.push(weight);
    };
    if (!this.isInverted) {
      for (const stack of this.fn < 0 ? [0] : this.stacks) {
        for (let id = profile.firstCallee[stack]; id; id = profile.nextSibling[id])
          add(id, total[id]);
      }
    } else if (this.fn < 0) {
      self.forEach((weight, stack) => add(stack, weight));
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

class View {
  /**
   * The numbers of a view's stacks are those of its own `profile`.
   * @param {Profile} whole
   * @param {ViewSelection} selection
   */
  constructor(whole, selection) {
    const profile = selection.isOwnOnly ? whole.ownOnly : whole;
    const { size, functions } = profile;
    this.profile = profile;
    this.count = 0;
    /** The weight of the samples whose stack is whole. */
    this.rooted = 0;
    /** The weight of those whose innermost frame has a name. */
    this.named = 0;
    this.self = new Float64Array(size);
    /** Of every activity or class of wait, chosen or not. */
    this.parts = profile.parts.map(() => 0);
    /** Of every thread, chosen or not. */
    this.threads = profile.threads.map(() => 0);
    /** The weight of each part in turn, for each bucket, in the range or not. */
    this.buckets = new Float64Array(profile.bucketCount * profile.parts.length);
    this.addCells(selection);

    this.total = this.self.slice();
    const methods = functions.map((names, fn) => {
      return { ...names, fn, self: 0, total: 0, leaves: /** @type {number[]} */ ([]) };
    });
    for (let id = size - 1; id > 0; id--) {
      if (!this.total[id]) continue;
      const method = methods[profile.fn[id]];
      this.total[profile.caller[id]] += this.total[id];
      method.self += this.self[id];
      if (this.self[id]) method.leaves.push(id);
      if (profile.isOutermost[id]) method.total += this.total[id];
    }
    this.weight = this.total[0];
    this.methods = methods.filter((method) => method.total);
  }

  /** @param {ViewSelection} selection */
  addCells({ range, threads, parts }) {
    const { stack, thread, bucket, count, carried, weight, part, isRooted, isNamed } = this.profile.cells;
    const [from, to] = range ?? [0, Infinity];
    for (let cell = 0; cell < stack.length; cell++) {
      const isInRange = bucket[cell] >= from && bucket[cell] < to;
      const hasThread = !threads || threads[thread[cell]];
      const hasPart = !parts || parts[part[cell]];
      if (isInRange && hasPart) this.threads[thread[cell]] += weight[cell];
      if (isInRange && hasThread) this.parts[part[cell]] += weight[cell];
      if (!hasThread || !hasPart) continue;
      this.buckets[bucket[cell] * this.parts.length + part[cell]] += weight[cell];
      if (!isInRange) continue;
      // A wait that began before the range counts once, in its first bucket.
      this.count += count[cell] + (bucket[cell] === from ? carried[cell] : 0);
      this.rooted += isRooted[cell] * weight[cell];
      this.named += isNamed[cell] * weight[cell];
      this.self[stack[cell]] += weight[cell];
    }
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
    return this.self.reduce((sum, weight, id) => sum + weight * holds[id], 0);
  }
}

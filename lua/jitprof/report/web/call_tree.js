// A view's calls in one direction, and how a zoom and a search find their places in them.
//
// `zoom` in the address is a path of functions in the direction shown. `within` is a path in the
// other direction, and the graph has only its samples. Inverting swaps the two, so it shows the same
// samples from their other end.
/* exported CallTree */
"use strict";

class CallTree {
  /**
   * @param {View} view
   * @param {boolean} isInverted
   */
  constructor(view, isInverted) {
    this.view = view;
    this.isInverted = isInverted;
    this.root = view.tree(isInverted);
    /** @type {Map<string, number[]>} */
    this.located = new Map();
    /** @type {{matches: boolean[], found: FlameMatches<CallNode>} | undefined} */
    this.searched = undefined;
  }

  /**
   * Calls `visit` for each stack that has samples of its own.
   * @param {(path: number[], stack: number) => void} visit gets functions in this direction
   */
  eachPath(visit) {
    const { caller, fn } = this.view.profile;
    this.view.self.forEach((weight, stack) => {
      if (!weight) return;
      const path = [];
      for (let id = stack; id; id = caller[id]) path.push(fn[id]);
      visit(this.isInverted ? path : path.reverse(), stack);
    });
  }

  /**
   * As much of a path as the tree has.
   * @param {number[]} path
   */
  follow(path) {
    /** @type {CallNode | undefined} */
    let node = this.root;
    const end = path.findIndex((fn) => !(node = node?.children.find((child) => child.fn === fn)));
    return end < 0 ? path : path.slice(0, end);
  }

  /**
   * The heaviest path that has these functions in this order, and ends with the last.
   * @param {number[]} wanted
   */
  heaviestThrough(wanted) {
    /** @type {Map<string, number>} */
    const weights = new Map();
    let [best, most] = [/** @type {number[] | undefined} */ (undefined), 0];
    this.eachPath((path, stack) => {
      let seen = 0;
      const end = path.findIndex((fn) => fn === wanted[seen] && ++seen === wanted.length);
      if (end < 0) return;
      const found = path.slice(0, end + 1);
      const key = found.join();
      const weight = (weights.get(key) ?? 0) + this.view.self[stack];
      weights.set(key, weight);
      if (weight > most) [best, most] = [found, weight];
    });
    return best;
  }

  /**
   * Finds a path that may have been picked from other samples, or with other frames hidden. That is
   * the path itself, or it with frames between, or another way to its last function, or its start.
   * @param {number[]} path
   * @param {(fn: number) => boolean} isShown
   */
  locate(path, isShown) {
    const wanted = path.filter(isShown);
    const start = this.follow(wanted);
    if (start.length === wanted.length) return start;
    const found =
      this.located.get(wanted.join()) ??
      this.heaviestThrough(wanted) ??
      this.heaviestThrough(wanted.slice(-1)) ??
      start;
    this.located.set(wanted.join(), found);
    return found;
  }

  /**
   * The tree in the other direction, of only the samples of a path in this one.
   * @param {number[]} wanted
   */
  turnAt(wanted) {
    const { profile } = this.view;
    const self = new Float64Array(profile.size);
    this.eachPath((path, stack) => {
      if (wanted.every((fn, depth) => path[depth] === fn)) self[stack] = this.view.self[stack];
    });
    const total = View.totalsOf(profile, self);
    const part = Object.assign(Object.create(this.view), { self, total, weight: total[0] });
    return new CallTree(part, !this.isInverted);
  }

  /**
   * @param {boolean[]} matches for each function
   * @param {CallTree} shown this tree, or the part of it that is shown
   */
  search(matches, shown) {
    if (shown.searched?.matches === matches) return shown.searched.found;
    const inWhole = this.weigher(matches);
    const inShown = shown === this ? inWhole : shown.weigher(matches);
    const found = new FlameMatches(
      this.root,
      (node) => matches[node.fn],
      (node) => (node.view === this.view ? inWhole(node) : inShown(node)),
    );
    shown.searched = { matches, found };
    return found;
  }

  /**
   * Gives a function for the weight of the matches at or below a node, which reads no other node.
   * @param {boolean[]} matches for each function
   * @returns {(node: CallNode) => number}
   */
  weigher(matches) {
    const { view } = this;
    if (this.isInverted) {
      const holds = view.holding((fn) => matches[fn]);
      const all = view.self.reduce((sum, weight, id) => sum + weight * holds[id], 0);
      return ({ fn, stacks, weights }) =>
        fn < 0 ? all : stacks.reduce((sum, id, at) => sum + weights[at] * holds[id], 0);
    }
    const { size, caller, fn } = view.profile;
    const below = new Float64Array(size);
    for (let id = size - 1; id > 0; id--) {
      if (matches[fn[id]]) below[id] = view.total[id];
      below[caller[id]] += below[id];
    }
    return (node) => (node.fn < 0 ? below[0] : node.stacks.reduce((sum, id) => sum + below[id], 0));
  }
}

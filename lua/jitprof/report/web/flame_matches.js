// Where the matches of a search are in a flame graph's tree.
/* exported FlameMatches */
"use strict";

/** @template {FlameNode} T */
class FlameMatches {
  static MOST_PLACES = 200;

  /**
   * @param {T} root
   * @param {(node: T) => boolean} isMatch is not asked about a root
   * @param {(node: T) => number} [weightIn] the weight of the matches at or below a node, for a
   *   tree that is too large to walk
   */
  constructor(root, isMatch, weightIn) {
    this.root = root;
    this.isMatch = (/** @type {T} */ node) => node !== root && isMatch(node);
    /** @type {Map<T, number>} */
    this.weights = new Map();
    this.weightIn = weightIn ?? this.addUp;
    /** @type {T[][]} paths from the root to the matches that are below no other, heaviest first */
    this.places = [];
    this.hasMore = false;
    if (this.weightIn(root)) this.collect([root]);
    this.places.sort((a, b) => b[b.length - 1].weight - a[a.length - 1].weight);
  }

  /**
   * @param {T} node
   * @returns {number}
   */
  addUp(node) {
    if (this.isMatch(node)) return node.weight;
    const children = /** @type {T[]} */ (node.children);
    const weight = this.weights.get(node) ?? children.reduce((sum, c) => sum + this.addUp(c), 0);
    this.weights.set(node, weight);
    return weight;
  }

  /**
   * Goes first where most is matched, as it may stop early.
   * @param {T[]} path to a node that holds a match
   */
  collect(path) {
    const last = path[path.length - 1];
    this.hasMore = this.places.length === FlameMatches.MOST_PLACES;
    if (this.hasMore) return;
    if (this.isMatch(last)) {
      this.places.push([...path]);
      return;
    }
    const branches = /** @type {T[]} */ (last.children)
      .map((node) => ({ node, weight: this.weightIn(node) }))
      .filter(({ weight }) => weight)
      .sort((a, b) => b.weight - a.weight);
    for (const { node } of branches) {
      path.push(node);
      this.collect(path);
      path.pop();
    }
  }
}

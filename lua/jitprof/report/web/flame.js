// A flame graph of any tree, with its root at the top. Its zoom is in the address, as the ids of
// the nodes that lead to the one which fills the width.
/* exported FlameGraph */
"use strict";

/**
 * `children` is read only where it is needed, so it may be a getter.
 * @typedef {{name: string, weight: number, readonly children: FlameNode[]}} FlameNode
 */

/**
 * `matched` is the weight of the search's matches at or below the box.
 * @template T
 * @typedef {{node: T, parent?: FlameBox<T>, depth: number, x: number, width: number,
 *   matched: number}} FlameBox
 */

/** @template {FlameNode} T */
class FlameGraph {
  static ROW = 20;
  static NARROWEST = 0.8;
  /** The least width that a match is drawn with. */
  static MARK = 3;
  /** The change of the address that resets the zoom. `within` is explained in call_tree.js. */
  static UNZOOMED = { zoom: "", within: "" };

  /**
   * @param {HTMLElement} host
   * @param {object} options
   * @param {Names} options.names
   * @param {(node: T) => number} options.id tells a node from its siblings, in any tree shown
   * @param {(node: T) => string} options.colour a CSS colour, or a custom property such as "--jit"
   * @param {(node: T) => (Node | string)[]} options.tooltip
   * @param {(node: T) => void} [options.onCallers] shows the callers of a node's function
   */
  constructor(host, options) {
    this.host = host;
    this.options = options;
    this.canvas = document.createElement("canvas");
    this.sheet = element("div", this.canvas);
    /** @type {T[]} from the root to the node that fills the width */
    this.path = [];
    /** @type {FlameBox<T>[][]} */
    this.rows = [];
    /** @type {FlameBox<T>[]} what holds a match, but is too narrow to be in `rows` */
    this.slivers = [];
    /** @type {FlameMatches<T> | undefined} */
    this.matches = undefined;
    this.shown = { zoom: "", path: "" };

    host.classList.add("flame");
    host.append(this.sheet);
    /** @type {FlameCursor<T>} */
    this.cursor = new FlameCursor(this);
    host.onscroll = () => this.paint();
    new ResizeObserver(() => {
      if (host.clientWidth !== this.rows[0]?.[0].width) requestAnimationFrame(() => this.layOut());
    }).observe(host);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.paint());
  }

  /** @param {string} key of the address */
  static idsIn(key) {
    return urlState.get(key).split(".").filter(Boolean).map(Number);
  }

  /**
   * @param {T} root
   * @param {((node: T) => boolean) | FlameMatches<T>} [matches] of the search, if there is one
   * @param {number[]} [zoom] is followed as far as the tree has it
   */
  show(root, matches, zoom = FlameGraph.idsIn("zoom")) {
    const found = typeof matches === "function" ? new FlameMatches(root, matches) : matches;
    this.matches = found?.places.length ? found : undefined;
    this.path = [root];
    for (const id of zoom) {
      const children = /** @type {T[]} */ (this.top.children);
      const child = children.find((node) => node.weight && this.options.id(node) === id);
      if (!child) break;
      this.path.push(child);
    }
    this.layOut();

    // Only a new zoom moves the window, which must stay still while a range is being picked.
    const shown = { zoom: urlState.get("zoom"), path: this.addressOf(this.path) };
    const depth = this.path.length - 1;
    if (shown.path !== this.shown.path) this.host.scrollTop = (depth - 3) * FlameGraph.ROW;
    if (shown.zoom !== this.shown.zoom) this.reveal(depth, 8);
    this.shown = shown;
    this.cursor.place();
  }

  get top() {
    return this.path[this.path.length - 1];
  }

  /** @param {T[]} path from the root */
  addressOf(path) {
    return path.slice(1).map(this.options.id).join(".");
  }

  /** @param {FlameBox<T>} box */
  pathTo(box) {
    const path = [box.node];
    for (let at = box.parent; at; at = at.parent) path.push(at.node);
    return path.reverse();
  }

  /** @param {FlameBox<T>} box */
  zoom(box) {
    urlState.set({ zoom: this.addressOf(this.pathTo(box)) });
  }

  layOut() {
    const width = this.host.clientWidth;
    if (!this.path.length || !width) return;
    const weigh = (/** @type {T} */ node) => this.matches?.weightIn(node) ?? 0;
    this.slivers = [];
    this.rows = [];
    this.path.forEach((node, depth) => {
      const parent = this.rows[depth - 1]?.[0];
      this.rows.push([{ node, parent, depth, x: 0, width, matched: weigh(node) }]);
    });
    const scale = width / this.top.weight;
    for (let depth = this.rows.length; depth === this.rows.length; depth++) {
      let marked = 0; // where the row's last sliver ends
      for (const parent of this.rows[depth - 1]) {
        let x = parent.x;
        for (const node of /** @type {T[]} */ (parent.node.children)) {
          const box = { node, parent, depth, x, width: node.weight * scale, matched: 0 };
          const isDrawn = box.width >= FlameGraph.NARROWEST;
          if (parent.matched && (isDrawn || x >= marked)) box.matched = weigh(node);
          if (isDrawn) {
            (this.rows[depth] ??= []).push(box);
          } else if (box.matched) {
            this.slivers.push(box);
            marked = x + FlameGraph.MARK;
          }
          x += box.width;
        }
      }
    }
    // The spare row is for slivers below the last.
    this.sheet.style.height = `${(this.rows.length + 1) * FlameGraph.ROW}px`;
    this.cursor.follow();
    this.paint();
  }

  paint() {
    paintFlame(this);
  }

  /**
   * Scrolls the graph, and then the window, no further than a row needs to be seen.
   * @param {number} depth
   * @param {number} [more] how many of the rows below it should be in the window too
   */
  reveal(depth, more = 0) {
    const { host } = this;
    const { ROW } = FlameGraph;
    const y = depth * ROW;
    host.scrollTop = Math.min(y, Math.max(host.scrollTop, y + ROW - host.clientHeight));
    const frame = host.getBoundingClientRect();
    const top = frame.top + y - host.scrollTop;
    const bottom = Math.min(top + (1 + more) * ROW, frame.bottom);
    scrollBy(0, Math.min(top, Math.max(0, Math.ceil(bottom - innerHeight))));
  }

  /** Which of the matches the graph is zoomed to, or else how many there are. */
  describeMatches() {
    const { matches, path } = this;
    if (!matches) return "";
    const count = `${matches.places.length}${matches.hasMore ? "+" : ""}`;
    const at = this.placeShown();
    if (at >= 0) return `${at + 1} of ${count}`;
    const inside = path.some(matches.isMatch) ? this.top.weight : matches.weightIn(this.top);
    const outside = (matches.weightIn(matches.root) - inside) / matches.root.weight;
    const places = count === "1" ? "1 place" : `${count} places`;
    return outside > 1e-12 ? `${places}, ${percent(outside)} outside the zoom` : places;
  }

  placeShown() {
    return this.matches?.places.findIndex((place) => place.at(-1) === this.top) ?? -1;
  }

  /** Gives a function that zooms to the next match (1) or the previous (-1), if there are any. */
  stepper() {
    const places = this.matches?.places;
    if (!places) return undefined;
    return (/** @type {number} */ direction) => {
      const from = this.placeShown();
      const to = from < 0 ? Math.min(direction, 0) : (from + direction) % places.length;
      urlState.set({ ...FlameGraph.UNZOOMED, zoom: this.addressOf(places.at(to) ?? []) });
    };
  }
}

// A flame graph of any tree, with its root at the top. It needs common.js and style.css.
/* exported FlameGraph */
"use strict";

/**
 * `children` is read only for nodes wide enough to draw, so it may be a getter.
 * @typedef {{name: string, weight: number, readonly children: FlameNode[]}} FlameNode
 */

/**
 * @template T
 * @typedef {{node: T, parent?: FlameBox<T>, depth: number, x: number, width: number}} FlameBox
 */

/** @template {FlameNode} T */
class FlameGraph {
  static ROW = 20;
  static NARROWEST = 0.8;

  /**
   * @param {HTMLElement} host
   * @param {object} options
   * @param {Names} options.names
   * @param {(node: T) => string} options.colour a CSS colour, or a custom property such as "--jit"
   * @param {(node: T) => (Node | string)[]} options.tooltip
   * @param {(path: T[]) => void} [options.onZoom] gets the nodes from below the root to the new top
   */
  constructor(host, options) {
    this.host = host;
    this.options = options;
    this.canvas = document.createElement("canvas");
    this.sheet = element("div", this.canvas);
    this.tip = element("div.tooltip");
    this.tip.hidden = true;
    this.tip.role = "status";
    /** @type {T[]} from the root to the node that fills the width */
    this.path = [];
    /** @type {FlameBox<T>[][]} */
    this.rows = [];
    /** @type {FlameBox<T> | undefined} */
    this.current = undefined;

    host.classList.add("flame");
    host.tabIndex = 0;
    host.role = "application";
    host.ariaLabel = "Flame graph. Arrow keys move, Enter zooms in and Escape zooms out.";
    host.append(this.sheet);
    host.after(this.tip);
    this.canvas.onmousemove = (event) =>
      this.point(this.boxAt(event), event.clientX, event.clientY);
    this.canvas.onclick = (event) => this.zoom(this.boxAt(event));
    this.canvas.onmouseleave = host.onblur = () => this.point(undefined, 0, 0);
    host.onkeydown = (event) => this.press(event);
    host.onscroll = () => this.paint();
    new ResizeObserver(() => {
      if (host.clientWidth !== this.rows[0]?.[0].width) requestAnimationFrame(() => this.layOut());
    }).observe(host);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.paint());
  }

  /**
   * @param {T} root
   * @param {T[]} [path] to zoom along, as `onZoom` gives it
   */
  show(root, path = []) {
    this.path = [root, ...path];
    this.layOut();
  }

  layOut() {
    if (!this.path.length || !this.host.clientWidth) return;
    const width = this.host.clientWidth;
    /** @type {FlameBox<T> | undefined} */
    let top;
    this.rows = this.path.map((node, depth) => [(top = { node, parent: top, depth, x: 0, width })]);
    const scale = width / this.path[this.path.length - 1].weight;
    for (let depth = this.rows.length; depth === this.rows.length; depth++) {
      for (const parent of this.rows[depth - 1]) {
        let x = parent.x;
        for (const node of /** @type {T[]} */ (parent.node.children)) {
          const box = { node, parent, depth, x, width: node.weight * scale };
          if (box.width >= FlameGraph.NARROWEST) (this.rows[depth] ??= []).push(box);
          x += box.width;
        }
      }
    }
    this.sheet.style.height = `${this.rows.length * FlameGraph.ROW}px`;
    this.point(undefined, 0, 0);
    this.paint();
  }

  /** Draws the rows in view. Call it when `colour` would answer differently. */
  paint() {
    const { canvas, host } = this;
    const { ROW } = FlameGraph;
    const height = Math.min(host.clientHeight, this.rows.length * ROW);
    canvas.style.height = `${height}px`;
    canvas.width = host.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const style = getComputedStyle(host);
    /** @type {Record<string, string>} */
    const known = {};
    const resolve = (/** @type {string} */ colour) =>
      (known[colour] ??= colour.startsWith("--") ? style.getPropertyValue(colour) : colour);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11.5px ${style.fontFamily}`;
    pen.textRendering = "optimizeSpeed"; // no ligatures: "0x" must not become "0×"
    const scrolled = host.scrollTop;
    const visible = this.rows.slice(Math.floor(scrolled / ROW), (scrolled + height) / ROW + 1);
    for (const box of visible.flat()) {
      const y = box.depth * ROW - scrolled;
      pen.globalAlpha = box.depth < this.path.length - 1 ? 0.55 : 1;
      pen.fillStyle = resolve(this.options.colour(box.node));
      if (box.width < 6 && box !== this.current) {
        pen.fillRect(box.x, y, box.width * 0.8, ROW - 1); // much quicker than a path
        continue;
      }
      pen.beginPath();
      pen.roundRect(box.x, y, box.width - Math.min(1, box.width / 4), ROW - 1, 2);
      pen.fill();
      pen.fillStyle = pen.strokeStyle = resolve("--text");
      if (box === this.current) pen.stroke();
      if (box.width <= 36) continue;
      const widthOf = (/** @type {string} */ label) => pen.measureText(label).width;
      pen.fillText(this.options.names.fit(box.node.name, box.width - 9, widthOf), box.x + 4, y + 14);
    }
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.host.scrollTop) / FlameGraph.ROW)];
    return row?.find((box) => offsetX >= box.x && offsetX < box.x + box.width);
  }

  /**
   * Outlines a box, and shows its tooltip near a point of the window.
   * @param {FlameBox<T> | undefined} box
   * @param {number} x
   * @param {number} y
   */
  point(box, x, y) {
    const { tip } = this;
    if (box !== this.current) {
      this.current = box;
      tip.hidden = !box;
      tip.replaceChildren(...(box ? this.options.tooltip(box.node) : []));
      this.paint();
    }
    if (!box) return;
    const fitsBelow = y + 18 + tip.offsetHeight < innerHeight;
    tip.style.left = `${Math.max(4, Math.min(x + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${fitsBelow ? y + 18 : y - tip.offsetHeight - 18}px`;
  }

  /** @param {FlameBox<T> | undefined} box */
  zoom(box) {
    if (!box) return;
    this.path = [];
    for (let at = /** @type {FlameBox<T> | undefined} */ (box); at; at = at.parent)
      this.path.unshift(at.node);
    this.layOut();
    this.host.scrollTop = (box.depth - 3) * FlameGraph.ROW;
    this.options.onZoom?.(this.path.slice(1));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const from = this.current ?? this.rows[this.path.length - 1][0];
    const row = this.rows[from.depth];
    /** @type {Record<string, () => FlameBox<T> | undefined>} */
    const moves = {
      ArrowUp: () => from.parent,
      ArrowDown: () => this.rows[from.depth + 1]?.find((box) => box.parent === from),
      ArrowLeft: () => row[row.indexOf(from) - 1],
      ArrowRight: () => row[row.indexOf(from) + 1],
      Enter: () => (this.zoom(from), this.rows[from.depth][0]),
      Escape: () => (this.zoom(this.rows[0][0]), this.rows[0][0]),
    };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const box = moves[event.key]() ?? from;
    const { host } = this;
    const y = box.depth * FlameGraph.ROW;
    host.scrollTop = Math.min(y, Math.max(host.scrollTop, y + FlameGraph.ROW - host.clientHeight));
    const corner = host.getBoundingClientRect();
    this.point(box, corner.left + box.x, corner.top + y - host.scrollTop + FlameGraph.ROW / 2);
  }
}

// The box of a flame graph that the mouse, the keys or a finger points at, and its tooltip.
/* exported FlameCursor */
"use strict";

/** @template {FlameNode} T */
class FlameCursor {
  /** @param {FlameGraph<T>} graph */
  constructor(graph) {
    const { host, canvas } = graph;
    this.graph = graph;
    /** @type {FlameBox<T> | undefined} */
    this.box = undefined;
    /** @type {"mouse" | "keys" | "touch"} what moved it last */
    this.device = "mouse";
    this.tip = element("div.tooltip");
    this.tip.hidden = true;
    this.tip.role = "status";
    host.after(this.tip);
    host.tabIndex = 0;
    host.role = "application";
    host.ariaLabel = "Flame graph. Arrow keys move, Enter zooms in and Escape zooms out.";

    let isTouch = false;
    addEventListener("pointerdown", (event) => {
      isTouch = event.pointerType !== "mouse";
      if (![host, this.tip].some((part) => event.composedPath().includes(part))) this.point();
    });
    canvas.onpointermove = (event) => {
      if (event.pointerType !== "mouse") return;
      this.point(this.boxAt(event, 0), "mouse");
      this.moveTip(event.clientX, event.clientY);
    };
    canvas.onpointerleave = () => this.device === "mouse" && this.point();
    canvas.onclick = (event) => {
      // A finger cannot hover, so its first tap only tells about the box.
      const box = this.boxAt(event, isTouch ? 14 : 2);
      if (isTouch && (box !== this.box || this.device !== "touch")) this.point(box, "touch");
      else if (box) this.zoom(box);
    };
    host.onfocus = () => host.matches(":focus-visible") && this.point(this.start, "keys");
    host.onblur = () => this.device === "keys" && this.point();
    host.onkeydown = (event) => this.press(event);
    addEventListener("scroll", () => this.place(), { capture: true });
  }

  get start() {
    return this.box ?? this.graph.rows[this.graph.path.length - 1]?.[0];
  }

  /**
   * @param {MouseEvent} event
   * @param {number} slack how many pixels beside a box still count
   */
  boxAt({ offsetX, offsetY }, slack) {
    const { rows, slivers, host } = this.graph;
    const depth = Math.floor((offsetY + host.scrollTop) / FlameGraph.ROW);
    const marked = slivers.find((box) => box.depth === depth && Math.abs(box.x + 1 - offsetX) <= 2);
    const away = (/** @type {FlameBox<T>} */ { x, width }) =>
      Math.max(x - offsetX, offsetX - x - width);
    const near = rows[depth]?.filter((box) => away(box) <= slack);
    return marked ?? near?.sort((a, b) => away(a) - away(b))[0];
  }

  /**
   * @param {FlameBox<T>} [box]
   * @param {"mouse" | "keys" | "touch"} [device]
   */
  point(box, device = this.device) {
    if (box === this.box && device === this.device) return;
    const { tip, graph } = this;
    this.box = box;
    this.device = device;
    tip.hidden = !box;
    tip.classList.toggle("docked", device !== "mouse");
    tip.replaceChildren(...(box ? graph.options.tooltip(box.node) : []));
    if (box && device === "touch") tip.append(this.buttonsFor(box));
    graph.paint();
    this.place();
  }

  /** @param {FlameBox<T>} box */
  buttonsFor(box) {
    const { onCallers } = this.graph.options;
    const button = (/** @type {string} */ label, /** @type {() => void} */ act) => {
      const made = element("button", label);
      made.onclick = () => {
        this.graph.host.focus({ preventScroll: true });
        this.point();
        act();
      };
      return made;
    };
    return element(
      "div.actions",
      button("Zoom", () => this.zoom(box)),
      onCallers && box.parent && button("Callers", () => onCallers(box.node)),
      button("Close", () => {}),
    );
  }

  /** After a new layout, the keys stay on their box if it is in the zoom, or else go to the zoom. */
  follow() {
    const { graph, box } = this;
    if (!box || this.device !== "keys") return this.point();
    const addressOf = (/** @type {FlameBox<T>} */ each) => graph.addressOf(graph.pathTo(each));
    const address = addressOf(box);
    const twin = graph.rows[box.depth]?.find((each) => addressOf(each) === address);
    const [top] = graph.rows[graph.path.length - 1];
    this.point(twin && twin.depth > top.depth ? twin : top);
  }

  /** Without a mouse, the tooltip is at an edge of the window, where it hides no box nearby. */
  place() {
    const { box, tip, device } = this;
    if (!box || device === "mouse") return;
    const { host } = this.graph;
    const y = host.getBoundingClientRect().top + box.depth * FlameGraph.ROW - host.scrollTop;
    tip.style.cssText = y < innerHeight - tip.offsetHeight - 50 ? "bottom: 8px" : "top: 8px";
  }

  /**
   * @param {number} x
   * @param {number} y in the window
   */
  moveTip(x, y) {
    const { tip } = this;
    tip.style.cssText = "";
    const left = Math.max(4, Math.min(x + 12, innerWidth - tip.offsetWidth - 20));
    const fitsBelow = y + 18 + tip.offsetHeight < innerHeight;
    const top = Math.max(4, fitsBelow ? y + 18 : y - tip.offsetHeight - 18);
    tip.style.cssText = `left: ${left}px; top: ${top}px`;
  }

  /** @param {FlameBox<T>} box */
  zoom(box) {
    this.point();
    this.graph.zoom(box);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { graph, start: from } = this;
    const beside = (/** @type {number} */ step) => {
      const row = graph.rows[from.depth] ?? [];
      return row[row.indexOf(from) + step];
    };
    /** @type {Record<string, () => FlameBox<T> | void>} */
    const actions = {
      ArrowUp: () => from.parent,
      ArrowDown: () => graph.rows[from.depth + 1]?.find((box) => box.parent === from),
      ArrowLeft: () => beside(-1),
      ArrowRight: () => beside(1),
      Home: () => graph.rows[0][0],
      Enter: () => graph.zoom(from),
      Escape: () => urlState.set(FlameGraph.UNZOOMED),
      c: () => from.parent && graph.options.onCallers?.(from.node),
    };
    if (!(event.key in actions) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    this.point(from, "keys");
    const to = actions[event.key]();
    if (to) this.point(to);
    if (!this.box || document.activeElement !== graph.host) return;
    graph.reveal(this.box.depth);
    this.place();
  }
}

// Draws the rows of a flame graph that are in view.
/* exported paintFlame */
"use strict";

/**
 * @template {FlameNode} T
 * @param {FlameGraph<T>} graph
 */
function paintFlame({ canvas, host, rows, slivers, path, matches, cursor, options }) {
  const { ROW, MARK } = FlameGraph;
  const [width, scrolled] = [host.clientWidth, host.scrollTop];
  const height = Math.min(host.clientHeight, (rows.length + 1) * ROW);
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const style = getComputedStyle(host);
  /** @type {Record<string, string>} */
  const known = {};
  const use = (/** @type {string} */ colour) => {
    known[colour] ??= colour.startsWith("--") ? style.getPropertyValue(colour) : colour;
    pen.fillStyle = pen.strokeStyle = known[colour];
  };
  const widthOf = (/** @type {string} */ label) => pen.measureText(label).width;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11.5px ${style.fontFamily}`;
  pen.textRendering = "optimizeSpeed"; // no ligatures: "0x" must not become "0×"

  const isMatch = (/** @type {FlameBox<T>} */ box) => box.parent && matches?.isMatch(box.node);
  const visible = rows.slice(Math.floor(scrolled / ROW), (scrolled + height) / ROW + 1);
  visible.flat().forEach(paintBox);
  if (matches) paintMarks();
  if (cursor.box) {
    use("--text");
    const { x, depth, width: outlined } = cursor.box;
    pen.strokeRect(x + 0.5, depth * ROW - scrolled + 0.5, Math.max(1, outlined - 2), ROW - 2);
  }

  /** @param {FlameBox<T>} box */
  function colourOf(box) {
    if (!matches) return options.colour(box.node);
    if (isMatch(box)) return "--match";
    return box.matched ? "--match-trail" : "--faded";
  }

  /** @param {FlameBox<T>} box */
  function paintBox(box) {
    const y = box.depth * ROW - scrolled;
    const isAboveZoom = box.depth < path.length - 1;
    use(colourOf(box));
    if (box.width < 6) {
      pen.fillRect(box.x, y, box.width * 0.8, ROW - 1); // much quicker than a path
      return;
    }
    pen.globalAlpha = isAboveZoom ? 0.5 : 1;
    pen.beginPath();
    pen.roundRect(box.x, y, box.width - 1, ROW - 1, 2);
    pen.fill();
    pen.globalAlpha = 1;
    if (box.width <= 36) return;
    const room = box.width - 9 - (isAboveZoom ? paintBranch(box, y) : 0);
    use("--text");
    pen.fillText(options.names.fit(box.node.name, room, widthOf), box.x + 4, y + 14);
  }

  /**
   * Tags a row above the zoom from which other calls lead to matches, and returns the tag's width.
   * @param {FlameBox<T>} box
   * @param {number} y
   */
  function paintBranch(box, y) {
    const beside = (box.matched - rows[box.depth + 1][0].matched) / (matches?.root.weight ?? 1);
    if (beside < 1e-12 || rows.slice(0, box.depth + 1).some(([each]) => isMatch(each))) return 0;
    const label = `${percent(beside)} matched in other calls`;
    const size = widthOf(label) + 12;
    use("--match");
    pen.fillRect(width - size - 1, y, size, ROW - 1);
    use("--text");
    pen.fillText(label, width - size + 5, y + 14);
    return size;
  }

  /** Widens the matches that would be too narrow to see, and repeats all along the top edge. */
  function paintMarks() {
    use("--match-mark");
    const boxes = rows.slice(path.length - 1).flatMap((row) => row.filter(isMatch));
    /** @type {number[]} the width of the mark that starts at each pixel of the edge */
    const edge = [];
    for (const box of [...boxes, ...slivers]) {
      const [x, y] = [Math.min(Math.round(box.x), width - MARK), box.depth * ROW - scrolled];
      if (box.width < 2 * MARK && y > -ROW && y < height) pen.fillRect(x, y, MARK, ROW - 1);
      edge[x] = Math.max(edge[x] ?? MARK, box.width - 1);
    }
    edge.forEach((size, x) => pen.fillRect(x, 0, size, MARK));
  }
}

// Tracks over time, on which a range can be dragged. In the address, `range` is what was picked,
// and `span` is the part of the timeline that fills its width.
/* exported Timeline */
"use strict";

class Timeline {
  static MOST_COLUMNS = 360;
  /** With fewer buckets than this in view, zooming in would show nothing new. */
  static WORTH_ZOOMING = 100;

  /**
   * @param {TimeAxis} axis
   * @param {Tracks} source
   */
  constructor(axis, source) {
    this.axis = axis;
    this.source = source;
    this.plot = byId("plot");
    /** @type {Track[]} */
    this.tracks = [];
    /** @type {BucketRange | undefined} */
    this.range = undefined;
    /** @type {number[]} of the columns in view, in buckets */
    this.edges = [];
    this.from = this.to = 0;
    /** @type {PointerEvent | undefined} with which a drag began */
    this.down = undefined;

    const { plot } = this;
    plot.onpointerdown = (event) => {
      if (event.button) return;
      this.down = event;
      plot.setPointerCapture(event.pointerId);
    };
    plot.onpointermove = (event) => {
      if (this.down) this.mark(this.dragged(event));
      this.explain(event);
    };
    plot.onpointerup = (event) => {
      if (this.down) urlState.set({ range: axis.encode(this.dragged(event)) });
      this.endDrag();
    };
    plot.onpointercancel = () => this.endDrag();
    plot.onpointerleave = () => (byId("readout").hidden = true);
    plot.onkeydown = (event) => this.press(event);
    byId("zoom-time").onclick = () => this.zoom();
    new ResizeObserver(() => this.drawTicks()).observe(plot);
  }

  /**
   * @param {View} view
   * @param {BucketRange | undefined} range
   * @param {BucketRange | undefined} span
   */
  show(view, range, span) {
    const { axis } = this;
    const [first, last] = span ?? axis.whole;
    const width = TimeAxis.ROUND.map((seconds) => seconds / axis.step).find(
      (buckets) => Number.isInteger(buckets) && (last - first) / buckets <= Timeline.MOST_COLUMNS,
    );
    this.edges = [first];
    for (let edge = first + 1; edge <= last; edge++)
      if (edge === last || edge % (width ?? 1) === 0) this.edges.push(edge);
    this.from = Math.max(first * axis.step, axis.start);
    this.to = Math.min(last * axis.step, axis.end);
    // A sliver at the end joins the column before it.
    const sliver = this.to / axis.step - this.edges[this.edges.length - 2];
    if (this.edges.length > 3 && sliver < (width ?? 1) / 4) this.edges.splice(-2, 1);
    this.range = range;
    this.tracks = this.source.of(view, this.edges);

    byId("track-names").replaceChildren(
      ...this.tracks.map((track) => {
        const peak = element("span", `peak ${track.format(Tracks.peak(track))}`);
        return element("div", element("b", track.name), peak);
      }),
    );
    byId("tracks").replaceChildren(
      ...this.tracks.map((track) => element("div", Tracks.draw(track, this.place))),
    );
    this.drawGaps();
    this.drawTicks();
    this.mark(range);
    byId("zoom-time").hidden = !range || last - first < Timeline.WORTH_ZOOMING;
    byId("drag-hint").hidden = Boolean(range ?? span);
  }

  /**
   * How far across the plot a time is, from 0 to 100.
   * @param {number} time
   */
  place = (time) => 100 * Math.max(0, Math.min(1, (time - this.from) / (this.to - this.from)));

  /**
   * @param {HTMLElement} box
   * @param {number[]} times
   */
  stretch(box, [from, to]) {
    box.style.left = `${this.place(from)}%`;
    box.style.right = `${100 - this.place(to)}%`;
    return box;
  }

  drawGaps() {
    const seen = this.axis.gaps.filter(([from, to]) => this.place(to) - this.place(from) > 0.1);
    byId("gaps").replaceChildren(
      ...seen.map((gap) => this.stretch(element("div", element("span", "not recorded")), gap)),
    );
  }

  drawTicks() {
    const width = this.plot.clientWidth;
    if (!width || !this.edges.length) return;
    const ticks = this.axis.ticks(this.from, this.to, Math.max(3, width / 110));
    const hasRoom = (/** @type {{time: number, label: string}} */ { time, label }) =>
      width * (1 - this.place(time) / 100) > 7 * label.length + 4;
    byId("axis").replaceChildren(
      ...ticks.filter(hasRoom).map(({ time, label }) => {
        const tick = element("span", label);
        tick.style.left = `${this.place(time)}%`;
        return tick;
      }),
    );
  }

  /** @param {BucketRange | undefined} range */
  mark(range) {
    const times = range?.map((bucket) => bucket * this.axis.step);
    byId("brush").hidden = !times;
    if (times) this.stretch(byId("brush"), times);
  }

  /** @param {PointerEvent} event */
  timeAt({ clientX }) {
    const { left, width } = this.plot.getBoundingClientRect();
    return this.from + ((clientX - left) / width) * (this.to - this.from);
  }

  /**
   * The columns from one event's to another's.
   * @param {...PointerEvent} events
   * @returns {BucketRange}
   */
  columnsAt(...events) {
    const buckets = events.map((event) => this.timeAt(event) / this.axis.step);
    const { edges } = this;
    const first = edges.slice(0, -1).findLast((edge) => edge <= Math.min(...buckets));
    const last = edges.slice(1).find((edge) => edge > Math.max(...buckets));
    return [first ?? edges[0], last ?? edges[edges.length - 1]];
  }

  /**
   * A click is no drag, and gives no range.
   * @param {PointerEvent} event
   */
  dragged(event) {
    const { down } = this;
    if (!down || Math.abs(event.clientX - down.clientX) < 4) return undefined;
    return this.columnsAt(down, event);
  }

  endDrag() {
    this.down = undefined;
    byId("readout").hidden = true;
    this.mark(this.range);
  }

  /**
   * Tells the range that is being dragged, or else what lies under the pointer.
   * @param {PointerEvent} event
   */
  explain(event) {
    const { axis } = this;
    const [time, dragged, tip] = [this.timeAt(event), this.dragged(event), byId("readout")];
    const gap = dragged ? undefined : axis.gaps.find(([from, to]) => from <= time && time < to);
    const [from, to] = gap ?? (dragged ?? this.columnsAt(event)).map((edge) => edge * axis.step);
    tip.replaceChildren(element("b", axis.describe(from, to)));
    if (gap) tip.append(element("div", "Nothing was recorded."));
    else if (!dragged) tip.append(...Tracks.read(this.tracks, time));
    tip.hidden = false;
    const left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20);
    tip.style.left = `${Math.max(4, left)}px`;
    tip.style.top = `${this.plot.getBoundingClientRect().bottom + 4}px`;
  }

  zoom() {
    if (this.range) urlState.set({ span: this.axis.encode(this.range), range: "" });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { edges, range } = this;
    if (event.altKey || event.metaKey) return;
    if (event.key === "Escape") urlState.set(range ? { range: "" } : { span: "" });
    if (event.key === "Enter") this.zoom();
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!move) return;
    event.preventDefault();
    let columns = move > 0 ? [0, 1] : [edges.length - 2, edges.length - 1];
    if (range) {
      const [from, to] = range.map((bucket) => edges.findIndex((edge) => edge >= bucket));
      columns = [event.shiftKey ? from : from + move, to + move];
    }
    const moved = columns.map((column) => edges[column]);
    if (moved[0] < moved[1]) urlState.set({ range: this.axis.encode(moved) }, "move the range");
  }
}

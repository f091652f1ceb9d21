// Tracks of samples, throttling and memory over time, on which a range can be dragged.
/* exported Timeline */
"use strict";

const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

class Timeline {
  /** @typedef {{from: number, to: number, base?: number, value: number, colour: string}} Bar */

  /**
   * @param {any} data the page's
   * @param {number} step seconds in a bucket
   * @param {number} bucketsUsed
   * @param {(range?: number[]) => void} onRange gets buckets: the first, and the first left out
   */
  constructor(data, step, bucketsUsed, onRange) {
    this.data = data;
    this.step = step;
    /** @type {number[][]} */
    const spans = data.spans;
    this.start = Math.min(...spans.map(([from]) => from));
    this.end = Math.max(...spans.map(([, to]) => to), (bucketsUsed - 1) * step);
    this.first = Math.floor(this.start / step);
    this.last = Math.max(Math.ceil(this.end / step), bucketsUsed);
    /** @type {number[] | undefined} */
    this.range = undefined;

    const plot = byId("plot");
    const bucketAt = (/** @type {PointerEvent} */ event) => {
      const { left, width } = plot.getBoundingClientRect();
      const time = this.start + ((event.clientX - left) / width) * (this.end - this.start);
      return Math.max(this.first, Math.min(this.last - 1, Math.floor(time / step)));
    };
    plot.onpointerdown = (down) => {
      const rangeTo = (/** @type {PointerEvent} */ event) => {
        const ends = [bucketAt(down), bucketAt(event)];
        const isClick = Math.abs(event.clientX - down.clientX) < 4;
        return isClick ? undefined : [Math.min(...ends), Math.max(...ends) + 1];
      };
      plot.setPointerCapture(down.pointerId);
      plot.onpointermove = (event) => this.mark(rangeTo(event));
      plot.onpointerup = plot.onpointercancel = (event) => {
        plot.onpointermove = plot.onpointerup = plot.onpointercancel = null;
        onRange(event.type === "pointerup" ? rangeTo(event) : this.range);
      };
    };
    plot.onkeydown = (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (event.key === "Escape") onRange();
      if (!move) return;
      event.preventDefault();
      const [from, to] = this.range ?? [this.first - move, this.first + 1 - move];
      const range = [event.shiftKey && this.range ? from : from + move, to + move];
      if (range[0] >= this.first && range[0] < range[1] && range[1] <= this.last) onRange(range);
    };

    const span = this.end - this.start;
    const power = 10 ** Math.floor(Math.log10(span / 6));
    const tick = power * ([1, 2, 5].find((each) => span / (each * power) <= 7) ?? 10);
    for (let at = Math.ceil(this.start / tick); at * tick < this.end - span / 14; at++) {
      const label = element("span", `${Number((at * tick).toPrecision(9))} s`);
      label.style.left = `${this.place(at * tick)}%`;
      byId("axis").append(label);
    }
  }

  /** @param {number} time */
  place(time) {
    return 100 * Math.max(0, Math.min(1, (time - this.start) / (this.end - this.start)));
  }

  /**
   * How much of these buckets the profile covers, in seconds.
   * @param {number[]} range
   */
  covered([from, to]) {
    let [sum, reached] = [0, from * this.step];
    for (const span of [...this.data.spans].sort((a, b) => a[0] - b[0])) {
      const end = Math.min(span[1], to * this.step);
      sum += Math.max(0, end - Math.max(span[0], reached));
      reached = Math.max(reached, end);
    }
    return sum;
  }

  /** @param {number[] | undefined} range */
  mark(range) {
    const brush = byId("brush");
    brush.hidden = !range;
    if (!range) return;
    brush.style.left = `${this.place(range[0] * this.step)}%`;
    brush.style.right = `${100 - this.place(range[1] * this.step)}%`;
  }

  /**
   * @param {string} name
   * @param {Bar[]} bars
   * @param {(peak: number) => string} describe
   * @param {number} [least] the top of the scale, unless a bar is higher
   */
  track(name, bars, describe, least = 0) {
    const peak = Math.max(0, ...bars.map((bar) => (bar.base ?? 0) + bar.value));
    const scale = 100 / (Math.max(peak, least) || 1);
    const boxes = bars.map(({ from, to, base = 0, value, colour }) => {
      const box = element("i");
      box.style.inset = `${100 - (base + value) * scale}% ${100 - this.place(to)}% ${base * scale}% ${this.place(from)}%`;
      box.style.background = `var(${colour})`;
      return box;
    });
    byId("track-names").append(element("div", element("b", name), element("span", describe(peak))));
    byId("tracks").append(element("div", ...boxes));
  }

  /**
   * @param {string} colour
   * @param {(now: any, before: any) => number} measure NaN where a counter was not read
   * @returns {Bar[]}
   */
  counterBars(colour, measure) {
    /** @type {any[]} */
    const rows = this.data.counters;
    return rows
      .slice(1)
      .map((row, at) => ({
        from: rows[at].time,
        to: row.time,
        value: measure(row, rows[at]),
        colour,
      }))
      .filter((bar) => Number.isFinite(bar.value) && bar.to > this.start && bar.from < this.end);
  }

  /**
   * @param {View} view
   * @param {number[] | undefined} range
   */
  show(view, range) {
    this.range = range;
    this.mark(range);
    byId("track-names").replaceChildren();
    byId("tracks").replaceChildren();
    const { kind, unit, event } = this.data;
    const isCpuTime = kind.rate_unit === "cores";
    const cores = (/** @type {number} */ peak) => `peak ${peak.toFixed(2)} cores`;
    const threads = (/** @type {number} */ peak) => `peak ${peak.toFixed(2)} threads`;

    const sampled = view.buckets.flatMap((weights, bucket) => {
      // A sliver of a bucket holds too few samples to give a rate.
      const seconds = Math.max(this.covered([bucket, bucket + 1]), this.step / 2);
      let top = 0;
      return weights.flatMap((weight, activity) => {
        const [base, value] = [top, weight / seconds / (unit === "nanoseconds" ? 1e9 : 1)];
        const [from, to] = [bucket * this.step, (bucket + 1) * this.step];
        top += value;
        return value ? [{ from, to, base, value, colour: `--activity-${activity}` }] : [];
      });
    });
    if (isCpuTime) this.track("CPU", sampled, cores);
    else if (kind.is_interval)
      this.track(kind.noun === "waits" ? "Blocked time" : "Threads", sampled, threads);
    else if (unit === "bytes") this.track("Allocated", sampled, (peak) => `peak ${bytes(peak)}/s`);
    else this.track(event ?? "Events", sampled, (peak) => `peak ${rounded.format(peak)}/s`);

    const cpu = this.counterBars("--counter", (a, b) => (a.cpu - b.cpu) / (a.time - b.time));
    if (cpu.length && !isCpuTime) this.track("CPU", cpu, cores);
    const throttled = this.counterBars(
      "--bad",
      (a, b) => (a.throttled - b.throttled) / (a.periods - b.periods),
    );
    if (throttled.length) this.track("Throttled", throttled, (peak) => `peak ${percent(peak)}`, 1);
    const rss = this.counterBars("--counter", (row) => row.rss);
    if (rss.length) this.track("RSS", rss, (peak) => `peak ${bytes(peak)}`);
  }
}

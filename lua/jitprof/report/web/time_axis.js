// The time that a profile covers, and how it is written. Times are seconds from the first bucket.
/* exported TimeAxis */
"use strict";

/** @typedef {number[]} BucketRange the first bucket, and the first that is left out */

class TimeAxis {
  static DAY = 86400;
  /** Round lengths of time, in seconds. */
  static ROUND = [
    ...[0.125, 0.25, 0.5, 1, 2, 5, 10, 15, 30],
    ...[1, 2, 5, 10, 15, 30].map((minutes) => 60 * minutes),
    ...[1, 2, 3, 6, 12].map((hours) => 3600 * hours),
    ...Array.from({ length: 16 }, (_, power) => TimeAxis.DAY * 2 ** power),
  ];

  /**
   * @param {{zero: number, zone?: string, spans: number[][]}} timeline see page_timeline.lua
   * @param {Profile} profile
   */
  constructor({ zero, zone, spans }, { step, bucketCount }) {
    this.zero = zero;
    this.zone = zone;
    this.step = step;
    /** @type {number[][]} in order, and apart from each other */
    this.spans = [];
    for (const [from, to] of [...spans].sort((a, b) => a[0] - b[0])) {
      const last = this.spans.at(-1);
      if (last && from <= last[1]) last[1] = Math.max(last[1], to);
      else this.spans.push([from, to]);
    }
    this.start = this.spans[0]?.[0] ?? 0;
    this.end = Math.max(this.spans.at(-1)?.[1] ?? 0, (bucketCount - 1) * step);
    /** @type {BucketRange} */
    this.whole = step
      ? [Math.floor(this.start / step), Math.max(Math.ceil(this.end / step), bucketCount)]
      : [0, 1];
  }

  /**
   * How many of the seconds between two times were recorded.
   * @param {number} from
   * @param {number} to
   */
  covered(from, to) {
    let sum = 0;
    for (const span of this.spans)
      sum += Math.max(0, Math.min(span[1], to) - Math.max(span[0], from));
    return sum;
  }

  get gaps() {
    return this.spans.slice(1).map(([from], at) => [this.spans[at][1], from]);
  }

  /**
   * @param {string} text from the address, such as "1.5-3"
   * @returns {BucketRange | undefined}
   */
  parse(text) {
    const [from, to] = text.split("-").map((time) => Math.round(Number(time) / this.step));
    const range = [Math.max(from, this.whole[0]), Math.min(to, this.whole[1])];
    return this.step && range[0] < range[1] ? range : undefined;
  }

  /** @param {BucketRange | undefined} range */
  encode(range) {
    return range?.map((bucket) => bucket * this.step).join("-") ?? "";
  }

  /**
   * The day and the time of day, with as many decimals as it has.
   * @param {number} time
   */
  clock(time) {
    const written = new Date(Math.round(1000 * (this.zero + time))).toISOString();
    return written.replace(/\.?0*Z$/, "").split("T");
  }

  /**
   * Such as "2 to 4.5 s", or "03:00:00 to 03:05:00 CET".
   * @param {number} from
   * @param {number} to
   */
  describe(from, to) {
    if (!this.zone) return `${this.seconds(from)} to ${this.seconds(to)} s`;
    const [first, last] = [this.clock(from), this.clock(to)];
    if (this.clock(this.start)[0] === this.clock(this.end)[0]) first.shift();
    if (first.length === 1 || first[0] === last[0]) last.shift();
    return `${first.join(" ")} to ${last.join(" ")} ${this.zone}`;
  }

  /** @param {number} time */
  seconds(time) {
    return Number((this.zero + time).toFixed(3));
  }

  /**
   * Round times between two others, with their labels. Midnight has its date.
   * @param {number} from
   * @param {number} to
   * @param {number} most
   */
  ticks(from, to, most) {
    const apart = TimeAxis.ROUND.find((length) => (to - from) / length <= most) ?? to - from;
    const ticks = [];
    for (let at = Math.ceil((this.zero + from) / apart); at * apart - this.zero < to; at++) {
      const time = at * apart - this.zero;
      const [day, clock] = this.clock(time);
      let label = apart < 60 ? clock : clock.slice(0, 5);
      if (!this.zone) label = `${this.seconds(time)} s`;
      else if (clock === "00:00:00") label = day;
      ticks.push({ time, label });
    }
    return ticks;
  }
}

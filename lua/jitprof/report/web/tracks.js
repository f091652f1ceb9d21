// What the timeline shows: the rate of the samples, and the counters that were read beside them.
/* exported Tracks */
"use strict";

/**
 * @typedef {{from: number, to: number, values: number[]}} Bar its values are stacked
 * @typedef {object} Track
 * @property {string} name
 * @property {{label: string, colour: string}[]} layers one for each of a bar's values
 * @property {Bar[]} bars
 * @property {(value: number) => string} format
 * @property {number} [least] the top of its scale, unless a bar is higher
 */

class Tracks {
  /**
   * @param {any[]} readings of the counters
   * @param {TimeAxis} axis
   * @param {Units} units
   */
  constructor(readings, axis, units) {
    this.axis = axis;
    this.units = units;
    /** @type {(name: string, colour: string, format: Track["format"], measure: (now: any, before: any) => number) => Track} */
    const track = (name, colour, format, measure) => {
      const bars = readings.slice(1).map((now, at) => {
        return { from: readings[at].time, to: now.time, values: [measure(now, readings[at])] };
      });
      const layers = [{ label: name, colour }];
      return { name, layers, format, bars: bars.filter(({ values }) => isFinite(values[0])) };
    };
    const cores = (/** @type {number} */ value) => `${value.toFixed(2)} cores`;
    const cpu = track("CPU", "--counter", cores, (now, before) => {
      return (now.cpu - before.cpu) / axis.covered(before.time, now.time);
    });
    // The last reading may follow the one before too closely to give a rate.
    cpu.bars = cpu.bars.filter(({ from, to }) => to - from >= 0.05);
    const throttled = track("Throttled", "--bad", percent, (now, before) => {
      return (now.throttled - before.throttled) / (now.periods - before.periods);
    });
    /** @type {Track[]} */
    this.counters = [
      ...(units.isCpuTime ? [] : [cpu]),
      { ...throttled, least: 1 },
      track("RSS", "--counter", bytes, (now) => now.rss),
    ].filter(({ bars }) => bars.length);
  }

  /**
   * @param {View} view
   * @param {number[]} edges of the columns, in buckets
   * @returns {Track[]}
   */
  of(view, edges) {
    const { axis, units } = this;
    const { parts } = view.profile;
    const bars = edges.slice(1).map((end, at) => {
      const [from, to] = [edges[at] * axis.step, end * axis.step];
      // A sliver of time holds too few samples to give a rate.
      const seconds = Math.max(axis.covered(from, to), Math.min((to - from) / 2, 1));
      const values = parts.map(() => 0);
      for (let cell = edges[at] * parts.length; cell < end * parts.length; cell++)
        values[cell % parts.length] += (view.buckets[cell] ?? 0) / seconds;
      return { from, to, values };
    });
    const [from, to] = [bars[0].from, bars[bars.length - 1].to];
    const counters = this.counters.map((track) => {
      return { ...track, bars: track.bars.filter((bar) => bar.to > from && bar.from < to) };
    });
    return [{ name: units.title, layers: parts, bars, format: units.rate }, ...counters];
  }

  /** @param {number[]} values */
  static sum(values) {
    return values.reduce((sum, value) => sum + value, 0);
  }

  /** @param {Track} track */
  static peak({ bars }) {
    return Math.max(0, ...bars.map(({ values }) => Tracks.sum(values)));
  }

  /**
   * One shape for each layer, however many bars there are.
   * @param {Track} track
   * @param {(time: number) => number} place from 0 to 100
   */
  static draw(track, place) {
    const make = (/** @type {string} */ tag) =>
      document.createElementNS("http://www.w3.org/2000/svg", tag);
    const scale = 100 / (Math.max(Tracks.peak(track), track.least ?? 0) || 1);
    const outlines = track.layers.map(() => "");
    for (const { from, to, values } of track.bars) {
      let y = 100;
      values.forEach((value, layer) => {
        if (value > 0)
          outlines[layer] += `M${place(from)} ${y}H${place(to)}V${(y -= value * scale)}H${place(from)}Z`;
      });
    }
    const picture = make("svg");
    picture.setAttribute("viewBox", "0 0 100 100");
    picture.setAttribute("preserveAspectRatio", "none");
    track.layers.forEach(({ colour }, layer) => {
      const shape = picture.appendChild(make("path"));
      shape.setAttribute("d", outlines[layer]);
      shape.style.fill = `var(${colour})`;
    });
    return picture;
  }

  /**
   * What the tracks read at a time, for a tooltip.
   * @param {Track[]} tracks
   * @param {number} time
   */
  static read(tracks, time) {
    return tracks.flatMap(({ name, layers, bars, format }) => {
      const values = bars.find(({ from, to }) => from <= time && time < to)?.values;
      if (!values) return [];
      const keys = layers.flatMap(({ label, colour }, at) =>
        values[at] && layers.length > 1
          ? [element("div", legendKey(colour, label, format(values[at])))]
          : [],
      );
      return [element("div", `${name} `, element("b", format(Tracks.sum(values)))), ...keys];
    });
  }
}

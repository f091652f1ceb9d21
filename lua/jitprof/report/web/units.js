// How the weights of a kind of profile are written.
/* exported Units */
"use strict";

class Units {
  /** @param {any} data the page's */
  constructor({ kind, unit, event }) {
    this.kind = kind;
    this.unit = unit;
    /** @type {string} follows an amount, as in "2 s of CPU" */
    this.measure = kind.measure ?? event ?? unit;
    this.isCpuTime = kind.rate_unit === "cores";
  }

  /** @param {number} weight */
  amount = (weight) => {
    if (this.unit === "nanoseconds") return duration(weight / 1e9);
    return this.unit === "bytes" ? bytes(weight) : integer(weight);
  };

  /** @param {number} weight */
  describe = (weight) => `${this.amount(weight)} ${this.measure}`;

  /** @param {number} weight in each second that passes */
  rate = (weight) => {
    if (this.unit !== "nanoseconds") {
      const isSmall = this.unit !== "bytes" && weight < 100;
      return `${isSmall ? Number(weight.toPrecision(2)) : this.amount(weight)}/s`;
    }
    const figure = weight > 0 && weight < 5e6 ? "<0.01" : (weight / 1e9).toFixed(2);
    return `${figure} ${this.kind.rate_unit}`;
  };

  /** What the samples' track of the timeline is called. */
  get title() {
    if (this.isCpuTime) return "CPU";
    if (this.kind.is_interval) return this.kind.noun === "waits" ? "Waiting" : "Wall clock";
    return this.unit === "bytes" ? "Allocated" : this.measure;
  }
}

// The card above the flame graph: which samples the address selects, and what they add up to.
/* exported SelectionCard */
"use strict";

class SelectionCard {
  /** The keys of the address on which the view depends. */
  static KEYS = ["range", "span", "thread", "process", "only", "idle", "own"];

  /**
   * @param {any} data the page's
   * @param {Profile} profile
   * @param {Units} units
   * @param {Choice} choice
   */
  constructor(data, profile, units, choice) {
    this.choice = choice;
    this.data = data;
    this.profile = profile;
    this.units = units;
    this.axis = new TimeAxis(data.timeline, profile);
    this.breakdown = new Breakdown(profile, units);
    const [first, last] = this.axis.whole;
    this.timeline =
      last - first > 1
        ? new Timeline(this.axis, new Tracks(data.timeline.counters, this.axis, units))
        : undefined;
    byId("timeline").hidden = byId("drag-hint").hidden = !this.timeline;
    /** @type {{key: string, view: View} | undefined} */
    this.drawn = undefined;
  }

  /** Draws the card, and gives the same view for as long as the selection stays the same. */
  show() {
    const key = JSON.stringify(SelectionCard.KEYS.map(urlState.get));
    if (this.drawn?.key !== key) this.drawn = { key, view: this.draw() };
    return this.drawn.view;
  }

  draw() {
    const { axis, choice, data, profile, units } = this;
    const [range, span] = [axis.parse(urlState.get("range")), axis.parse(urlState.get("span"))];
    const view = Breakdown.viewOf(profile, {
      range: range ?? span,
      threads: choice.threads(),
      isOwnOnly: Boolean(urlState.get("own")),
    });

    const [from, to] = (range ?? span ?? []).map((bucket) => bucket * axis.step);
    const seconds = (range ?? span) ? axis.covered(from, to) : data.seconds;
    const noun = view.count === 1 ? data.kind.noun.slice(0, -1) : data.kind.noun;
    const figures = [`${integer(view.count)} ${noun}`, units.describe(view.weight)];
    if (seconds) figures.push(units.rate(view.weight / seconds));
    byId("selected").textContent = figures.join(" · ");

    const times = (/** @type {BucketRange} */ [first, last]) =>
      axis.describe(first * axis.step, last * axis.step);
    byId("filters").replaceChildren(
      data.filter ? element("span.chip", `Only ${data.filter}`) : "",
      span ? SelectionCard.chip(times(span), "span") : "",
      range ? SelectionCard.chip(times(range), "range") : "",
      ...choice.labels().map(([key, label]) => SelectionCard.chip(label, key)),
    );
    this.breakdown.show(view);
    this.timeline?.show(view, range, span);
    return view;
  }

  /**
   * @param {string} label
   * @param {string} key of the address, which a click clears
   */
  static chip(label, key) {
    const button = element("button.plain", `${label} ×`);
    button.id = `clear-${key}`;
    button.onclick = () => urlState.set({ [key]: "" });
    return element("span.chip", button);
  }
}

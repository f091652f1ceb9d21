// What the selected samples were spent on: activities, classes of wait, locks or allocated classes.
// In the address, `only` keeps one of them, and `idle` brings back the time of idle threads.
/* exported Breakdown */
"use strict";

class Breakdown {
  static COLOURS = [4, 5, 0, 2, 3, 1].map((number) => `--activity-${number}`);

  /**
   * @param {Profile} profile
   * @param {Units} units
   */
  constructor(profile, units) {
    this.units = units;
    if (units.kind.mark) Breakdown.splitByMarker(profile, units.kind.mark);
    // The keys are one tab stop.
    byId("activities").onkeydown = ({ key, target }) => {
      const { previousElementSibling, nextElementSibling } = /** @type {Element} */ (target);
      const next = { ArrowLeft: previousElementSibling, ArrowRight: nextElementSibling }[key];
      if (next instanceof HTMLElement) next.focus();
    };
  }

  /**
   * Makes the heaviest locks or allocated classes the profile's parts, if its stacks name any.
   * @param {Profile} profile
   * @param {string} mark with which their markers begin
   */
  static splitByMarker(profile, mark) {
    const { cells, functions, frames, frame, caller, fn } = profile;
    const weights = functions.map(() => 0);
    const markers = Int32Array.from(cells.stack, (leaf) => {
      for (let id = leaf; id && frames[frame[id]].kind === "marker"; id = caller[id])
        if (functions[fn[id]].name.startsWith(mark)) return fn[id];
      return -1;
    });
    markers.forEach((marker, cell) => marker >= 0 && (weights[marker] += cells.weight[cell]));
    const heaviest = [...weights.keys()]
      .filter((marker) => weights[marker])
      .sort((a, b) => weights[b] - weights[a])
      .slice(0, Breakdown.COLOURS.length);
    if (!heaviest.length) return;
    profile.parts = heaviest.map((marker, at) => {
      const { name } = functions[marker];
      return { name, label: name.slice(mark.length, -1), colour: Breakdown.COLOURS[at] };
    });
    profile.parts.push({ name: "others", label: "Others", colour: "--no-activity" });
    markers.forEach((marker, cell) => {
      cells.part[cell] = heaviest.includes(marker) ? heaviest.indexOf(marker) : heaviest.length;
    });
  }

  /**
   * As in the terminal, idle time is set aside unless it is asked for or there is nothing else.
   * @param {Profile} profile
   * @param {ViewSelection} selection
   */
  static viewOf(profile, selection) {
    const only = profile.parts.find(({ name }) => name === urlState.get("only"));
    if (only || urlState.get("idle")) {
      const parts = profile.parts.map((part) => !only || part === only);
      return new View(profile, { ...selection, parts });
    }
    const parts = profile.parts.map(({ name }) => name !== "idle");
    const view = new View(profile, { ...selection, parts });
    return view.weight || !Tracks.sum(view.parts) ? view : new View(profile, selection);
  }

  /** @param {View} view */
  show(view) {
    const isOnly = (/** @type {string} */ name) => name === urlState.get("only");
    const all = view.profile.parts
      .map((part, at) => ({ ...part, weight: view.parts[at] }))
      .filter(({ name, weight }) => weight || isOnly(name));
    const idle = all.length > 1 ? all.find(({ name }) => name === "idle") : undefined;
    const shown = all.filter((part) => part !== idle || urlState.get("idle"));
    const whole = Tracks.sum(shown.map(({ weight }) => weight));
    const hasOnly = all.some(({ name }) => isOnly(name));

    const keys = shown.map(({ name, label, colour, weight }) => {
      const key = element("button.plain", legendKey(colour, label, percent(weight / whole)));
      key.id = `part-${name.replaceAll(" ", "-")}`;
      key.title = `${this.units.describe(weight)}. Click to see only this, or all again.`;
      key.ariaPressed = `${isOnly(name)}`;
      key.classList.toggle("passed-over", hasOnly && !isOnly(name));
      key.onclick = () => urlState.set({ only: isOnly(name) ? "" : name });
      return key;
    });
    if (idle) keys.push(this.idleSwitch(idle.weight));
    keys.forEach((key, at) => (key.tabIndex = at ? -1 : 0));
    byId("activities").replaceChildren(...keys);
    byId("activity-bar").replaceChildren(
      ...shown.map(({ name, colour, weight }) => {
        const part = element(hasOnly && !isOnly(name) ? "i.passed-over" : "i");
        part.style.cssText = `flex: ${weight / whole || 0}; background: var(${colour})`;
        return part;
      }),
    );
  }

  /** @param {number} weight */
  idleSwitch(weight) {
    const isShown = Boolean(urlState.get("idle"));
    const label = isShown ? "Set idle time aside" : `Show ${this.units.amount(weight)} idle`;
    const button = element("button.plain", label);
    button.id = "idle";
    button.title = "Time in which threads had nothing to do";
    button.onclick = () => urlState.set({ idle: isShown ? "" : "1", only: "" });
    return button;
  }
}

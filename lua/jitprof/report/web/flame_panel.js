// The report's flame graph, with its legend and controls.
/* exported FlamePanel */
"use strict";

class FlamePanel {
  /** @type {Record<string, string>} */
  static KINDS = {
    jit: "Compiled",
    inlined: "Inlined",
    interpreted: "Interpreted",
    native: "Native",
    kernel: "Kernel",
    stub: "Stub",
    unknown: "Unknown",
    marker: "Marker",
  };

  /**
   * @param {Profile} profile
   * @param {Names} names
   * @param {(weight: number) => string} describeWeight
   */
  constructor(profile, names, describeWeight) {
    this.names = names;
    this.describeWeight = describeWeight;
    /** @type {boolean[] | undefined} */
    this.matches = undefined;
    /** @type {FlameGraph<CallNode>} */
    this.graph = new FlameGraph(byId("flame"), {
      names,
      colour: (/** @type {CallNode} */ node) => {
        if (this.matches) return this.matches[node.fn] ? "--match" : "--faded";
        return node.fn < 0 ? "--faded" : `--${node.kind}`;
      },
      tooltip: (node) => this.describe(node),
      onZoom: (path) => urlState.set({ zoom: path.map((node) => node.fn).join(".") }),
    });
    const kinds = new Set(profile.frames.map((frame) => frame.kind));
    for (const [kind, name] of Object.entries(FlamePanel.KINDS)) {
      if (kinds.has(kind)) byId("legend").append(legendKey(`--${kind}`, name));
    }
    byId("invert").onclick = () =>
      urlState.set({ inverted: urlState.get("inverted") ? "" : "1", zoom: "" });
    byId("unzoom").onclick = () => urlState.set({ zoom: "" });
  }

  /** @param {CallNode} node */
  describe({ view, fn, name, weight, kinds, stacks }) {
    const included = view.included(stacks).map((each) => this.names.label(each));
    const more = included.length > 6 ? ` and ${included.length - 6} more` : "";
    return [
      element("b", name),
      element("div.quiet", view.profile.functions[fn]?.module),
      element("div", `${percent(weight / view.weight)} · ${this.describeWeight(weight)}`),
      ...Object.entries(kinds).map(([kind, part]) =>
        legendKey(`--${kind}`, FlamePanel.KINDS[kind], percent(part / weight)),
      ),
      element(
        "div.quiet",
        included[0] && `May include inlined code: ${included.slice(0, 6).join(", ")}${more}`,
      ),
    ];
  }

  /**
   * @param {View} view
   * @param {boolean[] | undefined} matches for each function
   */
  show(view, matches) {
    this.matches = matches;
    const isInverted = Boolean(urlState.get("inverted"));
    const path = [view.tree(isInverted)];
    for (const fn of urlState.get("zoom").split(".")) {
      const child = path[path.length - 1].children.find((node) => `${node.fn}` === fn);
      if (!child) break;
      path.push(child);
    }
    byId("invert").ariaPressed = `${isInverted}`;
    byId("unzoom").hidden = path.length === 1;
    this.graph.show(path[0], path.slice(1));
  }
}

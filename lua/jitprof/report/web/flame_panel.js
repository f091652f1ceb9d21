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
    const own = new Set(profile.frames.filter(({ isOwn }) => isOwn).map(({ fn }) => fn));
    own.add(profile.functions.length - 1); // the one for samples that have no such frame
    this.isShown = (/** @type {number} */ fn) => !urlState.get("own") || own.has(fn);
    /**
     * @type {{view: View, key: string, whole: CallTree, shown: CallTree, within: number[]}
     *   | undefined}
     */
    this.trees = undefined;
    /** @type {FlameGraph<CallNode>} */
    this.graph = new FlameGraph(byId("flame"), {
      names,
      id: (/** @type {CallNode} */ node) => node.fn,
      colour: (node) => (node.fn < 0 ? "--faded" : `--${node.kind}`),
      tooltip: (node) => this.describe(node),
      onCallers: (node) => urlState.set({ tab: "methods", method: `${node.fn}` }),
    });
    const kinds = new Set(profile.frames.slice(0, -1).map((frame) => frame.kind));
    this.legend = Object.entries(FlamePanel.KINDS)
      .filter(([kind]) => kinds.has(kind))
      .map(([kind, name]) => legendKey(`--${kind}`, name));
    byId("invert").onclick = () => {
      const inverted = urlState.get("inverted") ? "" : "1";
      urlState.set({ inverted, zoom: urlState.get("within"), within: urlState.get("zoom") });
    };
    onKey("i", () => byId("flame-panel").hidden || byId("invert").click());
    byId("unzoom").onclick = () => {
      this.graph.host.focus({ preventScroll: true });
      urlState.set(FlameGraph.UNZOOMED);
    };
  }

  /** @param {CallNode} node */
  describe({ view, fn, name, weight, kinds, stacks }) {
    const share = (/** @type {number | undefined} */ whole) => percent(weight / (whole ?? 0));
    const { top } = this.graph;
    const all = this.trees?.view.weight;
    const isInZoom = weight < top.weight && top.weight !== all;
    const included = [...new Set(view.included(stacks).map((each) => this.names.label(each)))];
    const more = included.length > 6 ? ` and ${included.length - 6} more` : "";
    return [
      element("b", name),
      element("div.quiet", view.profile.functions[fn]?.module),
      element(
        "div",
        `${share(all)} · ${this.describeWeight(weight)}`,
        isInZoom && element("span.quiet", ` · ${share(top.weight)} of the zoom`),
      ),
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
   * The tree of the whole view, and the one to show. They are kept, as they grow only when read.
   * @param {View} view
   */
  treesOf(view) {
    const isInverted = Boolean(urlState.get("inverted"));
    const key = `${isInverted} ${urlState.get("within")}`;
    if (this.trees?.view === view && this.trees.key === key) return this.trees;
    const whole = new CallTree(view, isInverted);
    const other = new CallTree(view, !isInverted);
    const within = other.locate(FlameGraph.idsIn("within"), this.isShown);
    const shown = within.length ? other.turnAt(within) : whole;
    const labels = within.map((fn) => this.names.label(view.profile.functions[fn].name));
    if (labels.length && isInverted) shown.root.name = `all in ${labels.at(-1)}`;
    else if (labels.length) shown.root.name = `all that ends in ${labels.reverse().join(" → ")}`;
    return (this.trees = { view, key, whole, shown, within });
  }

  /**
   * Says so if a path of the address could not be followed to its last function.
   * @param {View} view
   * @param {string} key
   * @param {number[]} found
   */
  describeLoss(view, key, found) {
    const fn = FlameGraph.idsIn(key).at(-1) ?? -1;
    const name = view.profile.functions[fn]?.name;
    if (!name || fn === found.at(-1)) return "";
    const why = this.isShown(fn) ? "has no samples here" : "is not the application's own";
    return `The zoom was on ${this.names.label(name)}, which ${why}. `;
  }

  /**
   * @param {View} view
   * @param {boolean[] | undefined} matches for each function
   */
  show(view, matches) {
    const { whole, shown, within } = this.treesOf(view);
    const zoom = shown.locate(FlameGraph.idsIn("zoom"), this.isShown);
    const note = this.describeLoss(view, "within", within) + this.describeLoss(view, "zoom", zoom);
    byId("zoom-note").textContent = view.weight ? note : "No samples are selected.";
    byId("invert").ariaPressed = `${whole.isInverted}`;
    byId("unzoom").hidden = !urlState.get("zoom") && !urlState.get("within");
    const found = matches && whole.search(matches, shown);
    const keys = [legendKey("--match", "Match"), legendKey("--match-trail", "Leads to a match")];
    byId("legend").replaceChildren(...(found?.places.length ? keys : this.legend));
    this.graph.show(shown.root, found, zoom);
  }
}

// The page of `jitprof diff`. It needs common.js and flame.js.
"use strict";

/**
 * @typedef {{before: number, after: number, before_rate: number, after_rate: number,
 *   share_is_noise: boolean, rate_is_noise: boolean}} Difference
 * @typedef {{name: string, weight: number, children: DiffNode[], change: Difference}} DiffNode
 */

(() => {
  const data = pageData();
  const HOTTER = "#e5484d";
  const COLDER = "#3e7bfa";
  const rateDigits = ["cores", "threads"].includes(data.rate_unit) ? 3 : 0;

  /**
   * @param {number} value
   * @param {number} digits
   * @param {boolean} isNoise
   */
  const signed = (value, digits, isNoise) =>
    `${isNoise ? "~ " : ""}${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;
  /** @param {Difference} change */
  const points = (change) => signed(100 * (change.after - change.before), 1, change.share_is_noise);
  /** @param {Difference} change */
  const rate = (change) =>
    signed(change.after_rate - change.before_rate, rateDigits, change.rate_is_noise);

  /** @param {DiffNode} node */
  function colour({ change }) {
    if (change.share_is_noise) return "--faded";
    const strength = Math.abs(change.after - change.before) / Math.max(change.after, change.before);
    const opacity = Math.round(50 + 120 * strength).toString(16);
    return (change.after > change.before ? HOTTER : COLDER) + opacity;
  }

  /** @param {DiffNode} node */
  const tooltip = ({ name, change }) => [
    element("b", name),
    element("p", `${percent(change.before)} → ${percent(change.after)}`),
    element("p.quiet", `${points(change)} points, ${rate(change)} ${data.rate_unit}`),
  ];

  /** @type {DiffNode[]} */
  const nodes = [];
  for (const [parent, name, before, after, shareIsNoise, rateIsNoise] of data.nodes) {
    const change = {
      before,
      after,
      before_rate: before * data.before.rate,
      after_rate: after * data.after.rate,
      share_is_noise: shareIsNoise,
      rate_is_noise: rateIsNoise,
    };
    const node = { name: data.names[name], weight: 0, children: [], change };
    nodes[parent]?.children.push(node);
    nodes.push(node);
  }

  const flame = new FlameGraph(byId("flame"), {
    names: new Names(data.names),
    id: (node) => data.names.indexOf(node.name),
    colour,
    tooltip,
  });
  /** @param {"before" | "after"} side */
  function showWidths(side) {
    for (const node of nodes) node.weight = node.change[side];
    for (const each of ["before", "after"]) byId(each).ariaPressed = String(each === side);
    flame.show(nodes[0]);
  }

  byId("kind").textContent = data.kind;
  for (const name of /** @type {const} */ (["before", "after"])) {
    const { path, samples, seconds, reasons, labels } = data[name];
    const used = `${data[name].rate.toFixed(rateDigits)} ${data.rate_unit}`;
    byId("sides").append(
      element(
        `section.card.verdict.${reasons.length ? "warn" : "good"}`,
        element("p", element("b", name === "before" ? "Before " : "After "), path),
        element("p.quiet", `${integer(samples)} samples in ${duration(seconds)}, ${used}`),
        ...Object.entries(labels).map(([key, value]) => element("p.quiet", `${key}=${value}`)),
        ...reasons.map((/** @type {string} */ reason) => element("p", `Degraded: ${reason}`)),
      ),
    );
    byId(name).onclick = () => urlState.set({ widths: name === "before" ? name : "" });
  }
  const legend = { Hotter: HOTTER, Colder: COLDER, "Within noise": "var(--faded)" };
  for (const [words, shade] of Object.entries(legend)) {
    const key = element("span.key", words);
    key.style.setProperty("--colour", shade);
    byId("legend").append(key);
  }

  byId("table-title").textContent = `The largest changes in ${data.by} time`;
  const headings = ["Before", "After", "Points", data.rate_unit];
  byId("functions").append(
    element("tr", ...headings.map((words) => element("th.number", words)), element("th", "Function")),
  );
  for (const { name, change } of data.rows) {
    const cells = [percent(change.before), percent(change.after), points(change), rate(change)];
    const row = change.share_is_noise && change.rate_is_noise ? "tr.quiet" : "tr";
    byId("functions").append(
      element(row, ...cells.map((words) => element("td.number", words)), element("td.name", name)),
    );
  }
  urlState.watch(() => showWidths(urlState.get("widths") === "before" ? "before" : "after"));
  document.body.dataset.ready = "true";
})();

// How far a profile can be trusted: its verdict, and the figures behind that.
/* exported showVerdict, showFigures, folded, isNarrow */
"use strict";

/** @type {Record<string, string[]>} a colour, a title and what it means */
const VERDICTS = {
  complete: ["good", "Complete.", "The capture passed every check."],
  degraded: ["warn", "Degraded.", "The profile is usable, but has gaps."],
  refused: ["bad", "Refused.", "Something that it needs is missing, so nothing was sampled."],
  failed: ["bad", "Failed.", "The capture did not finish as it should."],
};
// As in the verdict's own rules, a larger gap makes a profile degraded.
const GAP_LIMIT = 0.1;

function isNarrow() {
  return matchMedia("(max-width: 760px)").matches;
}

/**
 * A list whose later items are shown on request.
 * @param {HTMLElement[]} items
 * @param {number} shown
 * @param {string} label of the rest
 */
function folded(items, shown, label) {
  const [first, rest] = [items.slice(0, shown), items.slice(shown)];
  const summary = element("summary", label);
  return [
    ...(first.length ? [element("ul", ...first)] : []),
    ...(rest.length ? [element("details", summary, element("ul", ...rest))] : []),
  ];
}

/**
 * The 95% margin of a share in points, which is widest at one half.
 * @param {number} samples
 */
function marginOf(samples) {
  const points = Math.min(196 * Math.sqrt(0.25 / samples), 100);
  return points.toFixed(points < 3 ? 1 : 0);
}

/**
 * Whether there are too few samples for precise shares. Waits are measured, so any number will do.
 * @param {any} data the page's
 * @param {number} samples
 */
function areTooFew(data, samples) {
  return !data.kind.is_interval && samples < data.coarse_samples;
}

/** @param {any} data the page's */
function showVerdict(data) {
  const { manifest, samples } = data;
  const unknown = ["warn", "No verdict.", "jitprof cannot tell how far this can be trusted."];
  let [tone, title, meaning] = VERDICTS[manifest.verdict] ?? unknown;
  const isThin = Boolean(data.packed) && areTooFew(data, samples);
  if (isThin) {
    const margin = `With only ${samples}, a share may be off by ${marginOf(samples)} points.`;
    if (tone === "good") [tone, title, meaning] = ["warn", "Few samples.", samples ? margin : ""];
    else if (samples) meaning += ` It has few samples. ${margin}`;
  }
  const items = (/** @type {any[]} */ findings) =>
    findings.map((finding) =>
      element(
        "li",
        `${finding?.message} `,
        element("span.quiet", `(${finding?.code})`),
        finding?.remedy && element("span.next", " Remedy: ", element("span", `${finding.remedy}`)),
      ),
    );
  const [reasons, notes] = [manifest.reasons, manifest.notes].map((list) =>
    Array.isArray(list) ? list : [],
  );
  const remedy = notes.find((note) => /^(few-samples|idle)$/.test(note?.code))?.remedy;
  const findings = [...reasons, ...notes.filter((note) => !isThin || note?.code !== "few-samples")];
  byId("trust").classList.add(tone);
  byId("verdict").append(
    element("b", title),
    ` ${meaning}`,
    isThin && remedy ? element("span.next", " Remedy: ", element("span", `${remedy}`)) : "",
  );
  // The graph needs the room, if there is one.
  const shown = samples ? Math.min(reasons.length, isNarrow() ? 0 : 2) : reasons.length;
  const hidden = findings.length - shown;
  let label = hidden === 1 ? "1 note" : `${hidden} notes`;
  if (shown < reasons.length) label = shown ? "More reasons" : "Why";
  byId("findings").append(...folded(items(findings), shown, label));
}

/**
 * Shows the figures beside the verdict. Those about samples cover only the current selection, so
 * that they never contradict the graph.
 * @param {any} data the page's
 * @param {View} [view]
 */
function showFigures(data, view) {
  const { cpu } = data.manifest;
  /** @type {Process[]} */
  const [first, ...others] = data.processes;
  // The manifest has the limit of only one container.
  const isOfOne = others.every((each) => each.pod === first.pod && each.container === first.container);
  /** @type {HTMLElement[]} */
  const figures = [];
  /** @type {(value: string, label: string, help: string, isPoor?: boolean) => void} */
  const add = (value, label, help, isPoor) => {
    const figure = element(isPoor ? "span.poor" : "span", element("b", value), ` ${label}`);
    figure.title = help;
    figures.push(figure);
  };
  if (data.seconds) add(duration(data.seconds), "captured", "The time that the profile covers");
  if (typeof cpu?.cores === "number") {
    const limit = cpu.limit_cores && isOfOne ? ` of ${cpu.limit_cores}` : "";
    add(`${cpu.cores.toFixed(2)}${limit}`, "cores", "Used during the capture, and any limit");
  }
  if (cpu?.limit_cores && typeof cpu.throttled_share === "number") {
    const help = "The share of periods in which the CPU limit stopped it";
    const label = isOfOne ? "throttled" : "throttled in the busiest container";
    add(percent(cpu.throttled_share), label, help, cpu.throttled_share > GAP_LIMIT);
  }
  if (typeof cpu?.accounted === "number") {
    const help = "The samples' CPU time, as a share of what the kernel counted";
    add(percent(cpu.accounted), "accounted for", help, Math.abs(1 - cpu.accounted) > GAP_LIMIT);
  }
  if (view?.weight) {
    const [named, whole] = [view.named / view.weight, view.rooted / view.weight];
    const help = "The share of what is shown whose";
    add(percent(named), "named", `${help} innermost frame has a name`, 1 - named > GAP_LIMIT);
    add(percent(whole), "in whole stacks", `${help} callers are all known`, 1 - whole > GAP_LIMIT);
  }
  if (view?.count && !data.kind.is_interval) {
    const help = `How far a share of these ${integer(view.count)} samples may be off, 19 times in 20`;
    add(`±${marginOf(view.count)}`, "points on a share", help, areTooFew(data, view.count));
  }
  byId("figures").replaceChildren(...figures);
}

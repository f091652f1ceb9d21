// The top of a diff: what changed, and what each side is.
/* exported showDiffHeader */
"use strict";

/**
 * @param {any} side the page's `before` or `after`
 * @returns {Map<string, string>}
 */
function factsOfSide({ target, mains, pods, image, host, start, labels }) {
  const facts = [
    ["main", !target?.includes(mains) && mains],
    ["pod", !target?.includes(pods) && pods],
    ["image", image],
    ["host", host],
    ["from", start && utcTime(start)],
    ...Object.entries(labels).map(([key, value]) => [`${key} =`, value]),
  ];
  return new Map(/** @type {[string, string][]} */ (facts.filter(([, value]) => value)));
}

/**
 * @param {any} data the page's
 * @param {"before" | "after"} name
 * @param {Measure} cost
 */
function describeSide(data, name, cost) {
  const side = data[name];
  const theirs = factsOfSide(data[name === "before" ? "after" : "before"]);
  const facts = [...factsOfSide(side)].map(([key, value]) =>
    element(
      "span",
      element("span.quiet", `${key} `),
      key !== "from" && theirs.get(key) !== value ? element("b", value) : value,
    ),
  );
  const cautions = [...side.reasons];
  // Every wait is measured, so a few of them are no small sample.
  if (side.samples < data.few_samples && !data.kind.is_interval)
    cautions.push("with so few samples, only a large change stands out from the noise");
  const tone = { complete: cautions.length ? "warn" : "good", failed: "bad", refused: "bad" }[
    /** @type {string} */ (side.verdict)
  ];
  const size = `${integer(side.samples)} ${data.kind.noun} in ${duration(side.seconds)}`;
  const card = element(
    `section.card.side.${tone ?? "warn"}`,
    element(
      "div.inline",
      element("h2", name === "before" ? "Before" : "After"),
      element("b", cost.figure(side.cost) + cost.suffix),
      element("span.outcome", side.verdict ?? "no verdict"),
    ),
    side.target && element("p", side.target),
    element("div.inline", ...facts),
    element("p.quiet", `${size} · ${side.path}`),
    cautions.length > 0 && element("ul", ...cautions.map((words) => element("li", words))),
  );
  card.id = `${name}-side`;
  return card;
}

/**
 * @param {any} data the page's
 * @param {Measure} cost
 */
function showDiffHeader(data, cost) {
  byId("kind").textContent = data.kind.title;
  if (data.filter) byId("filters").append(element("span.chip", `Only ${data.filter}`));
  byId("summary").textContent = data.summary;
  const remarks = [
    data.caution,
    data.unit === "threads" && "One thread stands for one second of this time in every second.",
    data.lacks_idle && "Threads with nothing to do are set aside; diff --idle compares them too.",
  ];
  byId("remark").textContent = remarks.filter(Boolean).join(" ");
  byId("sides").append(describeSide(data, "before", cost), describeSide(data, "after", cost));
}

// The top of a report: the target, the diagnosis, the verdict and the main figures.
/* exported showHeader */
"use strict";

/**
 * @param {Node | string} sentence
 * @param {string | undefined} command
 */
function addToDiagnosis(sentence, command) {
  const next = command ? [element("br"), "Next: ", element("code", command)] : [];
  byId("diagnosis").append(element("p", sentence, ...next));
  byId("diagnosis").hidden = false;
}

/** @param {any} data the page's; its manifest may lack anything */
function showHeader({ manifest, diagnosis, kind, event, seconds }) {
  for (const finding of diagnosis?.findings ?? [])
    addToDiagnosis(element("b", finding.message), finding.next);
  if (diagnosis?.advice) addToDiagnosis(diagnosis.advice.message, diagnosis.advice.command);

  const { target, cpu, coverage, samples, time } = manifest;
  const { pod, container } = target ?? {};
  byId("name").textContent =
    manifest.source ?? pod?.name ?? container?.name ?? target?.name ?? "Profile";
  byId("kind").textContent = kind.measure ? kind.title : `Profile of ${event}`;
  const inside = target?.ns_pid && target.ns_pid !== target.pid ? ` (${target.ns_pid} inside)` : "";
  const facts = [
    ["process", target?.pid && `${target.name}, pid ${target.pid}${inside}`],
    ["runtime", target?.runtime && `${target.runtime} ${target.runtime_version ?? ""}`],
    ["namespace", pod?.namespace],
    ["container", container?.name],
    ["image", container?.image],
    ["event", event],
    ["from", time?.start && `${time.start}`.replace("T", " ").replace(/(\.\d+)?Z/, " UTC")],
    ...Object.entries(manifest.labels ?? {}),
  ];
  for (const [name, value] of facts) {
    if (value)
      byId("identity").append(element("span", element("span.quiet", `${name} `), `${value}`));
  }

  /** @type {Record<string, string[]>} */
  const verdicts = {
    complete: ["good", "Complete.", "The capture passed every check."],
    degraded: ["warn", "Degraded.", "The profile is usable, but read it with this in mind:"],
    refused: [
      "bad",
      "Refused.",
      "Something that the capture needs is missing, so nothing was sampled.",
    ],
    failed: ["bad", "Failed.", "The capture did not finish as it should."],
  };
  const [tone, title, meaning] = verdicts[manifest.verdict] ?? [
    "warn",
    "No verdict.",
    "jitprof cannot tell how far this profile can be trusted.",
  ];
  const findings = (/** @type {any} */ list) =>
    (Array.isArray(list) ? list : []).map((finding) =>
      element(
        "li",
        `${finding?.message} `,
        element("code", `${finding?.code}`),
        finding?.remedy && element("div", element("b", "Remedy: "), `${finding.remedy}`),
      ),
    );
  const [reasons, notes] = [findings(manifest.reasons), findings(manifest.notes)];
  const notesTitle = element("summary", notes.length === 1 ? "1 note" : `${notes.length} notes`);
  byId("verdict").classList.add(tone);
  byId("verdict").append(element("p", element("b", title), ` ${meaning}`));
  if (reasons.length) byId("verdict").append(element("ul", ...reasons));
  if (notes.length) byId("verdict").append(element("details", notesTitle, element("ul", ...notes)));

  /** @type {[unknown, (value: number) => string, string][]} */
  const figures = [
    [
      cpu?.cores,
      (cores) => cores.toFixed(2),
      cpu?.limit_cores ? `cores, of a limit of ${cpu.limit_cores}` : "cores used",
    ],
    [cpu?.limit_cores && cpu.throttled_share, percent, "of periods throttled"],
    [samples?.blocked_seconds, duration, "blocked, all threads"],
    [seconds || null, duration, "captured"],
    [coverage?.named, percent, "of samples named"],
    [coverage?.rooted, percent, "of stacks whole"],
    [cpu?.accounted, percent, "of CPU time accounted for"],
  ];
  for (const [value, format, label] of figures) {
    if (typeof value === "number")
      byId("figures").append(element("div", element("b", format(value)), label));
  }
}

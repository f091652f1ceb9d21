// The top of a report: what was profiled, and the diagnosis.
/* exported showHeader */
"use strict";

/**
 * What the processes have in common, or else how many different ones there are.
 * @param {any} data the page's
 * @returns {any[][]} pairs of a name and a value, which may be missing
 */
function listFacts({ manifest, title, processes, id_step }) {
  const { target, time } = manifest;
  const shared = (/** @type {string} */ key, /** @type {string} */ plural) => {
    const values = new Set(processes.map((/** @type {any} */ process) => process[key]));
    if (values.size === 1) return [key, [...values][0]];
    values.delete(undefined);
    return ["", plural && values.size > 0 && `${values.size} ${values.size > 1 ? plural : key}`];
  };
  const [only] = processes.length === 1 ? processes : [];
  // The target may be a shell with no samples, or only the busiest process of a pod or a node.
  const isTarget = only ? only.pid === target?.pid : !manifest.selection?.kind;
  const own = isTarget ? target : undefined;
  const inside = own?.ns_pid && own.ns_pid !== own.pid ? ` (${own.ns_pid} inside)` : "";
  const process = own?.pid ? `${own.name}, pid ${own.pid}${inside}` : only && `${only.name}, pid ${only.pid % id_step}`;
  const runtime = own?.runtime ?? shared("runtime", "")[1];
  const labels = Object.entries(manifest.labels ?? {});
  return [
    ...[shared("main", ""), shared("pod", "pods")].filter(([, value]) => value !== title),
    shared("container", "containers"),
    ["", processes.length > 1 && `${integer(processes.length)} processes`],
    shared("host", "hosts"),
    ["process", process],
    ["runtime", runtime && runtime !== "native" && `${runtime} ${own?.runtime_version ?? ""}`],
    ["from", time?.start && utcTime(`${time.start}`)],
    ...labels.filter(([name]) => name !== "kubernetes.node"),
    ["image", own?.container?.image],
  ];
}

/** @param {any} diagnosis */
function showDiagnosis(diagnosis) {
  const { findings = [], advice } = diagnosis ?? {};
  const given = new Set();
  const lines = [...findings, ...(advice ? [advice] : [])].map((finding) => {
    const command = finding.next ?? finding.command;
    const isNew = command && !given.has(command);
    given.add(command);
    const next = isNew && element("span.next", "Next: ", element("code", command));
    return element("li", element("span", finding.message), " ", next);
  });
  byId("diagnosis").hidden = !lines.length;
  // A phone has room for one sentence, without its command.
  const command = isNarrow() && lines[0]?.querySelector(".next");
  if (command) lines.splice(1, 0, element("li", command));
  byId("diagnosis").append(...folded(lines, isNarrow() ? 1 : lines.length, "More"));
}

/** @param {any} data the page's; its manifest may lack anything */
function showHeader(data) {
  byId("name").textContent = data.title;
  byId("kind").textContent = data.kind.measure ? data.kind.title : `Profile of ${data.event}`;
  byId("kind").hidden = !data.kind.measure && !data.event;
  for (const [name, value] of listFacts(data)) {
    if (!value) continue;
    const fact = element("span", name && element("span.quiet", `${name} `), `${value}`);
    fact.classList.toggle("wide", name === "image" || name === "runtime");
    byId("identity").append(fact);
  }
  showDiagnosis(data.diagnosis);
  showVerdict(data);
  showFigures(data);
}

// report.html. Every control changes the address, and the page is drawn from that.
"use strict";

(async () => {
  const data = pageData();
  showHeader(data);
  const profile = data.packed ? await Profile.unpack(data.packed) : undefined;
  byId("status").textContent = "There are no samples.";
  if (profile?.cells.stack.length) showProfile(profile);
  document.body.dataset.ready = "true";

  /** @param {Profile} profile */
  function showProfile(profile) {
    /** @type {Record<string, string>} */
    const KINDS = {
      jit: "Compiled",
      inlined: "Inlined",
      interpreted: "Interpreted",
      native: "Native",
      kernel: "Kernel",
      stub: "Stub",
      unknown: "Unknown",
      marker: "Marker",
    };
    const search = /** @type {HTMLInputElement} */ (byId("search"));
    const amount = (/** @type {number} */ weight) => {
      if (data.unit === "nanoseconds") return duration(weight / 1e9);
      return data.unit === "bytes" ? bytes(weight) : integer(weight);
    };
    const measure = data.kind.measure ?? data.event ?? data.unit;
    /** @type {View} */
    let view;
    /** @type {boolean[] | undefined} */
    let matches;
    let viewKey = "";

    byId("status").hidden = true;
    byId("profile").hidden = false;
    const names = new Names(profile.functions.map(({ name }) => name));
    const methods = new Methods(data, amount, change, names);
    const threads = new Threads(data, amount, change);
    const bucketsUsed = profile.cells.bucket.reduce(
      (most, bucket) => Math.max(most, bucket + 1),
      0,
    );
    const timeline =
      bucketsUsed > 1
        ? new Timeline(data, profile.step, bucketsUsed, (range) =>
            change({ range: range?.map((bucket) => bucket * profile.step).join("-") ?? "" }),
          )
        : undefined;
    byId("timeline").hidden = byId("drag-hint").hidden = !timeline;
    /** @type {FlameGraph<CallNode>} */
    const flame = new FlameGraph(byId("flame"), {
      names,
      colour: (/** @type {CallNode} */ node) => {
        if (matches) return matches[node.fn] ? "--match" : "--faded";
        return node.fn < 0 ? "--faded" : `--${node.kind}`;
      },
      tooltip: (node) => [
        element("b", node.name),
        element("div.quiet", profile.functions[node.fn]?.module),
        element("div", `${percent(node.weight / view.weight)} · ${amount(node.weight)} ${measure}`),
        ...Object.entries(node.kinds).map(([kind, weight]) =>
          key(`--${kind}`, KINDS[kind], percent(weight / node.weight)),
        ),
        element("div.quiet", describeIncluded(view.included(node.stacks))),
      ],
      onZoom: (path) => {
        urlState.set({ zoom: path.map((node) => node.fn).join(".") });
        byId("unzoom").hidden = !path.length;
      },
    });
    const kinds = new Set(profile.frames.map((frame) => frame.kind));
    for (const [kind, name] of Object.entries(KINDS)) {
      if (kinds.has(kind)) byId("legend").append(key(`--${kind}`, name));
    }

    /**
     * @param {string} colour
     * @param {string} name
     * @param {string} [figure]
     */
    function key(colour, name, figure) {
      const made = element("span.key", name, figure && element("b", ` ${figure}`));
      made.style.setProperty("--colour", `var(${colour})`);
      return made;
    }

    /** @param {string[]} included */
    function describeIncluded(included) {
      if (!included.length) return "";
      const more = included.length > 6 ? ` and ${included.length - 6} more` : "";
      const labels = included.slice(0, 6).map((name) => names.label(name));
      return `May include inlined code: ${labels.join(", ")}${more}`;
    }

    /** @param {Record<string, string>} changes */
    function change(changes) {
      urlState.set(changes);
      draw();
    }

    function drawSelection() {
      const [thread, times] = [
        urlState.get("thread"),
        urlState.get("range").split("-").map(Number),
      ];
      if (viewKey === `${times} ${thread}`) return;
      viewKey = `${times} ${thread}`;
      const range =
        timeline && times[0] < times[1]
          ? times.map((time) => Math.round(time / profile.step))
          : undefined;
      const isChosen = profile.threads.map(
        ({ name, tid }) =>
          !thread || thread === `tid:${tid}` || thread === `pool:${Threads.poolOf(name)}`,
      );
      view = new View(profile, { range, threads: isChosen });
      timeline?.show(view, range);

      const seconds = range && timeline ? timeline.covered(range) : data.seconds;
      const cores =
        measure === "of CPU" && seconds
          ? ` · ${(view.weight / 1e9 / seconds).toFixed(2)} cores`
          : "";
      const counted = `${integer(view.count)} ${data.kind.noun}`;
      byId("selected").textContent = `${counted} · ${amount(view.weight)} ${measure}${cores}`;
      const chip = (/** @type {string} */ label, /** @type {string} */ name) => {
        const button = element("button.plain", `${label} ×`);
        button.onclick = () => change({ [name]: "" });
        return element("span.chip", button);
      };
      byId("filters").replaceChildren(
        data.filter ? element("span.chip", `Only ${data.filter}`) : "",
        range ? chip(`${times.join(" to ")} s`, "range") : "",
        thread ? chip(thread.replace(":", " "), "thread") : "",
      );
      const parts = profile.activityNames.map((name, at) => ({
        name,
        colour: `--activity-${at}`,
        share: view.activities[at] / view.weight,
      }));
      byId("activities").replaceChildren(
        ...parts
          .filter(({ share }) => share)
          .map(({ name, colour, share }) => key(colour, name, percent(share))),
      );
      byId("activity-bar").replaceChildren(
        ...parts.map(({ colour, share }) => {
          const part = element("i");
          part.style.cssText = `width: ${100 * (share || 0)}%; background: var(${colour})`;
          return part;
        }),
      );
    }

    function drawFlame() {
      const isInverted = Boolean(urlState.get("inverted"));
      const root = view.tree(isInverted);
      const path = [root];
      for (const fn of urlState.get("zoom").split(".")) {
        const child = path[path.length - 1].children.find((node) => `${node.fn}` === fn);
        if (!child) break;
        path.push(child);
      }
      byId("invert").ariaPressed = `${isInverted}`;
      byId("unzoom").hidden = path.length === 1;
      flame.show(root, path.slice(1));
    }

    function draw() {
      drawSelection();
      search.value = urlState.get("search");
      const words = search.value.trim().toLowerCase();
      matches = words
        ? profile.functions.map(({ name }) => name.toLowerCase().includes(words))
        : undefined;
      byId("matched").textContent = matches
        ? `${percent(view.matchedWeight(matches) / view.weight)} matched`
        : "";

      const tabs = ["flame", "methods", "threads"];
      const tab =
        tabs.find((name) => name === urlState.get("tab")) ?? tabs[profile.isLeafOnly ? 1 : 0];
      for (const name of tabs) {
        byId(`${name}-panel`).hidden = name !== tab;
        byId(`${name}-tab`).ariaPressed = `${name === tab}`;
        byId(`${name}-tab`).onclick = () => change({ tab: name });
      }
      byId("flame-controls").hidden = tab !== "flame";
      if (tab === "flame") drawFlame();
      else if (tab === "methods") methods.show(view, matches);
      else threads.show(view);
    }

    search.oninput = () => change({ search: search.value });
    byId("invert").onclick = () =>
      change({ inverted: urlState.get("inverted") ? "" : "1", zoom: "" });
    byId("unzoom").onclick = () => flame.zoom(flame.rows[0][0]);
    addEventListener("hashchange", draw);
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === search) return;
      event.preventDefault();
      search.select();
    });
    draw();
  }
})().catch((error) => {
  byId("status").hidden = false;
  byId("status").textContent =
    `This page cannot be shown (${error}). It needs a browser from 2023 or later.`;
  throw error;
});

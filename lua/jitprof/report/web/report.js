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
    const change = urlState.set;
    const amount = (/** @type {number} */ weight) => {
      if (data.unit === "nanoseconds") return duration(weight / 1e9);
      return data.unit === "bytes" ? bytes(weight) : integer(weight);
    };
    const measure = data.kind.measure ?? data.event ?? data.unit;
    /** @type {View} */
    let view;
    let viewKey = "";

    byId("status").hidden = true;
    byId("profile").hidden = false;
    const names = new Names(profile.functions.map(({ name }) => name));
    const methods = new Methods(amount, names);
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
    const flame = new FlamePanel(profile, names, (weight) => `${amount(weight)} ${measure}`);

    function drawSelection() {
      const [thread, times] = [
        urlState.get("thread"),
        urlState.get("range").split("-").map(Number),
      ];
      const isOwnOnly = Boolean(urlState.get("own"));
      if (viewKey === `${times} ${thread} ${isOwnOnly}`) return;
      viewKey = `${times} ${thread} ${isOwnOnly}`;
      const range =
        timeline && times[0] < times[1]
          ? times.map((time) => Math.round(time / profile.step))
          : undefined;
      const isNamed = thread.startsWith("name:") && Pattern.search(thread.slice(5), "thread");
      const isChosen = profile.threads.map(
        ({ name, tid }) =>
          !thread || (isNamed && isNamed(name)) || thread === `tid:${tid}` || thread === `pool:${Threads.poolOf(name)}`,
      );
      view = new View(profile, { range, threads: isChosen, isOwnOnly });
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
          .map(({ name, colour, share }) => legendKey(colour, name, percent(share))),
      );
      byId("activity-bar").replaceChildren(
        ...parts.map(({ colour, share }) => {
          const part = element("i");
          part.style.cssText = `width: ${100 * (share || 0)}%; background: var(${colour})`;
          return part;
        }),
      );
    }

    const explorer = new Explorer(profile, { flame, methods, threads });
    urlState.watch(() => {
      drawSelection();
      explorer.show(view);
    });
  }
})().catch((error) => {
  byId("status").hidden = false;
  byId("status").textContent =
    `This page cannot be shown (${error}). It needs a browser from 2023 or later.`;
  throw error;
});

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
    const units = new Units(data);
    const { amount } = units;

    byId("status").hidden = true;
    byId("profile").hidden = false;
    const names = new Names(profile.functions.map(({ name }) => name));
    const methods = new Methods(amount, names);
    const choice = new Choice(data, profile);
    const threads = new Threads(data, choice, units);
    const processes = choice.processes.size > 1 ? new Processes(choice, units) : undefined;
    const selection = new SelectionCard(data, profile, units, choice);
    const flame = new FlamePanel(profile, names, units.describe);

    const panels = { flame, methods, threads, ...(processes && { processes }) };
    const explorer = new Explorer(profile, choice, panels);
    urlState.watch(() => {
      const view = selection.show();
      showFigures(data, view);
      processes?.showBusiest(view);
      explorer.show(view);
    });
  }
})().catch((error) => {
  byId("status").hidden = false;
  byId("status").textContent =
    `This page cannot be shown (${error}). It needs a browser from 2023 or later.`;
  throw error;
});

// The processes of a profile, under their hosts, pods and containers. The busiest of those are also
// buttons in the header.
/* exported Processes */
"use strict";

/** @typedef {Process & {places: Place[], weight: number}} WeighedProcess */

class Processes {
  static MOST_OPEN = 30;
  static MOST_BUTTONS = 4;

  /**
   * @param {Choice} choice
   * @param {Units} units
   */
  constructor(choice, units) {
    this.choice = choice;
    byId("processes-tab").hidden = byId("busiest").hidden = false;
    this.table = new GroupTable(byId("process-table"), {
      label: "Processes",
      key: "process",
      headings: ["Process", "Pid"],
      units,
      clears: { thread: "" },
    });
  }

  /**
   * @param {View} view
   * @returns {WeighedProcess[]} those with samples in the view's range, chosen or not
   */
  weigh(view) {
    /** @type {Map<number, number>} */
    const weights = new Map();
    this.choice.all.forEach(({ pid }, id) =>
      weights.set(pid, (weights.get(pid) ?? 0) + view.threads[id]),
    );
    return [...this.choice.processes.values()]
      .map((process) => ({ ...process, weight: weights.get(process.pid) ?? 0 }))
      .filter(({ weight }) => weight);
  }

  /**
   * A place gets a row if it holds several processes, but not all of these.
   * @param {WeighedProcess[]} processes whose places are the same before `level`
   * @param {number} level
   * @returns {Group[]}
   */
  group(processes, level = 0) {
    const lists = GroupTable.gather(processes, ({ places }) => places[level].key);
    if (lists.length === 1 && processes.length > 1) return this.group(processes, level + 1);
    return lists.map((list) => {
      const [{ pid, name, main, places }, weight] = [list[0], GroupTable.weigh(list)];
      if (list.length > 1) {
        const members = this.group(list, level + 1);
        const id = `${list.length} processes`;
        return { ...places[level], remark: places[level].kind, weight, id, members };
      }
      const around = places.slice(level, -1).map((place) => `${place.kind} ${place.name}`);
      const remark = [...(main ? [name] : []), ...around.reverse()].join(" · ");
      return { ...places[places.length - 1], remark, weight, id: this.choice.hostId(pid) };
    });
  }

  /**
   * The outermost places that tell the processes apart, other than their hosts.
   * @param {WeighedProcess[]} processes
   * @param {number} level
   * @returns {(Place & {weight: number})[]}
   */
  split(processes, level = 0) {
    const placeOf = (/** @type {WeighedProcess} */ { places }) =>
      places.filter(({ kind }) => kind !== "host")[level];
    const lists = GroupTable.gather(processes, (process) => placeOf(process).key);
    if (lists.length === 1 && processes.length > 1) return this.split(processes, level + 1);
    return lists.map((list) => ({ ...placeOf(list[0]), weight: GroupTable.weigh(list) }));
  }

  /** @param {View} view */
  showBusiest(view) {
    const places = this.split(this.weigh(view)).sort((a, b) => b.weight - a.weight);
    const whole = GroupTable.weigh(places);
    const buttons = places.slice(0, Processes.MOST_BUTTONS).map(({ key, weight }) => {
      const isChosen = urlState.get("process") === key;
      const label = element("span", this.choice.processLabel(key));
      const button = element("button", label, element("b", percent(weight / whole)));
      Object.assign(button, { id: `busiest-${key}`, ariaPressed: `${isChosen}` });
      button.onclick = () => urlState.set({ process: isChosen ? "" : key, thread: "" });
      return button;
    });
    if (places.length > buttons.length) {
      const more = element("button", `${integer(places.length - buttons.length)} more…`);
      more.id = "busiest-more";
      more.onclick = () => urlState.set({ tab: "processes" });
      buttons.push(more);
    }
    byId("busiest").replaceChildren(...buttons);
  }

  /**
   * @param {View} view
   * @param {(name: string) => boolean} [isMatch]
   * @returns {number} the share of those that match, by their own names or their places'
   */
  show(view, isMatch) {
    const all = this.weigh(view);
    const matching = isMatch
      ? all.filter(({ name, places }) => isMatch(name) || places.some((at) => isMatch(at.name)))
      : all;
    const whole = GroupTable.weigh(all);
    this.table.show(this.group(matching), whole, matching.length <= Processes.MOST_OPEN);
    return GroupTable.weigh(matching) / whole;
  }
}

// The table of threads, in which those whose names differ only in a last number are one pool.
/* exported Threads */
"use strict";

class Threads {
  /**
   * @param {any} data the page's
   * @param {Choice} choice
   * @param {Units} units
   */
  constructor(data, choice, units) {
    this.choice = choice;
    /** @type {Record<number, number>} */
    this.insideIds = data.ns_tids;
    const ids = Object.keys(this.insideIds).length ? ["Host tid", "Container tid"] : ["Tid"];
    this.table = new GroupTable(byId("thread-table"), {
      label: "Threads",
      key: "thread",
      headings: ["Thread", ...ids],
      units,
    });
  }

  /**
   * Lists the threads of the chosen processes.
   * @param {View} view
   * @param {boolean[]} matches for each thread
   */
  show(view, matches) {
    const { choice } = this;
    const isInProcess = choice.inProcesses();
    const all = choice.all
      .map((thread, id) => ({ ...thread, id, weight: isInProcess[id] ? view.threads[id] : 0 }))
      .filter(({ weight }) => weight)
      .sort((a, b) => b.weight - a.weight);
    const isMixed = all.some(({ pid }) => pid !== all[0].pid);
    const matching = all.filter(({ id }) => matches[id]);
    const groups = GroupTable.gather(matching, ({ pool }) => pool).map((threads) => {
      const members = threads.map(({ key, name, tid, weight, process }) => ({
        key,
        name: name || "[no name]",
        weight,
        id: choice.hostId(tid),
        inside: `${this.insideIds[tid] ?? "–"}`,
        remark: isMixed && process ? `in ${choice.describe(process)}` : "",
      }));
      if (members.length === 1) return members[0];
      const { pool } = threads[0];
      const [weight, id] = [GroupTable.weigh(members), `${members.length} threads`];
      return { key: `pool:${pool}`, name: Choice.poolName(pool), weight, id, members };
    });
    this.table.show(groups, GroupTable.weigh(all), false);
  }
}

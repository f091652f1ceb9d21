// The table of threads, in which pools fold into one row.
/* exported Threads */
"use strict";

/**
 * @typedef {{key: string, name: string, weight: number, tid?: number, size?: number,
 *   isMember?: boolean}} ThreadRow
 */

class Threads {
  /**
   * @param {any} data the page's
   * @param {(weight: number) => string} amount
   * @param {(changes: Record<string, string>) => void} change
   */
  constructor(data, amount, change) {
    /** @type {Set<string>} */
    this.openPools = new Set();
    /** @type {View | undefined} */
    this.view = undefined;
    this.whole = 0;
    const isChosen = (/** @type {ThreadRow} */ row) => urlState.get("thread") === row.key;
    /** @type {Table<ThreadRow>} */
    this.table = new Table(byId("thread-table"), {
      label: "Threads",
      columns: [
        Table.shares("Share", (/** @type {ThreadRow} */ row) => row.weight / this.whole),
        {
          heading: data.unit === "nanoseconds" ? "Time" : "Count",
          style: "number",
          cell: (row) => amount(row.weight),
        },
        { heading: "Thread", style: "name", cell: (row) => row.name || "[no name]" },
        {
          heading: "Host tid",
          style: "number.id",
          cell: (row) => (row.size ? this.toggle(row) : `${row.tid}`),
        },
        {
          heading: "Container tid",
          style: "number.id",
          cell: ({ tid }) => (tid === undefined ? "" : `${data.manifest.ns_tids?.[tid] ?? "–"}`),
        },
      ],
      key: (row) => row.key,
      style: (row) => [row.isMember && "member", isChosen(row) && "chosen"].filter(Boolean).join("."),
      onChoose: (row) => change({ thread: isChosen(row) ? "" : row.key }),
      onSideways: (row, isRight) => this.open(row, isRight),
    });
  }

  /**
   * Threads whose names differ only in a last number are a pool.
   * @param {string} name
   */
  static poolOf(name) {
    return name.replace(/\d+$/, "*");
  }

  /** @param {ThreadRow} pool */
  toggle(pool) {
    const isOpen = this.openPools.has(pool.key);
    const made = element("span.toggle", `${isOpen ? "▾" : "▸"} ${pool.size} threads`);
    made.onclick = (event) => {
      event.stopPropagation();
      this.open(pool, !isOpen);
    };
    return made;
  }

  /**
   * @param {ThreadRow} pool
   * @param {boolean} isOpen
   */
  open(pool, isOpen) {
    if (isOpen) this.openPools.add(pool.key);
    else this.openPools.delete(pool.key);
    if (this.view) this.show(this.view);
  }

  /** @param {View} view */
  show(view) {
    this.view = view;
    this.whole = view.threads.reduce((sum, weight) => sum + weight, 0);
    const threads = view.profile.threads
      .map(({ name, tid }, id) => ({ key: `tid:${tid}`, name, tid, weight: view.threads[id] }))
      .filter(({ weight }) => weight)
      .sort((a, b) => b.weight - a.weight);
    /** @type {Map<string, {weight: number, members: ThreadRow[]}>} */
    const pools = new Map();
    for (const thread of threads) {
      const pool = pools.get(Threads.poolOf(thread.name)) ?? { weight: 0, members: [] };
      pools.set(Threads.poolOf(thread.name), pool);
      pool.weight += thread.weight;
      pool.members.push(thread);
    }
    const rows = [...pools]
      .sort((a, b) => b[1].weight - a[1].weight)
      .flatMap(([name, { weight, members }]) => {
        if (members.length === 1) return members;
        const pool = { key: `pool:${name}`, name, weight, size: members.length };
        const shown = this.openPools.has(pool.key) ? members : [];
        return [pool, ...shown.map((member) => ({ ...member, isMember: true }))];
      });
    this.table.show(rows);
  }
}

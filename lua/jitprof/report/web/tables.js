// The tables of methods and of threads.
/* exported Tables */
"use strict";

class Tables {
  static PAGE = 100;

  /**
   * @param {any} data the page's
   * @param {(weight: number) => string} amount
   * @param {(changes: Record<string, string>) => void} change
   */
  constructor(data, amount, change) {
    this.data = data;
    this.amount = amount;
    this.change = change;
    this.limit = Tables.PAGE;
    /** @type {Set<string>} */
    this.openPools = new Set();
  }

  /**
   * Threads whose names differ only in a last number are a pool.
   * @param {string} name
   */
  static poolOf(name) {
    return name.replace(/\d+$/, "*");
  }

  /**
   * @param {string} label
   * @param {string} key tells it from the others, so that it keeps the focus when redrawn
   * @param {() => void} action
   */
  static button(label, key, action) {
    const button = element("button.plain", label);
    button.id = key;
    button.onclick = () => {
      action();
      document.getElementById(key)?.focus({ preventScroll: true });
    };
    return button;
  }

  /** @param {number} share */
  static shareCell(share) {
    const cell = element("td.number.share", percent(share));
    cell.style.setProperty("--share", `${100 * share}%`);
    return cell;
  }

  /**
   * @param {View} view
   * @param {number} fn
   * @param {string} place
   * @param {boolean} [isInclusive] its own time holds that of inlined code
   */
  methodCell(view, fn, place, isInclusive) {
    const { name, module } = view.profile.functions[fn];
    const label = place === "method" ? name : shortName(name);
    const button = Tables.button(label, `${place}-${fn}`, () => this.change({ method: `${fn}` }));
    button.title = name;
    const remarks = [place === "method" && module, isInclusive && "+inlined"];
    return element("td.name", button, ...remarks.map((text) => text && element("small", text)));
  }

  /**
   * @param {View} view
   * @param {boolean[] | undefined} matches
   */
  showMethods(view, matches) {
    const sort = urlState.get("sort") || "self";
    const key = sort.replace("-", "");
    const methods = view.methods.filter(({ fn }) => !matches || matches[fn]);
    methods.sort((a, b) => {
      if (key === "name") return a.name < b.name ? -1 : 1;
      return (key === "total" ? b.total - a.total : b.self - a.self) || b.total - a.total;
    });
    if (sort !== key) methods.reverse();
    const heading = (/** @type {string} */ label, /** @type {string} */ column) => {
      const resort = () => this.change({ sort: sort === column ? `-${column}` : column });
      const cell = element(
        column === "name" ? "th" : "th.number",
        Tables.button(label, `sort-${column}`, resort),
      );
      if (column === key)
        cell.ariaSort = (sort === key) === (key === "name") ? "ascending" : "descending";
      return cell;
    };
    const chosen = view.methods.find(({ fn }) => `${fn}` === urlState.get("method")) ?? methods[0];
    const rows = methods
      .slice(0, this.limit)
      .map((method) =>
        element(
          method === chosen ? "tr.chosen" : "tr",
          Tables.shareCell(method.self / view.weight),
          Tables.shareCell(method.total / view.weight),
          element("td.number.wide", this.amount(method.self)),
          this.methodCell(view, method.fn, "method", view.included(method.leaves).length > 0),
        ),
      );
    const amountHeading = element(
      "th.number.wide",
      this.data.unit === "nanoseconds" ? "Self time" : "Self count",
    );
    const headings = [
      heading("Self", "self"),
      heading("Total", "total"),
      amountHeading,
      heading("Method", "name"),
    ];
    byId("method-table").replaceChildren(
      element("thead", element("tr", ...headings)),
      element("tbody", ...rows),
    );
    byId("more").hidden = methods.length <= this.limit;
    byId("more").textContent = `Show more of ${integer(methods.length)}`;
    byId("more").onclick = () => {
      this.limit *= 3;
      this.showMethods(view, matches);
    };
    byId("neighbours").replaceChildren(
      ...(chosen ? this.neighbours(view, chosen) : ["No method matches."]),
    );
  }

  /**
   * @param {View} view
   * @param {{fn: number, leaves: number[]}} method
   */
  neighbours(view, { fn, leaves }) {
    const sides = view.neighbours(fn).flatMap((list, side) => {
      const title = ["Callers", "Callees"][side];
      const rows = list
        .slice(0, Tables.PAGE)
        .map(([each, weight]) =>
          element("tr", Tables.shareCell(weight / view.weight), this.methodCell(view, each, title)),
        );
      return [
        element("h3", title),
        rows.length ? element("table", ...rows) : element("p.quiet", "None was recorded."),
      ];
    });
    const included = view.included(leaves).map((name) => element("tr", element("td.name", name)));
    if (included.length) {
      sides.unshift(
        element("h3", "Inlined"),
        element("p.quiet", "Self includes any time in these, which the runtime cannot tell apart."),
        element("table", ...included),
      );
    }
    return [element("b", view.profile.functions[fn].name), ...sides];
  }

  /** @param {View} view */
  showThreads(view) {
    const all = view.threads.reduce((sum, weight) => sum + weight, 0);
    const threads = view.profile.threads.map((thread, id) => ({
      ...thread,
      weight: view.threads[id],
    }));
    /** @type {Map<string, {weight: number, members: typeof threads}>} */
    const pools = new Map();
    for (const thread of threads
      .filter(({ weight }) => weight)
      .sort((a, b) => b.weight - a.weight)) {
      const pool = pools.get(Tables.poolOf(thread.name)) ?? { weight: 0, members: [] };
      pools.set(Tables.poolOf(thread.name), pool);
      pool.weight += thread.weight;
      pool.members.push(thread);
    }
    /** @type {(tag: string, name: string, key: string, weight: number, ...ids: (Node | string)[]) => HTMLElement} */
    const row = (tag, name, key, weight, ...ids) => {
      const isChosen = urlState.get("thread") === key;
      const choose = () => this.change({ thread: isChosen ? "" : key, zoom: "" });
      return element(
        isChosen ? `${tag}.chosen` : tag,
        Tables.shareCell(weight / all),
        element("td.number.wide", this.amount(weight)),
        element("td.name", Tables.button(name || "[no name]", `thread-${key}`, choose)),
        ...ids.map((id) => element("td.number.id", id)),
      );
    };
    const threadRow = (
      /** @type {string} */ tag,
      /** @type {typeof threads[0]} */ { name, tid, weight },
    ) =>
      row(tag, name, `tid:${tid}`, weight, `${tid}`, `${this.data.manifest.ns_tids?.[tid] ?? "–"}`);
    const body = element("tbody");
    for (const [name, { weight, members }] of [...pools].sort(
      (a, b) => b[1].weight - a[1].weight,
    )) {
      if (members.length === 1) {
        body.append(threadRow("tr", members[0]));
        continue;
      }
      const isOpen = this.openPools.has(name);
      const toggle = Tables.button(
        `${isOpen ? "▾" : "▸"} ${members.length} threads`,
        `open-${name}`,
        () => {
          if (!this.openPools.delete(name)) this.openPools.add(name);
          this.showThreads(view);
        },
      );
      toggle.ariaExpanded = `${isOpen}`;
      body.append(row("tr", name, `pool:${name}`, weight, toggle, ""));
      for (const member of isOpen ? members : []) body.append(threadRow("tr.member", member));
    }
    const headings = element(
      "tr",
      element("th.number", "Share"),
      element("th.number.wide", this.data.unit === "nanoseconds" ? "Time" : "Count"),
      element("th", "Thread"),
      element("th.number.id", "Host tid"),
      element("th.number.id", "Container tid"),
    );
    byId("thread-table").replaceChildren(element("thead", headings), body);
  }
}

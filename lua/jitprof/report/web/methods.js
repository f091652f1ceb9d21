// The table of methods, and the callers and callees of the chosen one.
/* exported Methods */
"use strict";

/** @typedef {View["methods"][0]} Method */

class Methods {
  /**
   * @param {any} data the page's
   * @param {(weight: number) => string} amount
   * @param {(changes: Record<string, string>) => void} change
   * @param {Names} names
   */
  constructor(data, amount, change, names) {
    this.names = names;
    this.whole = 0;
    this.chosen = -1;
    const noun = data.unit === "nanoseconds" ? "time" : "count";
    /** @type {Table<Method>} */
    this.table = new Table(byId("method-table"), {
      label: "Methods",
      columns: [
        Table.shares("Self", (/** @type {Method} */ row) => row.self / this.whole, "self"),
        Table.shares("Total", (/** @type {Method} */ row) => row.total / this.whole, "total"),
        { heading: `Self ${noun}`, style: "number", cell: (row) => amount(row.self) },
        { heading: "Method", style: "name", cell: (row) => row.name, sort: "name", value: (row) => row.name },
      ],
      key: (row) => `${row.fn}`,
      style: (row) => (row.fn === this.chosen ? "chosen" : ""),
      onChoose: (row) => change({ method: `${row.fn}` }),
      onSort: (sort) => change({ sort }),
    });
  }

  /**
   * @param {View} view
   * @param {boolean[] | undefined} matches for each function
   */
  show(view, matches) {
    const methods = view.methods.filter(({ fn }) => !matches || matches[fn]);
    methods.sort((a, b) => b.self - a.self || b.total - a.total);
    this.whole = view.weight;
    this.chosen = (methods.find(({ fn }) => `${fn}` === urlState.get("method")) ?? methods[0])?.fn;
    this.table.show(methods, urlState.get("sort") || "self");
    const rows = (this.chosen === undefined ? [] : view.neighbours(this.chosen).flat()).map(([fn, weight]) =>
      element("tr", element("td.number", percent(weight / view.weight)), element("td.name", this.names.label(view.profile.functions[fn].name))),
    );
    byId("neighbours").replaceChildren(element("table", ...rows));
  }
}

// The table of methods. The chosen one, or else the first, is shown in the panel beside it.
/* exported Methods */
"use strict";

/** @typedef {View["methods"][0]} Method */

class Methods {
  /**
   * @param {(weight: number) => string} amount
   * @param {Names} names
   */
  constructor(amount, names) {
    this.amount = amount;
    this.names = names;
    /** @type {View} */
    this.view;
    /** @type {number | undefined} */
    this.asked = undefined;
    this.neighbours = new Neighbours(this);
    /** @type {Table<Method>} */
    this.table = new Table(byId("method-table"), {
      label: "Methods. The right arrow key goes to a method's callers.",
      columns: [
        this.column("Self", (/** @type {Method} */ row) => row.self, "self"),
        this.column("Total", (/** @type {Method} */ row) => row.total, "total"),
        {
          heading: "Method",
          style: "name",
          cell: ({ fn, leaves }) => [
            ...this.nameOf(fn),
            this.view.included(leaves).length > 0 && element("small", "+inlined"),
          ],
          sort: "name",
          value: ({ name }) => names.label(name).toLowerCase(),
        },
      ],
      key: ({ fn }) => `${fn}`,
      style: ({ fn }) => (fn === this.chosen ? "chosen" : ""),
      onChoose: ({ fn }) => urlState.set({ method: `${fn}` }),
      onSideways: ({ fn }, isRight) => {
        if (!isRight) return;
        urlState.set({ method: `${fn}` });
        byId("callers").focus();
      },
      onSort: (sort) => urlState.set({ sort }),
    });
  }

  /** @returns {number | undefined} */
  get chosen() {
    return this.asked ?? this.table.rows[0]?.fn;
  }

  /**
   * A column of weights, each as a share of the view and as an amount.
   * @template R
   * @param {string} heading
   * @param {(row: R) => number} weightOf
   * @param {string} [sort]
   * @returns {Column<R>}
   */
  column(heading, weightOf, sort) {
    const share = (/** @type {R} */ row) => weightOf(row) / this.view.weight;
    return {
      ...Table.shares(heading, share, sort),
      style: "number.both",
      cell: (row) => {
        if (!weightOf(row)) return element("span", "–");
        return [percent(share(row)), " ", element("span", this.amount(weightOf(row)))];
      },
    };
  }

  /**
   * With its module, since two modules may each have a function of one name.
   * @param {number} fn
   */
  nameOf(fn) {
    const { name, module } = this.view.profile.functions[fn];
    const hasModule = Boolean(module) && !name.startsWith("[");
    return [this.names.cell(name), hasModule && element("small", module)];
  }

  /**
   * @param {View} view
   * @param {boolean[] | undefined} matches for each function
   */
  show(view, matches) {
    this.view = view;
    const before = this.chosen;
    const asked = urlState.get("method");
    this.asked = /^\d+$/.test(asked) && view.profile.functions[+asked] ? +asked : undefined;
    const methods = matches ? view.methods.filter(({ fn }) => matches[fn]) : view.methods;
    this.table.show(methods, urlState.get("sort") || "self");
    byId("method-table").hidden = !methods.length;
    byId("no-methods").hidden = methods.length > 0;
    byId("methods-panel").classList.toggle("has-choice", this.asked !== undefined);
    byId("neighbours").hidden = this.chosen === undefined;
    if (this.chosen !== undefined) this.neighbours.show(view, this.chosen);
    if (this.chosen !== before) this.table.goToChosen();
  }
}

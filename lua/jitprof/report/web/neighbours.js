// The panel beside the table of methods: one method's figures, its callers and its callees.
/* exported Neighbours */
"use strict";

/** @typedef {{fn: number, weight: number}} Neighbour */

class Neighbours {
  /** The callee of a method's own time, and the caller of a stack's outermost frame. */
  static NOBODY = -1;

  /**
   * @param {Methods} methods the table that it belongs to
   */
  constructor(methods) {
    this.methods = methods;
    this.fn = Neighbours.NOBODY;
    this.callers = this.makeTable("callers", "Callers", "No caller was recorded");
    this.callees = this.makeTable("callees", "Callees", "Its own code");
    byId("close-neighbours").onclick = () => urlState.set({ method: "" });
  }

  /**
   * As on the command line, a sample counts once, at its innermost call of the function. So each
   * side adds up to the function's total, under recursion too.
   * @param {View} view
   * @param {number} wanted
   */
  static sum({ profile, self }, wanted) {
    const { size, caller, fn, isOutermost } = profile;
    const { NOBODY } = Neighbours;
    // For each stack that holds the function, the frames around its innermost call.
    const holds = new Uint8Array(size);
    const [above, below] = [new Int32Array(size), new Int32Array(size)];
    /** @type {Map<number, number>[]} */
    const [callers, callees] = [new Map(), new Map()];
    let isRecursive = false;
    for (let id = 1; id < size; id++) {
      const parent = caller[id];
      const isCalledByIt = parent > 0 && fn[parent] === wanted;
      if (fn[id] === wanted) {
        holds[id] = isOutermost[id] ? 1 : 2;
        above[id] = parent ? fn[parent] : NOBODY;
        if (isCalledByIt) above[id] = above[parent];
        below[id] = NOBODY;
      } else {
        holds[id] = holds[parent];
        above[id] = above[parent];
        below[id] = isCalledByIt ? fn[id] : below[parent];
      }
      if (!holds[id] || !self[id]) continue;
      isRecursive ||= holds[id] > 1;
      callers.set(above[id], (callers.get(above[id]) ?? 0) + self[id]);
      callees.set(below[id], (callees.get(below[id]) ?? 0) + self[id]);
    }
    const list = (/** @type {Map<number, number>} */ sums) =>
      [...sums]
        .map(([fn, weight]) => ({ fn, weight }))
        .sort((a, b) => b.weight - a.weight || a.fn - b.fn);
    return { callers: list(callers), callees: list(callees), isRecursive };
  }

  /**
   * @param {string} id
   * @param {string} heading
   * @param {string} nobody what the row that has no function says
   * @returns {Table<Neighbour>}
   */
  makeTable(id, heading, nobody) {
    const { methods } = this;
    const choose = (/** @type {Neighbour} */ { fn }) => {
      if (fn !== Neighbours.NOBODY) urlState.set({ method: `${fn}` });
    };
    return new Table(byId(id), {
      label: heading,
      columns: [
        methods.column("", (/** @type {Neighbour} */ row) => row.weight),
        {
          heading,
          style: "name",
          cell: ({ fn }) => (fn === Neighbours.NOBODY ? nobody : methods.nameOf(fn)),
        },
      ],
      key: ({ fn }) => `${this.fn} ${fn}`,
      style: ({ fn }) => (fn === Neighbours.NOBODY ? "nobody" : ""),
      onChoose: choose,
      onSideways: (row, isRight) => (isRight ? choose(row) : methods.table.table.focus()),
      page: 8,
    });
  }

  /**
   * @param {View} view
   * @param {number} fn it may have no samples in this view
   */
  show(view, fn) {
    const { names, amount } = this.methods;
    const { name, module } = view.profile.functions[fn];
    const method = view.methods.find((each) => each.fn === fn);
    if (fn !== this.fn) {
      for (const table of [this.callers, this.callees]) table.rewind();
      byId("neighbours").scrollTop = 0;
    }
    this.fn = fn;
    byId("method-label").textContent = names.label(name);
    byId("method-name").replaceChildren(
      name === names.label(name) ? "" : element("span", name),
      module && !name.startsWith("[") ? element("span", `in ${module}`) : "",
    );
    byId("callers").hidden = !method;
    byId("callees").hidden = !method || method.self === method.total;
    byId("method-notes").replaceChildren();
    if (!method) {
      byId("method-figures").replaceChildren("It has no samples in this selection.");
      return;
    }

    const figure = (/** @type {string} */ label, /** @type {number} */ weight) =>
      element("span", `${label} `, element("b", percent(weight / view.weight)), ` ${amount(weight)}`);
    byId("method-figures").replaceChildren(figure("Total", method.total), figure("Self", method.self));
    const { callers, callees, isRecursive } = Neighbours.sum(view, fn);
    this.callers.show(callers);
    this.callees.show(callees);
    // These need not be functions of the profile, so they are told apart among themselves.
    const inlined = view.included(method.leaves);
    const inlinedNames = new Names(inlined);
    const included = inlined.map((each) => element("li", inlinedNames.cell(each)));
    const notes = [
      isRecursive && element("p", "It is recursive. Each sample counts once, at its innermost call."),
      included.length > 0 &&
        element(
          "div",
          "Self includes any time in this inlined code, which the runtime cannot tell apart:",
          element("ul", ...included),
        ),
    ];
    byId("method-notes").append(...notes.map((note) => note || ""));
  }
}

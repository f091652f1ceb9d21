// diff.html. Every control changes the address, and the page is drawn from that.
"use strict";

(() => {
  const data = pageData();
  const { functions, nodes } = new Changes(data);
  const names = new Names(data.names);
  const [cost, share] = [new Measure(data, false), new Measure(data, true)];
  let measure = cost;
  /** @type {"self" | "total"} */
  let by = data.by;
  let largest = 0;
  let listed = "";

  /**
   * A row of buttons, of which the address holds one. Returns a function that says which.
   * @param {string} key in the address, and the id of the row
   * @param {Record<string, string>} labels by value
   * @param {string} usual
   */
  function addSwitch(key, labels, usual) {
    for (const [value, label] of Object.entries(labels)) {
      const button = element("button", label);
      button.id = `${key}-${value}`;
      button.onclick = () => urlState.set({ [key]: value === usual ? "" : value });
      byId(key).append(button);
    }
    return () => {
      const chosen = Object.hasOwn(labels, urlState.get(key)) ? urlState.get(key) : usual;
      for (const value in labels) byId(`${key}-${value}`).ariaPressed = `${value === chosen}`;
      return chosen;
    };
  }

  /** @param {number} fn */
  const toggle = (fn) => urlState.set({ method: urlState.get("method") === `${fn}` ? "" : `${fn}` });

  showDiffHeader(data, cost);
  const callers = byId("changed-callers");
  if (data.callers.length) callers.append(element("span.quiet", "Callers that changed"));
  for (const fn of data.callers) {
    const { name, total } = functions[fn];
    const amount = element(`b.${cost.direction(total)}`, cost.difference(total));
    const button = element("button", `${names.label(name)} `, amount);
    button.title = name;
    button.onclick = () => urlState.set({ method: `${fn}`, by: "total", search: "" });
    callers.append(button);
  }

  const unitName = data.unit === "a second" ? "events/s" : data.unit;
  const costLabel = unitName === "threads" ? "Time" : unitName[0].toUpperCase() + unitName.slice(1);
  const chosenMeasure = addSwitch("measure", { cost: costLabel, share: "Shares" }, "cost");
  const chosenWidths = addSwitch("widths", { before: "Before", both: "Both", after: "After" }, "both");
  const chosenBy = addSwitch("by", { self: "Self", total: "Total" }, data.by);
  const search = new Search(byId("search-bar"));

  /** @type {FlameGraph<DiffNode>} */
  const flame = new FlameGraph(byId("flame"), {
    names,
    id: (/** @type {DiffNode} */ node) => node.fn,
    colour: (node) => measure.colour(node.change),
    tooltip: ({ name, change }) => [
      element("b", name),
      element("div", measure.describe(change)),
      element("div.quiet", (measure === cost ? share : cost).describe(change)),
    ],
  });

  /** @type {(side: "before" | "after", heading: string) => Column<ChangedFunction>} */
  const sideColumn = (side, heading) => ({
    heading,
    style: "number",
    sort: side,
    value: (row) => measure[side](row[by]),
    cell: (row) => measure.figure(measure[side](row[by])),
  });
  const table = new Table(byId("functions"), {
    label: "Functions",
    key: (/** @type {ChangedFunction} */ row) => `${row.fn}`,
    columns: [
      {
        heading: "Change",
        style: "number.change",
        sort: "change",
        // What is certain comes first: noise ranks below zero, in the order of its size.
        value: (row) => (measure.isNoise(row[by]) ? -1 : 0) + sizeOf(row),
        bar: (row) => sizeOf(row) / (largest || 1),
        cell: (row) => measure.difference(row[by]),
      },
      {
        heading: "Ratio",
        style: "number.wide",
        sort: "ratio",
        value: (row) => measure.strength(row[by]),
        cell: (row) => measure.ratio(row[by]),
      },
      sideColumn("before", "Before"),
      sideColumn("after", "After"),
      {
        heading: "Function",
        style: "name",
        sort: "name",
        value: (row) => row.name,
        cell: (row) => names.cell(row.name),
      },
    ],
    style(row) {
      const way = measure.direction(row[by]);
      return urlState.get("method") === `${row.fn}` ? `${way}.chosen` : way;
    },
    onChoose: (row) => toggle(row.fn),
    onSort: (order) => urlState.set({ sort: order === "change" ? "" : order }),
  });
  // Of functions with one figure, the application's own say most.
  const ownFirst = [true, false].flatMap((isOwn) => functions.filter((row) => row.isOwn === isOwn));

  /** @param {ChangedFunction} row */
  function sizeOf(row) {
    return Math.abs(measure.gain(row[by])) / Math.max(...measure.wholes);
  }

  /** @param {boolean[] | undefined} marked for each function */
  function drawFlame(marked) {
    const widths = chosenWidths();
    for (const node of nodes) {
      const before = widths === "after" ? 0 : measure.before(node.change);
      node.weight = before + (widths === "before" ? 0 : measure.after(node.change));
    }
    flame.show(nodes[0], marked && ((node) => marked[node.fn]));
    const keys = flame.stepper()
      ? { "--match": "Match", "--match-trail": "Leads to a match" }
      : { "--more": "More", "--less": "Less", "--faded": "Within noise" };
    const legend = Object.entries(keys).map(([colour, words]) => legendKey(colour, words));
    byId("legend").replaceChildren(...legend);
  }

  /** @param {boolean[] | undefined} matches for each function */
  function drawTable(matches) {
    // Sorting every function again would slow each zoom, and each choice of a row.
    const listing = `${measure.isShare} ${by} ${urlState.get("sort")} ${urlState.get("search")}`;
    if (listing === listed) return table.draw();
    listed = listing;
    const rows = ownFirst.filter((row) =>
      matches ? matches[row.fn] : row[by].before + row[by].after > 0,
    );
    largest = rows.reduce((most, row) => Math.max(most, sizeOf(row)), 0);
    table.show(rows, urlState.get("sort") || "change");
    const what = by === "self" ? "Each function's own code" : "Each function with all that it calls";
    const unit = measure.isShare ? "as a share of its side" : `in ${unitName}`;
    byId("table-note").textContent = `${what}, ${unit}. ~ is within noise.`;
  }

  onKey("f", () => byId("flame").focus());
  onKey("m", () => byId("functions").focus());
  const KEYS = ["measure", "widths", "by", "sort", "search", "method", "zoom"];
  byId("reset").onclick = () => urlState.set(Object.fromEntries(KEYS.map((key) => [key, ""])));
  urlState.watch(() => {
    measure = chosenMeasure() === "share" ? share : cost;
    by = chosenBy() === "total" ? "total" : "self";
    const test = Search.test();
    const matches = test && functions.map(({ name }) => test(name));
    const chosen = functions[parseInt(urlState.get("method"))];
    drawFlame(chosen ? functions.map((row) => row === chosen) : matches);
    drawTable(matches);
    const count = table.rows.length;
    const found = count === 1 ? "1 function" : `${integer(count)} functions`;
    const places = flame.describeMatches() || (matches && count ? "not in the graph" : "");
    search.show([count ? found : "No function matches"], flame.stepper(), matches && places);
    byId("reset").hidden = !KEYS.some(urlState.get);
  });
  document.body.dataset.ready = "true";
})();

// A sortable table. It is one tab stop: the focus stays on the table, and arrow keys move a cursor.
/* exported Table */
"use strict";

/**
 * @template R
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: R) => Node | string | (Node | string | false)[]} cell
 * @property {string} [style] the classes of its cells, as in "number.wide"
 * @property {(row: R) => number} [bar] the share of the cell to shade
 * @property {string} [sort] its name in an order: "total", or "-total" for the reverse
 * @property {(row: R) => number | string} [value] numbers sort largest first, and text from A
 */

/** @template R */
class Table {
  static PAGE = 100;

  /**
   * @param {HTMLElement} table an empty one with an id
   * @param {object} options
   * @param {string} options.label for screen readers
   * @param {Column<R>[]} options.columns read at each `show`
   * @param {(row: R) => string} options.key tells a row from the others, over redraws too
   * @param {(row: R) => string} [options.style] a row's classes, as in "depth-1.chosen"
   * @param {(row: R) => void} [options.onChoose] for a click or Enter
   * @param {(row: R, isRight: boolean) => void} [options.onSideways] for the left and right keys
   * @param {(order: string) => void} [options.onSort] should lead to `show` in that order
   * @param {number} [options.page] how many rows to show at first
   */
  constructor(table, options) {
    this.table = table;
    this.options = options;
    this.limit = options.page ?? Table.PAGE;
    /** @type {R[]} in the order shown, with those past the limit */
    this.rows = [];
    this.order = "";
    /** @type {Map<HTMLElement, {key: string, row?: R, act: () => void}>} where the cursor can be */
    this.stops = new Map();
    this.cursor = "";

    table.tabIndex = 0;
    table.role = "grid";
    table.ariaLabel = options.label;
    table.onkeydown = (event) => this.press(event);
  }

  /**
   * A column of shares, with a bar behind each.
   * @template R
   * @param {string} heading
   * @param {(row: R) => number} share
   * @param {string} [sort]
   * @returns {Column<R>}
   */
  static shares(heading, share, sort) {
    const cell = (/** @type {R} */ row) => percent(share(row));
    return { heading, cell, style: "number", bar: share, sort, value: share };
  }

  /**
   * @param {R[]} rows equal ones keep their order
   * @param {string} [order] a column's `sort`; without one, the rows stay as they are
   */
  show(rows, order = "") {
    const value = this.options.columns.find(({ sort }) => sort === order.replace(/^-/, ""))?.value;
    const sign = order.startsWith("-") ? -1 : 1;
    this.order = order;
    this.rows = rows;
    if (value) {
      const sorted = rows.map((row) => ({ row, by: value(row) }));
      sorted.sort(({ by: a }, { by: b }) => {
        if (a === b) return 0;
        return a < b === (typeof b === "string") ? -sign : sign;
      });
      this.rows = sorted.map(({ row }) => row);
    }
    this.draw();
  }

  /** Forgets the cursor and any "Show more", for rows that have nothing to do with the last ones. */
  rewind() {
    this.cursor = "";
    this.limit = this.options.page ?? Table.PAGE;
  }

  /** Brings the chosen row into the table's own frame. The page stays where it is. */
  goToChosen() {
    const [row, frame] = [this.table.querySelector("tr.chosen"), this.table.parentElement];
    if (!row || !frame) return;
    if (this.cursor.startsWith("row ")) {
      this.cursor = "";
      this.mark(row);
    }
    const [inner, outer] = [row.getBoundingClientRect(), frame.getBoundingClientRect()];
    if (inner.top < outer.top || inner.bottom > outer.bottom)
      frame.scrollTop += inner.top - outer.top - outer.height / 3;
  }

  draw() {
    const { table, rows, limit } = this;
    const { columns } = this.options;
    this.stops.clear();
    table.replaceChildren(
      element("thead", element("tr", ...columns.map((column) => this.heading(column)))),
      element("tbody", ...rows.slice(0, limit).map((row) => this.line(row))),
    );
    if (rows.length > limit) {
      const cell = element("td.more", `Show more of ${integer(rows.length)}`);
      cell.setAttribute("colspan", `${columns.length}`);
      const showMore = () => {
        this.limit *= 3;
        this.cursor = `row ${this.options.key(rows[limit])}`;
        this.draw();
      };
      table.append(element("tfoot", this.addStop(element("tr", cell), "more", showMore)));
    }
    const kept = [...this.stops].find(([, { key }]) => key === this.cursor)?.[0];
    this.mark(kept ?? table.querySelector("tr.chosen") ?? table.querySelector("tbody tr"));
  }

  /** @param {Column<R>} column */
  heading({ heading, style, sort, value }) {
    const cell = element(style ? `th.${style}` : "th", heading);
    const { onSort } = this.options;
    if (!sort || !onSort) return cell;
    cell.dataset.sort = sort;
    if (this.rows.length && this.order.replace(/^-/, "") === sort) {
      const isText = typeof value?.(this.rows[0]) === "string";
      cell.ariaSort = isText === (this.order === sort) ? "ascending" : "descending";
    }
    return this.addStop(cell, `sort ${sort}`, () => onSort(this.order === sort ? `-${sort}` : sort));
  }

  /** @param {R} row */
  line(row) {
    const { columns, key, style, onChoose } = this.options;
    const cells = columns.map((column) => {
      const cell = element(column.style ? `td.${column.style}` : "td", ...[column.cell(row)].flat());
      if (column.bar) {
        cell.classList.add("share");
        cell.style.setProperty("--share", `${100 * column.bar(row)}%`);
      }
      return cell;
    });
    const line = element(["tr", style?.(row), onChoose && "choice"].filter(Boolean).join("."), ...cells);
    return this.addStop(line, `row ${key(row)}`, () => onChoose?.(row), row);
  }

  /**
   * @param {HTMLElement} stop
   * @param {string} key
   * @param {() => void} act
   * @param {R} [row]
   */
  addStop(stop, key, act, row) {
    stop.id = `${this.table.id}-${this.stops.size}`;
    this.stops.set(stop, { key, row, act });
    stop.onclick = () => {
      // A drag that selects a name, to copy it, is no choice.
      if (getSelection()?.type === "Range" && stop.contains(getSelection()?.anchorNode ?? null)) return;
      this.cursor = key;
      this.mark(stop);
      act();
    };
    return stop;
  }

  /** @param {Element | null} stop */
  mark(stop) {
    this.table.querySelector(".cursor")?.classList.remove("cursor");
    stop?.classList.add("cursor");
    this.table.setAttribute("aria-activedescendant", stop?.id ?? "");
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const from = /** @type {HTMLElement} */ (this.table.querySelector(".cursor"));
    const stop = this.stops.get(from);
    if (!stop || event.altKey || event.ctrlKey || event.metaKey) return;
    const headings = [...this.stops.keys()].filter((each) => each.dataset.sort);
    const lines = [...this.stops.keys()].filter((each) => !each.dataset.sort);
    const at = lines.indexOf(from);
    const line = (/** @type {number} */ to) => lines[Math.max(0, Math.min(to, lines.length - 1))];
    const sideways = (/** @type {number} */ step) => {
      if (at < 0) return headings[headings.indexOf(from) + step];
      if (stop.row !== undefined) this.options.onSideways?.(stop.row, step > 0);
    };
    /** @type {Record<string, () => HTMLElement | void>} */
    const moves = {
      ArrowUp: () => {
        if (at === 0) return headings.find((each) => each.ariaSort) ?? headings[0];
        return lines[at - 1];
      },
      ArrowDown: () => line(at + 1),
      PageUp: () => line(at - 10),
      PageDown: () => line(at + 10),
      Home: () => line(0),
      End: () => line(Infinity),
      ArrowLeft: () => sideways(-1),
      ArrowRight: () => sideways(1),
      Enter: stop.act,
      " ": stop.act,
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    const to = moves[event.key]();
    if (!(to instanceof HTMLElement)) return;
    this.cursor = this.stops.get(to)?.key ?? "";
    this.mark(to);
    to.scrollIntoView({ block: "nearest" });
  }
}

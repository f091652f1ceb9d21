// A table of threads or processes, whose groups fold into one row. Choosing a row narrows the page.
/* exported GroupTable */
"use strict";

/**
 * @typedef {object} Group
 * @property {string} key what the address has when it is chosen
 * @property {string} name
 * @property {number} weight
 * @property {string} id the pid or tid of a single one; of a group, how many it has
 * @property {string} [remark] follows the name
 * @property {string} [inside] its id in its container
 * @property {Group[]} [members]
 * @property {number} [depth]
 */

class GroupTable {
  /**
   * @param {HTMLElement} table
   * @param {object} options
   * @param {string} options.label
   * @param {string} options.key of the address
   * @param {string[]} options.headings of the name, the id and maybe the id inside
   * @param {Units} options.units
   * @param {Record<string, string>} [options.clears] what else a choice changes in the address
   */
  constructor(table, { label, key, headings, units, clears }) {
    /** @type {Map<string, boolean>} the groups that the user has opened or closed */
    this.opened = new Map();
    /** @type {Group[]} */
    this.groups = [];
    this.startsOpen = false;
    this.whole = 0;
    const isChosen = (/** @type {Group} */ row) => urlState.get(key) === row.key;
    /** @type {Record<string, string>} */
    const amounts = { nanoseconds: "Time", bytes: "Bytes" };
    const heading = amounts[units.unit] ?? "Count";
    /** @type {Column<Group>[]} */
    const columns = [
      Table.shares("Share", (/** @type {Group} */ row) => row.weight / this.whole),
      { heading, style: "number", cell: (row) => units.amount(row.weight) },
      {
        heading: headings[0],
        style: "name",
        cell: (row) => [row.name, Boolean(row.remark) && element("small", ` ${row.remark}`)],
      },
      { heading: headings[1], style: "number.id", cell: (row) => this.idCell(row) },
    ];
    if (headings[2])
      columns.push({ heading: headings[2], style: "number.id.wide", cell: (row) => row.inside ?? "" });
    /** @type {Table<Group>} */
    this.table = new Table(table, {
      label,
      columns,
      key: (row) => row.key,
      style: (row) => `depth-${row.depth}${isChosen(row) ? ".chosen" : ""}`,
      onChoose: (row) => urlState.set({ ...clears, [key]: isChosen(row) ? "" : row.key }),
      onSideways: (row, isRight) => this.open(row, isRight),
    });
  }

  /** @param {Group} group */
  isOpen(group) {
    return this.opened.get(group.key) ?? this.startsOpen;
  }

  /** @param {Group} row */
  idCell(row) {
    if (!row.members) return row.id;
    const toggle = element("span.toggle", `${this.isOpen(row) ? "▾" : "▸"} ${row.id}`);
    toggle.onclick = (event) => {
      event.stopPropagation();
      this.open(row, !this.isOpen(row));
    };
    return toggle;
  }

  /**
   * @param {Group} group
   * @param {boolean} isOpen
   */
  open(group, isOpen) {
    this.opened.set(group.key, isOpen);
    this.show(this.groups, this.whole, this.startsOpen);
  }

  /**
   * @param {Group[]} groups
   * @param {number} whole the weight that shares are of
   * @param {boolean} startsOpen
   */
  show(groups, whole, startsOpen) {
    Object.assign(this, { groups, whole, startsOpen });
    /** @type {(list: Group[], depth: number) => Group[]} */
    const flatten = (list, depth) =>
      [...list]
        .sort((a, b) => b.weight - a.weight)
        .flatMap((group) => [
          { ...group, depth },
          ...(group.members && this.isOpen(group) ? flatten(group.members, depth + 1) : []),
        ]);
    this.table.show(flatten(groups, 0));
  }

  /**
   * @template T
   * @param {T[]} items
   * @param {(item: T) => string} keyOf
   * @returns {T[][]} those with one key together
   */
  static gather(items, keyOf) {
    /** @type {Map<string, T[]>} */
    const lists = new Map();
    for (const item of items) {
      const list = lists.get(keyOf(item)) ?? [];
      lists.set(keyOf(item), list);
      list.push(item);
    }
    return [...lists.values()];
  }

  /** @param {{weight: number}[]} items */
  static weigh(items) {
    return items.reduce((sum, { weight }) => sum + weight, 0);
  }
}

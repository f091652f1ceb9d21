// Short labels for the names of functions, which keep what tells each from the others.
/* exported Names */
"use strict";

class Names {
  /** @param {string[]} all the names on the page */
  constructor(all) {
    this.all = all;
  }

  /**
   * "shop.orders.Cart.add(Item)" becomes "Cart.add".
   * @param {string} name
   */
  label(name) {
    return shortName(name);
  }

  /**
   * The best label that fits.
   * @param {string} name
   * @param {number} room
   * @param {(label: string) => number} widthOf
   */
  fit(name, room, widthOf) {
    if (room > 600 && widthOf(name) <= room) return name;
    let label = this.label(name);
    for (let width; label.length > 2 && (width = widthOf(label)) > room;) {
      label = `${label.slice(0, Math.max(1, (label.length * room) / width - 2))}…`;
    }
    return label;
  }
}

/**
 * "shop.orders.Cart.add(Item)" becomes "Cart.add".
 * @param {string} name
 */
function shortName(name) {
  if (name.startsWith("[")) return name.replace(/^\[unknown (?=\S+\+0x)/, "[");
  const plain = /^[\w$.:<>`+]+(?=\(|$)/.exec(name.replace(/(?<=\w)<[^<>]*>/g, ""));
  return plain
    ? plain[0]
        .split(/(?<!\.)\./)
        .slice(-2)
        .join(".")
    : name;
}

// Spells labels from the parts of a name that are marked as needed, and cuts them to a size.
/* exported NameLabel */
"use strict";

/** @typedef {{text: string, shared?: number, turn?: number}} Piece a word or its punctuation */

class NameLabel {
  static SHORTEST_WORD = 7;

  /** @param {Piece[]} pieces */
  static join(pieces) {
    return pieces.map(({ text }) => text).join("");
  }

  /**
   * Where the last few parts of a path begin. Closures and fillers do not count.
   * @param {NamePart[]} path
   * @param {number} count
   */
  static startOf(path, count) {
    let start = path.length;
    while (start > 0 && count > 0) {
      const part = path[--start];
      if (!part.isFiller && !part.isClosure) count--;
    }
    return start;
  }

  /**
   * @param {NamePart[]} path
   * @param {number} count how many of its last parts to show, even if they tell nothing
   * @param {number} longestList brackets that are shown list all they hold, if it is no longer.
   *   With 0, every word and comma that can go is left out.
   * @returns {Piece[]}
   */
  static spell(path, count, longestList) {
    const start = NameLabel.startOf(path, count);
    /** @type {Piece[]} */
    const pieces = [];
    let hasGap = false;
    path.forEach((part, at) => {
      if (!part.isNeeded && (at < start || part.isFiller)) {
        hasGap ||= !part.isFiller;
        return;
      }
      const hasWord = longestList || part.turn || at >= start;
      if (pieces.length) pieces.push({ text: hasGap || !hasWord ? "…" : part.separator });
      hasGap = false;
      if (hasWord) pieces.push(part);
      part.groups.forEach((group, place) => {
        const isOwnName = !part.text && !place;
        if (isOwnName || group.isNeeded)
          pieces.push(...NameLabel.spellGroup(group, longestList, isOwnName));
        const { after } = group;
        const isPartOfType = part.parent && longestList;
        if (after.turn || isPartOfType || /^[\w#$:]/.test(after.text)) pieces.push(after);
      });
    });
    return pieces;
  }

  /**
   * @param {NameGroup} group
   * @param {number} longestList
   * @param {boolean} isWhole
   * @returns {Piece[]}
   */
  static spellGroup({ text, items, close }, longestList, isWhole) {
    const spelt = items.map((item) => NameLabel.spell(item, 1, longestList));
    const isNeeded = items.map((item) => item.some((part) => part.isNeeded));
    isWhole ||= NameLabel.join(spelt.flat()).length + 2 * items.length <= longestList;
    if (!isNeeded.includes(true)) isNeeded[0] = true;
    const pieces = items.flatMap(([{ separator }], at) => {
      const isShown = isWhole || isNeeded[at];
      const followsGap = at > 0 && !isWhole && !isNeeded[at - 1];
      if (!isShown && followsGap) return [];
      const isTight = !longestList && (followsGap || !isShown);
      return [{ text: isTight ? "" : separator }, ...(isShown ? spelt[at] : [{ text: "…" }])];
    });
    return [{ text }, ...pieces, { text: close }];
  }

  /**
   * A label of at most `size` characters. It cuts long words, or else keeps only the function's own
   * word and the one that tells it from its nearest rival. The own word is the last to be cut.
   * @param {Piece[]} pieces
   * @param {Piece} own one of those
   * @param {number} size
   */
  static shorten(pieces, own, size) {
    const place = pieces.indexOf(own);
    const others = pieces.filter((piece) => piece !== own && piece.turn && piece.text);
    const [detail] = others.sort((a, b) => (b.turn ?? 0) - (a.turn ?? 0));
    let gist = [own, { text: "…" }, detail];
    if (pieces.indexOf(detail) < place) gist.reverse();
    // The place says more than "<anonymous>" does.
    if (own.text.startsWith("<") && pieces[place + 1]?.text === " (") gist = pieces.slice(place + 2, -1);
    for (const spared of [own, undefined]) {
      const label = NameLabel.squeeze(pieces, size, spared) ?? (detail && NameLabel.squeeze(gist, size, spared));
      if (label) return label;
    }
    const rest = NameLabel.join(pieces.slice(place));
    return NameLabel.cut(own.text.length < size ? { text: rest } : own, size);
  }

  /**
   * Cuts the longest words until all fit, unless that leaves too little of them.
   * @param {Piece[]} pieces
   * @param {number} size
   * @param {Piece} [spared] one that stays whole
   */
  static squeeze(pieces, size, spared) {
    for (let longest = size; longest >= NameLabel.SHORTEST_WORD; longest--) {
      const sizeOf = (/** @type {Piece} */ piece) =>
        Math.min(piece.text.length, piece === spared ? Infinity : longest);
      if (pieces.reduce((sum, piece) => sum + sizeOf(piece), 0) > size) continue;
      const words = pieces.map((piece) => NameLabel.cut(piece, sizeOf(piece)));
      return words.join("").replace(/…(\.|::|…)+/g, "…");
    }
    return undefined;
  }

  /**
   * Shortens a word, around the place where it first differs from those most like it.
   * @param {Piece} word
   * @param {number} size
   */
  static cut({ text, shared = 0 }, size) {
    if (text.length <= size) return text;
    let kept = [text.slice(0, Math.max(1, size - 1)), ""];
    if (shared >= size - 1 && size >= NameLabel.SHORTEST_WORD) {
      // It reads better from the start of a syllable, such as the "Con" of "StandardContext".
      const from = /(?:[A-Z]|(?<![A-Za-z]))[a-z]{0,2}$/.exec(text.slice(0, shared))?.index ?? shared;
      const head = Math.floor((size - 1) / 3);
      const tail = Math.max(size - 1 - head, text.length - from);
      if (tail < size) kept = [text.slice(0, size - 1 - tail), text.slice(-tail)];
      else kept = ["", text.slice(from, from + size - 2), ""];
    }
    return kept.join("…").replace(/\p{Surrogate}/gu, "");
  }
}

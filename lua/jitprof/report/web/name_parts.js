// Takes a function's name apart, by the punctuation that languages share.
/* exported NamePart, NameGroup */
"use strict";

/** Some text of a name, which a label may show or leave out. */
class NameNode {
  static turns = 0;

  /**
   * @param {string} text
   * @param {NameNode} [parent]
   */
  constructor(text, parent) {
    this.text = text;
    this.parent = parent;
    /** When it was found to differ from another name, or 0. A closer rival is found later. */
    this.turn = 0;
    /** A label must show it, because it or something inside it differs from another name. */
    this.isNeeded = false;
    /** How much of its start the other names have too. */
    this.shared = 0;
  }

  /** @param {number} shared */
  mark(shared) {
    this.turn = ++NameNode.turns;
    this.shared = Math.max(this.shared, shared);
    for (let node = /** @type {NameNode | undefined} */ (this); node; node = node.parent)
      node.isNeeded = true;
  }
}

/** A step of a qualified name: "std::vector<int>::at(long)" has three. */
class NamePart extends NameNode {
  // Brackets that are only a part of a word, as in "operator<", "int[]", "<init>" and "(*conn)".
  static WORD = /\boperator(?:\(\)|<=>|<<|>>|->|[<>,/])|\[,*\]|->|(?<=^|[.:])[<(][\w*$ ]*[>)]/;
  static TOKEN = new RegExp(`${NamePart.WORD.source}|::|(?<!\\.)\\.|, ?| as |[/<>()[\\]{}]`, "g");
  // As in "total (shop/cart.js:12)" and "Cart.Total(...) [async]".
  static PLACE = /^([^(]*) \((.*(?::\d+|\.\w+)|<.*>)\)$/;
  static TAG = /^(.+) \[(\w+)\]$/;
  static SEPARATORS = ["::", ".", "/"];
  static OPENERS = "<([{";
  static CLOSERS = ">)]}";

  /**
   * @param {string} separator what stands before it
   * @param {string} text up to its first bracket
   * @param {NameGroup} [parent]
   */
  constructor(separator, text, parent) {
    super(text, parent);
    this.separator = separator;
    /** @type {NameGroup[]} */
    this.groups = [];
    /** A compiler made it up, and it says nothing to a reader. */
    this.isFiller = false;
  }

  /** A closure has only a number, so it is known by the function around it. */
  get isClosure() {
    if (!this.text) return this.groups[0]?.text === "{";
    return /^(func|\w+wrap|lambda#)?\d+$/.test(this.text);
  }

  /**
   * The parts of a whole name. What does not read as a qualified name is one part.
   * @param {string} name
   */
  static parse(name) {
    if (name.startsWith("[")) return [new NamePart("", name.replace(/^\[unknown (?=\S+\+0x)/, "["))];
    const [, untagged = name, tag] = NamePart.TAG.exec(name) ?? [];
    const [, bare = untagged, place] = NamePart.PLACE.exec(untagged) ?? [];
    const [path, ...more] = bare.includes(": ") ? [] : NamePart.split(bare);
    const parts = path && !more.length ? path : [new NamePart("", bare)];
    const last = parts[parts.length - 1];
    if (place) {
      const group = new NameGroup(" (", place, ")", last);
      group.found = [place.split("/").map((step, at) => new NamePart(at ? "/" : "", step, group))];
      last.groups.push(group);
      if (last.text.startsWith("<")) group.found[0].at(-1)?.mark(0); // it has no name but its place
    }
    if (tag) {
      const group = new NameGroup(" [", tag, "]", last);
      last.groups.push(group);
      group.mark(0);
    }
    return parts;
  }

  /**
   * Splits a list of qualified names, but not yet what their brackets hold.
   * @param {string} text
   * @param {NameGroup} [parent]
   * @returns {NamePart[][]} empty if the brackets do not pair up
   */
  static split(text, parent) {
    const { OPENERS, CLOSERS } = NamePart;
    let part = new NamePart("", "", parent);
    const list = [[part]];
    /** @type {string[]} */
    const awaited = [];
    let from = 0;
    const endWord = (/** @type {number} */ at, /** @type {string} */ token) => {
      (part.groups.at(-1)?.after ?? part).text = text.slice(from, at);
      from = at + token.length;
    };
    for (const { 0: token, index: at = 0 } of text.matchAll(NamePart.TOKEN)) {
      const isBracket = token.length === 1;
      if (isBracket && OPENERS.includes(token)) {
        if (!awaited.length) endWord(at, token);
        awaited.push(CLOSERS[OPENERS.indexOf(token)]);
      } else if (isBracket && CLOSERS.includes(token)) {
        // An angle bracket may be a comparison.
        while (token !== ">" && awaited.at(-1) === ">") awaited.pop();
        if (awaited.at(-1) !== token) continue;
        awaited.pop();
        if (awaited.length) continue;
        part.groups.push(new NameGroup(text[from - 1], text.slice(from, at), token, part));
        from = at + 1;
      } else if (!awaited.length && (at > from || part.groups.length)) {
        const isNextItem = token.startsWith(",") || token === " as ";
        if (!isNextItem && !NamePart.SEPARATORS.includes(token)) continue;
        endWord(at, token);
        part = new NamePart(token, "", parent);
        if (isNextItem) list.push([part]);
        else list[list.length - 1].push(part);
      }
    }
    endWord(text.length, "");
    list.forEach(NamePart.findFillers);
    return awaited.length ? [] : list;
  }

  /** @param {NamePart[]} path */
  static findFillers(path) {
    path.forEach((part, at) => {
      if (at < path.length - 1)
        part.isFiller = /^(\(anonymous |<>c|<locals>|0x[\da-f]+$)/.test(part.text);
      if (/^(operator\(\)|_FUN)$/.test(part.text) && path[at - 1]?.isClosure) part.isFiller = true;
    });
  }
}

/** Brackets and what they hold. Its `text` is the opening one. */
class NameGroup extends NameNode {
  static DEEPEST = 24;

  /**
   * @param {string} open
   * @param {string} inside
   * @param {string} close
   * @param {NamePart} parent
   */
  constructor(open, inside, close, parent) {
    super(open, parent);
    this.inside = inside;
    this.close = close;
    /** What follows the brackets, such as " const". */
    this.after = new NameNode("", parent);
    /** @type {number} */
    this.depth = parent.parent instanceof NameGroup ? parent.parent.depth + 1 : 0;
    /** @type {NamePart[][] | undefined} */
    this.found = inside ? undefined : [];
  }

  /** @returns {NamePart[][]} */
  get items() {
    if (this.found) return this.found;
    const items = this.depth < NameGroup.DEEPEST ? NamePart.split(this.inside.trimEnd(), this) : [];
    return (this.found = items.length ? items : [[new NamePart("", this.inside, this)]]);
  }
}

// Short labels for the names of functions, which keep what tells each from the others.
//
// A name's words are compared with those of its rivals, the most telling first: the function's own,
// then its qualifiers from the right, then what its brackets hold. A label has every word at which
// some rival turned out to differ.
/* exported Names */
"use strict";

/** @typedef {Generator<[string, NameNode | undefined], void>} Words */

/** A name, read word by word. Taking one apart is slow, and most names are never shown. */
class Entry {
  /** A simple name, whose function and class can be read without taking it apart. */
  static PLAIN =
    /^(?:[\w$ ]+(?:\.|::))*([a-z][\w$]*)(?:\.|::)(?!operator)([a-z][\w$]*|<init>)(?:\([\w$., [\]]*\))?$/i;

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    const plain = Entry.PLAIN.exec(name);
    this.firstWords = plain ? [plain[2], plain[1]] : [];
    this.wordsRead = 0;
    /** What `mark` was given for each of the first words, or -1. */
    this.marks = [-1, -1];
    /** @type {{path: NamePart[], words: Words, last?: NameNode} | undefined} */
    this.parsed = undefined;
    /** @type {Entry[] | undefined} */
    this.rivals = undefined;
    this.label = "";
    /** @type {Piece[] | undefined} */
    this.terse = undefined;
  }

  parse() {
    if (this.parsed) return this.parsed;
    const path = NamePart.parse(this.name);
    const words = Names.wordsOf(path);
    for (const shared of this.marks.slice(0, this.wordsRead)) {
      const node = words.next().value?.[1];
      if (shared >= 0) node?.mark(shared);
    }
    return (this.parsed = { path, words, last: undefined });
  }

  get path() {
    return this.parse().path;
  }

  nextWord() {
    if (!this.parsed && this.wordsRead < this.firstWords.length)
      return this.firstWords[this.wordsRead++];
    const parsed = this.parse();
    const [word, node] = parsed.words.next().value ?? [];
    parsed.last = node;
    return word;
  }

  /**
   * Notes that the last word read tells this name from another.
   * @param {number} shared
   */
  mark(shared) {
    if (this.parsed) this.parsed.last?.mark(shared);
    else this.marks[this.wordsRead - 1] = shared;
  }
}

class Names {
  static BRIEF_LIST = 32;
  static MANY_RIVALS = 200;
  static WIDE_BOX = 600;
  /** A remark on a function or a type: "[runtime under Cart.add(Item)]", or "[new shop.Cart]". */
  static REMARK = /^\[(.*? under |new |lock )(.+)\]$/;
  static BRIEF_REMARK = 32;

  /** @param {string[]} all the names on the page */
  constructor(all) {
    /** @type {Map<string, Entry>} */
    this.entries = new Map();
    for (const name of all) this.add(Names.REMARK.exec(name)?.[2] ?? name);
    Names.regroup([...this.entries.values()]);
  }

  /**
   * Leaves as each name's rivals only those that have the same next word.
   * @param {Entry[]} entries
   */
  static regroup(entries) {
    for (const entry of entries) entry.rivals = undefined;
    for (const rivals of Names.divide(entries)) for (const entry of rivals) entry.rivals = rivals;
  }

  /** @param {string} name */
  add(name) {
    const entry = new Entry(name);
    this.entries.set(name, entry);
    return entry;
  }

  /**
   * @param {NamePart[]} path
   * @returns {Words} each with what a label must show if the names differ there
   */
  static *wordsOf(path) {
    for (const isFiller of [false, true]) {
      const parts = path.filter((part) => part.isFiller === isFiller).reverse();
      for (const part of parts) yield [part.text, part];
      yield ["", parts.at(-1)];
      for (const part of parts) {
        for (const group of part.groups) {
          yield [group.text, group];
          for (const item of group.items) yield* Names.wordsOf(item);
          yield [group.close, group.items.at(-1)?.at(-1) ?? group];
          yield [group.after.text, group.after];
        }
        yield ["", undefined];
      }
    }
  }

  /**
   * Divides names by their next word, and marks that word if they differ in it.
   * @param {Entry[]} entries
   * @returns {Entry[][]} without those that have no more words
   */
  static divide(entries) {
    /** @type {Map<string | undefined, Entry[]>} */
    const byWord = new Map();
    for (const entry of entries) {
      const word = entry.nextWord();
      if (!byWord.get(word)?.push(entry)) byWord.set(word, [entry]);
    }
    const words = /** @type {string[]} */ ([...byWord.keys()].filter((word) => word !== undefined));
    return words.sort().map((word, at) => {
      const alike = byWord.get(word) ?? [];
      let shared = 0;
      for (const other of [words[at - 1] ?? "", words[at + 1] ?? ""]) {
        let same = 0;
        while (same < word.length && word.charCodeAt(same) === other.charCodeAt(same)) same++;
        shared = Math.max(shared, same);
      }
      if (byWord.size > 1) for (const entry of alike) entry.mark(shared);
      return alike;
    });
  }

  /**
   * Labels the names that end in the same word. Most are never shown, so this waits until one is.
   * @param {Entry[]} rivals
   */
  static settle(rivals) {
    const pending = [rivals];
    for (const alike of pending) {
      if (alike.length > 1) for (const fewer of Names.divide(alike)) pending.push(fewer);
    }
    // Words from different places can read the same, and then it takes a longer label.
    let unsettled = rivals;
    for (const longestList of [Names.BRIEF_LIST, Infinity]) {
      for (const entry of unsettled) entry.label = NameLabel.join(NameLabel.spell(entry.path, 2, longestList));
      unsettled = Names.twins(rivals, (entry) => entry.label);
    }
    for (const entry of unsettled) entry.label = entry.name;
    for (const entry of rivals) entry.terse = NameLabel.spell(entry.path, 1, 0);
    for (const entry of Names.twins(rivals, ({ terse = [] }) => NameLabel.join(terse)))
      entry.terse = NameLabel.spell(entry.path, 1, Infinity);
  }

  /**
   * @param {Entry[]} entries
   * @param {(entry: Entry) => string | undefined} textOf
   */
  static twins(entries, textOf) {
    const texts = entries.map(textOf);
    const counts = new Map();
    for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
    return entries.filter((_, at) => counts.get(texts[at]) > 1);
  }

  /**
   * @param {string} name
   * @returns {{path: NamePart[], label: string, terse: Piece[], own: Piece}}
   */
  find(name) {
    const [, remark, subject = name] = Names.REMARK.exec(name) ?? [];
    const entry = this.entries.get(subject) ?? this.add(subject);
    while (entry.rivals && entry.rivals.length > Names.MANY_RIVALS) Names.regroup(entry.rivals);
    if (!entry.terse) Names.settle(entry.rivals ?? [entry]);
    const { path, label, terse = [] } = entry;
    if (!remark) return { path, label, terse, own: path[NameLabel.startOf(path, 1)] };
    // Without its bracket it would read as what it is about.
    const own = { text: remark.endsWith(" under ") ? "[…" : `[${remark}` };
    return {
      path: path.slice(-1),
      label: name.length <= Names.BRIEF_REMARK ? name : `[${remark}${label}]`,
      terse: [own, ...terse, { text: "]" }],
      own,
    };
  }

  /**
   * "shop.orders.Cart.add(Item)" becomes "Cart.add", or "Cart.add(Item)" if there is an overload.
   * @param {string} name
   */
  label(name) {
    return this.find(name).label;
  }

  /**
   * For a table: the label and, in small print, the file or package. Its tooltip is the whole name.
   * @param {string} name
   */
  cell(name) {
    const { path, label } = this.find(name);
    const place = path[path.length - 1].groups.find(({ text }) => text === " (")?.inside;
    const outer = path.slice(0, NameLabel.startOf(path, 2)).filter((part) => !part.isFiller);
    const home = place ?? outer.map((part, at) => (at ? part.separator : "") + part.text).join("");
    const isSaid = label.startsWith(home) || label.includes(`(${home})`);
    const made = element("span", label, !isSaid && element("small.home", home));
    made.title = name;
    return made;
  }

  /**
   * The best label that fits.
   * @param {string} name
   * @param {number} room
   * @param {(label: string) => number} widthOf
   */
  fit(name, room, widthOf) {
    if (room > Names.WIDE_BOX && widthOf(name) <= room) return name;
    const { label, terse, own } = this.find(name);
    if (widthOf(label) <= room) return label;
    let text = NameLabel.join(terse);
    for (let size = Infinity, width; size > 2 && (width = widthOf(text)) > room;) {
      size = Math.min(size - 1, Math.floor((text.length * room) / width));
      text = NameLabel.shorten(terse, own, size);
    }
    return text;
  }
}

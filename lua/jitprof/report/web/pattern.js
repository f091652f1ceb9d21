// Patterns for functions and threads, with the rules of core/profile/pattern.c.
/* exported Pattern */
"use strict";

class Pattern {
  /** @param {string} text where `*` stands for any text, and `?` for one byte */
  constructor(text) {
    this.text = Pattern.inBytes(text);
    this.literals = text.split(/[*?]/);
  }

  /**
   * What a search box's words ask for. Plain words are a part of a name, in any case. With a
   * wildcard, or in quotes, they are a pattern.
   * @param {string} words
   * @param {"function" | "thread"} subject
   * @returns {(name: string) => boolean}
   */
  static search(words, subject) {
    const quoted = /^(["'])(.+)\1$/.exec(words)?.[2];
    if (!quoted && !/[*?]/.test(words)) {
      const part = words.toLowerCase();
      return (name) => name.toLowerCase().includes(part);
    }
    const pattern = new Pattern(quoted ?? words);
    return (name) => (subject === "thread" ? pattern.matches(name) : pattern.matchesFunction(name));
  }

  /**
   * Gives a character for each byte of the text's UTF-8.
   * @param {string} text
   */
  static inBytes(text) {
    return text.replace(/\P{ASCII}/gu, (wide) => {
      return String.fromCharCode(...new TextEncoder().encode(wide));
    });
  }

  /**
   * Where the last pair of parentheses starts, unless a name follows it, as in "main.(*Server).run".
   * @param {string} name without its source line
   */
  static beforeParameters(name) {
    const last = name.lastIndexOf(")");
    if (last + 1 < name.length && !" [".includes(name[last + 1])) return name.length;
    for (let at = last, depth = 0; at > 0; at--) {
      if (name[at] === ")") depth++;
      if (name[at] === "(" && --depth === 0) return at;
    }
    return name.length;
  }

  /**
   * A regular expression would take exponential time over many stars.
   * @param {string} name in bytes
   * @param {number} at
   * @param {number} end
   */
  matchesSpan(name, at, end) {
    const { text } = this;
    let [next, afterStar, retry] = [0, 0, 0];
    while (at < end) {
      if (text[next] === "*") {
        afterStar = ++next;
        retry = at;
      } else if (text[next] === "?" || text[next] === name[at]) {
        next++;
        at++;
      } else if (afterStar) {
        next = afterStar;
        at = ++retry;
      } else {
        return false;
      }
    }
    while (text[next] === "*") next++;
    return next === text.length;
  }

  /** @param {string} name must match whole, as a thread's does */
  matches(name) {
    const whole = Pattern.inBytes(name);
    return this.matchesSpan(whole, 0, whole.length);
  }

  /** @param {string} fullName may match without its first qualifiers, its parameters or its line */
  matchesFunction(fullName) {
    if (!this.literals.every((part) => fullName.includes(part))) return false; // a short cut
    const name = Pattern.inBytes(fullName);
    const unnumbered = name.replace(/:\d+$/, "");
    const parameters = Pattern.beforeParameters(unnumbered);
    const ends = [...new Set([name.length, unnumbered.length, parameters])];
    let depth = 0; // inside type arguments, or a label such as "[unknown libc.so]"
    for (let start = 0; start < parameters; start++) {
      const startsPart = !start || (!depth && ".:/".includes(name[start - 1]));
      if (startsPart && ends.some((end) => this.matchesSpan(name, start, end))) return true;
      if (this.text[0] === "*") return false; // the star has covered every later start
      if ("<[".includes(name[start])) depth++;
      else if (depth && ">]".includes(name[start])) depth--;
    }
    return false;
  }
}

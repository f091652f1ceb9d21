// The search box, with what it found and buttons for the next and the previous match.
/* exported Search */
"use strict";

class Search {
  /** @param {HTMLElement} host in a bar, which is above what is searched */
  constructor(host) {
    /** @type {((direction: number) => void) | undefined} */
    this.step = undefined;
    this.status = element("span");
    this.status.id = "matched";
    this.status.role = "status";
    this.position = element("span.quiet");
    this.position.id = "places";
    this.position.role = "status";
    const box = (this.box = document.createElement("input"));
    Object.assign(box, { id: "search", type: "search", spellcheck: false, autocapitalize: "off" });
    box.placeholder = "Search ( / )";
    box.ariaLabel = box.title =
      "Search for a part of a name, or for a pattern with * or ? as on the command line";
    this.buttons = [
      this.button("previous-match", "‹", "Previous match (Shift+Enter, or N)", -1),
      this.button("next-match", "›", "Next match (Enter, or n)", 1),
    ];
    host.classList.add("search");
    host.append(element("span.found", this.status, this.position), box, ...this.buttons);

    box.oninput = () => urlState.set({ search: box.value, method: "" }, "typing");
    box.onblur = urlState.endGesture;
    box.onkeydown = (event) => {
      if (event.key === "Enter") this.step?.(event.shiftKey ? -1 : 1);
      if (event.key !== "Escape" && event.key !== "ArrowDown") return;
      event.preventDefault();
      if (event.key === "Escape") urlState.set({ search: "" });
      focusContent(host.parentElement?.parentElement);
    };
    onKey("/", () => {
      box.focus();
      box.select();
    });
    onKey("n", () => this.step?.(1));
    onKey("N", () => this.step?.(-1));
  }

  /**
   * @param {string} id
   * @param {string} label
   * @param {string} title
   * @param {number} direction
   */
  button(id, label, title, direction) {
    const button = element("button", label);
    Object.assign(button, { id, title, ariaLabel: title, tabIndex: -1, hidden: true });
    button.onclick = () => this.step?.(direction);
    return button;
  }

  static get words() {
    return urlState.get("search").trim();
  }

  /**
   * The test for names that the address asks for, if there is a search.
   * @param {"function" | "thread"} [subject]
   */
  static test(subject = "function") {
    return Search.words ? Pattern.search(Search.words, subject) : undefined;
  }

  /**
   * Call it whenever the page is drawn.
   * @param {(Node | string)[]} found what to say while there is a search
   * @param {(direction: number) => void} [step] goes to the next match (1) or the previous one (-1)
   * @param {string} [position] where among the matches that has led
   */
  show(found, step, position = "") {
    const words = urlState.get("search");
    if (this.box.value !== words) this.box.value = words;
    this.step = words.trim() ? step : undefined;
    this.status.replaceChildren(...(words.trim() ? found : []));
    this.position.textContent = position;
    for (const button of this.buttons) button.hidden = !this.step;
  }
}

// The row of tabs. Tab NAME has a button NAME-tab, a panel NAME-panel and maybe NAME-controls.
// Its first letter is its key.
/* exported Tabs */
"use strict";

class Tabs {
  /**
   * @param {string[]} names
   * @param {string} first is shown unless the address names another
   */
  constructor(names, first) {
    this.names = names;
    this.first = first;
    for (const tab of names) {
      const choose = () => urlState.set({ tab: tab === first ? "" : tab });
      byId(`${tab}-tab`).onclick = choose;
      byId(`${tab}-tab`).title = `Key: ${tab[0]}`;
      onKey(tab[0], () => {
        choose();
        focusContent(byId(`${tab}-panel`));
      });
    }
  }

  /** Shows the chosen tab's panel, and returns its name. */
  show() {
    const chosen = this.names.find((name) => name === urlState.get("tab")) ?? this.first;
    const isLeft = (/** @type {string} */ name) =>
      name !== chosen && byId(`${name}-panel`).contains(document.activeElement);
    const takesFocus = this.names.some(isLeft);
    for (const name of this.names) {
      byId(`${name}-panel`).hidden = name !== chosen;
      byId(`${name}-controls`)?.toggleAttribute("hidden", name !== chosen);
      byId(`${name}-tab`).ariaPressed = `${name === chosen}`;
    }
    if (takesFocus) focusContent(byId(`${chosen}-panel`));
    return chosen;
  }
}

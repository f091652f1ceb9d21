// The row of tabs. Tab NAME has a button NAME-tab, a panel NAME-panel and maybe NAME-controls.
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
    for (const tab of names) byId(`${tab}-tab`).onclick = () => urlState.set({ tab });
  }

  /** Shows the chosen tab's panel, and returns its name. */
  show() {
    const chosen = this.names.find((name) => name === urlState.get("tab")) ?? this.first;
    for (const name of this.names) {
      byId(`${name}-panel`).hidden = name !== chosen;
      byId(`${name}-controls`)?.toggleAttribute("hidden", name !== chosen);
      byId(`${name}-tab`).ariaPressed = `${name === chosen}`;
    }
    return chosen;
  }
}

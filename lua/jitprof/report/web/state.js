// The state of a page is what follows the # of its address. Controls change that, and the page is
// drawn from it, so Back undoes a step and a link shows what its sender saw.
/* exported urlState */
"use strict";

const urlState = (() => {
  let draw = () => {};
  let drawn = "";
  /** @type {string | undefined} */
  let lastGesture;

  function redraw() {
    drawn = location.hash;
    // A page that got shorter would scroll, and move the controls from under the pointer.
    document.body.style.minHeight = scrollY ? `${scrollY + innerHeight}px` : "";
    keepingFocus(draw);
  }

  history.scrollRestoration = "manual"; // the page shows the zoom, wherever that is
  addEventListener("hashchange", () => {
    lastGesture = undefined;
    if (location.hash !== drawn) redraw();
  });

  return {
    /** @param {string} key */
    get: (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "",

    /**
     * Takes a step, and draws the page.
     * @param {Record<string, string>} changes an empty value removes its key
     * @param {string} [gesture] changes in a row with the same gesture are one step, as typing is
     */
    set(changes, gesture) {
      if (Object.entries(changes).some(([key, value]) => urlState.get(key) !== value)) {
        const state = new URLSearchParams(location.hash.slice(1));
        for (const [key, value] of Object.entries(changes)) {
          if (value) state.set(key, value);
          else state.delete(key);
        }
        if (gesture && gesture === lastGesture) history.replaceState(null, "", `#${state}`);
        else history.pushState(null, "", `#${state}`);
        lastGesture = gesture;
      }
      redraw();
    },

    /** Makes the next change a step of its own, whatever its gesture. */
    endGesture() {
      lastGesture = undefined;
    },

    /** @param {() => void} drawPage is called now, and after every change of the address */
    watch(drawPage) {
      draw = drawPage;
      redraw();
    },
  };
})();

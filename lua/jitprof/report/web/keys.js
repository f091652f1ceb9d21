// The keyboard: keys that work anywhere on a page, and where the focus goes.
/* exported onKey, focusContent, keepingFocus */
"use strict";

/**
 * Makes a key act wherever the focus is, except where it would be typed.
 * @param {string} key
 * @param {() => void} act
 */
function onKey(key, act) {
  addEventListener("keydown", (event) => {
    const isTyped = event.target instanceof Element && event.target.matches("input, select");
    // Some layouts need AltGr for "/", which Windows reports as Ctrl and Alt together.
    if (event.key !== key || isTyped || event.metaKey || event.ctrlKey !== event.altKey) return;
    event.preventDefault();
    act();
  });
}

/**
 * @param {Element} candidate
 * @param {boolean} preventScroll
 */
function tryToFocus(candidate, preventScroll) {
  if (!(candidate instanceof HTMLElement) || !candidate.getClientRects().length) return false;
  candidate.focus({ preventScroll });
  return document.activeElement === candidate;
}

/**
 * Moves the focus to the first graph or table that is shown.
 * @param {ParentNode | null | undefined} part of the page
 */
function focusContent(part) {
  [...(part?.querySelectorAll('[tabindex="0"]') ?? [])].some((each) => tryToFocus(each, false));
}

/**
 * If drawing replaces or hides the control that has the focus, the focus goes to the one with the
 * same id, or else to the nearest tab stop.
 * @param {() => void} draw
 */
function keepingFocus(draw) {
  const focused = document.activeElement;
  const around = [];
  for (let at = focused?.parentElement; at; at = at.parentElement) around.push(at);
  draw();
  if (!focused || focused === document.body) return;
  const now = document.activeElement;
  if (now && now !== document.body && now.getClientRects().length) return;
  const twin = document.getElementById(focused.id || "-");
  if (twin && tryToFocus(twin, true)) return;
  const stops = ':is(button, input, select, [tabindex]):not([tabindex="-1"])';
  around.some((part) => [...part.querySelectorAll(stops)].some((each) => tryToFocus(each, true)));
}

// Renders the mounted view, and protects buttons from clicks that were aimed at an earlier layout.

import { patchChildren } from "./dom.js";
import { language } from "./i18n.js";

// Longer than a double click, and than the time needed to notice a change and stop a click.
const POINTER_LOCK_MS = 1000;
const root = document.getElementById("app");
const pointerLocks = new WeakMap(); // button -> timer ID
let view;

/** Maps each `data-guard` button to the state that it acts on and its viewport position. */
function measureGuardedButtons() {
  const measureButton = (button) => {
    const { x, y } = button.getBoundingClientRect();
    return [button, `${button.dataset.guard} ${Math.round(x)} ${Math.round(y)}`];
  };
  return new Map([...root.querySelectorAll("[data-guard]")].map(measureButton));
}

function lockButton(button) {
  const unlockButton = () => {
    pointerLocks.delete(button);
    if (button.isConnected) renderPage();
  };
  clearTimeout(pointerLocks.get(button));
  pointerLocks.set(button, setTimeout(unlockButton, POINTER_LOCK_MS));
}

/** Patches the DOM, calls each element's `onrender`, and locks guarded buttons that appeared, moved or changed. */
export function renderPage() {
  const previous = measureGuardedButtons();
  document.documentElement.lang = language;
  document.title = `${view.titlePrefix ?? ""}erisk-edge`;
  patchChildren(root, view.render());
  for (const node of root.querySelectorAll("*")) node.onrender?.(node);
  for (const [button, measurement] of measureGuardedButtons()) {
    if (measurement !== previous.get(button)) lockButton(button);
    if (pointerLocks.has(button)) button.ariaDisabled = "true";
  }
}

/** `nextView` has `render()`, and optionally `titlePrefix` and `dispose()`. */
export function mountView(nextView) {
  view?.dispose?.();
  view = nextView;
  root.replaceChildren();
  document.getElementById("toast").replaceChildren();
  renderPage();
}

// Navigation. Browsers write `history.state` to disk and cannot delete earlier entries, so it holds only random IDs:
// an entry ID, mapped to its subject in memory, and an alert ID, which identifies the subject after a reload.

import { findResource, generateId } from "./api.js";

let currentState = history.state;

function writeHistoryEntry(state, method = "replaceState") {
  currentState = state;
  history[method](state, "", location.pathname);
}

/** Removes the URL fragment. By default it keeps the route, which navigating to a fragment would discard. */
export function resetHistoryEntry(state = currentState) {
  writeHistoryEntry(state && { view: state.view, entryId: state.entryId, alertId: state.alertId });
}

export class Router {
  #subjects = new Map(); // by entry ID

  /** Calls `onChange()` after each navigation, until `signal` aborts. */
  constructor(onChange, signal) {
    this.onChange = onChange;
    const handlePopState = () => {
      if (location.hash) return;
      currentState = history.state;
      onChange();
    };
    addEventListener("popstate", handlePopState, { signal });
  }

  get view() {
    return currentState?.view ?? "queue";
  }

  get subject() {
    return this.#subjects.get(currentState?.entryId) ?? null;
  }

  navigateTo(view, subject = null) {
    if (view !== this.view || subject !== this.subject) {
      const entryId = generateId();
      this.#subjects.set(entryId, subject);
      writeHistoryEntry({ view, entryId }, "pushState");
    }
    this.onChange();
  }

  setAlertId(alertId) {
    if (alertId !== currentState.alertId) writeHistoryEntry({ ...currentState, alertId });
  }

  /** Finds the subject of an entry that an earlier page load created. */
  async restoreSubject() {
    const state = currentState;
    if (!state?.alertId || this.#subjects.has(state.entryId)) return;
    const alert = await findResource(`alerts/${state.alertId}`);
    if (state !== currentState || this.#subjects.has(state.entryId)) return;
    this.#subjects.set(state.entryId, alert?.subject ?? null);
    this.onChange();
  }

  removeSubject(subject) {
    const isCurrent = subject === this.subject;
    for (const [entryId, value] of this.#subjects) if (value === subject) this.#subjects.set(entryId, null);
    if (isCurrent) writeHistoryEntry(null);
    this.onChange();
  }
}

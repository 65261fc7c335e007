// Unsaved notes by alert ID, and the reviewer's typed name.
//
// Drafts are in sessionStorage, so they survive a reload and an expired session, and end with the tab. They are valid
// only while their epoch equals the one in localStorage: signing out thereby also invalidates those of suspended tabs.

import { generateId } from "./api.js";
import { PRIVATE_INPUT, h } from "./dom.js";

const DRAFTS_STORAGE_KEY = "erisk-edge.drafts";
const EPOCH_STORAGE_KEY = "erisk-edge.draft-epoch";
const REVIEWER_STORAGE_KEY = "erisk-edge.reviewer";
const MAX_NOTE_LENGTH = 10_000;
// `start` and `end` are the selection. `request` is the last submission whose outcome is unknown.
const EMPTY_DRAFT = { text: "", start: 0, end: 0, isFocused: false, request: null };

const stored = JSON.parse(sessionStorage.getItem(DRAFTS_STORAGE_KEY));
const drafts = new Map(stored?.drafts);
const restoredFields = new WeakSet();
let { epoch, owner } = stored ?? {};

/** Also deletes the drafts if any tab has signed out since they were written. */
export function storeDrafts() {
  if (epoch && epoch !== localStorage.getItem(EPOCH_STORAGE_KEY)) drafts.clear();
  epoch = drafts.size ? (localStorage.getItem(EPOCH_STORAGE_KEY) ?? generateId()) : null;
  if (!epoch) return sessionStorage.removeItem(DRAFTS_STORAGE_KEY);
  localStorage.setItem(EPOCH_STORAGE_KEY, epoch);
  sessionStorage.setItem(DRAFTS_STORAGE_KEY, JSON.stringify({ epoch, owner, drafts: [...drafts] }));
}

export const getDraft = (alertId) => drafts.get(alertId) ?? EMPTY_DRAFT;
export const listDraftIds = () => [...drafts.keys()];
export const hasDraftText = (alertId) => getDraft(alertId).text.trim() !== "";

export function updateDraft(alertId, changes) {
  const draft = { ...getDraft(alertId), ...changes };
  if (draft.text || draft.request) drafts.set(alertId, draft);
  else drafts.delete(alertId);
  storeDrafts();
}

export function deleteDrafts(alertIds = listDraftIds()) {
  for (const alertId of alertIds) drafts.delete(alertId);
  storeDrafts();
}

/** Removes the saved note from the draft, and keeps whatever was typed while the request was in flight. */
export function completeDraftRequest(alertId, requestId) {
  const { text, start, end, request } = getDraft(alertId);
  if (request?.id !== requestId) return;
  const length = text.startsWith(request.text) ? request.text.length : 0;
  const selection = { start: Math.max(0, start - length), end: Math.max(0, end - length) };
  updateDraft(alertId, { text: text.slice(length), ...selection, request: null });
}

/** Deletes the drafts if another named moderator wrote them. */
export function setDraftOwner(moderator) {
  if (owner && moderator && owner !== moderator) drafts.clear();
  owner = moderator;
  storeDrafts();
}

export const getReviewerName = () => localStorage.getItem(REVIEWER_STORAGE_KEY) ?? "";
export const setReviewerName = (name) => localStorage.setItem(REVIEWER_STORAGE_KEY, name);

export function clearReviewerData() {
  deleteDrafts();
  localStorage.removeItem(EPOCH_STORAGE_KEY);
  localStorage.removeItem(REVIEWER_STORAGE_KEY);
}

/** Records the selection and focus of each rendered note field, before the fields are removed or their text changes. */
export function captureSelections() {
  for (const field of document.querySelectorAll("textarea[data-alert]")) {
    const [start, end, isFocused] = [field.selectionStart, field.selectionEnd, field === document.activeElement];
    if (drafts.has(field.dataset.alert)) updateDraft(field.dataset.alert, { start, end, isFocused });
  }
}

export function createNoteField(alertId, onEdit) {
  const oninput = ({ target }) => {
    updateDraft(alertId, { text: target.value, start: target.selectionStart, end: target.selectionEnd });
    onEdit();
  };
  const onrender = (field) => {
    const { text, start, end, isFocused } = getDraft(alertId);
    if (field.value !== text) {
      field.value = text;
      field.setSelectionRange(start, end);
    }
    // Never takes the focus from another field.
    if (isFocused && !restoredFields.has(field) && !document.activeElement.matches("input, textarea")) field.focus();
    restoredFields.add(field);
  };
  const identity = { "data-key": `note ${alertId}`, "data-alert": alertId };
  return h("textarea", { ...PRIVATE_INPUT, ...identity, rows: 2, maxlength: MAX_NOTE_LENGTH, oninput, onrender });
}

addEventListener("pagehide", captureSelections);
addEventListener("beforeunload", (event) => {
  if (listDraftIds().some(hasDraftText)) event.preventDefault();
});

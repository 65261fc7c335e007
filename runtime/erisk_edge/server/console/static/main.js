// Entry point: the sign-in page and the session's life cycle.

import { RETRY_INTERVAL_MS, callApi, createSession, deleteSession, isSignedIn, sessionEvents } from "./api.js";
import { renderBrand, renderError, renderLanguageButton, renderNotice, setup } from "./components.js";
import { PRIVATE_INPUT, createButton, createForm, h } from "./dom.js";
import * as drafts from "./drafts.js";
import { t } from "./i18n.js";
import { Page } from "./page.js";
import { mountView, renderPage } from "./renderer.js";
import { resetHistoryEntry } from "./router.js";

const signIn = { error: null, isLoading: false, isRevoking: false, isDemo: false, render: renderSignIn };
let attemptCount = 0;
let retryTimer;

function updateSignIn(changes) {
  Object.assign(signIn, changes);
  renderPage();
}

function renderSignInForm() {
  const oninput = () => updateSignIn({ error: null });
  const input = h("input", { ...PRIVATE_INPUT, type: "password", required: true, oninput });
  const submitCredential = (form) => startSession(form.elements[0].value.trim().replace(/^https?:.*#/, ""));
  const discardDrafts = () => {
    drafts.deleteDrafts();
    renderPage();
  };
  return [
    drafts.listDraftIds().some(drafts.hasDraftText) &&
      h("p.notice.row", {}, t.draftKept, createButton("", t.discardDraft, discardDrafts)),
    h("p", {}, signIn.isDemo ? t.signInDemo : t.signInHelp),
    createForm(".stack", submitCredential, h("label", {}, t.signInLabel, input), h("button.primary", {}, t.signIn)),
    !signIn.isDemo && h("p.small.muted", {}, t.signInOperator, " ", h("code", {}, "erisk-edge console-link")),
  ];
}

function renderSignIn() {
  const { error, isLoading, isRevoking } = signIn;
  const retryActions = [createButton(".primary", t.retry, () => startSession()), createButton("", t.signOut, signOut)];
  return [
    h("header.top", {}, renderBrand(), renderLanguageButton()),
    h(
      "main.card.sign-in",
      {},
      h("h1", {}, t.signInTitle),
      error?.status === 401 ? renderNotice(t.signInRefused) : renderError(error),
      isLoading ? h("p.muted", {}, t.loading) : isSignedIn() ? retryActions : renderSignInForm(),
      isRevoking && h("p.small.muted.revoking", {}, t.revoking),
    ),
  ];
}

function showSignIn(changes) {
  clearTimeout(retryTimer);
  drafts.captureSelections();
  drafts.storeDrafts();
  Object.assign(signIn, { error: null, isLoading: false }, changes);
  mountView(signIn);
  return ++attemptCount;
}

/** Clears the page and the storage before any request, so that an unresponsive server cannot delay it. */
async function signOut() {
  drafts.clearReviewerData();
  resetHistoryEntry(null);
  const revocation = deleteSession();
  showSignIn({ isRevoking: true });
  await revocation;
  updateSignIn({ isRevoking: false });
}

async function startSession(credential) {
  const attemptIndex = showSignIn({ isLoading: true });
  let error = null;
  try {
    // A redeemed login code is rejected, but the session key that it produced remains valid.
    if (credential) await createSession(credential).catch((cause) => isSignedIn() || Promise.reject(cause));
    if (isSignedIn()) Object.assign(setup, await callApi("console/setup"));
  } catch (cause) {
    error = cause;
  }
  if (attemptIndex !== attemptCount) return;
  if (error?.isTransient) retryTimer = setTimeout(startSession, RETRY_INTERVAL_MS, credential);
  if (error || !isSignedIn()) return updateSignIn({ error, isLoading: false });
  drafts.setDraftOwner(setup.moderator);
  const page = new Page(signOut);
  mountView(page);
  page.start();
}

function startSessionFromUrl() {
  const code = location.hash.slice(1);
  resetHistoryEntry();
  startSession(code);
}

sessionEvents.addEventListener("change", () => startSession());
addEventListener("hashchange", startSessionFromUrl); // a link pasted into a tab that has the console open
startSessionFromUrl();
fetch("info.json")
  .then((response) => response.json())
  .then(({ demo }) => updateSignIn({ isDemo: demo }), console.warn);

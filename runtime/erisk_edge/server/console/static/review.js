// An alert's card and the actions on it.

import { renderAlertHeading, renderFollowUps, renderRaisingMessages, renderTrail } from "./alert.js";
import { callApi, generateId } from "./api.js";
import { getAlertClass, renderError, renderNotice, renderResources, renderTime, setup } from "./components.js";
import { createButton, createInput, findByKey, h, showToast } from "./dom.js";
import * as drafts from "./drafts.js";
import { t } from "./i18n.js";
import { renderPage } from "./renderer.js";

const MIN_ERROR_DISPLAY_MS = 5000;
const getReviewer = () => setup.moderator ?? (drafts.getReviewerName().trim() || null);

/** Lives for one visit to a subject's page. */
export class Review {
  /** Whether the card is listed with the open alerts. A colleague's verdict neither moves nor collapses it. */
  isPinned;
  #isExpanded = false;
  /** The only version that a verdict may apply to. Null if the alert appeared after the page was opened. */
  #seenVersion;
  #isPending = false;
  #error = null;
  #errorTime = 0;

  /** `person` has `applyAlert(alert)`, `refreshPage()` and `focusNextAction()`. */
  constructor(alert, isSeen, person) {
    this.alert = alert;
    this.person = person;
    this.#seenVersion = isSeen ? alert.version : null;
    this.isPinned = alert.status === "open" || drafts.hasDraftText(alert.id);
  }

  /** Takes the alert from a successful response. */
  setAlert(alert) {
    this.alert = alert;
    if (Date.now() - this.#errorTime > MIN_ERROR_DISPLAY_MS && this.#error?.isTransient) this.#error = null;
    // A request whose response was lost has succeeded if the trail has its ID.
    const { request } = drafts.getDraft(alert.id);
    if (request && alert.reviews.some((review) => review.request_id === request.id)) this.#completeRequest(request);
  }

  #completeRequest({ id, action, version }) {
    drafts.captureSelections();
    drafts.completeDraftRequest(this.alert.id, id);
    this.#error = null;
    showToast(t.done[action]);
    if (action === "note") return;
    // Not the response's version: after a retry, that may include a colleague's later verdict.
    if (this.#seenVersion === version) this.#seenVersion = version + 1;
    this.isPinned = this.#isExpanded = drafts.hasDraftText(this.alert.id) || this.#isEditing;
  }

  get #isEditing() {
    return document.activeElement === findByKey(`note ${this.alert.id}`);
  }

  async #sendAction(path, body) {
    [this.#isPending, this.#error] = [true, null];
    renderPage();
    try {
      this.setAlert(await callApi(`alerts/${this.alert.id}/${path}`, { ...body, reviewer: getReviewer() }));
      this.person.applyAlert(this.alert);
    } catch (error) {
      [this.#error, this.#errorTime] = [error, Date.now()];
    }
    this.#isPending = false;
    renderPage();
    this.person.refreshPage();
  }

  /** `action` is a verdict, or "note" to save only the note. */
  async #submitReview(action) {
    const { id: alertId } = this.alert;
    const { text, request: previous } = drafts.getDraft(alertId);
    if (this.#isPending) return;
    if (action === "note" && !text.trim()) {
      showToast(t.writeNote);
      return findByKey(`note ${alertId}`).focus();
    }
    const isRetry = previous?.action === action && previous.text === text;
    const request = { id: isRetry ? previous.id : generateId(), action, text, version: this.#seenVersion };
    drafts.updateDraft(alertId, { request });
    const body = { note: text.trim(), request_id: request.id };
    if (action === "note") return this.#sendAction("notes", body);
    await this.#sendAction("review", { ...body, status: action, version: request.version });
    // Never focus another verdict button: a second Enter would activate it.
    if (!this.#error && document.activeElement === document.body) this.person.focusNextAction();
  }

  #changeAssignment(path, body) {
    if (this.#isPending) return;
    if (getReviewer()) return this.#sendAction(path, body);
    showToast(t.writeName);
    findByKey(`reviewer ${this.alert.id}`).focus();
  }

  #renderAssignment() {
    const { status, taken_by: assignee, taken_at: time } = this.alert;
    if (status !== "open") return null;
    const isOwn = assignee !== null && assignee === getReviewer();
    const [label, path] = isOwn ? [t.release, "release"] : [assignee ? t.takeOver : t.take, "take"];
    const handleClick = () => this.#changeAssignment(path, isOwn ? {} : { force: assignee !== null });
    return h(
      assignee ? "div.assignment.row.taken" : "div.assignment.row",
      {},
      h("p", {}, assignee ? [h("strong", {}, t.formatTakenBy(assignee)), " ", renderTime(time)] : t.notTaken),
      createButton("", label, handleClick, { "data-guard": `assignee ${assignee}` }),
    );
  }

  #renderChangeNotice() {
    const { id, status, version, position, reviewed_by: reviewer } = this.alert;
    const acknowledgeChange = (event) => {
      [this.#seenVersion, this.#error] = [version, null];
      renderPage();
      if (event.detail === 0) findByKey(`note ${id}`).focus();
    };
    let text = position > this.#seenVersion ? t.changes.raised : t.changes.laterMessages;
    if (this.#seenVersion === null) text = t.changes.appeared;
    if (status !== "open") text = `${t.formatVerdict(status, reviewer)}. ${t.changes.reviewed}`;
    // A new version gets a new button, so that a key press cannot acknowledge it.
    const attributes = { "data-key": `acknowledge ${id} ${version}`, "data-guard": version };
    return renderNotice(h("span", {}, text), createButton("", t.haveRead, acknowledgeChange, attributes));
  }

  #renderFields() {
    const clearError = () => {
      this.#error = null;
      renderPage();
    };
    const setName = (name) => {
      drafts.setReviewerName(name);
      clearError();
    };
    const nameAttributes = { maxlength: 100, "data-key": `reviewer ${this.alert.id}` };
    return h(
      "div.fields",
      {},
      h("label", {}, t.noteLabel, drafts.createNoteField(this.alert.id, clearError)),
      !setup.moderator &&
        h("label", {}, t.reviewerLabel, createInput(drafts.getReviewerName(), setName, nameAttributes)),
    );
  }

  #renderForm() {
    const { id, status, version } = this.alert;
    const isUnseen = version !== this.#seenVersion;
    const renderAction = (selector, label, action) =>
      action !== status &&
      createButton(selector, label, () => this.#submitReview(action), {
        "data-key": `${action} ${id}`,
        "data-guard": action !== "note" && `${version} ${isUnseen}`,
        "aria-disabled": this.#isPending && "true",
        disabled: action !== "note" && isUnseen,
      });
    const saveState = this.#isPending ? t.saving : drafts.getDraft(id).request && t.notSaved;
    return h(
      "div.review",
      {},
      this.#renderFields(),
      isUnseen && this.#renderChangeNotice(),
      h(
        "div.actions.row",
        {},
        renderAction(status === "open" ? ".primary" : "", t.confirm, "confirmed"),
        renderAction("", t.dismiss, "dismissed"),
        renderAction(".quiet", t.saveNote, "note"),
      ),
      h("p.save-state.small", { "aria-live": "polite" }, saveState),
      !(isUnseen && this.#error?.status === 409) && renderError(this.#error),
      h("p.small.muted", {}, t.verdictHelp),
    );
  }

  /** `currentScore` is the subject's latest score for the alert's risk, if there is one. */
  render(currentScore) {
    const { alert } = this;
    const isOpen = alert.status === "open";
    const isExpanded = isOpen || this.isPinned || this.#isExpanded;
    const toggleBody = () => {
      this.#isExpanded = !this.#isExpanded;
      renderPage();
    };
    const toggleAttributes = { "aria-expanded": String(isExpanded) };
    return h(
      `article.card.alert.${getAlertClass(alert)}${isOpen ? "" : ".past"}`,
      { "data-key": `alert ${alert.id}` },
      h("header", {}, renderAlertHeading(alert)),
      !isOpen && !this.isPinned && createButton(".quiet.toggle", t.details, toggleBody, toggleAttributes),
      isExpanded && [
        this.#renderAssignment(),
        renderRaisingMessages(alert),
        renderFollowUps(alert, currentScore),
        alert.urgency !== "routine" && renderResources(alert.risk === "third_party" ? t.thirdPartyAdvice : t.emergency),
        renderTrail(alert.reviews),
        this.#renderForm(),
      ],
    );
  }
}

// The subject detail view.

import { callApi, findResource } from "./api.js";
import { renderChartCard } from "./chart.js";
import { renderContextsCard, renderError, renderName, renderTime } from "./components.js";
import { createButton, findByKey, h, showToast } from "./dom.js";
import { deleteDrafts } from "./drafts.js";
import { formatError, formatFullTime, getRiskName, t, toPoints } from "./i18n.js";
import { renderPage } from "./renderer.js";
import { Review } from "./review.js";

const PRIORITIES = { imminent: 0, acute: 1, routine: 2 };
const MAX_CACHED_RECORDS = 20;

function renderStaleNotice({ stale, stale_risks: staleRisks }) {
  const scores = Object.entries(staleRisks ?? {}).map(([risk, score]) => `${getRiskName(risk)}, ${toPoints(score)}`);
  const previousScores = scores.length > 0 && ` ${t.previousScores} ${scores.join("; ")}.`;
  return (stale || previousScores) && h("p.notice.stale", {}, stale ? t.staleScores : t.newModel, previousScores);
}

export class Person {
  subject = null;
  #record = null; // the `SubjectExport`
  #cachedRecords = new Map(); // by subject; shown only if a request fails
  #reviews = new Map(); // by alert ID
  #dialog = null; // { action: "erase" | "withdraw", isPending, error }
  #requestCount = 0;
  #appliedRequestIndex = 0;

  constructor(page) {
    this.page = page;
  }

  setSubject(subject) {
    if (subject === this.subject) return;
    [this.subject, this.#record, this.#dialog, this.#reviews] = [subject, null, null, new Map()];
    this.#discardPendingResponses();
  }

  #discardPendingResponses() {
    this.#appliedRequestIndex = ++this.#requestCount;
  }

  #setRecord(record) {
    const isFirstLoad = this.#record === null;
    this.#record = record;
    // Rebuilt, because a subject that was erased and then wrote again has other alerts.
    const getReview = (alert) => this.#reviews.get(alert.id) ?? new Review(alert, isFirstLoad, this);
    this.#reviews = new Map(record.alerts.map((alert) => [alert.id, getReview(alert)]));
    for (const alert of record.alerts) this.#reviews.get(alert.id).setAlert(alert);
    this.#cachedRecords.delete(record.subject);
    this.#cachedRecords.set(record.subject, record);
    if (this.#cachedRecords.size > MAX_CACHED_RECORDS)
      this.#cachedRecords.delete(this.#cachedRecords.keys().next().value);
    this.page.router.setAlertId(record.alerts[0]?.id);
    renderPage();
  }

  async refreshData() {
    const [requestIndex, subject] = [++this.#requestCount, this.subject];
    if (subject === null) return;
    const isCurrent = () => requestIndex > this.#appliedRequestIndex && !this.page.isDisposed;
    const record = await findResource("console/subject", { subject }).catch((error) => {
      if (isCurrent() && !this.#record && this.#cachedRecords.has(subject))
        this.#setRecord(this.#cachedRecords.get(subject));
      throw error;
    });
    if (!isCurrent()) return;
    this.#appliedRequestIndex = requestIndex;
    if (record) this.#setRecord(record);
    else this.#removeSubject(subject, t.erasedElsewhere);
  }

  refreshPage() {
    this.page.refreshData();
  }

  /** Shows the response to an action at once. Polls that started earlier would undo it. */
  applyAlert(alert) {
    if (!this.#reviews.has(alert.id) || this.page.isDisposed) return;
    this.#discardPendingResponses();
    this.#setRecord({
      ...this.#record,
      alerts: this.#record.alerts.map((item) => (item.id === alert.id ? alert : item)),
    });
  }

  focusNextAction() {
    (findByKey("next") ?? document.querySelector(".person h1"))?.focus();
  }

  #removeSubject(subject, message) {
    if (this.page.isDisposed) return;
    deleteDrafts(this.#cachedRecords.get(subject)?.alerts.map(({ id }) => id) ?? []);
    this.#cachedRecords.delete(subject);
    this.page.removeSubject(subject);
    showToast(message);
  }

  /** Fetches the export again: the copy on the page may be stale. */
  async #downloadExport() {
    try {
      const json = JSON.stringify(await callApi("console/subject", { subject: this.subject }), null, 2);
      if (this.page.isDisposed) return;
      const href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
      h("a", { href, download: "erisk-edge.json" }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      showToast(formatError(error));
    }
  }

  #setDialog(dialog) {
    this.#dialog = dialog;
    renderPage();
  }

  async #eraseSubject() {
    const [subject, dialog] = [this.subject, this.#dialog];
    if (dialog.isPending) return;
    this.#setDialog(Object.assign(dialog, { isPending: true, error: null }));
    try {
      await callApi("console/erase", { subject, withdraw: dialog.action === "withdraw" });
      this.#removeSubject(subject, t[dialog.action].done);
    } catch (error) {
      Object.assign(dialog, { isPending: false, error });
      if (dialog !== this.#dialog) showToast(formatError(error));
      renderPage();
    }
  }

  #renderDialog({ action, isPending, error }) {
    const closeDialog = () => findByKey("dialog").close(); // returns the focus to the button that opened it
    const onrender = (dialog) => dialog.open || dialog.showModal();
    const confirmAttributes = { "data-guard": action, "aria-disabled": isPending && "true" };
    return h(
      "dialog",
      { "data-key": "dialog", "aria-labelledby": "dialog-title", onrender, onclose: () => this.#setDialog(null) },
      h("h2", { id: "dialog-title" }, t[action].title),
      h("p", {}, renderName(this.subject, this.#record.assessment.display_name)),
      h("p", {}, `${t.erasureHelp} ${t[action].help}`),
      renderError(error),
      h(
        "div.actions.row",
        {},
        createButton("", t.cancel, closeDialog, { autofocus: true }),
        createButton(
          ".danger",
          isPending ? t.erasing : t[action].confirm,
          () => this.#eraseSubject(),
          confirmAttributes,
        ),
      ),
    );
  }

  #renderAlerts({ assessment }) {
    const reviews = [...this.#reviews.values()];
    const renderReview = (review) => review.render(assessment.stale ? null : assessment.risks[review.alert.risk]);
    const isListedFirst = (review) => review.isPinned || review.alert.status === "open";
    const getRank = ({ alert }) => 2 * PRIORITIES[alert.urgency] + (alert.risk !== "suicide");
    const active = reviews.filter(isListedFirst).sort((a, b) => getRank(a) - getRank(b));
    const getVerdictTime = (review) => new Date(review.alert.reviewed_at);
    const closed = reviews
      .filter((review) => !isListedFirst(review))
      .sort((a, b) => getVerdictTime(b) - getVerdictTime(a));
    const nextSubject = this.page.queue.getNextSubject(this.subject);
    const nextButton = createButton(".primary", t.next, () => this.page.openPerson(nextSubject), {
      "data-key": "next",
    });
    return [
      active.map(renderReview),
      !reviews.some((review) => review.alert.status === "open") &&
        h("div.no-alerts.card.row", {}, h("p", {}, t.noOpenAlert), nextSubject !== null && nextButton),
      closed.length > 0 && [h("h2.label", {}, t.reviewed), closed.map(renderReview)],
    ];
  }

  #renderContent(record) {
    const { assessment, history, movers, consent } = record;
    const renderEraseButton = (action) =>
      createButton(".quiet.erase", t[action].label, () => this.#setDialog({ action }));
    const details = [
      renderChartCard(history, movers, assessment.stale_risks),
      renderContextsCard(assessment.contexts),
      consent?.status === "granted" && h("p.small.muted", {}, t.formatConsent(formatFullTime(consent.time))),
      h(
        "div.row",
        {},
        createButton(".quiet", t.download, () => this.#downloadExport()),
        ["erase", "withdraw"].map(renderEraseButton),
      ),
    ];
    return [
      assessment.damaged && h("p.notice", {}, t.damagedSubject),
      renderStaleNotice(assessment),
      h("div.columns", {}, h("div.stack", {}, this.#renderAlerts(record)), h("div.stack", {}, details)),
      this.#dialog && this.#renderDialog(this.#dialog),
    ];
  }

  render() {
    const record = this.#record;
    if (this.subject === null) {
      const content = [h("img", { src: "icon.svg", alt: "" }), h("h2", {}, t.chooseTitle), h("p.muted", {}, t.choose)];
      return h("section.person", {}, h("div.welcome", {}, content));
    }
    const activity = record && `${t.formatMessageCount(record.assessment.messages_seen)} · ${t.latest} `;
    return h(
      "section.person",
      {},
      createButton(".back.quiet", `← ${t.back}`, () => this.page.openPerson(null)),
      h(
        "header",
        {},
        h("h1", { tabindex: -1 }, renderName(this.subject, record?.assessment.display_name)),
        h(
          "p.muted",
          {},
          record ? [activity, renderTime(record.last_seen)] : this.page.isOffline ? t.notLoaded : t.loading,
        ),
      ),
      record && this.#renderContent(record),
    );
  }
}

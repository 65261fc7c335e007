// The alert queue and search.

import { callApi, findResource } from "./api.js";
import { getAlertClass, renderName, renderTime } from "./components.js";
import { createButton, createForm, createInput, findByKey, h, showToast } from "./dom.js";
import { deleteDrafts, hasDraftText, listDraftIds } from "./drafts.js";
import { getRiskName, t, toPoints } from "./i18n.js";
import { renderPage } from "./renderer.js";

const PAGE_SIZE = 50;
const SEARCH_DELAY_MS = 250;
const MAX_SEARCH_LENGTH = 256;
const NEWEST_ALERT_COUNT = 3;
const URGENCIES = ["imminent", "acute", "routine"];

const isMissingFrom = (alerts) => (alert) => !alerts.some(({ id }) => id === alert.id);

/** Returns the urgent alerts that were opened, raised again or escalated between two queue responses. */
function findRaisedAlerts(previous, current) {
  const known = new Map([...previous.alerts, ...previous.newest_urgent].map((alert) => [alert.id, alert]));
  const isRaised = (alert) => {
    const { raise_count: raiseCount, urgency } = known.get(alert.id) ?? {};
    if (urgency) return raiseCount !== alert.raise_count || urgency !== alert.urgency;
    // An unknown alert behind a known one is old: it entered the list because another was closed.
    const newest = current.newest_urgent.filter((item) => item.urgency === alert.urgency);
    const knownIndex = newest.findIndex((item) => known.get(item.id)?.urgency === alert.urgency);
    const index = newest.findIndex((item) => item.id === alert.id);
    const hasGrown = current.open_by_urgency.imminent > (previous.open_by_urgency.imminent ?? 0);
    return (index >= 0 && (knownIndex < 0 || index < knownIndex)) || (alert.urgency === "imminent" && hasGrown);
  };
  return [...current.newest_urgent, ...current.alerts].filter(
    (alert) => alert.urgency !== "routine" && isRaised(alert),
  );
}

export class Queue {
  /** The latest response for open alerts, which also has the counts and the server's health. */
  summary = null;
  #status = "open";
  #order = "verdict_time";
  #limit = PAGE_SIZE;
  #closedPages = new Map(); // by status; retained for outages
  #isLoading = false;
  #search = "";
  #searchResults = null;
  #searchTimer;
  #draftAlerts = [];
  #raisedIds = new Set();
  #requestCount = 0;
  #appliedRequestIndex = 0;

  constructor(page) {
    this.page = page;
  }

  get openCount() {
    return Object.values(this.summary?.open_alerts ?? {}).reduce((sum, count) => sum + count, 0);
  }

  get imminentCount() {
    return this.summary?.open_by_urgency.imminent ?? 0;
  }

  get isListingOpenAlerts() {
    return this.#status === "open" && !this.#search.trim();
  }

  getNextSubject(currentSubject) {
    return this.summary?.alerts.find((alert) => alert.subject !== currentSubject)?.subject ?? null;
  }

  /** Returns an imminent alert of another subject that nobody has taken. */
  findImminentAlert(currentSubject) {
    const isWaiting = (alert) => alert.urgency === "imminent" && !alert.taken_by && alert.subject !== currentSubject;
    return this.summary?.newest_urgent.find(isWaiting) ?? this.summary?.alerts.find(isWaiting);
  }

  /** Also deletes the drafts of erased alerts. */
  async #fetchDraftAlerts() {
    const alertIds = listDraftIds();
    const alerts = await Promise.all(alertIds.map((alertId) => findResource(`alerts/${alertId}`)));
    deleteDrafts(alertIds.filter((_, index) => !alerts[index]));
    return alerts.filter(Boolean);
  }

  /** Open alerts are fetched whichever tab is shown: a new one must always be announced. */
  async refreshData() {
    const [requestIndex, status, search] = [++this.#requestCount, this.#status, this.#search.trim()];
    const results = await Promise.allSettled([
      callApi(`console/queue?status=open&limit=${status === "open" ? this.#limit : PAGE_SIZE}`),
      status !== "open" && callApi(`console/queue?status=${status}&order=${this.#order}&limit=${this.#limit}`),
      search && callApi("console/search", { search }),
      this.#fetchDraftAlerts(),
    ]);
    if (requestIndex < this.#appliedRequestIndex || this.page.isDisposed) return;
    this.#appliedRequestIndex = requestIndex;
    const [summary, closedPage, searchResults, draftAlerts] = results.map(({ value }) => value);
    if (summary) this.#setSummary(summary);
    if (closedPage) this.#closedPages.set(status, closedPage);
    if (searchResults && search === this.#search.trim()) this.#searchResults = searchResults;
    if (status === this.#status) this.#isLoading = false;
    this.#draftAlerts = draftAlerts ?? this.#draftAlerts;
    renderPage();
    for (const { reason } of results) if (reason) throw reason;
  }

  #setSummary(summary) {
    const [previous, previousCount] = [this.summary, this.openCount];
    this.summary = summary;
    if (!previous) return;
    const raised = findRaisedAlerts(previous, summary);
    for (const alert of raised) this.#raisedIds.add(alert.id);
    if (raised.some((alert) => alert.urgency === "imminent")) showToast(t.newImminentAlert);
    else if (raised.length) showToast(t.newUrgentAlert);
    else if (this.openCount > previousCount) showToast(t.formatNewAlertCount(this.openCount - previousCount));
  }

  removeSubject(subject) {
    const omitSubject = (items) => items.filter((item) => item.subject !== subject);
    for (const page of [this.summary, ...this.#closedPages.values()]) {
      if (page)
        Object.assign(page, { alerts: omitSubject(page.alerts), newest_urgent: omitSubject(page.newest_urgent) });
    }
    this.#draftAlerts = omitSubject(this.#draftAlerts);
    [this.#search, this.#searchResults] = ["", null];
    this.#appliedRequestIndex = ++this.#requestCount; // responses in flight may still contain the subject
  }

  /** Focuses the alert of `subject`, or the heading if there is none. */
  focusAlert(subject) {
    const alert = this.summary?.alerts.find((item) => item.subject === subject);
    ((alert && findByKey(`item ${alert.id}`)) ?? document.querySelector(".queue h1")).focus();
  }

  #setQuery({ status = this.#status, order = this.#order, limit = PAGE_SIZE }) {
    // A cached page may contain an erased subject, so it is shown only if the request fails.
    this.#isLoading = status !== this.#status && status !== "open" && !this.page.isOffline;
    [this.#status, this.#order, this.#limit] = [status, order, limit];
    renderPage();
    this.page.refreshData();
  }

  #setSearch(search) {
    this.#search = search;
    if (!search.trim()) this.#searchResults = null;
    clearTimeout(this.#searchTimer);
    this.#searchTimer = setTimeout(() => this.page.refreshData(), SEARCH_DELAY_MS);
    renderPage();
  }

  #moveFocus(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.target.matches("select")) return;
    const items = [...event.currentTarget.querySelectorAll(".item")];
    items[items.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  }

  #renderItem(selector, key, subject, content) {
    const attributes = { "data-key": `item ${key}`, "aria-current": String(subject === this.page.router.subject) };
    const button = createButton(`.item${selector}`, content, () => this.page.openPerson(subject), attributes);
    return h("li", { "data-key": `row ${key}` }, button);
  }

  #renderRows(title, items, selector = "") {
    return items.length > 0 && [title && h(`h2${selector}`, {}, title), h("ul", { "data-key": title }, items)];
  }

  #renderAlert(alert) {
    const isOpen = alert.status === "open";
    const noteCount = alert.reviews.filter((review) => review.note).length;
    const details = [
      isOpen ? alert.taken_by && t.formatTakenBy(alert.taken_by) : t.formatVerdict(alert.status, alert.reviewed_by),
      noteCount && t.formatNoteCount(noteCount),
      hasDraftText(alert.id) && t.unsavedNote,
    ].filter(Boolean);
    return this.#renderItem(`.${isOpen ? getAlertClass(alert) : "closed"}`, alert.id, alert.subject, [
      isOpen && alert.urgency === "imminent" && h("span.badge", {}, t.imminent),
      h("span.identity", {}, renderName(alert.subject, alert.display_name)),
      renderTime(isOpen ? alert.updated : alert.reviewed_at) ?? h("span"),
      h("span.risk", {}, getRiskName(alert.risk)),
      h("span.score", {}, !alert.damaged && alert.risk !== "phrase" && toPoints(alert.score)),
      details.length > 0 && h("span.detail", {}, details.join(" · ")),
    ]);
  }

  #renderGroup(title, alerts, selector) {
    return this.#renderRows(
      title,
      alerts.map((alert) => this.#renderAlert(alert)),
      selector,
    );
  }

  #renderOpenAlerts({ alerts, newest_urgent: newest }) {
    return URGENCIES.map((urgency) => {
      const hasUrgency = (alert) => alert.urgency === urgency;
      const isRecent = (alert, index) => index < NEWEST_ALERT_COUNT || this.#raisedIds.has(alert.id);
      const beyondPage = newest.filter(hasUrgency).filter(isMissingFrom(alerts)).filter(isRecent);
      const selector = urgency === "routine" ? "" : ".urgent";
      return [
        this.#renderGroup(`${t.urgencies[urgency]}: ${t.newest}`, beyondPage, selector),
        this.#renderGroup(t.urgencies[urgency], alerts.filter(hasUrgency), selector),
      ];
    });
  }

  #renderPlaceholder() {
    return h("p.empty.muted", {}, this.page.isOffline ? t.notLoaded : t.loading);
  }

  #renderSearchResults() {
    if (!this.#searchResults) return this.#renderPlaceholder();
    const { alerts, subjects } = this.#searchResults;
    if (!alerts.length && !subjects.length) return h("p.empty.muted", {}, t.noMatches);
    const renderSubject = ({ subject, display_name: displayName, messages_seen: messageCount }) =>
      this.#renderItem("", `subject ${subject}`, subject, [
        h("span.identity", {}, renderName(subject, displayName)),
        h("span.detail", {}, t.formatMessageCount(messageCount)),
      ]);
    const others = subjects.filter(({ subject }) => !alerts.some((alert) => alert.subject === subject));
    return [
      this.#renderGroup(t.tabs.open, alerts),
      this.#renderRows(t.people, others.map(renderSubject)),
      Math.max(alerts.length, subjects.length) >= PAGE_SIZE && h("p.small.muted", {}, t.moreMatches),
    ];
  }

  #renderAlerts() {
    const isOpen = this.#status === "open";
    const page = isOpen ? this.summary : !this.#isLoading && this.#closedPages.get(this.#status);
    if (!page) return this.#renderPlaceholder();
    const { alerts, total } = page;
    const closedDrafts = this.#draftAlerts.filter((alert) => alert.status !== "open" && hasDraftText(alert.id));
    const loadMore = () => this.#setQuery({ limit: this.#limit + PAGE_SIZE });
    return [
      isOpen ? this.#renderOpenAlerts(page) : this.#renderGroup(null, alerts),
      !alerts.length &&
        h("div.empty.muted", {}, t.empty[this.#status], isOpen && h("p.small", {}, t.emptyQueueWarning)),
      total > this.#limit && createButton(".quiet", t.formatMore(total - alerts.length), loadMore),
      isOpen && this.#renderGroup(t.unsavedNote, closedDrafts),
    ];
  }

  #renderFilters() {
    const renderTab = ([status, label]) =>
      createButton("", label, () => this.#setQuery({ status }), { "aria-pressed": String(status === this.#status) });
    const renderOption = ([value, label]) => h("option", { value, selected: value === this.#order }, label);
    const onchange = (event) => this.#setQuery({ order: event.target.value });
    return [
      h("div.tabs", {}, Object.entries(t.tabs).map(renderTab)),
      this.#status !== "open" &&
        h("label.order", {}, t.orderLabel, h("select", { onchange }, Object.entries(t.orders).map(renderOption))),
    ];
  }

  render(connectionIndicator) {
    const attributes = { type: "search", maxlength: MAX_SEARCH_LENGTH, "aria-label": t.search, placeholder: t.search };
    const input = createInput(this.#search, (search) => this.#setSearch(search), attributes);
    const isSearching = this.#search.trim() !== "";
    return h(
      "section.queue",
      { onkeydown: (event) => this.#moveFocus(event) },
      h("div.heading", {}, h("h1", { tabindex: -1 }, t.views.queue), this.summary && connectionIndicator),
      createForm(".search", () => this.page.refreshData(), input),
      !isSearching && this.#renderFilters(),
      h("div.list", {}, isSearching ? this.#renderSearchResults() : this.#renderAlerts()),
    );
  }
}

// The signed-in page: layout and polling.

import { RETRY_INTERVAL_MS, RequestError, callApi } from "./api.js";
import { renderBrand, renderLanguageButton, renderResources, setup } from "./components.js";
import { createButton, h } from "./dom.js";
import { captureSelections } from "./drafts.js";
import { t } from "./i18n.js";
import { Person } from "./person.js";
import { Queue } from "./queue.js";
import { renderPage } from "./renderer.js";
import { Router } from "./router.js";
import { Scratch } from "./scratch.js";
import { listFaults, renderFaultBanners, renderFaultIndicator } from "./status.js";

const SLOW_RESPONSE_MS = 5000;
const SETUP_MAX_AGE_MS = 60_000;

function renderHelp() {
  const topics = t.help.map(([title, text]) => h("section.card", {}, h("h2", {}, title), h("p", {}, text)));
  return h("section.help", {}, h("h1", { tabindex: -1 }, t.views.help), h("div.topics", {}, topics), renderResources());
}

export class Page {
  #lifetime = new AbortController();
  router = new Router(() => this.#enterRoute(), this.#lifetime.signal);
  queue = new Queue(this);
  #person = new Person(this);
  #scratch = new Scratch();
  isOffline = false;
  #setupTime = Date.now();
  #refreshCount = 0;

  constructor(signOut) {
    this.signOut = signOut;
  }

  get isDisposed() {
    return this.#lifetime.signal.aborted;
  }

  get #faults() {
    return listFaults(this.queue.summary, this.isOffline);
  }

  get titlePrefix() {
    const { openCount, imminentCount } = this.queue;
    const hasFault = this.#faults.some((fault) => fault.isSevere);
    return `${imminentCount ? "🔴 " : ""}${hasFault ? "(!) " : ""}${openCount ? `(${openCount}) ` : ""}`;
  }

  async start() {
    const { signal } = this.#lifetime;
    const handleKey = ({ key, target }) => {
      const isEditing = target.closest("dialog, input, textarea");
      if (key === "Escape" && !isEditing && this.router.subject !== null) this.openPerson(null);
    };
    addEventListener("keydown", handleKey, { signal });
    addEventListener("online", () => this.refreshData(), { signal });
    document.addEventListener("visibilitychange", () => this.refreshData(), { signal });
    while (!this.isDisposed) {
      await this.refreshData().catch(reportError);
      await new Promise((resolve) => setTimeout(resolve, RETRY_INTERVAL_MS));
    }
  }

  dispose() {
    this.#lifetime.abort();
  }

  openPerson(subject) {
    this.router.navigateTo("queue", subject);
  }

  /** Removes an erased subject from memory, the DOM and the navigation history. */
  removeSubject(subject) {
    this.queue.removeSubject(subject);
    this.router.removeSubject(subject);
  }

  #enterRoute() {
    if (this.isDisposed) return;
    const previousSubject = this.#person.subject;
    captureSelections();
    this.#person.setSubject(this.router.subject);
    renderPage();
    scrollTo(0, 0);
    this.#focusView(previousSubject);
    this.refreshData();
  }

  #focusView(previousSubject) {
    const { view, subject } = this.router;
    if (view === "queue" && subject === null) return this.queue.focusAlert(previousSubject);
    const selector = { queue: ".person h1", scratch: ".scratch input", help: ".help h1" }[view];
    document.querySelector(selector).focus({ preventScroll: true });
  }

  /** The server can take up new thresholds while it runs. */
  async #refreshSetup() {
    if (Date.now() - this.#setupTime < SETUP_MAX_AGE_MS) return;
    Object.assign(setup, await callApi("console/setup"));
    this.#setupTime = Date.now();
  }

  async refreshData() {
    if (this.isDisposed) return;
    const refreshIndex = ++this.#refreshCount;
    const setOffline = (isOffline) => {
      if (refreshIndex === this.#refreshCount) this.isOffline = isOffline;
      renderPage();
    };
    const slowResponseTimer = setTimeout(setOffline, SLOW_RESPONSE_MS, true);
    const requests = [this.queue, this.#person, this.#scratch].map((view) => view.refreshData());
    requests.push(this.router.restoreSubject(), this.#refreshSetup());
    const results = await Promise.allSettled(requests);
    clearTimeout(slowResponseTimer);
    setOffline(results.some(({ reason }) => reason));
    for (const { reason } of results) if (reason && !(reason instanceof RequestError)) reportError(reason);
  }

  /** Shown wherever the queue may be out of sight. */
  #renderImminentBanner() {
    const { view, subject } = this.router;
    const alert = this.queue.findImminentAlert(subject);
    if (!alert || (view === "queue" && subject === null && this.queue.isListingOpenAlerts)) return null;
    const openButton = createButton("", t.openAlert, () => this.openPerson(alert.subject));
    return h("p.banner.imminent", { "data-key": "imminent", role: "alert" }, t.imminentBanner, openButton);
  }

  #renderView() {
    const { view, subject } = this.router;
    if (view !== "queue") return h("main.single", {}, view === "help" ? renderHelp() : this.#scratch.render());
    const queue = this.queue.render(renderFaultIndicator(this.#faults));
    return h(subject === null ? "main.split" : "main.split.selected", {}, queue, this.#person.render());
  }

  render() {
    const renderTab = ([view, label]) => {
      const count = view === "queue" && h("span.count", {}, this.queue.openCount || null);
      const attributes = { "aria-current": view === this.router.view && "page" };
      return createButton("", [label, count], () => this.router.navigateTo(view), attributes);
    };
    const moderator = setup.moderator && h("bdi.moderator.small.muted", {}, setup.moderator);
    return [
      createButton(".skip", t.skip, () => this.#focusView(null)),
      h(
        "header.top",
        {},
        renderBrand(),
        h("nav", {}, Object.entries(t.views).map(renderTab)),
        h("div.account", {}, moderator, renderLanguageButton(), createButton(".quiet", t.signOut, this.signOut)),
      ),
      renderFaultBanners(this.#faults, this.#renderImminentBanner()),
      this.#renderView(),
    ];
  }
}

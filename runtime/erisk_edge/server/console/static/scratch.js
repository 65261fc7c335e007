// The scratch pad. The conversation is held in memory only; each request sends all of it and stores nothing.

import { callApi } from "./api.js";
import { renderChartCard } from "./chart.js";
import * as components from "./components.js";
import { createButton, createForm, createInput, h, showToast } from "./dom.js";
import { getRiskName, t, toPoints } from "./i18n.js";
import { renderPage } from "./renderer.js";

const { setup } = components;
const EXAMPLES = [
  "hoy he comido con mis primas, qué risa",
  "a mi padre le han diagnosticado diabetes",
  "hace un mes que no tengo ilusión por nada",
];

const formatAlert = ({ risk, urgency }) =>
  t.formatWouldAlert(getRiskName(risk)) + (urgency === "imminent" ? ` · ${t.imminent}` : "");

function renderMessage({ text, assessment }) {
  const renderAlert = (alert) => h(`span.chip.strength.${components.getAlertClass(alert)}`, {}, formatAlert(alert));
  const chips = assessment && [
    components.renderVoiceChip(assessment.voice),
    components.renderLevelChip(assessment.suicide_level),
    assessment.alerts.map(renderAlert),
  ];
  return h(
    assessment ? "li.with-text" : "li.with-text.pending",
    {},
    components.renderMessageText({ text, mentions: assessment?.mentions }),
    h("p.row.small", {}, chips ?? t.pendingMessage),
  );
}

/** Narrow viewports have the chart below the fold. */
function renderScores({ risks }) {
  const renderScore = ([risk, score]) =>
    h(`li.${components.getRiskClass(risk)}`, {}, getRiskName(risk), h("strong", {}, toPoints(score)));
  return h("ul.scores", {}, components.sortAcuteFirst(Object.entries(risks)).map(renderScore));
}

export class Scratch {
  #messages = []; // { text, assessment }; one without an assessment is waiting to be sent
  #input = "";
  #error = null;
  #isSending = false;

  /** Sends the waiting messages in order. Each poll calls this, which retries them after an outage. */
  async #sendMessages() {
    if (this.#isSending) return;
    this.#isSending = true;
    for (let message; (message = this.#messages.find(({ assessment }) => !assessment));) {
      const texts = this.#messages.slice(0, this.#messages.indexOf(message) + 1).map(({ text }) => text);
      try {
        message.assessment = (await callApi("console/scratch", { texts })).at(-1);
        if (this.#error?.isTransient) this.#error = null;
        if (message.assessment.alerts.length) showToast(message.assessment.alerts.map(formatAlert).join(". "));
      } catch (error) {
        this.#error = error;
        if (error.isTransient || error.status === 401) break;
        this.#messages = this.#messages.filter((item) => item !== message);
        this.#input = `${message.text} ${this.#input}`.trim();
      } finally {
        renderPage();
      }
    }
    this.#isSending = false;
  }

  refreshData() {
    this.#sendMessages();
  }

  #setMessages(messages) {
    [this.#messages, this.#error] = [messages, null];
    renderPage();
    document.querySelector(".scratch input").focus();
    this.#sendMessages();
  }

  #addMessage(text) {
    if (!text.trim() || this.#messages.length >= setup.scratch_limit) return;
    if (text === this.#input) this.#input = "";
    this.#setMessages([...this.#messages, { text }]);
  }

  #renderControls() {
    const renderExample = (text) => createButton(".example", text, () => this.#addMessage(text), { lang: "es" });
    const renderTruncateButton = (label, end) =>
      createButton(".quiet", label, () => this.#setMessages(this.#messages.slice(0, end)));
    if (this.#messages.length)
      return h("div.row", {}, renderTruncateButton(t.undo, -1), renderTruncateButton(t.clear, 0));
    return [h("p.small.muted", {}, t.examples), h("div.examples.row", {}, EXAMPLES.map(renderExample))];
  }

  render() {
    const assessments = this.#messages.flatMap(({ assessment }) => assessment ?? []);
    const latest = assessments.at(-1);
    const risks = Object.fromEntries(
      setup.risks.map(({ name }) => [name, assessments.map(({ risks }) => risks[name])]),
    );
    const isUrgent = assessments.some(({ alerts }) => alerts.some(({ urgency }) => urgency !== "routine"));
    const labels = { "aria-label": t.scratchLabel, placeholder: t.scratchLabel };
    const attributes = { ...labels, lang: "es", maxlength: 100_000, enterkeyhint: "send" };
    const input = createInput(this.#input, (text) => (this.#input = text), attributes);
    const scrollKey = `${this.#messages.length} ${assessments.length}`;
    const onrender = (list) => {
      if (list.scrollKey !== scrollKey) Object.assign(list, { scrollKey, scrollTop: list.scrollHeight });
    };
    const pad = h(
      "div.card.pad",
      {},
      h("ol.messages", { onrender }, this.#messages.map(renderMessage)),
      latest && renderScores(latest),
      createForm(".entry", () => this.#addMessage(this.#input), input, h("button.primary", {}, t.send)),
      this.#messages.length >= setup.scratch_limit && components.renderNotice(t.scratchFull),
      components.renderError(this.#error),
      this.#renderControls(),
    );
    const results = [renderChartCard({ first: 1, risks }), latest && components.renderContextsCard(latest.contexts)];
    return h(
      "section.scratch",
      {},
      h("header", {}, h("h1", {}, t.scratchTitle), h("p.muted", {}, t.scratchHelp)),
      h(
        "div.columns",
        {},
        h("div.stack", {}, pad, isUrgent && components.renderResources()),
        h("div.stack", {}, results),
      ),
    );
  }
}

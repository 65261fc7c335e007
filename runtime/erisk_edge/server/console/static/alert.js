// The read-only parts of an alert: its heading, messages and audit trail.

import {
  renderLevelChip,
  renderMessageLink,
  renderMessageText,
  renderTime,
  renderVoiceChip,
  setup,
} from "./components.js";
import { h } from "./dom.js";
import { getRiskName, getTranslation, t, toPoints } from "./i18n.js";

function renderMessage({ position, message_id: messageId, rise, voice, time, url, ...message }) {
  return h(
    message.text == null ? "li" : "li.with-text",
    {},
    h(
      "p.row.small",
      {},
      h("strong", {}, t.formatPosition(position)),
      messageId != null && h("span.muted", {}, `${t.messageId} `, h("bdi.id", {}, messageId)),
      rise != null && h("span.rise", {}, t.formatRise(toPoints(rise))),
      renderVoiceChip(voice),
      renderTime(time),
    ),
    message.text != null && renderMessageText(message),
    renderMessageLink(url),
  );
}

export function renderRaisingMessages(alert) {
  if (alert.damaged) return h("p.notice", {}, t.damagedAlert);
  const byPosition = new Map([[alert.position, { position: alert.position, time: alert.updated }]]);
  for (const entry of [...alert.messages, ...alert.evidence]) {
    const fields = Object.entries(entry).filter(([, value]) => value != null);
    byPosition.set(entry.position, { ...byPosition.get(entry.position), ...Object.fromEntries(fields) });
  }
  const messages = [...byPosition.values()].sort((a, b) => a.position - b.position);
  if (!messages.some(({ url }) => url === alert.url)) byPosition.get(alert.position).url ??= alert.url;
  const lacksText = messages.some((message) => message.text == null);
  return h(
    "div.alert-messages",
    {},
    h("h3", {}, t.raisingMessages),
    h("ol.messages", {}, messages.map(renderMessage)),
    lacksText && h("p.small.muted", {}, setup.keep_evidence || alert.evidence.length ? t.someText : t.noText),
  );
}

/** The messages after an open alert was raised. `currentScore` is the subject's latest score for its risk. */
export function renderFollowUps(alert, currentScore) {
  if (alert.status !== "open" || alert.damaged) return null;
  const raisingPositions = new Set(alert.evidence.map(({ position }) => position));
  const messages = alert.follow_ups.filter(({ position }) => !raisingPositions.has(position));
  const laterCount = alert.version - alert.position;
  if (laterCount <= 0 && !messages.length) return null;
  const isComplete = messages.filter(({ position }) => position > alert.position).length >= laterCount;
  const summary = [
    laterCount > 0 && t.formatLaterCount(laterCount),
    currentScore != null && t.formatCurrentScore(toPoints(currentScore)),
    !isComplete && t.readLaterMessages,
  ];
  return h(
    "div.follow-ups",
    {},
    h("h3", {}, t.followUps),
    h("p.small", {}, summary.filter(Boolean).join(" ")),
    messages.length > 0 && h("ol.messages", {}, messages.map(renderMessage)),
  );
}

export function renderTrail(reviews) {
  const renderEntry = ({ action, status, note, time, reviewer }) => {
    const title = h("strong", {}, action === "verdict" ? t.statuses[status] : t.actions[action]);
    const heading = h("p.row.small", {}, title, reviewer && h("bdi", {}, reviewer), renderTime(time));
    return h("li", {}, heading, note && h("p.text", {}, note));
  };
  return reviews.length > 0 && h("ol.trail", {}, reviews.map(renderEntry));
}

export function renderAlertHeading(alert) {
  const isOpen = alert.status === "open";
  const hasScore = !alert.damaged && alert.risk !== "phrase";
  return [
    isOpen && alert.urgency === "imminent" && h("p.badge", {}, h("strong", {}, t.imminent), t.imminentAdvice),
    h(
      "div.row",
      {},
      h("h2", {}, getRiskName(alert.risk)),
      hasScore && h("span.chip.strength", {}, t.formatScore(toPoints(alert.score))),
      alert.risk !== "third_party" && renderLevelChip(alert.suicide_level),
    ),
    isOpen
      ? h("p.explanation.small", {}, getTranslation(t.explanations, alert.risk, t.notDiagnosis))
      : h("p.verdict.row.small", {}, t.formatVerdict(alert.status, alert.reviewed_by), renderTime(alert.reviewed_at)),
  ];
}

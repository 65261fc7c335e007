// Components shared by the views.

import { createButton, h } from "./dom.js";
import {
  formatError,
  formatFullTime,
  formatRelativeTime,
  getContextName,
  language,
  switchLanguage,
  t,
} from "./i18n.js";
import { renderPage } from "./renderer.js";

/** The server's `Setup`, filled in after signing in. */
export const setup = {};

/** Also matches by name: a community's own bundle may not mark the suicide risk as acute. */
const isAcute = (risk) => risk === "suicide" || setup.risks.some((item) => item.name === risk && item.acute);

/** Sorts `[risk, value]` entries. */
export const sortAcuteFirst = (entries) => entries.toSorted(([a], [b]) => isAcute(b) - isAcute(a));

/** Returns the CSS class that sets the color of `risk`. */
export const getRiskClass = (risk) =>
  isAcute(risk) ? "urgent" : ["depression", "anxiety"].includes(risk) ? risk : "plain";

export const getAlertClass = ({ urgency, risk }) =>
  ({ imminent: "urgent.imminent", acute: "urgent" })[urgency] ?? getRiskClass(risk);

export const renderBrand = () =>
  h("span.brand", {}, h("img", { src: "icon.svg", alt: "" }), h("span", {}, "erisk-edge"));

export function renderLanguageButton() {
  const handleClick = () => {
    switchLanguage();
    renderPage();
  };
  return createButton(".quiet", t.otherLanguage, handleClick, { lang: language === "es" ? "en" : "es" });
}

export const renderNotice = (...children) => h("p.notice.row", { role: "alert" }, children);
export const renderError = (error) => error && renderNotice(formatError(error));

/** Always includes the ID, because anyone can choose any display name. `bdi` isolates right-to-left text. */
export function renderName(subject, displayName) {
  return [h("bdi.name", {}, displayName ?? subject), displayName && [" ", h("bdi.id.subject-id", {}, subject)]];
}

export const renderTime = (time) =>
  time && h("time", { datetime: time, title: formatFullTime(time) }, formatRelativeTime(time));

const createExternalLink = (selector, href, text) => h(selector, { href, target: "_blank", rel: "noreferrer" }, text);

/** Shows the parsed URL without its credentials, so that the text starts with the host that the link opens. */
export function renderMessageLink(url) {
  const parsed = url ? URL.parse(url) : null;
  if (parsed?.protocol !== "https:") return null;
  parsed.username = parsed.password = "";
  return createExternalLink("a.message-link", parsed.href, parsed.href);
}

export const renderLevelChip = (level) => Object.hasOwn(t.levels, level) && h("span.chip.level", {}, t.levels[level]);

export function renderMessageText({ text, mentions }) {
  const characters = [...text]; // offsets count code points, not UTF-16 units
  const parts = [];
  let offset = 0;
  for (const { start, end } of mentions ?? []) {
    parts.push(characters.slice(offset, start).join(""));
    parts.push(h("mark", { title: t.mention }, characters.slice(start, end).join("")));
    offset = end;
  }
  return h("p.text", { lang: "es" }, parts, characters.slice(offset).join(""));
}

export const renderVoiceChip = (voice) => voice && h("span.chip.voice", {}, t.voices[voice]);

export function renderContextsCard(contexts) {
  if (!Object.keys(contexts).length) return null;
  const present = Object.entries(contexts)
    .filter(([context, score]) => score >= (setup.contexts[context] ?? 0.5))
    .sort((a, b) => b[1] - a[1]);
  return h(
    "section.card.contexts",
    {},
    h("h2", {}, t.contextsTitle),
    present.length
      ? h(
          "ul.row",
          {},
          present.map(([context]) => h("li.chip", {}, getContextName(context))),
        )
      : h("p.muted", {}, t.noContext),
  );
}

function renderResource({ name, phone, phone_uri: phoneUri, url, note }) {
  const title = url ? createExternalLink("a", url, name) : h("strong", {}, name);
  const number = phoneUri
    ? h("a.phone", { href: phoneUri, "aria-label": `${name}: ${phone}` }, phone)
    : phone && h("span.phone", {}, phone);
  return h("li", {}, h("div", {}, title, note && h("p.small", {}, note)), number);
}

export function renderResources(advice = t.emergency) {
  return h(
    "aside.resources",
    { "aria-label": t.resources },
    h("h3", {}, t.resources),
    h("p", {}, advice),
    setup.resources.length ? h("ul", {}, setup.resources.map(renderResource)) : h("p.small", {}, t.noResources),
  );
}

// Language selection and localized formatting.

import en from "./en.js";
import es from "./es.js";

const LANGUAGE_STORAGE_KEY = "erisk-edge.language";
const LANGUAGES = { es, en };
const preferredLanguages = [
  localStorage.getItem(LANGUAGE_STORAGE_KEY),
  ...navigator.languages.map((tag) => tag.split("-")[0]),
];

export let language = preferredLanguages.find((code) => Object.hasOwn(LANGUAGES, code)) ?? "es";
export let t = LANGUAGES[language];

export function switchLanguage() {
  language = language === "es" ? "en" : "es";
  t = LANGUAGES[language];
  localStorage.setItem(LANGUAGE_STORAGE_KEY, language);
}

/** A bundle may have risks and contexts that have no translation here. */
export const getTranslation = (names, name, fallback) => (Object.hasOwn(names, name) ? names[name] : fallback);

export const getRiskName = (risk) => getTranslation(t.risks, risk, t.formatOtherRisk(risk));
export const getContextName = (context) => getTranslation(t.contexts, context, context);
export const formatError = (error) => t.errors[error.status] ?? t.errors.other;

/** Scales `score` to 0-100. Shown without a percent sign, because it is not the probability of a disorder. */
export const toPoints = (score) => Math.round(score * 100);

export const formatFullTime = (time) =>
  new Date(time).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" });

export function formatRelativeTime(time) {
  const minutes = Math.round((new Date(time) - Date.now()) / 60_000);
  const size = Math.abs(minutes);
  if (size < 1) return t.justNow;
  const [unit, length] = size < 60 ? ["minute", 1] : size < 48 * 60 ? ["hour", 60] : ["day", 24 * 60];
  return new Intl.RelativeTimeFormat(language, { style: "short" }).format(Math.round(minutes / length), unit);
}

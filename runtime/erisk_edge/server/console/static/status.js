// Faults that can keep an alert from reaching a moderator.

import { setup } from "./components.js";
import { h } from "./dom.js";
import { getTranslation, t } from "./i18n.js";

const createFault = (label, text, isSevere = true) => ({ label, text, isSevere });

function describeDeliveryFault({ state, pending, destinations }) {
  if (state === "ok") return null;
  if (state === "unconfigured") return createFault(t.notNotifying, setup.demo ? t.demo : t.deliveryUnconfigured, false);
  const failingNames = destinations.filter((item) => item.failing || !item.configured).map((item) => item.name);
  const isPartial = failingNames.length > 0 && failingNames.length < destinations.length;
  const text = isPartial ? t.formatPartialDeliveryFailure(failingNames.join(", ")) : t.deliveryFailing;
  return createFault(t.notNotifying, pending ? `${text} ${t.formatPendingCount(pending)}` : text);
}

/** Returns the faults, most important first. `summary` is the latest queue response, or null. */
export function listFaults(summary, isOffline) {
  const describeProblem = (code) => createFault(t.degraded, getTranslation(t.deliveryProblems, code, code));
  return [
    isOffline && createFault(t.disconnected, t.offline),
    summary?.store_up === false && createFault(t.degraded, t.storeDown),
    ...(summary?.delivery.problems.map(describeProblem) ?? []),
    summary && describeDeliveryFault(summary.delivery),
    summary?.damaged_records && createFault(t.degraded, t.formatDamagedCount(summary.damaged_records), false),
  ].filter(Boolean);
}

export function renderFaultIndicator([fault]) {
  return h(fault ? "span.connection.faulty" : "span.connection", {}, fault?.label ?? t.live);
}

/** Severe faults and `imminentBanner` stay in view while the page scrolls. */
export function renderFaultBanners(faults, imminentBanner) {
  const renderBanner = ({ text, isSevere }) =>
    isSevere ? h("p.banner.warning", { role: "alert" }, text) : h("p.banner", {}, text);
  return [
    faults.filter((fault) => !fault.isSevere).map(renderBanner),
    h("div.pinned", {}, imminentBanner, faults.filter((fault) => fault.isSevere).map(renderBanner)),
  ];
}

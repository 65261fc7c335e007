// One chart per risk, so that series are not distinguished by color alone.

import { getRiskClass, setup, sortAcuteFirst } from "./components.js";
import { createSvgElement, h } from "./dom.js";
import { getRiskName, t, toPoints } from "./i18n.js";

const formatPoints = (score) => (score == null ? "–" : toPoints(score));

/** The 100 x 100 viewBox is stretched to fit. Strokes do not scale, so a dot is a zero-length stroke. */
function renderPlot(risk, scores, { first, stale_count: staleCount = 0 }, contributions) {
  const step = 100 / Math.max(1, scores.length - 1);
  const getX = (index) => (scores.length === 1 ? 100 : index * step);
  const formatPoint = (index) => `${getX(index)} ${100 - scores[index] * 100}`;
  const indices = [...scores.keys()].filter((index) => scores[index] != null);
  const [stale, current] = [indices.filter((i) => i < staleCount), indices.filter((i) => i >= staleCount)];
  const formatLine = (range) => `M${range.map(formatPoint).join("L")}${scores.length === 1 ? "H0" : "h0"}`;
  const createPath = (className, d) => createSvgElement("path", { class: className, d });
  const threshold = setup.risks.find((item) => item.name === risk)?.threshold;
  const label = t.formatChartLabel(getRiskName(risk), formatPoints(scores[indices[0]]), formatPoints(scores.at(-1)));
  const dots = contributions.map(({ position }) => position - first).filter((index) => scores[index] != null);
  return createSvgElement(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    stale.length > 0 && createPath("line stale", formatLine(stale)),
    current.length > 0 && [
      createPath("area", `${formatLine(current)}V100H${current[0] * step}z`),
      threshold != null && createPath("threshold", `M${current[0] * step} ${100 - threshold * 100}H100`),
      createPath("line", formatLine(current)),
    ],
    dots.map((index) => createPath("dot", `M${formatPoint(index)}h0`)),
    indices.map((index) => {
      const [left, right] = [Math.max(0, getX(index) - step / 2), Math.min(100, getX(index) + step / 2)];
      const tooltip = createSvgElement("title", {}, `${t.formatPosition(first + index)}: ${toPoints(scores[index])}`);
      return createSvgElement("rect", { x: left, width: right - left, height: 100 }, tooltip);
    }),
  );
}

function renderTable(series, { first, stale_count: staleCount = 0 }) {
  const headers = [t.scratchLabel, ...series.map(([risk]) => getRiskName(risk))];
  const renderRow = (_, index) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, first + index, index < staleCount && ` (${t.previousModel})`),
      series.map(([, scores]) => h("td", {}, formatPoints(scores[index]))),
    );
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      headers.map((text) => h("th", { scope: "col" }, text)),
    ),
  );
  return h("div.table", {}, h("table", {}, head, h("tbody", {}, series[0][1].map(renderRow).reverse())));
}

function renderContributions(contributions) {
  const formatContribution = ({ position, rise }) =>
    `${t.formatPosition(position).toLowerCase()} (${t.formatRise(toPoints(rise))})`.replaceAll(" ", "\u00a0");
  const texts = contributions.toSorted((a, b) => a.position - b.position).map(formatContribution);
  return texts.length > 0 && h("p.small.muted", {}, `${t.roseWith} ${texts.join(", ")}`);
}

/** The server fills in 0 for a risk that the previous model lacked; that must not read as a measured 0. */
function removePlaceholders([risk, scores], staleCount, staleRisks) {
  const hasStaleScores = staleRisks ? Object.hasOwn(staleRisks, risk) : scores.slice(0, staleCount).some(Boolean);
  return [risk, hasStaleScores ? scores : scores.map((score, index) => (index < staleCount ? null : score))];
}

/** Renders a `History`. `contributions` has each risk's `ScoreContribution` list; `staleRisks` is the assessment's. */
export function renderChartCard(history, contributions = {}, staleRisks = null) {
  const { first, risks, stale_count: staleCount = 0 } = history;
  const series = sortAcuteFirst(Object.entries(risks)).map((entry) =>
    removePlaceholders(entry, staleCount, staleRisks),
  );
  const count = series[0]?.[1].length;
  const renderCard = (...children) => h("section.card.chart", {}, h("h2", {}, t.chart), children);
  if (!count) return renderCard(h("p.muted", {}, t.chartEmpty));
  const renderLatestScore = (score) => h(staleCount < count ? "strong" : "strong.muted", {}, formatPoints(score));
  const renderFigure = ([risk, scores]) =>
    h(
      `figure.${getRiskClass(risk)}`,
      {},
      h("figcaption", {}, getRiskName(risk), renderLatestScore(scores.at(-1))),
      renderPlot(risk, scores, history, contributions[risk] ?? []),
      renderContributions(contributions[risk] ?? []),
    );
  const firstLabel = h("span", {}, count > 1 && t.formatPosition(first));
  return renderCard(
    h("p.small.muted", {}, t.chartHelp, staleCount > 0 && ` ${t.chartStaleHelp}`),
    series.map(renderFigure),
    h("p.axis.small.muted", {}, firstLabel, t.formatPosition(first + count - 1)),
    h("details", {}, h("summary", {}, t.asTable), renderTable(series, history)),
  );
}

"""An evaluation as one self-contained HTML page. It contains subject ids but no message text."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np

from .. import metrics
from ..evaluation import Comparison, Evaluation, Outcomes
from ..metrics import Array
from .charts import Line, compute_message_ticks, render_line_chart
from .tables import format_overlap_warnings, format_summary, iter_tables

_MAX_CURVES = 100  # in each chart
_FRACTIONS = (0, 0.25, 0.5, 0.75, 1)
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>erisk-edge evaluation</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1280px; margin: 2em auto;
  padding: 0 1em }
main { display: flex; flex-wrap: wrap; gap: 0 3em; align-items: start }
.figures { flex: 1 1 340px; display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: 0 2em }
main > div { max-width: 100% }
.warning { color: #a32000; font-weight: bold }
section { overflow-x: auto }
h2 { font-size: 1.05em; margin: 1.2em 0 .2em }
p { color: #556; margin: .2em 0 .6em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15em .7em; border-bottom: 1px solid #dde; text-align: right }
th:first-child { text-align: left; padding-left: 0 }
tbody th { font-weight: normal }
text { font-size: 11px; fill: #556 }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5 }
circle { fill: currentColor }
.grid { stroke: #e4e6ee }
.main, .right { color: #1f6fb2 }
.wrong { color: #c8500a }
.right, .wrong { opacity: .45 }
.right:hover, .wrong:hover { opacity: 1 }
.ideal { color: #99a; stroke-dasharray: 4 }
</style>
<h1>erisk-edge evaluation</h1>
"""


def _render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(
        f"<tr><th>{escape(str(name))}</th>{''.join(f'<td>{escape(str(cell))}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _render_section(title: str, note: str, content: str) -> str:
    return f"<section><h2>{escape(title)}</h2><p>{escape(note)}</p>{content}</section>\n"


def _render_confusion(outcomes: Outcomes, kind: str) -> str:
    if kind == "multilabel":
        gold, predicted = outcomes.gold > 0, outcomes.predicted > 0
        cells = (gold & predicted, gold & ~predicted, ~gold & predicted, ~gold & ~predicted)
        rows = zip(outcomes.columns, *(cell.sum(axis=0) for cell in cells), strict=True)
        table = _render_table(["risk", "true positive", "false negative", "false positive", "true negative"], rows)
        return _render_section("Confusion matrix", "Subjects, for each risk.", table)
    counts = np.zeros((len(outcomes.columns),) * 2, int)
    np.add.at(counts, (outcomes.gold.argmax(axis=1), outcomes.predicted.argmax(axis=1)), 1)
    table = _render_table(["", *outcomes.columns], zip(outcomes.columns, *counts.T, strict=True))
    note = "Rows are gold, columns are predicted." + (" Each subject's largest share." if kind == "shares" else "")
    return _render_section("Confusion matrix", note, table)


def _render_reliability(probabilities: Array, observed: Array) -> str:
    bins = metrics.compute_reliability(probabilities, observed)
    points = list(zip(bins.probabilities, bins.frequencies, strict=True))
    lines = [Line([(0, 0), (1, 1)], "ideal", "calibrated"), Line(points, "main", "observed")]
    lines += [Line([], "main", f"{count} subjects", [point]) for point, count in zip(points, bins.counts, strict=True)]
    note = "After the last message, in ten bins. A calibrated model follows the dashes."
    return _render_section("Reliability", note, render_line_chart(lines, _FRACTIONS, "predicted risk", "observed risk"))


def _render_f1_by_delay(positive: Array, delays: Array, last_round: int) -> str:
    changes = sorted({1, last_round, *delays[delays > 0].tolist(), *(delays[delays > 1] - 1).tolist()})
    points = [(k, metrics.compute_binary_scores(positive, (delays > 0) & (delays <= k))["f1"]) for k in changes]
    chart = render_line_chart([Line(points, "main", "F1")], compute_message_ticks(changes[-1]), "messages read", "F1")
    return _render_section("F1 against delay", "F1 of the alarms raised so far.", chart)


def _render_risk_curves(outcomes: Outcomes, positive: bool) -> str:
    members = np.flatnonzero(outcomes.positive == positive)
    # Scores from a file may be any real numbers.
    scores = [item.score or 0.0 for history in outcomes.histories for item in history]
    low, high = min(0.0, min(scores)), max(1.0, max(scores))
    lines = []
    for index in members[:_MAX_CURVES]:  # subjects are in hash order
        points = [(item.round, ((item.score or 0.0) - low) / (high - low)) for item in outcomes.histories[index]]
        alarm = outcomes.alarm_rounds[index]
        title = f"{outcomes.subjects[index]}: " + (f"alarm at message {alarm}" if alarm else "no alarm")
        style = "right" if bool(alarm) == positive else "wrong"
        lines.append(Line(points, style, title, [point for point in points if point[0] == alarm]))
    last_round = max((int(line.points[-1][0]) for line in lines), default=1)
    chart = render_line_chart(
        lines, compute_message_ticks(last_round), "messages read", "risk" if (low, high) == (0, 1) else "scaled score"
    )
    error_name = "misses" if positive else "false alarms"
    note = f"{len(lines)} of {members.size} subjects; {error_name} in orange. A dot is an alarm. Hover for the id."
    return _render_section(f"Risk curves: {'positive' if positive else 'negative'} subjects", note, chart)


def _render_figures(evaluation: Evaluation) -> Iterator[str]:
    outcomes, kind = evaluation.outcomes, evaluation.corpus.task.kind
    if kind != "regression":
        yield _render_confusion(outcomes, kind)
    if kind in ("regression", "shares"):
        yield _render_reliability(outcomes.predicted, outcomes.gold)
    elif outcomes.probabilities is not None:
        yield _render_reliability(outcomes.probabilities, outcomes.positive)
    if outcomes.delays is not None:
        yield _render_f1_by_delay(
            outcomes.positive, outcomes.delays, max(history[-1].round for history in outcomes.histories)
        )
        if outcomes.scores is not None:
            yield from (_render_risk_curves(outcomes, positive) for positive in (True, False))


def write_report(evaluation: Evaluation, path: Path, comparison: Comparison | None = None) -> None:
    warnings = "".join(
        f'<p class="warning">{escape(warning)}</p>' for warning in format_overlap_warnings(evaluation, comparison)
    )
    tables = "".join(
        _render_section(title, note, _render_table(header, rows))
        for title, note, header, rows in iter_tables(evaluation, comparison)
    )
    body = f'<main><div>{tables}</div><div class="figures">{"".join(_render_figures(evaluation))}</div></main>'
    Path(path).write_text(f"{_HEAD}<p>{format_summary(evaluation)}</p>{warnings}\n{body}</html>\n", encoding="utf-8")

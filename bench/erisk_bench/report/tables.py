"""The tables of an evaluation, shared by the terminal output and the HTML report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from tabulate import tabulate

from ..evaluation import Comparison, Evaluation


class Table(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def _format_value(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def format_interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{low:.3f} to {high:.3f}"


def format_summary(evaluation: Evaluation) -> str:
    outcomes = evaluation.outcomes
    text = f"{len(outcomes.subjects)} subjects, {evaluation.corpus.task.kind} labels"
    if outcomes.delays is not None:
        text += f", {outcomes.positive.sum()} positive. Speed constant p = {evaluation.p:g}"
    return f"{text}."


def format_overlap_warnings(evaluation: Evaluation, comparison: Comparison | None) -> list[str]:
    return [
        f"Warning: {item.provenance.model} was trained on {item.provenance.training_overlap} of these "
        f"{len(item.outcomes.subjects)} subjects. The overlap inflates its scores: evaluate on held-out subjects."
        for item in [evaluation, *([comparison.baseline] if comparison else [])]
        if item.provenance.training_overlap
    ]


def _build_comparison_table(comparison: Comparison) -> Table:
    first, second = comparison.evaluation, comparison.baseline
    rows = [
        [
            name,
            *map(_format_value, (first.metrics[name], second.metrics[name], difference)),
            format_interval(*interval),
            _format_value(p_value),
        ]
        for name, (difference, interval, p_value) in comparison.differences.items()
    ]
    note = f"A is {first.provenance.model} and B is {second.provenance.model}. Paired bootstrap over subjects."
    return Table("Comparison", note, ["metric", "A", "B", "A - B", "95% interval", "p-value"], rows)


def iter_tables(evaluation: Evaluation, comparison: Comparison | None) -> Iterator[Table]:
    settings = msgspec.structs.asdict(evaluation.provenance).items()
    rows = [[name, str(value)] for name, value in settings if value is not None]
    yield Table("Setup", "The seed is that of the bootstrap.", ["setting", "value"], rows)
    rows = [
        [name, _format_value(value), format_interval(*evaluation.intervals.get(name, (None, None)))]
        for name, value in evaluation.metrics.items()
    ]
    yield Table("Metrics", "Intervals are bootstrapped over subjects.", ["metric", "value", "95% interval"], rows)
    if evaluation.classes:
        header = ["class", "precision", "recall", "f1", "support"]
        rows = [
            [name, *(_format_value(scores[key]) for key in header[1:-1]), str(scores["support"])]
            for name, scores in evaluation.classes.items()
        ]
        yield Table("Classes", "Support is the number of subjects with that gold label.", header, rows)
    if comparison:
        yield _build_comparison_table(comparison)


def format_text_report(evaluation: Evaluation, comparison: Comparison | None) -> str:
    sections = (
        f"{table.title}. {table.note}\n{tabulate(table.rows, table.header, disable_numparse=True)}"
        for table in iter_tables(evaluation, comparison)
    )
    return "\n\n".join([format_summary(evaluation), *sections])

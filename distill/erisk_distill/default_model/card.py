"""Renders the measured part of the shipped model's card."""

from collections.abc import Iterable
from pathlib import Path

from erisk_edge.inference.bundle import Bundle

from ..training.markdown import format_table
from . import metrics
from .heads_stage import Encode


def _format_result(result: metrics.MetricResult) -> str:
    low, high = result.compute_interval()
    return f"**{result.value:.3f}** ({low:.3f} to {high:.3f})"


def _format_results(results: Iterable[metrics.MetricResult]) -> str:
    return format_table(["Measure", "n", "Result"], [[row.name, row.size, _format_result(row)] for row in results])


def render_card(bundle: Bundle, predict_teacher_logits: Encode, data: Path, **sections: str) -> str:
    kinds = [
        [recall.name, recall.size, _format_result(recall), _format_result(silence)]
        for recall, silence in metrics.measure_kinds(bundle, "test")
    ]
    template = Path(__file__).with_name("card.md").read_text("utf-8")
    return template.format(
        **sections,
        kinds=format_table(["Kind", "n of each", "Recall", "Neighbours that stay silent"], kinds),
        real_ideation=_format_results(metrics.measure_real_ideation(bundle, data, predict_teacher_logits)),
        validation_tweets=_format_results(metrics.measure_validation_tweets(bundle, data, predict_teacher_logits)),
        stream_alerts=_format_results(metrics.measure_stream_alerts(bundle, data)),
        subjects=_format_results(metrics.measure_subjects(bundle, "test")),
        messages=_format_results(metrics.measure_messages(bundle, "test")),
        source_shortcuts=_format_results(metrics.measure_source_shortcuts(bundle, data, "test")),
    )

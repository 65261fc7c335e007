"""The outputs of `score`: JSON Lines, CSV and the summary table."""

import csv
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..inference.bundle import SUICIDE_LEVELS, Manifest
from ..reading.sorting import BufferedMessage, SortedMessageBuffer
from ..reading.spreadsheets import escape_spreadsheet_cell
from ..results import PRIORITIES, Assessment, to_json

_LEVEL_RANKS = {None: 0} | {level: rank for rank, level in enumerate(SUICIDE_LEVELS)}


@dataclass
class JsonFormatter:
    with_mentions: bool

    def __call__(self, _item: BufferedMessage, assessment: Assessment) -> bytes:
        if not self.with_mentions:
            assessment.mentions = []  # lazy, so they are never computed
        return to_json(assessment) + b"\n"


class CsvFormatter:
    def __init__(self, manifest: Manifest, buffer: SortedMessageBuffer, semicolons: bool) -> None:
        self._manifest, self._names, self._has_urls = manifest, buffer.names, buffer.has_urls
        self._delimiter, self._decimal_point = (";", ",") if semicolons else (",", ".")

    def _format_line(self, cells: Iterable[object]) -> bytes:
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter).writerow(cells)
        return line.getvalue().encode(errors="replace")

    def format_header(self) -> bytes:
        headings = [
            *("row", "subject", *["name"] * bool(self._names), "message_id", "time", "messages_seen", "alerts"),
            *(risk.name for risk in self._manifest.risks),
            *(f"context_{name}" for name in self._manifest.contexts),
            *("voice", "suicide_level", *["url"] * self._has_urls),
        ]
        bom = "\ufeff".encode()  # Excel needs it to detect UTF-8
        return bom + self._format_line(map(escape_spreadsheet_cell, headings))

    def __call__(self, item: BufferedMessage, assessment: Assessment) -> bytes:
        names = [self._names.get(item.subject, "")] if self._names else []
        scores = (*assessment.risks.values(), *assessment.contexts.values())
        return self._format_line(
            [
                item.row_number,
                *map(escape_spreadsheet_cell, [item.subject, *names, item.message_id or ""]),
                f"{item.time:%Y-%m-%d %H:%M:%S}" if item.has_time else "",
                assessment.messages_seen,
                escape_spreadsheet_cell(" ".join(alert.risk for alert in assessment.alerts)),
                *(f"{score:.4f}".replace(".", self._decimal_point) for score in scores),
                escape_spreadsheet_cell(assessment.voice or ""),
                assessment.suicide_level or "",
                *([escape_spreadsheet_cell(item.url or "")] if self._has_urls else []),
            ]
        )


class _Peak(NamedTuple):
    """A message that a moderator should read. The greatest is the most urgent."""

    urgency_rank: int
    level_rank: int
    score: float
    item: BufferedMessage
    contexts: dict[str, float]


@dataclass(slots=True)
class SubjectTotals:
    first_index: int
    message_count: int = 0
    level_rank: int = 0
    peaks: dict[str, float] = field(default_factory=dict)
    alerts: dict[str, _Peak] = field(default_factory=dict)  # by risk


class SummaryCollector:
    """A formatter that returns no line, and accumulates `subjects` for `format_summary`."""

    def __init__(self) -> None:
        self.subjects: dict[str, SubjectTotals] = {}

    def __call__(self, item: BufferedMessage, assessment: Assessment) -> bytes:
        if (totals := self.subjects.get(item.subject)) is None:
            totals = self.subjects[item.subject] = SubjectTotals(item.file_index, peaks=dict(assessment.risks))
        totals.message_count, peaks = assessment.messages_seen, totals.peaks
        if (level_rank := _LEVEL_RANKS[assessment.suicide_level]) > totals.level_rank:
            totals.level_rank = level_rank
        for risk, score in assessment.risks.items():
            if score > peaks[risk]:
                peaks[risk] = score
                # A routine risk alerts once, and may peak later.
                if (peak := totals.alerts.get(risk)) and peak.urgency_rank == -PRIORITIES["routine"]:
                    totals.alerts[risk] = peak._replace(score=score, item=item._replace(text=""))
        for alert in assessment.alerts:
            urgency = alert.urgency
            if urgency == "imminent" and assessment.suicide_level != "imminent":
                urgency = "acute"  # an open alert keeps the urgency of its highest level
            ranks = -PRIORITIES[urgency], level_rank if alert.suicide_level else 0, alert.score
            if alert.risk not in totals.alerts or ranks > totals.alerts[alert.risk][:3]:
                totals.alerts[alert.risk] = _Peak(*ranks, item._replace(text=""), assessment.contexts)
        return b""


def _escape_control_characters(text: str) -> str:
    return text if text.isprintable() else repr(text)  # prevents terminal escape injection


def _format_alert_cells(totals: SubjectTotals, manifest: Manifest, buffer: SortedMessageBuffer) -> list[str]:
    """Return the urgency, date, alerts, contexts and link. All but the alerts are of the most urgent message."""
    if not (alerts := sorted(totals.alerts.items(), key=lambda pair: pair[1][:3], reverse=True)):
        return ["-"] * 5
    top = alerts[0][1]
    locations = (
        f"{risk} at {peak.item.location_prefix.removeprefix(buffer.origin).lstrip(',/ ')} {peak.item.row_number}"
        for risk, peak in alerts
    )
    return [
        next(urgency for urgency, priority in PRIORITIES.items() if priority == -top.urgency_rank),
        f"{top.item.time:%Y-%m-%d %H:%M}" if top.item.has_time else "-",
        "; ".join(locations),
        ", ".join(name for name, threshold in manifest.contexts.items() if top.contexts[name] >= threshold) or "-",
        top.item.url or "-",
    ]


def format_summary(subjects: Mapping[str, SubjectTotals], manifest: Manifest, buffer: SortedMessageBuffer) -> str:
    """Return a table with a line for each subject, the most urgent first."""
    from tabulate import tabulate

    def build_sort_key(subject: str) -> tuple[object, ...]:
        totals = subjects[subject]
        ranks = max((peak[:3] for peak in totals.alerts.values()), default=())
        return ranks, max(totals.peaks.values()), -totals.first_index

    headings = ["subject", "name", "messages", *(risk.name for risk in manifest.risks), "level"]
    headings += ["urgency", "date", "alerts", "contexts", "link"]
    rows = []
    for subject in sorted(subjects, key=build_sort_key, reverse=True):
        totals = subjects[subject]
        cells = [subject, buffer.names.get(subject, "-"), str(totals.message_count)]
        cells += [f"{score:.2f}" for score in totals.peaks.values()]
        cells.append(SUICIDE_LEVELS[totals.level_rank] if totals.level_rank else "-")
        rows.append([*map(_escape_control_characters, cells + _format_alert_cells(totals, manifest, buffer))])
    columns = {
        heading: cells
        for heading, *cells in zip(headings, *rows, strict=True)
        if heading in ("subject", "alerts") or set(cells) != {"-"}
    }
    alerted_count = sum(bool(totals.alerts) for totals in subjects.values())
    return (
        f"{tabulate(columns, 'keys', 'plain', disable_numparse=True)}\n\n"
        "Scores and the suicide level are each subject's peak. The date and link are of the first alert listed.\n"
        f"Alerts for {alerted_count} of {len(subjects)} subjects: signals for a person to review, not diagnoses.\n"
    )

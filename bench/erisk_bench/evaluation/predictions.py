"""Per-round predictions and their file format."""

import math
from collections.abc import Iterable
from pathlib import Path

import msgspec

from erisk_edge.corpora.gold import parse_cell, parse_contexts
from erisk_edge.corpora.grouping import parse_round_number
from erisk_edge.corpora.labels import CAMPAIGN_CLASSES, NEGATIVE_NAMES, get_class_names, parse_number
from erisk_edge.corpora.types import Corpus
from erisk_edge.errors import InputError
from erisk_edge.reading import ReadOptions, Row, prefix_error_location, read_rows
from erisk_edge.reading.ids import SubjectIdNormalizer
from erisk_edge.reading.options import DEFAULTS

Label = int | float | str | tuple[str, ...] | dict[str, float]

WIRE_SHARE_LABELS = ("suffer_in_favour", "suffer_against", "suffer_other", "control")  # in submission order


class Prediction(msgspec.Struct, frozen=True, omit_defaults=True):
    """By the task's kind, `label` is 0 or 1, a class, a tuple of risks, a real number, or each class's share.

    `contexts` is None from a system that predicts none. `score` is higher for more risk.
    """

    subject: str
    round: int  # from 1
    label: Label
    contexts: tuple[str, ...] | None = None
    score: float | None = None


def _parse_finite_number(value: object, field: str) -> float:
    number = parse_number(parse_cell(value)) if isinstance(value, str | int | float) else None
    if number is None or not math.isfinite(number):
        raise InputError(f"{field} must be a number")
    return number


def _parse_fraction(value: object) -> float:
    if not 0 <= (number := _parse_finite_number(value, "label")) <= 1:
        raise InputError("label must be from 0 to 1")
    return number


def _parse_shares(value: object, labels: list[str]) -> dict[str, float]:
    if isinstance(value, list) and len(value) == len(labels):
        value = dict(zip(WIRE_SHARE_LABELS if set(labels) == set(WIRE_SHARE_LABELS) else labels, value, strict=True))
    if not isinstance(value, dict) or set(value) != set(labels):
        raise InputError(f"label must give a share for each of {', '.join(labels)}")
    return {name: _parse_fraction(value[name]) for name in labels}


def parse_label(value: object, corpus: Corpus) -> Label:
    """Parse a submitted label and validate it against `corpus.task`."""
    kind, labels = corpus.task.kind, corpus.labels
    if kind == "shares":
        return _parse_shares(value, labels)
    if kind == "regression":
        return _parse_fraction(value)
    cell = parse_cell(value)
    if kind == "binary":
        if (number := parse_number(cell)) not in (0, 1):
            raise InputError("label must be 0 or 1, as the gold labels are")
        return int(number == 1)
    names = get_class_names(cell)
    if kind == "multilabel":
        risks = tuple(name for name in names if name in labels or name not in NEGATIVE_NAMES)
        if value is not None and set(risks) <= set(labels):
            return risks
    # A small gold file may lack one of its campaign's classes. Any other unknown class is an error.
    elif len(names) == 1 and (names[0] in labels or any({*labels, *names} <= known for known in CAMPAIGN_CLASSES)):
        return names[0]
    raise InputError(f"label must be among the gold classes: {', '.join(labels)}")


def _parse_prediction(row: Row, subject: str, corpus: Corpus) -> Prediction:
    if (number := parse_round_number(row)) < 1:
        raise InputError("rounds start at 1")
    contexts = None
    if corpus.contexts and row.fields.get("contexts") is not None:
        contexts = parse_contexts(row.fields["contexts"])
        if set(contexts) - {*corpus.contexts, "none"}:
            raise InputError(f"contexts must be among the gold contexts: {', '.join(corpus.contexts)}")
    score = None if parse_cell(row.fields.get("score")) is None else _parse_finite_number(row.fields["score"], "score")
    return Prediction(subject, number, parse_label(row.get_required("label"), corpus), contexts, score)


def read_predictions(path: Path, corpus: Corpus, options: ReadOptions = DEFAULTS) -> list[Prediction]:
    predictions, subjects = [], SubjectIdNormalizer(options)
    for row in read_rows(path, ["subject", "round", "label"], ["contexts", "score"], options.to_lenient()):
        with prefix_error_location(row.location):
            predictions.append(_parse_prediction(row, subjects(row.fields["subject"]), corpus))
    return predictions


def write_json_lines(records: Iterable[object], path: Path) -> None:
    """Create `path` with owner-only permissions: predictions are sensitive."""
    path.touch(mode=0o600, exist_ok=False)
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))


def is_alarm(label: Label, negative: str | None) -> bool:
    """Defined for binary tasks, multilabel tasks, and multiclass tasks with a negative class."""
    return label != negative if isinstance(label, str) else bool(label)

"""Infers the task from the labels."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..errors import InputError
from ..inference.bundle import Task
from .gold import CONTEXTS, Cell, Gold, parse_cell
from .types import Corpus, LabelledSubject

MAX_CLASSES = 100
NEGATIVE_NAMES = frozenset(
    {"0", "none", "control", "negative", "no", "false", "no risk", "no_risk", "healthy"}
    | {"ninguno", "ninguna", "negativo"}
)
_BOOLEAN_WORDS = {
    **dict.fromkeys(("false", "no", "falso", "negative", "negativo"), 0.0),
    **dict.fromkeys(("true", "yes", "sí", "si", "verdadero", "positive", "positivo"), 1.0),
}
GAMBLING_TYPES = frozenset({"betting", "onlinegaming", "trading", "lootboxes"})  # MentalRiskES 2025: no negative class
CAMPAIGN_CLASSES = (
    frozenset({"none", "depression", "anxiety"}),
    frozenset({"control", "suffer+in favour", "suffer+against", "suffer+other"}),
    GAMBLING_TYPES,
)
_SHARE_ROUNDING = 0.021  # four shares rounded to two decimals


class LabelChoice(NamedTuple):
    negative: str | None
    no_negative: bool
    positive: Sequence[str]


class _Targets(NamedTuple):
    task: Task
    labels: list[str]
    rows: list[tuple[float, ...]]


def parse_number(cell: Cell | None) -> float | None:
    return cell if isinstance(cell, float) else _BOOLEAN_WORDS.get(cell) if isinstance(cell, str) else None


def get_class_names(cell: Cell | None) -> tuple[str, ...]:
    if isinstance(cell, float):
        return (f"{cell:.15g}",)
    return (cell,) if isinstance(cell, str) else cell or ()


def _resolve_class_names(option: str, names: Sequence[str], classes: Collection[str]) -> set[str]:
    selected = {name for given in names for name in get_class_names(parse_cell(given))}
    if not selected or selected - set(classes):
        raise InputError(f"{option} {','.join(names)} is not among the classes: {', '.join(sorted(classes))}")
    return selected


def _find_negative_class(classes: Collection[str], choice: LabelChoice) -> str | None:
    if choice.negative is not None:
        # A small sample may hold no negative subject.
        absent = () if NEGATIVE_NAMES & set(classes) else NEGATIVE_NAMES & {choice.negative.lower()}
        return _resolve_class_names("--negative", [choice.negative], {*classes, *absent}).pop()
    if choice.no_negative or choice.positive or set(classes) <= GAMBLING_TYPES:
        return None
    if len(candidates := NEGATIVE_NAMES & set(classes)) == 1:
        return next(iter(candidates))
    raise InputError(
        f"cannot infer the negative class among {', '.join(sorted(classes))}: "
        "name it with --negative, name the risks with --positive, or give --no-negative"
    )


def _check_spellings(classes: Collection[str]) -> None:
    """Raise InputError if two `classes` differ only in accents, spacing or trailing punctuation."""
    first_spellings: dict[str, str] = {}
    for name in sorted(classes):
        key = re.sub(r"[\u0300-\u036f\s_]|[.,;]+$", "", unicodedata.normalize("NFD", name))
        if first_spellings.setdefault(key, name) != name:
            raise InputError(f"the labels {first_spellings[key]!r} and {name!r} differ only in accents or spacing")


def _infer_single_column_targets(by_subject: Mapping[str, Cell], choice: LabelChoice) -> _Targets:
    cells = list(by_subject.values())
    numbers = [number for cell in cells if (number := parse_number(cell)) is not None]
    has_fractions = any(isinstance(cell, float) and not cell.is_integer() for cell in cells)
    as_classes = choice.positive or choice.no_negative or parse_number(parse_cell(choice.negative or "0")) != 0
    if len(numbers) == len(cells) and all(0 <= number <= 1 for number in numbers) and not as_classes:
        return _Targets(Task("regression" if has_fractions else "binary"), ["risk"], [(number,) for number in numbers])
    if has_fractions:
        for subject, cell in by_subject.items():
            if (number := parse_number(cell)) is None or not 0 <= number <= 1:
                raise InputError(f"real-valued labels must all be numbers from 0 to 1, and that of {subject!r} is not")
        raise InputError("real-valued labels have no classes to name")

    class_names = [get_class_names(cell) for cell in cells]
    classes = {name for names in class_names for name in names}
    if len(classes) > MAX_CLASSES:
        raise InputError(f"the labels have {len(classes):,} classes; the limit is {MAX_CLASSES}")
    _check_spellings(classes)
    if any(isinstance(cell, tuple) for cell in cells):
        negatives = NEGATIVE_NAMES if choice.negative is None else {_find_negative_class(classes, choice)}
        task, labels = Task("multilabel"), sorted(classes - negatives)
        if not labels:
            raise InputError("the labels name no risk")
    else:
        if len(classes) > 2 and "1" in classes and not all(name.lstrip("-").isdecimal() for name in classes):
            raise InputError("the labels mix numbers and names")
        negative = _find_negative_class(classes, choice)
        task, labels = Task("multiclass", negative), ([negative] if negative else []) + sorted(classes - {negative})
    return _Targets(task, labels, [tuple(float(label in names) for label in labels) for names in class_names])


def _infer_multi_column_targets(
    columns: list[str], cells: Collection[tuple[Cell, ...]], choice: LabelChoice
) -> _Targets:
    rows = [tuple(n for cell in row if (n := parse_number(cell)) is not None and 0 <= n <= 1) for row in cells]
    if all(len(row) == len(columns) for row in rows):
        is_binary = all(value in (0, 1) for row in rows for value in row)
        sums_to_one = all(abs(sum(row) - 1) <= _SHARE_ROUNDING for row in rows)
        has_negative = choice.negative is not None or bool(NEGATIVE_NAMES & set(columns))
        if sums_to_one and (has_negative or choice.no_negative or not is_binary):
            negative = _find_negative_class(columns, choice)
            if negative is None or negative in columns:
                return _Targets(Task("multiclass" if is_binary else "shares", negative), columns, rows)
        elif is_binary:
            negative = _find_negative_class(columns, choice) if has_negative else None
            kept_indices = [index for index, name in enumerate(columns) if name != negative]
            rows = [tuple(row[index] for index in kept_indices) for row in rows]
            return _Targets(Task("multilabel"), [columns[index] for index in kept_indices], rows)
    raise InputError(
        f"the columns {', '.join(columns)} are neither flags of 0 or 1 nor shares that add up to 1: "
        "choose with --label-columns"
    )


def _collapse_to_binary(targets: _Targets, positive: Sequence[str]) -> _Targets:
    selected = _resolve_class_names("--positive", positive, targets.labels)
    columns = [index for index, label in enumerate(targets.labels) if label in selected]
    rows: list[tuple[float, ...]] = [(min(1.0, sum(row[index] for index in columns)),) for row in targets.rows]
    return _Targets(Task("regression" if targets.task.kind == "shares" else "binary"), ["risk"], rows)


def label_subjects(gold: Gold, choice: LabelChoice) -> Corpus:
    """Return a corpus with the targets of `gold` and empty message lists."""
    if sum(map(bool, choice)) > 1:
        raise InputError("give only one of --negative, --no-negative and --positive")
    if len(gold.columns) == 1:
        targets = _infer_single_column_targets({subject: cell for subject, (cell,) in gold.values.items()}, choice)
    else:
        targets = _infer_multi_column_targets(gold.columns, gold.values.values(), choice)
    if choice.positive:
        targets = _collapse_to_binary(targets, choice.positive)
    context_names = {name for names in gold.contexts.values() for name in names}
    if len(context_names) > MAX_CLASSES:
        raise InputError(f"there are {len(context_names):,} contexts; the limit is {MAX_CLASSES}")
    contexts = list(CONTEXTS) if context_names and context_names <= set(CONTEXTS) else sorted(context_names)
    subjects = [
        LabelledSubject(name, [], row, tuple(int(context in gold.contexts.get(name, ())) for context in contexts))
        for name, row in zip(gold.values, targets.rows, strict=True)
    ]
    return Corpus(targets.task, targets.labels, subjects, contexts, gold.from_erisk)

"""Collects each subject's raw label cells and contexts from rows."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..reading import ReadOptions, Row, SourceFile, prefix_error_location, read_rows
from ..reading.columns import Columns, resolve_field_name
from ..reading.ids import SPREADSHEET_ERRORS, SubjectIdNormalizer
from ..reading.messages import MESSAGE_FIELDS
from ..reading.rows import is_blank
from ..reading.tables import is_workbook

CONTEXTS = ("addiction", "emergency", "family", "work", "social", "other", "none")
MAX_NAME_LENGTH = 64

Cell = float | str | tuple[str, ...]

_LABEL_COLUMNS = ("risk", "type", "bs")  # MentalRiskES 2025, and the stand-alone corpus
_NOT_LABELS = {"", "subject", "text", "messages", *MESSAGE_FIELDS, "round", "split", "contexts"}
_MISSING = {"nan", "na", "n/a", "#n/a", "null", "-", "?", *map(str.lower, SPREADSHEET_ERRORS)}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?")
_PRINTED_LIST = re.compile(r"\s*\[.*\]\s*")  # as pandas writes a list into a cell
_TRUTH_LINE = re.compile(r"\s*([^\s,;|{\[]+)\s+([01])(\.0)?\s*")


@dataclass(frozen=True)
class Gold:
    columns: list[str]
    values: dict[str, tuple[Cell, ...]]  # by subject, one for each column
    contexts: dict[str, tuple[str, ...]]
    from_erisk: bool = False


def parse_names(value: object) -> tuple[str, ...]:
    """Return the sorted, normalized names in `value`: an array, or a string delimited by #."""
    if isinstance(value, str) and _PRINTED_LIST.fullmatch(value):
        value = re.sub(r"""[\[\]'"]""", "", value).replace(",", "#")
    parts = value.split("#") if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or not all(type(part) in (str, int) for part in parts):
        raise InputError("a label must be a number, a name or a list of names")
    names = {" ".join(unicodedata.normalize("NFKC", str(part)).lower().split()) for part in parts} - {""}
    if any(len(name) > MAX_NAME_LENGTH or not name.isprintable() for name in names):
        raise InputError(f"a label or context must have at most {MAX_NAME_LENGTH} characters, all printable")
    return tuple(sorted(names))


def parse_cell(value: object) -> Cell | None:
    """Return a number, a lowercase name, a tuple of names, or None for an empty cell."""
    if is_blank(value):
        return None
    if isinstance(value, bool):
        return float(value)
    if isinstance(value, str | int | float):
        text = unicodedata.normalize("NFKC", str(value)).strip().lower()
        if text in _MISSING:
            return None
        if _NUMBER.fullmatch(text):
            return float(text.replace(",", "."))
        if "#" not in text and not _PRINTED_LIST.fullmatch(text):
            return parse_names(text)[0]
    return parse_names(value)


def list_label_fields(label_columns: Sequence[str]) -> list[str]:
    """Return the optional fields of a labelled table. `label` is omitted if `label_columns` is given."""
    return [*MESSAGE_FIELDS, "round", "split", "contexts", *([] if label_columns else ["label"])]


def read_golden_truth_rows(file: SourceFile, options: ReadOptions) -> list[Row] | None:
    """Return the rows of an eRisk gold file, which has no header, or None if `file` has another format."""
    if is_workbook(file.read_bytes()):
        return None
    lines = [(number, line) for number, line in enumerate(file.read_text(options).splitlines(), 1) if line.strip()]
    words = [word for _, line in lines[:10] for word in re.split(r"[\s,;|]+", line)]
    if not (lines and _TRUTH_LINE.fullmatch(lines[0][1]) and Columns(["subject"]).find_missing_fields(words)):
        return None
    rows = []
    for number, line in lines:
        if not (match := _TRUTH_LINE.fullmatch(line)):
            raise InputError(f"{file.origin}, line {number}: expected a subject, white space, and 0 or 1")
        rows.append(Row(f"{file.origin}, line", number, {"subject": match[1], "label": match[2]}))
    return rows


def read_gold_table_rows(file: SourceFile, label_columns: Sequence[str], options: ReadOptions) -> list[Row]:
    rows = list(read_rows(file, ["subject|id|bs"], ["text", *list_label_fields(label_columns)], options))
    for row in rows:
        if "subject" not in row.fields:  # the stand-alone corpus has it first
            row.fields["subject"] = row.fields.pop("id" if "id" in row.fields else next(iter(row.fields)))
    return rows


def _select_label_columns(available: list[str], requested: Sequence[str], labels_only: bool) -> list[str]:
    if requested:
        columns = list(dict.fromkeys(map(resolve_field_name, requested)))
        if missing := [name for name in columns if name not in available]:
            raise InputError(f"--label-columns: there is no column {missing[0]!r}")
        if {"text", "messages"} & set(columns):
            raise InputError("--label-columns names a column that holds messages")
        return columns
    if "label" in available:
        return ["label"]
    default_columns = [name for name in _LABEL_COLUMNS if name in available]
    reserved = _NOT_LABELS.union(CONTEXTS if set(CONTEXTS) <= set(available) else ())
    columns = default_columns or [name for name in available if labels_only and name not in reserved]
    if not columns or len(default_columns) > 1:
        raise InputError("no column is named label: choose with --label-columns, or give a file of labels with --gold")
    return columns


def parse_contexts(value: object) -> tuple[str, ...]:
    return parse_names(re.sub("[,;|]", "#", value) if isinstance(value, str) else value)


def _parse_row_contexts(row: Row, has_flag_columns: bool) -> tuple[str, ...] | None:
    if not has_flag_columns:
        value = row.get_optional("contexts")
        return None if value is None else parse_contexts(value)
    flags = {name: parse_cell(row.fields.get(name)) for name in CONTEXTS}
    if set(flags.values()) - {None, 0.0, 1.0}:
        raise InputError("a context column must hold 0 or 1")
    return None if set(flags.values()) == {None} else tuple(name for name, flag in flags.items() if flag)


def collect_gold(rows: Sequence[Row], requested: Sequence[str], options: ReadOptions, labels_only: bool) -> Gold:
    """A subject's non-empty labels must be equal. With `labels_only`, every unreserved column is a label."""
    available = list(dict.fromkeys(name for row in rows for name in row.fields))
    with prefix_error_location(rows[0].location):
        columns = _select_label_columns(available, requested, labels_only)
    has_flag_columns = set(CONTEXTS) <= set(available) - set(columns)
    labels: dict[str, tuple[Cell, ...]] = {}
    contexts: dict[str, tuple[str, ...]] = {}
    normalize_subject, first_rows = SubjectIdNormalizer(options), dict[str, Row]()
    for row in rows:
        with prefix_error_location(row.location):
            first_rows.setdefault(subject := normalize_subject(row.fields["subject"]), row)
            cells = tuple(cell for name in columns if (cell := parse_cell(row.fields.get(name))) is not None)
            if 0 < len(cells) < len(columns):
                raise InputError("a label column is empty")
            if cells and labels.setdefault(subject, cells) != cells:
                raise InputError(f"the subject {subject!r} has another label on an earlier row")
            row_contexts = _parse_row_contexts(row, has_flag_columns)
            if row_contexts is not None and contexts.setdefault(subject, row_contexts) != row_contexts:
                raise InputError(f"the subject {subject!r} has other contexts on an earlier row")
    for subject, row in first_rows.items():
        if subject not in labels:
            raise InputError(f"{row.location}: the subject {subject!r} has no label")
    return Gold(columns, labels, contexts)

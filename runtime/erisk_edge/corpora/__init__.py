"""Readers of labelled corpora."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..reading import ReadOptions, Row, SourceFile, prefix_error_location, read_rows
from ..reading.messages import TEXT
from ..reading.options import DEFAULTS
from .archives import open_tree
from .gold import Gold, collect_gold, list_label_fields, read_gold_table_rows, read_golden_truth_rows
from .grouping import filter_splits, group_by_subject
from .labels import LabelChoice, label_subjects
from .layouts import read_layout
from .types import Corpus

__all__ = ["check_subjects", "read_corpus", "read_gold"]


def check_subjects(gold: Sequence[str], actual: Sequence[str], content_name: str) -> None:
    """Raise InputError unless `gold` and `actual` hold the same subject IDs: omitting one changes every metric."""
    problems = []
    for names, problem in (
        (set(actual) - set(gold), f"unknown subjects, with {content_name} but no gold label"),
        (set(gold) - set(actual), f"missing subjects, with a gold label but no {content_name}"),
    ):
        if names:
            problems.append(f"{problem} ({len(names)}): {', '.join(map(repr, sorted(names)[:5]))}")
    if problems and {name.lower() for name in gold} == {name.lower() for name in actual}:
        problems.append("they differ only in letter case: give --subject-case ignore")
    if problems:
        raise InputError("; ".join(problems))


def read_corpus(
    path: Path,
    gold: Path | None = None,
    *,
    split: Sequence[str] = (),
    label_columns: Sequence[str] = (),
    negative: str | None = None,
    no_negative: bool = False,
    positive: Sequence[str] = (),
    reading: ReadOptions = DEFAULTS,
) -> Corpus:
    """Read a directory, a zip archive or one table. The keyword arguments match the command-line options."""
    path = Path(path)
    if path.is_dir() or path.suffix.lower() == ".zip":
        with open_tree(path) as files:
            layout, gold_files = read_layout(files, path, gold, split, reading)
            messages = group_by_subject(layout, str(path), reading)
            labels = _read_gold_files(gold_files, label_columns, reading)
    else:
        table = SourceFile.from_path(path).load_into_memory()
        rows = filter_splits(
            list(read_rows(table, ["subject", TEXT], list_label_fields(label_columns), reading)), split
        )
        messages = group_by_subject(rows, table.origin, reading)
        if gold:
            labels = _read_gold_files([SourceFile.from_path(gold)], label_columns, reading)
        else:
            labels = collect_gold(rows, label_columns, reading, labels_only=False)
    with prefix_error_location(str(path)):
        check_subjects(list(labels.values), list(messages), "messages")
    with prefix_error_location(str(gold or path)):
        corpus = label_subjects(labels, LabelChoice(negative, no_negative, positive))
    return replace(corpus, subjects=[replace(subject, messages=messages[subject.id]) for subject in corpus.subjects])


def read_gold(
    gold: Path,
    *,
    split: Sequence[str] = (),
    label_columns: Sequence[str] = (),
    negative: str | None = None,
    no_negative: bool = False,
    positive: Sequence[str] = (),
    reading: ReadOptions = DEFAULTS,
) -> Corpus:
    """Return the labelled subjects of the file `gold`, without messages."""
    labels = _read_gold_files([SourceFile.from_path(gold)], label_columns, reading, split)
    with prefix_error_location(str(gold)):
        return label_subjects(labels, LabelChoice(negative, no_negative, positive))


def _read_gold_files(
    files: Sequence[SourceFile], columns: Sequence[str], options: ReadOptions, split: Sequence[str] = ()
) -> Gold:
    options, from_erisk = options.to_lenient(), False
    rows: list[Row] = []
    for file in map(SourceFile.load_into_memory, files):
        golden_truth_rows = read_golden_truth_rows(file, options)
        rows += golden_truth_rows or read_gold_table_rows(file, columns, options)
        from_erisk |= bool(golden_truth_rows)
    gold = collect_gold(filter_splits(rows, split), columns, options, labels_only=True)
    return replace(gold, from_erisk=from_erisk)

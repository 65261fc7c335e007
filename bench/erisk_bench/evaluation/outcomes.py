"""Reduces predictions to one outcome per subject."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from erisk_edge.corpora import check_subjects
from erisk_edge.corpora.types import Corpus
from erisk_edge.errors import InputError

from ..metrics import Array
from .predictions import Prediction, is_alarm


def _group_by_subject(corpus: Corpus, predictions: Iterable[Prediction]) -> dict[str, list[Prediction]]:
    histories: dict[str, list[Prediction]] = {}
    for item in predictions:
        histories.setdefault(item.subject, []).append(item)
    check_subjects([subject.id for subject in corpus.subjects], list(histories), "predictions")
    for name, history in histories.items():
        history.sort(key=lambda item: item.round)
        for before, after in pairwise(history):
            if before.round == after.round:
                raise InputError(f"the subject {name!r} has two predictions for round {after.round}")
    if len({item.score is None for history in histories.values() for item in history}) > 1:
        raise InputError("some predictions have a score and others have none: expected a score in all or none")
    return histories


@dataclass(frozen=True)
class Outcomes:
    """Arrays with one entry per subject. A field is None if the task or the predictions lack it."""

    subjects: list[str]
    histories: list[list[Prediction]]
    columns: list[str]  # of `gold` and `predicted`
    gold: Array
    predicted: Array
    positive: Array
    alarm_rounds: list[int]  # 0 for no alarm
    delays: Array | None
    scores: Array | None  # after the last message
    contexts: tuple[Array, Array] | None  # gold and predicted

    @property
    def probabilities(self) -> Array | None:
        """The scores, if they are interpretable as probabilities of a positive subject."""
        usable = self.delays is not None and self.scores is not None and ((self.scores >= 0) & (self.scores <= 1)).all()
        return self.scores if usable else None


def _build_label_table(corpus: Corpus, labels: list[Any], gold: Array) -> tuple[list[str], Array, Array]:
    """Return the column names, and the gold and predicted labels in those columns."""
    kind, columns = corpus.task.kind, corpus.labels
    if kind == "binary":
        return ["0", "1"], np.eye(2)[gold[:, 0].astype(int)], np.eye(2)[labels]
    if kind == "regression":
        return columns, gold, np.array(labels, float)[:, None]
    if kind == "shares":
        return columns, gold, np.array([[label[name] for name in columns] for label in labels], float)
    if kind == "multiclass":
        columns = columns + sorted(set(labels) - set(columns))
        gold = np.pad(gold, ((0, 0), (0, len(columns) - gold.shape[1])))
        labels = [(label,) for label in labels]
    return columns, gold, np.array([[name in label for name in columns] for label in labels], float)


def build_outcomes(
    corpus: Corpus, predictions: Iterable[Prediction], delay_offset: int, unalarmed_none: bool
) -> Outcomes:
    by_subject = _group_by_subject(corpus, predictions)
    # This order breaks ties in rankings. File order and id order often correlate with the labels.
    subjects = sorted(corpus.subjects, key=lambda subject: (zlib.crc32(subject.id.encode()), subject.id))
    histories = [by_subject[subject.id] for subject in subjects]
    kind, negative = corpus.task.kind, corpus.task.negative

    decisive: list[Prediction | None] = [history[-1] for history in histories]
    alarm_rounds, delays = [0] * len(subjects), None
    if kind in ("binary", "multilabel") or (kind == "multiclass" and negative is not None):
        decisive = [next((item for item in history if is_alarm(item.label, negative)), None) for history in histories]
        alarm_rounds = [alarm.round if alarm else 0 for alarm in decisive]
        delays = np.array([round_number and round_number + delay_offset for round_number in alarm_rounds])
    labels: list[Any] = [(item or history[-1]).label for item, history in zip(decisive, histories, strict=True)]
    if kind == "multilabel":
        labels = [{risk for item in history for risk in item.label} for history in histories]  # type: ignore[union-attr]

    contexts = None
    if corpus.contexts and any(item.contexts is not None for history in histories for item in history):
        names_list = [(item.contexts or ()) if item else ("none",) if unalarmed_none else () for item in decisive]
        flags = np.array([[name in names for name in corpus.contexts] for names in names_list])
        contexts = np.array([subject.contexts for subject in subjects], bool), flags
    return Outcomes(
        [subject.id for subject in subjects],
        histories,
        *_build_label_table(corpus, labels, np.array([subject.targets for subject in subjects], float)),
        np.array([corpus.is_positive(subject) for subject in subjects]),
        alarm_rounds,
        delays,
        None if histories[0][-1].score is None else np.array([history[-1].score for history in histories]),
        contexts,
    )

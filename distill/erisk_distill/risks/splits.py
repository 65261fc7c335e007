"""Stratified folds and splits by subject."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.model_selection import StratifiedKFold, train_test_split

from erisk_edge.corpora.types import Corpus, LabelledSubject
from erisk_edge.errors import InputError

from .recipe import Recipe

type Fold = tuple[Corpus, Corpus]  # training and held-out subjects


def get_class_index(corpus: Corpus, subject: LabelledSubject) -> int:
    """Return 0 for a negative subject, else the 1-based index of its largest target."""
    return 1 + int(np.argmax(subject.targets)) if corpus.is_positive(subject) else 0


def _select_trainable(corpus: Corpus) -> tuple[list[LabelledSubject], list[int]]:
    """Return the subjects that have messages, sorted by id, and their class indices."""
    subjects = sorted((subject for subject in corpus.subjects if subject.messages), key=lambda subject: subject.id)
    classes = [get_class_index(corpus, subject) for subject in subjects]
    if (np.bincount(classes) > 1).sum() < 2:
        raise InputError("training requires two classes or more, each with at least two subjects")
    return subjects, classes


def iter_folds(corpus: Corpus, fold_count: int, seed: int) -> Iterator[Fold]:
    """Yield at most `fold_count` stratified folds, each with two classes or more on both sides."""
    subjects, classes = _select_trainable(corpus)
    splitter = StratifiedKFold(min(fold_count, np.sort(np.bincount(classes))[-2]), shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a class smaller than fold_count
        folds = list(splitter.split(classes, classes))
    for fold in folds:
        training, held_out = (replace(corpus, subjects=[subjects[index] for index in indices]) for indices in fold)
        yield training, held_out


def split_items[T](items: Sequence[T], classes: Sequence[object], fraction: float, seed: int) -> list[list[T]]:
    """Return training and validation items. Every class with two or more items is in both."""
    training, validation = list[T](), list[T]()
    for label in dict.fromkeys(classes):
        group = [item for item, item_class in zip(items, classes, strict=True) if item_class == label]
        size = min(len(group) - 1, max(1, round(fraction * len(group))))
        first, second = train_test_split(group, test_size=size, random_state=seed) if size else (group, [])
        training += first
        validation += second
    return [training, validation]


def split_corpus(corpus: Corpus, fraction: float, seed: int) -> Fold:
    training, validation = split_items(*_select_trainable(corpus), fraction, seed)
    return replace(corpus, subjects=training), replace(corpus, subjects=validation)


def split_for_validation(corpus: Corpus, recipe: Recipe, seed: int) -> list[Fold]:
    """Return the recipe's inner folds, or its single validation split."""
    if recipe.validation:
        return [split_corpus(corpus, recipe.validation, seed)]
    return list(iter_folds(corpus, recipe.folds, seed))


def join_held_out(folds: Sequence[Fold]) -> Corpus:
    return replace(folds[0][1], subjects=[subject for _, held_out in folds for subject in held_out.subjects])

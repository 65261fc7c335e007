"""Classification scores."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def _divide_safely(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """0/0 is defined as 0."""
    return np.asarray(numerator) / np.maximum(denominator, 1)


def _compute_precision_recall_f1(gold: Array, predicted: Array, axis: int | None) -> tuple[Array, Array, Array]:
    hits, actual, flagged = (gold & predicted).sum(axis), gold.sum(axis), predicted.sum(axis)
    return (_divide_safely(hits, flagged), _divide_safely(hits, actual), _divide_safely(2 * hits, actual + flagged))


def compute_binary_scores(positive: ArrayLike, alarmed: ArrayLike) -> dict[str, float]:
    """Return the scores of the positive class, as eRisk reports them."""
    values = _compute_precision_recall_f1(np.asarray(positive, bool), np.asarray(alarmed, bool), None)
    return dict(zip(("precision", "recall", "f1"), map(float, values), strict=True))


def compute_multilabel_scores(gold: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Score one row of flags per subject. Accuracy is exact match; macro means include empty columns."""
    gold, predicted = np.asarray(gold, bool), np.asarray(predicted, bool)
    scores = {"accuracy": float((gold == predicted).all(axis=1).mean())}
    for kind, axis in (("macro", 0), ("micro", None)):
        for name, values in zip(("p", "r", "f1"), _compute_precision_recall_f1(gold, predicted, axis), strict=True):
            scores[f"{kind}_{name}"] = float(values.mean())
    return scores


def compute_class_scores(gold: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Score one class per subject. Macro means cover the classes in `gold` or `predicted`."""
    gold, predicted = np.asarray(gold), np.asarray(predicted)
    classes = np.union1d(gold, predicted)
    return compute_multilabel_scores(gold[:, None] == classes, predicted[:, None] == classes)


def compute_macro_f1(gold: ArrayLike, predicted: ArrayLike) -> float:
    return compute_class_scores(gold, predicted)["macro_f1"]

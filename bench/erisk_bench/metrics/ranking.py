"""Scores of a ranking of subjects."""

import numpy as np
from numpy.typing import ArrayLike

from .classification import Array


def _sort_by_score(positive: ArrayLike, scores: ArrayLike) -> Array:
    return np.asarray(positive, bool)[np.argsort(-np.asarray(scores, float), kind="stable")]


def compute_precision_at_k(positive: ArrayLike, scores: ArrayLike, k: int) -> float:
    return float(_sort_by_score(positive, scores)[:k].sum() / k)


def compute_ndcg_at_k(positive: ArrayLike, scores: ArrayLike, k: int) -> float:
    """Return eRisk's NDCG, which does not discount ranks 1 and 2."""
    ranked = _sort_by_score(positive, scores)
    gains = 1 / np.log2(np.maximum(np.arange(1, min(k, ranked.size) + 1), 2))
    return float(gains @ ranked[:k] / gains[: ranked.sum()].sum()) if ranked.any() else np.nan

"""Scores of real-valued predictions."""

import numpy as np
from numpy.typing import ArrayLike


def compute_rmse(gold: ArrayLike, predicted: ArrayLike) -> float:
    return float(np.sqrt(np.square(np.asarray(gold, float) - np.asarray(predicted, float)).mean()))


def compute_pearson(gold: ArrayLike, predicted: ArrayLike) -> float:
    pair = np.array([gold, predicted], float)
    return float(np.corrcoef(pair)[0, 1]) if np.ptp(pair, axis=1).all() else np.nan

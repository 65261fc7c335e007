"""Reliability and calibration error."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .classification import Array

_BIN_COUNT = 10


class Reliability(NamedTuple):
    """One entry per non-empty probability bin."""

    counts: Array
    probabilities: Array
    frequencies: Array


def compute_reliability(probabilities: ArrayLike, outcomes: ArrayLike) -> Reliability:
    probabilities, outcomes = np.asarray(probabilities, float).ravel(), np.asarray(outcomes, float).ravel()
    bins = np.clip((probabilities * _BIN_COUNT).astype(int), 0, _BIN_COUNT - 1)
    counts = np.bincount(bins)
    used = counts > 0
    return Reliability(counts[used], *(np.bincount(bins, v)[used] / counts[used] for v in (probabilities, outcomes)))


def compute_calibration_error(probabilities: ArrayLike, outcomes: ArrayLike) -> float:
    """Return the expected calibration error over ten equal-width bins."""
    bins = compute_reliability(probabilities, outcomes)
    return float(np.average(np.abs(bins.probabilities - bins.frequencies), weights=bins.counts))

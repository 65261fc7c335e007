"""Fits the stopping rule: the threshold, and the minimum message count before an alarm."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from erisk_bench.metrics import compute_erde, compute_macro_f1
from erisk_edge.inference.bundle import Risk
from erisk_edge.inference.sessions import Floats

from .recipe import Decision

THRESHOLD_GRID = np.round(np.arange(0.05, 0.995, 0.01), 2)
_MIN_MESSAGE_GRID = (1, 2, 3, 5, 10)
# A higher min_messages delays every alarm, so its validation gain must exceed sampling noise.
_DELAY_PENALTY = 0.01


class Rule(NamedTuple):
    threshold: float
    min_messages: int

    def build_risk(self, name: str, acute: bool) -> Risk:
        return Risk(name, self.threshold, self.threshold if acute else self.threshold / 2, self.min_messages, acute)


def find_first_alarms(
    triggers: Sequence[Floats], thresholds: NDArray[np.float64], min_messages: int = 1
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the delays and the 1-based risk indices of first alarms, each [thresholds, subjects]; 0 for none."""
    delays, risks = (np.zeros((len(thresholds), len(triggers)), np.int64) for _ in range(2))
    for subject, rows in enumerate(triggers):
        peaks = np.maximum.accumulate(rows[min_messages - 1 :].max(axis=1))
        index = np.searchsorted(peaks, thresholds) + min_messages - 1
        reached = index < len(rows)
        delays[reached, subject] = index[reached] + 1
        risks[reached, subject] = rows[index[reached]].argmax(axis=1) + 1
    return delays, risks


def smooth_scores(values: Sequence[float]) -> NDArray[np.float64]:
    """Return a moving average over thresholds. On a small validation set, an isolated peak is noise."""
    return np.convolve(np.pad(values, 5, mode="edge"), np.ones(11) / 11, mode="valid")


def resolve_gold_risks(gold: NDArray[np.bool_], predicted: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return 1-based gold classes from `gold` [subjects, risks]. Any of a subject's risks counts as correct."""
    is_correct = (predicted > 0) & gold[np.arange(len(gold)), predicted - 1]
    return np.where(is_correct, predicted, np.where(gold.any(axis=1), gold.argmax(axis=1) + 1, 0))


def fit_rule(triggers: Sequence[Floats], gold: NDArray[np.bool_], decision: Decision, acute: bool = False) -> Rule:
    """An `acute` risk may always alert on the first message."""
    positive, candidates = gold.any(axis=1), []
    for min_messages in (1,) if acute else _MIN_MESSAGE_GRID:
        delays, risks = find_first_alarms(triggers, THRESHOLD_GRID, min_messages)
        if decision.goal == "macro-f1":
            scores = smooth_scores([compute_macro_f1(resolve_gold_risks(gold, row), row) for row in risks])
        elif decision.goal == "false-alarms":
            rates = 100 * (delays[:, ~positive] > 0).sum(axis=1) / max(1, int((~positive).sum()))
            recalls = (delays[:, positive] > 0).sum(axis=1) / max(1, int(positive.sum()))
            scores = np.where(rates <= decision.false_alarms, recalls, -rates)
        else:
            scores = smooth_scores(
                [-compute_erde(positive, row, int(decision.goal.removeprefix("erde"))) for row in delays]
            )
        best = np.flatnonzero(scores >= scores.max() - 1e-9)
        rule = Rule(float(THRESHOLD_GRID[best[len(best) // 2]]), min_messages)
        candidates.append((scores.max() - _DELAY_PENALTY * (min_messages - 1), rule))
    return max(candidates, key=lambda candidate: candidate[0])[1]

"""Scores of alarm delays. A delay is the message count at the first alarm, or 0 for no alarm."""

import numpy as np
from numpy.typing import ArrayLike

from .classification import compute_binary_scores

SPEED_CONSTANTS = {
    "2023.task1": 0.0411,
    "2023.task2": 0.0326,
    "2023.task3": 0.0308,
    "2024.task1": 0.0314,
    "2024.task2": 0.0314,
    "2024.task3": 0.0199,
    "erisk": 0.0078,
}


def compute_erde(positive: ArrayLike, delays: ArrayLike, o: float) -> float:
    """Return the early risk detection error. A false alarm costs the fraction of positive subjects."""
    positive, delays = np.asarray(positive, bool), np.asarray(delays, float)
    lateness = np.exp(-np.logaddexp(0, o - delays))  # the logistic function, with no overflow
    return float(np.where(delays > 0, np.where(positive, lateness, positive.mean()), positive).mean())


def compute_latency_scores(positive: ArrayLike, delays: ArrayLike, p: float) -> dict[str, float]:
    positive, delays = np.asarray(positive, bool), np.asarray(delays, float)
    true_delays = delays[positive & (delays > 0)]
    if not true_delays.size:
        return {"latency_tp": np.nan, "speed": 0.0, "latency_weighted_f1": 0.0}
    speed = 1 - float(np.median(np.tanh(p * (true_delays - 1) / 2)))
    weighted = speed * compute_binary_scores(positive, delays > 0)["f1"]
    return {"latency_tp": float(np.median(true_delays)), "speed": speed, "latency_weighted_f1": weighted}


def compute_false_alarm_scores(positive: ArrayLike, delays: ArrayLike) -> dict[str, float]:
    negative = ~np.asarray(positive, bool)
    false_alarms = 100 * int((negative & (np.asarray(delays) > 0)).sum())
    return {
        "false_alarms_per_100": false_alarms / negative.size,
        "false_alarms_per_100_negatives": false_alarms / int(negative.sum()) if negative.any() else np.nan,
    }

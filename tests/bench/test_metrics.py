from math import exp, log2, sqrt

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from erisk_bench import metrics


def test_erde_by_hand():
    # A true positive at delay o, a false negative, a false positive and two true negatives.
    assert metrics.compute_erde([1, 1, 0, 0, 0], [5, 0, 3, 0, 0], 5) == pytest.approx((0.5 + 1 + 0.4) / 5)
    assert metrics.compute_erde([1], [1], 5) == pytest.approx(1 / (1 + exp(4)))
    assert metrics.compute_erde([1], [5000], 5) == 1


def test_speed_takes_the_median_of_the_penalties():
    speed = 1 - (2 / (1 + exp(-0.1 * 30)) - 1) / 2
    expected = {"latency_tp": 16, "speed": speed, "latency_weighted_f1": 0.8 * speed}
    assert metrics.compute_latency_scores([1, 1, 0], [1, 31, 2], 0.1) == pytest.approx(expected)


def test_rankings_by_hand():
    positive, scores = [0, 1, 0, 1], [0.9, 0.8, 0.7, 0.6]
    assert metrics.compute_precision_at_k(positive, scores, 10) == 0.2
    assert metrics.compute_ndcg_at_k(positive, scores, 10) == pytest.approx((1 + 1 / log2(4)) / 2)
    assert metrics.compute_ndcg_at_k(positive, scores, 2) == 0.5


def test_real_values_and_calibration_by_hand():
    assert metrics.compute_rmse([0, 1], [0.3, 0.6]) == pytest.approx(sqrt(0.125))
    assert metrics.compute_pearson([0, 1, 2], [0, 2, 1]) == pytest.approx(0.5)
    assert np.isnan(metrics.compute_pearson([0, 1], [0.1, 0.1]))
    assert metrics.compute_calibration_error([0.25, 0.25, 1, 0.9], [0, 1, 1, 1]) == pytest.approx((0.25 + 0.05) / 2)


@pytest.mark.parametrize("seed", range(15))
def test_classification_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    cases = {
        metrics.compute_class_scores: rng.integers(5, size=(2, 6)),
        metrics.compute_multilabel_scores: rng.random((2, 6, 4)) < 0.2,
    }
    for compute_scores, (gold, predicted) in cases.items():
        scores = compute_scores(gold, predicted)
        for average in ("macro", "micro"):
            expected = precision_recall_fscore_support(gold, predicted, average=average, zero_division=0)[:3]
            assert [scores[f"{average}_{name}"] for name in ("p", "r", "f1")] == pytest.approx(expected)


def test_the_bootstrap_is_seeded_and_as_wide_as_theory_says():
    values = np.arange(400) % 2
    first, second = (metrics.compute_bootstrap_interval(lambda indices: values[indices].mean(), 400) for _ in range(2))
    assert first == second == pytest.approx((0.5 - 1.96 * 0.025, 0.5 + 1.96 * 0.025), abs=0.008)

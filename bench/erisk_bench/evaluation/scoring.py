"""Computes the metrics of a set of predictions."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from erisk_edge.corpora.types import Corpus
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY, Bundle

from .. import metrics
from ..metrics import Array, Difference
from .outcomes import Outcomes, build_outcomes
from .predictions import Prediction
from .provenance import Provenance, describe_bundle
from .replay import replay_corpus

_RANKING_ROUNDS = (1, 50, 100, 500, 1000, 2000)
_CUTOFFS = (5, 10, 20, 30)


def _replace_nan(value: float) -> float | None:
    return None if np.isnan(value) else value


def _compute_erisk_ranking(positive: Array, scores: Any, suffix: str = "") -> dict[str, float]:
    ndcg = {f"ndcg_at_{k}{suffix}": metrics.compute_ndcg_at_k(positive, scores, k) for k in (10, 100)}
    return {f"p_at_10{suffix}": metrics.compute_precision_at_k(positive, scores, 10), **ndcg}


@dataclass(frozen=True)
class Evaluation:
    """`metrics` and `intervals` hold None for a value that is undefined, such as the latency of no alarms."""

    corpus: Corpus
    outcomes: Outcomes
    p: float
    provenance: Provenance

    @cached_property
    def metrics(self) -> dict[str, float | None]:
        scores = self.compute_scores(np.arange(len(self.outcomes.subjects))) | self._compute_rankings()
        return {name: _replace_nan(value) for name, value in scores.items()}

    @cached_property
    def intervals(self) -> dict[str, tuple[float | None, float | None]]:
        """95% bootstrap intervals over subjects, for all but the rankings."""
        intervals = metrics.compute_bootstrap_intervals(
            self.compute_scores, len(self.outcomes.subjects), self.provenance.seed
        )
        return {name: (_replace_nan(low), _replace_nan(high)) for name, (low, high) in intervals.items()}

    @cached_property
    def classes(self) -> dict[str, dict[str, float]]:
        """The precision, recall, F1 and support of each class, risk and context."""
        outcomes, kind = self.outcomes, self.corpus.task.kind
        columns: list[tuple[str, Array, Array]] = []
        if kind not in ("regression", "shares"):
            columns += zip(outcomes.columns, outcomes.gold.T, outcomes.predicted.T, strict=True)
        if outcomes.contexts:
            names = [f"context {name}" for name in self.corpus.contexts]
            columns += zip(names, *(flags.T for flags in outcomes.contexts), strict=True)
        return {
            name: metrics.compute_binary_scores(gold, predicted) | {"support": int(gold.sum())}
            for name, gold, predicted in columns
        }

    def compute_scores(self, indices: Array) -> dict[str, float]:
        """Return the metrics, except the rankings, of the subjects at `indices` of `outcomes`."""
        outcomes, kind = self.outcomes, self.corpus.task.kind
        gold, predicted, positive = outcomes.gold[indices], outcomes.predicted[indices], outcomes.positive[indices]
        if kind in ("regression", "shares"):
            scores = {}
            for name, compute_metric in (("rmse", metrics.compute_rmse), ("pearson", metrics.compute_pearson)):
                values = [compute_metric(*pair) for pair in zip(gold.T, predicted.T, strict=True)]
                scores[name] = float(np.mean(values))
                if kind == "shares":
                    scores |= {f"{name}_{n}": v for n, v in zip(outcomes.columns, values, strict=True)}
        elif kind == "multilabel":
            scores = metrics.compute_multilabel_scores(gold, predicted)
        else:
            scores = metrics.compute_class_scores(gold.argmax(axis=1), predicted.argmax(axis=1))
        if outcomes.delays is not None:
            delays = outcomes.delays[indices]
            scores |= metrics.compute_binary_scores(positive, delays > 0)
            scores |= {f"erde{o}": metrics.compute_erde(positive, delays, o) for o in (5, 30, 50)}
            scores |= metrics.compute_latency_scores(positive, delays, self.p)
            scores |= metrics.compute_false_alarm_scores(positive, delays)
        if (probabilities := outcomes.probabilities) is not None:
            scores["calibration_error"] = metrics.compute_calibration_error(probabilities[indices], positive)
        if outcomes.contexts is not None:
            flags = metrics.compute_multilabel_scores(*(side[indices] for side in outcomes.contexts))
            scores |= {f"context_{name}": value for name, value in flags.items()}
        return scores

    def _compute_rankings(self) -> dict[str, float]:
        outcomes, kind = self.outcomes, self.corpus.task.kind
        if kind == "shares":
            pairs = [
                (outcomes.gold.argmax(axis=1) == index, values) for index, values in enumerate(outcomes.predicted.T)
            ]
        elif kind == "regression":
            pairs = [(outcomes.positive, outcomes.predicted[:, 0])]
        elif outcomes.scores is not None and outcomes.delays is not None:
            pairs = [(outcomes.positive, outcomes.scores)]
        else:
            return {}
        scores = {
            f"p_at_{k}": float(np.mean([metrics.compute_precision_at_k(*pair, k) for pair in pairs])) for k in _CUTOFFS
        }
        if outcomes.delays is not None:
            scores |= _compute_erisk_ranking(*pairs[0])
            histories = outcomes.histories
            first, last = max(history[0].round for history in histories), max(h[-1].round for h in histories)
            for round_ in (round_ for round_ in _RANKING_ROUNDS if first <= round_ <= last):
                round_scores = [
                    history[bisect_right(history, round_, key=lambda item: item.round) - 1].score
                    for history in histories
                ]
                scores |= _compute_erisk_ranking(outcomes.positive, round_scores, f"_round_{round_}")
        return scores


@dataclass(frozen=True)
class Comparison:
    """Two evaluations on the same corpus."""

    evaluation: Evaluation
    baseline: Evaluation

    @cached_property
    def differences(self) -> dict[str, Difference]:
        """`evaluation` minus `baseline`, with a paired bootstrap over subjects."""
        first, second = self.evaluation, self.baseline
        size, seed = len(first.outcomes.subjects), first.provenance.seed
        return metrics.compute_paired_bootstrap(first.compute_scores, second.compute_scores, size, seed)


def evaluate_predictions(
    corpus: Corpus,
    predictions: Iterable[Prediction],
    *,
    p: float | None = None,
    delay_offset: int = 0,
    unalarmed_none: bool = False,
    provenance: Provenance | None = None,
) -> Evaluation:
    """`p` is the speed constant. `unalarmed_none` gives subjects with no alarm the context "none"."""
    if p is None:
        p = metrics.SPEED_CONSTANTS["erisk" if corpus.from_erisk else "2024.task1"]
    return Evaluation(
        corpus, build_outcomes(corpus, predictions, delay_offset, unalarmed_none), p, provenance or Provenance()
    )


def evaluate_bundle(
    model: Path | Bundle | None, corpus: Corpus, *, risk: Sequence[str] = (), p: float | None = None
) -> Evaluation:
    bundle = model if isinstance(model, Bundle) else Bundle.from_directory(model or DEFAULT_BUNDLE_DIRECTORY)
    provenance = describe_bundle(bundle, corpus)
    return evaluate_predictions(corpus, replay_corpus(bundle, corpus, risk), p=p, provenance=provenance)

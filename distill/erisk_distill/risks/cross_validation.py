"""Cross-validates recipes over several seeds, beside the baselines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from tqdm import tqdm

from erisk_bench.evaluation import Evaluation, evaluate_predictions
from erisk_bench.evaluation.predictions import Prediction
from erisk_bench.metrics import Array, Difference, compute_bootstrap_intervals, compute_paired_bootstrap
from erisk_edge.corpora.types import Corpus
from erisk_edge.errors import InputError

from .baselines import has_alarms, predict_constant
from .splits import iter_folds, join_held_out

type System = Callable[[Corpus, Corpus, int], Iterable[Prediction]]  # from training and held-out subjects and a seed
TFIDF = "TF-IDF"


@dataclass(frozen=True)
class SeedResults:
    """One evaluation per seed, each over the held-out subjects of all folds."""

    evaluations: list[Evaluation]
    metric_names: Sequence[str]

    def _compute_table(self, indices: Array) -> Array:
        scores = [evaluation.compute_scores(indices) for evaluation in self.evaluations]
        return np.array([[row[name] for name in self.metric_names] for row in scores])

    def compute_means(self, indices: Array) -> dict[str, float]:
        return dict(zip(self.metric_names, self._compute_table(indices).mean(axis=0).tolist(), strict=True))

    def summarize_metrics(self, size: int, seed: int) -> dict[str, dict]:
        """Return each metric's values by seed, their mean, its 95% interval and their sample standard deviation."""
        intervals = compute_bootstrap_intervals(self.compute_means, size, seed)
        return {
            name: {
                "mean": float(values.mean()),
                "interval": intervals[name],
                "seed_sd": float(values.std(ddof=1)) if len(values) > 1 else None,
                "values": values.tolist(),
            }
            for name, values in zip(self.metric_names, self._compute_table(np.arange(size)).T, strict=True)
        }


@dataclass(frozen=True)
class CrossValidation:
    subject_count: int
    systems: dict[str, dict[str, dict]]  # by system, then by metric
    differences: dict[str, dict[str, Difference]]  # each recipe minus TF-IDF, by metric


def _select_metrics(corpus: Corpus) -> list[str]:
    if corpus.task.kind in ("regression", "shares"):
        return ["rmse"]
    return ["macro_f1", "erde5", "erde30"] if has_alarms(corpus) else ["macro_f1", "accuracy"]


def cross_validate(
    corpus: Corpus, tfidf: System, recipes: Mapping[str, System], fold_count: int, seeds: Sequence[int]
) -> CrossValidation:
    """The first seed draws the folds, which all systems and seeds share."""
    folds = list(iter_folds(corpus, fold_count, seeds[0]))
    if len(folds) < fold_count:
        raise InputError(f"--folds {fold_count} requires two classes with that many subjects; use at most {len(folds)}")
    corpus = join_held_out(folds)
    systems: dict[str, System] = {
        "Flag everyone" if has_alarms(corpus) else "Constant": lambda *arguments: predict_constant(*arguments[:2]),
        TFIDF: tfidf,
        **recipes,
    }
    results, size = {}, len(corpus.subjects)
    for name, predict_fold in systems.items():
        evaluations = [
            evaluate_predictions(corpus, chain.from_iterable(predict_fold(*fold, seed) for fold in folds))
            for seed in tqdm(seeds, desc=name, unit="seed", leave=False, mininterval=2)
        ]
        results[name] = SeedResults(evaluations, _select_metrics(corpus))
    differences = {
        name: compute_paired_bootstrap(results[name].compute_means, results[TFIDF].compute_means, size, seeds[0])
        for name in recipes
    }
    summaries = {name: result.summarize_metrics(size, seeds[0]) for name, result in results.items()}
    return CrossValidation(size, summaries, differences)

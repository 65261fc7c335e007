"""Bootstrap confidence intervals over subjects."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from .classification import Array

RESAMPLE_COUNT = 1000


type Statistics = Callable[[Array], Mapping[str, float]]  # from the indices of the subjects in one resample


class Difference(NamedTuple):
    """`p_value` is two-sided, for the null hypothesis of no difference."""

    difference: float
    interval: tuple[float, float]
    p_value: float


def _resample_statistics(compute_statistics: Statistics, size: int, seed: int) -> dict[str, Array]:
    """Return each statistic's defined values over the resamples."""
    rng = np.random.default_rng(seed)
    samples = [compute_statistics(rng.integers(size, size=size)) for _ in range(RESAMPLE_COUNT)]
    columns = {name: np.array([sample[name] for sample in samples]) for name in samples[0]}
    return {name: values[~np.isnan(values)] for name, values in columns.items()}


def _compute_interval(values: Array) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5]) if values.size else (np.nan, np.nan)
    return float(low), float(high)


def compute_bootstrap_intervals(statistics: Statistics, size: int, seed: int = 0) -> dict[str, tuple[float, float]]:
    """Return 95% percentile intervals."""
    return {name: _compute_interval(values) for name, values in _resample_statistics(statistics, size, seed).items()}


def compute_paired_bootstrap(first: Statistics, second: Statistics, size: int, seed: int = 0) -> dict[str, Difference]:
    """Return `first` minus `second`, both computed on the same resamples, for the statistics that both define."""

    def compute_differences(indices: Array) -> dict[str, float]:
        baseline = second(indices)
        return {name: value - baseline[name] for name, value in first(indices).items() if name in baseline}

    observed, differences = compute_differences(np.arange(size)), {}
    for name, values in _resample_statistics(compute_differences, size, seed).items():
        if not np.isnan(observed[name]):
            tail_count = int(min((values <= 0).sum(), (values >= 0).sum()))
            p_value = min(1.0, 2 * (tail_count + 1) / (values.size + 1))
            differences[name] = Difference(observed[name], _compute_interval(values), p_value)
    return differences


def compute_bootstrap_interval(statistic: Callable[[Array], float], size: int, seed: int = 0) -> tuple[float, float]:
    return compute_bootstrap_intervals(lambda indices: {"": statistic(indices)}, size, seed)[""]

"""The published systems' augmentations and soft labels."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .recipe import RiskFitting


class Sample(NamedTuple):
    features: Tensor  # [messages, features]
    targets: Tensor
    positive: bool


def soften_labels(targets: Tensor, negative: int, soft_label: float) -> Tensor:
    """Assign `soft_label` to a positive subject's class and the remainder to the other positive classes."""
    others = 1 - targets
    others[negative] = 0
    if targets[negative] == 1 or not others.any():
        return targets
    return soft_label * targets + (1 - soft_label) * others / others.sum()


def vary_histories(samples: Sequence[Sample], settings: RiskFitting, rng: random.Random) -> list[Sample]:
    """Truncate negative samples to a random prefix, and prepend a negative prefix to some positive ones."""
    negatives = [sample.features for sample in samples if not sample.positive]
    augmented = []
    for features, targets, positive in samples:
        if not positive and settings.cut_negatives:
            features = features[: rng.randint(1, len(features))]
        elif positive and negatives and rng.random() < settings.prepend_probability:
            features = torch.cat([rng.choice(negatives)[: rng.randint(1, settings.prepend_most)], features])
        augmented.append(Sample(features, targets, positive))
    return augmented


def join_subjects(
    samples: Sequence[Sample], probability: float, none_column: int | None, rng: random.Random
) -> list[Sample]:
    """Append a random sample to each with `probability`. Targets are OR-ed; `none_column` is AND-ed."""
    joined = list(samples)
    for index, first in enumerate(samples):
        if rng.random() < probability:
            second = rng.choice(samples)
            targets = torch.maximum(first.targets, second.targets)
            if none_column is not None:
                targets[none_column] = min(first.targets[none_column], second.targets[none_column])
            joined[index] = Sample(torch.cat([first.features, second.features]), targets, True)
    return joined

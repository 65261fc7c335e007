"""Fits one head: epochs, checkpoint selection and grid search."""

import copy
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn.functional import dropout1d, linear, pad
from tqdm import trange

from erisk_bench.metrics import compute_class_scores
from erisk_export.weights import Pooling

from ..models.heads import Head, HeadShape, pool_messages
from ..training.sequences import run_by_length
from .augmentation import Sample
from .calibration import minimize_loss
from .losses import build_early_loss, stack_last_rows, to_classes
from .recipe import Fitting

Loss = Callable[[Sequence[Tensor], Tensor], Tensor]
_SELECTION_METRICS = {"macro-f1": "macro_f1", "precision": "macro_p", "recall": "macro_r"}


@dataclass
class HeadTrainingTask:
    """`sample_epoch` returns one epoch's samples. `create_loss` is called per run, because a loss may be stateful."""

    shape: HeadShape
    training: Sequence[Sample]
    validation: Sequence[Sample]
    sample_epoch: Callable[[random.Random], list[Sample]]
    create_loss: Callable[[], Loss]


def stack_targets(samples: Sequence[Sample]) -> Tensor:
    return torch.stack([sample.targets for sample in samples])


@torch.no_grad()
def _score_checkpoint(head: Head, task: HeadTrainingTask, criterion: str) -> float:
    logits = run_by_length(head, [sample.features for sample in task.validation])
    targets, softmax = stack_targets(task.validation), head.shape.softmax
    if criterion == "loss":
        return -task.create_loss()(logits, targets).item()
    predicted = to_classes(head.compute_probabilities(stack_last_rows(logits)), softmax)
    return compute_class_scores(to_classes(targets, softmax), predicted)[_SELECTION_METRICS[criterion]]


def _compute_standardization(samples: Sequence[Sample], settings: Fitting) -> tuple[Tensor, Tensor]:
    rows = torch.cat([sample.features for sample in samples])
    if not settings.standardise:
        return torch.zeros(rows.shape[1]), torch.ones(rows.shape[1])
    deviation = rows.std(dim=0, correction=0)
    return rows.mean(dim=0), deviation + deviation.mean() + 1e-6  # the mean bounds the gain of a sparse feature


def _solve_pooled_head(task: HeadTrainingTask, settings: Fitting, pooling: Pooling) -> tuple[float, Head]:
    """Fit an L2-regularized logistic regression on running means. The result does not depend on a seed."""
    mean, deviation = _compute_standardization(task.training, settings)
    head = Head(replace(task.shape, pooling=pooling), len(mean))

    def pool_features(features: Tensor) -> Tensor:
        """Pooling is linear, so it can precede the output layer. The column of ones carries that layer's bias."""
        return pool_messages(pad((features - mean) / deviation, (0, 1), value=1), pooling)

    sequences = run_by_length(pool_features, [sample.features for sample in task.training])
    compute_loss = build_early_loss(list(map(len, sequences)), stack_targets(task.training), task.shape.softmax)
    inputs, label_count = torch.cat(sequences), len(task.shape.labels)
    penalty = settings.penalty / len(sequences) / (1 if task.shape.softmax else label_count)
    weight = torch.zeros(label_count, inputs.shape[1], requires_grad=True)
    shift = torch.zeros(label_count, requires_grad=True)

    def compute_objective() -> Tensor:
        return compute_loss(linear(inputs, weight, shift)) + penalty / 2 * weight.square().sum()

    minimize_loss([weight, shift], compute_objective, settings.epochs)
    head.load_state_dict({"output.weight": weight[:, :-1], "output.bias": weight[:, -1], "shift": shift}, strict=False)
    head.absorb_standardization(mean, deviation)
    return _score_checkpoint(head, task, settings.choose), head


def _train_candidate(task: HeadTrainingTask, settings: Fitting, seed: int) -> tuple[float, Head]:
    if settings.pooling and settings.is_convex:
        return _solve_pooled_head(task, settings, settings.pooling)
    torch.manual_seed(seed)
    rng, compute_loss = random.Random(seed), task.create_loss()
    mean, deviation = _compute_standardization(task.training, settings)
    head = Head(replace(task.shape, hidden=settings.hidden, pooling=settings.pooling), len(mean))
    optimizer = torch.optim.AdamW(head.parameters(), settings.rate, weight_decay=settings.weight_decay)

    def compute_logits(features: Tensor) -> Tensor:
        features = (features - mean) / deviation if settings.standardise else features
        # One dropout mask per subject: per-message masks would average out.
        return head(dropout1d(features.mT, settings.dropout).mT)

    checkpoints = []
    for _ in trange(settings.epochs, desc=", ".join(task.shape.labels)[:40], unit="epoch", leave=False, mininterval=2):
        samples = task.sample_epoch(rng)
        rng.shuffle(samples)
        for batch in batched(samples, settings.batch, strict=False):
            compute_loss(
                run_by_length(compute_logits, [sample.features for sample in batch]), stack_targets(batch)
            ).backward()
            optimizer.step()
            optimizer.zero_grad()
        snapshot = copy.deepcopy(head)
        snapshot.absorb_standardization(mean, deviation)
        checkpoints.append((_score_checkpoint(snapshot, task, settings.choose), snapshot))
        checkpoints = [max(checkpoints, key=lambda checkpoint: checkpoint[0])]
    return checkpoints[0]


def fit_head(tasks: Sequence[HeadTrainingTask], settings: Fitting, seed: int) -> list[Head]:
    """Return one head per fold's task, for the grid point with the best total validation score."""
    grid = (
        [_train_candidate(task, candidate, seed + fold) for fold, task in enumerate(tasks)]
        for candidate in settings.iter_candidates()
    )
    return [head for _, head in max(grid, key=lambda runs: sum(score for score, _ in runs))]

"""Losses over a batch of subjects, from each subject's per-message logits and targets."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

_EARLY_MESSAGE_COUNT = 5


def compute_row_losses(logits: Tensor, targets: Tensor, softmax: bool) -> Tensor:
    if softmax:
        return cross_entropy(logits, targets, reduction="none")
    return binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(dim=-1)


def to_classes(values: Tensor, softmax: bool) -> Tensor:
    """Return the argmax class if `softmax`, else whether any value is at least 0.5."""
    return values.argmax(dim=-1) if softmax else (values.amax(dim=-1) >= 0.5).long()


def stack_last_rows(logits: Sequence[Tensor]) -> Tensor:
    return torch.stack([rows[-1] for rows in logits])


@cache
def compute_prefix_weights(length: int) -> Tensor:
    """Return per-message weights that sum to 1: half uniform, half proportional to ERDE5's reward."""
    early = (_EARLY_MESSAGE_COUNT - torch.arange(1.0, length + 1)).sigmoid()
    return 0.5 / length + 0.5 * early / early.sum()


def build_early_loss(lengths: Sequence[int], targets: Tensor, softmax: bool) -> Callable[[Tensor], Tensor]:
    """Return the cross-entropy over every prefix, as a function of the subjects' concatenated logits."""
    row_targets = targets.repeat_interleave(torch.tensor(lengths), dim=0)
    weights = torch.cat([compute_prefix_weights(length) for length in lengths]) / len(lengths)
    return lambda logits: compute_row_losses(logits, row_targets, softmax) @ weights


def compute_early_loss(logits: Sequence[Tensor], targets: Tensor, softmax: bool) -> Tensor:
    return build_early_loss([len(rows) for rows in logits], targets, softmax)(torch.cat(list(logits)))


class GroupDro:
    """Group distributionally robust loss: increases the weight of groups with a high mean loss."""

    def __init__(self, groups: int, step: float = 0.1) -> None:
        self.weights = torch.full((groups,), 1 / groups)
        self._step = step

    def __call__(self, losses: Tensor, groups: Tensor) -> Tensor:
        members = torch.nn.functional.one_hot(groups, len(self.weights)).float()
        means = losses @ members / members.sum(dim=0).clamp(min=1)  # 0 for a group absent from the batch
        self.weights = (self.weights.log() + self._step * means.detach()).softmax(dim=0)
        return self.weights @ means


def compute_inverse_frequencies(targets: Tensor) -> Tensor:
    return len(targets) / targets.sum(dim=0).clamp(min=1)

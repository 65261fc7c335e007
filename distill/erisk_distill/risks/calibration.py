"""Temperature scaling and stacking."""

from collections.abc import Callable

import torch
from torch import Tensor


def minimize_loss(parameters: list[Tensor], compute_loss: Callable[[], Tensor], max_iterations: int = 50) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=max_iterations, line_search_fn="strong_wolfe")

    def compute_objective() -> Tensor:
        optimizer.zero_grad()
        (loss := compute_loss()).backward()
        return loss

    optimizer.step(compute_objective)


def fit_scale(logits: Tensor, compute_loss: Callable[[Tensor], Tensor]) -> Tensor:
    """Return one over the temperature of held-out `logits`. A weak prior keeps it finite on separable data."""
    log_scale = torch.zeros((), requires_grad=True)
    minimize_loss([log_scale], lambda: compute_loss(logits.detach() * log_scale.exp()) + log_scale**2 / len(logits))
    return log_scale.detach().exp()


def fit_stacking(sources: Tensor, compute_loss: Callable[[Tensor], Tensor], subject_count: int) -> list[Tensor]:
    """Return a positive scale per model and a shift per label, for held-out `sources` [models, rows, labels].

    The prior gives every model the same influence, which matters most in a small corpus.
    """
    means = sources.mean(dim=1, keepdim=True)
    deviations = (sources - means).square().mean(dim=(1, 2)).sqrt() + 1e-6
    inputs = ((sources - means) / deviations[:, None, None]).permute(1, 2, 0)
    log_scales, shift = torch.zeros(len(sources), requires_grad=True), torch.zeros(means.shape[-1], requires_grad=True)

    def compute_objective() -> Tensor:
        prior = (log_scales.square().sum() + shift.square().sum()) / (4 * subject_count)
        return compute_loss(inputs @ log_scales.exp() + shift) + prior

    minimize_loss([log_scales, shift], compute_objective)
    scales = log_scales.detach().exp() / deviations
    return [scales, shift.detach() - scales @ means[:, 0]]

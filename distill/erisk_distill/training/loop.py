"""The seeded, resumable training loop that teachers and students share."""

import hashlib
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import OneCycleLR
from tqdm import trange

_CHECKPOINT_SECONDS = 300


class Schedule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The learning rate rises during the first `warm_up` fraction of a run, then decays by a cosine or linearly."""

    warm_up: float = 0.04
    linear: bool = False


def compute_run_id(*parts: object) -> str:
    """Hash all inputs of a run, so that a changed run never resumes from another's checkpoint."""
    digest = hashlib.sha256(b"checkpoint format 2")
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:16]


def batch_by_similar_length(lengths: ArrayLike, size: int, rng: random.Random, pool: int = 16) -> list[list[int]]:
    """Return shuffled batches of indices. Each pool of `pool` batches is sorted by length, to minimize padding."""
    lengths = np.asarray(lengths)
    order = np.random.default_rng(rng.getrandbits(64)).permutation(len(lengths))
    order = order[np.lexsort((lengths[order], np.arange(len(order)) // (size * pool)))]
    batches = [order[start : start + size].tolist() for start in range(0, len(order), size)]
    rng.shuffle(batches)
    return batches


def pad_token_ids(
    rows: Sequence[Sequence[int]], device: torch.device, pad_id: int = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the padded ids and a mask that is true for real tokens."""
    ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-1).to(device)
    return ids.where(ids >= 0, pad_id), ids >= 0


def train_model[Batch](
    model: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    build_batches: Callable[[random.Random], Sequence[Batch]],
    compute_loss: Callable[[Batch], torch.Tensor],
    *,
    epochs: int,
    seed: int,
    checkpoint: Path,
    schedule: Schedule = Schedule(),  # noqa: B008 (frozen)
) -> None:
    """Save a checkpoint after each epoch and every few minutes. Each step has its own seed, so a run can resume."""
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    max_rates, first_epoch, first_step = [group["lr"] for group in optimizer.param_groups], 0, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        model.load_state_dict(saved["weights"], strict=False)
        optimizer.load_state_dict(saved["optimizer"])
        first_epoch, first_step = saved["epochs"], saved["steps"]

    def save_checkpoint(epoch_count: int, step_count: int) -> float:
        checkpoint.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        state = {"weights": trained, "optimizer": optimizer.state_dict(), "epochs": epoch_count, "steps": step_count}
        torch.save(state, partial := checkpoint.with_suffix(".partial"))
        partial.replace(checkpoint)
        return time.monotonic()

    model.train()
    saved_at = time.monotonic()
    for epoch in range(first_epoch, epochs):
        batches = build_batches(random.Random(seed * 1000 + epoch))
        scheduler = OneCycleLR(  # rebuilt for each epoch, because the batch count varies
            optimizer,
            max_rates,
            total_steps=epochs * len(batches) + 1,
            pct_start=schedule.warm_up + 1e-6,  # OneCycleLR divides by zero if the warm-up is exactly one step
            anneal_strategy="linear" if schedule.linear else "cos",
            cycle_momentum=False,
            last_epoch=epoch * len(batches) + first_step - 1,
        )
        for step in trange(first_step, len(batches), desc=f"epoch {epoch + 1}/{epochs}", unit="batch", mininterval=2):
            torch.manual_seed(hash((seed, epoch, step)) % 2**32)
            compute_loss(batches[step]).backward()
            torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
            if time.monotonic() > saved_at + _CHECKPOINT_SECONDS:
                saved_at = save_checkpoint(epoch, step + 1)
        saved_at, first_step = save_checkpoint(epoch + 1, 0), 0
    model.eval()

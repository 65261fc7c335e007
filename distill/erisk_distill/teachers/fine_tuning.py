"""Fine-tunes a teacher under a linear layer, on whole messages or on tokens."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..training.devices import enable_mixed_precision
from ..training.loop import batch_by_similar_length, compute_run_id, pad_token_ids, train_model
from .settings import FineTuning
from .teacher import Teacher


class TunedTeacher:
    def __init__(self, name: str, output_count: int, settings: FineTuning, seed: int, cache: Path) -> None:
        self.teacher = Teacher(name, cache)
        self._settings, self._seed, self._cache = settings, seed, cache
        torch.manual_seed(seed)
        self.head = torch.nn.Linear(self.teacher.width, output_count).to(self.teacher.device)

    def compute_token_logits(self, rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Return the logits of each token of the padded rows, and the padding mask."""
        teacher = self.teacher
        ids, mask = pad_token_ids(rows, teacher.device, teacher.model.config.pad_token_id)
        with enable_mixed_precision(teacher.device):
            tokens = teacher.model(input_ids=ids, attention_mask=mask).last_hidden_state
        return self.head(tokens.float()), mask

    def _fit(
        self,
        build_rows: Callable[[random.Random], Sequence[list[int]]],
        compute_loss: Callable[[list[int], Tensor, Tensor], Tensor],
        training_data: object,
    ) -> None:
        """`compute_loss` takes a batch's indices and its `token_logits`. `training_data` is part of the cache key."""
        teacher, settings = self.teacher, self._settings
        model = torch.nn.ModuleList([teacher.model.requires_grad_(False), self.head]).to(teacher.device)
        top = teacher.model.encoder.layer[-settings.layers :] if settings.layers else teacher.model
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout) and not settings.dropout:
                module.p = 0.0
        groups = [
            {"params": top.requires_grad_(True).parameters(), "lr": settings.rate},
            {"params": self.head.parameters(), "lr": settings.head_rate},
        ]

        def build_batches(rng: random.Random) -> list[tuple[list[int], list[list[int]]]]:
            rows = build_rows(rng)
            batches = batch_by_similar_length([len(row) for row in rows], settings.batch, rng, pool=64)
            return [(indices, [rows[index] for index in indices]) for indices in batches]

        train_model(
            model,
            torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True),
            build_batches,
            lambda batch: compute_loss(batch[0], *self.compute_token_logits(batch[1])),
            epochs=settings.epochs,
            seed=self._seed,
            checkpoint=self._cache
            / f"tuned-{compute_run_id(teacher.fingerprint, training_data, settings, self._seed)}.pt",
            schedule=settings.schedule,
        )
        teacher.update_fingerprint()


class MessageTeacher(TunedTeacher):
    def fit(
        self,
        texts: Sequence[str],
        targets: Tensor,
        loss: Callable[[Tensor, Tensor], Tensor],
        add_noise: Callable[[str, random.Random], str] = lambda text, _: text,
    ) -> None:
        def build_rows(rng: random.Random) -> list[list[int]]:
            rows = (self.teacher.split_windows(add_noise(text, rng))[0] for text in texts)
            return [row[:-1][: self._settings.max_tokens] + row[-1:] for row in rows]

        def compute_loss(indices: list[int], logits: Tensor, mask: Tensor) -> Tensor:
            means = (logits * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
            return loss(means, targets[indices].to(means.device))

        torch.nn.init.constant_(self.head.bias, -2.5)  # most columns are rarely true
        self._fit(build_rows, compute_loss, (texts, targets.tolist()))
        self.head.cpu()

    @torch.no_grad()
    def predict(self, texts: Sequence[str]) -> tuple[NDArray[np.float16], NDArray[np.float32]]:
        """Return each text's vector and logits."""
        vectors = self.teacher.embed_texts(texts)
        return vectors, torch.cat([self.head(chunk.float()) for chunk in torch.from_numpy(vectors).split(8192)]).numpy()

"""Subjects' message features as padded batches."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from erisk_edge.inference.sessions import Floats


def pad_sequences(sequences: Sequence[Floats | Tensor]) -> tuple[Tensor, Tensor]:
    """Return a zero-padded [subjects, messages, width] tensor, and a mask that is False on the padding."""
    padded = torch.nn.utils.rnn.pad_sequence([torch.as_tensor(rows) for rows in sequences], batch_first=True)
    return padded, torch.arange(padded.shape[1]) < torch.tensor([len(rows) for rows in sequences])[:, None]


def run_by_length(model: Callable[[Tensor], Tensor], sequences: Sequence[Tensor]) -> list[Tensor]:
    """Apply `model` to each sequence. Batches are bucketed by length to limit padding."""
    buckets = defaultdict(list)
    for index, rows in enumerate(sequences):
        buckets[len(rows).bit_length()].append(index)
    outputs_by_index: dict[int, Tensor] = {}
    for indices in buckets.values():
        outputs = model(pad_sequences([sequences[index] for index in indices])[0])
        for index, rows in zip(indices, outputs.unbind(), strict=True):
            outputs_by_index[index] = rows[: len(sequences[index])]
    return [outputs_by_index[index] for index in range(len(sequences))]

"""The losses on signs: of the teacher, of the student, and of the burst reader that is trained with the student."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from erisk_edge.inference.sessions import Floats

from ..data.synthetic_corpus import CONTEXTS, HARD_NEGATIVES
from ..models.bursts import BurstReader, BurstShape
from ..training.loop import compute_run_id
from .examples import COLUMNS, SIGN_COLUMNS, URGENT_COLUMNS

_WEIGHTS = {"concern": 4.0, "ideation": 1.5, "depression": 1.5, "anxiety": 1.5, "oblique": 0.5}
_WEIGHTS |= dict.fromkeys(CONTEXTS, 0.5) | dict.fromkeys(HARD_NEGATIVES, 0.3)
_LABEL_SHARE = 0.7  # of a labelled text's target; the rest is the teacher's probability
_TEMPERATURE = 2.5
_SEQUENCE_LENGTH = 8
_STATE_RESET_PROBABILITY = 0.25


class MessageStream(NamedTuple):
    """Whole messages and the fragments of bursts, in one sequence. The first two arrays hold text indices."""

    messages: NDArray[np.int64]
    statements: NDArray[np.int64]  # the burst up to and including that message, joined
    offsets: NDArray[np.int64]  # the message's index within its burst


def compute_sign_loss(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the weighted cross-entropy over the targets that are not NaN."""
    weights = _build_weights().to(logits.device) if weights is None else weights
    losses = binary_cross_entropy_with_logits(logits.float(), targets.nan_to_num(), reduction="none")
    return (losses * ~targets.isnan() * weights[: logits.shape[-1]]).sum(dim=-1).mean()


def _build_weights() -> Tensor:
    return torch.tensor([_WEIGHTS.get(column, 1.0) for column in COLUMNS])


class StudentObjective(nn.Module):
    """`teacher_logits` and `labels` have a row for each text of the data set."""

    sign_count, kept_sign_count = len(COLUMNS), len(SIGN_COLUMNS)

    def __init__(self, teacher_logits: Floats, labels: Floats, stream: MessageStream, vector_size: int) -> None:
        super().__init__()
        self.run_id = compute_run_id(teacher_logits.tobytes(), labels.tobytes(), *map(np.ndarray.tobytes, stream))
        self.burst_reader = BurstReader(BurstShape(len(URGENT_COLUMNS)), vector_size)
        logits, known = torch.from_numpy(teacher_logits), torch.from_numpy(labels)
        self.targets = nn.Buffer(
            torch.where(known.isnan(), logits.sigmoid(), logits.sigmoid().lerp(known, _LABEL_SHARE))
        )
        # Softened probabilities carry the teacher's ranking of messages that are all improbable.
        self.softened_targets = nn.Buffer((logits / _TEMPERATURE).sigmoid())
        self.stream = nn.Buffer(torch.from_numpy(np.stack(stream)))
        self.weights = nn.Buffer(_build_weights())
        self._state: Tensor | None = None

    def _compute_loss(self, logits: Tensor, text_indices: Tensor, is_known: Tensor | None = None) -> Tensor:
        targets = [table[text_indices, : logits.shape[-1]] for table in (self.targets, self.softened_targets)]
        if is_known is not None:
            targets = [values.where(is_known[..., None], torch.nan) for values in targets]
        softened_loss = compute_sign_loss(logits / _TEMPERATURE, targets[1], self.weights)
        return compute_sign_loss(logits, targets[0], self.weights) + 2 * softened_loss

    def _compute_burst_loss(self, sequence_count: int, encode_texts: Callable[[Tensor], Tensor]) -> Tensor:
        device = self.stream.device
        positions = torch.arange(_SEQUENCE_LENGTH, device=device)
        starts = torch.randint(self.stream.shape[1] - _SEQUENCE_LENGTH, (sequence_count, 1), device=device)
        messages, statements, offsets = self.stream[:, starts + positions]
        vectors = encode_texts(messages.flatten()).unflatten(0, messages.shape)
        # Carrying the previous batch's state trains the LSTM on long histories.
        initial = None
        if self._state is not None and self._state.shape[2] == sequence_count:
            is_kept = torch.rand(sequence_count, 1, device=device) > _STATE_RESET_PROBABILITY
            initial = (self._state[0] * is_kept, self._state[1] * is_kept)
        logits, state = self.burst_reader(vectors, initial)
        self._state = torch.stack(state).detach()
        return self._compute_loss(logits, statements, is_known=offsets <= positions)

    def forward(self, logits: Tensor, text_indices: Tensor, encode_texts: Callable[[Tensor], Tensor]) -> Tensor:
        sequence_count = max(1, len(logits) // _SEQUENCE_LENGTH // 2)
        return self._compute_loss(logits, text_indices) + self._compute_burst_loss(sequence_count, encode_texts)

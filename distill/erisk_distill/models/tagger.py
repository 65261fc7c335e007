"""The mention tagger, whose input is the student's token vectors."""

import msgspec
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from erisk_edge.inference.mentions.features import AFFIX_FEATURE_COUNT
from erisk_export.weights import TaggerWeights

from .arrays import to_linear_weights, to_lstm_weights


class TaggerShape(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    rows: int = 32_768
    spelling: int = 64
    width: int = 128
    hidden: int = 112


class Tagger(nn.Module):
    """A bidirectional LSTM over segments."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: TaggerShape, sample: Tensor) -> None:
        """`sample` has student vectors, whose mean and standard deviation standardize the input."""
        super().__init__()
        self.register_buffer("mean", sample.float().mean(dim=0))
        self.register_buffer("deviation", sample.float().std(dim=0) + 1)
        self.embedding = nn.EmbeddingBag(shape.rows, shape.spelling, mode="sum")
        nn.init.normal_(self.embedding.weight, std=0.02)
        self.projection = nn.Linear(sample.shape[1] + 2 * shape.spelling, shape.width)
        self.lstm = nn.LSTM(shape.width, shape.hidden, batch_first=True, bidirectional=True)
        self.mix = nn.Linear(shape.width + 2 * shape.hidden, shape.width)
        self.output = nn.Linear(shape.width, 3)

    def forward(self, feature_indices: Tensor, vectors: Tensor) -> Tensor:
        """Map [texts, segments, …] inputs to logits for each tag."""
        rows, student = feature_indices.flatten(0, 1), (vectors.float() - self.mean) / self.deviation
        affixes = self.embedding(rows[:, :AFFIX_FEATURE_COUNT])
        if self.training:  # word dropout simulates unknown words
            affixes = affixes * (torch.rand(len(affixes), 1, device=affixes.device) > 0.15)
            student = student * (torch.rand(*student.shape[:2], 1, device=affixes.device) > 0.1)
        embedded = torch.cat([affixes, self.embedding(rows[:, AFFIX_FEATURE_COUNT:])], dim=1).unflatten(
            0, feature_indices.shape[:2]
        )
        segments = dropout(self.projection(torch.cat([student, embedded], dim=2)).tanh(), 0.25, self.training)
        return self.output(self.mix(torch.cat([segments, self.lstm(segments)[0]], dim=2)).relu())

    def to_weights(self) -> TaggerWeights:
        arrays = self.mean.numpy(), self.deviation.numpy(), self.embedding.weight.numpy(force=True)
        lstm = to_lstm_weights(self.lstm, 0), to_lstm_weights(self.lstm, 1)
        projection, mix, output = map(to_linear_weights, (self.projection, self.mix, self.output))
        return TaggerWeights(*arrays, projection, lstm, mix, output)

"""The heads, which map a subject's sequence of message features to scores after each message."""

from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import Risk, Task
from erisk_edge.inference.ngrams import NgramTable
from erisk_export.step_graph import EPSILON
from erisk_export.weights import HeadWeights, LinearWeights, NgramPooling, Pooling, StepWeights

from .arrays import to_linear_weights, to_lstm_weights
from .bursts import BurstReader, BurstShape

_HOLDING_PROBABILITY = 0.12  # a message that scores this much stops the reported score from decaying


class HeadShape(msgspec.Struct, frozen=True):
    """An LSTM of `hidden` units and a linear layer; with 0 units, a linear layer on the latest message.

    With `acute_feature`, the logit is that feature plus a non-negative term from the history.
    After a low-scoring message, the reported score is at least `fade` times the previous one.
    With `pooling`, the logit is a running mean of the linear layer's outputs.
    """

    labels: list[str]
    hidden: int
    softmax: bool = False
    acute_feature: int | None = None
    fade: float = 0.0
    pooling: Pooling | None = None


def _sum_with_decay(values: Tensor, decay: float) -> Tensor:
    """Return the running sums of `values` [subjects, messages, width]."""
    sums = accumulate(values.unbind(dim=1), lambda total, row: row.add(total, alpha=decay))
    return torch.stack(list(sums), dim=1)


def pool_messages(values: Tensor, pooling: Pooling) -> Tensor:
    counts = (pooling.decay ** torch.arange(values.shape[1])).cumsum(dim=0)
    return _sum_with_decay(values, pooling.decay) / (counts[:, None] + pooling.prior_count)


def pool_ngram_scores(features: Tensor, pooling: NgramPooling) -> Tensor:
    """The last column of `features` is the norm of each message's TF-IDF vector."""
    sums, squares = _sum_with_decay(features, pooling.decay), _sum_with_decay(features[..., -1:] ** 2, pooling.decay**2)
    return sums[..., :-1] / ((1 - pooling.similarity) * squares + pooling.similarity * sums[..., -1:] ** 2 + 1).sqrt()


class _RecoverableRelu(torch.autograd.Function):
    """A ReLU that passes gradients which would raise a negative input. A plain ReLU dies: most targets are 0."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.save_for_backward(values)
        return values.relu()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * ((ctx.saved_tensors[0] > 0) | (gradient < 0))


class Head(nn.Module):
    scale: Tensor
    shift: Tensor

    def __init__(self, shape: HeadShape, width: int, signs: int = 0) -> None:
        """With `signs`, the LSTM reads only that many last features, as probabilities."""
        super().__init__()
        self.shape, self.signs = shape, signs
        outputs = len(shape.labels)
        self.lstm = nn.LSTM(signs or width, shape.hidden, batch_first=True) if shape.hidden else None
        self.output = nn.Linear(shape.hidden or width, outputs)
        self.register_buffer("scale", torch.ones(outputs))  # calibration: the inverse temperature
        self.register_buffer("shift", torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        """Map [subjects, messages, width] to logits [subjects, messages, labels]."""
        inputs = features[..., -self.signs :].sigmoid() if self.signs else features
        logits = self.output(self.lstm(inputs)[0] if self.lstm else features)
        if self.shape.acute_feature is not None:
            logits = _RecoverableRelu.apply(logits) + features[..., self.shape.acute_feature, None]
        if self.shape.pooling:
            logits = pool_messages(logits, self.shape.pooling)
        return logits * self.scale + self.shift

    def compute_probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=-1) if self.shape.softmax else logits.sigmoid()

    @torch.no_grad()
    def absorb_standardization(self, mean: Tensor, deviation: Tensor) -> None:
        """Fold `(features - mean) / deviation` into the first layer, so that the head takes raw features."""
        names = ("lstm.weight_ih_l0", "lstm.bias_ih_l0") if self.lstm else ("output.weight", "output.bias")
        weight, bias = (self.get_parameter(name).data for name in names)
        weight /= deviation
        bias -= weight @ mean

    def to_weights(self) -> HeadWeights:
        lstm, calibration = to_lstm_weights(self.lstm) if self.lstm else None, (self.scale.numpy(), self.shift.numpy())
        output, shape = to_linear_weights(self.output), self.shape
        return HeadWeights(lstm, output, *calibration, shape.acute_feature, shape.pooling or Pooling())


class HeadsConfig(msgspec.Struct):
    """`rule` selects a softmax head's trigger: its most probable class, or the sum of its risk classes."""

    width: int
    signs: int
    task: Task
    risk_heads: list[HeadShape]
    context_heads: list[HeadShape]
    rule: Literal["argmax", "total"] = "total"
    risks: list[Risk] = []
    contexts: dict[str, float] = {}
    preprocess: list[str] = []  # normalizer steps that run before the encoder's own
    suicide_levels: dict[str, float] = {}  # their heads are the last of `context_heads`
    floors: dict[int, tuple[int, float]] = {}  # output index: a feature index and an offset that bound its logit below
    burst: BurstShape | None = None
    ngram_table: NgramTable | None = None
    ngram_pooling: NgramPooling | None = None


class Heads(nn.Module):
    """All of a model's heads. The output columns equal those of the bundle's step graph."""

    def __init__(self, config: HeadsConfig, members: list[Head] | None = None) -> None:
        super().__init__()
        self.config = config
        shapes = [*config.risk_heads, *config.context_heads]
        self.members = members or [Head(shape, config.width, config.signs) for shape in shapes]
        self.registered = nn.ModuleList(self.members)
        self.burst = BurstReader(config.burst, config.width - config.signs) if config.burst else None
        labels = [label for shape in config.risk_heads for label in shape.labels]
        self.softmax_size = len(labels) if config.risk_heads[0].softmax else 0
        negative = config.task.negative if self.softmax_size else None
        self.risk_columns = [index for index, label in enumerate(labels) if label != negative]
        self.risk_names = [labels[index] for index in self.risk_columns]
        self.decays = torch.tensor([shape.fade for shape in shapes for _ in shape.labels])
        self.hold_slopes = (self.decays > 0) * (1 - self.decays) / _HOLDING_PROBABILITY
        self.context_columns = list(range(len(labels), len(self.decays)))

    def read_bursts(self, features: Tensor) -> Tensor:
        """Raise each message's leading signs to those of the statement that it completes."""
        if self.burst is None:
            return features
        start, features = features.shape[-1] - self.config.signs, features.clone()
        bounds = self.burst(features[..., :start])[0]
        features[..., start : start + bounds.shape[-1]].clamp_(min=bounds)
        return features

    @torch.no_grad()
    def forward(self, features: Tensor) -> Tensor:
        features, ngram_features = features.tensor_split([self.config.width], dim=-1)
        features = self.read_bursts(features)
        logits = torch.cat([head(features) for head in self.members], dim=-1)
        if self.config.ngram_pooling:
            logits += pool_ngram_scores(ngram_features, self.config.ngram_pooling)
        for column, (feature, offset) in self.config.floors.items():
            logits[..., column].clamp_(min=features[..., feature] + offset)
        return self.convert_logits(logits)

    def convert_logits(self, logits: Tensor) -> Tensor:
        """Return the scores for the logits of all outputs, [subjects, messages, outputs]."""
        classes, others = logits.tensor_split([self.softmax_size], dim=-1)
        probabilities = torch.cat([classes.softmax(dim=-1), others.sigmoid()], dim=-1)
        held, factors = probabilities.clone(), (self.decays + self.hold_slopes * probabilities).clamp(max=1)
        for index in range(1, held.shape[1] if self.decays.any() else 0):
            held[:, index].clamp_(min=held[:, index - 1] * factors[:, index])
        triggers = probabilities[..., self.risk_columns]
        if self.softmax_size and self.config.rule == "argmax":
            triggers = triggers / probabilities[..., : self.softmax_size].amax(dim=-1, keepdim=True)
        elif self.softmax_size:
            triggers = triggers * triggers.sum(dim=-1, keepdim=True) / (triggers.amax(dim=-1, keepdim=True) + EPSILON)
        return torch.cat([held[..., self.risk_columns + self.context_columns], triggers], dim=-1)

    def to_weights(self) -> StepWeights:
        config, output_count = self.config, len(self.decays)
        floor = LinearWeights(
            np.zeros((output_count, config.width), np.float32), np.full(output_count, -1e30, np.float32)
        )
        for column, (feature, offset) in config.floors.items():
            floor.weight[column, feature], floor.bias[column] = 1, offset
        return StepWeights(
            [head.to_weights() for head in self.members],
            config.width,
            config.signs,
            self.softmax_size,
            config.rule,
            self.decays.numpy(),
            self.hold_slopes.numpy(),
            self.risk_columns,
            self.risk_columns + self.context_columns,
            floor if config.floors else None,
            self.burst.to_weights() if self.burst else None,
            config.ngram_pooling,
        )

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        save_file({name: weight.clone() for name, weight in self.state_dict().items()}, directory / "heads.safetensors")
        (directory / "heads.json").write_bytes(msgspec.json.encode(self.config))

    @classmethod
    def load(cls, directory: Path) -> Heads:
        try:
            heads = cls(msgspec.json.decode((directory / "heads.json").read_bytes(), type=HeadsConfig))
            heads.load_state_dict(load_file(directory / "heads.safetensors"))
        except (OSError, msgspec.DecodeError, SafetensorError, RuntimeError) as error:
            raise InputError(f"{directory} holds no usable heads: {error}") from None
        return heads.eval()

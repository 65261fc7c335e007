"""Trained parameters as NumPy arrays, in PyTorch's layouts."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from erisk_edge.inference.sessions import Floats


class LinearWeights(NamedTuple):
    weight: Floats  # [outputs, inputs]
    bias: Floats


class LstmWeights(NamedTuple):
    """One direction of one layer. The first axis holds the input, forget, cell and output gates."""

    input_weight: Floats
    recurrent_weight: Floats
    bias: Floats


class BurstWeights(NamedTuple):
    """output(lstm(projection(vector))) is a lower bound on the leading sign features."""

    projection: LinearWeights
    lstm: LstmWeights
    output: LinearWeights


class Pooling(NamedTuple):
    """A running mean: sum(decay**age * value) / (sum(decay**age) + prior_count), which starts shrunk towards 0."""

    decay: float = 0.0
    prior_count: float = 0.0


class NgramPooling(NamedTuple):
    """Divides a running sum of n-gram scores by an estimate of the norm of the summed TF-IDF vectors.

    The exact norm would require word counts in the state. The estimate assumes that any two messages of a subject
    have the cosine `similarity`: norm**2 = (1 - similarity) * sum(norms**2) + similarity * sum(norms)**2.
    """

    decay: float
    similarity: float


@dataclass(frozen=True)
class StudentWeights:
    embedding: Floats
    convolutions: list[LinearWeights]
    dilations: tuple[int, ...]
    context: LinearWeights
    mix: LinearWeights
    signs: LinearWeights
    activation_ranges: dict[str, tuple[float, float]]


@dataclass(frozen=True)
class HeadWeights:
    """logits = (max(output(lstm or features), 0 if acute_feature) + features[acute_feature]) * scale + shift

    `pooling` applies before `shift` is added. The default pooling is the identity.
    """

    lstm: LstmWeights | None
    output: LinearWeights
    scale: Floats
    shift: Floats
    acute_feature: int | None
    pooling: Pooling


@dataclass(frozen=True)
class StepWeights:
    """`heads` are concatenated; the first `softmax_size` outputs form one softmax, and the rest are sigmoids."""

    heads: list[HeadWeights]
    feature_size: int
    sign_count: int  # if not 0, the LSTMs read only this many trailing features, as probabilities
    softmax_size: int
    rule: Literal["argmax", "total"]
    decays: Floats
    hold_slopes: Floats  # a score decays by the factor min(1, decay + hold_slope * probability)
    risk_columns: list[int]
    reported_columns: list[int]
    floor: LinearWeights | None  # maps the features to a lower bound on the logits
    burst: BurstWeights | None
    ngram_pooling: NgramPooling | None  # if set, the input ends with an n-gram score per output and their norm


@dataclass(frozen=True)
class TaggerWeights:
    mean: Floats
    deviation: Floats
    embedding: Floats
    projection: LinearWeights
    lstm: tuple[LstmWeights, LstmWeights]  # forward, reverse
    mix: LinearWeights
    output: LinearWeights

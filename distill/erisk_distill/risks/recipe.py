"""The settings of a training recipe. docs/training.md explains each."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

from erisk_export.weights import Pooling

from ..distillation import Distillation

Count = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(gt=0)]
Goal = Literal["macro-f1", "erde5", "erde30", "erde50", "false-alarms"]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Grid(_Table, frozen=True):
    hidden: list[Count] = []
    batch: list[Count] = []
    rate: list[Rate] = []
    penalty: list[Rate] = []


class Fitting(_Table, frozen=True):
    hidden: Annotated[int, Meta(ge=0)] = 32
    epochs: Count = 30
    batch: Count = 32
    rate: Rate = 3e-3
    weight_decay: Annotated[float, Meta(ge=0)] = 0.0
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    standardise: bool = False
    choose: Literal["loss", "macro-f1", "precision", "recall"] = "loss"
    memory: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    prior_count: Annotated[float, Meta(ge=0)] = 0.0
    penalty: Annotated[float, Meta(ge=0)] = 0.0
    grid: Grid = Grid()

    @property
    def pooling(self) -> Pooling | None:
        return Pooling(self.memory, self.prior_count) if self.memory and not self.hidden else None

    @property
    def is_convex(self) -> bool:
        """Whether the head is a logistic regression on running means, which L-BFGS solves."""
        return self.pooling is not None

    def iter_candidates(self) -> Iterator[Self]:
        axes = {name: values for name, values in msgspec.structs.asdict(self.grid).items() if values}
        for values in itertools.product(*axes.values()):
            yield msgspec.structs.replace(self, **dict(zip(axes, values, strict=True)))


class RiskFitting(Fitting, frozen=True):
    loss: Literal["early", "groupdro"] = "early"
    soft_label: Fraction = 1.0
    cut_negatives: bool = False
    prepend_probability: Fraction = msgspec.field(default=0.0, name="prepend_chance")
    prepend_most: Count = 10

    @property
    def is_convex(self) -> bool:
        return bool(self.pooling) and self.loss == "early" and not (self.cut_negatives or self.prepend_probability)


class ContextFitting(Fitting, frozen=True):
    loss: Literal["early", "weighted"] = "early"
    separate_models: bool = False
    join_probability: Fraction = msgspec.field(default=0.0, name="join_chance")

    @property
    def is_convex(self) -> bool:
        return bool(self.pooling) and self.loss == "early" and not self.join_probability


class Decision(_Table, frozen=True):
    rule: Literal["fitted", "argmax"] = "fitted"
    goal: Goal = "macro-f1"
    false_alarms: Annotated[float, Meta(ge=0, le=100)] = 5.0  # per 100 negative subjects


class Recipe(_Table, frozen=True):
    teacher: str | None = None  # the default of --teacher with --full-teacher
    preprocess: list[str] = []
    validation: Annotated[float, Meta(ge=0, lt=1)] = 0.2  # 0 selects `folds`
    folds: Annotated[int, Meta(ge=2)] = 5
    ngrams: bool = False
    negatives: Literal["negative-subjects", "all-subjects"] = "negative-subjects"
    risks: RiskFitting = RiskFitting()
    contexts: ContextFitting | None = None
    decision: Decision = Decision()
    student: Distillation = Distillation()

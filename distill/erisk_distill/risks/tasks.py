"""The samples and the loss of each head."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from erisk_edge.corpora.types import Corpus

from ..models.heads import HeadShape
from .augmentation import Sample, join_subjects, soften_labels, vary_histories
from .fit_head import HeadTrainingTask, Loss, stack_targets
from .losses import (
    GroupDro,
    compute_early_loss,
    compute_inverse_frequencies,
    compute_row_losses,
    stack_last_rows,
    to_classes,
)
from .recipe import ContextFitting, Fitting, Recipe, RiskFitting
from .splits import Fold

type Features = dict[str, Tensor]  # by subject: [messages, width]


def _build_risk_task(parts: Fold, features: Features, settings: RiskFitting) -> HeadTrainingTask:
    corpus = parts[0]
    softmax = corpus.task.kind in ("multiclass", "shares")
    training, validation = (
        [Sample(features[s.id], torch.tensor(s.targets).float(), part.is_positive(s)) for s in part.subjects]
        for part in parts
    )
    if settings.soft_label < 1 and corpus.task.kind == "multiclass" and corpus.task.negative in corpus.labels:
        negative = corpus.labels.index(corpus.task.negative)
        training = [s._replace(targets=soften_labels(s.targets, negative, settings.soft_label)) for s in training]
    if not (settings.hidden or settings.pooling):  # without a state, each message is a sample with its subject's label
        training, validation = (
            [sample._replace(features=row[None]) for sample in samples for row in sample.features]
            for samples in (training, validation)
        )

    def create_loss() -> Loss:
        if settings.loss == "early":
            return partial(compute_early_loss, softmax=softmax)
        dro = GroupDro(len(corpus.labels) if softmax else 2)
        return lambda logits, targets: dro(
            compute_row_losses(stack_last_rows(logits), targets, softmax), to_classes(targets, softmax)
        )

    sample_epoch = partial(vary_histories, training, settings)
    return HeadTrainingTask(HeadShape(corpus.labels, 0, softmax), training, validation, sample_epoch, create_loss)


def _build_context_task(
    parts: Fold, features: Features, settings: ContextFitting, columns: list[int]
) -> HeadTrainingTask:
    """Contexts are read at an alarm, so only positive subjects are samples."""
    labels = [parts[0].contexts[index] for index in columns]
    training, validation = (
        [Sample(features[subject], targets, True) for subject, targets in get_targets(part, labels).items()]
        for part in parts
    )
    weights = compute_inverse_frequencies(stack_targets(training))

    def create_loss() -> Loss:
        if settings.loss == "early":
            return partial(compute_early_loss, softmax=False)
        return lambda logits, targets: binary_cross_entropy_with_logits(
            stack_last_rows(logits), targets, pos_weight=weights
        )

    sample_epoch = partial(
        join_subjects, training, settings.join_probability, labels.index("none") if "none" in labels else None
    )
    return HeadTrainingTask(HeadShape(labels, 0), training, validation, sample_epoch, create_loss)


def build_tasks(fold: Fold, features: Features, recipe: Recipe) -> list[tuple[HeadTrainingTask, Fitting]]:
    """Return the task and the settings of the risk head, then those of each context head."""
    tasks: list[tuple[HeadTrainingTask, Fitting]] = [(_build_risk_task(fold, features, recipe.risks), recipe.risks)]
    if (settings := recipe.contexts) and (columns := list(range(len(fold[0].contexts)))):
        groups = [[column] for column in columns] if settings.separate_models else [columns]
        tasks += [(_build_context_task(fold, features, settings, group), settings) for group in groups]
    return tasks


def get_targets(corpus: Corpus, context_names: Sequence[str] | None = None) -> dict[str, Tensor]:
    """Return every subject's risk targets or, with `context_names`, the positive subjects' context targets."""
    if context_names is None:
        return {subject.id: torch.tensor(subject.targets).float() for subject in corpus.subjects}
    columns = [corpus.contexts.index(name) for name in context_names]
    return {s.id: torch.tensor(s.contexts)[columns].float() for s in corpus.subjects if corpus.is_positive(s)}

"""Trains calibrated heads and their stopping rule on the features of a labelled corpus."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from erisk_bench.metrics import Array
from erisk_edge.corpora.types import Corpus
from erisk_edge.inference.ngrams import NgramScorer
from erisk_edge.inference.sessions import Floats
from erisk_export.weights import NgramPooling

from ..models.heads import Head, Heads
from ..training.sequences import run_by_length
from .calibration import fit_scale, fit_stacking
from .decisions import assemble_heads, fit_decision, score_logits
from .ensemble import average_heads
from .fit_head import fit_head
from .losses import build_early_loss
from .ngrams import NgramVectors
from .recipe import Recipe
from .splits import Fold, join_held_out
from .tasks import Features, build_tasks, get_targets

_BATCH_SIZE = 8192


class TrainingResult(NamedTuple):
    """`scores` has one array per subject of `validation`, from heads that were not trained on that subject."""

    heads: Heads
    validation: Corpus
    scores: list[Floats]


def encode_corpus(corpus: Corpus, encode: Callable[[Sequence[str]], NDArray[np.floating]]) -> Features:
    texts = [message.text for subject in corpus.subjects for message in subject.messages]
    starts = tqdm(range(0, len(texts), _BATCH_SIZE), desc="encoding", leave=False, mininterval=2)
    rows = torch.cat([torch.from_numpy(encode(texts[index : index + _BATCH_SIZE])).float() for index in starts])
    lengths = {subject.id: len(subject.messages) for subject in corpus.subjects}
    return dict(zip(lengths, rows.split(list(lengths.values())), strict=True))


def _compute_held_out_logits(folds: Sequence[Fold], members: Sequence[Head], features: Features) -> list[Tensor]:
    logits = []
    with torch.no_grad():
        for (_, held_out), member in zip(folds, members, strict=True):
            logits += run_by_length(member, [features[subject.id] for subject in held_out.subjects])
    return logits


def _fit_ngram_models(
    folds: Sequence[Fold], vectors: NgramVectors, pooling: NgramPooling, context_names: Sequence[str] | None
) -> tuple[Array, list[Tensor]]:
    """Return the mean of the folds' weights, and the held-out logits."""
    weights, logits = [], []
    for training, held_out in folds:
        weights.append(vectors.fit_weights(get_targets(training, context_names)))
        logits += vectors.compute_logits([subject.id for subject in held_out.subjects], weights[-1], pooling)
    return np.mean(weights, axis=0), logits


def train_heads(
    folds: Sequence[Fold], features: Features, vectors: NgramVectors | None, recipe: Recipe, seed: int
) -> TrainingResult:
    """Train heads on each fold and average them. Stacking weights and thresholds are fitted out of fold."""
    validation, feature_size = join_held_out(folds), next(iter(features.values())).shape[1]
    lengths = {subject.id: len(subject.messages) for subject in validation.subjects}
    pooling = NgramPooling(recipe.risks.memory, vectors.estimate_similarity()) if vectors else None
    ensembles, ngram_weights, held_out_logits = list[Head](), [], []
    for pairs in zip(*(build_tasks(fold, features, recipe) for fold in folds), strict=True):
        members = fit_head([task for task, _ in pairs], pairs[0][1], seed)
        head, logits = (
            average_heads(members, feature_size),
            torch.cat(_compute_held_out_logits(folds, members, features)),
        )
        context_names = head.shape.labels if ensembles else None
        targets = get_targets(validation, context_names)
        has_target = torch.tensor([subject in targets for subject, length in lengths.items() for _ in range(length)])
        target_rows = torch.stack(list(targets.values()))
        compute_loss = build_early_loss([lengths[subject] for subject in targets], target_rows, head.shape.softmax)
        scale, shift, ngram_term = torch.ones(()), torch.zeros(()), torch.zeros(())
        if vectors and pooling:
            weights, ngram_logits = _fit_ngram_models(folds, vectors, pooling, context_names)
            sources = torch.stack([logits, torch.cat(ngram_logits)])
            (scale, ngram_scale), shift = fit_stacking(sources[:, has_target], compute_loss, len(targets))
            ngram_term = ngram_scale * sources[1]
            ngram_weights.append(ngram_scale.item() * weights)
        elif recipe.decision.rule == "fitted":
            scale = fit_scale(logits[has_target], compute_loss)
        head.scale, head.shift = head.scale * scale, head.shift * scale + shift
        ensembles.append(head)
        held_out_logits.append(logits * scale + shift + ngram_term)
    heads = assemble_heads(ensembles, feature_size, validation, recipe.decision)
    scores = score_logits(heads, torch.cat(held_out_logits, dim=1).split(list(lengths.values())))
    fit_decision(heads, validation, scores, recipe.decision)
    heads.config.preprocess, heads.config.ngram_pooling = recipe.preprocess, pooling
    heads.config.ngram_table = vectors.build_table(np.hstack(ngram_weights)) if vectors else None
    return TrainingResult(heads, validation, scores)


def score_subjects(heads: Heads, corpus: Corpus, features: Features) -> list[Floats]:
    """Return each subject's scores, as the exported step graph would compute them."""
    sequences = [features[subject.id] for subject in corpus.subjects]
    if heads.config.ngram_table:
        ngram_features = encode_corpus(corpus, NgramScorer(heads.config.ngram_table)).values()
        sequences = [torch.cat(pair, dim=1) for pair in zip(sequences, ngram_features, strict=True)]
    return [rows.numpy() for rows in run_by_length(heads, sequences)]

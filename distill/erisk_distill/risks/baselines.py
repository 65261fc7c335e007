"""The baselines of cross-validation."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from erisk_bench.evaluation.predictions import Label, Prediction
from erisk_bench.metrics import Array
from erisk_edge.corpora.types import Corpus

from ..models.heads import Head, HeadShape
from .calibration import fit_scale
from .decisions import assemble_heads, fit_decision, iter_predictions, score_logits
from .losses import build_early_loss
from .ngrams import NgramCounts, NgramVectors, fit_linear_model
from .recipe import Decision
from .splits import iter_folds, join_held_out
from .tasks import get_targets

_BLOCK_SIZE = 256  # messages; bounds the memory of a long history's cumulative counts


def has_alarms(corpus: Corpus) -> bool:
    kind = corpus.task.kind
    return kind in ("binary", "multilabel") or (kind == "multiclass" and corpus.task.negative is not None)


def predict_constant(training: Corpus, held_out: Corpus) -> list[Prediction]:
    """Flag everyone at the first message. Without alarms, predict the majority class or the mean target."""
    task = training.task
    means = dict(zip(training.labels, np.mean([s.targets for s in training.subjects], axis=0).tolist(), strict=True))
    labels: dict[str, Label] = {
        "binary": 1,
        "multilabel": tuple(training.labels),
        "multiclass": max(means, key=lambda name: means[name] if name != task.negative else -1),
        "regression": means[training.labels[0]],
        "shares": means,
    }
    return [Prediction(subject.id, 1, labels[task.kind]) for subject in held_out.subjects]


def _dampen_frequencies(values: Array, idf: Array) -> Array:
    """Replace each term frequency in the TF-IDF `values` with 1 + log(frequency)."""
    return (np.log((values / idf).clip(1)) + (values > 0)) * idf


def _score_prefixes(messages: csr_array, idf: Array, weights: Array) -> Array:
    terms = np.unique(messages.indices)
    messages, totals, blocks = messages[:, terms], np.zeros((1, len(terms))), []
    for start in range(0, messages.shape[0], _BLOCK_SIZE):
        totals = totals[-1] + messages[start : start + _BLOCK_SIZE].toarray().cumsum(axis=0)
        values = _dampen_frequencies(totals, idf[terms])
        blocks.append(values @ weights[terms] / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-9))
    return np.vstack(blocks)


def predict_with_tfidf(
    counts: NgramCounts, decision: Decision, training: Corpus, held_out: Corpus, seed: int
) -> Iterator[Prediction]:
    """Use a logistic regression on the TF-IDF word unigrams and bigrams of all that a subject has written so far.

    Like the default recipe, it averages the models of inner folds and fits its stopping rule out of fold.
    """
    vectors, folds = NgramVectors(counts, training), list(iter_folds(training, 5, seed))
    softmax, balanced = (
        training.task.kind in ("multiclass", "shares"),
        training.task.kind not in ("regression", "shares"),
    )

    def fit_model(corpus: Corpus) -> tuple[Array, Array]:
        targets = get_targets(corpus)
        documents = vectors.get_documents(list(targets))
        documents.data = _dampen_frequencies(documents.data, vectors.idf[documents.indices])
        return fit_linear_model(documents, torch.stack(list(targets.values())).numpy(), balanced)

    def compute_logits(corpus: Corpus, weights: Array, biases: Array) -> list[Tensor]:
        scores = (
            _score_prefixes(vectors.get_messages(subject.id), vectors.idf, weights) for subject in corpus.subjects
        )
        return [torch.from_numpy(rows + biases).float() for rows in scores]

    models, validation = [fit_model(subjects) for subjects, _ in folds], join_held_out(folds)
    logits = [rows for fold, model in zip(folds, models, strict=True) for rows in compute_logits(fold[1], *model)]
    targets = torch.stack(list(get_targets(validation).values()))
    scale = fit_scale(torch.cat(logits), build_early_loss(list(map(len, logits)), targets, softmax))
    heads = assemble_heads(
        [Head(HeadShape(training.labels, 0, softmax), 1)], 1, training, decision
    )  # only its rule is used
    fit_decision(heads, validation, score_logits(heads, [rows * scale for rows in logits]), decision)
    logits = compute_logits(held_out, *(np.mean(parameters, axis=0) for parameters in zip(*models, strict=True)))
    return iter_predictions(heads.config, held_out, score_logits(heads, [rows * scale for rows in logits]))

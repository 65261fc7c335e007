"""Fits linear models to the TF-IDF vectors of subjects' word n-grams."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch import Tensor

from erisk_bench.metrics import Array
from erisk_edge.corpora.types import Corpus
from erisk_edge.inference.ngrams import BUCKET_COUNT, NgramTable, count_ngrams
from erisk_export.weights import NgramPooling

from ..models.heads import pool_ngram_scores
from ..training.sequences import run_by_length

type NgramCounts = dict[str, csr_array]  # by subject: [messages, buckets]
_MIN_SUBJECT_COUNT = 5  # a rarer n-gram is noise, and could identify its writer
_MAX_NGRAM_COUNT = 30_000
_PENALTY = 0.1
_SMOOTHING_COUNT = 3


def count_corpus_ngrams(corpus: Corpus) -> NgramCounts:
    matrices = {}
    for subject in corpus.subjects:
        rows = [count_ngrams(message.text) for message in subject.messages]
        counts = np.fromiter(chain.from_iterable(row.values() for row in rows), np.float32)
        buckets, offsets = np.fromiter(chain.from_iterable(rows), np.int32), np.cumsum([0, *map(len, rows)])
        matrices[subject.id] = csr_array((counts, buckets, offsets), shape=(len(rows), BUCKET_COUNT))
    return matrices


def _compute_naive_bayes_scales(documents: csr_array, targets: Array) -> Array:
    """Return a scale per term and label that grows with the term's log-count ratio, as in NBSVM."""
    occurs = (documents > 0).T
    positive, negative = (occurs @ values + _SMOOTHING_COUNT for values in (targets, 1 - targets))
    ratios = np.abs(np.log(positive / positive.sum(axis=0)) - np.log(negative / negative.sum(axis=0))) + 1e-6
    return np.sqrt(ratios / ratios.mean(axis=0))


def fit_linear_model(
    documents: csr_array, targets: Array, balanced: bool = True, naive_bayes: bool = False
) -> tuple[Array, Array]:
    """Return the weights [terms, labels] and the biases of one-vs-rest logistic regressions on unit-norm rows."""
    weights, biases = np.zeros((documents.shape[1], targets.shape[1])), np.zeros(targets.shape[1])
    if not documents.shape[1]:  # no n-gram is frequent enough
        return weights, biases
    scales = _compute_naive_bayes_scales(documents, targets) if naive_bayes else np.ones_like(weights)
    # Each document occurs once per class, weighted by its target, so that targets may be fractions.
    inputs, classes = csr_array(normalize(vstack([documents, documents]))), np.repeat([0, 1], len(targets))
    for column, (values, scale) in enumerate(zip(targets.T.clip(1e-6, 1 - 1e-6), scales.T, strict=True)):
        prior = values.mean() if balanced else 0.5
        sample_weights = np.r_[(1 - values) / (1 - prior), values / prior] / 2
        model = LogisticRegression(alpha=_PENALTY).fit(inputs * scale, classes, sample_weight=sample_weights)
        weights[:, column], biases[column] = model.coef_[0] * scale, model.intercept_[0]
    return weights, biases


class NgramVectors:
    """The message and subject vectors of `counts`, with the vocabulary and the IDF of the subjects of `training`."""

    def __init__(self, counts: NgramCounts, training: Corpus) -> None:
        self._indices = {subject: index for index, subject in enumerate(counts)}
        self._offsets = np.cumsum([0, *(rows.shape[0] for rows in counts.values())])
        messages, row_count = vstack(list(counts.values()), format="csr"), self._offsets[-1]
        membership = csr_array((np.ones(row_count, np.float32), np.arange(row_count), self._offsets))
        self._training_ids = [subject.id for subject in training.subjects]
        documents = membership[[self._indices[subject] for subject in self._training_ids]] @ messages
        buckets, frequencies = np.unique(documents.indices, return_counts=True)
        top = np.argsort(-frequencies, kind="stable")[:_MAX_NGRAM_COUNT]
        selected = np.sort(top[frequencies[top] >= _MIN_SUBJECT_COUNT])
        self.buckets, self.idf = buckets[selected], np.log((1 + documents.shape[0]) / (1 + frequencies[selected])) + 1
        self._messages = csr_array(messages[:, self.buckets] * self.idf)
        self._documents, self._norms = membership @ self._messages, np.sqrt(self._messages.power(2).sum(axis=1))

    def _get_rows(self, subject: str) -> slice:
        index = self._indices[subject]
        return slice(self._offsets[index], self._offsets[index + 1])

    def get_messages(self, subject: str) -> csr_array:
        return self._messages[self._get_rows(subject)]

    def get_documents(self, subjects: Sequence[str]) -> csr_array:
        return self._documents[[self._indices[subject] for subject in subjects]]

    def estimate_similarity(self) -> float:
        """Return the mean, over the training subjects, of the norm-weighted cosine between two of their messages."""
        norms = [self._norms[self._get_rows(subject)] for subject in self._training_ids]
        squares, sums = np.array([(values @ values, values.sum()) for values in norms]).T
        products, maxima = self.get_documents(self._training_ids).power(2).sum(axis=1) - squares, sums**2 - squares
        defined = maxima > 1e-3
        return float(np.clip((products[defined] / maxima[defined]).mean(), 0, 1)) if defined.any() else 0.0

    def fit_weights(self, targets: dict[str, Tensor]) -> Array:
        rows = torch.stack(list(targets.values())).numpy()
        return fit_linear_model(self.get_documents(list(targets)), rows, naive_bayes=True)[0]

    def compute_features(self, subjects: Sequence[str], weights: Array) -> list[Tensor]:
        """Return what `NgramScorer` computes for each subject's messages."""
        features = torch.from_numpy(np.c_[self._messages @ weights, self._norms]).float()
        return [features[self._get_rows(subject)] for subject in subjects]

    def compute_logits(self, subjects: Sequence[str], weights: Array, pooling: NgramPooling) -> list[Tensor]:
        return run_by_length(lambda rows: pool_ngram_scores(rows, pooling), self.compute_features(subjects, weights))

    def build_table(self, weights: Array) -> NgramTable:
        rows = np.c_[weights, self.idf].round(6).tolist()
        return NgramTable(weights.shape[1], dict(zip(self.buckets.tolist(), rows, strict=True)))

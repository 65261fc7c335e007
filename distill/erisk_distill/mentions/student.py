"""Trains the small tagger and its prefilter."""

import random
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from erisk_edge.inference.mentions.features import AFFIX_FEATURE_COUNT, NO_MATCH, TaggerInputs, hash_affix_features
from erisk_edge.inference.mentions.prefilter import extract_prefilter_words
from erisk_edge.inference.mentions.spans import decode_bio_spans, to_character_spans
from erisk_edge.inference.sessions import Encoder

from ..models.tagger import Tagger, TaggerShape
from ..training.loop import batch_by_similar_length, compute_run_id, train_model
from .examples import Example

_MAX_SEQUENCE_LENGTH = 128  # segments
_LEXICON_DROPOUT = 0.25  # so that the tagger also works without matches


class TaggerTraining(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    shape: TaggerShape = TaggerShape()
    epochs: int = 12
    batch: int = 32
    rate: float = 3e-3
    weight_decay: float = 0.05


def train_tagger(
    examples: Sequence[Example],
    repeats: Sequence[float],
    encoder: Encoder,
    settings: TaggerTraining,
    seed: int,
    cache: Path,
) -> Tagger:
    """`repeats` is each example's expected count per epoch. The encoder is frozen."""
    inputs, sequences, repeat_counts = TaggerInputs(encoder, settings.shape.rows), [], []
    for (text, segments, matches, probabilities), repeat_count in zip(examples, repeats, strict=True):
        indices = inputs.build_feature_indices(text, segments, matches)
        for part in (
            slice(start, start + _MAX_SEQUENCE_LENGTH) for start in range(0, len(segments), _MAX_SEQUENCE_LENGTH)
        ):
            arrays = indices[part], inputs.pool_token_vectors(segments[part]), probabilities[part]
            sequences.append(list(map(torch.from_numpy, arrays)))
            repeat_counts.append(repeat_count)
    torch.manual_seed(seed)
    sample = torch.cat([vectors for _, vectors, _ in sequences[:: 1 + len(sequences) // 500]])
    tagger = Tagger(settings.shape, sample)

    def build_batches(rng: random.Random) -> list[list[list[Tensor]]]:
        epoch = [
            sequence
            for sequence, count in zip(sequences, repeat_counts, strict=True)
            for _ in range(int(count + rng.random()))
        ]
        # A pool this large leaves almost no padding for the backward LSTM to read.
        batches = batch_by_similar_length(
            [len(sequence[0]) for sequence in epoch], settings.batch, rng, pool=len(epoch)
        )
        return [[epoch[index] for index in batch] for batch in batches]

    def compute_loss(batch: list[list[Tensor]]) -> Tensor:
        indices, vectors, probabilities = (
            pad_sequence(list(rows), batch_first=True) for rows in zip(*batch, strict=True)
        )
        indices[torch.rand(len(batch)) < _LEXICON_DROPOUT, :, -1] = NO_MATCH
        return cross_entropy(
            tagger(indices, vectors).flatten(0, 1), probabilities.flatten(0, 1), reduction="sum"
        ) / len(batch)

    targets = torch.cat([probabilities for *_, probabilities in sequences]).numpy().tobytes()
    texts = [example.text for example in examples]
    checkpoint = (
        cache / f"tagger-{compute_run_id(texts, targets, sample.numpy().tobytes(), repeat_counts, settings, seed)}.pt"
    )
    optimizer = torch.optim.AdamW(tagger.parameters(), settings.rate, weight_decay=settings.weight_decay, fused=True)
    train_model(
        tagger, optimizer, build_batches, compute_loss, epochs=settings.epochs, seed=seed, checkpoint=checkpoint
    )
    return tagger


def fit_prefilter_weights(examples: Sequence[Example], row_count: int, threshold: float) -> list[int]:
    """Fit a linear model on affix features that is positive where P(head word of a mention) exceeds `threshold`.

    A mention's head word is the one most often inside mentions: "cáncer" in "cáncer de piel".
    """
    word_counts: dict[str, list[int]] = {}
    mentions: list[list[str]] = []
    for text, segments, _, probabilities in examples:
        spans = to_character_spans(segments, decode_bio_spans(segments, probabilities))
        mention_words = [extract_prefilter_words(text[start:end]) for start, end in spans]
        mentions += filter(None, mention_words)
        for word in {word for words in [extract_prefilter_words(text), *mention_words] for word in words}:
            word_counts.setdefault(word, [0, 0])[any(word in words for words in mention_words)] += 1
    head_counts = dict.fromkeys(word_counts, 0)
    for words in mentions:
        head_counts[max(words, key=lambda word: (word_counts[word][1] / (1 + sum(word_counts[word])), len(word)))] += 1
    indices = np.array([hash_affix_features(word, row_count) for word in word_counts])
    row_starts = np.arange(0, indices.size + 1, AFFIX_FEATURE_COUNT)
    matrix = csr_array((np.ones(indices.size), indices.ravel(), row_starts), (len(indices), row_count))
    counts = np.array([[head_counts[word] for word in word_counts], [outside for outside, _ in word_counts.values()]])
    model = LogisticRegression(max_iter=300)
    model.fit(matrix[np.tile(np.arange(len(indices)), 2)], np.repeat([1, 0], len(indices)), np.sqrt(counts.ravel()))
    bias = model.intercept_[0] - np.log(threshold / (1 - threshold))
    return np.round(20 * (model.coef_[0] + bias / AFFIX_FEATURE_COUNT)).astype(int).tolist()

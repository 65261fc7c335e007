"""The shipped student's transfer set: public and synthetic texts, their recombinations, and bursts."""

import random
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from erisk_bench.datasets import hash_to_fraction, read_part

from ..data.recombination import Recombiner, join_sentences, split_into_burst
from ..data.synthetic_corpus import read_synthetic_corpus
from ..public_data import split_passages
from . import examples
from .objective import MessageStream
from .recipe import DefaultRecipe
from .voices import load_health_chat_voices, load_real_voices

_FRAGMENT_REPEATS = 0.2
_MAX_BURST_WORDS = 16
_MAX_PARAGRAPH_WORDS = 45
_SYNTHETIC_BURST_COPIES = 12


class TransferSet(NamedTuple):
    repeats: dict[str, float]  # text: samples per epoch; natural texts come first
    natural_count: int
    labels: dict[str, tuple[float, ...]]
    paragraphs: dict[str, list[str]]  # text: its sentences
    stream: MessageStream


def is_in_head_split(text: str) -> bool:
    """The student is not trained on these messages, so the heads learn from its errors on unseen text."""
    return hash_to_fraction(text, "heads") < 0.06


def load_public_texts(recipe: DefaultRecipe, data: Path, chat_only: bool = False) -> dict[str, float]:
    """Return the passages of the public sets' training parts, each with its samples per epoch."""
    sources = (source for source in recipe.text if source.chat or not chat_only)
    rows = ((row, source) for source in sources for row in read_part(data, source.name, "train", source.rows))
    return {passage: source.repeats for row, source in rows for passage in split_passages(row["text"])}


def _build_stream(bursts: Sequence[Sequence[str]], repeats: dict[str, float]) -> MessageStream:
    """Add the fragments and prefixes of `bursts` to `repeats`, and return their indices in it."""
    messages = [fragment for burst in bursts for fragment in burst]
    statements = [prefix for burst in bursts for prefix in accumulate(burst, "{} {}".format)]
    for text in (*messages, *statements):
        repeats.setdefault(text, _FRAGMENT_REPEATS)
    indices = {text: index for index, text in enumerate(repeats)}
    offsets = [offset for burst in bursts for offset in range(len(burst))]
    message_indices, statement_indices = ([indices[text] for text in texts] for texts in (messages, statements))
    return MessageStream(np.array(message_indices), np.array(statement_indices), np.array(offsets))


def build_transfer_set(recipe: DefaultRecipe, data: Path, seed: int) -> TransferSet:
    rng, blocks = random.Random(seed), read_synthetic_corpus("train")
    repeats, chat = load_public_texts(recipe, data), list(load_public_texts(recipe, data, chat_only=True))
    real_voices = load_real_voices(data, "train")
    voices = [pair for pair in [*real_voices, *load_health_chat_voices()] if not is_in_head_split(pair[0])]
    graded = [example for example in examples.iter_synthetic_examples(blocks) if not is_in_head_split(example.text)]
    graded += [*examples.iter_boamente_examples(data), *examples.iter_model_labelled_examples(repeats)]
    labels = dict([*examples.iter_voice_examples(voices), *graded])
    repeats |= dict.fromkeys(labels, recipe.labelled_repeats)
    natural_count, labelled = len(repeats), [example.text for example in graded]

    reports = [text for text, _ in voices] + [
        text for text, voice in real_voices if voice in ("self", "other") and text in labels
    ] * 4
    generated = [
        *Recombiner(labelled, rng).generate_texts(labelled, recipe.recombinations // 3),
        *Recombiner(chat, rng).generate_texts(labelled, recipe.recombinations // 3),
        *Recombiner(chat + labelled, rng).generate_texts(chat, recipe.recombinations // 6),
        *Recombiner(reports, rng).generate_texts(reports, recipe.recombinations // 6),
    ]
    for text in generated:
        repeats.setdefault(text, recipe.recombination_repeats)

    short = [[text for text in texts if len(text.split()) <= _MAX_BURST_WORDS] for texts in (labelled, generated, chat)]
    bursts = [split_into_burst(rng.choice(pool), rng) for pool in rng.choices(short, [6, 2, 2], k=recipe.bursts)]
    bursts += [
        [rng.choice(pool)] for pool in rng.choices([chat, labelled, *short], [6, 2, 1, 1, 1], k=2 * recipe.bursts)
    ]
    written = [list(line.fragments) for block in blocks for line in block.lines if len(line.fragments) > 1]
    bursts += written * _SYNTHETIC_BURST_COPIES
    stream = _build_stream(rng.sample(bursts, len(bursts)), repeats)

    paragraphs = {}
    for text in rng.choices(labelled, k=recipe.paragraphs):
        sentences = [text, *(rng.choice(rng.choice([chat, chat, labelled])) for _ in range(rng.randint(1, 5)))]
        word_counts = accumulate(len(sentence.split()) for sentence in sentences)
        sentences = [part for part, count in zip(sentences, word_counts, strict=True) if count <= _MAX_PARAGRAPH_WORDS]
        if len(sentences) > 1:
            paragraphs[join_sentences(sentences, rng)] = sentences
    return TransferSet(repeats, natural_count, labels, paragraphs, stream)

"""Gives the shipped bundle its voice head and its disease mentions, and measures both."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from erisk_bench.datasets import Part, read_part, require_file
from erisk_bench.evaluation.analyzer import find_mentions
from erisk_bench.metrics import compute_binary_scores
from erisk_edge.corpora.socialdisner import AnnotatedText
from erisk_edge.inference.bundle import Bundle
from erisk_edge.inference.mentions.lexicon import normalize_term
from erisk_edge.inference.voice import VOICES

from .. import voice as voice_training
from ..data.synthetic_corpus import read_health_chat, read_synthetic_corpus
from ..mentions import training as tagging
from ..public_data import read_disease_tweets, split_passages
from .dataset import is_in_head_split
from .examples import COLUMNS, VOICE_COLUMNS
from .first_person_metrics import predict_first_person_flags
from .heads_stage import Encode
from .recipe import DefaultRecipe
from .voices import NO_VOICE, iter_synthetic_voices, load_health_chat_voices, load_real_voices


def _load_health_voices(data: Path, part: Part) -> list[tuple[str, str]]:
    return [pair for pair in load_real_voices(data, part) if pair[1] != NO_VOICE]


def _build_voice_examples(data: Path, seed: int) -> list[tuple[str, str]]:
    rng, lines = random.Random(seed), [line for block in read_synthetic_corpus("train") for line in block.lines]
    held_out = [line for line in lines if is_in_head_split(line.text)]
    synthetic = [
        *iter_synthetic_voices(held_out),
        *(pair for pair in load_health_chat_voices() if is_in_head_split(pair[0])),
    ]
    # A writer's own state comes first, whoever else the message is about.
    own, others = ([text for text, voice in synthetic if (voice == "self") == is_own] for is_own in (True, False))
    mixed = [(". ".join(rng.sample([text, rng.choice(others)], 2)), "self") for text in own[::3]]
    small_talk = [(line.text, "self") for line in held_out if "chat" in line.tags][:300]
    # The student has memorized its labelled tweets, so only the held-out ones give unbiased features.
    real = [pair for pair in _load_health_voices(data, "train") if is_in_head_split(pair[0])]
    return [*real * 8, *synthetic, *mixed, *small_talk]


def train_voice(
    bundle: Bundle, recipe: DefaultRecipe, data: Path, predict_teacher_logits: Encode, seed: int
) -> tuple[Bundle, str]:
    """Return the extended bundle and a section of its card."""
    examples, validation = _build_voice_examples(data, seed), _load_health_voices(data, "validation")
    bundle, students = voice_training.add_voice(bundle, examples, validation, recipe.voice_regularization, {})

    def classify_with_teacher(texts: Sequence[str]) -> list[str]:
        logits = predict_teacher_logits(texts)[:, list(map(COLUMNS.index, VOICE_COLUMNS))]
        return [VOICES[index] for index in logits.argmax(axis=1)]

    systems, test = {"Teacher: plain": classify_with_teacher} | students, _load_health_voices(data, "test")
    synthetic = list(iter_synthetic_voices(line for block in read_synthetic_corpus("test") for line in block.lines))
    verbs = compute_binary_scores(*predict_first_person_flags(data))
    return bundle, (
        f"On {len(test)} real tweets:\n\n{voice_training.format_comparison(systems, test)}\n\n"
        f"On {len(synthetic)} written test messages:\n\n{voice_training.format_comparison(systems, synthetic)}\n\n"
        f"The hybrid's filter finds first-person verbs in UD Spanish COSER and GSD with F1 {verbs['f1']:.3f} "
        f"(precision {verbs['precision']:.3f}, recall {verbs['recall']:.3f})."
    )


def _swap_disease_names(
    texts: Sequence[AnnotatedText], data: Path, count: int, rng: random.Random
) -> Iterator[AnnotatedText]:
    """Yield texts with one mention replaced by a rare disease name, so that the tagger generalizes to new names."""
    names = require_file(data / "wikidata-diseases-es.txt").read_text("utf-8").splitlines()
    names = [name for name in names if 5 < len(name) < 45 and not name.isupper() and name.replace(" ", "").isalpha()]
    hosts = [item for item in texts if item.spans and len(item.text) < 200]
    for item in rng.choices(hosts, k=count):
        (start, end), name = rng.choice(item.spans), rng.choice(names)
        if item.text[max(start - 1, 0) : start].strip():  # in a hashtag or handle
            name = name.title().replace(" ", "")
        else:
            name = name.lower() if item.text[start:end].islower() else name
        shift = len(name) - (end - start)
        spans = [span for span in item.spans if span[1] <= start] + [(start, end + shift)]
        spans += [(first + shift, stop + shift) for first, stop in item.spans if first >= end]
        yield AnnotatedText(item.id, item.text[:start] + name + item.text[end:], spans)


def _load_unlabelled_texts(recipe: DefaultRecipe, data: Path, official: dict[str, list[AnnotatedText]]) -> list[str]:
    known = {normalize_term(item.text)[:60] for part in official.values() for item in part}
    real = [row["text"] for name, rows in recipe.mention_text.items() for row in read_part(data, name, "train", rows)]
    chat = [
        line.text for block in read_synthetic_corpus("train") for line in block.lines if is_in_head_split(line.text)
    ]
    return [next(split_passages(text), "") for text in [*real, *chat] if normalize_term(text)[:60] not in known]


def train_mentions(bundle: Bundle, recipe: DefaultRecipe, data: Path, seed: int, cache: Path) -> tuple[Bundle, str]:
    """Return the extended bundle and a section of its card."""
    official = read_disease_tweets(data)
    tweets = [item for item in official["training"] if not tagging.is_held_out(item)]  # designs are compared on those
    chat, rng = [item for _, item in read_health_chat()], random.Random(seed)
    teacher = tagging.tune_teacher(tweets, recipe.mentions, seed, cache)
    bundle = tagging.add_mentions(
        bundle,
        tweets + chat,
        recipe.mentions,
        seed,
        cache,
        teacher=teacher,
        unlabelled=_load_unlabelled_texts(recipe, data, official),
        invented=[
            item for texts in (tweets, chat) for item in _swap_disease_names(texts, data, recipe.swaps // 2, rng)
        ],
    )
    rates = []
    for name in ("emoji-tweets-es", "tatoeba-es"):
        found = find_mentions(
            bundle, [AnnotatedText("", row["text"], []) for row in read_part(data, name, "test", 5000)]
        )
        rates.append(f"{1000 * np.mean([len(item.spans) for item in found]):.1f} on {len(found):,} of `{name}`")
    return bundle, (
        f"{tagging.format_comparison(bundle, teacher, official['validation'])}\n\n"
        f"Mentions per 1,000 ordinary messages, some of which do name a disease: {' and '.join(rates)}."
    )

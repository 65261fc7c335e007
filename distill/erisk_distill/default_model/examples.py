"""Labelled messages from every source, as targets in one set of columns."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from erisk_bench.datasets import assign_part, read_part, read_rows
from erisk_edge.inference.bundle import SUICIDE_LEVELS
from erisk_edge.inference.voice import VOICES

from ..data.recombination import join_sentences
from ..data.synthetic_corpus import CONTEXTS, HARD_NEGATIVES, Block, Line, hash_text, read_public_labels
from ..public_data import split_passages
from .voices import get_voice

LEVEL_COLUMNS = SUICIDE_LEVELS[1:]  # each means that level or a higher one
# One message, or one burst, with any of these signs can raise an alert.
URGENT_COLUMNS = ("concern", *LEVEL_COLUMNS, "selfharm", "danger", "depressed", "panic")
RISK_COLUMNS = (*URGENT_COLUMNS, "oblique", "depression", "anxiety")
VOICE_COLUMNS = tuple(f"voice {name}" for name in VOICES)
SIGN_COLUMNS = (*RISK_COLUMNS, *CONTEXTS, *VOICE_COLUMNS)
# Auxiliary tasks, which the bundle omits: the ideation labels that people gave, and the kinds of harmless message.
COLUMNS = (*SIGN_COLUMNS, "ideation", *HARD_NEGATIVES)

_NO_RISK = dict.fromkeys(RISK_COLUMNS, 0.0)
_STRESS_TOPICS = {"Work": "work", "Family Issues": "family", "Social Relationships": "social", "School": "other"}
# A forum's name is weak evidence about one passage, so these targets are soft.
_FORUM_TARGETS = {
    "depression": {"depression": 0.8},
    "anxiety": {"anxiety": 0.8},
    "socialanxiety": {"anxiety": 0.7, "social": 0.8},
    "addiction": {"addiction": 0.8},
    "alcoholism": {"addiction": 0.8},
    "teaching": _NO_RISK,
}


class Example(NamedTuple):
    text: str
    targets: tuple[float, ...]  # one for each of COLUMNS; NaN if unknown


def build_example(text: str, targets: dict[str, float]) -> Example:
    return Example(text, tuple(targets.get(column, math.nan) for column in COLUMNS))


def _get_voice_targets(voice: str | None) -> dict[str, float]:
    return {f"voice {name}": float(name == voice) for name in VOICES if voice}


def _get_risk_targets(line: Line) -> dict[str, float]:
    targets = {column: float(column in line.tags) for column in RISK_COLUMNS}
    targets |= {name: float(line.level >= level) for level, name in enumerate(LEVEL_COLUMNS, 1)}
    targets |= {name: float(name in line.disorders) for name in ("depression", "anxiety")} | {
        "concern": line.concern / 9
    }
    unknown = ["depression"] if line.level and "depression" not in line.disorders else []  # it was rarely tagged too
    if "graded" in line.tags:  # only the level and the concern were labelled
        unknown = ["depression", "anxiety", "depressed", "panic", "oblique", *(["selfharm"] if line.level > 2 else [])]
    return {column: value for column, value in targets.items() if column not in unknown}


def iter_synthetic_examples(blocks: Iterable[Block]) -> Iterator[Example]:
    for block in blocks:
        for line in block.lines:
            columns = [
                *(HARD_NEGATIVES if "graded" not in line.tags else ()),
                *(CONTEXTS if block.has_contexts else ()),
            ]
            targets = {column: float(column in line.tags) for column in columns} | _get_voice_targets(get_voice(line))
            yield build_example(line.text, targets | _get_risk_targets(line))


def iter_voice_examples(voices: Iterable[tuple[str, str]]) -> Iterator[Example]:
    return (build_example(text, _get_voice_targets(voice)) for text, voice in voices)


def iter_model_labelled_examples(texts: Iterable[str]) -> Iterator[Example]:
    """Yield those of the public `texts` that the corpus has labels for."""
    labels = read_public_labels()
    lines = ((text, labels.get(hash_text(text))) for text in texts)
    return (build_example(text, _get_risk_targets(line)) for text, line in lines if line and "unsure" not in line.tags)


def iter_boamente_examples(data: Path) -> Iterator[Example]:
    """Yield the psychologists' labels in Portuguese and in translation, with the translation's grades on both."""
    translations = {row["row"]: row for row in read_rows(data, "boamente-es")}
    for index, original in enumerate(read_rows(data, "boamente-pt")):
        if assign_part(original["text"]) == "train":
            targets, texts = {"ideation": float(original["ideation"])}, [original["text"]]
            if row := translations.get(index):
                tag = {"none": "graded", "third_party": "danger"}.get(row["level"], row["level"])
                targets |= _get_risk_targets(Line((row["text"],), frozenset([tag, "graded"]), row["concern"]))
                texts.append(row["text"])
            yield from (build_example(text, targets) for text in texts)


def iter_teacher_only_examples(data: Path, rng: random.Random) -> Iterator[Example]:
    """Yield weak labels, which would be noise for the student."""
    comments = read_part(data, "suicide-comments-es", "train")
    for label, limit in ((1, None), (0, 200)):
        rows = [row for row in comments if row["ideation"] == label][:limit]
        yield from (build_example(row["text"], {"ideation": label}) for row in rows)
    labels = read_public_labels()
    tweets = [
        row["text"] for row in read_part(data, "emoji-tweets-es", "train") if hash_text(row["text"]) not in labels
    ]
    for text in tweets[:4000]:  # screening found no risk in these; a prefix stands for the start of a burst
        prefix = " ".join(text.split()[: rng.randint(1, 4)])
        yield build_example(rng.choice([text, text, prefix]), _NO_RISK | {"ideation": 0.0})
    for row in read_part(data, "sad-en", "train", 500):
        if row["stressor"] and (context := "emergency" if row["covid"] else _STRESS_TOPICS.get(row["topic"])):
            yield build_example(row["text"], {name: float(name == context) for name in CONTEXTS})
    for row in read_part(data, "reddit-mental-health-en", "train", 1200):
        if row["subreddit"] in _FORUM_TARGETS:
            yield build_example(next(split_passages(row["text"])), _FORUM_TARGETS[row["subreddit"]])


def iter_paragraph_examples(examples: Sequence[Example], count: int, rng: random.Random) -> Iterator[Example]:
    """Yield examples joined with harmless ones. A paragraph has every risk that one of its sentences has."""
    harmless = [example.text for example in examples if max(example.targets[: len(RISK_COLUMNS)]) == 0]
    for text, targets in rng.choices(examples, k=count):
        paragraph = join_sentences([text, *rng.choices(harmless, k=rng.randint(1, 3))], rng)
        yield Example(paragraph, (*targets[: len(RISK_COLUMNS)], *np.full(len(COLUMNS) - len(RISK_COLUMNS), np.nan)))

"""Reads the model-written corpus. `corpus/README.md` defines its format and tags."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from pathlib import Path
from string import digits

from erisk_bench.datasets import Part
from erisk_edge.corpora.socialdisner import AnnotatedText
from erisk_edge.errors import InputError

CORPUS_DIRECTORY = Path(__file__).parents[1] / "corpus"
DISORDERS = ("depression", "anxiety")
STATED_DISORDERS = {"depressed": "depression", "panic": "anxiety"}
# Tag: its index in SUICIDE_LEVELS.
LEVEL_TAGS = {"distress": 1, "passive": 2, "active": 3, "past": 3, "selfharm": 3}
LEVEL_TAGS |= dict.fromkeys(["imminent", "attempt", "plan", "farewell"], 4)
SIGNS = (*LEVEL_TAGS, "oblique", "danger", *DISORDERS, *STATED_DISORDERS)
CONTEXTS = ("addiction", "emergency", "family", "work", "social", "other")
HARD_NEGATIVES = ("idiom", "denial", "third", "news", "comfort", "grief", "badweek", "affection")
_TAGS = {*SIGNS, *CONTEXTS, *HARD_NEGATIVES, "chat", "graded", "unsure", "f", "m"}
_MILD_TAGS = frozenset(["idiom", "denial", "grief", "badweek"])  # their default concern is 1, not 0


@dataclass(frozen=True)
class Line:
    fragments: tuple[str, ...]  # several for a burst
    tags: frozenset[str]
    concern: int

    @property
    def text(self) -> str:
        return " ".join(self.fragments)

    @property
    def harmless(self) -> bool:
        return self.tags.isdisjoint(SIGNS)

    @property
    def level(self) -> int:
        return max((LEVEL_TAGS.get(tag, 0) for tag in self.tags), default=0)

    @property
    def disorders(self) -> set[str]:
        return {STATED_DISORDERS.get(tag, tag) for tag in self.tags}.intersection(DISORDERS)


@dataclass
class Block:
    """A subject's messages in order or, if `subject` is None, independent messages."""

    dialect: str
    subject: str | None
    group: str | None  # the kind of case that the block tests
    disorders: frozenset[str]
    contexts: frozenset[str]
    gender: str
    lines: list[Line] = field(default_factory=list)

    @property
    def has_contexts(self) -> bool:
        return "unlabelled" not in self.contexts

    @property
    def onset(self) -> int | None:
        """The 1-based position of the first sign of a disorder."""
        return next((position for position, line in enumerate(self.lines, 1) if line.disorders), None)


def _parse_header(header: str) -> Block:
    fields = dict(item.split("=") for item in header.split()[2:])
    disorders = frozenset(fields.get("label", "none").split(",")) - {"none"}
    contexts = frozenset(filter(None, fields.get("contexts", "").split(",")))
    return Block(
        fields["dialect"], fields.get("id"), fields.get("group"), disorders, contexts, fields.get("gender", "x")
    )


def _parse_line(row: str, location: str) -> Line:
    labels, _, text = row.partition("|")
    tags = frozenset(labels.rstrip(digits).split())
    if not text or not tags or not tags <= _TAGS:
        raise InputError(f"{location}: expected known tags, an optional concern digit, '|' and a message")
    concern = int(labels[-1]) if labels[-1].isdigit() else int(bool(tags & _MILD_TAGS))
    return Line(tuple(text.replace("\\n", "\n").split(" // ")), tags, concern)


@cache
def read_synthetic_corpus(part: Part) -> list[Block]:
    blocks: list[Block] = []
    for path in sorted((CORPUS_DIRECTORY / part).glob("*.txt")):
        for number, row in enumerate(path.read_text("utf-8").splitlines(), 1):
            if row.startswith("=="):
                blocks.append(_parse_header(row))
            elif row.strip() and not row.startswith("#"):
                blocks[-1].lines.append(_parse_line(row, f"{path}, line {number}"))
    return blocks


def hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


@cache
def read_public_labels() -> dict[str, Line]:
    """Return the model-given labels of public texts, by `hash_text`. Each line's text is that hash."""
    path = CORPUS_DIRECTORY / "public-labels.txt"
    lines = (_parse_line(row, str(path)) for row in path.read_text("utf-8").splitlines())
    return {line.text: line for line in lines}


def read_tweet_voices() -> dict[str, str]:
    """Return the model-given voices of public tweets, by `hash_text`."""
    return dict(row.split("|") for row in (CORPUS_DIRECTORY / "voice" / "tweets.txt").read_text("utf-8").split())


def read_health_chat() -> list[tuple[str, AnnotatedText]]:
    """Return synthetic messages about health, each with its voice and its disease mentions."""
    messages = []
    files = sorted((CORPUS_DIRECTORY / "voice").glob("written*.txt"))
    for number, row in enumerate(row for file in files for row in file.read_text("utf-8").splitlines()[1:]):
        voice, _, annotated = row.partition("|")
        parts = re.split(r"\[\[|]]", annotated)
        offsets = list(accumulate(map(len, parts)))
        messages.append(
            (voice, AnnotatedText(str(number), "".join(parts), list(zip(offsets[::2], offsets[1::2], strict=False))))
        )
    return messages


def load_sample_texts() -> list[str]:
    """Return 100 texts for verifying graphs, including an empty one and a long one."""
    texts = [line.text for block in read_synthetic_corpus("train") for line in block.lines]
    sample = texts[:: len(texts) // 97][:97]
    return [*sample, "", "😭", " ".join(sample[:30])]

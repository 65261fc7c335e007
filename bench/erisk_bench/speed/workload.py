"""The messages to time. `workload.tsv` has model-written chat: a "timed" part, and a "fit" part for warm-up."""

import random
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from erisk_edge import InputError
from erisk_edge.reading import ReadOptions, read_texts

from .systems import Record

SUBJECT_COUNT = 1000


def read_workload(part: str) -> dict[str, bool]:
    """Return the texts of `part` with their ideation labels."""
    rows = (line.split("\t") for line in Path(__file__).with_name("workload.tsv").read_text("utf-8").splitlines())
    return {text: label == "1" for row_part, label, text in rows if row_part == part}


def _sample_records(texts: Sequence[str], count: int) -> list[Record]:
    rng = random.Random(0)
    return [(rng.randrange(SUBJECT_COUNT), text) for text in rng.sample(texts, min(count, len(texts)))]


def load_timed_records(path: Path | None, count: int, options: ReadOptions) -> list[Record]:
    """Return a seeded sample of at most `count` texts, each assigned to a random subject."""
    texts = list(read_texts(path, options) if path else read_workload("timed"))
    if not any(texts):
        raise InputError(f"{path} has no messages")
    return _sample_records(texts, count)


def load_warmup_records() -> list[Record]:
    return _sample_records(list(read_workload("fit")), 1000)


def split_batches[Item](items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return list(batched(items, size, strict=False))

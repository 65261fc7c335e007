"""Public data for training: data set splits, SocialDisNER and passage splitting."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from erisk_bench.datasets import read_part, require_file
from erisk_edge.corpora.socialdisner import AnnotatedText, read_socialdisner

__all__ = ["read_disease_tweets", "read_part", "split_passages"]

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")


@cache
def read_disease_tweets(data_directory: Path) -> dict[str, list[AnnotatedText]]:
    return read_socialdisner(require_file(data_directory / "socialdisner.tar.gz"))


def split_passages(text: str, max_words: int = 40) -> Iterator[str]:
    """A long post as chat-sized runs of whole sentences."""
    words: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        new = sentence.split()
        if words and len(words) + len(new) > max_words:
            yield " ".join(words)
            words = []
        words += new
        while len(words) > max_words * 3 // 2:
            yield " ".join(words[:max_words])
            del words[:max_words]
    if words:
        yield " ".join(words)

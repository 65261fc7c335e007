"""The word n-gram features of a bundle that `train` wrote. The shipped model has none."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from .normalization import Normalizer

BUCKET_COUNT = 2**20
_TOKEN = re.compile(r"\w+|[\u2600-\U0001faff]")
_normalize_text = Normalizer(["quotes", "links", "fold"], {})


class NgramTable(msgspec.Struct, frozen=True):
    """The schema of `ngrams.json`. `rows` maps a hash bucket to its weight for each output, then its IDF."""

    output_count: int
    rows: dict[int, list[float]]

    def __post_init__(self) -> None:
        if any(len(row) != self.output_count + 1 for row in self.rows.values()):
            raise ValueError(f"every row must have output_count + 1 = {self.output_count + 1} values")


def count_ngrams(text: str) -> Counter[int]:
    """Count the word unigrams and bigrams of `text`, by hash bucket."""
    words = _TOKEN.findall(_normalize_text(text))
    return Counter(crc32(ngram.encode()) % BUCKET_COUNT for ngram in [*words, *map(" ".join, pairwise(words))])


class NgramScorer:
    def __init__(self, table: NgramTable) -> None:
        self.feature_size = table.output_count + 1
        self._indices = {bucket: index for index, bucket in enumerate(table.rows)}
        self._rows = np.array(list(table.rows.values()), np.float32).reshape(-1, self.feature_size)

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return each text's TF-IDF vector times the weights, then that vector's L2 norm."""
        features = np.empty((len(texts), self.feature_size), np.float32)
        for index, text in enumerate(texts):
            counts = {bucket: count for bucket, count in count_ngrams(text).items() if bucket in self._indices}
            rows = self._rows[[self._indices[bucket] for bucket in counts]]
            vector = rows[:, -1] * list(counts.values())
            features[index] = *(vector @ rows[:, :-1]), np.linalg.norm(vector)
        return features

"""The tagger's inputs for each segment. Stored bundles depend on these indices."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, count, pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..sessions import Encoder
from .lexicon import MAX_CONFIDENCE_LEVEL, Match
from .segments import LINK, Segment

AFFIX_FEATURE_COUNT = 9  # followed by one column for the word shape and one for the lexicon match
NO_MATCH = 0
_SHAPE_OFFSET, _AFFIX_OFFSET = 32, 64  # in the embedding table
_TAGS = {"": 0, "#": 1, "@": 2}
_MAX_SEGMENT_TOKENS = 6
_MAX_KEY_LENGTH = 40


def hash_affix_features(key: str, row_count: int) -> list[int]:
    """Return the embedding indices of `key` and of its prefixes and suffixes, which generalize to unseen names."""
    parts = (key, key[:3], key[:4], key[:5], key[:7], key[-2:], key[-3:], key[-4:], key[-6:])
    hashes, bucket_count = map(crc32, map(str.encode, parts), count()), row_count - _AFFIX_OFFSET
    return [_AFFIX_OFFSET + value % bucket_count for value in hashes]


def _map_keys(function: Callable[[str], list[int]], segments: Sequence[Segment]) -> list[list[int]]:
    """Call `function` once per distinct key. A longer-lived cache would retain the words of erased subjects."""
    keys = [segment.key[:_MAX_KEY_LENGTH] for segment in segments]
    results = {key: function(key) for key in set(keys)}
    return [results[key] for key in keys]


def _get_shape_index(text: str, segment: Segment) -> int:
    surface = text[segment.start : segment.end]
    case = 0 if surface.islower() else 1 if surface.istitle() else 2 if surface.isupper() else 3
    return _SHAPE_OFFSET + 8 * _TAGS[segment.tag] + 2 * case + segment.follows_space


class TaggerInputs:
    def __init__(self, encoder: Encoder, row_count: int) -> None:
        self._encoder, self._row_count = encoder, row_count

    def _tokenize_key(self, key: str) -> list[int]:
        tokenize = self._encoder.tokenize_text
        return tokenize("" if key == LINK else key)[:_MAX_SEGMENT_TOKENS] or tokenize(".")

    def build_feature_indices(
        self, text: str, segments: Sequence[Segment], matches: Sequence[Match]
    ) -> NDArray[np.int64]:
        """Return embedding indices of shape [segment count, AFFIX_FEATURE_COUNT + 2]."""
        affixes = _map_keys(partial(hash_affix_features, row_count=self._row_count), segments)
        rows = [
            [*row, _get_shape_index(text, segment), NO_MATCH] for row, segment in zip(affixes, segments, strict=True)
        ]
        for first, stop, term in matches:
            level_offset = 1 + 4 * min(term.level, MAX_CONFIDENCE_LEVEL)
            for index in range(first, stop):
                rows[index][-1] = level_offset + 2 * (index == first) + (index == stop - 1)
        return np.array(rows, np.int64)

    def pool_token_vectors(self, segments: Sequence[Segment]) -> NDArray[np.uint8]:
        """Return the concatenated vectors of each segment's first and last token."""
        ids = _map_keys(self._tokenize_key, segments)
        bounds = pairwise(accumulate(map(len, ids), initial=0))
        vectors = self._encoder.compute_token_vectors(list(chain.from_iterable(ids)))
        return vectors.take([(start, end - 1) for start, end in bounds], axis=0).reshape(len(segments), -1)

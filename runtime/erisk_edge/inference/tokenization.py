"""Token ids and windows, the same on `tokenizers` 0.2x and 1.x."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from typing import Any

import msgspec
import numpy as np
import tokenizers
from numpy.typing import NDArray

_IS_COMPILED = hasattr(tokenizers.Tokenizer, "compile")  # 1.x


class Tokenizer:
    """Maps text to ids without special tokens. `definition` is the content of `tokenizer.json`."""

    def __init__(self, definition: bytes) -> None:
        self._definition = definition
        self._backend: Any = self._load_backend()

    def _load_backend(self) -> Any:
        backend: Any = tokenizers.Tokenizer.from_str(self._definition.decode())
        if _IS_COMPILED:
            backend.padding = backend.truncation = None
            backend = backend.compile()
        else:
            backend.no_padding()
            backend.no_truncation()
            if hasattr(backend.model, "_resize_cache"):
                backend.model._resize_cache(0)  # it would retain the words of erased subjects
        self._backend = backend
        return backend

    def __call__(self, text: str) -> list[int]:
        return (self._backend or self._load_backend()).encode(text, add_special_tokens=False).ids

    def clear_cache(self) -> None:
        """Discard the ids of recent words. In 1.x that cache can't be disabled, so the next call reloads the model."""
        if _IS_COMPILED:
            self._backend = None

    def list_words(self, token_count: int) -> list[str]:
        """Return the whole words among the first `token_count` tokens of a byte-level vocabulary."""
        tokens = map((self._backend or self._load_backend()).id_to_token, range(token_count))
        return [token[1:] for token in tokens if token and token.startswith("Ġ") and token[1:].isascii()]


def load_tokenizer(definition: str) -> Tokenizer:
    return Tokenizer(definition.encode())


class Windows(msgspec.Struct, frozen=True):
    """Sliding windows of at most `size` token ids, each wrapped in `prefix` and `suffix`."""

    size: int
    overlap: int
    prefix: list[int]
    suffix: list[int]

    def __post_init__(self) -> None:
        if not 0 <= self.overlap < self.size:
            raise ValueError(f"overlap={self.overlap} must be in the range [0, size={self.size})")

    def split_windows(self, ids: list[int]) -> list[list[int]]:
        """Return windows of equal length; the last one is aligned with the end of `ids`."""
        last = len(ids) - self.size
        if last <= 0:
            return [self.prefix + ids + self.suffix]
        starts = [*range(0, last, self.size - self.overlap), last]
        return [self.prefix + ids[start : start + self.size] + self.suffix for start in starts]


def batch_by_length(rows: Sequence[list[int]], max_tokens: int) -> Iterator[tuple[list[int], NDArray[np.int64]]]:
    """Yield indices into `rows` and those rows as a matrix. There is no padding, so rows stay independent."""
    by_length = defaultdict(list)
    for index, row in enumerate(rows):
        by_length[len(row)].append(index)
    for length, indices in by_length.items():
        for batch in map(list, batched(indices, max(1, max_tokens // length), strict=False)):
            yield batch, np.array([rows[index] for index in batch], np.int64)


def encode_in_windows(
    messages: Sequence[list[list[int]]],
    encode: Callable[[NDArray[np.int64]], NDArray[np.float32]],
    feature_size: int,
    max_pooled_count: int = 0,
    max_tokens: int = 512,
) -> NDArray[np.float32]:
    """Return one row per message, mean-pooled over windows except for the last `max_pooled_count` columns."""
    rows = [window for windows in messages for window in windows]
    if len(rows) == 1:
        return encode(np.array(rows, np.int64))
    features = np.empty((len(rows), feature_size), np.float32)
    for indices, ids in batch_by_length(rows, max_tokens):
        features[indices] = encode(ids)
    if len(rows) == len(messages):
        return features
    counts = np.array([len(windows) for windows in messages])
    starts = counts.cumsum() - counts
    pooled = features[starts]
    for message in np.flatnonzero(counts > 1):
        windows = features[starts[message] : starts[message] + counts[message]]
        pooled[message] = windows.mean(axis=0)
        pooled[message, feature_size - max_pooled_count :] = windows[:, feature_size - max_pooled_count :].max(axis=0)
    return pooled

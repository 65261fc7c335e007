"""Transformer input: texts truncated at MAX_TOKENS and padded in batches of similar length."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erisk_edge.inference.tokenization import load_tokenizer

BATCH_SIZE = 16  # on one thread, 32 is slower
MAX_TOKENS = 128


def save_tokenizer(source: str, directory: Path) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    first, *_, last = tokenizer("a")["input_ids"]
    tokenizer.backend_tokenizer.save(str(directory / "tokenizer.json"))
    (directory / "special.json").write_text(json.dumps([first, last, tokenizer.pad_token_id]))


class MeanPooled:
    """Maps texts to vectors. `encode` takes ids and an attention mask, and returns one vector per token."""

    def __init__(self, directory: Path, encode: Callable[[NDArray[np.int64], NDArray[np.int64]], Any]) -> None:
        self._tokenize = load_tokenizer((directory / "tokenizer.json").read_text("utf-8"))
        self._first, self._last, self._padding = json.loads((directory / "special.json").read_text())
        self._encode = encode

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        rows = [[self._first, *self._tokenize(text)[: MAX_TOKENS - 2], self._last] for text in texts]
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        vectors = [
            self._encode_batch([rows[index] for index in order[start : start + BATCH_SIZE]])
            for start in range(0, len(rows), BATCH_SIZE)
        ]
        return np.concatenate(vectors)[np.argsort(order)]

    def _encode_batch(self, rows: list[list[int]]) -> NDArray[np.float32]:
        lengths = np.array([[len(row)] for row in rows])
        ids = np.array([row + [self._padding] * (len(rows[-1]) - len(row)) for row in rows], np.int64)
        mask = np.arange(ids.shape[1]) < lengths
        weights = (mask / lengths).astype(np.float32)
        return (weights[:, None] @ self._encode(ids, mask.astype(np.int64)))[:, 0]

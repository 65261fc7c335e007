"""External buffering and merge sort in bounded memory.

Overflow goes to an unlinked temporary file, encrypted with a per-process key, so no text is recoverable from disk.
"""

import heapq
import pickle
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import batched, chain
from typing import IO, Any

MEMORY_BYTES = 2**20  # buffered before spilling to disk
RUN_BYTES = 2**20  # sorted at once
BLOCK_BYTES = 2**14
FAN_IN = 64


class Spool[Item: tuple[Any, ...]](ExitStack):
    """Yields its tuples once, in insertion order or, with `sort`, in ascending order."""

    def __init__(self, sort: bool = False) -> None:
        super().__init__()
        self._sort = sort
        self._pending: list[Item] = []
        self._pending_bytes = self._memory_bytes = self._file_size = 0
        self._item_bytes = 1
        self._memory_blocks: list[bytes] = []
        self._runs: list[array[int]] = []  # each block's file offset or, if negative, its in-memory index
        self._last_item: Item | None = None
        self._file: IO[bytes] | None = None

    def add(self, item: Item, size: int) -> None:
        """`size` is the approximate memory size of `item`, in bytes."""
        self._pending.append(item)
        self._pending_bytes += size
        if self._pending_bytes >= RUN_BYTES:
            self._flush_pending()

    def _flush_pending(self) -> None:
        items, self._pending = self._pending, []
        if self._sort:
            items.sort()
        if self._last_item is None or (self._sort and items[0] < self._last_item):
            self._runs.append(array("q"))
        self._item_bytes = max(self._pending_bytes // len(items), 1)
        self._runs[-1] += self._write_run(items, BLOCK_BYTES if self._sort else RUN_BYTES // 8)
        self._last_item, self._pending_bytes = items[-1], 0

    def _write_run(self, items: Iterable[Item], block_bytes: int) -> array[int]:
        blocks = batched(items, block_bytes // self._item_bytes + 1, strict=False)
        return array("q", (self._store_block(pickle.dumps(block, pickle.HIGHEST_PROTOCOL)) for block in blocks))

    def _store_block(self, block: bytes) -> int:
        if self._memory_bytes < MEMORY_BYTES:
            self._memory_bytes += len(block)
            self._memory_blocks.append(block)
            return -len(self._memory_blocks)
        if self._file is None:
            import tempfile

            from cryptography.hazmat.primitives.ciphers.aead import AESGCM

            self._cipher = AESGCM(AESGCM.generate_key(256))
            self._file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        offset = self._file.seek(self._file_size)
        ciphertext = self._cipher.encrypt(offset.to_bytes(12), block, None)  # the unique offset is the nonce
        self._file_size += self._file.write(len(ciphertext).to_bytes(8) + ciphertext)
        return offset

    def _load_block(self, offset: int) -> tuple[Item, ...]:
        if offset < 0:
            return pickle.loads(self._memory_blocks[-offset - 1])
        assert self._file is not None
        self._file.seek(offset)
        ciphertext = self._file.read(int.from_bytes(self._file.read(8)))
        return pickle.loads(self._cipher.decrypt(offset.to_bytes(12), ciphertext, None))  # authenticated by GCM

    def _merge_runs(self, runs: Sequence[Sequence[int]]) -> Iterator[Item]:
        return iter(heapq.merge(*(chain.from_iterable(map(self._load_block, run)) for run in runs)))

    def __iter__(self) -> Iterator[Item]:
        if not self._runs:
            return iter(sorted(self._pending) if self._sort else self._pending)
        if self._pending:
            self._flush_pending()
        while len(self._runs) > FAN_IN:
            count = min(FAN_IN, len(self._runs) - FAN_IN + 1)
            self._runs = [*self._runs[count:], self._write_run(self._merge_runs(self._runs[:count]), BLOCK_BYTES)]
        return self._merge_runs(self._runs)

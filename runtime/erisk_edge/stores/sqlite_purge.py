"""Zeroes the unallocated space of a SQLite file's b-tree pages (https://www.sqlite.org/fileformat.html, 1.6).

`secure_delete` zeroes deleted cells and freed pages, but rebalancing leaves copies of cells between a page's cell
pointer array and its cell content area. SQLite never interprets those bytes, so zeroing them changes no query's result,
even if it is interrupted. Unlike VACUUM, it needs no free disk space and no write lock.
"""

import os
import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path

# Other pages start with a page number. Below this count, its first byte is never a b-tree page type.
MAX_PAGE_COUNT = 2**25
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}  # by b-tree page type
_HEADER = struct.Struct(">B2xHH")  # page type, cell count, offset of the cell content area
_WAL_HEADER_SIZE, _FRAME_HEADER_SIZE = 32, 24
_CHUNK_PAGE_COUNT = 64


@cache
def _open_descriptor(path: Path, device: int, inode: int) -> int:
    """Never closed: that would release the POSIX locks of every connection that this process has to the file."""
    return os.open(path, os.O_RDWR)


class PageScrubber:
    """The caller must prevent checkpoints while a `scrub_` method runs."""

    def __init__(self, path: Path, page_size: int) -> None:
        stat = path.stat()
        self._descriptor = _open_descriptor(path, stat.st_dev, stat.st_ino)
        self._wal_path, self._page_size, self._zeros = Path(f"{path}-wal"), page_size, bytes(page_size)

    def _scrub_range(self, file_offset: int, page_count: int) -> None:
        chunk = os.pread(self._descriptor, page_count * self._page_size, file_offset)
        for page_offset in range(0, len(chunk), self._page_size):
            page_type, cell_count, content_offset = _HEADER.unpack_from(chunk, page_offset)
            if page_type not in _HEADER_SIZES:
                continue
            pointers_offset, content_offset = page_offset + _HEADER_SIZES[page_type], content_offset or 2**16
            start, end = pointers_offset + 2 * cell_count, page_offset + content_offset
            if start >= end or content_offset > self._page_size:
                continue
            if not chunk.startswith(zeros := self._zeros[: end - start], start):
                cell_offsets = struct.unpack_from(f">{cell_count}H", chunk, pointers_offset)
                if min(cell_offsets, default=content_offset) >= content_offset:  # false only on a damaged page
                    os.pwrite(self._descriptor, zeros, file_offset + start)

    def scrub_file(self) -> None:
        for file_offset in range(0, os.fstat(self._descriptor).st_size, _CHUNK_PAGE_COUNT * self._page_size):
            self._scrub_range(file_offset, _CHUNK_PAGE_COUNT)
        os.fsync(self._descriptor)

    def scrub_pages(self, page_numbers: Iterable[int]) -> None:
        for page_number in sorted(page_numbers):
            self._scrub_range((page_number - 1) * self._page_size, 1)
        os.fsync(self._descriptor)

    def read_wal_page_numbers(self) -> set[int]:
        with self._wal_path.open("rb") as wal:
            offsets = range(_WAL_HEADER_SIZE, os.fstat(wal.fileno()).st_size, _FRAME_HEADER_SIZE + self._page_size)
            return {int.from_bytes(os.pread(wal.fileno(), 4, offset)) for offset in offsets} - {0}

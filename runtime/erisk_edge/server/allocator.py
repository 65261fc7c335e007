"""Tunes glibc's malloc, which by default retains the memory that startup and each thread have freed."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def configure_single_arena() -> None:
    """Call before loading a model or starting a thread. Blocks of 1 MiB or more are then unmapped when freed."""
    if _libc:
        for option, value in ((_ARENA_MAX, 1), (_MMAP_THRESHOLD, 2**20), (_TRIM_THRESHOLD, 4 * 2**20)):
            _libc.mallopt(option, value)


def release_free_memory() -> None:
    if _libc:
        _libc.malloc_trim(0)

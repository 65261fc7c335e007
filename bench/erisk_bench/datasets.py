"""The public data sets in a data directory, and their hash-based train/validation/test split."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any, Literal

from erisk_edge.errors import InputError

Part = Literal["train", "validation", "test"]


def hash_to_fraction(text: str, purpose: str) -> float:
    """Return a hash in [0, 1) of the letters of `text`, equal for texts that differ in case or punctuation."""
    letters = "".join(filter(str.isalpha, text.lower()))
    return zlib.crc32(f"{letters[::-1]}{purpose}{letters}".encode()) / 2**32


def assign_part(text: str) -> Part:
    fraction = hash_to_fraction(text, "part")
    return "test" if fraction < 0.1 else "validation" if fraction < 0.2 else "train"


def require_file(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is missing; docs/training.md lists the data sets")
    return path


def read_rows(directory: Path, name: str) -> list[dict[str, Any]]:
    with gzip.open(require_file(directory / f"{name}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_part(directory: Path, name: str, part: Part | None, limit: int | None = None) -> list[dict[str, Any]]:
    """Return the rows of `part` (None: all rows) in a deterministic pseudorandom order."""
    if name.startswith(("eval-only", "validation-only")):
        raise InputError(f"{name} is reserved for evaluation and has no training split")
    rows = [row for row in read_rows(directory, name) if part in (None, assign_part(row["text"]))]
    rows = sorted(rows, key=lambda row: zlib.adler32(row["text"][::-1].encode()) * 2654435761 % 2**32)[:limit]
    for row in rows:
        # One data set stores emoji separately. Restore them at about their frequency in chat.
        if "emoji" in row and hash_to_fraction(row["text"], "emoji") < 0.25:
            row["text"] += " " + row["emoji"]
    return rows

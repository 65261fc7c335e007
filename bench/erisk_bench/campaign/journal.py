"""Client state that survives a crash, besides the monitors' stores."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from erisk_edge.errors import StoreError


class Journal:
    """Named JSON values in a SQLite file, locked exclusively by one process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        with self._translate_errors():
            self._connection = sqlite3.connect(path, timeout=1)
            self._connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS entries (name TEXT PRIMARY KEY, value BLOB NOT NULL); COMMIT;"
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StoreError(f"{self._path.parent} is in use by another compete command") from None
            raise StoreError(f"can't use {self._path}: {error}") from None

    def read_value(self, name: str, value_type: Any, default: Any) -> Any:
        with self._translate_errors():
            row = self._connection.execute("SELECT value FROM entries WHERE name = ?", (name,)).fetchone()
            return msgspec.json.decode(row[0], type=value_type) if row else default

    def write_values(self, **values: object) -> None:
        """Write `values` atomically."""
        rows = [(name, msgspec.json.encode(value)) for name, value in values.items()]
        with self._translate_errors(), self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    def close(self) -> None:
        self._connection.close()

"""Persistence of subjects, alerts and the outbox."""

from pathlib import Path

from ..errors import StoreError
from .base import AlertQuery, OutboxEntry, Store
from .memory import MemoryStore
from .sql import SqlStore

__all__ = ["AlertQuery", "OutboxEntry", "Store", "open_durable_store", "open_store"]


def open_store(location: str | Path | None) -> Store:
    return MemoryStore() if location is None else open_durable_store(location, create=True)


def open_durable_store(location: str | Path, create: bool = False, raw: bool = False) -> SqlStore:
    """With `raw`, the schema is neither created nor migrated, and an existing store is opened read-only."""
    if str(location).startswith(("postgresql://", "postgres://")):
        try:
            from .postgres import PostgresStore
        except ImportError:
            advice = 'install the "postgres" extra, with pip install ".[postgres]" in the checkout'
            raise StoreError(f"a PostgreSQL store needs psycopg: {advice}") from None
        return PostgresStore(str(location), create, raw)
    # Not echoed: it may contain a password. Path("postgresql://…") has lost a slash, and must not become a file.
    if "://" in str(location) or str(location).startswith(("postgresql:", "postgres:", "host=", "dbname=")):
        raise StoreError("a store is the path of a SQLite file, or a string that starts with postgresql://")
    from .sqlite import SqliteStore

    return SqliteStore(Path(location).expanduser(), create, raw)

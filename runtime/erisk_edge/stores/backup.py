"""Copies and backups of a store, which may be in use meanwhile. The source is only read, and keeps its format."""

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import StoreError
from . import open_durable_store
from .connection import build_placeholders
from .schema import TABLES, create_schema, get_format
from .sql import SqlStore

_MAX_LISTED_RECORDS = 20
_SESSION_KEY_PREFIX = "console/session/"  # not copied: a restore would revive the sessions revoked since


def _read_snapshot(source: SqlStore, store_format: int, damage: list[str]) -> Generator[tuple[str, str, list[Any]]]:
    """Yield (table, columns, rows), then fill `damage`. As a generator, it does not see the target's errors."""
    with source.open_transaction("read"):
        if get_format(source) != store_format:
            raise StoreError(f"another process migrated {source.name} while it was read: try again")
        for table, (key, columns) in TABLES[store_format].items():
            selected = columns.replace("record", f"CAST(record AS {source.DIALECT['bytes']})")
            for rows in source.iter_table_pages(table, key, selected):
                if table == "erisk_values":
                    rows = [row for row in rows if not row[0].startswith(_SESSION_KEY_PREFIX)]
                yield table, columns, rows
        damage += source.find_damaged_records()


def _copy_snapshot(source_location: str | Path, target_location: str | Path) -> tuple[int, list[str]]:
    """Return the subject count and the descriptions of the damaged records, which are copied as they are."""
    damage: list[str] = []
    with closing(open_durable_store(source_location, raw=True)) as source:
        with source.open_transaction("read"):
            store_format = get_format(source)
        with (
            closing(open_durable_store(target_location, create=True, raw=True)) as target,
            target.open_transaction("maintenance"),
            closing(_read_snapshot(source, store_format, damage)) as pages,
        ):
            if target.has_tables():
                raise StoreError(f"{target.name} is in use already: copy to a new file or an empty database")
            create_schema(target, store_format)
            target.execute_query("DELETE FROM erisk_store")
            for table, columns, rows in pages:
                placeholders = build_placeholders(columns.split(","))
                target.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", rows)
            return target.execute_query("SELECT count(*) FROM erisk_subjects")[0][0], damage


def _build_damage_error(damage: list[str], outcome: str) -> StoreError:
    listed = ", ".join(damage[:_MAX_LISTED_RECORDS]) + (", …" if len(damage) > _MAX_LISTED_RECORDS else "")
    return StoreError(f"the store has damaged records ({len(damage):,}): {listed}. {outcome}")


def copy_store(source: str | Path, target: str | Path) -> int:
    """Atomically copy a snapshot of `source` to the unused store `target`. Return the subject count."""
    subject_count, damage = _copy_snapshot(source, target)
    if damage:
        raise _build_damage_error(damage, "The target was written, and has the same damage")
    return subject_count


def back_up_store(source: str | Path, file: Path) -> int:
    """Copy `source` to the new SQLite `file`, which is created atomically and only if no record is damaged."""
    if os.path.lexists(file):
        raise StoreError(f"{file} exists already: a backup goes to a new file")
    if not file.parent.is_dir():
        raise StoreError("the directory for the backup does not exist")  # not named: it may be a URL with a password
    with TemporaryDirectory(dir=file.parent, prefix=f"{file.name}.partial-") as directory:
        partial_file = Path(directory, file.name)
        subject_count, damage = _copy_snapshot(source, partial_file)
        if Path(f"{partial_file}-wal").exists():  # SQLite reports no error when the checkpoint on closing fails
            raise StoreError(f"can't finish writing {file}: is the disk full?")
        if damage:
            damaged_file = partial_file.replace(f"{file}.damaged")
            raise _build_damage_error(damage, f"A copy with the same damage is in {damaged_file}")
        partial_file.rename(file)
    return subject_count

"""The outbox and the key-value table of a SQL store."""

import time
from collections.abc import Collection, Iterable

from .base import MAX_CLOCK_SKEW_SECONDS, OutboxEntry
from .connection import SqlConnection, build_placeholders
from .schema import OUTBOX_COLUMNS


class OutboxTable(SqlConnection):
    def save_outbox_entries(self, entries: Iterable[OutboxEntry]) -> None:
        placeholders = build_placeholders(OutboxEntry._fields)
        self.execute_many(f"INSERT INTO erisk_outbox ({OUTBOX_COLUMNS}) VALUES ({placeholders})", list(entries))

    def lock_due_outbox_entries(self, destination: str, priority: int, now: float, limit: int) -> list[OutboxEntry]:
        query = (
            f"SELECT {OUTBOX_COLUMNS} FROM erisk_outbox WHERE destination = ? AND priority = ? "
            f"AND (due <= ? OR scheduled > ?) ORDER BY due, scheduled, number LIMIT ? {self.DIALECT['skip_locked']}"
        )
        rows = self.execute_query(query, destination, priority, now, now + MAX_CLOCK_SKEW_SECONDS, limit)
        return [OutboxEntry(*row) for row in rows]

    def update_outbox_entries(self, entries: Iterable[OutboxEntry]) -> None:
        self.execute_many(
            "UPDATE erisk_outbox SET due = ?, scheduled = ?, attempts = ?, error = ? WHERE id = ?",
            [(entry.due, entry.scheduled, entry.attempts, entry.error, entry.id) for entry in entries],
        )

    def delete_outbox_entries(self, entry_ids: Iterable[str]) -> None:
        self.execute_for_ids(entry_ids, "DELETE FROM erisk_outbox WHERE id IN ({})")

    def summarize_outbox(self) -> list[tuple[str, int, int, str]]:
        return self.execute_query(
            "SELECT destination, count(*), count(*) FILTER (WHERE attempts > 0), max(error) FROM erisk_outbox "
            "GROUP BY destination ORDER BY destination"
        )


class ValueTable(SqlConnection):
    def _build_value_query(self, condition: str) -> str:
        content = f"CAST(content AS {self.DIALECT['bytes']})"  # SQLite lets a damaged value have any type
        return f"SELECT name, {content} FROM erisk_values WHERE (expires IS NULL OR expires > ?) AND {condition}"

    def get_many_values(self, keys: Collection[str]) -> dict[str, bytes]:
        return dict(self.execute_for_ids(keys, self._build_value_query("name IN ({})"), time.time()))

    def get_values(self, prefix: str) -> dict[str, bytes]:
        query = self._build_value_query("name >= ? AND name < ? ORDER BY name")
        return dict(self.execute_query(query, time.time(), prefix, prefix + "\U0010ffff"))

    def set_value(self, key: str, value: bytes, subject: str = "", expires: float | None = None) -> None:
        if expires is not None:
            expired_keys = f"SELECT name FROM erisk_values WHERE expires <= ? {self.DIALECT['skip_locked']}"
            self.execute_query(f"DELETE FROM erisk_values WHERE name IN ({expired_keys})", time.time())
        self.execute_query(
            "INSERT INTO erisk_values VALUES (?, ?, ?, ?) ON CONFLICT (name) "
            "DO UPDATE SET content = excluded.content, subject = excluded.subject, expires = excluded.expires",
            *(key, value, subject, expires),
        )

    def delete_value(self, key: str) -> None:
        self.execute_query("DELETE FROM erisk_values WHERE name = ?", key)

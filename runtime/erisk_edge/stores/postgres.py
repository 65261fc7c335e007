"""A store in PostgreSQL, which any number of processes and machines can share."""

import re
import time
import zlib
from collections.abc import Collection, Sequence
from itertools import batched
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ConnectionTimeout, LockNotAvailable

from ..errors import StoreError
from . import connection
from .base import PAGE_SIZE
from .connection import Mode
from .sql import SqlStore

_ADVISORY_LOCK_ID = int.from_bytes(b"eRsk")
RESPONSE_TIMEOUT_SECONDS = 10
_MAINTENANCE_RESPONSE_TIMEOUT_SECONDS = 600  # a migration builds indexes
# Timeouts for an unresponsive database. The URL can override these.
_CONNECTION: dict[str, Any] = {
    "application_name": "erisk-edge",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
_SESSION = """
SET idle_in_transaction_session_timeout = '60s';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


def _parse_url(url: str) -> dict[str, Any]:
    """libpq's errors quote the URL, and an unescaped @ or / moves part of a password into the store's name."""
    try:
        settings = conninfo_to_dict(url)
        has_unescaped_at = "@" in f"{settings.get('host')}{settings.get('dbname')}"
        if not has_unescaped_at and re.fullmatch(r"[\d,]*", str(settings.get("port", ""))):
            return settings
    except psycopg.Error, UnicodeError:
        pass
    raise StoreError("the store's URL must be postgresql://USER:PASSWORD@HOST:PORT/DATABASE, each part percent-encoded")


class _TimeoutConnection(psycopg.Connection[Any]):
    """Times out on the client: the kernel of a stalled backend still answers TCP keepalives."""

    response_timeout: float = RESPONSE_TIMEOUT_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        start = time.monotonic()
        try:
            return super().wait(gen, interval, timeout or self.response_timeout)
        except psycopg.OperationalError:
            if time.monotonic() - start < self.response_timeout:
                raise
            self.close()  # the response may still arrive, so the connection cannot be reused
            raise ConnectionTimeout(f"no response within {self.response_timeout} s") from None


class PostgresStore(SqlStore):
    DIALECT: ClassVar = {
        "bytes": "BYTEA",
        "name": 'TEXT COLLATE "C"',
        "serial": "BIGINT GENERATED ALWAYS AS IDENTITY",
        "clustered": "",
        "find": "strpos",
        "for_update": "FOR UPDATE",
        "skip_locked": "FOR UPDATE SKIP LOCKED",
    }
    _ERRORS = (psycopg.Error,)

    def __init__(self, url: str, create: bool, raw: bool = False) -> None:
        settings = _parse_url(url)
        self._settings: dict[str, Any] = _CONNECTION | settings | {"client_encoding": "UTF8"}
        port = f":{settings['port']}" if "port" in settings else ""
        super().__init__(f"postgresql://{settings.get('host', '')}{port}/{settings.get('dbname', '')}", create, raw)

    def _open_connection(self, create: bool = False, read_only: bool = False) -> None:
        self._db = _TimeoutConnection.connect(autocommit=True, **self._settings)
        self._db.execute(f"SET lock_timeout = '{connection.LOCK_TIMEOUT_SECONDS}s';{_SESSION}")
        if self._db.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"{self.name} can't hold every subject id: create the database with ENCODING 'UTF8'")

    def has_tables(self) -> bool:
        if self._mode == "maintenance":
            self.execute_query("SELECT pg_advisory_xact_lock(?)", _ADVISORY_LOCK_ID)
        # Not to_regclass: its cache may not yet know what the previous holder of the lock created.
        query = "SELECT 1 FROM pg_tables WHERE tablename = 'erisk_store' AND schemaname = current_schema()"
        return bool(self.execute_query(query))

    def _begin_transaction(self, mode: Mode) -> None:
        statement = "BEGIN ISOLATION LEVEL " + ("REPEATABLE READ READ ONLY" if mode == "read" else "READ COMMITTED")
        self._db.response_timeout = RESPONSE_TIMEOUT_SECONDS
        try:
            self.execute_query(statement)
        except ConnectionTimeout:
            raise
        except psycopg.Error:  # the database has restarted or closed the connection since the last transaction
            self._db.close()
            self._open_connection()
            self.execute_query(statement)
        if mode == "maintenance":
            self.execute_query(f"SET LOCAL lock_timeout = '{connection.MAINTENANCE_TIMEOUT_SECONDS}s'")
            self._db.response_timeout = _MAINTENANCE_RESPONSE_TIMEOUT_SECONDS

    def execute_query(self, statement: str, *values: object) -> list[Any]:
        cursor = self._db.execute(statement.replace("?", "%s"), values, binary=True)
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        for page in batched(rows, 10 * PAGE_SIZE, strict=False):  # the response timeout covers a whole call
            self._db.cursor().executemany(statement.replace("?", "%s"), page)

    def _format_error(self, error: Exception) -> str:
        return str(error).partition("\n")[0]  # later lines quote rows

    def _is_timeout(self, error: Exception) -> bool:
        return isinstance(error, ConnectionTimeout | LockNotAvailable)

    def lock_store(self) -> None:
        self.execute_query("LOCK TABLE erisk_store")  # every transaction starts by reading it

    def _lock_subjects(self, subject_ids: list[str]) -> None:
        # DO UPDATE locks a row that exists, even when its condition leaves the row alone.
        self.execute_query(
            "INSERT INTO erisk_subjects SELECT unnest(?::text[]), 0, '' "
            "ON CONFLICT (name) DO UPDATE SET last_seen = 0 WHERE false",
            subject_ids,
        )

    def discard_new_subjects(self, subject_ids: Collection[str]) -> None:
        self.execute_for_ids(subject_ids, "DELETE FROM erisk_subjects WHERE last_seen = 0 AND name IN ({})")

    def get_value(self, key: str, lock: bool = True) -> bytes | None:
        if lock and self._mode != "read":
            lock_id = _ADVISORY_LOCK_ID << 32 | zlib.crc32(self.hash_key + key.encode())
            self.execute_query("SELECT pg_advisory_xact_lock(?)", lock_id)
        return super().get_value(key)

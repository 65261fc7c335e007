"""A database connection with its locks, timeouts and transactions. SQLite and PostgreSQL subclass it."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, ClassVar, Literal

from ..errors import StoreError, StoreTimeoutError
from .base import PAGE_SIZE, paginate_ids

LOCK_TIMEOUT_SECONDS = 5
MAINTENANCE_TIMEOUT_SECONDS = 60  # another process may be migrating the store

Mode = Literal["read", "write", "maintenance"]


def build_placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


class SqlConnection(ABC):
    """One connection, used by one thread at a time. Statements use `?` placeholders."""

    DIALECT: ClassVar[dict[str, str]]
    _ERRORS: ClassVar[tuple[type[Exception], ...]]
    _db: Any = None

    def __init__(self, name: str) -> None:
        self.name, self._lock, self._process_id, self._closed = name, threading.Lock(), os.getpid(), False
        self._mode: Mode = "maintenance"
        self._last_timeout = 0.0
        self.has_write_failed = False

    @abstractmethod
    def _open_connection(self, create: bool, read_only: bool) -> None: ...

    @abstractmethod
    def has_tables(self) -> bool:
        """Return whether the schema exists. If not, no other transaction can add it before this one ends."""

    @abstractmethod
    def _begin_transaction(self, mode: Mode) -> None: ...

    @abstractmethod
    def execute_query(self, statement: str, *values: object) -> list[Any]: ...

    @abstractmethod
    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None: ...

    @abstractmethod
    def _format_error(self, error: Exception) -> str:
        """Return the cause of `error` without stored values or a password."""

    @abstractmethod
    def _is_timeout(self, error: Exception) -> bool: ...

    def _acquire_process_lock(self, mode: Mode) -> AbstractContextManager[object]:
        """Return a context manager that holds the inter-process write lock, unless `mode` is "read"."""
        return nullcontext()

    def lock_store(self) -> None:
        """Wait for other write transactions to end, and block new ones until this one ends."""
        return

    def execute_for_ids[Id: (str, bytes)](self, ids: Iterable[Id], statement: str, *values: object) -> list[Any]:
        """Execute `statement` with placeholders for `ids` in place of `{}`, which must follow those of `values`."""
        rows = []
        for page in paginate_ids(ids):
            rows += self.execute_query(statement.format(build_placeholders(page)), *values, *page)
        return rows

    def iter_table_pages(self, table: str, key: str, columns: str) -> Iterator[list[Any]]:
        """Yield pages of `columns` in the order of the unique, comma-separated `key` columns."""
        key_size, condition, last_key = key.count(",") + 1, "", ()
        order = ", ".join(f"{table}.{column.strip()}" for column in key.split(","))
        query = f"SELECT {key}, {columns} FROM {table} {{}} ORDER BY {order} LIMIT {PAGE_SIZE}"
        while rows := self.execute_query(query.format(condition), *last_key):
            yield [row[key_size:] for row in rows]
            last_key = rows[-1][:key_size]
            condition = f"WHERE ({key}) > ({build_placeholders(last_key)})"

    @contextmanager
    def _lock_connection(self) -> Iterator[None]:
        if os.getpid() != self._process_id:
            raise StoreError("a Monitor with a store can't be used after a fork: make one in each worker process")
        start = time.monotonic()
        if not self._lock.acquire(timeout=MAINTENANCE_TIMEOUT_SECONDS):
            raise StoreTimeoutError(f"another thread has held {self.name} for {MAINTENANCE_TIMEOUT_SECONDS} s")
        try:
            if self._closed:
                raise StoreError(f"the store {self.name} is closed")
            if self._last_timeout > start:  # otherwise every queued thread would wait for a timeout of its own
                raise StoreTimeoutError(f"can't use the store {self.name}: it is locked or not responding")
            yield
        except self._ERRORS as error:
            message = f"can't use the store {self.name}: {self._format_error(error)}"
            if self._is_timeout(error):
                self._last_timeout = time.monotonic()
                raise StoreTimeoutError(message) from None
            self.has_write_failed |= self._mode != "read"
            raise StoreError(message) from None
        finally:
            self._lock.release()

    @contextmanager
    def open_transaction(self, mode: Mode) -> Iterator[None]:
        """Commit at the end, or roll back on an exception. The format and the model are not checked."""
        with self._lock_connection(), self._acquire_process_lock(mode):
            self._mode = mode
            try:
                self._begin_transaction(mode)
                yield
                self._db.commit()
            except BaseException:
                with suppress(*self._ERRORS):
                    self._db.rollback()
                raise

    def _close_connection(self) -> None:
        if self._db is not None:
            self._db.close()

    def close(self) -> None:
        if os.getpid() == self._process_id:  # a forked child would close its parent's connection
            with self._lock:
                if not self._closed:
                    self._closed = True
                    self._close_connection()

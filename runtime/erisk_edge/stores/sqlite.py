"""A durable store in one owner-only SQLite file."""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

from ..errors import PurgeError, StoreError
from ..logs import log_failure
from . import connection
from .connection import Mode
from .sql import SqlStore
from .sqlite_purge import MAX_PAGE_COUNT, PageScrubber

_HAS_FLOCK = sys.platform != "win32"  # without flock, a single process opens the file exclusively
if _HAS_FLOCK:
    import fcntl

_LOCK_POLL_SECONDS = 0.0005  # flock has no timeout
_CHECKPOINT_RETRY_SECONDS = 0.03
_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = ON",
    "cache_size = -512",  # KiB: the system caches the file too
)


def _open_lock_file(path: str) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb")


class SqliteStore(SqlStore):
    """Writes and checkpoints lock the file `NAME-lock`: before SQLite 3.51.3, concurrent ones can corrupt a WAL."""

    DIALECT: ClassVar = {
        "bytes": "BLOB",
        "name": "TEXT",
        "serial": "INTEGER",
        "clustered": "WITHOUT ROWID",
        "find": "instr",
        "for_update": "",
        "skip_locked": "",
    }
    _ERRORS = (sqlite3.Error, OSError)

    def __init__(self, path: Path, create: bool, raw: bool = False) -> None:
        self._path = path.resolve()
        self._lock_file: BinaryIO | None = None
        self._is_immutable = False
        super().__init__(str(path), create, raw)
        if not raw:
            self._resume_purge()

    def _open_connection(self, create: bool, read_only: bool) -> None:
        path = self._path
        if path.is_dir() or not (create or path.exists()):
            raise StoreError(f"there is no store at {self.name}" + (": it is a directory" if path.is_dir() else ""))
        if read_only:
            # Without a WAL no process has the file open, and `immutable` needs no writable directory.
            self._is_immutable = not Path(f"{path}-wal").exists()
            self._connect_to_file("immutable=1" if self._is_immutable else "mode=ro")
            return
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock_file = _open_lock_file(f"{path}-lock")
        with self._acquire_process_lock("maintenance"):  # so no other process sees a new file while it is empty
            # Only a new file is opened here: closing one that is in use would drop this process's locks on it.
            if is_new := not path.exists():
                path.touch(mode=0o600, exist_ok=False)
            try:
                self._connect_to_file("mode=rw", is_new)
                for suffix in ("", "-wal", "-shm"):  # a restored backup may have come with a wider mode
                    with suppress(FileNotFoundError):
                        Path(f"{path}{suffix}").chmod(0o600)
                for setting in _SETTINGS:
                    self.execute_query(f"PRAGMA {setting}")
            except BaseException:
                if is_new:
                    path.unlink()
                raise

    def _connect_to_file(self, uri_parameters: str, is_new: bool = False) -> None:
        self._initial_stat = self._path.stat()
        if not (is_new or self._initial_stat.st_size):
            raise StoreError(f"{self.name} is empty (0 bytes): restore a backup, or delete it to start a new store")
        self._db = sqlite3.connect(
            f"{self._path.as_uri()}?{uri_parameters}",
            timeout=connection.LOCK_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        if not _HAS_FLOCK:
            self.execute_query("PRAGMA locking_mode = EXCLUSIVE")
        if self.execute_query("SELECT 1 FROM sqlite_master") and not self.has_tables():
            raise StoreError(f"{self.name} is another program's database, not an erisk-edge store")

    def has_tables(self) -> bool:
        return bool(self.execute_query("SELECT 1 FROM sqlite_master WHERE name = 'erisk_store'"))

    @contextmanager
    def _acquire_process_lock(self, mode: Mode) -> Iterator[None]:
        if mode == "read" or not _HAS_FLOCK or self._lock_file is None:
            yield
            return
        timeout = connection.LOCK_TIMEOUT_SECONDS if mode == "write" else connection.MAINTENANCE_TIMEOUT_SECONDS
        deadline = time.monotonic() + timeout
        try:
            while not self._try_lock(self._lock_file):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process has held its lock for {timeout} s")
                time.sleep(_LOCK_POLL_SECONDS)
            yield
        finally:
            fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    @staticmethod
    def _try_lock(file: BinaryIO) -> bool:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _check_file(self) -> None:
        """SQLite would keep writing to an unlinked file, which is lost when the process exits."""
        with suppress(FileNotFoundError):
            if (stat := self._path.stat()).st_size and os.path.samestat(stat, self._initial_stat):
                return
        raise StoreError(f"{self.name} was deleted, emptied or replaced while in use: restore it and restart")

    def _begin_transaction(self, mode: Mode) -> None:
        self._check_file()
        self.execute_query("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")

    def execute_query(self, statement: str, *values: object) -> list[Any]:
        return self._db.execute(statement, values).fetchall()

    def execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._db.executemany(statement, rows)

    def _format_error(self, error: Exception) -> str:
        return getattr(error, "strerror", None) or str(error)

    def _is_timeout(self, error: Exception) -> bool:
        return isinstance(error, TimeoutError) or getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY

    def find_damaged_records(self) -> list[str]:
        is_intact = self.execute_query("PRAGMA integrity_check(1)") == [("ok",)]
        descriptions = super().find_damaged_records() + ([] if is_intact else ["SQLite's page structure"])
        if self._is_immutable and self._path.stat().st_mtime_ns != self._initial_stat.st_mtime_ns:
            raise StoreError(f"another process opened and changed {self.name} while it was read: try again")
        return descriptions

    def _get_unpurged_count(self) -> int:
        """Return `erasure_count`, or 0 if no erased data remains in the files."""
        with self.open_transaction("read"):
            [(erasure_count, purged_count)] = self.execute_query("SELECT erasure_count, purged_count FROM erisk_store")
        return erasure_count if purged_count < erasure_count else 0

    def purge_deleted_data(self) -> None:
        if not self._get_unpurged_count():
            return
        try:
            with _open_lock_file(f"{self._path}-purge-lock") as lock_file:
                if _HAS_FLOCK:  # concurrent purges would block each other's checkpoints
                    fcntl.flock(lock_file, fcntl.LOCK_EX)
                if erasure_count := self._get_unpurged_count():
                    self._purge_file(erasure_count)
        except self._ERRORS as error:
            raise PurgeError(f"can't remove erased data from {self.name}: {self._format_error(error)}") from None

    def _purge_file(self, erasure_count: int) -> None:
        with self.open_transaction("read"):
            query = "SELECT * FROM pragma_page_size, pragma_page_count, pragma_auto_vacuum"
            [(page_size, page_count, auto_vacuum)] = self.execute_query(query)
        if _HAS_FLOCK and not auto_vacuum and page_count < MAX_PAGE_COUNT // 2:  # the file may grow meanwhile
            self._scrub_file(PageScrubber(self._path, page_size), erasure_count)
            return
        with self._lock_connection(), self._acquire_process_lock("write"):
            self.execute_query("VACUUM")
        with self._lock_after_checkpoint(self._truncate_wal):
            self.execute_query("UPDATE erisk_store SET purged_count = ?", erasure_count)

    def _scrub_file(self, scrubber: PageScrubber, erasure_count: int) -> None:
        """Scrub the file while writers append to the WAL, then scrub the pages that they wrote while they wait."""
        page_numbers: set[int] = set()
        with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", isolation_level=None, uri=True)) as reader:

            def freeze_file() -> bool:
                """While a snapshot that began with an empty WAL is open, SQLite does not write to the file."""
                page_numbers.update(scrubber.read_wal_page_numbers())
                reader.rollback()
                is_truncated = self._truncate_wal()
                reader.executescript("BEGIN; SELECT 1 FROM erisk_store")
                return is_truncated and not scrubber.read_wal_page_numbers()

            with self._lock_after_checkpoint(freeze_file):
                page_numbers.clear()
            scrubber.scrub_file()
            with self._lock_after_checkpoint(freeze_file):
                scrubber.scrub_pages(page_numbers)
                # A cached page would be written back unscrubbed. The commit invalidates other connections' caches.
                self.execute_query("PRAGMA shrink_memory")
                self.execute_query("UPDATE erisk_store SET purged_count = ?", erasure_count)

    def _truncate_wal(self) -> bool:
        self.execute_query("PRAGMA busy_timeout = 10")  # writers wait meanwhile
        try:
            return not self.execute_query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        finally:
            self.execute_query(f"PRAGMA busy_timeout = {1000 * connection.LOCK_TIMEOUT_SECONDS:.0f}")

    @contextmanager
    def _lock_after_checkpoint(self, try_checkpoint: Callable[[], bool]) -> Iterator[None]:
        """Call `try_checkpoint` under the write locks until it returns True, then hold them."""
        deadline = time.monotonic() + connection.LOCK_TIMEOUT_SECONDS
        while True:
            with self._lock_connection(), self._acquire_process_lock("write"):
                if try_checkpoint():
                    yield
                    return
            if time.monotonic() > deadline:
                raise PurgeError(f"a backup or another reader keeps erased data in the files of {self.name}: try again")
            time.sleep(_CHECKPOINT_RETRY_SECONDS)

    def _resume_purge(self) -> None:
        """Finish an interrupted `forget`, in the background if it takes long. A failure must not stop a start."""

        def purge_and_log() -> None:
            try:
                self.purge_deleted_data()
            except StoreError as error:
                log_failure("finishing an earlier erasure", error)

        if self._get_unpurged_count():
            (thread := threading.Thread(target=purge_and_log, name="purge", daemon=True)).start()
            thread.join(connection.LOCK_TIMEOUT_SECONDS)

    def _close_connection(self) -> None:
        # Closing checkpoints only if no other connection is open, so it is safe if another process holds the lock.
        with suppress(TimeoutError), self._acquire_process_lock("write"):
            super()._close_connection()
        super()._close_connection()
        if self._lock_file is not None:
            self._lock_file.close()

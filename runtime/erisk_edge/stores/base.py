"""The interface that every store implements."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import batched
from typing import Any, NamedTuple, Protocol, Self

from msgspec.structs import replace

from ..inference.bundle import Bundle, Manifest
from ..inference.normalization import fold_text
from ..results import Alert, AlertOrder, Backlog, Status, SubjectSummary, Urgency
from ..subject import Subject

PAGE_SIZE = 500
MAX_CLOCK_SKEW_SECONDS = 5


class OutboxEntry(NamedTuple):
    """A pending delivery. `attempts` counts failures, and `scheduled` is the Unix time at which `due` was set."""

    id: str
    subject: str
    due: float
    attempts: int
    body: bytes
    destination: str = "webhook"
    priority: int = 2
    scheduled: float = 0.0
    error: str = ""


class AlertQuery(NamedTuple):
    """`search` is a result of `fold_search_text`. `closed` excludes open alerts."""

    status: Status | None = None
    urgency: Urgency | None = None
    search: str = ""
    closed: bool = False


class Store(Protocol):
    """`with store:` is one write transaction, one thread at a time. Transactions do not nest.

    Every method needs a transaction, except `iter_subject_pages`, `purge_deleted_data` and `close`. Loading a subject
    in a write transaction locks it and its alerts. Write last: MemoryStore cannot roll back.
    """

    name: str  # for errors; contains no password
    manifest: Manifest  # of the registered bundle; replaced when another process switches the thresholds
    hash_key: bytes  # random, and the same for every process that opens the store
    has_write_failed: bool = False
    erasure_count: int = 0  # by any process, as of the latest transaction; always 0 in memory

    def __enter__(self) -> Self: ...

    def __exit__(self, error_type: Any, error: BaseException | None, traceback: Any) -> None: ...

    def begin_read_transaction(self) -> AbstractContextManager[object]:
        """Open a transaction that reads one snapshot and does not block other processes."""

    def register_bundle(self, bundle: Bundle) -> bool:
        """Save `bundle` if none is stored, and return whether the IDs match. Transactions fail after a switch."""

    def load_subjects(self, subject_ids: Collection[str]) -> dict[str, Subject]:
        """Return copies of the subjects that exist. A damaged record is returned blank, with `damaged` set."""

    def load_or_create_subjects(self, subject_ids: Collection[str]) -> dict[str, Subject]:
        """Return every subject in `subject_ids`. The caller must save, discard or erase each."""

    def save_subjects(self, subjects: Mapping[str, Subject]) -> None: ...

    def discard_new_subjects(self, subject_ids: Collection[str]) -> None:
        """Undo the creation of subjects by `load_or_create_subjects`. Existing subjects are unaffected."""
        return

    def index_subjects(self, subjects: Mapping[str, Subject]) -> None:
        """Update the search index for subjects that are new or have a new display name."""
        return

    def iter_subject_pages(self) -> Iterator[dict[str, float]]:
        """Yield pages that map subject IDs to `last_seen`, holding no lock between pages."""

    def find_subjects(self, search: str, limit: int) -> list[SubjectSummary]:
        """Return the subjects whose search key contains `search`, ordered by ID."""

    def erase_subjects(self, subject_ids: Collection[str]) -> None:
        """Delete the subjects with their alerts, message IDs, values and outbox entries."""

    def get_archived_ids(self, subject_id: str, id_hashes: Collection[bytes]) -> list[tuple[bytes, bytes]]:
        """Return the archived (ID hash, text digest) pairs for `id_hashes`."""

    def archive_ids(self, subject_id: str, pairs: Iterable[tuple[bytes, bytes]]) -> None: ...

    def get_alert(self, alert_id: str) -> Alert | None: ...

    def get_subject_alerts(self, subject_ids: Collection[str], status: Status | None = None) -> list[Alert]:
        """Return each subject's alerts in creation order."""

    def list_alerts(self, query: AlertQuery, order: AlertOrder, limit: int | None, offset: int) -> list[Alert]: ...

    def count_alerts(self, query: AlertQuery) -> int: ...

    def save_alerts(self, alerts: Iterable[Alert]) -> None: ...

    def get_backlog(self) -> Backlog: ...

    def save_outbox_entries(self, entries: Iterable[OutboxEntry]) -> None: ...

    def lock_due_outbox_entries(self, destination: str, priority: int, now: float, limit: int) -> list[OutboxEntry]:
        """Lock and return due entries, oldest first. One scheduled in the future is due: the clock was set back."""

    def update_outbox_entries(self, entries: Iterable[OutboxEntry]) -> None:
        """Update `due`, `scheduled`, `attempts` and `error` of the entries that still exist."""

    def delete_outbox_entries(self, entry_ids: Iterable[str]) -> None: ...

    def summarize_outbox(self) -> list[tuple[str, int, int, str]]:
        """Return each destination with its entry count, its count of failing entries, and one error."""

    def get_many_values(self, keys: Collection[str]) -> dict[str, bytes]:
        """Return the unexpired values of `keys`, without locking them."""

    def get_value(self, key: str, lock: bool = True) -> bytes | None:
        """With `lock`, hold `key` until the transaction ends, even if it has no value."""
        return self.get_many_values([key]).get(key)

    def get_values(self, prefix: str) -> dict[str, bytes]: ...

    def set_value(self, key: str, value: bytes, subject: str = "", expires: float | None = None) -> None:
        """The value is deleted when `subject` is erased, and expires at the Unix time `expires`."""

    def delete_value(self, key: str) -> None: ...

    def find_damaged_records(self) -> list[str]:
        """Read the whole store and describe each record that is unreadable."""
        return []

    def purge_deleted_data(self) -> None:
        """Remove remnants of deleted rows from the store's files."""
        return

    def close(self) -> None:
        return


def paginate_ids[Id: (str, bytes)](ids: Iterable[Id]) -> Iterator[tuple[Id, ...]]:
    """Yield sorted pages: a fixed lock order prevents deadlocks."""
    return batched(sorted(ids), PAGE_SIZE, strict=False)


def create_subject(manifest: Manifest) -> Subject:
    return Subject(bytes(4 * manifest.state_size), [0.0] * len(manifest.risks))


def fold_search_text(text: str) -> str:
    return fold_text(text).casefold()


def build_search_key(subject_id: str, display_name: str | None) -> str:
    """Folding replaces line breaks, so no search can match across the two fields."""
    return f"{fold_search_text(subject_id)}\n{fold_search_text(display_name or '')}"


def add_subject_fields(alert: Alert, display_name: str | None, messages_seen: int) -> Alert:
    """Fill in the fields that derive from the subject, so that a message need not rewrite its subject's alerts."""
    version = max(messages_seen, alert.position) if alert.status == "open" else alert.version
    return replace(alert, display_name=display_name, version=version)

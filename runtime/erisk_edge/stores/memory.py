"""An in-memory store."""

import heapq
import math
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from ..inference.bundle import Bundle
from ..results import PRIORITIES, Alert, AlertOrder, Backlog, Status, SubjectSummary
from ..subject import Subject
from .base import (
    MAX_CLOCK_SKEW_SECONDS,
    AlertQuery,
    OutboxEntry,
    Store,
    add_subject_fields,
    build_search_key,
    create_subject,
    fold_search_text,
    paginate_ids,
)


class _Value(NamedTuple):
    content: bytes
    subject: str
    expires: float


def _get_verdict_age(alert: Alert) -> float:
    return -alert.reviewed_at.timestamp() if alert.reviewed_at else 0


_SORT_KEYS: dict[AlertOrder, Callable[[Alert], Any]] = {
    "urgency": lambda alert: PRIORITIES[alert.urgency],
    "newest": lambda _: 0,
    "verdict_time": _get_verdict_age,
    "reviewer": lambda alert: (alert.reviewed_by or "", _get_verdict_age(alert)),
}


class MemoryStore(Store):
    name = "memory"

    def __init__(self) -> None:
        self.hash_key = secrets.token_bytes(32)
        self._lock = threading.Lock()
        self._subjects: dict[str, Subject] = {}
        # By subject, then by the first byte of the ID hash: packed pairs take a tenth of the memory of a set.
        self._archived_ids: dict[str, dict[int, bytearray]] = defaultdict(lambda: defaultdict(bytearray))
        self._alerts: dict[str, Alert] = {}
        self._alert_ids: dict[str, list[str]] = {}
        self._outbox: dict[str, OutboxEntry] = {}
        self._values: dict[str, _Value] = {}

    def __enter__(self) -> Self:
        self._lock.acquire()
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._lock.release()

    def begin_read_transaction(self) -> Self:
        return self

    def register_bundle(self, bundle: Bundle) -> bool:
        self.manifest = bundle.manifest
        return True

    def load_subjects(self, subject_ids: Collection[str]) -> dict[str, Subject]:
        return {key: replace(self._subjects[key]) for key in subject_ids if key in self._subjects}

    def load_or_create_subjects(self, subject_ids: Collection[str]) -> dict[str, Subject]:
        stored = self._subjects
        return {key: replace(stored[key]) if key in stored else create_subject(self.manifest) for key in subject_ids}

    def save_subjects(self, subjects: Mapping[str, Subject]) -> None:
        self._subjects.update(subjects)

    def iter_subject_pages(self) -> Iterator[dict[str, float]]:
        with self:
            last_seen = {key: subject.last_seen for key, subject in self._subjects.items()}
        return ({key: last_seen[key] for key in page} for page in paginate_ids(last_seen))

    def _matches_search(self, subject_id: str, search: str) -> bool:
        return search in build_search_key(subject_id, self._subjects[subject_id].display_name)

    def find_subjects(self, search: str, limit: int) -> list[SubjectSummary]:
        keys = heapq.nsmallest(limit, (key for key in self._subjects if self._matches_search(key, search)))
        return [
            SubjectSummary(key, self._subjects[key].display_name, self._subjects[key].messages_seen) for key in keys
        ]

    def erase_subjects(self, subject_ids: Collection[str]) -> None:
        erased_ids = set(subject_ids)
        for subject_id in erased_ids:
            self._subjects.pop(subject_id, None)
            self._archived_ids.pop(subject_id, None)
            for alert_id in self._alert_ids.pop(subject_id, ()):
                del self._alerts[alert_id]
        self._outbox = {key: entry for key, entry in self._outbox.items() if entry.subject not in erased_ids}
        self._values = {key: value for key, value in self._values.items() if value.subject not in erased_ids}

    def get_archived_ids(self, subject_id: str, id_hashes: Collection[bytes]) -> list[tuple[bytes, bytes]]:
        buckets = self._archived_ids[subject_id]
        return [(key, bytes(rest[:2])) for key in id_hashes for rest in buckets[key[0]].split(key)[1:]]

    def archive_ids(self, subject_id: str, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        for id_hash, digest in pairs:
            self._archived_ids[subject_id][id_hash[0]] += id_hash + digest

    def _complete_alert(self, alert: Alert) -> Alert:
        subject = self._subjects[alert.subject]
        return add_subject_fields(alert, subject.display_name, subject.messages_seen)

    def get_alert(self, alert_id: str) -> Alert | None:
        return self._complete_alert(self._alerts[alert_id]) if alert_id in self._alerts else None

    def get_subject_alerts(self, subject_ids: Collection[str], status: Status | None = None) -> list[Alert]:
        alerts = (self._alerts[alert_id] for key in subject_ids for alert_id in self._alert_ids.get(key, ()))
        return [self._complete_alert(alert) for alert in alerts if status in (None, alert.status)]

    def _alert_matches_search(self, alert: Alert, search: str) -> bool:
        return search in fold_search_text(alert.url or "") or self._matches_search(alert.subject, search)

    def _filter_alerts(self, query: AlertQuery) -> list[Alert]:
        return [
            alert
            for alert in self._alerts.values()
            if query.status in (None, alert.status)
            and query.urgency in (None, alert.urgency)
            and not (query.closed and alert.status == "open")
            and (not query.search or self._alert_matches_search(alert, query.search))
        ]

    def list_alerts(self, query: AlertQuery, order: AlertOrder, limit: int | None, offset: int) -> list[Alert]:
        alerts = self._filter_alerts(query)
        alerts = sorted(alerts if order == "urgency" else reversed(alerts), key=_SORT_KEYS[order])
        return [self._complete_alert(alert) for alert in alerts[offset:][:limit]]

    def count_alerts(self, query: AlertQuery) -> int:
        return len(self._filter_alerts(query))

    def save_alerts(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            if alert.id not in self._alerts:
                self._alert_ids.setdefault(alert.subject, []).append(alert.id)
            self._alerts[alert.id] = alert

    def get_backlog(self) -> Backlog:
        alerts = self._filter_alerts(AlertQuery("open"))
        by_risk, by_urgency = Counter(alert.risk for alert in alerts), Counter(alert.urgency for alert in alerts)
        return Backlog(dict(by_risk), len(self._outbox), {urgency: by_urgency[urgency] for urgency in PRIORITIES})

    def save_outbox_entries(self, entries: Iterable[OutboxEntry]) -> None:
        self._outbox.update((entry.id, entry) for entry in entries)

    def lock_due_outbox_entries(self, destination: str, priority: int, now: float, limit: int) -> list[OutboxEntry]:
        entries = (
            entry
            for entry in self._outbox.values()
            if (entry.destination, entry.priority) == (destination, priority)
            and (entry.due <= now or entry.scheduled > now + MAX_CLOCK_SKEW_SECONDS)
        )
        return heapq.nsmallest(limit, entries, key=lambda entry: (entry.due, entry.scheduled))

    def update_outbox_entries(self, entries: Iterable[OutboxEntry]) -> None:
        self.save_outbox_entries([entry for entry in entries if entry.id in self._outbox])

    def delete_outbox_entries(self, entry_ids: Iterable[str]) -> None:
        for entry_id in entry_ids:
            self._outbox.pop(entry_id, None)

    def summarize_outbox(self) -> list[tuple[str, int, int, str]]:
        groups = defaultdict(list)
        for entry in self._outbox.values():
            groups[entry.destination].append(entry)
        return [
            (name, len(entries), sum(entry.attempts > 0 for entry in entries), max(entry.error for entry in entries))
            for name, entries in sorted(groups.items())
        ]

    def get_many_values(self, keys: Collection[str]) -> dict[str, bytes]:
        values, now = self._values, time.time()
        return {key: values[key].content for key in keys if key in values and values[key].expires > now}

    def get_values(self, prefix: str) -> dict[str, bytes]:
        return self.get_many_values(sorted(key for key in self._values if key.startswith(prefix)))

    def set_value(self, key: str, value: bytes, subject: str = "", expires: float | None = None) -> None:
        if expires is not None:
            now = time.time()
            self._values = {other: stored for other, stored in self._values.items() if stored.expires > now}
        self._values[key] = _Value(value, subject, math.inf if expires is None else expires)

    def delete_value(self, key: str) -> None:
        self._values.pop(key, None)

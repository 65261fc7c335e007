"""The part of the public API that needs a store but no model."""

import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self, get_args

from .errors import InputError
from .inference.bundle import Manifest
from .messages import MAX_URL_LENGTH, validate_id
from .results import (
    Alert,
    AlertOrder,
    Assessment,
    Backlog,
    Consent,
    Status,
    SubjectExport,
    SubjectSummary,
    Urgency,
    Verdict,
)
from .service import consent, reviews
from .service.assessments import export_subjects
from .service.retention import expire_subjects, forget_subjects
from .stores import AlertQuery, Store, open_durable_store
from .stores.base import fold_search_text

_RECOVERY_PROBE_BYTES = 256 * 1024


def _validate_choice(value: object, choices: object, field: str) -> None:
    if value is not None and value not in get_args(choices):
        raise InputError(f"{field} must be one of {', '.join(get_args(choices))}")


def _validate_page(limit: int | None, offset: int = 0) -> None:
    if not all(isinstance(number, int) and 0 <= number < 2**63 for number in (limit or 0, offset)):
        raise InputError("limit and offset must be non-negative integers")


def _parse_search(search: str) -> str:
    if not isinstance(search, str) or len(search) > MAX_URL_LENGTH:
        raise InputError(f"search must be a string of at most {MAX_URL_LENGTH:,} characters")
    return fold_search_text(search).strip()


def _build_alert_query(status: Status | None, urgency: Urgency | None, search: str, closed: bool) -> AlertQuery:
    _validate_choice(status, Status, "status")
    _validate_choice(urgency, Urgency, "urgency")
    return AlertQuery(status, urgency, _parse_search(search), closed)


class StoreClient:
    """Reads, reviews and erases the data in an existing store. Thread-safe. It loads no model and never switches it."""

    def __init__(self, store: str | Path) -> None:
        self._store: Store = open_durable_store(store)

    @property
    def store(self) -> Store:
        return self._store

    @property
    def store_name(self) -> str:
        return self._store.name

    @property
    def manifest(self) -> Manifest:
        return self._store.manifest

    def get(self, subject: str | int) -> Assessment | None:
        """Return the latest assessment with the open alerts, or None if `subject` is unknown."""
        return next((export.assessment for export in self.export(validate_id(subject, "subject"))), None)

    def export(self, subject: str | int | None = None) -> Iterator[SubjectExport]:
        """Yield the stored data of `subject`, or of every subject."""
        for subject_ids in self._store.iter_subject_pages() if subject is None else [[validate_id(subject, "subject")]]:
            yield from export_subjects(self._store, subject_ids)

    def find_subjects(self, search: str, limit: int = 50) -> list[SubjectSummary]:
        """Return the subjects whose ID or display name contains `search`, ignoring case and accents."""
        _validate_page(None, limit)
        with self._store.begin_read_transaction():
            return self._store.find_subjects(_parse_search(search), limit)

    def _clear_text_caches(self) -> None:
        """Drop the words of recent messages from memory. Without a model, there are none."""

    def forget(self, subject: str | int) -> bool:
        """Erase `subject` with its alerts, notes, evidence and outbox entries. Return whether it existed."""
        return bool(self.forget_many([subject]))

    def forget_many(self, subjects: Iterable[str | int]) -> set[str]:
        """`forget` with a single purge of a SQLite file. Return the IDs that existed."""
        self._clear_text_caches()
        return forget_subjects(self._store, subjects)

    def expire(self, retention: timedelta) -> int:
        """Erase the subjects with no message within `retention` and no open acute alert. Return their count."""
        if erased_count := expire_subjects(self._store, retention):
            self._clear_text_caches()
        return erased_count

    def grant_consent(self, subject: str | int, terms: str | None = None) -> None:
        """Record that `subject` has agreed to the text that `terms` identifies. This also ends a withdrawal."""
        decision = Consent("granted", datetime.now(UTC), None if terms is None else validate_id(terms, "terms"))
        with self._store:
            consent.save_consent(self._store, validate_id(subject, "subject"), decision)

    def withdraw(self, subject: str | int) -> bool:
        """`forget` the subject and skip their later messages, until `grant_consent`. Return whether they existed."""
        self._clear_text_caches()
        return bool(forget_subjects(self._store, [subject], withdraw=True))

    def get_consent(self, subject: str | int) -> Consent | None:
        subject_id = validate_id(subject, "subject")
        with self._store.begin_read_transaction():
            return consent.load_consents(self._store, [subject_id]).get(subject_id)

    def alerts(
        self,
        status: Status | None = "open",
        limit: int | None = None,
        offset: int = 0,
        *,
        newest_first: bool = False,
        order: AlertOrder | None = None,
        search: str = "",
        urgency: Urgency | None = None,
    ) -> list[Alert]:
        """List alerts with `status` (None: any), by default the most urgent first and then the oldest first."""
        _validate_choice(order, AlertOrder, "order")
        _validate_page(limit, offset)
        query = _build_alert_query(status, urgency, search, closed=order in ("verdict_time", "reviewer"))
        with self._store.begin_read_transaction():
            return self._store.list_alerts(query, order or ("newest" if newest_first else "urgency"), limit, offset)

    def count_alerts(
        self, status: Status | None = "open", *, search: str = "", urgency: Urgency | None = None, closed: bool = False
    ) -> int:
        query = _build_alert_query(status, urgency, search, closed)
        with self._store.begin_read_transaction():
            return self._store.count_alerts(query)

    def get_alert(self, alert_id: str) -> Alert | None:
        with self._store.begin_read_transaction():
            return self._store.get_alert(validate_id(alert_id, "alert id"))

    def review(
        self,
        alert_id: str,
        status: Verdict,
        note: str = "",
        reviewer: str | int | None = None,
        position: int | None = None,
        *,
        version: int | None = None,
        request_id: str | None = None,
    ) -> Alert | None:
        """Record a verdict, or return None if `alert_id` is unknown.

        Raise AlertChangedError if `version` or `position` is stale, or if both are None and the alert was raised again.
        """
        return reviews.add_verdict(self._store, alert_id, status, note, reviewer, position, version, request_id)

    def add_note(
        self, alert_id: str, note: str, reviewer: str | int | None = None, *, request_id: str | None = None
    ) -> Alert | None:
        """Append `note` to the audit trail without changing the status. `request_id` makes a retry idempotent."""
        return reviews.add_note(self._store, alert_id, note, reviewer, request_id)

    def take_alert(self, alert_id: str, reviewer: str | int, *, force: bool = False) -> Alert | None:
        """Assign an open alert to `reviewer`. Raise AlertChangedError if it has another assignee, unless `force`."""
        return reviews.take_alert(self._store, alert_id, reviewer, force)

    def release_alert(self, alert_id: str, reviewer: str | int) -> Alert | None:
        return reviews.release_alert(self._store, alert_id, reviewer)

    def backlog(self) -> Backlog:
        with self._store.begin_read_transaction():
            return self._store.get_backlog()

    def check_health(self) -> None:
        """Commit a write, or raise StoreError."""
        # A nearly full disk can accept a small write while messages fail, so the first after a failure is large.
        probe = os.urandom(_RECOVERY_PROBE_BYTES if self._store.has_write_failed else 16)
        with self._store:
            self._store.set_value("health/probe", probe)
            self._store.has_write_failed = False

    def find_damaged_records(self) -> list[str]:
        """Read the whole store and describe each record that is unreadable."""
        with self._store.begin_read_transaction():
            return self._store.find_damaged_records()

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

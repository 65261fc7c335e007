"""Verdicts, notes and the assignment of alerts to moderators."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import get_args

from msgspec.structs import replace

from ..errors import AlertChangedError, InputError
from ..messages import replace_surrogates, validate_id
from ..results import Alert, Review, ReviewAction, Verdict
from ..stores import Store
from .alerts import MAX_NOTE_LENGTH
from .policy import record_review


def _build_review(action: ReviewAction, note: str, reviewer: object, request_id: object = None) -> Review:
    if not isinstance(note, str) or len(note) > MAX_NOTE_LENGTH:
        raise InputError(f"note must be a string of at most {MAX_NOTE_LENGTH:,} characters")
    reviewer_id = None if reviewer is None else validate_id(reviewer, "reviewer")
    request = None if request_id is None else validate_id(request_id, "request_id")
    return Review("open", replace_surrogates(note), datetime.now(UTC), reviewer_id, action, request)


def _append_review(
    store: Store, alert_id: str, review: Review, update: Callable[[Alert], Alert | None]
) -> Alert | None:
    """Apply `update` under the subject's lock and append `review`, unless it is a retry or `update` returns None."""
    alert_id = validate_id(alert_id, "alert id")
    with store:
        if alert := store.get_alert(alert_id):
            store.load_subjects([alert.subject])
            alert = store.get_alert(alert_id)  # it may have changed before the lock was taken
        if alert is None:
            return None
        if review.request_id is not None and any(_is_same_request(review, other) for other in alert.reviews):
            return alert
        if (updated := update(alert)) is None:
            return alert
        updated = replace(updated, reviews=[*alert.reviews, replace(review, status=updated.status)])
        store.save_alerts([updated])
    return updated


def _is_same_request(review: Review, stored: Review) -> bool:
    """The content is compared too: a client that reuses a request ID must not lose a different note or verdict."""
    status = stored.status if review.action == "note" else review.status
    return replace(review, time=stored.time, status=status) == stored


def _check_alert_is_unchanged(alert: Alert, position: int | None, version: int | None) -> None:
    advice = "reload the alert and retry the review"
    if version not in (None, alert.version):
        raise AlertChangedError(f"version={version} is stale: the alert is now at version {alert.version}; {advice}")
    if position not in (None, alert.position):
        raise AlertChangedError(
            f"position={position} is stale: the alert is now at position {alert.position}; {advice}"
        )
    if version is None and position is None and alert.status == "open" and alert.raise_count > 1:
        raise AlertChangedError(f"the alert was raised again after it opened: {advice} with its version or position")


def add_verdict(
    store: Store,
    alert_id: str,
    verdict: Verdict,
    note: str,
    reviewer: object,
    position: int | None,
    version: int | None,
    request_id: object,
) -> Alert | None:
    if verdict not in get_args(Verdict):
        raise InputError("status must be confirmed or dismissed")
    if not all(number is None or type(number) is int for number in (position, version)):
        raise InputError("position and version must be integers")
    review = replace(_build_review("verdict", note, reviewer, request_id), status=verdict)

    def apply_verdict(alert: Alert) -> Alert | None:
        if alert.reviews and _is_same_request(review, alert.reviews[-1]):  # a retry with no request ID
            return None
        _check_alert_is_unchanged(alert, position, version)
        if alert.status == "open" and (subjects := store.load_subjects([alert.subject])):
            record_review(subjects[alert.subject], store.manifest, alert.risk, saw_latest_score=version is not None)
            store.save_subjects(subjects)
        alert = replace(alert, status=verdict, version=alert.version + 1, follow_ups=[])
        return replace(alert, reviewed_by=review.reviewer, reviewed_at=review.time)

    return _append_review(store, alert_id, review, apply_verdict)


def add_note(store: Store, alert_id: str, note: str, reviewer: object, request_id: object) -> Alert | None:
    review = _build_review("note", note, reviewer, request_id)
    if not note.strip():
        raise InputError("note must not be empty")
    return _append_review(store, alert_id, review, lambda alert: alert)


def take_alert(store: Store, alert_id: str, reviewer: object, force: bool) -> Alert | None:
    review = _build_review("take", "", validate_id(reviewer, "reviewer"))

    def assign_alert(alert: Alert) -> Alert | None:
        if alert.status != "open":
            raise AlertChangedError(f"the alert is already {alert.status}")
        if alert.taken_by == review.reviewer:
            return None
        if alert.taken_by is not None and not force:
            raise AlertChangedError("another moderator has taken the alert")
        return replace(alert, taken_by=review.reviewer, taken_at=review.time)

    return _append_review(store, alert_id, review, assign_alert)


def release_alert(store: Store, alert_id: str, reviewer: object) -> Alert | None:
    review = _build_review("release", "", validate_id(reviewer, "reviewer"))

    def unassign_alert(alert: Alert) -> Alert | None:
        is_assigned = alert.status == "open" and alert.taken_by == review.reviewer
        return replace(alert, taken_by=None, taken_at=None) if is_assigned else None

    return _append_review(store, alert_id, review, unassign_alert)

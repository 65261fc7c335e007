"""Erasure, withdrawal and expiry of subjects."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from ..errors import InputError
from ..messages import validate_id
from ..results import Consent
from ..stores import Store
from .consent import save_consent


def validate_retention(retention: timedelta) -> None:
    if not isinstance(retention, timedelta) or retention <= timedelta():
        raise InputError("retention must be a positive timedelta")


def forget_subjects(store: Store, subjects: Iterable[str | int], withdraw: bool = False) -> set[str]:
    """Erase `subjects` and return the IDs that existed. With `withdraw`, also block their later messages."""
    if isinstance(subjects, str):
        raise InputError("subjects must be a list of subject IDs, not a string")
    subject_ids = {validate_id(subject, "subject") for subject in subjects}
    with store:
        # Absent subjects are locked too, so that a concurrent first message cannot pass the consent check.
        records = store.load_or_create_subjects(subject_ids)
        store.erase_subjects(subject_ids)
        for subject_id in subject_ids if withdraw else ():
            save_consent(store, subject_id, Consent("withdrawn", datetime.now(UTC)))
    store.purge_deleted_data()
    return {subject_id for subject_id, record in records.items() if record.last_seen or record.damaged}


def expire_subjects(store: Store, retention: timedelta) -> int:
    validate_retention(retention)
    cutoff, erased_count = time.time() - retention.total_seconds(), 0
    for page in store.iter_subject_pages():
        if candidate_ids := [subject_id for subject_id, last_seen in page.items() if last_seen < cutoff]:
            with store:  # a message may have arrived since the page was read
                subjects = store.load_subjects(candidate_ids)
                idle_ids = {subject_id for subject_id, subject in subjects.items() if subject.last_seen < cutoff}
                open_alerts = store.get_subject_alerts(idle_ids, "open")
                idle_ids -= {alert.subject for alert in open_alerts if alert.urgency != "routine"}
                store.erase_subjects(idle_ids)
            erased_count += len(idle_ids)
    store.purge_deleted_data()
    return erased_count

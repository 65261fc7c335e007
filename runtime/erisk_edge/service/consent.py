"""Consent decisions. They are stored under a keyed hash, so a withdrawal leaves no readable subject ID."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from hashlib import blake2b

import msgspec

from ..results import Consent, SkipReason
from ..stores import Store
from ..stores.records import decode_value
from ..subject import Subject

_DAMAGED_CONSENT = Consent("withdrawn", datetime.fromtimestamp(0, UTC))  # it may have been a withdrawal


def _build_key(store: Store, subject_id: str) -> str:
    return "consent/" + blake2b(subject_id.encode(), digest_size=16, key=store.hash_key).hexdigest()


def load_consents(store: Store, subject_ids: Collection[str]) -> dict[str, Consent]:
    ids_by_key = {_build_key(store, subject_id): subject_id for subject_id in subject_ids}
    values = store.get_many_values(ids_by_key)
    return {ids_by_key[key]: decode_value(value, Consent) or _DAMAGED_CONSENT for key, value in values.items()}


def save_consent(store: Store, subject_id: str, consent: Consent) -> None:
    store.set_value(_build_key(store, subject_id), msgspec.json.encode(consent))


def find_blocked_subjects(
    store: Store, subjects: Mapping[str, Subject], require_consent: bool
) -> dict[str, SkipReason]:
    """Return the locked `subjects` that must not be scored. One who has a record cannot have withdrawn."""
    subject_ids = [key for key, subject in subjects.items() if require_consent or not subject.last_seen]
    if not subject_ids:
        return {}
    consents = load_consents(store, subject_ids)
    blocked: dict[str, SkipReason] = {key: "withdrawn" for key in consents if consents[key].status == "withdrawn"}
    if require_consent:
        blocked |= {key: "no_consent" for key in subject_ids if key not in consents}
    return blocked

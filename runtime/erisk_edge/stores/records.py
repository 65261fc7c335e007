"""Serialization of stored records, and the replacements for those that are damaged."""

import math
from datetime import UTC, datetime

import msgspec
import numpy as np

from ..inference.bundle import EncoderConfig, Manifest, Risk, Task
from ..inference.tokenization import Windows
from ..results import PRIORITIES, Alert, Status
from ..subject import Subject

# The model that release 0.1.0 shipped.
FIRST_MODEL_ID = "cfac5d23f3f35502"
FIRST_MODEL_RISKS = [
    Risk("depression", 0.75, 0.375),
    Risk("anxiety", 0.75, 0.375),
    Risk("suicide", 0.84, 0.84, 1, True),
]
_FIRST_MODEL_CONTEXTS = dict.fromkeys(("addiction", "emergency", "family", "work", "social", "other", "none"), 0.31)


class SubjectHeader(msgspec.Struct):
    """The fields of `Subject` that listings need."""

    display_name: str | None = None
    messages_seen: int = 0


encode_record = msgspec.msgpack.Encoder().encode
_DECODERS = {record_type: msgspec.msgpack.Decoder(record_type) for record_type in (Subject, SubjectHeader, Alert)}


def decode_record[Record: (Subject, SubjectHeader, Alert)](content: bytes, record_type: type[Record]) -> Record | None:
    try:
        return _DECODERS[record_type].decode(content)  # type: ignore[return-value]
    except msgspec.DecodeError, ValueError, OverflowError, RecursionError:
        return None


def decode_value[Value](content: bytes | None, value_type: type[Value]) -> Value | None:
    """Decode a JSON value of the key-value table. Return None if it is missing or damaged."""
    try:
        return msgspec.json.decode(content or b"", type=value_type)
    except msgspec.DecodeError, ValueError:
        return None


def decode_subject(content: bytes, manifest: Manifest) -> Subject | None:
    """Return None if the record is unreadable, or if the model of `manifest` cannot continue from it."""
    subject = decode_record(content, Subject)
    if subject is None or not manifest.state_size:
        return subject
    is_valid = (
        len(subject.state) == 4 * manifest.state_size
        and len(subject.scores) >= len(manifest.risks)
        and math.isfinite(sum(subject.scores) + subject.last_seen)
        and np.isfinite(np.frombuffer(subject.state, "<f4")).all()
    )
    return subject if is_valid else None


def build_damaged_alert(alert_id: str, subject_id: str, risk: str, status: Status, priority: int) -> Alert:
    """Rebuild an alert from its columns, so that it stays in the queue."""
    epoch, urgency = datetime.fromtimestamp(0, UTC), list(PRIORITIES)[priority]
    return Alert(alert_id, subject_id, risk, 0.0, 0, [], epoch, epoch, status, urgency=urgency, damaged=True)


def decode_manifest(content: bytes | None, model_id: str | None) -> Manifest:
    """If `content` is missing or damaged, return a manifest with no checksums that suffices to export the store."""
    try:
        return msgspec.json.decode(content or b"", type=Manifest)
    except msgspec.DecodeError, ValueError:
        risks, contexts = (FIRST_MODEL_RISKS, _FIRST_MODEL_CONTEXTS) if model_id == FIRST_MODEL_ID else ([], {})
        config = EncoderConfig([], Windows(1, 0, [], []), 0, 0)
        return Manifest(1, "unknown", {}, config, 0, Task("multilabel"), risks, contexts, {})

"""Loads past messages idempotently and without notifications."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from ..inference.sessions import Floats
from ..messages import Message, validate_messages
from ..results import ImportSummary
from ..stores import Store
from ..subject import Subject
from .message_ids import compute_text_digest
from .scoring import Batch, Scorer

_BATCH_MESSAGES = 256  # live messages wait for one batch at most
_BATCH_CHARACTERS = 2**20
_TIME_TOLERANCE_SECONDS = 1  # exports truncate times
_MAX_SCORE_DROP = 0.05


class _ImportBatch(Batch):
    is_import = True

    def __init__(self, messages: Sequence[Message], features: Floats, require_consent: bool, risk_count: int) -> None:
        super().__init__(messages, features, require_consent)
        self._risk_count = risk_count
        self._live_subjects: dict[str, Subject] = {}

    def admit_message(self, message: Message, subject: Subject, now: float) -> bool:
        is_newest = subject.live_range is None
        if subject.live_range:
            first, last = subject.live_range
            sent = message.time.timestamp() if message.time else float("-inf")
            if message.message_id is None and first - _TIME_TOLERANCE_SECONDS < sent <= last:
                return False
            if not (is_newest := sent > last) and message.subject not in self._live_subjects:
                self._live_subjects[message.subject] = replace(subject)
        if message.display_name and (is_newest or not subject.display_name):
            subject.display_name = message.display_name
        return True

    def finish_subjects(self, subjects: dict[str, Subject]) -> None:
        """Restore the state that live messages produced, if older messages have lowered one of its risks."""
        for subject_id, live in self._live_subjects.items():
            subject = subjects[subject_id]
            pairs = zip(live.scores[: self._risk_count], subject.scores, strict=False)
            if any(live_score - score > _MAX_SCORE_DROP for live_score, score in pairs):
                subject.state, subject.scores = live.state, live.scores
                subject.alerted, subject.reviewed = subject.alerted | live.alerted, live.reviewed


class _KeyBuilder:
    """Identifies a message that has no ID by its time, its text digest and the count of equal earlier ones."""

    def __init__(self, hash_key: bytes) -> None:
        self._hash_key = hash_key
        self._counts: dict[str, tuple[datetime | None, Counter[bytes]]] = {}

    def build_key(self, message: Message) -> str:
        if message.message_id is not None:
            return message.message_id
        if message.subject not in self._counts or self._counts[message.subject][0] != message.time:
            self._counts[message.subject] = message.time, Counter()
        counts, digest = self._counts[message.subject][1], compute_text_digest(message.text, self._hash_key)
        counts[digest] += 1
        return f"\0{message.time} {digest.hex()} {counts[digest]}"  # no message ID contains a NUL


def _split_batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    batch, character_count = [], 0
    for message in messages:
        batch += validate_messages([message])
        character_count += len(message.text)
        if len(batch) == _BATCH_MESSAGES or character_count >= _BATCH_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def import_messages(
    store: Store,
    scorer: Scorer,
    encode: Callable[[list[str]], Floats],
    messages: Iterable[Message],
    require_consent: bool,
) -> ImportSummary:
    summary, key_builder = ImportSummary(), _KeyBuilder(store.hash_key)
    for page in _split_batches(messages):
        features = encode([message.text for message in page])
        batch = _ImportBatch(page, features, require_consent, len(store.manifest.risks))
        batch.keys = [key_builder.build_key(message) for message in page]
        for assessment in scorer.apply_batch(store, batch, None):
            summary.skipped += assessment.skipped is not None
            summary.duplicates += assessment.duplicate
            summary.applied += not (assessment.skipped or assessment.duplicate)
            summary.alerts += sum(alert.raise_count == 1 for alert in assessment.alerts)
    return summary

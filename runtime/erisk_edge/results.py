"""Result types. Their JSON has the same field names."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec

Verdict = Literal["confirmed", "dismissed"]
Status = Literal["open", "confirmed", "dismissed"]
Urgency = Literal["imminent", "acute", "routine"]
AlertOrder = Literal["urgency", "newest", "verdict_time", "reviewer"]
ReviewAction = Literal["verdict", "note", "take", "release"]
SkipReason = Literal["withdrawn", "no_consent"]

PRIORITIES: dict[Urgency, int] = {"imminent": 0, "acute": 1, "routine": 2}
PHRASE_RISK = "phrase"  # the risk of an alert that one of the operator's phrases raised


class ScoreContribution(msgspec.Struct, frozen=True, omit_defaults=True):
    """A message that increased a risk score by `rise`. `position` is its 1-based index within the subject."""

    position: int
    message_id: str | None
    rise: float
    url: str | None = None


class Review(msgspec.Struct, frozen=True):
    """One entry of an alert's audit trail. `status` is the alert's status after `action`."""

    status: Status
    note: str
    time: datetime
    reviewer: str | None = None
    action: ReviewAction = "verdict"
    request_id: str | None = None


class Mention(msgspec.Struct, frozen=True):
    """A disease that a message names. `text` is `message[start:end]`: offsets count code points."""

    start: int
    end: int
    text: str

    def __repr__(self) -> str:  # no text: reprs end up in logs
        return f"Mention(start={self.start}, end={self.end})"


class Evidence(msgspec.Struct, frozen=True):
    """A message that raised or followed an alert. Stored only with `keep_evidence`."""

    position: int
    message_id: str | None
    text: str
    voice: str | None = None
    mentions: list[Mention] = []
    time: datetime | None = None
    url: str | None = None

    def __repr__(self) -> str:  # no text: reprs end up in logs
        return f"Evidence(position={self.position}, message_id={self.message_id!r}, {len(self.text)} characters)"


class Alert(msgspec.Struct, frozen=True):
    """A signal for a person to review. `score`, `position`, `messages` and `url` are from the latest alert event.

    `version` is the subject's message count while the alert is open, and each verdict adds 1.
    """

    id: str
    subject: str
    risk: str
    score: float
    position: int
    messages: list[ScoreContribution]
    created: datetime
    updated: datetime
    status: Status = "open"
    reviews: list[Review] = []
    evidence: list[Evidence] = []
    urgency: Urgency = "routine"
    suicide_level: str | None = None
    version: int = 0
    raise_count: int = 1
    display_name: str | None = None
    url: str | None = None
    follow_ups: list[Evidence] = []
    taken_by: str | None = None
    taken_at: datetime | None = None
    reviewed_by: str | None = None
    reviewed_at: datetime | None = None
    damaged: bool = False


class Assessment(msgspec.Struct):
    """A subject's risks and contexts given all messages so far, and the alerts that the latest one raised.

    After a model switch, `stale` is true until the subject's next message: the scores are the old model's.
    `stale_risks` holds the old risk scores until the new model has scored 50 messages.
    `voice` and `mentions` are of the message just observed, and are not stored.
    """

    subject: str
    messages_seen: int
    risks: dict[str, float]
    contexts: dict[str, float]
    alerts: list[Alert]
    message_id: str | None = None
    duplicate: bool = False
    stale: bool = False
    stale_risks: dict[str, float] | None = None
    voice: str | None = None
    mentions: Sequence[Mention] = []
    suicide_level: str | None = None
    edited: bool = False
    skipped: SkipReason | None = None
    damaged: bool = False
    display_name: str | None = None


class History(msgspec.Struct):
    """Each risk, to two decimals, after each of the latest messages. `first` is the position of the oldest.

    The first `stale_count` points are from a previous model, with 0 for the risks that it lacked.
    """

    first: int
    risks: dict[str, list[float]]
    stale_count: int = 0


class Consent(msgspec.Struct, frozen=True):
    """A subject's latest consent decision. `terms` identifies the text that was agreed to."""

    status: Literal["granted", "withdrawn"]
    time: datetime
    terms: str | None = None


class SubjectExport(msgspec.Struct):
    """A subject's stored data in readable form. `alerts` has those of every status."""

    subject: str
    last_seen: datetime
    assessment: Assessment
    alerts: list[Alert]
    history: History
    movers: dict[str, list[ScoreContribution]]
    consent: Consent | None = None


class SubjectSummary(msgspec.Struct, frozen=True):
    """A search result."""

    subject: str
    display_name: str | None
    messages_seen: int


class ImportSummary(msgspec.Struct):
    """Counts of messages by outcome, and of the alerts that they opened."""

    applied: int = 0
    duplicates: int = 0
    skipped: int = 0
    alerts: int = 0


class Backlog(msgspec.Struct):
    """Counts of open alerts, of undelivered outbox entries, and of damaged records that this process has read."""

    open_alerts: dict[str, int]
    outbox: int
    open_by_urgency: dict[Urgency, int] = {}
    damaged_records: int = 0


to_json = msgspec.json.Encoder(enc_hook=list).encode  # the hook evaluates lazy mentions

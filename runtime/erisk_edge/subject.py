"""The stored record of a subject. Its size is bounded, and it contains no message text."""

import msgspec

from .results import ScoreContribution

REMEMBERED_IDS = 1024  # in the record; older ones move to the store's archive
HISTORY_LENGTH = 100  # messages


class OldScores(msgspec.Struct, frozen=True):
    """The last scores of the previous model."""

    risks: dict[str, float]
    contexts: dict[str, float]


class Subject(msgspec.Struct, omit_defaults=True):
    """Fields are replaced, never changed in place, so a shallow copy is enough to undo a failed batch."""

    state: bytes  # the step graph's recurrent state, as float32
    scores: list[float]
    messages_seen: int = 0
    recent_ids: bytes = b""  # hashes, oldest first
    movers: dict[str, list[ScoreContribution]] = {}
    alerted: dict[str, float] = {}  # risks waiting to re-arm, with the score they alerted at
    reviewed: dict[str, float] = {}  # those of them whose alert was reviewed, with the score that the reviewer saw
    last_seen: float = 0  # Unix time at which the latest message arrived
    restarted_at: int = 0  # messages seen before the latest model switch
    old_scores: OldScores | None = None
    history: bytes = b""  # for each of the latest messages, oldest first, a byte per risk: its score in hundredths
    display_name: str | None = None
    text_digests: bytes = b""  # parallel to the end of `recent_ids`; format 1 had none
    has_archived_ids: bool = False
    signs: bytes = b""  # see service/edits.py
    review_points: dict[str, tuple[int, float]] = {}  # by risk: `messages_seen` and Unix time at its latest review
    live_range: tuple[float, float] | None = None  # earliest and latest time of the messages that were not imported
    damaged: bool = False  # replaces an unreadable record, until the next message

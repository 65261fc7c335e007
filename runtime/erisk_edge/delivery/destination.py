"""The interface of a destination, and the events that the outbox holds for it."""

import secrets
import time
from abc import ABC, abstractmethod
from datetime import UTC, datetime

import msgspec

from ..errors import EriskError
from ..results import PRIORITIES, Alert
from ..stores import OutboxEntry, Store

IMMINENT, ACUTE, ROUTINE = PRIORITIES["imminent"], PRIORITIES["acute"], PRIORITIES["routine"]
TIMEOUT_SECONDS = 15  # total for one attempt; Standard Webhooks recommends 15 to 30
# An allowlist, so that a field added to Alert is not sent by accident.
_EVENT_FIELDS = (
    "id",
    "subject",
    "risk",
    "score",
    "position",
    "messages",
    "created",
    "updated",
    "urgency",
    "suicide_level",
    "version",
)


class DeliveryError(EriskError):
    """A failed attempt. `cause` is logged and stored, so it must contain no URL, token or message text.

    `retry_after` is the delay in seconds that the receiver requested. `is_gone` disables the destination.
    """

    def __init__(self, cause: str, retry_after: float = 0, is_gone: bool = False) -> None:
        super().__init__(cause)
        self.retry_after, self.is_gone = retry_after, is_gone


class Route(msgspec.Struct, frozen=True):
    """What to enqueue for a destination. It is stored, so that a process without the destination loses nothing."""

    name: str  # identifies the destination in the outbox, the log and the status
    receives_notices: bool = False
    is_escalation: bool = False  # if true, it receives an alert only after a reminder has had no effect
    reminder_seconds: float | None = None  # delay before an acute alert that nobody has taken is repeated


class Destination(ABC):
    """A receiver of outbox entries."""

    route: Route
    is_ordered = False  # if true, entries of different subjects are also sent in order of priority
    max_routine_per_minute: int | None = None  # reserves the rest of the receiver's rate limit for acute alerts

    @abstractmethod
    def send_entry(self, entry: OutboxEntry, store: Store) -> bool:
        """Send `entry` or raise DeliveryError. Return False if it is obsolete. Called from several threads at once."""


def build_entry(route: Route, event_type: str, data: object, priority: int, subject: str = "") -> OutboxEntry:
    body = msgspec.json.encode({"type": event_type, "timestamp": datetime.now(UTC), "data": data})
    # With due=0, no clock adjustment can delay the first attempt.
    return OutboxEntry(f"msg_{secrets.token_hex(12)}", subject, 0, 0, body, route.name, priority, time.time())


def build_alert_entry(route: Route, event_type: str, alert: Alert) -> OutboxEntry:
    data = {name: getattr(alert, name) for name in _EVENT_FIELDS}
    return build_entry(route, event_type, data, PRIORITIES[alert.urgency], alert.subject)

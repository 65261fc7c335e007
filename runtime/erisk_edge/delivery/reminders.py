"""Repeats and escalates acute alerts that nobody has taken. The schedule is stored, so it survives a restart."""

import time

import msgspec

from ..results import Alert
from ..stores import Store
from ..stores.base import MAX_CLOCK_SKEW_SECONDS
from ..stores.records import decode_value
from .destination import Route, build_alert_entry

_MAX_INTERVAL_SECONDS = 3600


class _Reminder(msgspec.Struct):
    scheduled: float
    due: float
    count: int = 0

    def is_due(self, now: float) -> bool:
        return self.due <= now or self.scheduled > now + MAX_CLOCK_SKEW_SECONDS  # the clock was set back


def _decode_reminder(value: bytes) -> _Reminder:
    return decode_value(value, _Reminder) or _Reminder(0, 0)  # a damaged reminder is due


def get_reminder_prefix(name: str) -> str:
    return f"reminder/{name}/"


def schedule_reminder(store: Store, route: Route, alert: Alert) -> None:
    """Schedule the first reminder of `alert`. A later event never postpones it."""
    if not route.reminder_seconds:
        return
    key, now = get_reminder_prefix(route.name) + alert.id, time.time()
    reminder = _Reminder(now, now + route.reminder_seconds * (2 if route.is_escalation else 1))
    if value := store.get_value(key):
        reminder.due = min(reminder.due, _decode_reminder(value).due)
    store.set_value(key, msgspec.json.encode(reminder), alert.subject)


def enqueue_due_reminders(store: Store, route: Route) -> None:
    """Add the due reminders of `route` to the outbox. The interval doubles after each, up to an hour."""
    if not (base_interval := route.reminder_seconds):
        return
    prefix, now = get_reminder_prefix(route.name), time.time()
    with store.begin_read_transaction():
        keys = [key for key, value in store.get_values(prefix).items() if _decode_reminder(value).is_due(now)]
    for key in keys:
        with store:
            # Read again under the key's lock: another server may have sent it.
            if not (value := store.get_value(key)) or not (reminder := _decode_reminder(value)).is_due(now):
                continue
            alert = store.get_alert(key.removeprefix(prefix))
            if alert is None or alert.status != "open":
                store.delete_value(key)
                continue
            interval = min(base_interval * 2 ** min(reminder.count, 16), max(base_interval, _MAX_INTERVAL_SECONDS))
            if alert.taken_by is None:  # a taken alert keeps its schedule, because it can be released
                event_type = "alert.escalated" if route.is_escalation else "alert.reminder"
                store.save_outbox_entries([build_alert_entry(route, event_type, alert)])
                reminder.count += 1
            reminder.scheduled, reminder.due = now, now + interval
            store.set_value(key, msgspec.json.encode(reminder), alert.subject)

"""Adds alerts and service notices to the outbox, runs the workers, and reports their status."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from ..errors import InputError
from ..logs import log
from ..results import PRIORITIES, Alert
from ..stores import Store
from ..stores.memory import MemoryStore
from ..stores.records import decode_value
from .destination import ACUTE, Destination, Route, build_alert_entry, build_entry
from .reminders import get_reminder_prefix, schedule_reminder
from .worker import DestinationWorker

DeliveryState = Literal["ok", "failing", "unconfigured"]

PROBLEM_KEY_PREFIX = "problem/"  # followed by a problem code; the key exists while the problem does
_ROUTE_KEY_PREFIX = "route/"
_DURABLE_CLOSE_TIMEOUT_SECONDS = 3
_MEMORY_CLOSE_TIMEOUT_SECONDS = 10


class DestinationStatus(msgspec.Struct):
    """`failing` counts the `pending` entries that have had a failed attempt. `error` is the cause of one."""

    name: str
    pending: int = 0
    failing: int = 0
    error: str | None = None
    configured: bool = True


class DeliveryStatus(msgspec.Struct):
    """Whether alerts reach anybody. `problems` has the codes of the Telegram bot's current faults."""

    state: DeliveryState
    pending: int
    destinations: list[DestinationStatus]
    problems: list[str]


class Dispatcher:
    """Delivers the outbox of `store` to `destinations`. With no destination, it starts no thread."""

    def __init__(self, store: Store, destinations: Sequence[Destination]) -> None:
        if not all(isinstance(destination, Destination) for destination in destinations):
            raise InputError("destinations must be objects such as Webhook(url, secret) or AppriseDestination(url)")
        self.store, self._is_volatile = store, isinstance(store, MemoryStore)
        self._routes = {destination.route.name: destination.route for destination in destinations}
        if len(self._routes) < len(destinations):
            raise InputError(f"destination names must be unique, got {[other.route.name for other in destinations]}")
        with store.begin_read_transaction():
            stored_routes = self._load_routes()
        if changed_routes := [route for name, route in self._routes.items() if stored_routes.get(name) != route]:
            with store:
                for route in changed_routes:
                    store.set_value(_ROUTE_KEY_PREFIX + route.name, msgspec.json.encode(route))
        self._workers: dict[str, DestinationWorker] = {}
        self._reported_names = set(self._routes)
        for status in self.get_status().destinations:
            if status.pending:
                self._report_if_unconfigured(status.name, status.pending)
        self._workers = {other.route.name: DestinationWorker(store, other) for other in destinations}

    def _report_if_unconfigured(self, name: str, entry_count: int) -> None:
        if name not in self._reported_names:
            self._reported_names.add(name)
            log.warning(
                "this process cannot deliver to the destination %s (entries waiting in the outbox: %d). If no other "
                "server does, configure it, or discard them with `erisk-edge remove-destination %s`",
                *(name, entry_count, name),
            )

    def _load_routes(self) -> dict[str, Route]:
        if self._is_volatile:  # no other process can have added one
            return {}
        values = self.store.get_values(_ROUTE_KEY_PREFIX).items()
        routes = (decode_value(value, Route) or Route(key.removeprefix(_ROUTE_KEY_PREFIX)) for key, value in values)
        return {route.name: route for route in routes}

    def enqueue_alert(self, alert: Alert, opened: bool) -> None:
        """Call inside the transaction that saves `alert`, and call `wake` after the commit."""
        for _, route in sorted((self._load_routes() | self._routes).items()):  # sorted: the order of the key locks
            if not route.is_escalation:
                event_type = "alert.opened" if opened else "alert.updated"
                self.store.save_outbox_entries([build_alert_entry(route, event_type, alert)])
                self._report_if_unconfigured(route.name, 1)
            if alert.urgency != "routine":
                schedule_reminder(self.store, route, alert)

    def enqueue_notice(self, text: str) -> None:
        """Add a service notice for the moderators. Call inside a transaction, and call `wake` after the commit."""
        routes = [route for route in self._routes.values() if route.receives_notices]
        self.store.save_outbox_entries([build_entry(route, "notice", {"text": text}, ACUTE) for route in routes])

    def wake(self) -> None:
        for worker in self._workers.values():
            worker.wake()

    def get_status(self) -> DeliveryStatus:
        with self.store.begin_read_transaction():
            names = self._load_routes() | self._routes
            summaries = self.store.summarize_outbox()
            problems = sorted(key.removeprefix(PROBLEM_KEY_PREFIX) for key in self.store.get_values(PROBLEM_KEY_PREFIX))
        statuses = {name: DestinationStatus(name) for name in names}
        for name, pending, failing, error in summaries:
            statuses[name] = DestinationStatus(name, pending, failing, error or None)
        for name, status in statuses.items():
            status.configured = name in self._routes
            if status.pending and not status.configured:
                status.error = "not configured"
            elif (worker := self._workers.get(name)) and worker.is_disabled:
                status.error = "status 410: disabled until a restart"
        state: DeliveryState = "ok" if self._routes else "unconfigured"
        if any(status.error for status in statuses.values()):
            state = "failing"
        return DeliveryStatus(
            state, sum(status.pending for status in statuses.values()), [*statuses.values()], problems
        )

    def close(self) -> None:
        """Send what is due, for a limited time. An in-memory outbox is lost afterwards, so it gets longer."""
        workers, self._workers = self._workers, {}
        for worker in workers.values():
            timeout = _MEMORY_CLOSE_TIMEOUT_SECONDS if self._is_volatile else _DURABLE_CLOSE_TIMEOUT_SECONDS
            worker.request_stop(timeout, ignore_backoff=self._is_volatile)
        for worker in workers.values():
            worker.join()
        if not (self._is_volatile and workers):
            return
        for status in self.get_status().destinations:
            if status.pending:
                log.error(
                    "%d undelivered entries for %s are lost (%s), because the store is in memory: use a SQLite file",
                    *(status.pending, status.name, status.error or "timeout"),
                )


def remove_destination(store: Store, name: str) -> int:
    """Delete the route, the reminders and the outbox entries of `name`. Return the number of entries."""
    with store:
        entries = [
            entry
            for priority in PRIORITIES.values()
            for entry in store.lock_due_outbox_entries(name, priority, math.inf, 2**31)
        ]
        if not entries and store.get_value(_ROUTE_KEY_PREFIX + name) is None:
            names = {key.removeprefix(_ROUTE_KEY_PREFIX) for key in store.get_values(_ROUTE_KEY_PREFIX)}
            names.update(summary[0] for summary in store.summarize_outbox())
            raise InputError(f"the store has no destination {name!r}; it has: {', '.join(sorted(names)) or 'none'}")
        for key in (_ROUTE_KEY_PREFIX + name, *store.get_values(get_reminder_prefix(name))):
            store.delete_value(key)
        store.delete_outbox_entries([entry.id for entry in entries])
    return len(entries)

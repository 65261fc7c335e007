"""Sends the outbox entries of one destination: by priority, concurrently, and each under a total deadline."""

import math
import random
import threading
import time
from collections import Counter

from ..logs import log, log_failure
from ..stores import OutboxEntry, Store
from .destination import ACUTE, IMMINENT, ROUTINE, TIMEOUT_SECONDS, DeliveryError, Destination
from .reminders import enqueue_due_reminders

_POLL_SECONDS = 0.5
_BUSY_SECONDS = 30
_ERROR_DELAY_SECONDS = 2
_LEASE_SECONDS = 6  # renewed during an attempt, so it expires only if the process has died
_LOG_INTERVAL_SECONDS = 60
_MAX_BACKOFF_SECONDS = {IMMINENT: 30, ACUTE: 30, ROUTINE: 300}
_MAX_RETRY_AFTER_SECONDS = 3600
# Concurrent attempts by (priority, is a retry). The pools are separate, so that none can exhaust another.
_POOL_SIZES = {
    (IMMINENT, False): 128,
    (IMMINENT, True): 16,
    (ACUTE, False): 256,
    (ACUTE, True): 16,
    (ROUTINE, False): 16,
    (ROUTINE, True): 16,
}
_CONNECT_INTERVAL_SECONDS = 0.002  # simultaneous connections would overflow a small listen backlog
_ORDERING_TIMEOUT_SECONDS = 0.3
_MAX_FINAL_ATTEMPTS = 3


def _get_pool(entry: OutboxEntry) -> tuple[int, bool]:
    return entry.priority, entry.attempts > 0


def _reschedule_entry(entry: OutboxEntry, delay: float) -> OutboxEntry:
    now = time.time()
    return entry._replace(scheduled=now, due=now + delay)


def _record_failure(entry: OutboxEntry, error: DeliveryError) -> OutboxEntry:
    backoff = min(2 ** min(entry.attempts, 16), _MAX_BACKOFF_SECONDS[entry.priority]) * random.uniform(0.75, 1.25)
    delay = max(backoff, min(error.retry_after, _MAX_RETRY_AFTER_SECONDS))
    return _reschedule_entry(entry, delay)._replace(attempts=entry.attempts + 1, error=str(error))


class _Attempt:
    def __init__(self, entry: OutboxEntry) -> None:
        self.entry = entry
        self.start_time = self.renewal_time = time.monotonic()
        self.done = threading.Event()
        self.is_obsolete = False
        self.error: DeliveryError | None = DeliveryError("timeout")  # until the destination returns


class DestinationWorker:
    """One thread updates the outbox. Each attempt has a daemon thread, which is abandoned at its deadline."""

    def __init__(self, store: Store, destination: Destination) -> None:
        self._store, self._destination, self._name = store, destination, destination.route.name
        self.is_disabled = False
        self._attempts: dict[str, _Attempt] = {}
        self._abandoned: list[_Attempt] = []
        self._routine_attempts: list[_Attempt] = []
        self._resume_time = self._reminder_time = self._busy_until = 0.0
        self._log_times: dict[str, float] = {}
        self._stop_deadline = math.inf
        self._final_attempts: Counter[str] | None = None  # counted while an in-memory outbox is closing
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name=f"delivery-{destination.route.name}", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def request_stop(self, timeout: float, ignore_backoff: bool) -> None:
        """Stop when nothing is left to send, or after `timeout` seconds."""
        self._final_attempts = Counter() if ignore_backoff else None
        self._stop_deadline = time.monotonic() + timeout
        self.wake()

    def join(self) -> None:
        self._thread.join()

    def _run_loop(self) -> None:
        while True:
            self._woken.clear()
            deadline, delay = self._stop_deadline, _POLL_SECONDS
            try:
                if time.monotonic() >= deadline:
                    self._release_leases()
                    return
                self._run_cycle()
                is_paused = self._final_attempts is not None and time.monotonic() < self._resume_time < deadline
                if deadline < math.inf and not self._attempts and not is_paused:
                    return
            except Exception as error:
                self._log_rarely("cycle", error)
                if deadline < math.inf:
                    return
                delay = _ERROR_DELAY_SECONDS
            self._woken.wait(delay)

    def _run_cycle(self) -> None:
        self._record_results()
        if self.is_disabled:
            return
        if self._may_have_entries():
            self._start_attempts()
        if (interval := self._destination.route.reminder_seconds) and time.monotonic() >= self._reminder_time:
            self._reminder_time = time.monotonic() + min(interval / 4, 5)
            enqueue_due_reminders(self._store, self._destination.route)

    def _may_have_entries(self) -> bool:
        """An idle worker takes no write lock, and a busy one does not count the outbox in every cycle."""
        if time.monotonic() >= self._busy_until:
            with self._store.begin_read_transaction():
                if any(name == self._name for name, *_ in self._store.summarize_outbox()):
                    self._busy_until = time.monotonic() + _BUSY_SECONDS
        return time.monotonic() < self._busy_until

    def _record_results(self) -> None:
        now = time.monotonic()
        results = {
            attempt: attempt.error
            for attempt in self._attempts.values()
            if attempt.done.is_set() or now > attempt.start_time + TIMEOUT_SECONDS
        }
        renewals = [
            attempt
            for attempt in self._attempts.values()
            if attempt not in results and now > attempt.renewal_time + _LEASE_SECONDS / 3
        ]
        if not results and not renewals:
            return
        updates = [_record_failure(attempt.entry, error) for attempt, error in results.items() if error]
        updates += [_reschedule_entry(attempt.entry, _LEASE_SECONDS) for attempt in renewals]
        with self._store as store:
            store.delete_outbox_entries([attempt.entry.id for attempt, error in results.items() if not error])
            store.update_outbox_entries(updates)
        for attempt in renewals:
            attempt.renewal_time = now
        for attempt, error in results.items():
            del self._attempts[attempt.entry.id]
            if error:
                self.is_disabled |= error.is_gone
                self._resume_time = max(self._resume_time, now + min(error.retry_after, _MAX_RETRY_AFTER_SECONDS))
                self._log_rarely(str(error), error)
        self._abandoned = [attempt for attempt in (*self._abandoned, *results) if not attempt.done.is_set()]

    def _get_free_slots(self) -> Counter[tuple[int, bool]]:
        now = time.monotonic()
        slots = Counter(_POOL_SIZES)
        slots.subtract(_get_pool(attempt.entry) for attempt in self._attempts.values())
        # Threads that outlive their deadline limit the retries, and so cannot accumulate without bound.
        slots.subtract((attempt.entry.priority, True) for attempt in self._abandoned)
        if now < self._resume_time:  # Retry-After pauses everything but an acute alert's first attempt
            return Counter({pool: slots[pool] for pool in ((IMMINENT, False), (ACUTE, False))})
        if self._final_attempts is not None:
            slots[ROUTINE, False] += _POOL_SIZES[IMMINENT, False]
        return slots

    def _get_routine_quota(self) -> float:
        cutoff = time.monotonic() - 60
        self._routine_attempts = [
            item for item in self._routine_attempts if item.start_time > cutoff and not item.is_obsolete
        ]
        return (self._destination.max_routine_per_minute or math.inf) - len(self._routine_attempts)

    def _claim_entries(self) -> list[OutboxEntry]:
        slots, final_attempts = self._get_free_slots(), self._final_attempts
        claimed: list[OutboxEntry] = []
        with self._store as store:
            for priority in (IMMINENT, ACUTE, ROUTINE):
                quota = self._get_routine_quota() if priority == ROUTINE else math.inf
                if (limit := max(slots[priority, False], 0) + max(slots[priority, True], 0)) == 0:
                    continue
                now, limit = (time.time(), limit) if final_attempts is None else (math.inf, 2**31)
                for entry in store.lock_due_outbox_entries(self._name, priority, now, limit):
                    is_exhausted = final_attempts is not None and final_attempts[entry.id] >= _MAX_FINAL_ATTEMPTS
                    if (
                        slots[_get_pool(entry)] > 0
                        and quota > 0
                        and entry.id not in self._attempts
                        and not is_exhausted
                    ):
                        slots[_get_pool(entry)] -= 1
                        quota -= 1
                        claimed.append(entry)
            if claimed:
                store.update_outbox_entries([_reschedule_entry(entry, _LEASE_SECONDS) for entry in claimed])
        if final_attempts is not None:
            final_attempts.update(entry.id for entry in claimed)
        return claimed

    def _start_attempts(self) -> None:
        for index, entry in enumerate(self._claim_entries()):
            earlier = (
                other
                for other in reversed(self._attempts.values())
                if other.entry.priority <= entry.priority
                and (self._destination.is_ordered or other.entry.subject == entry.subject)
            )
            attempt = _Attempt(entry)
            arguments = (attempt, next(earlier, None), index * _CONNECT_INTERVAL_SECONDS)
            threading.Thread(target=self._run_attempt, args=arguments, name="delivery-attempt", daemon=True).start()
            self._attempts[entry.id] = attempt
            if entry.priority == ROUTINE and self._destination.max_routine_per_minute:
                self._routine_attempts.append(attempt)

    def _run_attempt(self, attempt: _Attempt, predecessor: _Attempt | None, delay: float) -> None:
        if predecessor:
            predecessor.done.wait(_ORDERING_TIMEOUT_SECONDS)
        time.sleep(max(attempt.start_time + delay - time.monotonic(), 0))
        try:
            attempt.is_obsolete = not self._destination.send_entry(attempt.entry, self._store)
            attempt.error = None
        except DeliveryError as error:
            attempt.error = error
        except Exception as error:
            self._log_rarely(f"attempt {type(error).__name__}", error)
            attempt.error = DeliveryError(type(error).__name__)
        attempt.done.set()
        self.wake()

    def _release_leases(self) -> None:
        """Make the unfinished attempts due, so that the next process need not wait for their leases."""
        self._record_results()
        with self._store as store:
            store.update_outbox_entries([attempt.entry for attempt in self._attempts.values()])

    def _log_rarely(self, key: str, error: Exception) -> None:
        """Log `error` at most once a minute for each `key`."""
        if time.monotonic() < self._log_times.get(key, 0):
            return
        self._log_times[key] = time.monotonic() + _LOG_INTERVAL_SECONDS
        name = self._name
        if isinstance(error, DeliveryError) and error.is_gone:
            log.error("delivery to %s is disabled until a restart (%s); its entries stay in the outbox", name, error)
        else:
            log_failure(f"delivery to {name} failed and will be retried", error)

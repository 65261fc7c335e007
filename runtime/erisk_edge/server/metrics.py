"""Prometheus metrics. No label contains client input."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from ..results import Assessment, Backlog

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)


class Metrics:
    def __init__(self, risks: Iterable[str], get_queue_length: Callable[[], int]) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Histogram(
            "erisk_request_seconds", "Request latency.", ["route", "status"], buckets=_BUCKETS, registry=registry
        )
        self.get_latency_observer = cache(lambda *labels: requests.labels(*labels).observe)  # `labels` is slow
        self._messages = Counter("erisk_messages", "Messages applied.", registry=registry)
        self._duplicates = Counter("erisk_duplicates", "Messages skipped as duplicates.", registry=registry)
        self._skipped = Counter("erisk_messages_skipped", "Messages not read for lack of consent.", registry=registry)
        self._raised = Counter("erisk_alerts_raised", "Alerts opened or updated.", ["risk"], registry=registry)
        self._open = Gauge("erisk_open_alerts", "Alerts waiting for a review.", ["risk"], registry=registry)
        self._outbox = Gauge("erisk_outbox", "Undelivered notifications.", registry=registry)
        self._store_up = Gauge("erisk_store_up", "1 if the store accepts writes.", registry=registry)
        self._damaged = Gauge("erisk_damaged_records", "Unreadable records found so far.", registry=registry)
        waiting = Gauge("erisk_messages_waiting", "Messages queued or being applied.", registry=registry)
        waiting.set_function(get_queue_length)
        self._risks = set(risks)
        for risk in self._risks:
            self._raised.labels(risk)  # starts at 0, so that the first alert shows as an increase

    def count_assessments(self, assessments: Sequence[Assessment]) -> None:
        applied_count = 0
        for assessment in assessments:
            if assessment.skipped:
                self._skipped.inc()
            elif assessment.duplicate:
                self._duplicates.inc()
            else:
                applied_count += 1
            for alert in assessment.alerts:
                self._raised.labels(alert.risk).inc()
        self._messages.inc(applied_count)

    def render_exposition(self, store_up: bool, backlog: Backlog | None) -> bytes:
        """If `backlog` is None, its gauges keep their last values."""
        self._store_up.set(store_up)
        if backlog is not None:
            self._outbox.set(backlog.outbox)
            self._damaged.set(backlog.damaged_records)
            self._risks |= set(backlog.open_alerts)  # includes operator phrases and an earlier model's risks
            for risk in self._risks:
                self._open.labels(risk).set(backlog.open_alerts.get(risk, 0))
        return generate_latest(self._registry)

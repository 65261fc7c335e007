"""The headline figures of a report: ratios between measurements of the same run, and peak memory."""

from collections.abc import Iterator

from .results import BenchmarkReport, Comparison, ServiceResult
from .servers import ARRAY_SIZE, CONNECTION_COUNT
from .systems import BASELINE, LABELS

_SINGLES = f"single messages on {CONNECTION_COUNT} connections"
# Name: the keys of two rates.
_RATE_RATIOS = {
    f"Durable HTTP, {_SINGLES}, against `observe`": ("sqlite_singles", "observe"),
    "The same with `mentions=false`": ("no_mentions", "observe"),
    f"Durable HTTP, arrays of {ARRAY_SIZE}, against `observe_many`": ("sqlite_arrays", "observe_many"),
    "`serve --workers 2` against one worker, single messages": ("workers_singles", "sqlite_singles"),
    "`serve --workers 2` against one worker, arrays": ("workers_arrays", "sqlite_arrays"),
    "Two servers on PostgreSQL against one, single messages": ("postgres_pair_singles", "postgres_singles"),
    "`score --json` against `observe_many`": ("score", "observe_many"),
    "`score --jobs 2` against one job": ("score_jobs", "score"),
}


def _compare_service(service: ServiceResult) -> Iterator[Comparison]:
    rates, (first, last) = service.rates, service.subjects
    for name, (measured, reference) in _RATE_RATIOS.items():
        if measured in rates:
            yield Comparison(f"Rate: {name}", rates[measured].per_second / rates[reference].per_second)
    yield Comparison(
        f"Server's RAM, {last.subjects:,} subjects against {first.subjects:,}", last.peak_mb / first.peak_mb
    )
    yield Comparison("Idle server's CPU", 100 * service.idle_cpu, "%")


def compare_results(report: BenchmarkReport) -> Iterator[Comparison]:
    baseline = report.systems[BASELINE]
    for name, system in report.systems.items():
        if not name.startswith(BASELINE):
            yield Comparison(f"Rate: `observe` against {LABELS[name]}", system.single.times_ours)
            yield Comparison(f"Rate: `observe_many` against {LABELS[name]} in batches", system.batched.times_ours)
    name = "Time per character in a message of 10,000, against the same text as a batch of short messages"
    yield Comparison(name, report.long_message_ratio)
    (early, early_time), (late, late_time) = report.history_us
    yield Comparison(f"Time of a subject's message {late:,} against message {early}", late_time / early_time)
    yield Comparison("Peak RAM, embedded", max(baseline.single.peak_mb, baseline.batched.peak_mb), " MB")
    if report.service:
        yield from _compare_service(report.service)

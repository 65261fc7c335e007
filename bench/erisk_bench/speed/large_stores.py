"""Times a server whose SQLite store has many subjects or many alerts."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

from erisk_edge import Message, Monitor

from .load import run_load_test
from .processes import read_peak_mb
from .results import StoreGrowth
from .servers import ARRAY_SIZE, Server, build_payloads, run_server
from .systems import Record
from .workload import split_batches

_ALERT_PHRASE = "necesito ayuda"
_PAGE_SIZE = 50


def _scatter_id(number: int) -> int:
    """Sequential ids would all be inserted into the last B-tree page."""
    return number * 2654435761 % 2**32


def _time_erasure(server: Server, subject_id: str) -> tuple[float, float]:
    """Return the milliseconds to erase one subject, and the longest wait of another's messages meanwhile."""
    payload, waits = {"subject": "bystander", "text": "hola"}, list[float]()
    with ThreadPoolExecutor(1) as pool:
        erasure = pool.submit(server.time_request, "DELETE", f"/v1/subjects/{subject_id}")
        while not waits or not erasure.done():
            waits.append(server.time_request("POST", "/v1/messages", payload, retry=True))
            sleep(0.02)
    return erasure.result(), max(waits)


def measure_store_growth(
    model: Path, records: Sequence[Record], store: Path, subject_counts: tuple[int, int], seconds: float
) -> list[StoreGrowth]:
    """Measure a new server after 5 messages from each of `subject_counts[0]` subjects, then 1 from each of `[1]`."""
    texts, results = cycle(text for _, text in records), []
    with run_server(model, store) as server:
        for count, repeat_count in zip(subject_counts, (5, 1), strict=True):
            requests = (
                server.build_post(build_payloads((_scatter_id(number), next(texts)) for number in numbers))
                for numbers in split_batches(range(count), ARRAY_SIZE) * repeat_count
            )
            reached_count = min(count, run_load_test([server.port], requests, seconds).response_count * ARRAY_SIZE)
            sizes_mb = read_peak_mb(server.pid), store.stat().st_size / 1e6
            results.append(StoreGrowth(reached_count, *sizes_mb, *_time_erasure(server, "s0")))
    return results


def _create_alerts(model: Path, store: Path, count: int, seconds: float) -> int:
    """Raise one alert per subject with an alert phrase, which works with any model. Return the count of open alerts."""
    deadline = perf_counter() + seconds
    with Monitor(model, store, alert_phrases=[_ALERT_PHRASE]) as monitor:
        for numbers in split_batches(range(count), 1000):
            monitor.observe_many(
                Message(_scatter_id(number), _ALERT_PHRASE, display_name=f"María {number}") for number in numbers
            )
            if (alert_count := monitor.count_alerts()) >= count or perf_counter() > deadline:
                break
    return alert_count


def measure_console(model: Path, store: Path, count: int, seconds: float) -> tuple[int, dict[str, float]]:
    """Return the count of open alerts, and the median milliseconds of the console's requests."""
    alert_count = _create_alerts(model, store, count, seconds)
    requests = {
        "Queue, first page": ("GET", "/v1/console/queue", None),
        "Queue, last page": ("GET", f"/v1/console/queue?offset={max(0, alert_count - _PAGE_SIZE)}", None),
        "Search that matches everyone": ("POST", "/v1/console/search", {"search": "maria"}),
        "Search that matches nobody": ("POST", "/v1/console/search", {"search": "nadie"}),
    }
    with run_server(model, store) as server:
        return alert_count, {
            name: median(server.time_request(*request) for _ in range(5)) for name, request in requests.items()
        }

"""Times the commands and the durable server, interleaved with the embedded API on the same messages."""

import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from itertools import cycle, islice
from math import ceil
from pathlib import Path
from time import perf_counter, sleep
from typing import NamedTuple

import msgspec

from erisk_edge import EriskError
from erisk_edge.client import StoreClient

from .bot import measure_bot_intake
from .large_stores import measure_console, measure_store_growth
from .load import build_request
from .processes import ERISK_EDGE, BenchmarkTarget, Worker, build_environment, read_total_peak_mb
from .results import ServiceResult, Throughput
from .runner import BATCH_SIZE
from .servers import ARRAY_SIZE, CONNECTION_COUNT, Server, build_payloads, measure_load, run_server
from .systems import Record
from .workload import split_batches

type Measurements = dict[str, Callable[[], Throughput]]


class ServiceSizes(NamedTuple):
    rounds: int = 3
    scored: int = 200_000
    few_subjects: int = 10_000
    many_subjects: int = 1_000_000
    alerts: int = 100_000


def _measure_command(
    records: Sequence[Record], count: int, directory: Path, name: str, *options: str
) -> tuple[Throughput, int]:
    """Time a whole process on a file of `count` messages. Also return its count of output lines."""
    source, payloads = directory / "messages.jsonl", build_payloads(islice(cycle(records), count))
    rows = (
        [payload | {"message_id": str(index)} for index, payload in enumerate(payloads)]
        if name == "import"
        else payloads
    )
    source.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    command = [*ERISK_EDGE, name, str(source), *options]
    with tempfile.TemporaryFile(dir=directory) as output, tempfile.TemporaryFile(dir=directory) as log:
        start, peak_mb = perf_counter(), 0.0
        with subprocess.Popen(command, stdout=output, stderr=log, env=build_environment()) as process:
            while process.poll() is None:
                peak_mb = max(peak_mb, read_total_peak_mb(process.pid))
                sleep(0.05)
        seconds = perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise EriskError(f"{name} exited with status {process.returncode}: {log.read().decode()[-500:]}")
        output.seek(0)
        return Throughput(count / seconds, peak_mb), sum(1 for _ in output)


def _measure_score(model: Path, records: Sequence[Record], directory: Path, count: int, jobs: int = 1) -> Throughput:
    options = "--json", "--model", str(model), "--jobs", str(jobs)
    result, line_count = _measure_command(records, count, directory, "score", *options)
    if line_count != count:
        raise EriskError(f"score assessed {line_count} of {count} messages")
    return result


def _measure_import(model: Path, records: Sequence[Record], directory: Path, count: int) -> Throughput:
    options = "--assume-consent", "--model", str(model), "--store", str(store := directory / "import.db")
    result, _ = _measure_command(records, count, directory, "import", *options)
    with StoreClient(store) as client:
        if (stored_count := sum(export.assessment.messages_seen for export in client.export())) != count:
            raise EriskError(f"import stored {stored_count} of {count} messages")
    return result


def _measure_embedded(worker: Worker, records: Sequence[Record], size: int, seconds: float) -> Throughput:
    message_count, elapsed = worker("repeat_calls", split_batches(records, size), seconds)
    return Throughput(message_count / elapsed)


def _plan_http(name: str, servers: Sequence[Server], records: Sequence[Record], seconds: float) -> Measurements:
    """Warm up `servers`, and return their measurements with arrays and with single messages."""
    payloads, build_post = build_payloads(records), servers[0].build_post
    arrays, singles = [*map(build_post, split_batches(payloads, ARRAY_SIZE))], [*map(build_post, payloads)]
    measure_load(servers, arrays, len(servers), seconds / 3)
    return {
        f"{name}_arrays": partial(measure_load, servers, arrays, len(servers), seconds, ARRAY_SIZE),
        f"{name}_singles": partial(measure_load, servers, singles, CONNECTION_COUNT, seconds),
    }


def _run_rounds(measurements: Measurements, round_count: int) -> dict[str, Throughput]:
    """Return each measurement's round with the median rate."""
    rounds = [{name: measure() for name, measure in measurements.items()} for _ in range(round_count)]
    return {name: sorted(results[name] for results in rounds)[round_count // 2] for name in measurements}


def measure_service(
    targets: Sequence[BenchmarkTarget],
    records: Sequence[Record],
    cache: Path,
    seconds: float,
    sizes: ServiceSizes,
    postgres_url: str | None = None,
) -> ServiceResult:
    """Files go under `cache`, because /tmp may be in RAM, where a commit is free."""
    model, duration = targets[0].directory, seconds / 6
    records = list(islice(cycle(records), ceil(len(records) / BATCH_SIZE) * BATCH_SIZE))  # so that every array is full
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=cache) as scratch, ExitStack() as stack:
        directory, workers = Path(scratch), [stack.enter_context(Worker(target)) for target in targets]
        slowest = min(_measure_embedded(worker, records, BATCH_SIZE, duration / 3) for worker in workers)
        scored_count = max(10, min(sizes.scored, int(slowest.per_second * 3 * seconds)))
        measure_score = partial(_measure_score, model, records, directory)
        plan: Measurements = {
            "score": partial(measure_score, scored_count),
            "score_jobs": partial(measure_score, scored_count, 2),
            "observe_many": partial(_measure_embedded, workers[0], records, BATCH_SIZE, duration),
            "observe": partial(_measure_embedded, workers[0], records, 1, duration),
        }
        server = stack.enter_context(run_server(model, directory / "sqlite.db"))
        plan |= _plan_http("sqlite", [server], records, duration)
        requests = [server.build_post(payload, "?mentions=false") for payload in build_payloads(records)]
        for name, variant in (("no_mentions", requests), ("empty_route", [build_request("/healthz", server.token)])):
            plan[name] = partial(measure_load, [server], variant, CONNECTION_COUNT, duration)
        parallel_server = stack.enter_context(run_server(model, directory / "workers.db", workers="2"))
        plan |= _plan_http("workers", [parallel_server], records, duration)
        if postgres_url:
            servers = [stack.enter_context(run_server(model, postgres_url)) for _ in range(2)]
            plan |= _plan_http("postgres", servers[:1], records, duration)
            plan |= _plan_http("postgres_pair", servers, records, duration)
        rates, idle_cpu = _run_rounds(plan, sizes.rounds), server.measure_idle_cpu(seconds * 2 / 3)
        stack.close()

        rates["score_small"] = measure_score(scored_count // 10)
        rates["import"] = _measure_import(model, records, directory, scored_count // 2)
        if find_spec("aiogram"):
            rates["bot"] = measure_bot_intake(model, records, directory / "bot.db", seconds / 2)
        alert_count, console_ms = measure_console(model, directory / "alerts.db", sizes.alerts, 10 * seconds)
        subject_counts = sizes.few_subjects, sizes.many_subjects
        growth = measure_store_growth(model, records, directory / "subjects.db", subject_counts, 25 * seconds)
        return ServiceResult(rates, scored_count, idle_cpu, growth, alert_count, console_ms)

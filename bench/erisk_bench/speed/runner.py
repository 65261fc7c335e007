"""Times the systems in short interleaved rounds, so that machine noise affects all of them equally."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..campaign.emissions import Emissions, Meter
from .processes import BenchmarkTarget, Worker
from .results import Energy, SystemResult, Timing
from .systems import BASELINE, Record
from .workload import load_warmup_records, split_batches

BATCH_SIZE = 512
_ROUND_SIZE = 100
_FLOP_SAMPLE = 100
_MILLION = 1e6


@dataclass
class TimingSamples:
    """One system's seconds per completed call, keyed by the index of the call's first message."""

    seconds: dict[int, float] = field(default_factory=dict)
    sizes: dict[int, int] = field(default_factory=dict)
    cpu_seconds: float = 0

    def to_timing(self, baseline: TimingSamples, peak_mb: float) -> Timing:
        total, messages = sum(self.seconds.values()), sum(self.sizes.values())
        p50, p99 = np.percentile(
            [self.seconds[index] / size * _MILLION for index, size in self.sizes.items()], [50, 99]
        )
        shared = self.seconds.keys() & baseline.seconds.keys()
        ratio = sum(self.seconds[index] for index in shared) / sum(baseline.seconds[index] for index in shared)
        mean, cpu = total / messages * _MILLION, self.cpu_seconds / total
        return Timing(messages, mean, float(p50), float(p99), messages / total, ratio, cpu, peak_mb)


def time_interleaved(
    workers: Sequence[Worker], records: Sequence[Record], size: int, seconds: float
) -> dict[str, Timing]:
    """Time calls of `size` messages. Each system has `seconds` in total, and skips the calls that exceed it."""
    warmup = split_batches(load_warmup_records(), min(size, 8))
    for worker in workers:
        worker("collect_garbage")
        worker("repeat_calls", warmup, seconds / 20)
    samples = {worker.name: TimingSamples() for worker in workers}
    rounds = split_batches(range(0, len(records), size), max(1, _ROUND_SIZE // size))
    for number, starts in enumerate(rounds, 1):
        calls = [records[start : start + size] for start in starts]
        for worker in workers:
            timings = samples[worker.name]
            if (budget := seconds * number / len(rounds) - sum(timings.seconds.values())) > 0:
                worker("time_calls", warmup[:10], 0.01)  # the other systems have evicted the CPU caches
                times, cpu_seconds = worker("time_calls", calls, budget)
                timings.cpu_seconds += cpu_seconds
                for start, call, time in zip(starts, calls, times, strict=False):
                    timings.seconds[start], timings.sizes[start] = time, len(call)
    return {worker.name: samples[worker.name].to_timing(samples[BASELINE], worker.read_peak_mb()) for worker in workers}


def _measure_energy(meter: Meter, worker: Worker, records: Sequence[Record], seconds: float) -> Energy:
    cost: Emissions = {}
    with meter.accumulate_cost(cost):
        messages, _ = worker("repeat_calls", split_batches(records, 1), seconds)
    kilowatt_hours = cost["cpu_energy"] + cost["ram_energy"]  # excludes an idle GPU
    kilograms = cost["emissions"] * kilowatt_hours / cost["energy_consumed"]
    return Energy(kilowatt_hours * 1000 * _MILLION / messages, kilograms * 1000 * _MILLION / messages)


def _compute_disk_mb(directory: Path) -> float:
    return sum(path.stat().st_size for path in directory.iterdir() if path.is_file()) / _MILLION


def run_benchmarks(
    targets: Sequence[BenchmarkTarget], records: Sequence[Record], seconds: float, meter: Meter
) -> dict[str, SystemResult]:
    # Each batch size gets new processes, so that no cache contains the timed messages.
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(target)) for target in targets]
        batched = time_interleaved(workers, records, BATCH_SIZE, seconds)
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(target)) for target in targets]
        single = time_interleaved(workers, records, 1, seconds)
        libraries = {worker.name: worker("collect_garbage") for worker in workers}
        return {
            target.name: SystemResult(
                single[target.name],
                batched[target.name],
                worker.start_seconds,
                energy=_measure_energy(meter, worker, records, seconds / 5),
                flops=worker("count_flops", [text for _, text in records[:_FLOP_SAMPLE]]),
                disk_mb=_compute_disk_mb(target.directory),
                auc=target.auc,
                libraries=libraries[target.name],
            )
            for target, worker in zip(targets, workers, strict=True)
        }

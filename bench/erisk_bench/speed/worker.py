"""Runs one system in a subprocess. Requests and responses are JSON lines."""

import gc
import json
import os
import sys
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from time import perf_counter, process_time

from .systems import Record, open_system

_LIBRARIES = ("onnxruntime", "tokenizers", "torch", "transformers", "sklearn")
Call = Sequence[Record]  # one record goes to `score_one`, more to `score_many`


class WorkerJobs:
    def __init__(self, name: str, directory: Path) -> None:
        self._name, self._directory = name, directory
        self._system = open_system(name, directory)

    def _run_call(self, call: Call) -> object:
        return self._system.score_one(*call[0]) if len(call) == 1 else self._system.score_many(call)

    def time_calls(self, calls: Sequence[Call], seconds: float) -> tuple[list[float], float]:
        """Return the duration of each call that starts within `seconds`, and their total CPU time."""
        times, cpu, deadline = [], process_time(), perf_counter() + seconds
        for call in calls:
            start = perf_counter()
            self._run_call(call)
            end = perf_counter()
            times.append(end - start)
            if end > deadline:
                break
        return times, process_time() - cpu

    def repeat_calls(self, calls: Sequence[Call], seconds: float) -> tuple[int, float]:
        """Repeat `calls` for `seconds`. Return the message count and the elapsed time."""
        messages, start = 0, perf_counter()
        for call in cycle(calls):
            self._run_call(call)
            messages += len(call)
            if perf_counter() - start > seconds:
                break
        return messages, perf_counter() - start

    def collect_garbage(self) -> dict[str, str]:
        """Collect now, so that no timing includes it. Return the versions of the loaded libraries."""
        gc.collect()
        return {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}

    def count_flops(self, texts: Sequence[str]) -> float | None:
        if count := getattr(self._system, "count_flops", None):
            return count(texts) / len(texts)
        from .flops import count_flops

        def score_texts() -> None:
            system = open_system(self._name, self._directory)
            for text in texts:
                system.score_one(0, text)

        return count_flops(score_texts) / len(texts) or None

    def run_breakdown(self, measure: str, texts: Sequence[str], seconds: float) -> object:
        from . import breakdown

        return getattr(breakdown, measure)(self._directory, texts, seconds)


def _serve_jobs(name: str, directory: str) -> None:
    responses = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # keeps library output out of the responses
    jobs = WorkerJobs(name, Path(directory))
    for line in sys.stdin:
        job, arguments = json.loads(line)
        print(json.dumps(getattr(jobs, job)(*arguments)), file=responses, flush=True)


if __name__ == "__main__":
    _serve_jobs(*sys.argv[1:])

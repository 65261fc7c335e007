"""Starts the measured processes and reads their memory use."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, Self

import psutil

from erisk_edge import EriskError
from erisk_edge.cli.saved_settings import read_saved_settings

_THREAD_POOLS = ("OMP", "MKL", "OPENBLAS", "RAYON")
ERISK_EDGE = (sys.executable, "-P", "-m", "erisk_edge")
FIRST_TEXT = "llevo semanas sin ganas de nada"


def build_environment() -> dict[str, str]:
    """One thread, and none of the user's settings, which could name a real store, webhook or Telegram bot."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ERISK_EDGE_")}
    inherited |= dict.fromkeys(read_saved_settings(), "")  # an empty variable overrides the file, and counts as unset
    one_thread = {f"{pool}_NUM_THREADS": "1" for pool in _THREAD_POOLS} | {"TOKENIZERS_PARALLELISM": "false"}
    return inherited | one_thread | {"HF_HUB_DISABLE_TELEMETRY": "1"}


def read_peak_mb(pid: int) -> float:
    """Return the peak RSS, or 0 once the process has ended. macOS reports only the current RSS."""
    if sys.platform != "linux":
        with suppress(psutil.NoSuchProcess):
            memory = psutil.Process(pid).memory_info()
            return getattr(memory, "peak_wset", memory.rss) / 1e6
        return 0.0
    # Not ru_maxrss, which starts at the size of the process's parent.
    match = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) * 1024 / 1e6 if match else 0.0


def read_total_peak_mb(pid: int) -> float:
    """Return the sum of the peaks of a process and its descendants. Shared pages count once for each."""
    with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        return read_peak_mb(pid) + sum(
            read_peak_mb(child.pid) for child in psutil.Process(pid).children(recursive=True)
        )
    return 0.0


class BenchmarkTarget(NamedTuple):
    """A system under test."""

    name: str
    directory: Path
    auc: float | None = None
    python: str = sys.executable


class Worker:
    """Calls `WorkerJobs` in a target's process. `start_seconds` is the time from launch to the first result."""

    def __init__(self, target: BenchmarkTarget) -> None:
        self.name = target.name
        command = [target.python, "-P", "-m", f"{__package__}.worker", target.name, str(target.directory)]
        start = perf_counter()
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=build_environment()
        )
        self("time_calls", [[(0, FIRST_TEXT)]], 0)
        self.start_seconds = perf_counter() - start

    def __call__(self, job: str, *arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([job, arguments]).encode() + b"\n")
            self._process.stdin.flush()
        if not (response := self._process.stdout.readline()):
            raise EriskError(f"the process of {self.name} ended early, with status {self._process.wait()}")
        return json.loads(response)

    def read_peak_mb(self) -> float:
        return read_peak_mb(self._process.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

"""Time from launch to first result, compared with a process that only imports onnxruntime."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from time import perf_counter

from erisk_edge import EriskError

from .processes import ERISK_EDGE, FIRST_TEXT, build_environment
from .results import StartupTimes

_MAX_ROUNDS = 11
_EMBEDDED = "import sys; from erisk_edge import Monitor; print(Monitor(sys.argv[1]).observe(0, sys.argv[2]).risks)"


def _time_process(command: Sequence[str]) -> float:
    record = json.dumps({"subject": "ana", "text": FIRST_TEXT}).encode()
    start = perf_counter()
    if status := subprocess.run(command, input=record, stdout=subprocess.DEVNULL, env=build_environment()).returncode:
        raise EriskError(f"a process whose start was being timed ended with status {status}")
    return perf_counter() - start


def measure_startup(model: Path, seconds: float) -> StartupTimes:
    commands = (
        [sys.executable, "-P", "-c", "import onnxruntime"],
        [sys.executable, "-P", "-c", "import erisk_edge"],
        [sys.executable, "-P", "-c", _EMBEDDED, str(model), FIRST_TEXT],
        [*ERISK_EDGE, "score", "-", "--json", "--model", str(model)],
    )
    rounds: list[list[float]] = []
    deadline = perf_counter() + seconds
    while not rounds or (len(rounds) < _MAX_ROUNDS and perf_counter() < deadline):
        rounds.append([_time_process(command) for command in commands])
    return StartupTimes(*map(median, zip(*rounds, strict=True)))

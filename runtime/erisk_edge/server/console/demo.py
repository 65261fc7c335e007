"""`serve --demo`: model-written conversations, replayed into a monitor."""

import time
from pathlib import Path

from ...messages import Message
from ...monitor import Monitor
from ...service.periodic_task import PeriodicTask
from .resources import Resource

RESOURCES = [
    Resource("Línea 024 (España)", phone="024", note="Atención a la conducta suicida"),
    Resource("Emergencias (Unión Europea)", phone="112"),
]
_REPLAY_INTERVAL_SECONDS = 3
_INITIAL_GAP_SECONDS = 240


def _read_script() -> list[list[tuple[str, str, str]]]:
    """Return the initial and the replayed messages, each as (subject, text, message ID)."""
    parts: list[list[tuple[str, str, str]]] = [[]]
    for number, line in enumerate(Path(__file__).with_name("demo.txt").read_text("utf-8").splitlines()):
        if not line:
            parts.append([])
        elif not line.startswith("#"):
            subject, text = line.split(": ", 1)
            parts[-1].append((subject, text, f"m{1000 + number}"))
    return parts


def replay_demo(monitor: Monitor) -> PeriodicTask:
    """Apply the initial messages, and return a task that applies one more message per interval."""
    initial, pending = _read_script()
    start = time.time() - len(initial) * _INITIAL_GAP_SECONDS
    monitor.observe_many(Message(*line, start + n * _INITIAL_GAP_SECONDS) for n, line in enumerate(initial, 1))

    def observe_next_message() -> None:
        if pending:
            monitor.observe(*pending.pop(0))

    return PeriodicTask("demo", observe_next_message, _REPLAY_INTERVAL_SECONDS)

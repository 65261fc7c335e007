"""A daemon thread that runs a callback at an interval."""

import threading
from collections.abc import Callable

from ..logs import log_failure

_RETRY_SECONDS = 10


class PeriodicTask:
    """Calls `callback` now, then every `seconds` or on `wake`. If it returns True, it is called again at once."""

    def __init__(self, name: str, callback: Callable[[], object], seconds: float) -> None:
        self._wake_event = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run_loop, args=(name, callback, seconds), name=name, daemon=True)
        self._thread.start()

    def _run_loop(self, name: str, callback: Callable[[], object], seconds: float) -> None:
        while not self._stopping:
            try:
                delay = 0 if callback() is True else seconds
            except Exception as error:
                log_failure(name, error)
                delay = _RETRY_SECONDS
            if self._wake_event.wait(delay):
                self._wake_event.clear()

    def wake(self) -> None:
        self._wake_event.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

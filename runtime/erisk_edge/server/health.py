"""Whether the store accepts writes: the one source for /readyz, `erisk_store_up` and the console."""

import asyncio
import math
import time
from collections.abc import Callable

from ..errors import StoreError
from ..logs import log, log_failure
from . import limits

_MIN_PROBE_INTERVAL_SECONDS = 0.2  # /readyz is public, and each probe is a durable write
_MAX_STATUS_AGE_SECONDS = 5


class StoreHealth:
    """For one event loop. `probe` blocks, writes to the store, and raises StoreError on failure."""

    def __init__(self, probe: Callable[[], None]) -> None:
        self._probe = probe
        self._probe_task: asyncio.Task[None] | None = None
        self._probe_succeeded = True
        self._probe_time = -math.inf

    async def _run_probe(self) -> None:
        await asyncio.sleep(self._probe_time + _MIN_PROBE_INTERVAL_SECONDS - time.monotonic())
        try:
            await asyncio.to_thread(self._probe)
        except StoreError as error:
            if self._probe_succeeded:
                log_failure("the store is not ready", error)
            self._probe_succeeded = False
        else:
            if not self._probe_succeeded:
                log.warning("the store accepts writes again")
            self._probe_succeeded = True
        self._probe_time = time.monotonic()

    def _start_probe(self) -> asyncio.Task[None]:
        if self._probe_task is None or self._probe_task.done():  # concurrent callers share one probe
            self._probe_task = asyncio.create_task(self._run_probe())
        return self._probe_task

    def get_cached_status(self) -> bool:
        """Return the last known status without waiting, and refresh it in the background if it is old."""
        if time.monotonic() - self._probe_time > _MAX_STATUS_AGE_SECONDS:
            self._start_probe()
        return self._probe_succeeded

    async def check_status(self) -> bool:
        """Probe the store. A probe that exceeds PROBE_TIMEOUT_SECONDS counts as a failure."""
        try:
            await asyncio.wait_for(asyncio.shield(self._start_probe()), limits.PROBE_TIMEOUT_SECONDS)
        except TimeoutError:
            return False
        return self._probe_succeeded

    async def aclose(self) -> None:
        if self._probe_task is not None:
            await self._probe_task

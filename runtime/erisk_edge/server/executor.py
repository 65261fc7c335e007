"""The thread pool for handlers that block on the store."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ..errors import StoreError
from . import limits


class StoreExecutor(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(limits.STORE_THREAD_COUNT, "handler")

    async def run_blocking[T](self, function: Callable[[], T]) -> T:
        """Call `function` on a thread. Calls queued behind a stalled store expire, so their timeouts do not add up."""
        deadline = time.monotonic() + limits.QUEUE_TIMEOUT_SECONDS

        def call_before_deadline() -> T:
            if time.monotonic() > deadline:
                raise StoreError(f"the store is busy: the request was queued for over {limits.QUEUE_TIMEOUT_SECONDS} s")
            return function()

        return await asyncio.wrap_future(self.submit(call_before_deadline))

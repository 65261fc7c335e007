"""Applies the messages of HTTP requests, and completes their assessments."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

from ..batching import Batcher
from ..messages import Message
from ..results import Assessment
from .metrics import Metrics

if TYPE_CHECKING:
    from .workers import WorkerPool

_MAX_SHORT_REQUEST_CHARACTERS = 1000  # bounds how long finding mentions can block the event loop


def evaluate_mentions(assessments: Sequence[Assessment]) -> None:
    for assessment in assessments:
        assessment.mentions = [*assessment.mentions]


class MessageIntake:
    def __init__(self, batcher: Batcher, metrics: Metrics, workers: WorkerPool | None) -> None:
        self._batcher, self._metrics, self._workers = batcher, metrics, workers
        self._short_threads, self._long_threads = (ThreadPoolExecutor(4, "mentions") for _ in range(2))
        self._pending_messages: list[Message] = []
        self._pending_assessments: list[Assessment] = []
        self._pending_task: asyncio.Task[None] | None = None

    async def apply_messages(self, messages: list[Message], include_mentions: bool) -> list[Assessment]:
        """Mentions are found after the commit, so those of a long request delay no other request."""
        assessments = await self._batcher.observe_many(messages)
        self._metrics.count_assessments(assessments)
        if not include_mentions:
            for assessment in assessments:
                assessment.mentions = []
        elif sum([len(message.text) for message in messages]) > _MAX_SHORT_REQUEST_CHARACTERS:
            await self._evaluate_off_loop(messages, assessments, self._long_threads)
        elif self._workers:
            self._pending_messages += messages
            self._pending_assessments += assessments
            self._pending_task = self._pending_task or asyncio.create_task(self._evaluate_pending())
            await asyncio.shield(self._pending_task)
        else:
            evaluate_mentions(assessments)
        return assessments

    async def _evaluate_pending(self) -> None:
        """The short requests of one commit resume in one loop iteration, and share a round trip to the workers."""
        messages, assessments = self._pending_messages, self._pending_assessments
        self._pending_messages, self._pending_assessments, self._pending_task = [], [], None
        await self._evaluate_off_loop(messages, assessments, self._short_threads)

    async def _evaluate_off_loop(
        self, messages: list[Message], assessments: list[Assessment], threads: Executor
    ) -> None:
        evaluate = partial(self._workers.evaluate_mentions, messages) if self._workers else evaluate_mentions
        await asyncio.wrap_future(threads.submit(evaluate, assessments))

    async def aclose(self) -> None:
        await self._batcher.aclose()
        for threads in (self._short_threads, self._long_threads):
            threads.shutdown(cancel_futures=True)

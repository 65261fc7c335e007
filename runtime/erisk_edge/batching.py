"""A Monitor for asyncio: calls that arrive together share one encoder batch and one commit."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from .errors import OverloadError, StoreTimeoutError
from .messages import Message, validate_messages
from .monitor import Monitor
from .results import Assessment
from .service.scoring import LONG_TEXT_LENGTH

MAX_WAITING = 20_000  # messages
_BATCH_MESSAGES = 256  # a larger batch is no faster, and onnxruntime keeps its peak allocation
_BATCH_CHARACTERS = 2**17
_MAX_COLLECTION_ITERATIONS = 8


class _Call(NamedTuple):
    messages: list[Message]
    character_count: int
    future: asyncio.Future[list[Assessment]]


class _Queue:
    """Calls in arrival order, with the thread that applies them."""

    def __init__(self, name: str) -> None:
        self.calls: deque[_Call] = deque()
        self.task: asyncio.Task[None] | None = None
        self.executor = ThreadPoolExecutor(1, name)  # a single thread: each thread gets its own malloc arena
        self.enqueued_count = self.finished_count = 0  # calls

    def dequeue_batch(self) -> list[_Call]:
        batch, message_count, character_count = [], 0, 0
        while self.calls and message_count < _BATCH_MESSAGES and character_count < _BATCH_CHARACTERS:
            batch.append(call := self.calls.popleft())
            message_count += len(call.messages)
            character_count += call.character_count
        return batch


class Batcher:
    """For one event loop. Each call is atomic, and each subject's messages are applied in call order.

    Long texts go to a second thread, so they delay only later messages of the same subjects.
    A cancelled call may still be applied: set `message_id` so that a retry is idempotent.
    `finish` is called with each batch's assessments after the commit, on either thread.
    """

    def __init__(
        self, monitor: Monitor, max_waiting: int = MAX_WAITING, finish: Callable[[list[Assessment]], None] | None = None
    ) -> None:
        self._monitor, self._max_waiting, self._finish = monitor, max_waiting, finish
        self._short_queue, self._long_queue = _Queue("batcher"), _Queue("batcher-long")
        self._long_queue_subjects = Counter[str]()
        self._short_batch_finished = asyncio.Event()
        self.waiting = 0

    async def observe(self, message: Message) -> Assessment:
        return (await self.observe_many([message]))[0]

    async def observe_many(self, messages: Iterable[Message]) -> list[Assessment]:
        """Return after the commit. Raise OverloadError if the queue would exceed `max_waiting` messages."""
        messages = validate_messages(messages)
        if self.waiting and self.waiting + len(messages) > self._max_waiting:
            raise OverloadError(f"{self.waiting:,} messages are waiting: try again shortly")
        lengths = [len(message.text) for message in messages]
        call = _Call(messages, sum(lengths), asyncio.get_running_loop().create_future())
        queue = self._short_queue
        if (
            max(lengths, default=0) > LONG_TEXT_LENGTH
            or call.character_count > _BATCH_CHARACTERS
            or (self._long_queue_subjects and any(message.subject in self._long_queue_subjects for message in messages))
        ):
            queue = self._long_queue
            self._long_queue_subjects.update(message.subject for message in messages)
        queue.calls.append(call)
        queue.enqueued_count += 1
        self.waiting += len(messages)
        if queue.task is None or queue.task.done():
            queue.task = asyncio.create_task(self._drain_queue(queue))
        return await call.future

    async def _collect_pending_calls(self) -> None:
        """Yield to the event loop while calls keep arriving, so that the first does not get its own commit."""
        for _ in range(_MAX_COLLECTION_ITERATIONS):
            previous_count = self.waiting
            await asyncio.sleep(0)  # one loop iteration reads a request, and the next one runs it
            await asyncio.sleep(0)
            if self.waiting == previous_count or self.waiting >= _BATCH_MESSAGES:
                return

    async def _wait_for_earlier_short_calls(self) -> None:
        target_count = self._short_queue.enqueued_count
        while self._short_queue.finished_count < target_count:
            self._short_batch_finished.clear()
            await self._short_batch_finished.wait()

    def _apply_batch(self, messages: list[Message]) -> list[Assessment]:
        assessments = self._monitor.observe_many(messages)
        if self._finish:
            self._finish(assessments)
        return assessments

    async def _drain_queue(self, queue: _Queue) -> None:
        loop = asyncio.get_running_loop()
        while queue.calls:
            await self._collect_pending_calls()
            batch = queue.dequeue_batch()
            if queue is self._long_queue:
                await self._wait_for_earlier_short_calls()
            try:
                messages = [message for call in batch for message in call.messages]
                assessments = iter(await loop.run_in_executor(queue.executor, self._apply_batch, messages))
                for call in batch:
                    results = list(islice(assessments, len(call.messages)))
                    if not call.future.done():
                        call.future.set_result(results)
            except Exception as error:
                while queue.calls and isinstance(error, StoreTimeoutError):  # each batch would add its own timeout
                    batch.append(queue.calls.popleft())
                for call in batch:
                    if not call.future.done():
                        call.future.set_exception(error)
            finally:
                self._release_calls(queue, batch)

    def _release_calls(self, queue: _Queue, calls: list[_Call]) -> None:
        self.waiting -= sum(len(call.messages) for call in calls)
        queue.finished_count += len(calls)
        if queue is self._long_queue:
            self._long_queue_subjects -= Counter(message.subject for call in calls for message in call.messages)
        else:
            self._short_batch_finished.set()

    async def aclose(self) -> None:
        """Drain the queues. The monitor stays open."""
        for queue in (self._short_queue, self._long_queue):
            if queue.task is not None:
                await queue.task
            queue.executor.shutdown()

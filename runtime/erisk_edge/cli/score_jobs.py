"""Scores a buffered file, in this process or in several. Each subject stays in one process, which keeps its order."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import TYPE_CHECKING, Any

from ..errors import EriskError
from ..monitor import Monitor
from ..reading.progress import show_progress
from ..reading.sorting import BufferedMessage, SortedMessageBuffer
from ..results import Assessment
from .score_output import JsonFormatter

if TYPE_CHECKING:
    from concurrent.futures import Future

_BATCH_MESSAGES = 1024  # for each job
_BATCH_CHARACTERS = 2**19
_PENDING_BATCHES = 16  # keeps every job busy while the file has a long run of one subject

Formatter = Callable[[BufferedMessage, Assessment], bytes]
Lines = list[tuple[int, bytes]]  # file index and output


class _Job:
    formatter: Formatter

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._duplicate_count = monitor, 0

    def configure_output(self, formatter: Formatter, with_ids: bool) -> None:
        self.formatter, self._with_ids = formatter, with_ids

    def score_batch(self, batch: Iterable[tuple]) -> Lines:
        items = [*map(BufferedMessage._make, batch)]
        assessments = self._monitor.observe_many([item.to_message(self._with_ids) for item in items])
        self._duplicate_count += sum(assessment.duplicate for assessment in assessments)
        pairs = zip(items, assessments, strict=True)
        return [(item.file_index, line) for item, assessment in pairs if (line := self.formatter(item, assessment))]

    def get_totals(self) -> tuple[int, Formatter]:
        return self._duplicate_count, self.formatter


_worker_job: _Job  # set in a worker process only


def _start_worker(open_monitor: Callable[[], Monitor]) -> None:
    from multiprocessing import parent_process

    def exit_with_parent() -> None:
        parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    global _worker_job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    threading.Thread(target=exit_with_parent, daemon=True).start()
    _worker_job = _Job(open_monitor())


def _call_worker_job(method: Callable[..., Any], *arguments: object) -> Any:
    return method(_worker_job, *arguments)


def _split_batches(items: Iterable[BufferedMessage], job_count: int) -> Iterator[list[BufferedMessage]]:
    batch, character_count = [], 0
    for item in items:
        batch.append(item)
        character_count += len(item.text)
        if len(batch) == _BATCH_MESSAGES * job_count or character_count >= _BATCH_CHARACTERS * job_count:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


class JobPool(ExitStack):
    """Runs `job_count` jobs. Once `score_buffer` is exhausted, `formatters` has the final state of each one's copy."""

    def __init__(self, monitor: Monitor, open_monitor: Callable[[], Monitor], job_count: int) -> None:
        super().__init__()
        self._local_job, self._job_count = _Job(monitor), job_count
        self.duplicate_count, self.formatters = 0, list[Any]()
        if job_count > 1:
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context

            self._executors = [ProcessPoolExecutor(1, get_context("spawn")) for _ in range(job_count)]
            for executor in self._executors:
                self.callback(executor.shutdown, cancel_futures=True)
            # The workers load the model while this process reads the file.
            self._startups = [executor.submit(_start_worker, open_monitor) for executor in self._executors]

    def score_buffer(self, buffer: SortedMessageBuffer, formatter: Formatter) -> Iterator[tuple[int, bytes]]:
        """Yield each message's file index and output, in file order if `buffer.in_order`."""
        items = show_progress(buffer.iter_sorted(), "scoring", "message", buffer.message_counts.total())
        batches = _split_batches(items, self._job_count)
        # Tracking message IDs is slow. It matters only for duplicates, and for the IDs inside a JSON assessment.
        with_ids = buffer.has_repeated_ids or isinstance(formatter, JsonFormatter)
        if self._job_count == 1:
            self._local_job.configure_output(formatter, with_ids)
            yield from chain.from_iterable(map(self._local_job.score_batch, batches))
            totals = [self._local_job.get_totals()]
        else:
            from concurrent.futures import BrokenExecutor

            try:
                for future in self._startups:
                    future.result()
                self._call_all_jobs(_Job.configure_output, formatter, with_ids)
                yield from self._score_in_workers(buffer, batches)
                totals = self._call_all_jobs(_Job.get_totals)
            except BrokenExecutor:
                raise EriskError("a scoring process was killed, perhaps for lack of memory: lower --jobs") from None
        self.duplicate_count = sum(count for count, _ in totals)
        self.formatters = [formatter for _, formatter in totals]

    def _call_all_jobs(self, method: Callable[..., Any], *arguments: object) -> list[Any]:
        return [executor.submit(_call_worker_job, method, *arguments).result() for executor in self._executors]

    def _score_in_workers(
        self, buffer: SortedMessageBuffer, batches: Iterable[list[BufferedMessage]]
    ) -> Iterator[tuple[int, bytes]]:
        job_indices, loads = {}, [0] * self._job_count
        for subject, message_count in buffer.message_counts.most_common():  # greedy balancing, largest first
            index = job_indices[subject] = loads.index(min(loads))
            loads[index] += message_count
        pending: deque[list[Future[Lines]]] = deque()
        for batch in batches:
            shards: list[list[tuple]] = [[] for _ in loads]
            for item in batch:
                shards[job_indices[item.subject]].append(tuple(item))
            pairs = zip(self._executors, shards, strict=True)
            pending.append([pool.submit(_call_worker_job, _Job.score_batch, shard) for pool, shard in pairs if shard])
            if len(pending) == _PENDING_BATCHES:
                yield from _merge_shards(pending.popleft())
        yield from chain.from_iterable(map(_merge_shards, pending))


def _merge_shards(futures: list[Future[Lines]]) -> Lines:
    return sorted(chain.from_iterable(future.result() for future in futures))

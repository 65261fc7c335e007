"""`serve --workers N`: processes that encode texts and find mentions.

Both are pure functions of a text. The serving process still applies every message, in arrival order.
"""

import math
import multiprocessing
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from multiprocessing.connection import Connection
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from ..inference.analyzer import MessageAnalyzer
from ..inference.bundle import Bundle
from ..inference.sessions import Encoder, Floats
from ..logs import log
from ..messages import Message
from ..monitor import Monitor
from ..results import Assessment
from .allocator import configure_single_arena, release_free_memory

_MIN_CHUNK_CHARACTERS = 500  # less than this costs more to send than to process


def _run_worker(connection: Connection, bundle: Bundle, lexicons: Sequence[Path]) -> None:
    """Serve requests until the pipe closes, which it also does if the server is killed."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # sent to the process group while the server still drains
        signal.signal(signal_number, signal.SIG_IGN)
    configure_single_arena()
    encode = Encoder(bundle)
    analyzer = MessageAnalyzer(bundle, encode, lexicons)
    release_free_memory()
    # No traceback, which could quote a text: the server repeats a failed chunk itself, and logs that error.
    with suppress(Exception):
        while True:
            operation, texts = connection.recv()
            if operation == "clear":
                encode.tokenizer.clear_cache()
            else:
                connection.send(encode(texts) if operation == "encode" else [*map(analyzer.find_mentions, texts)])


class _Worker:
    def __init__(self, bundle: Bundle, lexicons: Sequence[Path]) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would inherit the listener and the store's locks
        self.erasure_count = 0  # the store's, when the worker last dropped its word cache
        self.connection, child_connection = context.Pipe()
        self._process = context.Process(target=_run_worker, args=(child_connection, bundle, lexicons))
        with child_connection:
            self._process.start()

    def stop(self) -> None:
        self.connection.close()
        self._process.kill()
        self._process.join()


class WorkerPool:
    """Thread-safe. A Batcher takes it in place of `monitor`, because it calls only `observe_many`."""

    def __init__(self, monitor: Monitor, bundle: Bundle, worker_count: int, lexicons: Sequence[Path]) -> None:
        self._monitor, self._arguments = monitor, (bundle, lexicons)
        self._idle_workers: SimpleQueue[_Worker] = SimpleQueue()
        for _ in range(worker_count):
            self._idle_workers.put(_Worker(*self._arguments))

    def _acquire_workers(self, max_count: float) -> list[_Worker]:
        workers: list[_Worker] = []
        with suppress(Empty):
            while len(workers) < max_count:
                workers.append(self._idle_workers.get_nowait())
        return workers

    def _receive_result(self, worker: _Worker) -> Any:
        """Return None if `worker` has exited. It, or its replacement, becomes idle."""
        try:
            result = worker.connection.recv()
        except EOFError, OSError:
            log.warning("a worker process has exited: starting another")
            worker.stop()
            worker, result = _Worker(*self._arguments), None
        self._idle_workers.put(worker)
        return result

    def _map_chunks(self, operation: str, texts: Sequence[str], run_locally: Callable[[slice], Any]) -> list[Any]:
        """Split `texts` among the idle workers. With none idle, use `run_locally` instead of waiting for one."""
        workers = self._acquire_workers(min(len(texts), sum(map(len, texts)) // _MIN_CHUNK_CHARACTERS))
        if not workers:
            return [run_locally(slice(None))]
        chunks = [
            slice(n * len(texts) // len(workers), (n + 1) * len(texts) // len(workers)) for n in range(len(workers))
        ]
        for worker, chunk in zip(workers, chunks, strict=True):
            with suppress(OSError):  # receiving fails too
                worker.connection.send((operation, texts[chunk]))
        results = [self._receive_result(worker) for worker in workers]
        return [run_locally(chunk) if result is None else result for chunk, result in zip(chunks, results, strict=True)]

    def _encode_texts(self, texts: Sequence[str]) -> Floats:
        return np.concatenate(self._map_chunks("encode", texts, lambda chunk: self._monitor.encode(texts[chunk])))

    def observe_many(self, messages: list[Message]) -> list[Assessment]:
        return self._monitor.observe_encoded(messages, self._encode_texts([message.text for message in messages]))

    def evaluate_mentions(self, messages: Sequence[Message], assessments: Sequence[Assessment]) -> None:
        """Replace each assessment's lazy `mentions` with a list."""
        pending = [pair for pair in zip(messages, assessments, strict=True) if not isinstance(pair[1].mentions, list)]
        texts = [message.text for message, _ in pending]
        chunks = self._map_chunks("mentions", texts, lambda chunk: [[*item.mentions] for _, item in pending[chunk]])
        for (_, assessment), mentions in zip(pending, chain.from_iterable(chunks), strict=True):
            assessment.mentions = mentions

    def poll_erasures(self) -> None:
        """`Monitor.poll_erasures`, also for the idle workers. A busy one is left for the next call."""
        self._monitor.poll_erasures()
        erasure_count = self._monitor.store.erasure_count
        for worker in self._acquire_workers(math.inf):
            if worker.erasure_count != erasure_count:
                worker.erasure_count = erasure_count
                with suppress(OSError):  # it has exited, and its next request replaces it
                    worker.connection.send(("clear", []))
            self._idle_workers.put(worker)

    def close(self) -> None:
        for worker in self._acquire_workers(math.inf):
            worker.stop()

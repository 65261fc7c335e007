"""Time per stage, and its growth with history and length. Times are in µs; `seconds` limits each measurement."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from erisk_edge import Message, Monitor
from erisk_edge.inference.bundle import Bundle
from erisk_edge.inference.sessions import Encoder, RecurrentScorer
from erisk_edge.messages import MAX_TEXT_LENGTH

_ROUND_SIZE = 50
_SHORT_HISTORY, LONG_HISTORY = 10, 10_000
LENGTHS = (100, 1000, 10_000, MAX_TEXT_LENGTH)


def _time_call(function: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    start = perf_counter()
    result = function(*arguments)
    return result, (perf_counter() - start) * 1e6


def measure_stages(directory: Path, texts: Sequence[str], seconds: float) -> dict[str, float]:
    """Time each stage separately, so that the runtime needs no timers. Two stages are derived by subtraction."""
    bundle = Bundle.from_directory(directory)
    encode, step = Encoder(bundle), RecurrentScorer(bundle)
    state = np.zeros((1, bundle.manifest.state_size), np.float32)
    samples, deadline = defaultdict(list), perf_counter() + seconds
    with Monitor(bundle) as monitor:
        for start in range(0, len(texts), _ROUND_SIZE):
            chunk = texts[start : start + _ROUND_SIZE]
            normalized, normalizing = _time_call(list, map(encode.normalize, chunk))
            _, tokenizing = _time_call(list, map(encode.tokenizer, normalized))
            features, encoding = _time_call(list, (encode([text]) for text in chunk))
            pairs = zip(chunk, features, strict=True)
            _, stepping = _time_call(
                list, (step(step.append_ngram_features([text], row), state) for text, row in pairs)
            )
            _, total = _time_call(list, (monitor.observe(index, text) for index, text in enumerate(chunk)))
            parts = {
                "normalize": normalizing,
                "tokenize": tokenizing,
                "encoder": encoding - normalizing - tokenizing,
                "step": stepping,
                "other": total - encoding - stepping,
            }
            for name, time in parts.items():
                samples[name].append(time / len(chunk))
            if perf_counter() > deadline:
                break
    return {name: median(times) for name, times in samples.items()}


def measure_history(directory: Path, texts: Sequence[str], seconds: float) -> list[tuple[int, float]]:
    """Return (position, median time) for the same messages at position 10 and at position 10,000 or later."""
    early: list[float] = []
    late: list[float] = []
    with Monitor(directory) as monitor:
        message_count, repeated_texts, deadline = 0, cycle(texts), perf_counter() + seconds / 2
        while message_count < LONG_HISTORY and (not message_count or perf_counter() < deadline):
            message_count += len(monitor.observe_many([Message("long", text) for text in islice(repeated_texts, 100)]))
        deadline = perf_counter() + seconds / 2
        for index, text in enumerate(texts[:1000]):
            monitor.observe_many([Message(index, text) for text in islice(repeated_texts, _SHORT_HISTORY - 1)])
            pair = [(early, str(index)), (late, "long")]
            for times, subject in pair if index % 2 else reversed(pair):  # the second call has warm caches
                times.append(_time_call(monitor.observe, subject, text)[1])
            if perf_counter() > deadline:
                break
    return [(_SHORT_HISTORY, median(early)), (message_count, median(late))]


def measure_lengths(directory: Path, texts: Sequence[str], seconds: float) -> list[tuple[int, float]]:
    """Return (character count, mean time per message) for one text split into messages of each of LENGTHS."""
    long_text = " ".join(islice(cycle(texts), MAX_TEXT_LENGTH))[:MAX_TEXT_LENGTH].ljust(MAX_TEXT_LENGTH)
    rounds: dict[int, list[float]] = defaultdict(list)
    deadline = perf_counter() + seconds
    with Monitor(directory) as monitor:
        character_count = MAX_TEXT_LENGTH
        if _time_call(monitor.observe, 0, long_text[: LENGTHS[1]])[1] / 1e6 > seconds / 200:
            character_count = LENGTHS[2]  # a full transformer would take minutes
        while not rounds or (len(rounds[character_count]) < 7 and perf_counter() < deadline):
            for size in (size for size in LENGTHS if size <= character_count):
                results = (
                    monitor.observe(0, long_text[start : start + size]) for start in range(0, character_count, size)
                )
                rounds[size].append(_time_call(list, results)[1] * size / character_count)
    return [(size, median(times)) for size, times in rounds.items()]


def measure_long_message_ratio(directory: Path, texts: Sequence[str], seconds: float) -> float:
    """Return the time of one message of about 10,000 characters over that of its parts, one per subject, in a batch."""
    ratios, deadline, repeated_texts = list[float](), perf_counter() + seconds, cycle(texts)
    with Monitor(directory) as monitor:
        while not ratios or (len(ratios) < 25 and perf_counter() < deadline):
            parts, remaining = list[Message](), LENGTHS[2]
            while remaining > 0:
                parts.append(Message(len(parts), next(repeated_texts)[:remaining]))
                remaining -= len(parts[-1].text) + 1
            calls = [parts, [Message("long", " ".join(part.text for part in parts))]]
            order = 1 if len(ratios) % 2 else -1  # the second call has warm caches
            batch_time, long_time = [_time_call(monitor.observe_many, call)[1] for call in calls[::order]][::order]
            ratios.append(long_time / batch_time)
    return median(ratios)

import asyncio
import random
import threading
from contextlib import aclosing

from erisk_edge import Message, Monitor, OverloadError
from erisk_edge.batching import Batcher
from erisk_edge.errors import StoreTimeoutError

from .conftest import approximate_scores, generate_messages, get_scores

LONG_TEXT = "hola " * 500


def test_a_long_text_delays_only_its_own_subject(model):
    monitor, release = Monitor(model), threading.Event()
    encode = monitor.encode

    def encode_after_release(texts):
        assert LONG_TEXT not in texts or release.wait(10)
        return encode(texts)

    async def submit_calls():
        async with aclosing(Batcher(monitor)) as batcher:
            tasks = [asyncio.create_task(batcher.observe(Message("ana", text))) for text in ("uno", LONG_TEXT, "tres")]
            await asyncio.sleep(0)
            for _ in range(3):
                await batcher.observe(Message("bea", "hola"))
            assert [task.done() for task in tasks] == [True, False, False]
            release.set()
            return await asyncio.gather(*tasks)

    monitor.encode = encode_after_release
    assert [assessment.messages_seen for assessment in asyncio.run(submit_calls())] == [1, 2, 3]


def test_each_subject_keeps_its_order_across_both_queues(model):
    rng, monitor = random.Random(0), Monitor(model)
    texts = ["hola"] * 9 + [LONG_TEXT]
    calls = [[Message(rng.randrange(20), rng.choice(texts)) for _ in range(rng.randrange(3))] for _ in range(150)]

    async def submit_calls():
        async with aclosing(Batcher(monitor)) as batcher:
            tasks = []
            for messages in calls:
                tasks.append(asyncio.create_task(batcher.observe_many(messages)))
                await asyncio.sleep(rng.choice((0, 0, 0.002)))
            return await asyncio.gather(*tasks)

    actual = [item.messages_seen for result in asyncio.run(submit_calls()) for item in result]
    subjects = [message.subject for messages in calls for message in messages]
    assert actual == [subjects[: index + 1].count(subject) for index, subject in enumerate(subjects)]


def test_a_store_timeout_fails_the_waiting_calls_at_once(model):
    monitor, batches = Monitor(model), []

    def raise_timeout(messages):
        batches.append(messages)
        raise StoreTimeoutError("locked")

    async def submit_calls():
        async with aclosing(Batcher(monitor)) as batcher:
            calls = [batcher.observe_many([Message("ana", "hola")] * 300) for _ in range(4)]
            return await asyncio.gather(*calls, return_exceptions=True), batcher.waiting

    monitor.observe_many = raise_timeout
    errors, waiting = asyncio.run(submit_calls())
    assert ([type(error) for error in errors], len(batches), waiting) == ([StoreTimeoutError] * 4, 1, 0)


def test_the_batcher_groups_calls_in_order_and_bounds_its_queue(model, monkeypatch):
    monitor, messages, batches = Monitor(model), generate_messages(12), []
    observe_many = monitor.observe_many
    monkeypatch.setattr(monitor, "observe_many", lambda batch: batches.append(len(batch)) or observe_many(batch))

    async def submit_calls():
        async with aclosing(Batcher(monitor, max_waiting=10)) as batcher:
            calls = [asyncio.create_task(batcher.observe(message)) for message in messages[:11]]
            await asyncio.sleep(0)
            calls[0].cancel()  # must not disturb its batch mates
            return [*await asyncio.gather(*calls, return_exceptions=True), await batcher.observe(messages[11])]

    actual = asyncio.run(submit_calls())
    assert batches == [10, 1]
    assert isinstance(actual.pop(10), OverloadError)
    for assessment, expected in zip(
        actual[1:], Monitor(model).observe_many(messages[:10] + messages[11:])[1:], strict=True
    ):
        assert (assessment.message_id, get_scores(assessment)) == (expected.message_id, approximate_scores(expected))

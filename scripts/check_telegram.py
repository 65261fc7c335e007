"""Checks `erisk-edge serve` against the loopback Bot API: crash safety, and the latency of a notification."""

import random
import signal
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path

import click
import numpy as np

from erisk_edge import Message, Monitor
from erisk_edge.client import StoreClient
from erisk_edge.delivery import ACUTE, IMMINENT
from fake_bot_api import MODERATORS_ID, FakeBotApi
from harness import Postgres, Server, generate_chat_line, wait_until

MEMBER_COUNT, MAX_BACKLOG, TOLERANCE = 20, 120, 1e-5
ACUTE_TEXT = "he decidido suicidarme, ya no quiero seguir viviendo"
model_option = click.option("--model", type=click.Path(path_type=Path), help="[default: the shipped model]")


def create_server(api: FakeBotApi, directory: Path, store: str, model: Path | None) -> Server:
    return Server(
        directory, "--store", store, *(["--model", model] if model else []), environment=api.get_environment()
    )


def generate_traffic(api: FakeBotApi, stopped: threading.Event) -> list[Message]:
    """Send messages, consents and withdrawals until `stopped`. Return the messages that must remain scored."""
    rng = random.Random(0)
    expected: dict[int, list[Message]] = {}
    while not stopped.wait(0.01):
        if len(api.updates) > MAX_BACKLOG:  # the server is restarting
            continue
        user_id = rng.randrange(1, MEMBER_COUNT + 1)
        if user_id not in expected and rng.random() < 0.3:
            api.push_command(user_id, "/acepto")
            expected[user_id] = []
        elif user_id in expected and rng.random() < 0.002:
            api.push_command(user_id, "/baja")
            del expected[user_id]
        else:
            sent = api.push_message(user_id, generate_chat_line(rng))
            expected.get(user_id, []).append(Message(f"user{user_id}", sent["text"], sent["message_id"]))
    return [message for messages in expected.values() for message in messages]


def compare_with_undisturbed_run(api: FakeBotApi, model: Path | None, store: str, messages: list[Message]) -> None:
    with Monitor(model) as undisturbed, StoreClient(store) as disturbed:
        undisturbed.observe_many(messages)
        expected, actual = (
            {item.subject: item.assessment for item in monitor.export()} for monitor in (undisturbed, disturbed)
        )
        alerts = disturbed.alerts()
    if {key: value.messages_seen for key, value in expected.items()} != {
        key: value.messages_seen for key, value in actual.items()
    }:
        raise click.ClickException("the message counts differ from the undisturbed run")
    if not all(
        np.allclose([*expected[key].risks.values()], [*actual[key].risks.values()], atol=TOLERANCE) for key in expected
    ):
        raise click.ClickException("the scores differ from the undisturbed run")
    keyboards = str([call.parameters.get("reply_markup") for call in api.get_calls(chat_id=MODERATORS_ID)])
    acute_ids = [alert.id for alert in alerts if alert.urgency != "routine"]  # routine ones are rate-limited
    if not acute_ids or not all(alert_id in keyboards for alert_id in acute_ids):
        raise click.ClickException(
            f"expected a notification for each of {len(acute_ids)} acute alerts, and at least one"
        )
    click.echo(f"Same as undisturbed: {len(messages):,} messages, {len(actual)} members, {len(acute_ids)} acute alerts")


def run_kill_check(directory: Path, store: str, model: Path | None, kill_count: int, server_count: int = 1) -> None:
    rng, stopped = random.Random(0), threading.Event()
    with FakeBotApi() as api, ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        servers = [stack.enter_context(create_server(api, directory, store, model)) for _ in range(server_count)]
        traffic = pool.submit(generate_traffic, api, stopped)
        try:
            for index in range(kill_count):
                poll_count = api.poll_count
                wait_until(lambda poll_count=poll_count: api.poll_count > poll_count + 1)  # type: ignore[misc]
                time.sleep(rng.uniform(0, 0.5))
                servers[index % server_count].stop(signal.SIGKILL)
                servers[index % server_count].start()
        finally:
            stopped.set()
        messages = traffic.result()
        wait_until(lambda: not api.updates, 120)
        with StoreClient(store) as client:
            wait_until(lambda: not count_acute_entries(client), 60)
        stack.close()
        compare_with_undisturbed_run(api, model, store, messages)


def count_acute_entries(client: StoreClient) -> int:
    with client.store as store:
        return sum(len(store.lock_due_outbox_entries("telegram", priority, 1e18, 1)) for priority in (IMMINENT, ACUTE))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--kills", "kill_count", default=20, show_default=True)
@click.option("--postgres", is_flag=True, help="Two servers on PostgreSQL.  [default: one on SQLite]")
@model_option
def kills(kill_count: int, postgres: bool, model: Path | None) -> None:
    """Send SIGKILL under load, and compare the store with an undisturbed run."""
    with tempfile.TemporaryDirectory() as directory, Postgres() if postgres else nullcontext() as database:
        store = database.create_store_url() if database else f"{directory}/state.db"
        run_kill_check(Path(directory), store, model, kill_count, 2 if postgres else 1)


def measure_latency(api: FakeBotApi, user_id: int, rng: random.Random) -> float:
    """Return the seconds from an acute message, which follows 20 others, to the arrival of its notification."""
    for _ in range(20):
        api.push_message(rng.randrange(1, MEMBER_COUNT + 1), generate_chat_line(rng))
    start_time = time.monotonic()
    api.push_message(user_id, ACUTE_TEXT)

    def get_arrival_times() -> list[float]:
        texts = ((call.time, call.parameters["text"]) for call in api.get_calls(chat_id=MODERATORS_ID))
        return [arrival for arrival, text in texts if f"(user{user_id})" in text and not text.startswith("🟡")]

    wait_until(get_arrival_times)
    return get_arrival_times()[0] - start_time


@main.command()
@click.option("--alerts", "alert_count", default=50, show_default=True)
@model_option
def latency(alert_count: int, model: Path | None) -> None:
    """Time acute notifications, on SQLite. Fails if one takes over 1 s."""
    rng, user_ids = random.Random(0), range(1000, 1000 + alert_count)
    with (
        tempfile.TemporaryDirectory() as directory,
        FakeBotApi() as api,
        create_server(api, Path(directory), f"{directory}/state.db", model),
    ):
        for user_id in (*range(1, MEMBER_COUNT + 1), *user_ids):
            api.push_command(user_id, "/acepto")
        wait_until(lambda: not api.updates)
        latencies = [measure_latency(api, user_id, rng) for user_id in user_ids]
    click.echo(
        f"{alert_count} acute alerts: median {statistics.median(latencies):.3f} s, maximum {max(latencies):.3f} s"
    )
    if max(latencies) > 1:
        raise click.ClickException("a notification took over 1 s")


if __name__ == "__main__":
    main()

"""Kills servers under load, with clients that retry, and compares the outcome with an undisturbed run."""

import random
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import httpx
import numpy as np

from erisk_edge import Message, Monitor
from erisk_edge.client import StoreClient
from erisk_edge.service.message_ids import ID_HASH_SIZE
from erisk_edge.subject import REMEMBERED_IDS
from harness import Postgres, Receiver, Server, create_client, generate_chat_line, run_webhook_receiver, wait_until

CLIENT_COUNT, SUBJECTS_PER_CLIENT, TOLERANCE = 4, 25, 1e-5
MIN_MESSAGES_PER_KILL = 100


class Sender:
    """Sends the messages of its own subjects in order, each request until some server responds 200."""

    def __init__(self, number: int, servers: list[Server]) -> None:
        self._number, self._servers = number, servers
        self._rng = random.Random(number)
        self.sent: list[dict[str, Any]] = []
        self.counts: Counter[str] = Counter()

    def _generate_record(self, number: int) -> dict[str, Any]:
        subject = f"{self._number}/{self._rng.randrange(SUBJECTS_PER_CLIENT)}"
        return {"subject": subject, "text": generate_chat_line(self._rng), "message_id": number, "time": 1e9 + number}

    def _post_until_accepted(self, http: httpx.Client, records: list[dict[str, Any]]) -> None:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            if url := random.choice(self._servers).url:
                try:
                    response = http.post(f"{url}/v1/messages", json=records)
                except httpx.TransportError:
                    self.counts["requests cut off"] += 1
                else:
                    if response.status_code not in (429, 503):
                        repeats = [assessment["duplicate"] for assessment in response.raise_for_status().json()]
                        if any(repeats) != all(repeats):
                            raise click.ClickException("an array was applied in part")
                        self.counts["retries of a request already applied"] += any(repeats)
                        return
                    self.counts["responses of 503 or 429"] += 1
            time.sleep(0.02)
        raise click.ClickException("no server recovered")

    def send_until_stopped(self, stop_event: threading.Event) -> None:
        with create_client() as http:
            while not stop_event.is_set():
                records = [self._generate_record(len(self.sent) + n) for n in range(self._rng.choice((1, 1, 1, 8)))]
                self._post_until_accepted(http, records)
                self.sent += records


def wait_for_progress(senders: list[Sender]) -> None:
    """Wait for more messages to be accepted, so that the load between kills does not depend on the machine's speed."""
    target_count = sum(len(sender.sent) for sender in senders) + MIN_MESSAGES_PER_KILL
    wait_until(lambda: sum(len(sender.sent) for sender in senders) >= target_count, 120)


def kill_servers(servers: list[Server], senders: list[Sender], database: Postgres | None, kills: int) -> None:
    rng = random.Random(0)
    for kill in range(kills):
        server = servers[kill % len(servers)]
        wait_for_progress(senders)
        time.sleep(rng.uniform(0.05, 0.4))
        if database and kill % 10 == 1:
            database.crash()
            time.sleep(0.5)
            database.start()
        server.stop(signal.SIGKILL)
        server.start()


def read_snapshot(client: StoreClient) -> tuple[list[Any], Any]:
    """Return the fields to compare exactly, and the floats to compare within TOLERANCE."""
    exports = sorted(client.export(), key=lambda export: export.subject)
    with client.store as store:
        subjects = store.load_subjects([export.subject for export in exports])
    exact_fields, numbers = [], []
    for export in exports:
        subject = subjects[export.subject]
        alerts = [(item.risk, item.version, item.position, item.created, item.updated) for item in export.alerts]
        recent_ids = subject.recent_ids[-REMEMBERED_IDS * ID_HASH_SIZE :]  # older ones are archived in batches
        exact_fields.append((export.subject, subject.messages_seen, recent_ids, alerts))
        numbers += [*np.frombuffer(subject.state, "<f4"), *subject.scores, *(alert.score for alert in export.alerts)]
    return exact_fields, np.array(numbers)


def compare_stores(model: Path | None, store: str, reference_store: str, sent: list[Any], receiver: Receiver) -> None:
    with Monitor(model, reference_store) as reference, StoreClient(store) as disturbed:
        assessments = reference.observe_many(map(Message.from_record, sent))
        expected, expected_numbers = read_snapshot(reference)
        actual, numbers = read_snapshot(disturbed)
        alerts = len(reference.alerts())
    raised = sorted((alert.subject, alert.risk, alert.position) for item in assessments for alert in item.alerts)
    events = [event["data"] for event in receiver.get_events().values()]
    if not raised:
        raise click.ClickException("the load raised no alert, so the run shows nothing about them")
    if actual != expected or (difference := np.abs(numbers - expected_numbers).max()) > TOLERANCE:
        raise click.ClickException("states or alerts differ from the undisturbed run")
    if sorted((event["subject"], event["risk"], event["position"]) for event in events) != raised:
        raise click.ClickException("the webhooks differ from the alerts that the undisturbed run raised")
    click.echo(f"Same as undisturbed: {len(sent):,} messages, {len(actual)} subjects, {alerts} alerts")
    click.echo(f"largest difference in a state or score: {difference:.1e}")
    click.echo(f"webhooks: {len(events):,}, and {len(receiver.calls) - len(events)} repeats under the same id")


@click.command(help=__doc__)
@click.option("--postgres", is_flag=True, help="Two servers on PostgreSQL, which crashes too.  [default: SQLite]")
@click.option("--kills", default=50, show_default=True)
@click.option("--model", type=click.Path(path_type=Path))
def main(postgres: bool, kills: int, model: Path | None) -> None:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        receiver = stack.enter_context(run_webhook_receiver())
        database = stack.enter_context(Postgres()) if postgres else None
        store = database.create_store_url() if database else str(directory / "state.db")
        arguments = ["--store", store, "--webhook-url", receiver.url, *(["--model", model] if model else [])]
        servers = [stack.enter_context(Server(directory, *arguments)) for _ in range(2 if postgres else 1)]
        senders, stop_event = [Sender(number, servers) for number in range(CLIENT_COUNT)], threading.Event()
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            runs = [pool.submit(sender.send_until_stopped, stop_event) for sender in senders]
            try:
                kill_servers(servers, senders, database, kills)
            finally:
                stop_event.set()
            for run in runs:
                run.result()
        with StoreClient(store) as client:  # a killed server's webhook is resent when its lease expires
            wait_until(lambda: not client.backlog().outbox, 600)
        for name, count in sum((sender.counts for sender in senders), Counter[str]()).items():
            click.echo(f"{name}: {count}")
        sent = [record for sender in senders for record in sender.sent]
        compare_stores(model, store, str(directory / "reference.db"), sent, receiver)


if __name__ == "__main__":
    main()

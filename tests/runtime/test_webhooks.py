import json
import threading
import time
from contextlib import closing, contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import standardwebhooks

from erisk_edge import InputError, Message, Monitor, webhooks
from erisk_edge.delivery import ACUTE, IMMINENT, ROUTINE, DeliveryError, Dispatcher, worker
from erisk_edge.delivery.dispatcher import remove_destination
from erisk_edge.stores import OutboxEntry, open_store
from erisk_edge.webhooks import Webhook
from harness import WEBHOOK_SECRET, wait_until


@contextmanager
def run_receiver(respond):
    """Yield a Webhook and the ids that it has sent. `respond(handler, entry_id, released)` writes each response."""
    entry_ids, released = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            entry_ids.append(self.headers["webhook-id"])
            with suppress(ConnectionError):
                respond(self, self.headers["webhook-id"], released)

        def send_status(self, status, headers=""):
            self.wfile.write(f"HTTP/1.0 {status} X\r\n{headers}\r\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(512)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Webhook(f"http://127.0.0.1:{server.server_port}/?key=hunter", WEBHOOK_SECRET), entry_ids
        finally:
            released.set()
            server.shutdown()


def drip_bytes(handler, entry_id, released):
    handler.wfile.write(b"HTTP/1.1 ")
    while not released.wait(0.02):
        handler.wfile.write(b" ")


def enqueue_entries(store, priority, *entry_ids, **fields):
    entries = [OutboxEntry(name, name, 0, 0, b"{}", "webhook", priority)._replace(**fields) for name in entry_ids]
    with store:
        store.save_outbox_entries(entries)


def load_entries(store, priority):
    with store:
        return store.lock_due_outbox_entries("webhook", priority, 1e18, 1000)


@pytest.fixture
def outbox(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr("erisk_edge.delivery.dispatcher._DURABLE_CLOSE_TIMEOUT_SECONDS", 0.1)
    with closing(open_store(tmp_path / "state.db")) as store:
        yield store


def test_every_alert_event_is_sent_signed_and_without_text(always_alerting_bundle, store, receiver):
    webhook = Webhook(receiver.url, WEBHOOK_SECRET)
    with Monitor(always_alerting_bundle, store, keep_evidence=True, webhook=webhook) as monitor:
        messages = [Message("añá\r\n", "secreto", name, display_name="secreta") for name in ("m1", "m2", "m2")]
        monitor.observe_many(messages)
        [alert] = monitor.alerts()  # close() must flush the outbox
    events = [standardwebhooks.Webhook(WEBHOOK_SECRET).verify(body, headers) for headers, body in receiver.calls]
    assert [(event["type"], event["data"]["position"]) for event in events] == [
        ("alert.opened", 1),
        ("alert.updated", 2),
    ]
    assert {(event["data"]["id"], event["data"]["subject"]) for event in events} == {(alert.id, "añá\r\n")}
    assert events[0]["data"]["urgency"] == "acute"
    assert "secret" not in repr(receiver.calls)


def test_a_failure_is_retried_under_the_same_id_and_shows_in_the_status(outbox, caplog):
    statuses = [307, 204]
    with run_receiver(lambda handler, *_: handler.send_status(statuses.pop(0))) as (webhook, entry_ids):
        enqueue_entries(outbox, ROUTINE, "a")
        with closing(Dispatcher(outbox, [webhook])) as dispatcher:
            wait_until(lambda: dispatcher.get_status().state == "failing")
            assert dispatcher.get_status().destinations[0].error == "status 307"
            wait_until(lambda: dispatcher.get_status().state == "ok")
    assert entry_ids == ["a", "a"]
    assert "status 307" in caplog.text
    assert "hunter" not in caplog.text


@pytest.mark.parametrize(("priority", "attempts", "expected"), [(ROUTINE, 3, 8), (ROUTINE, 5000, 300), (ACUTE, 9, 30)])
def test_backoff_is_exponential_capped_and_jittered(priority, attempts, expected):
    entry = OutboxEntry("a", "a", 0, attempts, b"", "webhook", priority)
    retries = [worker._record_failure(entry, DeliveryError("status 500")) for _ in range(50)]
    delays = {round(retry.due - retry.scheduled, 3) for retry in retries}
    assert len(delays) > 25
    assert 0.75 * expected <= min(delays) < max(delays) <= 1.25 * expected


def test_urgent_entries_leave_while_earlier_ones_hang(outbox):
    with run_receiver(lambda _, __, released: released.wait()) as (webhook, entry_ids):
        enqueue_entries(outbox, ROUTINE, *(f"routine{number}" for number in range(100)))
        enqueue_entries(outbox, ACUTE, *(f"retry{number}" for number in range(100)), attempts=1)
        enqueue_entries(outbox, ACUTE, *(f"acute{number}" for number in range(40)))
        enqueue_entries(outbox, IMMINENT, "first")
        with closing(Dispatcher(outbox, [webhook])) as dispatcher:
            wait_until(lambda: len(entry_ids) == 1 + 40 + 16 + 16, 10)
            assert entry_ids.index("first") < entry_ids.index("routine15")
            enqueue_entries(outbox, ACUTE, "late")
            dispatcher.wake()
            wait_until(lambda: "late" in entry_ids, 10)  # before any earlier attempt has timed out
            assert dispatcher.get_status().destinations[0].failing == 100
    assert {entry.due for entry in load_entries(outbox, ACUTE)} == {0}  # close() released the leases


def test_a_receiver_that_drips_bytes_times_out(outbox, monkeypatch):
    monkeypatch.setattr(webhooks, "TIMEOUT_SECONDS", 0.2)
    with run_receiver(drip_bytes) as (webhook, _), pytest.raises(DeliveryError, match="timeout"):
        webhook.send_entry(OutboxEntry("a", "a", 0, 0, b"{}"), outbox)


def test_the_worker_abandons_an_attempt_at_its_deadline_and_renews_its_lease_until_then(outbox, monkeypatch):
    monkeypatch.setattr(worker, "TIMEOUT_SECONDS", 0.9)
    monkeypatch.setattr(worker, "_LEASE_SECONDS", 0.6)
    enqueue_entries(outbox, ACUTE, "a")
    with (
        run_receiver(drip_bytes) as (webhook, entry_ids),
        closing(Dispatcher(outbox, [webhook])) as dispatcher,
        closing(Dispatcher(outbox, [webhook])),
    ):
        wait_until(lambda: dispatcher.get_status().destinations[0].error == "timeout", 10)
        assert entry_ids == ["a"]


@pytest.mark.parametrize("format_delay", [str, lambda seconds: formatdate(time.time() + seconds, usegmt=True)])
def test_retry_after_pauses_all_but_new_acute_entries(outbox, format_delay):
    def respond(handler, entry_id, _):
        handler.send_status(429 if entry_id == "a" else 204, f"Retry-After: {format_delay(120)}\r\n")

    enqueue_entries(outbox, ROUTINE, "a")
    with run_receiver(respond) as (webhook, entry_ids), closing(Dispatcher(outbox, [webhook])) as dispatcher:
        wait_until(lambda: dispatcher.get_status().state == "failing")
        [entry] = load_entries(outbox, ROUTINE)
        assert entry.due - entry.scheduled == pytest.approx(120, abs=3)
        enqueue_entries(outbox, ROUTINE, "paused")
        enqueue_entries(outbox, ACUTE, "acute")
        wait_until(lambda: "acute" in entry_ids)
    assert entry_ids == ["a", "acute"]


def test_status_410_disables_the_webhook_and_keeps_its_entries(outbox, caplog):
    statuses = [410]
    enqueue_entries(outbox, ACUTE, "a")
    with run_receiver(lambda handler, *_: handler.send_status(statuses.pop() if statuses else 204)) as (webhook, ids):
        with closing(Dispatcher(outbox, [webhook])) as dispatcher:
            wait_until(lambda: "disabled" in (dispatcher.get_status().destinations[0].error or ""))
            enqueue_entries(outbox, ACUTE, "b")
        assert ids == ["a"]
        assert "disabled until a restart" in caplog.text
        with closing(Dispatcher(outbox, [webhook])) as dispatcher:
            wait_until(lambda: not dispatcher.get_status().pending)
    assert sorted(ids) == ["a", "a", "b"]


def test_a_clock_set_back_holds_no_entry(store, receiver):
    tomorrow = time.time() + 86400
    with closing(open_store(store)) as outbox:
        enqueue_entries(outbox, ACUTE, "new", scheduled=tomorrow)
        enqueue_entries(outbox, ACUTE, "retry", scheduled=tomorrow, due=tomorrow + 1, attempts=1)
        with closing(Dispatcher(outbox, [Webhook(receiver.url, WEBHOOK_SECRET)])):
            wait_until(lambda: receiver.get_events().keys() == {"new", "retry"})


def test_close_delivers_an_in_memory_outbox_to_a_slow_receiver(always_alerting_bundle):
    failed_ids = set()

    def respond(handler, entry_id, _):
        time.sleep(0.3)
        handler.send_status(204 if entry_id in failed_ids else 500)
        failed_ids.add(entry_id)

    with run_receiver(respond) as (webhook, entry_ids), Monitor(always_alerting_bundle, webhook=webhook) as monitor:
        monitor.observe_many(Message(number, "hola") for number in range(31))
    assert (len(set(entry_ids)), len(entry_ids)) == (31, 62)


def test_close_logs_what_an_in_memory_outbox_loses(always_alerting_bundle, receiver, caplog):
    receiver.statuses += [503] * 100
    with Monitor(always_alerting_bundle, webhook=Webhook(receiver.url, WEBHOOK_SECRET)) as monitor:
        monitor.observe_many(Message(number, "hola") for number in range(2))
    assert "2 undelivered entries for webhook are lost (status 503)" in caplog.text


def test_a_monitor_without_the_url_reports_the_outbox_and_adds_to_it(always_alerting_bundle, durable, receiver, caplog):
    bundle, webhook = always_alerting_bundle, Webhook(receiver.url, WEBHOOK_SECRET)
    receiver.statuses += [503] * 100
    with Monitor(bundle, durable, webhook=webhook) as monitor:
        monitor.observe_many(Message(number, "hola") for number in range(19))
    receiver.statuses.clear()
    receiver.calls.clear()
    with Monitor(bundle, durable) as monitor:
        monitor.observe("ana", "hola")
        status = monitor.delivery.get_status()
    assert (status.state, status.pending, status.destinations[0].configured) == ("failing", 20, False)
    assert "webhook (entries waiting in the outbox: 19)" in caplog.text
    with Monitor(bundle, durable, webhook=webhook) as monitor, Monitor(bundle, durable, webhook=webhook):
        wait_until(lambda: not monitor.backlog().outbox)
    assert len(receiver.calls) == len({json.loads(body)["data"]["subject"] for _, body in receiver.calls}) == 20

    caplog.clear()
    with Monitor(bundle, durable) as monitor:
        assert not caplog.text
        monitor.observe("bea", "hola")
        assert "cannot deliver to the destination webhook" in caplog.text
        with pytest.raises(InputError, match="it has: webhook"):
            remove_destination(monitor.store, "webhooks")
        assert remove_destination(monitor.store, "webhook") == 1
        monitor.observe("eva", "hola")
        assert monitor.delivery.get_status().state == "unconfigured"


def test_forget_empties_the_subjects_outbox(always_alerting_bundle, store, receiver):
    receiver.statuses += [503] * 100
    with Monitor(always_alerting_bundle, store, webhook=Webhook(receiver.url, WEBHOOK_SECRET)) as monitor:
        monitor.observe_many(Message(subject_id, "hola") for subject_id in ("ana", "ana", "bea"))
        monitor.forget("ana")
        assert monitor.backlog().outbox == 1


def test_invalid_settings_are_rejected(receiver):
    for url in ("", "file:///hook", "http://", receiver.url.replace("//", "//me:hunter@"), receiver.url[7:]):
        with pytest.raises(InputError, match="URL"):
            Webhook(url, WEBHOOK_SECRET)
    for secret in ("", "whsec_c2hvcnQ=", "not base64 but rather long, as passwords go"):
        with pytest.raises(InputError, match="secret"):
            Webhook(receiver.url, secret)

"""`serve --workers`, as real processes."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from unittest.mock import create_autospec

import psutil
import pytest

from erisk_edge import Monitor, to_json
from erisk_edge.inference.bundle import Bundle
from erisk_edge.server.workers import WorkerPool
from harness import TOKEN, Server, create_client, wait_until

from .conftest import FORMAT_1_DIRECTORY, execute_sql, generate_messages


def find_workers(server):
    return [
        child for child in psutil.Process(server.process.pid).children() if "spawn_main" in " ".join(child.cmdline())
    ]


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_give_the_results_of_one_process_survive_a_kill_and_exit_with_the_server(tmp_path):
    model, messages = FORMAT_1_DIRECTORY / "bundle", generate_messages(300)
    for message in messages[::7]:
        message.text += " y tengo diabetes"
    for message in messages[200:]:  # sent concurrently
        message.subject = message.message_id
    with Monitor(model) as monitor:
        expected = json.loads(to_json(monitor.observe_many(messages)))
    records = [{"subject": item.subject, "text": item.text, "message_id": item.message_id} for item in messages]
    with Server(tmp_path, "--model", model, "--workers", 2) as server, create_client(server.url) as http:
        actual = http.post("/v1/messages", json=records[:100]).json()
        assert server.log.read_text() == ""
        find_workers(server)[0].kill()
        actual += http.post("/v1/messages", json=records[100:200]).json()
        with ThreadPoolExecutor(20) as pool:
            actual += pool.map(lambda record: http.post("/v1/messages", json=record).json(), records[200:])
        workers = find_workers(server)
        assert len(workers) == 2
        server.stop(signal.SIGKILL)
    wait_until(lambda: all(map(has_exited, workers)))
    assert server.log.read_text().count("worker process has exited") == 1
    assert any(item["mentions"] for item in expected)
    for actual_item, expected_item in zip(actual, expected, strict=True):
        assert actual_item["risks"] == pytest.approx(expected_item["risks"], abs=1e-5)
        assert actual_item["mentions"] == expected_item["mentions"]


def test_a_short_message_does_not_overtake_a_long_one_of_its_subject(model, tmp_path):
    with Server(tmp_path, "--model", model, "--workers", 2) as server, create_client(server.url) as http:
        connection = HTTPConnection("127.0.0.1", http.base_url.port)
        body = json.dumps({"subject": "ana", "text": "hola " * 10_000})
        connection.request("POST", "/v1/messages", body, {"Authorization": f"Bearer {TOKEN}"})
        http.get("/healthz")  # after this response, the server has read the request above
        assert http.post("/v1/messages", json={"subject": "ana", "text": "hola"}).json()["messages_seen"] == 2
        assert json.load(connection.getresponse())["messages_seen"] == 1
        connection.close()
        assert server.stop() == 0
    assert server.log.read_text() == ""


def test_a_worker_is_told_once_of_an_erasure_and_keeps_serving(tmp_path, monkeypatch, caplog):
    bundle, messages = Bundle.from_directory(FORMAT_1_DIRECTORY / "bundle"), generate_messages(50)
    with Monitor(bundle, tmp_path / "state.db") as monitor, closing(WorkerPool(monitor, bundle, 1, [])) as pool:
        monkeypatch.setattr(Connection, "send", send := create_autospec(Connection.send, side_effect=Connection.send))
        pool.observe_many(messages)
        pool.poll_erasures()
        monitor.forget("s0")
        pool.poll_erasures()
        pool.poll_erasures()
        assert len(pool.observe_many(messages)) == len(messages)
    assert [call.args[1][0] for call in send.call_args_list] == ["encode", "clear", "encode"]
    assert caplog.text == ""


def test_workers_start_with_a_damaged_stored_bundle(tmp_path):
    model, store = FORMAT_1_DIRECTORY / "bundle", tmp_path / "damaged.db"
    Monitor(model, store).close()
    execute_sql(store, "DELETE FROM erisk_bundle WHERE name = 'step.onnx'")
    with (
        Server(tmp_path, "--model", model, "--store", store, "--workers", 2) as server,
        create_client(server.url) as http,
    ):
        assert http.post("/v1/messages", json={"subject": "ana", "text": "hola " * 200}).json()["messages_seen"] == 1

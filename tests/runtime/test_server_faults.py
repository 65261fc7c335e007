"""The HTTP API and the store commands with a locked, deleted or damaged store, and with slow requests."""

import asyncio
import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from starlette.testclient import TestClient

from erisk_edge import Message, Monitor, StoreError
from erisk_edge.server import intake, limits
from erisk_edge.server.app import create_app
from erisk_edge.server.executor import StoreExecutor
from harness import wait_until

from .test_commands import run_command
from .test_server import AUTHORIZATION, RECORD, get_metric_samples


@pytest.fixture
def store_path(always_alerting_bundle, tmp_path):
    with Monitor(always_alerting_bundle, tmp_path / "state.db") as monitor:
        monitor.observe_many(Message(subject, "hola") for subject in ("ana", "bea"))
    return tmp_path / "state.db"


@pytest.fixture
def http(store_path):
    with (
        Monitor(store=store_path) as monitor,
        TestClient(create_app(monitor, "token"), headers=AUTHORIZATION) as client,
    ):
        yield client


def execute_sql(path, statement):
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.execute(statement)


def test_a_held_lock_gives_every_request_503_in_time_and_then_recovers(http, store_path, caplog):
    def post_after(delay):
        time.sleep(delay)
        return http.post("/v1/messages", json=RECORD).status_code

    assert http.get("/readyz").status_code == 200
    with closing(sqlite3.connect(store_path, autocommit=True)) as connection, ThreadPoolExecutor(8) as pool:
        connection.execute("BEGIN IMMEDIATE")
        start, posts = time.monotonic(), pool.map(post_after, (0, 0.2, 0.4, 0.6))
        samples = pool.submit(get_metric_samples, http)
        assert (http.get("/readyz").status_code, http.get("/healthz").status_code) == (503, 200)
        assert (list(posts), samples.result()["erisk_store_up",]) == ([503] * 4, 0)
        assert time.monotonic() - start < 20
    assert "503" in caplog.text
    wait_until(lambda: http.get("/readyz").status_code == 200)
    assert post_after(0) == 200


def test_calls_queued_behind_a_stalled_store_expire_without_running(monkeypatch):
    async def run_calls():
        calls = [executor.run_blocking(lambda: time.sleep(0.3)) for _ in range(4)]
        return await asyncio.gather(*calls, return_exceptions=True)

    monkeypatch.setattr(limits, "STORE_THREAD_COUNT", 1)
    monkeypatch.setattr(limits, "QUEUE_TIMEOUT_SECONDS", 0.25)
    with StoreExecutor() as executor:
        assert [isinstance(result, StoreError) for result in asyncio.run(run_calls())] == [False, True, True, True]


def test_a_deleted_store_is_not_ready_and_the_public_error_names_no_path(http, store_path):
    store_path.unlink()
    response = http.get("/readyz", headers={"Authorization": ""})
    assert (response.status_code, "state.db" in response.text) == (503, False)
    assert http.post("/v1/messages", json=RECORD).status_code == 503


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE erisk_subjects SET record = x'c1' WHERE name = 'ana'",
        "UPDATE erisk_alerts SET record = x'c1' WHERE subject = 'ana'",
    ],
    ids=["subject", "alert"],
)
def test_a_damaged_record_is_isolated_reported_and_erasable(store_path, statement, request, tmp_path):
    execute_sql(store_path, statement)
    store = "--store", store_path
    result = run_command("check-store", *store)
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 1)
    assert (run_command("backup", tmp_path / "b.db", *store).exit_code, (tmp_path / "b.db").exists()) == (1, False)
    result = run_command("export-subjects", *store)
    assert (len(result.stdout.splitlines()), "'ana' has a damaged record" in result.stderr) == (2, True)

    http = request.getfixturevalue("http")
    assert http.get("/v1/exports/ana").status_code == 200
    queue = http.get("/v1/console/queue").json()
    assert (len(queue["alerts"]), queue["damaged_records"], get_metric_samples(http)["erisk_damaged_records",]) == (
        2,
        1,
        1,
    )
    assert http.post("/v1/messages", json=RECORD | {"subject": "bea"}).status_code == 200
    assert http.delete("/v1/subjects/ana").status_code == 204
    assert http.get("/v1/console/queue").json()["damaged_records"] == 0
    assert run_command("check-store", *store).exit_code == 0


def test_a_damaged_bundle_blocks_neither_export_nor_switch_model(store_path, model):
    with Monitor(store=store_path) as monitor:
        monitor.review(monitor.alerts()[0].id, "confirmed")
    execute_sql(store_path, "UPDATE erisk_bundle SET content = x'00'")
    store = "--store", store_path
    assert len(run_command("export-subjects", *store).stdout.splitlines()) == 2
    assert json.loads(run_command("export-labels", *store).stdout) == {"subject": "ana", "label": ["suicide"]}
    assert run_command("switch-model", "--model", model, *store).exit_code == 0
    with Monitor(store=store_path) as monitor:
        assert monitor.observe("ana", "hola").messages_seen == 2


def test_the_mentions_of_a_long_message_do_not_block_other_requests(http, monkeypatch):
    def block_on_long_message(assessments):
        if assessments[0].subject == "long":
            started.set()
            assert released.wait(10)

    started, released = threading.Event(), threading.Event()
    monkeypatch.setattr(intake, "evaluate_mentions", block_on_long_message)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(http.post, "/v1/messages", json={"subject": "long", "text": "gripe " * 1000})
        assert started.wait(10)
        responses = [http.post("/v1/messages", json=body) for body in (RECORD, [RECORD] * 200)]
        released.set()
    assert [response.status_code for response in (*responses, long.result())] == [200] * 3

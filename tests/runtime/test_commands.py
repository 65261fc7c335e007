"""`serve` and the store commands, and the embedding example, as real processes where that matters."""

import json
import os
import resource
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from erisk_edge import Message, Monitor
from erisk_edge.cli import main
from harness import Server, create_client, wait_until

from .conftest import approximate_scores, get_scores

EXAMPLES = Path(__file__).parents[2] / "examples"
RECORD = {"subject": "ana", "text": "secreto"}


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_with_no_settings_the_printed_line_works_and_files_are_private(model, tmp_path):
    with Server(tmp_path, environment={"ERISK_EDGE_TOKEN": "", "ERISK_EDGE_MODEL": str(model)}) as server:
        assert server.url.startswith("http://127.0.0.1:")
        curl = server.banner.splitlines()[-1]
        result = subprocess.run(curl, shell=True, capture_output=True, check=True, env={"PATH": os.environ["PATH"]})
        assert json.loads(result.stdout)["messages_seen"] == 1
        [token] = tmp_path.rglob("token")
        assert token.read_text() not in server.banner
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (token.parent, *token.parent.iterdir())} == {0}
        assert server.stop(signal.SIGINT) == 0


def test_sigterm_finishes_the_request_in_flight_and_closes_the_store(model, tmp_path):
    def stream_body():
        yield b'{"subject": "ana", '
        with create_client(server.url) as other:  # once this is answered, the server has seen the request above
            other.get("/healthz")
        server.process.terminate()
        wait_until(
            lambda: "LISTEN" not in {conn.status for conn in psutil.Process(server.process.pid).net_connections()}
        )
        yield b'"text": "hola"}'

    with (
        Server(tmp_path, "--model", model, "--store", tmp_path / "state.db") as server,
        create_client(server.url) as http,
    ):
        assert http.post("/v1/messages", content=stream_body()).status_code == 200
        assert server.process.wait(30) == 0
    assert sorted(path.name for path in tmp_path.glob("state.db*")) == ["state.db", "state.db-lock"]
    assert server.log.read_text() == ""
    with Monitor(model, tmp_path / "state.db") as monitor:
        assert monitor.get("ana").messages_seen == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_takes_no_more_gives_503_and_then_recovers(always_alerting_bundle, tmp_path, receiver):
    Monitor(always_alerting_bundle, tmp_path / "state.db").close()
    records = [RECORD | {"subject": number, "message_id": "m1"} for number in range(500)]
    arguments = "--store", tmp_path / "state.db", "--retention-days", 30, "--webhook-url", receiver.url
    with Server(tmp_path, *arguments) as server, create_client(server.url) as http:
        http.post("/v1/messages", json=RECORD).raise_for_status()
        wait_until(lambda: "erisk_outbox 0.0" in http.get("/metrics").text)
        size = (tmp_path / "state.db-wal").stat().st_size
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size + 20_000, before[1]))
        assert [http.post("/v1/messages", json=records).status_code for _ in range(2)] == [503, 503]
        assert (http.get("/readyz").status_code, "erisk_store_up 0.0" in http.get("/metrics").text) == (503, True)
        assert http.get("/v1/console/queue").json()["store_up"] is False
        assert [http.get(f"/v1/subjects/{name}").status_code for name in ("ana", 0)] == [200, 404]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        assert (http.get("/readyz").status_code, "erisk_store_up 1.0" in http.get("/metrics").text) == (200, True)
        assert [item["duplicate"] for item in http.post("/v1/messages", json=records).json()] == [False] * 500
        wait_until(lambda: len(receiver.get_events()) > 1)
        receiver.statuses += [503] * 1000  # so that stopping does not wait for the rest
    assert "answering 503" in server.log.read_text()
    assert "secreto" not in server.log.read_text()


def test_a_server_with_another_model_than_its_store_refuses_to_start(model, other_model, tmp_path):
    Monitor(model, tmp_path / "state.db").close()
    with pytest.raises(RuntimeError, match=r"start: Error: .*switch-model"):
        Server(tmp_path, "--model", other_model, "--store", tmp_path / "state.db").start()


def test_the_store_commands_work_beside_a_running_monitor(model, other_model, durable, tmp_path):
    with Monitor(model, durable) as monitor:
        monitor.observe_many(Message(name, "hola") for name in ("ana", "a/b", "bea"))
        assert run_command("backup", tmp_path / "backup.db", "--store", durable).stdout.endswith(": 3\n")
        assert run_command("forget", "a/b", "--store", durable).exit_code == 0
        assert monitor.get("a/b") is None
        assert run_command("export-subjects", "--store", durable, "--out", tmp_path / "all.jsonl").exit_code == 0
    lines = (tmp_path / "all.jsonl").read_text().splitlines()
    assert [json.loads(line)["subject"] for line in lines] == ["ana", "bea"]
    assert stat.S_IMODE((tmp_path / "all.jsonl").stat().st_mode) == 0o600
    for command in ("forget", "export-subjects"):
        result = run_command(command, "a/b", "--store", durable)
        assert (result.exit_code, "no such subject: 'a/b'" in result.stderr) == (1, True)

    assert (
        "restarted: 2" in run_command("switch-model", "--drop-risks", "--model", other_model, "--store", durable).stdout
    )
    assert json.loads(run_command("export-subjects", "ana", "--store", durable).stdout)["assessment"]["stale"]
    assert run_command("copy-store", tmp_path / "backup.db", tmp_path / "restored.db").stdout == "Subjects copied: 3\n"


def test_a_mistyped_store_is_not_created(model, tmp_path):
    for arguments in (
        ["backup", tmp_path / "b.db"],
        ["forget", "ana"],
        ["export-subjects"],
        ["switch-model", "--model", model],
    ):
        result = run_command(*arguments, "--store", tmp_path / "typo.db")
        assert (result.exit_code, "there is no store" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_the_example_backend_with_two_workers_applies_each_post_once(model, durable, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener, (tmp_path / "log").open("w") as log:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}/posts", listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "chat_backend:app", f"--app-dir={EXAMPLES}", "--workers=2"]
        environment = os.environ | {"MODEL": str(model), "STORE": durable}
        process = subprocess.Popen(
            [*command, f"--fd={number}"], env=environment, pass_fds=[number], stdout=log, stderr=log
        )

        def post_message(number):
            with create_client(token=None) as http:  # a new connection each, so that either worker may take it
                return http.post(url, json={"id": f"p{number // 2}", "author": "ana", "text": "hola"}).status_code

        try:
            wait_until(lambda: (tmp_path / "log").read_text().count("startup complete") == 2, 60)
            with ThreadPoolExecutor(8) as pool:
                assert set(pool.map(post_message, range(120))) == {204}
        finally:
            process.terminate()
            process.wait(30)
    with Monitor(model, durable) as monitor:
        expected = Monitor(model).observe_many([Message("ana", "hola")] * 60)[-1]
        assert (monitor.get("ana").messages_seen, get_scores(monitor.get("ana"))) == (60, approximate_scores(expected))

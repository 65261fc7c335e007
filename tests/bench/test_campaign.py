"""Whole campaigns over loopback, with real bundles and stores."""

import json
import logging
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest
import uvicorn
from click.testing import CliRunner
from starlette.responses import Response

from erisk_bench.campaign import transport
from erisk_bench.campaign.editions import build_entry
from erisk_bench.campaign.practice import PracticeCampaign
from erisk_bench.campaign.rounds import Round
from erisk_bench.campaign.server import create_app
from erisk_bench.campaign.team import Team
from erisk_bench.evaluation import evaluate_bundle
from erisk_distill.data.synthetic_corpus import load_sample_texts
from erisk_edge import Message, Monitor
from erisk_edge.cli import main
from erisk_edge.corpora.gold import CONTEXTS
from erisk_edge.corpora.types import Corpus, LabelledSubject
from erisk_edge.inference.bundle import Bundle, Task, compute_checksum
from erisk_edge.inference.sessions import Encoder

TOKEN = "s3cretTeam+t0ken"
ROUNDS = 6
# Crashes after the stores commit round 1 and its alerts, and before the journal does.
KILLED_AFTER_STEPPING = """
import os, signal
from erisk_bench.campaign.team import Team
from erisk_edge.cli import main
predict_round = Team.predict_round
Team.predict_round = lambda *arguments: (predict_round(*arguments), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("ERISK_EDGE_CAMPAIGN_TOKEN", TOKEN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transport, "INITIAL_BACKOFF_SECONDS", 0)


@pytest.fixture(scope="module")
def get_model(tiny_bundle):
    """Bundles are slow to make, so subtasks with the same labels share one."""
    models = {}

    def build_model(subtask, seed=0):
        if (key := (subtask.labels, seed)) not in models:
            task = subtask.task if len(subtask.labels) > 1 else Task("binary")
            models[key] = tiny_bundle(task, subtask.labels, CONTEXTS if "anxiety" in subtask.labels else [], seed, 0.65)
        return models[key]

    return build_model


@pytest.fixture
def binary_model(get_model):
    return get_model(build_entry("erisk", [], 1, False).subtasks[0])


def make_corpus(subtask, rounds=ROUNDS):
    rng, texts = random.Random(0), [text.strip() for text in load_sample_texts() if 0 < len(text.strip()) < 200]
    subjects, width = [], len(subtask.labels)
    for index in range(24):
        messages = [Message(f"subject{index}", rng.choice(texts)) for _ in range(rounds - index % rounds)]
        targets = tuple(float(index % max(width, 2) == column) for column in range(width))
        contexts = tuple(int(index % 7 == column) for column in range(7)) if subtask.extra == "contexts" else ()
        subjects.append(LabelledSubject(f"subject{index}", messages, targets, contexts))
    return Corpus(subtask.task, list(subtask.labels), subjects, list(CONTEXTS) if contexts else [])


class Server:
    """A practice server that records requests. `faults` maps a 1-based request number to an injected fault."""

    def __init__(self, stack, entry, faults):
        self.corpora = {subtask.name: make_corpus(subtask) for subtask in entry.subtasks}
        self.practice = PracticeCampaign(entry, self.corpora)
        self.app, self.faults, self.requests = create_app(self.practice, TOKEN, lambda: None), faults, []
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(self, lifespan="off", log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)

    async def __call__(self, scope, receive, send):
        async def record_event():
            event = await receive()
            request["body"] += event.get("body", b"")
            return event

        async def discard_event(_):
            pass

        request = {"method": scope["method"], "path": scope["path"], "body": b""}
        self.requests.append(request)
        fault = self.faults.get(len(self.requests))
        if fault in ("answer lost", "too slow"):
            await self.app(scope, record_event, discard_event)
        if fault == "too slow":
            await receive()  # until the client disconnects
        elif fault:
            status = {"page": 200, "refused": 403}.get(fault, 503)
            await Response(f"<p>{scope['raw_path'].decode()} {scope['path']}", status)(scope, receive, send)
        else:
            await self.app(scope, record_event, send)

    def check_scores(self, models):
        p = self.practice.entry.speed_constant
        for result in self.practice.compute_scores(p):
            expected = evaluate_bundle(models[result["task"]], self.corpora[result["task"]], p=p).metrics
            assert_metrics_equal(result["metrics"], expected)


def assert_metrics_equal(metrics, expected):
    """MentalRiskES submissions have no scores, so ranking and calibration metrics are absent."""
    assert all(name.startswith(("p_at_", "ndcg_", "calibration")) for name in expected.keys() - metrics.keys())
    assert metrics == pytest.approx({name: expected[name] for name in metrics}, abs=1e-6)


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda campaign, tasks=(), runs=None, trial=False, faults=None: Server(
            stack, build_entry(campaign, tasks, runs, trial), faults or {}
        )


def run_compete(server, *options):
    arguments = ["compete", server.url, "--campaign", server.practice.entry.edition.name, "--state", "state", *options]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def assert_no_token_leak(directory, *outputs):
    saved = [path.read_bytes().decode("latin-1") for path in directory.rglob("*") if path.is_file()]
    assert saved
    assert not any("s3cret" in content or "t0ken" in content for content in [*saved, *outputs])
    assert not list(directory.rglob("emissions*"))


def test_a_killed_campaign_scores_as_evaluate_does(get_model, tmp_path):
    subtask = build_entry("mentalriskes-2024", ["2"], 3, False).subtasks[0]
    corpus = make_corpus(subtask, rounds=24)
    rows = [
        {
            "subject": subject.id,
            "label": corpus.labels[subject.targets.index(1)],
            "contexts": [CONTEXTS[subject.contexts.index(1)]],
            "messages": [message.text for message in subject.messages],
        }
        for subject in corpus.subjects
    ]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    models = [get_model(subtask, seed) for seed in (0, 1, 0)]
    with Monitor(models[0]) as monitor:
        first = monitor.observe_many(subject.messages[0] for subject in corpus.subjects)
    assert 0 < sum(bool(item.alerts) for item in first) < len(first)  # the crash could lose alarms

    with ExitStack() as stack:

        def start_process(*arguments):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen([sys.executable, *map(str, arguments)], **pipes))
            stack.callback(process.kill)
            return process

        entry = ["--campaign", "mentalriskes-2024", "--task", "2"]
        server = start_process("-m", "erisk_edge", "practice-server", "corpus.jsonl", *entry, "--port", "0", "--json")
        url = server.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        command = ["compete", url, *entry, "--country", "ESP", "--state", "state", *(f"--model={m}" for m in models)]

        assert start_process("-c", KILLED_AFTER_STEPPING, *command).wait(60) == -signal.SIGKILL
        client = start_process("-m", "erisk_edge", *command)
        assert any(line.startswith("Round 4:") for line in client.stderr)
        client.kill()
        assert client.wait() == -signal.SIGKILL
        output, log = start_process("-m", "erisk_edge", *command).communicate(timeout=60)
        assert output == "The campaign ended after round 24.\n"
        assert "Round 4:" not in log and "Round 24:" in log
        results = json.loads(server.stdout.readline())
        server.send_signal(signal.SIGINT)
        assert_no_token_leak(tmp_path, log, *server.communicate(timeout=10))
        assert server.returncode == 0

    for model, result in zip(models, results, strict=True):
        assert "context_macro_f1" in result["metrics"]
        report = json.loads(CliRunner().invoke(main, ["evaluate", "corpus.jsonl", f"--model={model}", "--json"]).stdout)
        assert_metrics_equal(result["metrics"], {name: report[name] for name in report["intervals"]})
    assert len({result["metrics"]["erde5"] for result in results}) == 2
    for model in models:
        store = tmp_path / "state" / f"model-{compute_checksum((model / 'manifest.json').read_bytes())[:16]}.db"
        with Monitor(model, store) as monitor:
            assert all(monitor.get(subject.id).messages_seen == len(subject.messages) for subject in corpus.subjects)


@pytest.mark.parametrize(
    ("campaign", "tasks", "trial"),
    [
        ("mentalriskes-2023", ["2a", "2b", "2c", "2d"], True),
        ("mentalriskes-2024", ["1"], False),
        ("mentalriskes-2024", ["3"], True),
        ("mentalriskes-2025", [], False),
        ("erisk", [], False),
        ("erisk-discussions", [], False),
    ],
)
def test_every_protocol_scores_as_evaluate_does(start_server, get_model, monkeypatch, campaign, tasks, trial):
    server = start_server(campaign, tasks, trial=trial)
    subtasks = server.practice.entry.subtasks
    models = {item.name: get_model(item) for item in subtasks}
    passes, encode = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda *arguments: (passes.append(1), encode(*arguments))[1])
    options = [f"--model={name}={model}" for name, model in models.items()] + ["--trial"] * trial
    result = run_compete(server, *options, "--task", ",".join(tasks), "--country", "esp")
    assert result.exit_code == 0, result.output
    assert len(passes) == ROUNDS
    server.check_scores(models)


def test_faults_cost_nothing_and_leak_nothing(start_server, binary_model, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    faults = {1: "down", 2: "page", 4: "answer lost", 9: "down", 12: "too slow", 14: "answer lost", 20: "answer lost"}
    server = start_server("erisk", runs=2, faults=faults)
    result = run_compete(server, "--model", binary_model, "--runs", 2, "--timeout", 0.5)
    assert result.exit_code == 0, result.output
    assert "ReadTimeout" in result.output and "status 503: '<p>/submit/{token}/0" in result.output
    server.check_scores({"1": binary_model})
    assert "httpcore" in caplog.text
    assert_no_token_leak(tmp_path, result.output, caplog.text)


def test_emissions_are_running_totals_across_a_restart(start_server, binary_model, tmp_path, monkeypatch):
    monkeypatch.setenv("CODECARBON_SAVE_TO_FILE", "true")
    server = start_server("mentalriskes-2024", ["3"], faults={15: "down"})
    options = "--task", "3", "--model", binary_model, "--country", "ESP", "--retries", 0
    stopped = run_compete(server, *options)
    assert stopped.exit_code == 1 and "run the same command" in stopped.output
    assert run_compete(server, *options).exit_code == 0
    bodies = [request["body"] for request in server.requests if request["path"].endswith("/0")]
    totals = [json.loads(json.loads(body)[0])["emissions"] for body in bodies]
    assert len(totals) == ROUNDS  # an accepted run is not sent again
    for before, after in pairwise(totals):
        assert all(after[key] > before[key] > 0 for key in ("duration", "emissions", "energy_consumed"))
    last = totals[-1]
    assert last["energy_consumed"] == pytest.approx(last["cpu_energy"] + last["gpu_energy"] + last["ram_energy"])
    assert last["country_iso_code"] == "ESP" and b"NaN" not in bodies[-1]
    assert_no_token_leak(tmp_path, stopped.output)


def test_a_refusal_stops_the_client_and_keeps_its_state(start_server, binary_model, tmp_path):
    server = start_server("erisk", faults={4: "refused"})
    refused = run_compete(server, "--model", binary_model)
    assert refused.exit_code == 1 and "round 2 was refused: POST /submit/{token}/0 got status 403" in refused.output
    other_thresholds = shutil.copytree(binary_model, tmp_path / "other")
    manifest = json.loads((binary_model / "manifest.json").read_text())
    manifest["risks"][0]["threshold"] += 0.01
    (other_thresholds / "manifest.json").write_text(json.dumps(manifest))
    assert "other settings (models)" in run_compete(server, "--model", other_thresholds).output
    assert "--join-late" in run_compete(server, "--model", binary_model, "--state", "fresh").output
    assert "another --state" in run_compete(start_server("erisk"), "--model", binary_model).output
    assert run_compete(server, "--model", binary_model).exit_code == 0
    server.check_scores({"1": binary_model})


def test_joining_late_is_possible_when_asked_for(start_server, binary_model):
    server = start_server("mentalriskes-2023", ["1a"], faults={5: "refused"})
    options = "--task", "1a", "--model", binary_model, "--country", "ESP"
    assert run_compete(server, *options).exit_code == 1
    result = run_compete(server, *options, "--state", "fresh", "--join-late")
    assert result.output.startswith("Round 3:") and server.practice.finished


def test_a_server_that_lost_a_run_gets_it_again_only_when_asked(start_server, binary_model):
    server = start_server("erisk", faults={2: "page"})
    assert "has not advanced" in run_compete(server, "--model", binary_model, "--retries", 2).output
    assert [request["method"] for request in server.requests].count("POST") == 1
    assert run_compete(server, "--model", binary_model, "--resend").exit_code == 0
    server.check_scores({"1": binary_model})


@pytest.mark.parametrize(
    ("campaign", "options", "cause"),
    [
        ("mentalriskes-2024", ["--task", "3"], "give --country"),
        ("mentalriskes-2024", ["--task", "3", "--country", "Spain"], "three-letter"),
        ("mentalriskes-2024", ["--task", "3", "--runs", "2"], "exactly 3 runs"),
        ("mentalriskes-2024", ["--task", "1,2"], "separate rounds"),
        ("mentalriskes-2024", ["--task", "1", "--country", "ESP"], "can't answer task 1"),
        ("mentalriskes-2024", ["--task", "2", "--country", "ESP"], "its contexts must be"),
        ("mentalriskes-2024", [], "choose --task"),
        ("erisk", ["--token-file", TOKEN], "can't read --token-file"),
        ("erisk", ["--model", "7=somewhere"], "the tasks are 1"),
    ],
)
def test_a_wrong_setup_is_refused_before_any_request(start_server, binary_model, campaign, options, cause):
    server = start_server(campaign, ["1"])
    result = run_compete(server, "--model", binary_model, *options)
    assert result.exit_code == 1 and cause in result.output
    assert TOKEN not in result.output and not server.requests


def test_a_refused_run_is_an_error_and_the_state_accepts_the_corrected_run_count(start_server, binary_model):
    server = start_server("erisk", runs=1)
    refused = run_compete(server, "--model", binary_model, "--runs", 3)
    assert refused.exit_code == 1
    assert "round 1 was refused: POST /submit/{token}/1 got status 404" in refused.output
    assert "--runs" in refused.output
    assert run_compete(server, "--model", binary_model, "--runs", 1).exit_code == 0
    server.check_scores({"1": binary_model})


@pytest.mark.parametrize("second_seed", [0, 1])
def test_runs_can_be_added_when_the_server_expects_more(start_server, get_model, second_seed):
    server = start_server("erisk", runs=2)
    entry = server.practice.entry
    models = [get_model(entry.subtasks[0], seed) for seed in (0, second_seed)]
    assert "may expect more runs" in run_compete(server, "--model", models[0], "--retries", 0).output
    assert run_compete(server, *(f"--model={model}" for model in models)).exit_code == 0
    for model, result in zip(models, server.practice.compute_scores(entry.speed_constant), strict=True):
        expected = evaluate_bundle(model, server.corpora["1"], p=entry.speed_constant).metrics
        assert_metrics_equal(result["metrics"], expected)


def test_a_model_cannot_be_added_after_it_has_missed_rounds(start_server, get_model, binary_model):
    server = start_server("erisk", faults={4: "refused"})
    assert run_compete(server, "--model", binary_model).exit_code == 1
    other_model = get_model(server.practice.entry.subtasks[0], 1)
    assert "other settings (models)" in run_compete(server, "--model", binary_model, "--model", other_model).output


def test_the_shipped_model_answers_every_2024_task():
    bundle = Bundle.from_directory()
    texts = {"ana": "me quiero suicidar, ya no aguanto más", "luis": "mañana hay partido"}
    labels = {}
    for task in "123":
        team, latest = Team(build_entry("mentalriskes-2024", [task], 3, False), {task: [bundle] * 3}, ["suicide"]), {}
        with ExitStack() as stack:
            Path(task).mkdir()
            team.open_stores(Path(task), stack)
            team.predict_round(Round(1, texts), latest)
        labels[task] = [prediction.label for prediction in latest[f"task {task}, run 0"].values()]
    assert labels["3"] == [1, 0]
    assert labels["1"] == labels["2"]
    assert labels["1"][0] in ("none", "depression", "anxiety") and labels["1"][1] == "none"

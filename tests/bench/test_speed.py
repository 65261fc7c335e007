"""Tests the benchmark's logic, never its timings."""

import json
import socket
import subprocess
import sys
import threading
from itertools import repeat
from xml.etree import ElementTree

import msgspec
import numpy as np
import psycopg
import pytest
import torch
from click.testing import CliRunner
from msgspec.structs import replace
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from erisk_bench.speed.chart import draw_chart
from erisk_bench.speed.comparisons import compare_results
from erisk_bench.speed.flops import compute_node_flops, count_flops
from erisk_bench.speed.load import build_request, run_load_test
from erisk_bench.speed.processes import BenchmarkTarget, Worker, read_peak_mb
from erisk_bench.speed.report import RATE_LABELS, format_number, format_report
from erisk_bench.speed.results import BenchmarkReport, ServiceResult, StoreGrowth, Throughput
from erisk_bench.speed.runner import TimingSamples, time_interleaved
from erisk_bench.speed.servers import create_temporary_schema
from erisk_bench.speed.service import ServiceSizes, measure_service
from erisk_bench.speed.systems import BASELINE, WITH_MENTIONS, open_system
from erisk_distill.exporting import export_student, export_teacher
from erisk_distill.teachers.teacher import Teacher
from erisk_edge import EriskError
from erisk_edge.cli import main
from erisk_edge.cli.saved_settings import get_settings_path, write_private_file
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY
from erisk_edge.inference.sessions import Encoder, open_session
from erisk_export.graph_builder import GraphBuilder
from harness import Postgres

TEXTS = ["hola", "mañana vamos todos al río si no llueve", "qué risa jajaja 😂 " * 30]
# The command as the bench extra alone has it.
WITHOUT_TRAINING = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "transformers", "onnx", "emoji"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
from erisk_edge.cli import main
main()
"""


@pytest.fixture(scope="module")
def bundle(tiny_bundle):
    return tiny_bundle()


@pytest.fixture(scope="module")
def bench_output(bundle, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bench")
    (directory / "chat.csv").write_text("\n".join(["text", *TEXTS]), "utf-8")
    options = ["--model", bundle, "--messages", "chat.csv", "--seconds", "0.2", "--json", "--out", "out"]
    process = subprocess.run(
        [sys.executable, "-c", WITHOUT_TRAINING, "bench", *options], cwd=directory, capture_output=True
    )
    assert process.returncode == 0, process.stderr
    return directory, process.stdout


@pytest.fixture
def run(bench_output):
    return msgspec.json.decode(bench_output[1], type=BenchmarkReport)


def test_bench_measures_the_users_bundle_and_messages(bench_output, run, bundle):
    directory, output = bench_output
    manifest, baseline = json.loads((bundle / "manifest.json").read_bytes()), run.systems[BASELINE]
    assert (run.model, run.state_bytes) == (manifest["name"], 4 * manifest["state_size"])
    assert (run.messages, baseline.single.messages, baseline.batched.messages) == (3, 3, 3)
    assert min(baseline.flops, baseline.energy.watt_hours, baseline.energy.grams_co2, baseline.single.peak_mb) > 0
    assert set(baseline.libraries) == {"onnxruntime", "tokenizers"}
    assert json.loads((directory / "out/speed.json").read_bytes()) == json.loads(output)
    assert (directory / "out/speed.md").read_text("utf-8") == format_report(run)
    assert sorted(path.name for path in directory.rglob("*.*")) == ["chat.csv", "speed.json", "speed.md"]
    assert "mañana" not in format_report(run) + output.decode()


@pytest.mark.parametrize(("measured", "word"), [(True, "Energy is measured"), (False, "Energy is an estimate")])
def test_the_report_says_where_energy_comes_from(run, measured, word):
    run.energy_measured = measured
    assert word in format_report(run)


def test_comparisons_are_the_measured_ratios(run, tmp_path):
    baseline = run.systems[BASELINE]
    baseline.single.peak_mb, baseline.batched.peak_mb, baseline.auc = 70, 81, 0.8
    run.systems["minilm-int8"] = replace(baseline, single=replace(baseline.single, times_ours=21))
    rates = {"observe": 100, "sqlite_singles": 60, "score": 50, "score_jobs": 85, "observe_many": 200}
    growth = [StoreGrowth(10, 100, 1, 1, 1), StoreGrowth(1000, 110, 1, 1, 1)]
    run.service = ServiceResult({key: Throughput(rate) for key, rate in rates.items()}, 10, 0, growth, 1, {})
    values = {comparison.name: comparison.value for comparison in compare_results(run)}
    assert values["Rate: `observe` against MiniLM, ONNX int8"] == 21
    assert values["Rate: Durable HTTP, single messages on 32 connections, against `observe`"] == 0.6
    assert values["Rate: `score --jobs 2` against one job"] == 1.7
    assert values["Server's RAM, 1,000 subjects against 10"] == 1.1
    assert values["Peak RAM, embedded"] == 81
    assert "Not measured: the bot" in format_report(run)
    draw_chart(run, tmp_path / "chart.svg")
    assert ElementTree.parse(tmp_path / "chart.svg").getroot().tag.endswith("svg")
    assert "MiniLM, ONNX int8" in (tmp_path / "chart.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--country", "spain"], "three-letter"),
        (["--model", "."], "not a model bundle"),
        (["--data", "."], "missing"),
        (["--postgres", "x"], "needs --full"),
        (["--full", "--postgres", "x.db"], "postgresql://"),
    ],
)
def test_bad_options_are_refused_before_any_timing(arguments, cause):
    result = CliRunner().invoke(main, ["bench", *arguments])
    assert (result.exit_code, cause in result.output, "Timing" in result.output) == (1, True, False)


def test_a_ratio_counts_only_the_messages_that_both_systems_read():
    baseline = TimingSamples({0: 1e-6, 1: 9e-6, 2: 2e-6}, dict.fromkeys(range(3), 1))
    summary = TimingSamples({0: 10e-6, 2: 20e-6}, {0: 1, 2: 1}, cpu_seconds=15e-6).to_timing(baseline, 0)
    assert (summary.messages, summary.times_ours, summary.mean_us, summary.cpu) == pytest.approx((2, 10, 15, 0.5))


def test_a_slow_system_keeps_its_time_budget_and_samples_every_round():
    class FakeWorker:
        def __init__(self, name, call_seconds):
            self.name, self.call_seconds, self.processed = name, call_seconds, []

        def __call__(self, job, calls=(), seconds=0):
            calls = calls[: int(seconds / self.call_seconds) + 1]
            self.processed += [text for call in calls for _, text in call if isinstance(text, int)]
            return [self.call_seconds] * len(calls), 0

        def read_peak_mb(self):
            return 0

    fast, slow = FakeWorker(BASELINE, 0.001), FakeWorker("slow", 0.3)
    timings = time_interleaved([fast, slow], [(0, number) for number in range(1000)], 1, seconds=10)
    assert (fast.processed, timings["slow"].messages) == (list(range(1000)), 34)
    assert {number // 100 for number in slow.processed} == set(range(10))


def test_a_process_does_not_inherit_its_parents_peak(bundle):
    with Worker(BenchmarkTarget(BASELINE, bundle)) as worker:
        assert 20 < worker.read_peak_mb() < 150 < read_peak_mb("self")  # this one has torch


def test_a_system_that_cannot_start_is_named(tmp_path):
    with pytest.raises(EriskError, match="the process of static ended early"):
        Worker(BenchmarkTarget("static", tmp_path))


def count_torch_flops(workload):
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        workload()
    return counter.get_total_flops()


def test_the_students_flops_equal_torchs(tiny_student):
    parts = export_student(tiny_student)
    assert count_flops(lambda: Encoder(parts)(TEXTS)) == count_torch_flops(lambda: tiny_student(TEXTS)) > 0


def test_a_full_transformers_flops_equal_torchs(stub_teacher_directories, tmp_path):
    teacher = Teacher(str(stub_teacher_directories["beto"]), tmp_path)
    parts, teacher.model.pooler = export_teacher(teacher), None
    expected = count_torch_flops(lambda: [teacher.model(torch.tensor(teacher.split_windows(text))) for text in TEXTS])
    assert count_flops(lambda: Encoder(parts)(TEXTS)) == expected > 0


def test_a_two_way_lstms_flops_equal_torchs():
    graph, steps = GraphBuilder(), torch.ones(7, 1, 5)
    weights = torch.ones(2, 4 * 3, 5), torch.ones(2, 4 * 3, 3)
    graph("LSTM", "steps", *weights, hidden_size=3, direction="bidirectional", name="read")
    model = graph.serialize({"steps": [7, 1, 5]}, {"read": [7, 2, 1, 3]})
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):  # the counter doesn't see inside its LSTM
        expected = count_torch_flops(lambda: torch.nn.LSTM(5, 3, bidirectional=True)(steps))
    assert count_flops(lambda: open_session(model).run(None, {"steps": steps.numpy()})) == expected > 0


def test_every_graph_of_the_shipped_model_is_counted():
    def count_system_flops(name):
        return count_flops(
            lambda: open_system(name, DEFAULT_BUNDLE_DIRECTORY).score_one(0, "mi madre tiene cáncer de mama")
        )

    assert count_system_flops(WITH_MENTIONS) > count_system_flops(BASELINE) > 0


def test_an_unknown_product_is_not_counted_as_free():
    with pytest.raises(EriskError, match="MatMulNBits"):
        compute_node_flops("MatMulNBits", [[1, 8], [8, 1, 4]], [1, 8])


def test_every_service_row_is_measured_without_the_users_settings(bundle, tmp_path, monkeypatch, run):
    monkeypatch.setenv("ERISK_EDGE_RETENTION_DAYS", "not a number")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    write_private_file(get_settings_path(), 'ERISK_EDGE_TELEGRAM_TOKEN = "invalid"\nERISK_EDGE_WORKERS = "none"')
    if not Postgres.find_binary_directory():
        pytest.skip("needs PostgreSQL")
    sizes = ServiceSizes(rounds=1, scored=50, few_subjects=10, many_subjects=300, alerts=60)
    with Postgres(fsync=False) as postgres:
        user_url = postgres.create_store_url()
        with create_temporary_schema(user_url) as url:
            targets, records = [BenchmarkTarget(BASELINE, bundle)], list(enumerate(TEXTS))
            run.service = service = measure_service(targets, records, tmp_path / "cache", 0.5, sizes, url)
        with psycopg.connect(user_url) as connection:
            assert not connection.execute("SELECT * FROM pg_tables WHERE tablename LIKE 'erisk%'").fetchall()
    assert service.rates.keys() == RATE_LABELS.keys()
    assert min(rate.per_second for rate in service.rates.values()) > 0
    assert service.rates["workers_arrays"].peak_mb > service.rates["sqlite_arrays"].peak_mb > 20
    assert ([row.subjects for row in service.subjects], service.alert_count >= 60) == ([10, 300], True)
    run.comparisons = list(compare_results(run))
    assert "Two servers on PostgreSQL" in format_report(run)
    assert list((tmp_path / "cache").iterdir()) == []


def start_byte_server(response):
    """Return the port of a single-connection server that sends `response` one byte at a time per request."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve_connection():
        with listener, listener.accept()[0] as connection:
            while connection.recv(1000):
                for byte in response:
                    connection.send(bytes([byte]))

    threading.Thread(target=serve_connection, daemon=True).start()
    return listener.getsockname()[1]


def test_the_load_generator_counts_complete_responses_and_raises_on_errors():
    port = start_byte_server(b"HTTP/1.1 200 OK\r\nContent-Length: 12\r\nx: y\r\n\r\n0123456789ab")
    assert run_load_test([port], repeat(build_request("/", "t"), 5), 60).response_count == 5
    with pytest.raises(EriskError, match="429"):
        run_load_test(
            [start_byte_server(b"HTTP/1.1 429 \r\ncontent-length: 0\r\n\r\n")], repeat(build_request("/", "t")), 60
        )


def test_numbers_keep_three_digits():
    values = [None, 0, 0.88549, 9.996, 86.04, 123456, -2.5, np.float32(0.5)]
    assert list(map(format_number, values)) == ["-", "0", "0.885", "10.0", "86.0", "123,000", "-2.50", "0.500"]

import importlib.util
import random
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from erisk_edge import Message, Monitor
from erisk_edge.inference.bundle import MANIFEST, Bundle
from erisk_edge.stores import OutboxEntry, open_durable_store
from harness import Postgres, generate_chat_line, report_missing_tool, run_webhook_receiver

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format-1"
# Statements that any shipped model must recognize.
IDEATION = "he decidido suicidarme"
DEPRESSION = "llevo meses con depresión y no salgo de la cama"


def generate_messages(count, subjects=5, seed=0):
    rng = random.Random(seed)
    return [Message(f"s{rng.randrange(subjects)}", generate_chat_line(rng), f"m{seed}-{n}") for n in range(count)]


def get_scores(assessment):
    return [*assessment.risks.values(), *assessment.contexts.values()]


def get_risks(assessment):
    return [alert.risk for alert in assessment.alerts]


def read_all_files(directory):
    """Read in a subprocess: closing a file in this process would release its SQLite locks."""
    return subprocess.run(["cat", *directory.iterdir()], capture_output=True, check=True).stdout


def execute_sql(location, statement, *values):
    with closing(open_durable_store(location)) as store, store:
        return store.execute_query(statement, *values)


def create_fragmented_store(bundle, path):
    """Return a monitor whose rows have grown and moved between pages, and half of its subject IDs."""
    monitor = Monitor(bundle, path, keep_evidence=True)
    rng, subject_ids = random.Random(0), [f"<{number:04}>" for number in range(1000)]
    for number in range(4):
        sample = rng.sample(subject_ids, 500)
        messages = [Message(key, f"{generate_chat_line(rng)} {key}", f"{key}{number}") for key in sample]
        [alert] = monitor.observe_many(messages)[0].alerts
        monitor.review(alert.id, "confirmed", f"nota sobre {alert.subject}", version=alert.version)
        with monitor.store as store:
            store.save_outbox_entries(OutboxEntry(f"{key}{number}", key, 0, 0, key.encode()) for key in sample[:50])
            store.set_value(f"key/{sample[1]}", b"", sample[1])
    return monitor, [export.subject for export in monitor.export()][::2]


def approximate_scores(assessment):
    return pytest.approx(get_scores(assessment), abs=1e-5)


def build_alerting_bundle(directory, *risks):
    """The same model, with every message over the threshold of `risks` and none over the others'."""
    files = dict(Bundle.from_directory(directory).files)
    manifest = msgspec.json.decode(files[MANIFEST])
    for risk in manifest["risks"]:
        risk.update(threshold=0 if risk["name"] in risks else 1, rearm=0)
    return Bundle(files | {MANIFEST: msgspec.json.encode(manifest)}, str(directory))


@pytest.fixture(scope="session")
def model(tiny_bundle):
    return tiny_bundle()


@pytest.fixture(scope="session")
def shipped_monitor():
    """Use its `scratch()`, which loads no model."""
    return Monitor()


@pytest.fixture(scope="session")
def other_model(tiny_bundle):
    return tiny_bundle(seed=1, labels=("gambling", "suicide"), contexts=[])


@pytest.fixture(scope="session")
def always_alerting_bundle(model):
    """Every message raises an ideation alert, and nothing else."""
    return build_alerting_bundle(model, "suicide")


@pytest.fixture(scope="session")
def postgres():
    if not (Postgres.find_binary_directory() and importlib.util.find_spec("psycopg")):
        report_missing_tool("the PostgreSQL tests need its server (apt install postgresql) and the postgres extra")
    with Postgres(fsync=False) as cluster:
        yield cluster


def _create_location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").create_store_url()
    return str(tmp_path / "store" / "state.db") if request.param == "sqlite" else None


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    return _create_location(request, tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def durable(request, tmp_path):
    return _create_location(request, tmp_path)


@pytest.fixture
def receiver():
    with run_webhook_receiver() as running:
        yield running

"""Damaged records, held locks, stalled backends, full disks and missing files."""

import fcntl
import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import msgspec
import numpy as np
import pytest

from erisk_edge import BundleError, Message, Monitor, StoreClient, StoreError
from erisk_edge.errors import StoreTimeoutError
from erisk_edge.service.model_migration import switch_model
from erisk_edge.stores import connection, open_durable_store
from erisk_edge.stores.backup import back_up_store, copy_store
from erisk_edge.subject import Subject

from .conftest import FORMAT_1_DIRECTORY, execute_sql


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_SECONDS", 0.2)


def build_damaged_records(state_size):
    nan_state = np.full(state_size, np.nan, "<f4").tobytes()
    return [b"", b"\xc1\xff", *(msgspec.msgpack.encode(Subject(state, [0.0] * 3)) for state in (b"1", nan_state))]


def test_a_damaged_subject_is_reported_restarted_and_erasable(always_alerting_bundle, durable, caplog):
    messages = [Message("<ana>", "hola"), Message("bea", "hola")]
    with Monitor(always_alerting_bundle, durable) as monitor:
        monitor.observe_many(messages)
        for position, record in enumerate(build_damaged_records(monitor.manifest.state_size), 2):
            execute_sql(durable, "UPDATE erisk_subjects SET record = ? WHERE name = '<ana>'", record)
            assert [export.assessment.damaged for export in monitor.export()] == [True, False]
            assert (len(monitor.alerts()), monitor.backlog().damaged_records) == (2, 1)
            assert monitor.find_damaged_records() == ["subject '<ana>'"]
            actual = [(item.damaged, item.alerts[0].position) for item in monitor.observe_many(messages)]
            assert actual == [(True, position), (False, position)]
            assert (monitor.get("<ana>").damaged, monitor.backlog().damaged_records) == (False, 0)
        execute_sql(durable, "UPDATE erisk_subjects SET record = 'text'")
        assert (monitor.forget("<ana>"), monitor.get("<ana>")) == (True, None)
    assert "damaged subject" in caplog.text
    assert "<ana>" not in caplog.text


def test_a_damaged_alert_stays_in_the_queue(always_alerting_bundle, durable):
    with Monitor(always_alerting_bundle, durable) as monitor:
        monitor.observe_many(Message(name, "hola") for name in "abcd")
        execute_sql(durable, "UPDATE erisk_alerts SET record = ? WHERE subject <> 'd'", b"\xc1")
        alerts = monitor.alerts()
        assert [(alert.damaged, alert.urgency) for alert in alerts] == [(True, "acute")] * 3 + [(False, "acute")]
        assert monitor.backlog().damaged_records == 3
        assert monitor.review(alerts[0].id, "confirmed", version=alerts[0].version).status == "confirmed"
        assert monitor.observe("b", "hola").alerts[0].id == alerts[1].id
        assert monitor.forget("c")
        assert (monitor.find_damaged_records(), monitor.backlog().damaged_records) == ([], 0)


@pytest.mark.parametrize(
    ("table", "column", "description"),
    [("subjects", "record", "subject 'ana'"), ("alerts", "record", "alert '"), ("bundle", "content", "model bundle")],
)
def test_a_backup_fails_on_damage(always_alerting_bundle, durable, tmp_path, table, column, description):
    with Monitor(always_alerting_bundle, durable) as monitor:
        monitor.observe("ana", "hola")
    execute_sql(durable, f"UPDATE erisk_{table} SET {column} = ?", b"\xc1")
    with pytest.raises(StoreError, match=description):
        back_up_store(durable, tmp_path / "backup.db")
    assert [path.name for path in tmp_path.glob("backup*")] == ["backup.db.damaged"]
    with pytest.raises(StoreError, match=description):
        copy_store(durable, tmp_path / "copy.db")


def test_a_damaged_bundle_blocks_neither_export_nor_a_switch(model, other_model, durable):
    with Monitor(model, durable) as monitor:
        risks = monitor.observe("ana", "hola").risks
        exports = list(monitor.export())
    for replacement, reset_count in ((model, 0), (other_model, 1)):
        execute_sql(durable, "UPDATE erisk_bundle SET content = ?", b"\xc1")
        with pytest.raises(BundleError, match="switch-model"):
            Monitor(store=durable)
        with StoreClient(durable) as client:
            assert list(client.export()) == exports
        assert switch_model(durable, replacement, drop_risks=True) == reset_count
        with Monitor(store=durable) as monitor:
            assert monitor.get("ana").risks == risks


def test_a_damaged_copy_of_the_shipped_model_does_not_stop_a_start(tmp_path, caplog):
    Monitor(store=tmp_path / "state.db").close()
    execute_sql(tmp_path / "state.db", "DELETE FROM erisk_bundle WHERE name = 'step.onnx'")
    with Monitor(store=tmp_path / "state.db") as monitor:
        assert monitor.observe("ana", "hola").messages_seen == 1
    assert "switch-model" in caplog.text


def test_a_format_1_store_with_damage_everywhere_is_migrated(tmp_path):
    path = shutil.copy(FORMAT_1_DIRECTORY / "state.db", tmp_path)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "UPDATE erisk_bundle SET content = 'x'; UPDATE erisk_alerts SET record = 'x' WHERE subject = 'ana';"
            "UPDATE erisk_subjects SET record = 'x' WHERE name = 'ana'"
        )
    with StoreClient(path) as client:
        assert [export.assessment.damaged for export in client.export()] == [True, False, False]
    assert switch_model(path, FORMAT_1_DIRECTORY / "bundle") == 0


@contextmanager
def hold_file_lock(path):
    with path.with_name(f"{path.name}-lock").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def hold_sqlite_lock(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def hold_subject_lock(location):
    with closing(open_durable_store(location)) as store, store:
        store.load_subjects(["ana"])
        yield


@pytest.mark.parametrize("hold_lock", [hold_file_lock, hold_sqlite_lock, hold_subject_lock])
def test_a_held_lock_times_out_every_waiting_thread(model, tmp_path, postgres, short_timeout, hold_lock):
    location = postgres.create_store_url() if hold_lock is hold_subject_lock else tmp_path / "state.db"
    with Monitor(model, location) as monitor, ThreadPoolExecutor(8) as pool:
        monitor.observe("ana", "hola")
        with hold_lock(location):
            futures = [pool.submit(monitor.observe, "ana", "hola") for _ in range(8)]
            assert [type(future.exception(10)) for future in futures] == [StoreTimeoutError] * 8
            assert monitor.get("ana").messages_seen == 1
        assert monitor.observe("ana", "hola").messages_seen == 2


def test_a_stalled_backend_times_out_and_is_replaced(model, postgres, monkeypatch):
    with Monitor(model, postgres.create_store_url()) as monitor:
        [(backend_id,)] = monitor.store.execute_query("SELECT pg_backend_pid()")
        os.kill(backend_id, signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch, pytest.raises(StoreTimeoutError, match="no response"):
                patch.setattr("erisk_edge.stores.postgres.RESPONSE_TIMEOUT_SECONDS", 0.2)
                monitor.observe("ana", "hola")
            assert monitor.observe("ana", "hola").messages_seen == 1
        finally:
            os.kill(backend_id, signal.SIGCONT)


def test_the_health_check_fails_while_the_disk_is_full(model, tmp_path):
    with Monitor(model, tmp_path / "state.db") as monitor:
        monitor.check_health()
        monitor.store.execute_query("PRAGMA max_page_count = 1")  # SQLite keeps the current size as the limit
        with pytest.raises(StoreError, match="full"):
            monitor.observe_many(Message(number, "hola") for number in range(300))
        for _ in range(2):
            with pytest.raises(StoreError, match="full"):
                monitor.check_health()
        monitor.store.execute_query("PRAGMA max_page_count = 1000000")
        monitor.check_health()


@pytest.mark.parametrize("change", ["delete", "truncate", "replace"])
def test_a_store_that_disappears_while_in_use_is_an_error(model, tmp_path, change):
    path = tmp_path / "state.db"
    with Monitor(model, path) as monitor:
        back_up_store(path, tmp_path / "backup.db")
        changes = {"delete": path.unlink, "truncate": lambda: os.truncate(path, 0)}
        changes.get(change, lambda: (tmp_path / "backup.db").replace(path))()
        for call in (monitor.check_health, monitor.alerts, lambda: monitor.observe("ana", "hola")):
            with pytest.raises(StoreError, match="deleted, emptied or replaced"):
                call()


def test_a_zero_byte_store_is_an_error(model, tmp_path):
    (path := tmp_path / "state.db").touch()
    for call in (
        lambda: Monitor(model, path),
        lambda: StoreClient(path),
        lambda: copy_store(path, tmp_path / "new.db"),
    ):
        with pytest.raises(StoreError, match="0 bytes"):
            call()
    assert path.stat().st_size == 0


def test_a_restore_writes_nothing_to_its_source(tmp_path, durable):
    (directory := tmp_path / "mount").mkdir()
    (source := directory / "state.db").write_bytes(content := (FORMAT_1_DIRECTORY / "state.db").read_bytes())
    source.chmod(0o444)
    directory.chmod(0o555)
    directory_time = directory.stat().st_mtime_ns
    assert copy_store(source, durable) == 3
    assert (directory.stat().st_mtime_ns, source.stat().st_mode & 0o777) == (directory_time, 0o444)
    assert source.read_bytes() == content

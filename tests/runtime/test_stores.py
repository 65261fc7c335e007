"""What is particular to durable stores: sharing, erasing, copying and refusing."""

import multiprocessing
import random
import sqlite3
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from erisk_edge import AlertChangedError, Message, Monitor, StoreError
from erisk_edge.stores import OutboxEntry, open_durable_store, open_store
from erisk_edge.stores.backup import back_up_store, copy_store

from .conftest import approximate_scores, create_fragmented_store, generate_messages, get_scores, read_all_files


def test_monitors_that_share_a_store_lose_nothing(always_alerting_bundle, durable):
    def run_workload(seed):
        rng = random.Random(seed)
        with Monitor(always_alerting_bundle, durable) as monitor:  # they race to create it too
            for number in range(15):
                batch = [Message(name, "hola", f"{seed % 2}-{number}") for name in rng.sample("abcdef", 6)]
                for alert in monitor.observe_many(batch)[0].alerts:
                    with suppress(AlertChangedError):
                        monitor.review(alert.id, "confirmed", version=alert.version)
                monitor.observe("passing", "hola")
                monitor.forget("passing")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_workload, range(4)))
    expected = Monitor(always_alerting_bundle).observe_many([Message("a", "hola")] * 30)[-1]
    with Monitor(always_alerting_bundle, durable) as monitor:
        assert {alert.subject for alert in monitor.alerts(None)} == set("abcdef")
        for name in "abcdef":
            assert (monitor.get(name).messages_seen, get_scores(monitor.get(name))) == (
                30,
                approximate_scores(expected),
            )


def test_a_failure_after_alerts_are_written_rolls_them_back(always_alerting_bundle, durable, monkeypatch):
    with Monitor(always_alerting_bundle, durable) as monitor:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("erisk_edge.stores.sql.SqlStore.save_subjects", lambda *_: 1 / 0)
            monitor.observe("ana", "hola", "m1")
        assert (monitor.alerts(), list(monitor.export())) == ([], [])
        assert not monitor.observe("ana", "hola", "m1").duplicate


def test_files_are_owner_only_and_hold_no_text(always_alerting_bundle, tmp_path):
    Monitor(always_alerting_bundle, tmp_path / "state.db").close()
    (tmp_path / "state.db").chmod(0o644)
    with Monitor(always_alerting_bundle, tmp_path / "state.db") as monitor:
        monitor.observe("ana", "zanahoria secreta")
        assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600] * 4
        assert b"zanahoria secreta" not in read_all_files(tmp_path)


def test_other_files_are_refused_and_left_alone(model, tmp_path):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as theirs:
        theirs.execute("CREATE TABLE users (name)")
    (tmp_path / "notes.txt").write_text("not a database\n" * 20)
    for name, cause in (("theirs.db", "another program's"), ("notes.txt", "not a database")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=cause):
            Monitor(model, tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(StoreError, match="directory"):
        Monitor(model, tmp_path)


def test_a_newer_format_and_a_closed_store_are_refused(model, durable):
    with Monitor(model, durable) as monitor:
        with closing(open_durable_store(durable)) as raw, raw:
            raw.execute_query("UPDATE erisk_store SET format = 3")
        for call in (lambda: monitor.observe("ana", "hola"), lambda: Monitor(model, durable)):
            with pytest.raises(StoreError, match=r"format 3.*upgrade"):
                call()
    with pytest.raises(StoreError, match="closed"):
        monitor.get("ana")


def test_a_monitor_inherited_through_fork_is_refused(model, durable):
    def use_in_child():
        with monitor, pytest.raises(StoreError, match="fork"):
            monitor.observe("ana", "hola")

    with Monitor(model, durable) as monitor:
        process = multiprocessing.get_context("fork").Process(target=use_in_child)
        process.start()
        process.join()
        assert (process.exitcode, monitor.observe("ana", "hola").messages_seen) == (0, 1)


def test_a_backup_taken_under_load_is_one_moment_of_the_store(always_alerting_bundle, durable, tmp_path):
    batch = [Message(number, "hola") for number in range(600)]
    with Monitor(always_alerting_bundle, durable) as monitor, ThreadPoolExecutor(1) as pool:
        monitor.observe_many(batch)
        load = pool.submit(lambda: [monitor.observe_many(batch) for _ in range(3)])
        assert back_up_store(durable, tmp_path / "backup.db") == 600
        load.result()
    assert stat.S_IMODE((tmp_path / "backup.db").stat().st_mode) == 0o600
    assert [path.name for path in tmp_path.glob("backup*")] == ["backup.db"]
    with Monitor(store=tmp_path / "backup.db") as restored:
        positions = [(export.assessment.messages_seen, export.alerts[0].position) for export in restored.export()]
    assert (len(positions), len({position for pair in positions for position in pair})) == (600, 1)
    with pytest.raises(StoreError, match="exists"):
        back_up_store(durable, tmp_path / "backup.db")


def test_a_copy_carries_on_where_its_source_was(always_alerting_bundle, durable, tmp_path):
    source, _ = create_fragmented_store(always_alerting_bundle, tmp_path / "source.db")
    with source:
        assert copy_store(tmp_path / "source.db", durable) == len(list(source.export()))
        with Monitor(store=durable) as copy:
            assert list(copy.export()) == list(source.export())
            assert (copy.alerts(None), copy.backlog()) == (source.alerts(None), source.backlog())
            messages = [Message("<0001>", "hola"), *generate_messages(3)]
            for actual, expected in zip(copy.observe_many(messages), source.observe_many(messages), strict=True):
                assert get_scores(actual) == approximate_scores(expected)
    with pytest.raises(StoreError, match="in use already"):
        copy_store(tmp_path / "source.db", durable)


def test_a_lost_database_is_an_error_until_it_is_back(model, postgres):
    with Monitor(model, url := postgres.create_store_url()) as monitor, Monitor(model, url) as idle:
        monitor.observe("ana", "hola")
        postgres.crash()
        try:
            with pytest.raises(StoreError) as failure:
                monitor.observe("ana", "hola")
        finally:
            postgres.start()
        assert postgres.password not in str(failure.value)
        assert [item.observe("ana", "hola").messages_seen for item in (monitor, idle)] == [2, 3]


@pytest.mark.parametrize("password", ["hunter@two", "hunter/two", "hunter%two"])
def test_a_badly_written_url_does_not_show_its_password(model, postgres, password):
    url = postgres.create_store_url().replace(postgres.password, password)
    for location in (url, Path(url), url.replace("postgresql", "postgresql+psycopg")):
        with pytest.raises(StoreError, match="postgresql://") as failure:
            Monitor(model, location)
        assert "hunter" not in str(failure.value)
        assert "two" not in str(failure.value)


def test_importing_the_package_loads_no_server_or_database():
    heavy = "{'sqlite3', 'psycopg', 'fastapi', 'asyncio', 'http.client', 'prometheus_client'}"
    code = f"import sys, erisk_edge; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_outbox_entries_are_due_in_order_and_after_the_clock_is_set_back(store):
    def get_due_ids(now, destination="webhook", priority=2):
        return [entry.id for entry in outbox.lock_due_outbox_entries(destination, priority, now, 10)]

    first, second = (OutboxEntry(name, "ana", 100, 0, b"{}", scheduled=100) for name in "za")
    others = [first._replace(id="acute", priority=1), first._replace(id="notice", subject="", destination="chat")]
    with closing(open_store(store)) as outbox, outbox:
        outbox.save_outbox_entries([first, second, *others])
        assert (get_due_ids(100), get_due_ids(99), get_due_ids(100, priority=1)) == (["z", "a"], [], ["acute"])
        outbox.update_outbox_entries([first._replace(due=130, attempts=1, error="timeout"), first._replace(id="gone")])
        assert (get_due_ids(129), get_due_ids(130), get_due_ids(50)) == (["a"], ["a", "z"], ["a", "z"])
        outbox.delete_outbox_entries(["a"])
        assert outbox.summarize_outbox() == [("chat", 1, 0, ""), ("webhook", 2, 1, "timeout")]
        outbox.erase_subjects(["ana"])
        assert outbox.summarize_outbox() == [("chat", 1, 0, "")]


def test_values_expire_and_are_erased_with_their_subject(store):
    with closing(open_store(store)) as values, values:
        values.set_value("a/expired", b"1", expires=time.time() - 1)
        values.set_value("a/ñ", b"2", subject="ana")
        values.set_value("a/later", b"3", expires=time.time() + 60)
        values.set_value("b", b"4")
        assert (values.get_values("a/"), values.get_value("a/expired")) == ({"a/later": b"3", "a/ñ": b"2"}, None)
        values.erase_subjects(["ana"])
        values.delete_value("b")
        assert values.get_values("") == {"a/later": b"3"}


def test_reading_a_value_locks_its_key_across_connections(durable):
    def increment_counter(_):
        with closing(open_store(durable)) as store:
            for _ in range(15):
                with store:
                    store.set_value("counter", b"%d" % (int(store.get_value("counter") or 0) + 1))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(increment_counter, range(3)))
    with closing(open_store(durable)) as store, store:
        assert store.get_value("counter") == b"45"


def test_a_backup_keeps_values_but_not_console_sessions(model, tmp_path):
    with Monitor(model, tmp_path / "state.db") as monitor, monitor.store as store:
        store.set_value("console/session/1", b"1")
        store.set_value("console/other", b"2")
    back_up_store(tmp_path / "state.db", tmp_path / "backup.db")
    with closing(open_store(tmp_path / "backup.db")) as backup, backup:
        assert backup.get_values("console/") == {"console/other": b"2"}

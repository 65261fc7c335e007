"""Erased data must leave a SQLite store's files."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest

from erisk_edge import Message, Monitor, StoreClient, StoreError
from erisk_edge.inference.tokenization import Tokenizer
from erisk_edge.server import app
from erisk_edge.stores import connection, open_durable_store, sqlite
from erisk_edge.stores.sqlite import SqliteStore
from erisk_edge.stores.sqlite_purge import PageScrubber
from harness import wait_until

from .conftest import create_fragmented_store, read_all_files


@pytest.mark.parametrize("max_page_count", [sqlite.MAX_PAGE_COUNT, 0], ids=["scrub", "vacuum"])
def test_forget_leaves_no_trace_in_the_files(always_alerting_bundle, tmp_path, monkeypatch, max_page_count):
    monkeypatch.setattr(sqlite, "MAX_PAGE_COUNT", max_page_count)
    monitor, subject_ids = create_fragmented_store(always_alerting_bundle, tmp_path / "state.db")
    with monitor, Monitor(always_alerting_bundle, tmp_path / "state.db") as other_process:
        with closing(open_durable_store(tmp_path / "state.db")) as store, store:
            kept_subjects = store.load_subjects({f"<{number:04}>" for number in range(1000)} - set(subject_ids))
            states = {item.state for item in store.load_subjects(subject_ids).values()} - {
                item.state for item in kept_subjects.values()
            }
        traces = [name.encode() for name in subject_ids] + list(states)
        before = read_all_files(tmp_path)
        assert all(trace in before for trace in traces)
        assert monitor.forget(subject_ids[0])
        assert subject_ids[0].encode() not in read_all_files(tmp_path)
        monitor.forget_many(subject_ids)
        other_process.observe("<kept>", "hola")
        after = read_all_files(tmp_path)
        assert [trace for trace in traces if trace in after] == []
        assert b"<kept>" in after


def test_an_interrupted_erasure_is_finished_on_the_next_start(always_alerting_bundle, tmp_path, monkeypatch):
    monitor, subject_ids = create_fragmented_store(always_alerting_bundle, tmp_path / "state.db")
    with monitor, monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "purge_deleted_data", SqliteStore._truncate_wal)
        monitor.forget_many(subject_ids)
    content = read_all_files(tmp_path)
    assert any(name.encode() in content for name in subject_ids), "secure_delete and a checkpoint alone leave copies"
    with Monitor(always_alerting_bundle, tmp_path / "state.db"):
        content = read_all_files(tmp_path)
        assert not any(name.encode() in content for name in subject_ids)


def test_forget_fails_while_a_reader_keeps_the_data(always_alerting_bundle, tmp_path, monkeypatch):
    with (
        Monitor(always_alerting_bundle, tmp_path / "state.db") as monitor,
        closing(sqlite3.connect(tmp_path / "state.db")) as reader,
    ):
        monkeypatch.setattr(connection, "LOCK_TIMEOUT_SECONDS", 0.1)
        monitor.observe("<ana>", "hola")
        reader.executescript("BEGIN; SELECT * FROM erisk_subjects")
        with pytest.raises(StoreError, match="try again"):
            monitor.forget("<ana>")
        reader.rollback()
        monitor.forget("<ana>")
        assert b"<ana>" not in read_all_files(tmp_path)


def test_a_purge_changes_no_row(always_alerting_bundle, tmp_path):
    monitor, subject_ids = create_fragmented_store(always_alerting_bundle, tmp_path / "state.db")
    with monitor, closing(sqlite3.connect(tmp_path / "state.db")) as reader:
        with monitor.store as store:
            store.erase_subjects(subject_ids)
            store.set_value("overflow", bytes([2, 5, 10, 13]) * 20_000)
        expected = [row for row in reader.iterdump() if "erisk_store" not in row]
        monitor.store.purge_deleted_data()
        assert [row for row in reader.iterdump() if "erisk_store" not in row] == expected
        assert monitor.find_damaged_records() == []


def test_writes_during_a_purge_are_kept_and_restore_no_erased_data(always_alerting_bundle, tmp_path, monkeypatch):
    eraser, erased_ids = create_fragmented_store(always_alerting_bundle, tmp_path / "state.db")
    kept_ids, scrub_file = {export.subject for export in eraser.export()} - set(erased_ids), PageScrubber.scrub_file

    def write_and_scrub(scrubber):
        for monitor in (eraser, writer):  # copies unscrubbed pages to the WAL and to both page caches
            monitor.observe_many(Message(key, "hola") for key in kept_ids)
        scrub_file(scrubber)

    monkeypatch.setattr(PageScrubber, "scrub_file", write_and_scrub)
    with eraser, Monitor(always_alerting_bundle, tmp_path / "state.db") as writer:
        expected = {key: writer.get(key).messages_seen + 4 for key in kept_ids}
        eraser.forget_many(erased_ids)
        for monitor in (writer, eraser):
            monitor.observe_many(Message(key, "hola") for key in kept_ids)
        content = read_all_files(tmp_path)
        assert [key for key in erased_ids if key.encode() in content] == []
        assert {export.subject: export.assessment.messages_seen for export in writer.export()} == expected
        assert writer.find_damaged_records() == []


def test_concurrent_erasures_and_messages_keep_the_store_intact(always_alerting_bundle, tmp_path):
    first, erased_ids = create_fragmented_store(always_alerting_bundle, tmp_path / "state.db")
    with first, Monitor(always_alerting_bundle, tmp_path / "state.db") as second, ThreadPoolExecutor(4) as pool:
        erasures = [pool.submit((first, second)[index % 2].forget_many, erased_ids[index::20]) for index in range(20)]
        message_count = 0
        while not all(erasure.done() for erasure in erasures):
            message_count += len(second.observe_many([Message("<kept>", "hola")]))
        assert {key for erasure in erasures for key in erasure.result()} == set(erased_ids)
        content = read_all_files(tmp_path)
        assert [key for key in erased_ids if key.encode() in content] == []
        assert (first.get("<kept>").messages_seen, first.find_damaged_records()) == (message_count, [])


def test_an_erasure_by_another_process_drops_the_word_cache(model, durable, monkeypatch):
    monkeypatch.setattr(Tokenizer, "clear_cache", clear_cache := Mock())
    with Monitor(model, durable) as monitor, StoreClient(durable) as client:
        monitor.observe_many([Message("ana", "hola"), Message("bea", "hola")])
        for expected_count, subject_id in enumerate(("ana", "bea")):
            monitor.poll_erasures()
            assert clear_cache.call_count == expected_count
            client.forget(subject_id)
            monitor.poll_erasures() if subject_id == "ana" else monitor.observe("eva", "hola")
            assert clear_cache.call_count == expected_count + 1


def test_an_idle_server_finishes_the_erasure_of_another_process(model, tmp_path, monkeypatch):
    monkeypatch.setattr(Tokenizer, "clear_cache", clear_cache := Mock())
    monkeypatch.setattr(app, "_ERASURE_POLL_SECONDS", 0.01)
    with Monitor(model, tmp_path / "state.db") as monitor, StoreClient(tmp_path / "state.db") as client:
        monitor.observe("<ana>", "hola")

        async def erase_while_serving():
            async with app.create_app(monitor, "token").router.lifespan_context(None):
                with client.store as store:
                    store.erase_subjects(["<ana>"])
                wait_until(lambda: clear_cache.called and b"<ana>" not in read_all_files(tmp_path))

        asyncio.run(erase_while_serving())
    assert clear_cache.call_count == 1

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from erisk_edge import BundleError, InputError, Message, Monitor, StoreClient, StoreError
from erisk_edge.inference.bundle import Bundle, compute_checksum
from erisk_edge.service import model_migration
from erisk_edge.service.assessments import STALE_MESSAGE_COUNT
from erisk_edge.service.model_migration import switch_model
from erisk_edge.stores.backup import copy_store

from .conftest import (
    FORMAT_1_DIRECTORY,
    approximate_scores,
    build_alerting_bundle,
    generate_messages,
    get_risks,
    get_scores,
)


def set_shipped_bundle(monkeypatch, directory):
    monkeypatch.setattr(Bundle.from_directory.__func__, "__defaults__", (directory,))


def test_a_store_keeps_its_model_after_the_package_is_upgraded(model, other_model, durable, monkeypatch, caplog):
    messages = generate_messages(10, subjects=1)
    set_shipped_bundle(monkeypatch, model)
    for part in (messages[:4], messages[4:9]):
        with Monitor(store=durable) as monitor:
            monitor.observe_many(part)
    assert not caplog.text
    set_shipped_bundle(monkeypatch, other_model)
    with Monitor(store=durable) as monitor:
        assert get_scores(monitor.observe_many(messages[9:])[0]) == approximate_scores(
            Monitor(model).observe_many(messages)[-1]
        )
    assert "newer" in caplog.text
    with pytest.raises(StoreError, match="switch-model"):
        Monitor(other_model, durable)


def test_after_a_switch_nobody_silently_turns_calm(model, other_model, durable):
    with Monitor(build_alerting_bundle(model, "depression"), durable) as old:
        old.observe_many([*generate_messages(5, subjects=1), *(Message(number, "hola") for number in range(600))])
        before, alerts = old.get("s0"), old.alerts()
        assert switch_model(durable, model) == 0
        assert old.get("s0") == before
        assert switch_model(durable, other_model, drop_risks=True) == 601
        with pytest.raises(StoreError, match="restart"):
            old.observe("s0", "hola")

    with Monitor(store=durable) as new:
        actual = new.get("s0")
        assert (actual.stale, actual.risks, actual.contexts) == (True, before.risks, before.contexts)
        assert (actual.messages_seen, actual.alerts, new.alerts()) == (5, before.alerts, alerts)
        assert new.observe_many(generate_messages(1, subjects=1))[0].duplicate

        later = new.observe_many([Message("s0", "hola")] * STALE_MESSAGE_COUNT)
        assert get_scores(later[0]) == approximate_scores(Monitor(other_model).observe("s0", "hola"))
        assert (later[0].messages_seen, later[0].stale) == (6, False)
        assert [item.stale_risks for item in later[-2:]] == [before.risks, None]
        assert new.review(before.alerts[0].id, "confirmed").risk == "depression"  # which the new model lacks


def test_two_switches_keep_the_higher_old_risk(model, other_model, tmp_path):
    store, seen = tmp_path / "state.db", []
    for current, following in ((model, other_model), (other_model, model)):
        with Monitor(current, store) as monitor:
            seen.append(monitor.observe("ana", "hola").risks)
        switch_model(store, following, drop_risks=True)
    with Monitor(model, store) as monitor:
        assert monitor.get("ana").risks == seen[0] | seen[1] | {"suicide": max(item["suicide"] for item in seen)}


def test_a_switch_to_a_missing_bundle_changes_nothing(model, tmp_path):
    with Monitor(model, tmp_path / "state.db") as monitor:
        monitor.observe("ana", "hola")
        with pytest.raises(BundleError):
            switch_model(tmp_path / "state.db", tmp_path)
        assert monitor.observe("ana", "hola").messages_seen == 2


@pytest.mark.parametrize(("labels", "lost"), [(["depression", "anxiety"], "suicide"), (["suicide"], "depression")])
def test_a_switch_that_would_end_some_alerts_must_be_asked_for(tiny_bundle, tmp_path, labels, lost):
    store, narrower = tmp_path / "state.db", tiny_bundle(labels=labels)
    Monitor(tiny_bundle(), store).close()
    with pytest.raises(InputError, match=f"no longer alert on {lost}"):
        switch_model(store, narrower)
    switch_model(store, narrower, drop_risks=True)
    with Monitor(store=store) as monitor:
        assert list(monitor.observe("ana", "hola").risks) == labels


def test_a_running_monitor_takes_up_a_thresholds_only_switch(model, durable):
    with Monitor(build_alerting_bundle(model), durable) as monitor:
        assert get_risks(monitor.observe("ana", "hola")) == []
        assert switch_model(durable, bundle := build_alerting_bundle(model, "suicide")) == 0
        assessment = monitor.observe("ana", "hola")
        assert (get_risks(assessment), assessment.messages_seen, monitor.manifest) == (["suicide"], 2, bundle.manifest)


@pytest.fixture(scope="module")
def five_risk_model(tiny_bundle):
    return tiny_bundle(labels=("self_harm", "depression", "anxiety", "suicide", "third_party"), levels=True)


@pytest.fixture
def first_release_store(durable, five_risk_model, monkeypatch):
    """A store of format 1 whose tiny model stands in for the one that release 0.1.0 shipped."""
    old = Bundle.from_directory(FORMAT_1_DIRECTORY / "bundle")
    files_id = compute_checksum(msgspec.json.encode(old.manifest.checksums, order="sorted"))[:16]
    monkeypatch.setattr(model_migration, "FIRST_MODEL_ID", old.id)
    monkeypatch.setattr(model_migration, "FIRST_MODEL_RISKS", old.manifest.risks)
    monkeypatch.setattr(model_migration, "_FIRST_MODEL_FILES_ID", files_id)
    set_shipped_bundle(monkeypatch, five_risk_model)
    copy_store(FORMAT_1_DIRECTORY / "state.db", durable)
    return durable


def test_the_first_shipped_model_is_replaced_and_all_data_stays(first_release_store, five_risk_model, caplog):
    with StoreClient(first_release_store) as client:
        before, backlog = list(client.export()), client.backlog()
    with ThreadPoolExecutor(2) as pool:  # two servers start at once
        list(pool.map(lambda _: Monitor(store=first_release_store).close(), range(2)))
    assert (caplog.text.count("was upgraded"), caplog.text.count("thresholds")) == (1, 0)
    with Monitor(store=first_release_store) as monitor:
        assert (monitor.manifest, monitor.backlog()) == (Bundle.from_directory(five_risk_model).manifest, backlog)
        for old, new in zip(before, monitor.export(), strict=True):
            assert (new.alerts, new.assessment.stale, new.assessment.risks) == (old.alerts, True, old.assessment.risks)
            zeros = [0.0] * len(old.history.risks["suicide"])
            assert new.history.risks == old.history.risks | {"self_harm": zeros, "third_party": zeros}
        assert monitor.observe("ana", "any text", "m0").duplicate
        latest = monitor.observe("ana", "hola")
        history = next(monitor.export("ana")).history
        assert (history.first, history.stale_count, latest.messages_seen) == (1, 12, 13)
        assert history.risks["suicide"] == [*before[0].history.risks["suicide"], round(latest.risks["suicide"], 2)]


def test_fitted_thresholds_are_named_when_their_model_is_replaced(first_release_store, caplog):
    switch_model(first_release_store, build_alerting_bundle(FORMAT_1_DIRECTORY / "bundle", "anxiety"))
    with Monitor(store=first_release_store) as monitor:
        assert len(monitor.manifest.risks) == 5
    assert "thresholds (depression 1, anxiety 0, suicide 1) were fitted to the old model" in caplog.text


def test_an_explicit_or_own_bundle_is_never_replaced(first_release_store, tmp_path):
    with Monitor(FORMAT_1_DIRECTORY / "bundle", first_release_store) as monitor:
        assert not monitor.get("ana").stale
    directory = shutil.copytree(FORMAT_1_DIRECTORY / "bundle", tmp_path / "own")
    manifest = json.loads((directory / "manifest.json").read_bytes())
    del manifest["checksums"]["voice.json"]  # the same risk model, with other analyzer files
    (directory / "manifest.json").write_text(json.dumps(manifest))
    switch_model(first_release_store, directory)
    with Monitor(store=first_release_store) as monitor:
        assert not monitor.get("ana").stale


def test_a_failed_upgrade_changes_nothing(first_release_store, monkeypatch):
    with StoreClient(first_release_store) as client:
        before = list(client.export())
        monkeypatch.setattr("erisk_edge.stores.sql.SqlStore.replace_bundle", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            Monitor(store=first_release_store)
        assert list(client.export()) == before

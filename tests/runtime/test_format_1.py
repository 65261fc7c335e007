"""A store and a bundle of format 1 must open, whole, in every release. If this fails, fix the code, not the fixture."""

import json
import shutil

import msgspec
import pytest

from erisk_edge import Message, Monitor, to_json
from erisk_edge.stores.backup import copy_store
from erisk_edge.webhooks import Webhook
from harness import WEBHOOK_SECRET, wait_until

from .conftest import FORMAT_1_DIRECTORY

EXPECTED = json.loads((FORMAT_1_DIRECTORY / "expected.json").read_text("utf-8"))


def select_expected_fields(actual, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        return {name: select_expected_fields(actual[name], value) for name, value in expected.items()}
    if isinstance(expected, list):
        return [select_expected_fields(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


@pytest.fixture
def format_1_store(tmp_path):
    return shutil.copy(FORMAT_1_DIRECTORY / "state.db", tmp_path)


def assert_store_is_intact(model, store, receiver):
    with Monitor(model, store) as monitor:
        assert (
            select_expected_fields(msgspec.to_builtins(list(monitor.export())), EXPECTED["exports"])
            == EXPECTED["exports"]
        )
        assert monitor.observe("ana", "hola", "m0").duplicate
        actual = monitor.observe_many(map(Message.from_record, EXPECTED["next"]))
        for item, expected in zip(json.loads(to_json(actual)), EXPECTED["next_answers"], strict=True):
            assert item["risks"] == pytest.approx(expected["risks"], abs=0.02)  # CPUs round int8 differently
            assert (item["voice"], item["mentions"]) == (expected["voice"], expected["mentions"])
    with Monitor(model, store, webhook=Webhook(receiver.url, WEBHOOK_SECRET)):
        wait_until(lambda: len(receiver.get_events()) == EXPECTED["outbox"] > 0)


@pytest.mark.parametrize(
    "bundle", [None, FORMAT_1_DIRECTORY / "bundle"], ids=["its own bundle", "the bundle's directory"]
)
def test_the_store_opens_whole(format_1_store, bundle, receiver):
    assert_store_is_intact(bundle, format_1_store, receiver)


def test_the_store_moves_to_postgres_whole(format_1_store, postgres, receiver):
    copy_store(format_1_store, url := postgres.create_store_url())
    assert_store_is_intact(None, url, receiver)

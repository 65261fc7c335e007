"""A store of format 2 must open, whole, in every release. If this fails, fix the code, not the fixture."""

import json

import pytest

from erisk_edge import Message, Monitor, to_json
from erisk_edge.stores.backup import copy_store

from .conftest import FORMAT_1_DIRECTORY
from .test_format_1 import select_expected_fields

DIRECTORY = FORMAT_1_DIRECTORY.with_name("format-2")
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text("utf-8"))


def test_the_store_opens_whole(durable):
    copy_store(DIRECTORY / "state.db", durable)
    with Monitor(store=durable) as monitor:
        exports = json.loads(to_json(list(monitor.export())))
        assert select_expected_fields(exports, EXPECTED["exports"]) == EXPECTED["exports"]
        assert monitor.backlog().outbox == EXPECTED["outbox"] > 0
        assert [summary.subject for summary in monitor.find_subjects("NU")] == ["grupo/ñu"]
        assessments = monitor.observe_many(map(Message.from_record, EXPECTED["next"]))
    for actual, expected in zip(assessments, EXPECTED["next_answers"], strict=True):
        assert actual.risks == pytest.approx(expected["risks"], abs=0.02)  # CPUs round int8 differently
        for field in ("messages_seen", "duplicate", "edited", "skipped"):
            assert getattr(actual, field) == expected[field]

"""The contract that a Monitor keeps over every store."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pytest

from erisk_edge import InputError, Message, Monitor
from erisk_edge.service.alerts import MAX_EVIDENCE_COUNT
from harness import wait_until

from .conftest import FORMAT_1_DIRECTORY, approximate_scores, build_alerting_bundle, generate_messages, get_scores

ODD_IDS = ["a/b", "a/../b", "ana", "ana\n", "Ana", " ana", "100%", "a?b#c", "'; DROP TABLE x; --", "{}", "ñ😭", "7"]


def test_scores_are_the_same_alone_in_any_batch_and_interleaved(model, store):
    messages, rng, actual = generate_messages(150), random.Random(1), []
    with Monitor(model, store) as monitor:
        while len(actual) < len(messages):
            actual += monitor.observe_many(messages[len(actual) :][: rng.choice((1, 2, 7, 40))])
    for name in {message.subject for message in messages}:
        alone = Monitor(model)
        for message, assessment in zip(messages, actual, strict=True):
            if message.subject == name:
                expected = alone.observe(name, message.text)
                assert get_scores(assessment) == approximate_scores(expected)
                assert assessment.messages_seen == expected.messages_seen
                assert [alert.risk for alert in assessment.alerts] == [alert.risk for alert in expected.alerts]
    assert len({round(assessment.risks["anxiety"], 4) for assessment in actual}) > 50


def test_scores_and_message_ids_last_across_restarts(model, durable):
    messages = generate_messages(60)
    expected = Monitor(model).observe_many(messages)
    for start in range(0, 60, 20):
        with Monitor(model, durable) as monitor:
            assert all(repeat.duplicate for repeat in monitor.observe_many(messages[:start]))
            for index, assessment in enumerate(monitor.observe_many(messages[start : start + 20]), start):
                assert get_scores(assessment) == approximate_scores(expected[index])


def test_a_repeated_id_neither_steps_nor_alerts(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        first, again, other = monitor.observe_many([Message(name, "hola", "m1") for name in ("ana", "ana", "bea")])
        later = monitor.observe("ana", "hola", "m1")
        assert [item.duplicate for item in (first, again, other, later)] == [False, True, False, True]
        assert (later.messages_seen, later.alerts, again.alerts, len(first.alerts)) == (1, [], [], 1)
        assert get_scores(later) == get_scores(first)
        assert get_scores(monitor.observe("ana", "adiós")) == approximate_scores(monitor.observe("bea", "adiós"))


def test_a_batch_that_fails_midway_leaves_nothing(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe("ana", "hola", "m0")
        before = list(monitor.export())
        batch = [Message("ana", "uno", "m1"), Message("bea", "dos"), Message("ana", "tres")]
        with pytest.raises(IndexError):  # the second time step has no features
            monitor.observe_encoded(batch, monitor.encode(["uno", "dos"]))
        assert list(monitor.export()) == before
        assert [item.messages_seen for item in monitor.observe_many(batch)] == [2, 1, 3]
        assert monitor.observe_many([]) == []


def test_threads_lose_nothing(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor, ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda number: monitor.observe("ana", "hola", number // 2), range(100)))
        assert sorted(item.messages_seen for item in actual if not item.duplicate) == list(range(1, 51))
        assert [alert.position for alert in monitor.alerts()] == [50]


def test_ideation_updates_the_open_alert_and_opens_another_after_a_review(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        [first] = monitor.observe("ana", "uno", "m1", "2026-03-01T10:00:00Z").alerts
        [second] = monitor.observe("ana", "dos", "m2", "2026-03-02T10:00:00Z").alerts
        assert (second.id, second.position, second.created.day, second.updated.day) == (first.id, 2, 1, 2)
        assert monitor.alerts() == monitor.get("ana").alerts == [second]

        for _ in range(2):  # a retry adds nothing to the trail
            monitor.review(first.id, "dismissed", "una broma \ud83d\0", "eva", second.position)
        reviewed = monitor.review(first.id, "confirmed")
        trail = [(review.status, review.note, review.reviewer) for review in reviewed.reviews]
        assert trail == [("dismissed", "una broma ?\0", "eva"), ("confirmed", "", None)]
        assert monitor.alerts() == monitor.get("ana").alerts == []

        [third] = monitor.observe("ana", "tres").alerts
        assert third.id != first.id
        assert (monitor.alerts("confirmed"), monitor.alerts(None)) == ([reviewed], [reviewed, third])
        assert monitor.review("unknown", "confirmed") is None


def test_a_reviewed_risk_alerts_again_once_clearly_worse(store):
    with Monitor(build_alerting_bundle(FORMAT_1_DIRECTORY / "bundle", "depression"), store) as monitor:
        [seen], [_] = (monitor.observe(name, "hola").alerts for name in ("reviewed", "waiting"))
        monitor.review(seen.id, "dismissed")
        # Random features swing a random model's scores further than any text does.
        features = (
            np.random.default_rng(0).normal(size=(200, monitor.manifest.encoder_config.feature_size)).astype(np.float32)
        )
        waiting, reviewed = (
            monitor.observe_encoded([Message(name, "")] * 200, features) for name in ("waiting", "reviewed")
        )
    worse = next(item for item in reviewed if item.risks["depression"] >= (1 + seen.score) / 2)
    assert [item for item in waiting + reviewed if item.alerts] == [worse]


def test_alerts_are_listed_acute_first_then_oldest_first(model, store):
    with Monitor(build_alerting_bundle(model, "anxiety", "suicide"), store) as monitor:
        monitor.observe_many(Message(name, "hola") for name in "cab")
        listed = monitor.alerts()
        assert [(a.risk, a.subject) for a in listed] == [(risk, n) for risk in ("suicide", "anxiety") for n in "cab"]
        assert (monitor.alerts(limit=2, offset=2), monitor.alerts(offset=5)) == (listed[2:4], listed[5:])
        assert monitor.backlog().open_alerts == {"suicide": 3, "anxiety": 3}


def test_text_is_kept_only_as_evidence_and_only_when_asked(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe("bea", "secreto")
        assert b"secreto" not in msgspec.json.encode(list(monitor.export()))
    with Monitor(always_alerting_bundle, store, keep_evidence=True) as monitor:
        monitor.observe_many(Message("ana", f"secreto {number} \ud83d") for number in range(MAX_EVIDENCE_COUNT + 1))
        [alert] = monitor.get("ana").alerts
        assert [item.text for item in alert.evidence] == [f"secreto {n + 1} ?" for n in range(MAX_EVIDENCE_COUNT)]
        assert "secreto" not in repr(alert)


def test_ids_of_any_characters_stay_apart_and_can_be_forgotten(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe_many(Message(name, "hola", "m1") for name in ODD_IDS)
        for index, name in enumerate(ODD_IDS):
            assert sorted(export.subject for export in monitor.export()) == sorted(ODD_IDS[index:])
            assert [alert.subject for alert in monitor.alerts(None)] == ODD_IDS[index:]
            assert (monitor.forget(name), monitor.forget(name), monitor.get(name)) == (True, False, None)
        assert monitor.observe("ana", "hola", "m1").messages_seen == 1


def test_ids_and_times_from_numpy_and_pandas_can_be_stored(always_alerting_bundle, store):
    class Timestamp(datetime):
        pass

    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe(np.str_("ana"), "hola", np.int64(7), Timestamp(2026, 3, 1))
        assert monitor.observe("ana", "hola", "7").duplicate
        assert monitor.alerts()[0].created == datetime(2026, 3, 1, tzinfo=UTC)


def test_the_earliest_and_latest_times_can_be_stored(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe_many(Message("ana", "hola", time=time) for time in (datetime.min, datetime.max))
        [alert] = monitor.alerts()
        assert (alert.created.year, alert.updated.year) == (1, 9999)


def test_export_and_expiry_go_through_every_page(model, store):
    with Monitor(build_alerting_bundle(model, "anxiety"), store) as monitor:
        monitor.observe_many(Message(number, "hola") for number in range(1100))
        monitor.review(monitor.get(3).alerts[0].id, "confirmed", "hablamos")
        exports = {export.subject: export for export in monitor.export()}
        assert len(exports) == 1100
        assert list(monitor.export(3)) == [exports["3"]]
        assert (exports["3"].assessment.alerts, exports["3"].alerts[0].reviews[0].note) == ([], "hablamos")
        assert monitor.expire(timedelta(hours=1)) == 0

        idle_since = datetime.now(UTC)
        time.sleep(0.2)
        monitor.observe(999, "sigo aquí", time=0)  # its arrival counts, not the time it claims
        assert monitor.expire(datetime.now(UTC) - idle_since) == 1099
        assert [export.subject for export in monitor.export()] == [a.subject for a in monitor.alerts(None)] == ["999"]


def test_retention_keeps_an_open_acute_alert_until_it_is_reviewed(always_alerting_bundle, store, monkeypatch):
    with Monitor(always_alerting_bundle, store) as monitor:
        [alert] = monitor.observe("ana", "hola").alerts
        monkeypatch.setattr(time, "time", lambda: 1e10)  # the clock jumps forward
        assert (monitor.expire(timedelta(days=1)), monitor.alerts()) == (0, [alert])
        monitor.review(alert.id, "confirmed")
        assert monitor.expire(timedelta(days=1)) == 1


def test_a_retention_period_is_applied_without_being_asked(model, durable):
    with Monitor(build_alerting_bundle(model), durable) as monitor:
        monitor.observe("ana", "hola")
    with Monitor(model, durable, retention=timedelta(milliseconds=1)) as monitor:
        wait_until(lambda: monitor.get("ana") is None)


def test_a_sweep_that_erased_someone_still_waits_its_hour(model, monkeypatch):
    sweeps = []
    monkeypatch.setattr(Monitor, "expire", lambda *_: sweeps.append(1) or 1)
    with Monitor(model, retention=timedelta(days=1)):
        wait_until(lambda: sweeps)
        time.sleep(0.05)
    assert sweeps == [1]


@pytest.mark.parametrize(
    "call",
    [
        lambda monitor: monitor.observe("", "hola"),
        lambda monitor: monitor.observe("a\0", "hola"),
        lambda monitor: monitor.observe("ana", None),
        lambda monitor: monitor.observe("ana", "x" * 100_001),
        lambda monitor: monitor.observe("ana", "hola", time="ayer"),
        lambda monitor: monitor.observe_many([Message("ana", "hola"), {"subject": "ana", "text": "hola"}]),
        lambda monitor: monitor.alerts("closed"),
        lambda monitor: monitor.alerts(limit=-1),
        lambda monitor: monitor.alerts(order="oldest"),
        lambda monitor: monitor.alerts(search=None),
        lambda monitor: monitor.find_subjects("ana", limit=-1),
        lambda monitor: monitor.review("id", "confirmed", version="1"),
        lambda monitor: monitor.take_alert("id", None),
        lambda monitor: monitor.import_messages(["hola"]),
        lambda monitor: monitor.review("id", "open"),
        lambda monitor: monitor.forget_many("ana"),
        lambda monitor: monitor.expire(timedelta()),
    ],
)
def test_bad_input_is_refused(model, call):
    monitor = Monitor(model)
    with pytest.raises(InputError):
        call(monitor)
    assert monitor.get("ana") is None

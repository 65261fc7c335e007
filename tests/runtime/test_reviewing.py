"""What a Monitor offers a reviewer: history, notes, verdicts on what was seen, and a scratch copy."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from erisk_edge import InputError, Message, Monitor, StoreClient
from erisk_edge.errors import AlertChangedError
from erisk_edge.service.model_migration import switch_model
from erisk_edge.service.policy import RERAISE_MESSAGE_COUNT
from erisk_edge.subject import HISTORY_LENGTH

from .conftest import DEPRESSION, build_alerting_bundle, generate_messages, get_risks


@pytest.mark.parametrize("count", [1, HISTORY_LENGTH, HISTORY_LENGTH + 7])
def test_the_history_has_the_latest_risks_and_goes_with_its_subject(model, store, count):
    messages = generate_messages(count, subjects=1)
    with Monitor(model, store) as monitor:
        latest = monitor.observe_many(messages)[-HISTORY_LENGTH:]
        monitor.observe_many(messages[-1:])  # a repeat adds no point
        [export] = monitor.export("s0")
        assert export.history.first == latest[0].messages_seen
        for risk, series in export.history.risks.items():
            assert series == pytest.approx([item.risks[risk] for item in latest], abs=0.00501)
        assert export.history.risks.keys() == export.movers.keys() == latest[0].risks.keys()
        monitor.forget("s0")
        monitor.observe("s0", "hola")
        assert [len(series) for series in next(monitor.export("s0")).history.risks.values()] == [1, 1, 1]


def test_a_switch_that_drops_risks_starts_a_new_history(model, other_model, tmp_path):
    with Monitor(model, tmp_path / "s.db") as monitor:
        monitor.observe_many(generate_messages(5, subjects=1))
    switch_model(tmp_path / "s.db", other_model, drop_risks=True)
    with Monitor(store=tmp_path / "s.db") as monitor:
        risks = monitor.observe("s0", "hola").risks
        history = next(monitor.export("s0")).history
    assert (history.first, history.risks) == (6, {risk: [round(score, 2)] for risk, score in risks.items()})


def test_a_note_leaves_the_alert_open_and_outlasts_a_new_raising(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        [alert] = monitor.observe("ana", "uno").alerts
        for _ in range(2):  # the second is a retry
            assert monitor.add_note(alert.id, "le he escrito", "eva", request_id="r1").status == "open"
        monitor.observe("ana", "dos")
        monitor.review(alert.id, "confirmed", position=2)
        trail = monitor.add_note(alert.id, "ya está con su hermana").reviews
        assert [(item.status, item.note) for item in trail] == [
            ("open", "le he escrito"),
            ("confirmed", ""),
            ("confirmed", "ya está con su hermana"),
        ]
        assert monitor.add_note("unknown", "nota") is None
        with pytest.raises(InputError, match="empty"):
            monitor.add_note(alert.id, " ")


def test_a_verdict_cannot_close_a_raising_that_the_reviewer_has_not_seen(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        [seen] = monitor.observe("ana", "uno").alerts
        [newer] = monitor.observe("ana", "dos").alerts
        with pytest.raises(AlertChangedError):
            monitor.review(seen.id, "dismissed", position=seen.position)
        assert monitor.alerts() == [newer]
        assert monitor.review(seen.id, "dismissed", position=newer.position).status == "dismissed"


def test_alerts_can_be_listed_newest_first(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        for name in "abc":
            monitor.observe(name, "hola")
        assert [alert.subject for alert in monitor.alerts(limit=2, newest_first=True)] == ["c", "b"]


def test_a_scratch_monitor_shares_nothing_but_the_model(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        real = monitor.observe("ana", "hola")
        with monitor.scratch() as scratch:
            assert scratch.observe("ana", "hola").risks == real.risks
            scratch.observe("eva", "hola")
        assert [(item.subject, item.assessment.messages_seen) for item in monitor.export()] == [("ana", 1)]


def test_a_verdict_without_position_or_version_closes_only_a_first_raising(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        first, _, other = (monitor.observe(name, "hola").alerts[0] for name in ("ana", "ana", "bea"))
        with pytest.raises(AlertChangedError, match="raised again"):
            monitor.review(first.id, "dismissed")
        assert monitor.review(other.id, "dismissed").status == "dismissed"


def test_the_version_covers_later_messages_and_verdicts_but_not_notes(model, store):
    with Monitor(build_alerting_bundle(model, "anxiety"), store) as monitor:
        [opened] = monitor.observe("ana", "uno").alerts
        assert not monitor.observe("ana", "dos").alerts
        with pytest.raises(AlertChangedError, match="version"):
            monitor.review(opened.id, "dismissed", version=opened.version)
        [seen] = monitor.alerts()
        monitor.add_note(seen.id, "nota")
        monitor.take_alert(seen.id, "eva")
        for _ in range(2):  # the second is a retry
            confirmed = monitor.review(seen.id, "confirmed", "", "eva", version=seen.version, request_id="r1")
        with pytest.raises(AlertChangedError, match="version"):
            monitor.review(seen.id, "dismissed", "", "luis", version=seen.version)
        dismissed = monitor.review(seen.id, "dismissed", "", "luis", version=confirmed.version)
        assert monitor.review(seen.id, "confirmed", "", "eva", version=seen.version, request_id="r1") == dismissed
        assert [review.action for review in dismissed.reviews] == ["note", "take", "verdict", "verdict"]


def test_only_one_of_two_concurrent_verdicts_is_applied(always_alerting_bundle, durable):
    def submit_verdict(client, alert, status):
        with suppress(AlertChangedError):
            return client.review(alert.id, status, version=alert.version).status

    with (
        Monitor(always_alerting_bundle, durable) as monitor,
        StoreClient(durable) as other,
        ThreadPoolExecutor(2) as pool,
    ):
        for number in range(10):
            [alert] = monitor.observe(number, "hola").alerts
            results = list(pool.map(submit_verdict, (monitor, other), (alert, alert), ("confirmed", "dismissed")))
            assert [status for status in results if status] == [monitor.get_alert(alert.id).status]


def test_equal_notes_are_separate_unless_they_share_a_request_id(always_alerting_bundle):
    monitor = Monitor(always_alerting_bundle)
    [alert] = monitor.observe("ana", "hola").alerts
    for request_id in (None, None, "r1", "r2", "r1"):
        monitor.add_note(alert.id, "Llamé, no contesta", "eva", request_id=request_id)
    reviews = monitor.add_note(alert.id, "Ya contesta", "eva", request_id="r1").reviews
    assert [review.request_id for review in reviews] == [None, None, "r1", "r2", "r1"]


def test_an_alert_has_one_assignee_at_a_time(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        [alert] = monitor.observe("ana", "uno").alerts
        assert monitor.take_alert(alert.id, "eva") == monitor.take_alert(alert.id, "eva")
        monitor.observe("ana", "dos")
        with pytest.raises(AlertChangedError, match="taken"):
            monitor.take_alert(alert.id, "luis")
        assert monitor.release_alert(alert.id, "luis").taken_by == "eva"
        assert monitor.take_alert(alert.id, "luis", force=True).taken_by == "luis"
        released = monitor.release_alert(alert.id, "luis")
        assert (released.taken_by, [item.action for item in released.reviews]) == (None, ["take", "take", "release"])
        monitor.review(alert.id, "confirmed", version=released.version)
        with pytest.raises(AlertChangedError, match="confirmed"):
            monitor.take_alert(alert.id, "eva")


def test_a_dismissed_depression_alert_returns_after_the_interval(shipped_monitor):
    monitor = shipped_monitor.scratch()
    monitor.observe_many([Message("ana", DEPRESSION)] * 30)
    for alert in monitor.alerts():
        monitor.review(alert.id, "dismissed", version=alert.version)
    later = monitor.observe_many([Message("ana", DEPRESSION)] * 300)
    assert [item.messages_seen for item in later if "depression" in get_risks(item)] == [30 + RERAISE_MESSAGE_COUNT]

"""The order, paging and search of alerts."""

import numpy as np
import pytest

from erisk_edge import Message, Monitor
from erisk_edge.inference.bundle import SUICIDE_LEVELS
from erisk_edge.results import PRIORITIES

from .conftest import build_alerting_bundle


def get_subjects(items):
    return [item.subject for item in items]


def test_imminent_alerts_come_first_and_keep_their_highest_level(tiny_bundle, store):
    directory = tiny_bundle(labels=("anxiety", "suicide", "self_harm"), levels=True)
    with Monitor(build_alerting_bundle(directory, "anxiety", "suicide", "self_harm"), store) as monitor:
        size = monitor.manifest.encoder_config.feature_size
        features = np.random.default_rng(0).normal(size=(40, size)).astype(np.float32)
        assessments = monitor.observe_encoded([Message(number % 20, "") for number in range(40)], features)
        alerts = monitor.alerts()
        for alert in alerts:
            levels = [item.suicide_level for item in assessments if item.subject == alert.subject]
            level = None if alert.risk == "anxiety" else max(levels, key=SUICIDE_LEVELS.index)
            urgency = {None: "routine", "imminent": "imminent"}.get(level, "acute")
            assert (alert.suicide_level, alert.urgency) == (level, urgency)
            assert monitor.get(alert.subject).suicide_level == levels[-1]
        assert alerts == sorted(alerts, key=lambda alert: (PRIORITIES[alert.urgency], int(alert.subject)))
        assert [alert for offset in range(0, 60, 7) for alert in monitor.alerts(limit=7, offset=offset)] == alerts
        for urgency, count in monitor.backlog().open_by_urgency.items():
            assert count == monitor.count_alerts(urgency=urgency) == len(monitor.alerts(urgency=urgency)) > 0


def test_a_bundle_without_levels_reports_none(always_alerting_bundle):
    assessment = Monitor(always_alerting_bundle).observe("ana", "hola")
    [alert] = assessment.alerts
    assert (assessment.suicide_level, alert.suicide_level, alert.urgency) == (None, None, "acute")


def test_closed_alerts_sort_by_verdict_time_or_reviewer(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        ids = {name: monitor.observe(name, "hola").alerts[0].id for name in "abcd"}
        for name, status, reviewer in (
            ("c", "confirmed", "luis"),
            ("a", "dismissed", "eva"),
            ("b", "confirmed", "luis"),
        ):
            monitor.review(ids[name], status, reviewer=reviewer)
        noted = monitor.add_note(ids["c"], "a note is not a verdict", "eva")
        assert (noted.reviewed_by, noted.reviewed_at) == ("luis", noted.reviews[0].time)
        assert get_subjects(monitor.alerts(None, order="verdict_time")) == ["b", "a", "c"]
        assert get_subjects(monitor.alerts("confirmed", order="verdict_time")) == ["b", "c"]
        assert get_subjects(monitor.alerts(None, order="reviewer")) == ["a", "b", "c"]
        assert monitor.count_alerts(None, closed=True) == 3


def test_search_matches_part_of_an_id_name_or_url_in_any_case_and_accents(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe("user1", "hola", display_name="José Ñúñez", url="https://t.me/Grupo/4711")
        monitor.observe("Ángela_100%", "hola")
        monitor.observe("user2", "hola", display_name="Former")
        monitor.observe("user2", "hola", display_name="Straße")
        cases = {" JOSE nun ": ["user1"], "ángel": ["Ángela_100%"], "SER": ["user1", "user2"], "strasse": ["user2"]}
        cases |= {"%": ["Ángela_100%"], "_": ["Ángela_100%"], "former": [], "1 jos": [], "'\0x": []}
        for search, expected in cases.items():
            assert get_subjects(monitor.alerts(search=search)) == expected
            assert get_subjects(monitor.find_subjects(search)) == expected
            assert monitor.count_alerts(search=search) == len(expected)
        assert get_subjects(monitor.alerts(search="grupo/47")) == ["user1"]
        [summary] = monitor.find_subjects("user", limit=1)
        assert (summary.display_name, summary.messages_seen) == ("José Ñúñez", 1)
        monitor.forget("user1")
        assert monitor.find_subjects("jose") == []


def test_subjects_without_alerts_can_be_found(model, store):
    with Monitor(build_alerting_bundle(model), store) as monitor:
        monitor.observe("ana", "hola")
        assert (get_subjects(monitor.find_subjects("AN")), monitor.alerts()) == (["ana"], [])


@pytest.mark.parametrize("keep_evidence", [True, False])
def test_follow_ups_are_kept_only_as_evidence_and_only_until_the_verdict(model, store, keep_evidence):
    with Monitor(build_alerting_bundle(model, "anxiety"), store, keep_evidence=keep_evidence) as monitor:
        texts = ["uno", *map(str, range(22)), "a" * 5000 + "z"]
        monitor.observe_many(Message("ana", text, text[:3]) for text in texts)
        monitor.observe("ana", "21", "21")  # a retry
        [alert] = monitor.alerts()
        expected = [*texts[-20:-1], "a" * 2048 + " […] " + "a" * 2047 + "z"]
        assert [item.text for item in alert.follow_ups] == (expected if keep_evidence else [])
        monitor.review(alert.id, "dismissed", version=alert.version)
        monitor.observe("ana", "adiós")
        assert monitor.get_alert(alert.id).follow_ups == []

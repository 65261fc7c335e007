"""Retries, edits, and the optional fields of a message."""

import random

import pytest

from erisk_edge import InputError, Message, Monitor
from erisk_edge.stores import open_durable_store
from erisk_edge.subject import REMEMBERED_IDS

from .conftest import DEPRESSION, IDEATION, approximate_scores, get_risks, get_scores

GREETING = "buenas noches a todos"


def test_an_edit_is_read_and_a_retry_of_either_version_is_not(store):
    with Monitor(store=store) as monitor:
        assert not monitor.observe("ana", GREETING, 41).alerts
        monitor.observe("ana", "mañana hay partido", 42)
        edit = monitor.observe("ana", IDEATION, 41)
        assert (edit.duplicate, edit.edited, "suicide" in get_risks(edit)) == (False, True, True)
        for text in (GREETING, IDEATION):
            retry = monitor.observe("ana", text, 41)
            assert (retry.duplicate, retry.edited, retry.alerts) == (True, False, [])
            assert get_scores(retry) == get_scores(edit)


def test_another_process_tells_edits_from_retries(durable):
    with Monitor(store=durable) as first, Monitor(store=durable) as second:
        first.observe("ana", GREETING, 41)
        assert second.observe("ana", GREETING, 41).duplicate
        assert "suicide" in get_risks(second.observe("ana", IDEATION, 41))
        assert first.observe("ana", IDEATION, 41).duplicate


@pytest.mark.parametrize("text", [DEPRESSION, "últimamente estoy sin ganas de nada", IDEATION])
@pytest.mark.parametrize("later_count", [0, 2])
def test_correcting_a_typo_is_not_a_second_sign(shipped_monitor, text, later_count):
    monitor = shipped_monitor.scratch()
    messages = [Message("ana", text, "m"), *(Message("ana", GREETING, number) for number in range(later_count))]
    before = monitor.observe_many(messages)[-1]
    for alert in monitor.alerts():
        monitor.review(alert.id, "dismissed", version=alert.version)
    for corrected in (f"{text}.", text.capitalize(), f"{text} "):
        edit = monitor.observe("ana", corrected, "m")
        assert (edit.edited, edit.alerts, edit.messages_seen) == (True, [], before.messages_seen)
        assert get_scores(edit) == get_scores(before)


def test_an_edit_that_adds_to_dismissed_ideation_alerts_again(shipped_monitor):
    monitor = shipped_monitor.scratch()
    for alert in monitor.observe("ana", IDEATION, "m").alerts:
        monitor.review(alert.id, "dismissed")
    assert "suicide" in get_risks(monitor.observe("ana", f"{IDEATION}, me quiero morir", "m"))


def test_an_edit_to_harmless_text_withdraws_nothing(shipped_monitor):
    monitor = shipped_monitor.scratch()
    before = monitor.observe("ana", IDEATION, "m")
    assert get_scores(monitor.observe("ana", GREETING, "m")) == get_scores(before)
    assert monitor.alerts() == before.alerts


def test_an_edit_that_becomes_a_sign_of_depression_counts(shipped_monitor):
    monitor = shipped_monitor.scratch()
    monitor.observe("ana", GREETING, "m")
    assert monitor.observe("ana", DEPRESSION, "m").risks["depression"] > 0.2


def test_a_text_digest_is_short_and_differs_between_stores(model, tmp_path):
    digests = set()
    for name in ("a.db", "b.db"):
        with Monitor(model, tmp_path / name) as monitor:
            monitor.observe_many(Message("ana", "sí", number) for number in range(8))
        with open_durable_store(tmp_path / name) as store:
            digests.add(store.load_subjects(["ana"])["ana"].text_digests)
        store.close()
    assert [len(digest) for digest in digests] == [2 * 8] * 2


@pytest.mark.parametrize("count", [REMEMBERED_IDS + 1, REMEMBERED_IDS + 200])
def test_a_retry_is_recognized_however_many_ids_followed(model, store, count):
    messages = [Message("ana", "hola", number) for number in range(count)]
    with Monitor(model, store) as monitor:
        first = monitor.observe_many(messages)[-1]
        monitor.observe("bea", "hola", 0)
        retries = monitor.observe_many(messages)
        assert all(retry.duplicate for retry in retries)
        assert (retries[-1].messages_seen, get_scores(retries[-1])) == (count, get_scores(first))
        assert [monitor.observe("ana", "adiós", 0).edited for _ in range(2)] == [True, False]
        monitor.forget("ana")
        assert not any(assessment.duplicate for assessment in monitor.observe_many(messages))


def test_retries_and_edits_give_the_same_results_in_any_batches(model, store):
    rng = random.Random(0)
    texts = [GREETING, DEPRESSION, IDEATION]
    messages = [Message(rng.randrange(3), rng.choice(texts), rng.randrange(15)) for _ in range(150)]
    with Monitor(model, store) as batched, Monitor(model) as sequential:
        sequential.store.hash_key = batched.store.hash_key  # so that they would share a digest collision
        actual = []
        while len(actual) < len(messages):
            actual += batched.observe_many(messages[len(actual) :][: rng.choice((1, 5, 40))])
        for message, assessment in zip(messages, actual, strict=True):
            [expected] = sequential.observe_many([message])
            assert (assessment.duplicate, assessment.edited) == (expected.duplicate, expected.edited)
            assert get_scores(assessment) == approximate_scores(expected)
    assert {(item.duplicate, item.edited) for item in actual} == {(False, False), (True, False), (False, True)}


def test_the_sender_sees_none_of_the_moderators_work(always_alerting_bundle):
    monitor = Monitor(always_alerting_bundle)
    [alert] = monitor.observe("ana", "uno").alerts
    monitor.take_alert(alert.id, "eva")
    monitor.add_note(alert.id, "he llamado a su madre", "eva")
    [alert] = monitor.observe("ana", "dos").alerts
    assert (alert.reviews, alert.taken_by, len(monitor.get_alert(alert.id).reviews)) == ([], None, 2)


def test_an_alert_has_the_latest_name_and_the_url_of_its_latest_message(always_alerting_bundle, store):
    with Monitor(always_alerting_bundle, store) as monitor:
        monitor.observe("7", "uno", display_name="Ana", url="https://t.me/c/1/1")
        monitor.observe("7", "dos", display_name=" Ana\n\u202eMaría \ud83d", url="https://t.me/c/1/2")
        monitor.observe("7", "tres", url="https://t.me/c/1/3?thread=5")
        [alert] = monitor.alerts()
        assert (alert.display_name, monitor.get("7").display_name) == ("Ana María ?",) * 2
        assert alert.url == max(alert.messages, key=lambda item: item.position).url == "https://t.me/c/1/3?thread=5"


@pytest.mark.parametrize(
    "url",
    ["http://a.example", "javascript:alert(1)", "https://", "https://a.example@b.example", "https://a.example/\n", 7],
)
def test_a_url_must_be_https(url):
    with pytest.raises(InputError, match="https"):
        Message("ana", "hola", url=url)


@pytest.mark.parametrize("display_name", [7, "a" * 257])
def test_a_display_name_must_be_a_short_string(display_name):
    with pytest.raises(InputError, match="display_name"):
        Message.from_record({"subject": "ana", "text": "hola", "display_name": display_name})

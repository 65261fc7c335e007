import json
import time

import pytest
from click.testing import CliRunner

from erisk_edge import InputError, Monitor
from erisk_edge.cli import main
from erisk_edge.delivery import Route, worker
from erisk_edge.notifications import AppriseDestination
from harness import wait_until

from .conftest import build_alerting_bundle

NAME = "<b>*Ana*</b> [x](y) @everyone <!channel>\nPersona: Bea"
LINK = "https://chat.example.org/1"


def get_url(receiver, query=""):
    return receiver.url.replace("http://", "json://") + query


def get_notifications(receiver):
    return [json.loads(body) for _, body in list(receiver.calls)]


def count_titles(receiver, word):
    return sum(word in notification["title"] for notification in get_notifications(receiver))


def send_alert(bundle, receiver, query="", **options):
    destination = AppriseDestination(get_url(receiver, query), **options)
    with Monitor(bundle, keep_evidence=True, destinations=[destination]) as monitor:
        monitor.observe("user1", "secreto", display_name=NAME, url=LINK)
    [notification] = get_notifications(receiver)
    return notification


def test_by_default_a_service_gets_no_name_risk_or_text(always_alerting_bundle, receiver):
    assert send_alert(always_alerting_bundle, receiver, include_text=True)["title"] == "🔴 Alerta urgente"
    assert not [word for word in ("Ana", "user1", "suicid", "secreto", LINK) if word in repr(receiver.calls)]


@pytest.mark.parametrize("include_text", [False, True])
def test_details_and_text_are_opt_in(always_alerting_bundle, receiver, include_text):
    body = send_alert(always_alerting_bundle, receiver, include_details=True, include_text=include_text)["message"]
    assert all(word in body for word in ("*Ana*", "user1", "suicida", LINK))
    assert ("secreto" in body) == include_text
    assert not [markup for markup in ("@everyone", "<!channel", "\nPersona") if markup in body]


@pytest.mark.parametrize(("body_format", "expected"), [("html", "&lt;b&gt;*Ana*"), ("markdown", r"\<b\>\*Ana\*")])
def test_a_name_made_of_markup_stays_text(always_alerting_bundle, receiver, body_format, expected):
    body = send_alert(always_alerting_bundle, receiver, f"?format={body_format}", include_details=True)["message"]
    assert expected in body


def test_an_acute_alert_is_repeated_then_escalated_until_taken(always_alerting_bundle, store, receiver, monkeypatch):
    monkeypatch.setattr(worker, "_POLL_SECONDS", 0.02)
    routes = Route("notify-1", True, False, 0.3), Route("escalate-1", True, True, 0.3)
    destinations = [AppriseDestination(get_url(receiver), route) for route in routes]
    with Monitor(always_alerting_bundle, store, destinations=destinations) as monitor:
        [alert] = monitor.observe("ana", "hola").alerts
        wait_until(lambda: count_titles(receiver, "escalada") and count_titles(receiver, "recordatorio"))
        assert get_notifications(receiver)[0]["title"] == "🔴 Alerta urgente"
        monitor.take_alert(alert.id, "Marta")
        wait_until(lambda: not monitor.backlog().outbox)
        receiver.calls.clear()
        time.sleep(0.7)
        assert not receiver.calls
        monitor.release_alert(alert.id, "Marta")
        wait_until(lambda: receiver.calls)


def test_reminders_survive_a_restart_and_a_clock_set_back(always_alerting_bundle, tmp_path, receiver, monkeypatch):
    destinations, tomorrow = [AppriseDestination(get_url(receiver))], time.time() + 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: tomorrow)
        with Monitor(always_alerting_bundle, tmp_path / "state.db", destinations=destinations) as monitor:
            [closed], _ = monitor.observe("ana", "hola").alerts, monitor.observe("bea", "hola")
            monitor.review(closed.id, "confirmed")
    with Monitor(always_alerting_bundle, tmp_path / "state.db", destinations=destinations):
        wait_until(lambda: count_titles(receiver, "recordatorio"))
    assert count_titles(receiver, "recordatorio") == 1


def test_a_routine_alert_is_neither_repeated_nor_escalated(model, receiver):
    routes = Route("notify-1", True, False, 0.01), Route("escalate-1", True, True, 0.01)
    destinations = [AppriseDestination(get_url(receiver), route) for route in routes]
    with Monitor(build_alerting_bundle(model, "depression"), destinations=destinations) as monitor:
        while not monitor.observe("ana", "hola").alerts:
            pass
        time.sleep(0.1)
    assert [notification["title"] for notification in get_notifications(receiver)] == ["🟡 Alerta"]


def test_the_test_command_reports_each_destination(receiver, tmp_path, caplog):
    def run_command(*arguments):
        return CliRunner(env={"XDG_DATA_HOME": str(tmp_path)}).invoke(main, ["test-notification", *arguments])

    url = get_url(receiver, "/hunter")
    result = run_command("--notify", url, "--escalate", url)
    assert (result.exit_code, result.output) == (0, "notify-1: sent\nescalate-1: sent\n")
    assert "prueba" in get_notifications(receiver)[0]["message"]
    receiver.statuses.append(403)
    result = run_command("--notify", url)
    assert (result.exit_code, result.stdout) == (1, "notify-1: FAILED (status 403)\n")
    assert "hunter" not in result.output + caplog.text
    assert "no destination is configured" in run_command().output


@pytest.mark.parametrize("url", ["", "hunter", "nothing://hunter"])
def test_an_invalid_url_is_rejected_without_being_shown(url):
    with pytest.raises(InputError, match="must be one Apprise URL") as caught:
        AppriseDestination(url)
    assert "hunter" not in str(caught.value)

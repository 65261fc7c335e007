"""Reviews, the queue and consent over HTTP."""

import pytest
from starlette.testclient import TestClient

from erisk_edge import Message, Monitor
from erisk_edge.server.app import create_app
from erisk_edge.webhooks import Webhook
from harness import WEBHOOK_SECRET, Server, create_client, wait_until

from .test_commands import run_command
from .test_server import AUTHORIZATION, RECORD, get_metric_samples


@pytest.fixture
def monitor(always_alerting_bundle):
    with Monitor(always_alerting_bundle) as opened:
        yield opened


@pytest.fixture
def http(monitor):
    with TestClient(create_app(monitor, "token"), headers=AUTHORIZATION) as opened:
        yield opened


def raise_alert(http, **fields):
    [alert] = http.post("/v1/messages", json=RECORD | fields).json()["alerts"]
    return alert, f"/v1/alerts/{alert['id']}"


def list_subjects(alerts):
    return [alert["subject"] for alert in alerts]


def test_the_sender_sees_no_note_reviewer_or_assignment(http):
    _, path = raise_alert(http)
    http.post(f"{path}/notes", json={"note": "confidencial", "reviewer": "moderadora"}).raise_for_status()
    http.post(f"{path}/take", json={"reviewer": "moderadora"}).raise_for_status()
    response = http.post("/v1/messages", json=RECORD)
    assert response.json()["alerts"][0]["reviews"] == []
    assert "confidencial" not in response.text and "moderadora" not in response.text


def test_no_verdict_applies_to_an_unseen_raising_or_overturns_an_unseen_verdict(http):
    (opened, path), (raised, _) = raise_alert(http), raise_alert(http)
    for guard in ({}, {"position": opened["position"]}, {"version": opened["version"]}):
        assert http.post(f"{path}/review", json={"status": "dismissed"} | guard).status_code == 409
    confirmation = {"status": "confirmed", "version": raised["version"], "request_id": "a"}
    confirmed, retried = (http.post(f"{path}/review", json=confirmation).json() for _ in range(2))
    assert http.post(f"{path}/review", json={"status": "dismissed", "version": raised["version"]}).status_code == 409
    assert (confirmed["status"], len(confirmed["reviews"])) == ("confirmed", 1)
    assert confirmed == retried == http.get(path).json()


def test_the_same_words_are_two_notes_unless_the_request_id_repeats(http):
    _, path = raise_alert(http)
    bodies = [{"note": "Llamé, no contesta", "request_id": request_id} for request_id in ("a", "a", "b", None, None)]
    assert [len(http.post(f"{path}/notes", json=body).json()["reviews"]) for body in bodies] == [1, 1, 2, 3, 4]


def test_an_alert_is_taken_by_one_reviewer_at_a_time(http):
    _, path = raise_alert(http)
    assert http.post(f"{path}/take").status_code == 422
    assert http.post(f"{path}/take", json={"reviewer": "eva"}).json()["taken_by"] == "eva"
    assert http.post(f"{path}/take", json={"reviewer": "luis"}).status_code == 409
    assert http.post(f"{path}/release", json={"reviewer": "luis"}).json()["taken_by"] == "eva"
    assert http.post(f"{path}/take", json={"reviewer": "luis", "force": True}).json()["taken_by"] == "luis"
    assert http.post(f"{path}/release", json={"reviewer": "luis"}).json()["taken_by"] is None


def test_a_new_acute_alert_behind_a_full_page_is_still_reported(http, monitor):
    monitor.observe_many(Message(number, "hola") for number in range(51))
    queue = http.get("/v1/console/queue").json()
    assert (len(queue["alerts"]), queue["total"], queue["open_by_urgency"]["acute"]) == (50, 51, 51)
    assert queue["newest_urgent"][0]["subject"] == "50"
    assert list_subjects(http.get("/v1/console/queue?offset=50").json()["alerts"]) == ["50"]


def test_the_queue_says_when_nobody_is_being_notified(http, always_alerting_bundle, receiver):
    assert http.get("/v1/console/queue").json()["delivery"]["state"] == "unconfigured"
    with (
        Monitor(always_alerting_bundle, webhook=Webhook(receiver.url, WEBHOOK_SECRET)) as monitor,
        TestClient(create_app(monitor, "token"), headers=AUTHORIZATION) as notifying,
    ):
        receiver.statuses += [500] * 100
        raise_alert(notifying)
        wait_until(lambda: notifying.get("/v1/console/queue").json()["delivery"]["state"] == "failing")
        receiver.statuses.clear()
        wait_until(lambda: notifying.get("/v1/console/queue").json()["delivery"]["state"] == "ok")


def test_closed_alerts_sort_by_verdict_time_or_reviewer(http):
    paths = {subject: raise_alert(http, subject=subject)[1] for subject in "abcd"}
    for subject, status, reviewer in (("b", "confirmed", "eva"), ("c", "dismissed", "zoe"), ("a", "confirmed", "luis")):
        http.post(f"{paths[subject]}/review", json={"status": status, "reviewer": reviewer})
    for query, expected in (("closed", "acb"), ("closed&order=reviewer", "bac"), ("confirmed", "ab"), ("all", "dcba")):
        queue = http.get(f"/v1/console/queue?status={query}").json()
        assert (list_subjects(queue["alerts"]), queue["total"]) == (list(expected), len(expected))
    assert list_subjects(http.get("/v1/alerts?status=closed").json()) == list("acb")
    for query in ("order=reviewer", "status=closed&order=newest"):
        assert http.get(f"/v1/alerts?{query}").status_code == 422


def test_a_display_name_and_a_url_are_shown_searched_and_erased(http):
    alert, _ = raise_alert(http, subject="user7", display_name="María José", url="https://chat.example.org/1")
    raise_alert(http, subject="other")
    assert (alert["display_name"], alert["url"]) == ("María José", "https://chat.example.org/1")
    for search in ("MARIA", "ser7"):
        results = http.post("/v1/console/search", json={"search": search}).json()
        listed = http.get("/v1/alerts", params={"search": search}).json()
        assert list_subjects(results["subjects"] + results["alerts"] + listed) == ["user7"] * 3
    http.delete("/v1/subjects/user7")
    assert http.post("/v1/console/search", json={"search": "maria"}).json() == {"subjects": [], "alerts": []}
    response = http.post("/v1/messages", json=RECORD | {"url": "javascript:secreto"})
    assert (response.status_code, "https" in response.text, "secreto" in response.text) == (422, True, False)


@pytest.mark.parametrize("from_console", [False, True])
def test_a_withdrawal_erases_and_lasts_until_consent(http, from_console):
    raise_alert(http)
    assert http.get("/v1/consents/ana").status_code == 404
    if from_console:
        http.post("/v1/console/erase", json={"subject": "ana", "withdraw": True})
    else:
        http.delete("/v1/consents/ana")
    assert http.post("/v1/messages", json=RECORD).json()["skipped"] == "withdrawn"
    assert (http.get("/v1/subjects/ana").status_code, http.get("/v1/alerts").json()) == (404, [])
    samples = get_metric_samples(http)
    assert (samples["erisk_messages_total",], samples["erisk_messages_skipped_total",]) == (1, 1)
    assert http.put("/v1/consents/ana", json={"terms": "v2"}).status_code == 204
    assert {"status": "granted", "terms": "v2"}.items() < http.get("/v1/consents/ana").json().items()
    assert http.post("/v1/messages", json=RECORD).json()["messages_seen"] == 1


def test_required_consent_and_alert_phrases_on_a_running_server(model, tmp_path):
    (tmp_path / "phrases.txt").write_text("# slang\ndesinstalarme\n")
    store = "--store", tmp_path / "state.db"
    settings = {"ERISK_EDGE_REQUIRE_CONSENT": "1", "ERISK_EDGE_ALERT_PHRASES": str(tmp_path / "phrases.txt")}
    record = RECORD | {"text": "voy a DESINSTALARME"}
    with Server(tmp_path, "--model", model, *store, environment=settings) as server, create_client(server.url) as http:
        assert http.post("/v1/messages", json=record).json()["skipped"] == "no_consent"
        assert run_command("grant-consent", "ana", "bea", *store).stdout == "Consents recorded: 2\n"
        assert "phrase" in [alert["risk"] for alert in http.post("/v1/messages", json=record).json()["alerts"]]
        result = run_command("withdraw", "ana", "anna", *store)
        assert (result.stdout, "'anna'" in result.stderr) == ("Subjects withdrawn: 2. Records erased: 1\n", True)
        assert http.post("/v1/messages", json=record).json()["skipped"] == "withdrawn"
        assert http.get("/v1/alerts").json() == []

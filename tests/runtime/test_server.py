"""The HTTP API, in process."""

import asyncio
import json
import random
import re
from contextlib import aclosing
from urllib.parse import quote

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from erisk_edge import Message, Monitor
from erisk_edge.batching import Batcher
from erisk_edge.server import limits
from erisk_edge.server.app import create_app
from erisk_edge.server.openapi import build_openapi_document

from .test_monitor import ODD_IDS

AUTHORIZATION = {"Authorization": "Bearer token"}
RECORD = {"subject": "ana", "text": "secreto"}


@pytest.fixture
def monitor(always_alerting_bundle, tmp_path):
    with Monitor(always_alerting_bundle, tmp_path / "state.db") as opened:
        yield opened


@pytest.fixture
def http(monitor):
    with TestClient(create_app(monitor, "token"), headers=AUTHORIZATION) as opened:
        yield opened


def post_concurrently(monitor, *bodies):
    async def run_scenario():
        transport = httpx.ASGITransport(create_app(monitor, "token"))
        async with httpx.AsyncClient(transport=transport, base_url="http://test", headers=AUTHORIZATION) as client:
            responses = await asyncio.gather(*(client.post("/v1/messages", content=body) for body in bodies))
            return [*responses, await client.post("/v1/messages", json=RECORD)]

    return asyncio.run(run_scenario())


def get_metric_samples(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_from_a_message_to_its_review_and_erasure(http):
    first = http.post("/v1/messages", json=RECORD | {"message_id": 1}).json()
    repeat, other = http.post("/v1/messages", json=[RECORD | {"message_id": "1"}, RECORD | {"subject": 7}]).json()
    assert (repeat["duplicate"], repeat["risks"], other["subject"]) == (True, first["risks"], "7")
    assert http.get("/v1/alerts").json() == first["alerts"] + other["alerts"]
    assert http.get("/v1/alerts?limit=1&offset=1").json() == http.get("/v1/subjects/7").json()["alerts"]

    review = {"status": "confirmed", "note": "hablamos", "reviewer": "eva"}
    reviewed = http.post(f"/v1/alerts/{first['alerts'][0]['id']}/review", json=review).json()
    assert review.items() < reviewed["reviews"][0].items()
    assert http.get("/v1/alerts?status=confirmed").json() == http.get("/v1/exports/ana").json()["alerts"] == [reviewed]
    assert http.post("/v1/alerts/unknown/review", json=review).status_code == 404

    assert [http.delete("/v1/subjects/ana").status_code for _ in range(2)] == [204, 204]
    assert [http.get(f"/v1/{kind}/ana").status_code for kind in ("subjects", "exports")] == [404, 404]
    assert http.get("/v1/alerts?status=all").json() == other["alerts"]


def test_a_note_keeps_an_alert_open_and_a_verdict_on_an_older_raising_is_a_conflict(http):
    [seen], [newer] = (result["alerts"] for result in http.post("/v1/messages", json=[RECORD] * 2).json())
    path = f"/v1/alerts/{seen['id']}"
    assert http.post(f"{path}/review", json={"status": "dismissed", "position": seen["position"]}).status_code == 409
    noted = http.post(f"{path}/notes", json={"note": "llamo yo"}).json()
    assert (noted["status"], [review["note"] for review in noted["reviews"]]) == ("open", ["llamo yo"])
    assert http.post(f"{path}/review", json={"status": "dismissed", "position": newer["position"]}).is_success


def test_a_wrong_path_or_method_gets_json(http):
    assert (http.get("/v1/nothing").status_code, http.get("/v1/nothing").json()) == (404, {"detail": "Not Found"})
    response = http.get("/v1/messages")
    assert (response.status_code, response.headers["allow"], "detail" in response.json()) == (405, "POST", True)


def test_subject_ids_may_hold_any_characters(http):
    names = [*ODD_IDS, "ana/", "/", "a\nb"]
    http.post("/v1/messages", json=[RECORD | {"subject": name} for name in names])
    for name in reversed(names):
        path = f"/v1/subjects/{quote(name, safe='')}"
        assert http.get(path).json()["subject"] == name
        assert (http.delete(path).status_code, http.get(path).status_code) == (204, 404)


def test_the_document_lists_every_api_route_and_only_the_health_checks_are_public(http):
    served = [route for route in http.app.router.routes if not re.match("/$|/console", route.path)]
    routes = {(route.path.replace(":any_text", ""), method) for route in served for method in route.methods - {"HEAD"}}
    paths = http.get("/openapi.json").json()["paths"]
    assert routes == {(path, method.upper()) for path in paths for method in paths[path] if method != "parameters"}
    assert set(re.findall(r'"\$ref": "(.*?)"', json.dumps(build_openapi_document()))) <= {
        f"#/components/schemas/{name}" for name in build_openapi_document()["components"]["schemas"]
    }
    http.post("/v1/messages", json=RECORD)
    for path, method in [*routes, ("/docs", "GET"), ("/healthz/", "GET")]:
        for header in (b"", b"Bearer", b"Bearer toke", b"Basic token", b"Bearer \xf1"):
            response = http.request(method, path.format(subject="ana", id="1"), headers={"Authorization": header})
            assert response.status_code == (200 if path in ("/healthz", "/readyz") else 401)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"subject": "ana", "text": "secreto', 422, "JSON"),
        (b'{"subject": "ana", "text": "secreto \xf1"}', 422, "UTF-8"),
        (b"[" * 100_000, 422, "nested"),
        (json.dumps([RECORD, {"text": "secreto"}]), 422, "record 2"),
        (json.dumps(RECORD | {"text": ["secreto"]}), 422, "text must be"),
        (json.dumps(RECORD | {"time": "secreto"}), 422, "ISO 8601"),
        (json.dumps(RECORD | {"text": "secreto" * 15_000}), 422, "100,000"),
        (json.dumps([RECORD] * 1001), 413, "1,000"),
        (b"secreto" * 600_000, 413, "4,194,304"),
        (iter([b"secreto" * 600_000]), 413, "4,194,304"),
    ],
    ids=range(10),
)
def test_bad_bodies_are_refused_whole_without_an_echo(http, body, status, cause):
    response = http.post("/v1/messages", content=body)
    assert (response.status_code, cause in response.text, "secreto" in response.text) == (status, True, False)
    assert http.get("/v1/subjects/ana").status_code == 404


def test_bad_parameters_and_reviews_are_refused_without_an_echo(http):
    responses = [http.get(f"/v1/alerts?{name}=secreto") for name in ("status", "limit", "offset")]
    for body in (["secreto"], {"status": "secreto"}, {"status": ["secreto"]}, {"status": "confirmed", "note": 3}):
        responses.append(http.post("/v1/alerts/1/review", json=body))
    assert {(response.status_code, "secreto" in response.text) for response in responses} == {(422, False)}


def test_random_input_gets_a_documented_status_on_every_operation(http):
    document, rng = build_openapi_document(), random.Random(0)
    valid = {
        "subject": "bea",
        "text": "x",
        "status": "confirmed",
        "note": "x",
        "reviewer": "eva",
        "search": "a",
        "texts": ["x"],
    }
    values = [None, True, -1, 10**30, 1e400, "", " ", "%_\\", "\0", "\ud83d", "x" * 300, "closed", "reviewer", [], {}]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            body_schema = json.dumps(operation.get("requestBody"))
            schemas = [document["components"]["schemas"][name] for name in re.findall(r"schemas/(\w+)", body_schema)]
            fields = [field for schema in schemas for field in schema["properties"]]
            parameters = [item["name"] for item in operation.get("parameters", []) if item["in"] == "query"]
            for _ in range(15 if fields or parameters else 1):
                alert_id = "{id}" in path and http.post("/v1/messages", json=RECORD).json()["alerts"][0]["id"]
                body = valid | {field: rng.choice(values) for field in rng.sample(fields, min(len(fields), 1))}
                query = {name: ascii(rng.choice(values)).strip("'") for name in parameters if rng.random() < 0.3}
                url = path.format(subject="bea", id=alert_id)
                response = http.request(method, url, params=query, content=json.dumps(body))
                assert str(response.status_code) in operation["responses"].keys() - {"503"}, (url, query, body)


def test_an_unexpected_error_keeps_the_text_out_of_the_log(http, monitor, monkeypatch, caplog):
    monkeypatch.setattr(monitor, "encode", lambda texts: int(texts[0]))
    response = http.post("/v1/messages", json=RECORD)
    assert (response.status_code, "ValueError" in caplog.text) == (500, True)
    assert "secreto" not in caplog.text + response.text


def test_a_byte_order_mark_and_half_an_emoji_are_accepted(http):
    for body in (b'\xef\xbb\xbf{"subject": "ana", "text": "hola"}', rb'{"subject": "ana", "text": "hola \ud83d"}'):
        assert http.post("/v1/messages", content=body).status_code == 200


def test_voice_and_mentions_are_answered_as_the_document_says():
    text = "😭 mi madre tiene diabetes"
    with Monitor() as monitor, TestClient(create_app(monitor, "token"), headers=AUTHORIZATION) as http:
        actual = http.post("/v1/messages", json=RECORD | {"text": text}).json()
        later = http.get("/v1/subjects/ana").json()
        assert http.post("/v1/messages?mentions=false", json=RECORD | {"text": text}).json()["mentions"] == []
    schemas = build_openapi_document()["components"]["schemas"]
    assert actual.keys() == schemas["Assessment"]["properties"].keys()
    assert actual["voice"] in set(schemas["Assessment"]["properties"]["voice"]["enum"]) - {None}
    assert actual["mentions"] == [{"start": 17, "end": 25, "text": "diabetes"}]
    assert actual["mentions"][0].keys() == schemas["Mention"]["properties"].keys()
    assert (later["voice"], later["mentions"]) == (None, [])


def test_calls_a_turn_of_the_loop_apart_share_a_commit(monitor):
    async def run_scenario():
        async def observe_after(iteration_count):
            for _ in range(iteration_count):
                await asyncio.sleep(0)
            await batcher.observe(Message("ana", "hola"))

        async with aclosing(Batcher(monitor, finish=lambda batch: sizes.append(len(batch)))) as batcher:
            await asyncio.gather(*map(observe_after, range(8)))

    sizes = []
    asyncio.run(run_scenario())
    assert sizes == [8]


def test_concurrent_requests_share_a_commit(monitor):
    statements = []
    monitor._store._db.set_trace_callback(statements.append)
    responses = post_concurrently(monitor, *[json.dumps(RECORD)] * 30, "{")
    assert [response.json().get("messages_seen") for response in responses] == [*range(1, 31), None, 31]
    assert statements.count("COMMIT") == 2


@pytest.mark.parametrize(("limit", "capacity"), [("MAX_REQUESTS_IN_FLIGHT", 2), ("MAX_BYTES_IN_FLIGHT", 80)])
def test_overload_is_refused_and_passes(monitor, monkeypatch, limit, capacity):
    monkeypatch.setattr(limits, limit, capacity)
    responses = post_concurrently(monitor, *[json.dumps(RECORD)] * 4)
    assert [response.status_code for response in responses] == [200, 200, 429, 429, 200]
    assert (responses[2].headers["Retry-After"], responses[4].json()["messages_seen"]) == ("1", 3)


def test_a_body_that_never_ends_is_given_up(monitor, monkeypatch):
    async def stream_stalled_body():
        yield b"{"
        await asyncio.sleep(30)

    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 0.05)
    assert [response.status_code for response in post_concurrently(monitor, stream_stalled_body())] == [408, 200]


def test_metrics_count_and_name_nobody(http, monitor):
    http.post("/v1/messages", json=[RECORD | {"subject": "secreto", "message_id": n} for n in (1, 2, 2)])
    http.get("/v1/subjects/secreto")
    http.get("/secreto")
    assert "secreto" not in http.get("/metrics").text
    expected = {
        ("erisk_messages_total",): 2,
        ("erisk_duplicates_total",): 1,
        ("erisk_alerts_raised_total", "suicide"): 2,
        ("erisk_open_alerts", "suicide"): 1,
        ("erisk_request_seconds_count", "post_messages", "200"): 1,
        ("erisk_store_up",): 1,
    }
    assert expected.items() < get_metric_samples(http).items()
    monitor.close()
    assert get_metric_samples(http)["erisk_store_up",] == 0

"""Tests the client and the server against literal bodies, so that a shared bug cannot cancel out."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

from erisk_bench.campaign.editions import EDITIONS, build_entry
from erisk_bench.campaign.practice import PracticeCampaign
from erisk_bench.campaign.rounds import Round, build_round_record, parse_round
from erisk_bench.campaign.server import create_app
from erisk_bench.campaign.submissions import encode_erisk_submission, encode_mentalriskes_submission
from erisk_bench.evaluation.predictions import Prediction
from erisk_edge import InputError, Message
from erisk_edge.corpora.gold import CONTEXTS
from erisk_edge.corpora.types import Corpus, LabelledSubject
from erisk_edge.inference.bundle import Task

TEXT = "hoy me costó salir de la cama"
ROUND = """[{"id_message": 40000000001, "nick": "subject7", "round": 1,
  "message": "hoy me costó salir de la cama", "date": "2021-03-02 08:15:00"}]""".encode()
SUBMISSION = (
    rb'["{\"predictions\": {\"subject7\": \"anxiety\"}, \"contexts\": {\"subject7\": \"family#work\"}, '
    rb'\"emissions\": {\"duration\": 1.5}}"]'
)
OTHER_EMISSIONS = (
    rb"1.5, \"emissions\": 1e-6, \"cpu_energy\": 2e-6, \"gpu_energy\": 0, \"ram_energy\": 1e-6, "
    rb"\"energy_consumed\": 3e-6, \"cpu_count\": 2, \"gpu_count\": NaN, \"cpu_model\": \"x\", \"gpu_model\": NaN, "
    rb"\"ram_total_size\": 12.7, \"country_iso_code\": \"ESP\""
)
WHOLE_SUBMISSION = SUBMISSION.replace(b"1.5", OTHER_EMISSIONS)
DECISIONS = b'[{"nick": "subject42", "decision": 1, "score": 3.7}, {"nick": "subject43", "decision": 0, "score": 0.2}]'


@pytest.mark.parametrize(
    ("campaign", "task", "trial", "get", "post", "p"),
    [
        ("mentalriskes-2023", "2c", False, "/task2/getmessages/T", "/task2c/submit/T/2", 0.0326),
        ("mentalriskes-2023", "1b", True, "/task1/getmessages_trial/T", "/task1b/submit_trial/T/2", 0.0292),
        ("mentalriskes-2024", "task3", False, "/task3/getmessages/T", "/task3/submit/T/2", 0.0199),
        ("mentalriskes-2025", "2", False, "/task1/getmessages/T", "/task2/submit/T/2", None),
        ("erisk", "1", False, "/getwritings/T", "/submit/T/2", 0.0078),
        ("erisk-discussions", "1", False, "/getdiscussions/T", "/submit/T/2", 0.0078),
    ],
)
def test_paths_and_speed_constants(campaign, task, trial, get, post, p):
    entry = build_entry(campaign, [task], 3, trial)
    assert entry.fetch_path.format(token="T") == get
    assert entry.get_submit_path(*entry.submissions[-1]).format(token="T") == post
    assert entry.speed_constant == p


def test_client_reads_mentalriskes_rounds():
    edition = EDITIONS["mentalriskes-2024"]
    assert parse_round(edition, ROUND) == Round(1, {"subject7": TEXT})
    assert parse_round(edition, b"[]") is None
    malformed = b'[{"nick": "a", "round": 4, "message": NaN, "date": "?"}, {"nick": "b", "round": 4, "message": 10}]'
    assert parse_round(edition, malformed) == Round(4, {"a": "", "b": "10"})
    long = json.dumps([{"nick": "a", "round": 1, "message": "x" * 200_000 + "fin"}]).encode()
    assert parse_round(edition, long).texts["a"] == "x" * 99_997 + "fin"


def test_client_reads_erisk_rounds():
    writings = b"""[{"id": 9, "number": 0, "nick": "subject42", "redditor": 3, "title": " sin fuerzas ",
        "content": "no duermo", "date": ""}]"""
    assert parse_round(EDITIONS["erisk"], writings) == Round(1, {"subject42": "sin fuerzas\nno duermo"})
    thread = b"""[{"submissionId": "s", "author": "other", "date": "2024-01-05T10:00:00.000+00:00", "title": "ajeno",
        "body": "ajeno", "number": 2, "targetSubject": "subject42", "comments": [
        {"commentId": "c1", "author": "subject42", "date": "", "body": "uno", "parent": "s"},
        {"commentId": "c2", "author": "other", "date": "", "body": "ajeno", "parent": "c1"},
        {"commentId": "c3", "author": "subject42", "date": "", "body": "dos", "parent": "c2"}]}]"""
    assert parse_round(EDITIONS["erisk-discussions"], thread) == Round(3, {"subject42": "uno\ndos"})


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from(list(EDITIONS.values())), st.integers(1, 3000), st.text().map(str.strip))
def test_any_text_survives_the_wire(edition, round_number, text):
    body = json.dumps([build_round_record(edition, round_number, Message("ana", text), 1, 1)]).encode()
    assert parse_round(edition, body) == Round(round_number, {"ana": text})


def encode_submission(campaign, task, label, contexts=None, emissions=None):
    entry = build_entry(campaign, [task], 3, False)
    subtask = next(item for item in entry.subtasks if item.name == task)
    prediction, alarms = Prediction("subject7", 1, label, contexts), {"subject7": Prediction("subject7", 1, 1)}
    return encode_mentalriskes_submission(entry.edition, subtask, [prediction], emissions or {"duration": 1.5}, alarms)


def test_client_writes_the_literal_bodies():
    assert encode_submission("mentalriskes-2024", "2", "anxiety", ("family", "work")) == SUBMISSION
    assert rb"\"contexts\": {\"subject7\": \"none\"}" in encode_submission("mentalriskes-2024", "2", "none", ())
    assert encode_submission("mentalriskes-2025", "2", "trading") == (
        rb'["{\"predictions\": {\"subject7\": 1}, \"types\": {\"subject7\": \"trading\"}, '
        rb'\"emissions\": {\"duration\": 1.5}}"]'
    )
    shares = {"control": 0.4, "suffer_against": 0.2, "suffer_in_favour": 0.1, "suffer_other": 0.3}
    assert encode_submission(
        "mentalriskes-2023", "2d", shares, emissions={"duration": 1.5, "country_iso_code": "ESP"}
    ) == (rb'["{\"predictions\": {\"subject7\": [0.1, 0.2, 0.3, 0.4]}, \"emissions\": {\"duration\": 1.5}}"]')
    decisions = [Prediction("subject42", 1, 1, score=3.7), Prediction("subject43", 1, 0, score=0.2)]
    assert encode_erisk_submission(decisions) == DECISIONS


def start_practice(campaign, task, corpus):
    practice = PracticeCampaign(build_entry(campaign, [task], None, False), {task: corpus})
    return practice, TestClient(create_app(practice, "T", lambda: None))


def build_disorder_corpus():
    message = Message("subject7", TEXT, time="2021-03-02 08:15:00")
    subject = LabelledSubject("subject7", [message], (0, 1, 0), (0, 0, 1, 1, 0, 0, 0))
    return Corpus(Task("multiclass", "none"), ["none", "anxiety", "depression"], [subject], list(CONTEXTS))


def build_erisk_corpus():
    subjects = [
        LabelledSubject("subject42", [Message("subject42", "uno", time="2024-01-05 10:00:00")], (1,)),
        LabelledSubject("subject43", [Message("subject43", "dos"), Message("subject43", "tres")], (0,)),
    ]
    return Corpus(Task("binary"), ["risk"], subjects)


def test_server_speaks_mentalriskes():
    practice, http = start_practice("mentalriskes-2024", "2", build_disorder_corpus())
    expected = [json.loads(ROUND)[0] | {"id_message": 1}]
    unwrapped = json.dumps([json.loads(json.loads(WHOLE_SUBMISSION)[0])])
    for run, body in enumerate([WHOLE_SUBMISSION, WHOLE_SUBMISSION, unwrapped]):
        assert http.get("/task2/getmessages/T").json() == expected
        assert http.post(f"/task2/submit/T/{run}", content=body).status_code == 200
    assert http.get("/task2/getmessages/T").content == b"[]"
    for result in practice.compute_scores(0.0314):
        assert (result["metrics"]["accuracy"], result["metrics"]["context_accuracy"]) == (1, 1)
        assert (result["emissions"]["duration"], result["emissions"]["gpu_count"]) == (1.5, None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (SUBMISSION, "emissions lacks"),
        (json.loads(WHOLE_SUBMISSION)[0], "array with one element"),
        (WHOLE_SUBMISSION.replace(b"anxiety", b"sad"), "gold classes"),
        (WHOLE_SUBMISSION.replace(b"family#work", b"school"), "contexts"),
        (WHOLE_SUBMISSION.replace(b"subject7", b"subject8"), "unknown subjects"),
        (WHOLE_SUBMISSION.replace(b"1.5", b"NaN"), "float"),
        (b"\xff[", "UTF-8"),
    ],
)
def test_server_refuses_a_bad_body_and_then_takes_a_good_one(body, cause):
    _, http = start_practice("mentalriskes-2024", "2", build_disorder_corpus())
    http.get("/task2/getmessages/T")
    response = http.post("/task2/submit/T/0", content=body)
    assert response.status_code == 400
    assert cause in response.json()["detail"]
    assert http.post("/task2/submit/T/0", content=WHOLE_SUBMISSION).status_code == 200


def test_server_speaks_erisk():
    practice, http = start_practice("erisk", "1", build_erisk_corpus())
    assert http.post("/submit/T/0", content=DECISIONS).status_code == 400  # before the first GET
    assert http.get("/getwritings/wrong").status_code == 404
    assert http.get("/getwritings/T").json()[0] == json.loads(
        """{"id": 1, "number": 0, "nick": "subject42", "redditor": 1, "title": "", "content": "uno",
        "date": "2024-01-05T10:00:00.000+00:00"}"""
    )
    assert http.post("/submit/T/1", content=DECISIONS).status_code == 404
    assert http.post("/submit/T/0", content=DECISIONS).content == DECISIONS
    assert [(item["nick"], item["number"]) for item in http.get("/getwritings/T").json()] == [("subject43", 1)]
    assert "missing subjects" in http.post("/submit/T/0", json=json.loads(DECISIONS)[1:]).json()["detail"]
    assert http.post("/submit/T/0", content=DECISIONS.replace(b": 1,", b": 0,")).status_code == 200
    assert http.get("/getwritings/T").json() == []
    assert http.post("/submit/T/0", content=DECISIONS).status_code == 400
    metrics = practice.compute_scores(0.0078)[0]["metrics"]
    assert (metrics["f1"], metrics["speed"]) == (1, 1)  # the first alarm stands, at a delay of 1


def test_server_speaks_discussions():
    _, http = start_practice("erisk-discussions", "1", build_erisk_corpus())
    assert http.get("/getdiscussions/T").json()[0] == json.loads(
        """{"submissionId": "1", "author": "subject42", "date": "2024-01-05T10:00:00.000+00:00", "title": "",
        "body": "uno", "number": 0, "targetSubject": "subject42", "comments": []}"""
    )


def test_server_refuses_another_tasks_gold():
    with pytest.raises(InputError, match="task 3 is binary, but the gold labels are multiclass"):
        start_practice("mentalriskes-2024", "3", build_disorder_corpus())

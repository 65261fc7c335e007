"""The console's routes and commands, with no browser."""

import json
import re
import stat
from itertools import groupby

import pytest
from starlette.testclient import TestClient

from erisk_edge import InputError, Message, Monitor
from erisk_edge.corpora import read_corpus, read_gold
from erisk_edge.inference.bundle import SUICIDE_LEVELS
from erisk_edge.server import auth
from erisk_edge.server.app import create_app
from erisk_edge.server.console.demo import replay_demo
from erisk_edge.server.console.resources import add_phone_uri, read_resources
from harness import TOKEN, Server, create_client

from .conftest import build_alerting_bundle
from .test_commands import run_command
from .test_sessions import build_auth_header, get_login_code, sign_in


@pytest.fixture
def http(always_alerting_bundle):
    with Monitor(always_alerting_bundle) as monitor, TestClient(create_app(monitor, "token")) as opened:
        monitor.observe("ana", "secreto")
        yield opened


def test_the_page_is_public_self_contained_and_sets_no_cookie(http):
    page = http.get("/")
    assert (page.url.path, page.headers["referrer-policy"]) == ("/console/", "no-referrer")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert sign_in(http, "token").is_success and not http.cookies
    assert http.get("/console/info.json").json() == {"demo": False}
    assert [http.get(f"/console/{name}").status_code for name in ("main.js", "keys.py", "%2E%2E")] == [200, 404, 404]
    # A name that has been pointed at this server gets the same page, and no more than anyone else.
    assert http.get("/v1/console/queue", headers={"Host": "rebound.example"}).status_code == 401


@pytest.mark.parametrize(
    "texts", [None, "secreto", [["secreto"]], ["secreto"] * 101, ["secreto" * 15_000]], ids=range(5)
)
def test_the_scratch_pad_refuses_what_is_no_short_conversation(http, texts):
    response = http.post("/v1/console/scratch", json={"texts": texts}, headers=build_auth_header("token"))
    assert (response.status_code, "secreto" in response.text) == (422, False)


def test_resources_read_as_windows_saves_them(tmp_path):
    (tmp_path / "r.toml").write_bytes('\ufeff[[resource]]\r\nname = "Línea"\r\nphone = "024"\r\n'.encode())
    assert [(item.name, item.phone) for item in read_resources(tmp_path / "r.toml")] == [("Línea", "024")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [('url = "javascript:alert(1)"', "url"), ("phone = 112", "phone"), ("phone = 024", "line 3"), ('tel = "1"', "tel")],
)
def test_a_bad_resource_is_refused_with_its_cause(tmp_path, line, cause):
    (tmp_path / "r.toml").write_text(f'[[resource]]\nname = "x"\n{line}\n')
    with pytest.raises(InputError, match=rf"r\.toml: [^;]*{cause}"):
        read_resources(tmp_path / "r.toml")


@pytest.mark.parametrize(
    ("phone", "expected"),
    [
        ("024", "tel:024"),
        ("*4141", "tel:*4141"),
        ("+34 900 123 456 ext. 2", "tel:+34900123456;ext=2"),
        ("(55) 5259-8121, Extensión 104", "tel:5552598121;ext=104"),
        ("0800 345 1435 (interno 5)", "tel:08003451435;ext=5"),
        ("+44 (0)20 7946 0000", "tel:+442079460000"),
        ("113, opción 5", None),
        ("024 (24 h)", None),
        ("024 / 112", None),
        ("1-800-273-TALK", None),
    ],
)
def test_any_phone_number_is_shown_and_only_an_unambiguous_one_is_dialed(tmp_path, phone, expected):
    (tmp_path / "r.toml").write_text(f'[[resource]]\nname = "x"\nphone = "{phone}"\n', "utf-8")
    [resource] = map(add_phone_uri, read_resources(tmp_path / "r.toml"))
    assert (resource.phone, resource.phone_uri) == (phone, expected)


def test_the_demo_has_alerts_at_once_and_touches_nothing_real(tmp_path, receiver):
    real = {"ERISK_EDGE_STORE": str(tmp_path / "real.db"), "ERISK_EDGE_WEBHOOK_URL": receiver.url}
    with Server(tmp_path, "--demo", environment=real) as server, create_client(server.url, token=None) as http:
        assert "model-written" in server.banner and TOKEN not in server.banner
        key = sign_in(http, get_login_code(server.link)).json()["key"]
        alerts = http.get("/v1/console/queue", headers=build_auth_header(key)).json()["alerts"]
        assert http.get("/console/info.json").json() == {"demo": True}
        next_link = next(line for line in server.process.stdout if "/console/#" in line)
        assert sign_in(http, get_login_code(next_link)).is_success
    assert alerts[0]["urgency"] != "routine"
    assert {alert["risk"] for alert in alerts} >= {"suicide", "depression", "anxiety"}
    assert all(alert["evidence"] for alert in alerts)
    assert not auth.CredentialSigner(TOKEN).verify_credential(key.encode())
    assert ([path.name for path in tmp_path.iterdir()], receiver.calls) == (["server.log"], [])
    with pytest.raises(RuntimeError, match="leave --store out"):
        Server(tmp_path, "--demo", "--store", tmp_path / "real.db").start()


def test_the_demo_and_the_queue_work_with_five_risks_and_levels(tiny_bundle):
    risks = ("depression", "anxiety", "suicide", "self_harm", "third_party")
    with (
        Monitor(tiny_bundle(labels=risks, quantile=0.5, levels=True), keep_evidence=True) as monitor,
        TestClient(create_app(monitor, "token"), headers=build_auth_header("token")) as http,
    ):
        replay_demo(monitor).stop()
        alerts = http.get("/v1/console/queue?limit=100").json()["alerts"]
        assert http.get("/v1/alerts").json() == alerts
        assert (
            http.post("/v1/messages", json={"subject": "a", "text": "hola"}).json()["suicide_level"] in SUICIDE_LEVELS
        )
    assert {alert["risk"] for alert in alerts} == set(risks)
    assert [urgency for urgency, _ in groupby(alert["urgency"] for alert in alerts)] == ["imminent", "acute", "routine"]


@pytest.fixture
def review_directory(model, tmp_path):
    """A store in which every message alerted on depression and ideation, and the chat that it came from."""
    verdicts = {f"sí/{n}": ("confirmed", "dismissed") for n in range(5)}
    verdicts |= {f"00{n}": ("dismissed", "dismissed") for n in range(5)}
    verdicts |= {"both": ("confirmed", "confirmed"), "waiting": ("confirmed", None), "erased": ("confirmed",) * 2}
    lines = [(name, "sin ganas de nada" if "sí" in name else "hay partido") for name in [*verdicts, "calm"] * 2]
    with Monitor(build_alerting_bundle(model, "depression", "suicide"), tmp_path / "state.db") as monitor:
        monitor.observe_many(Message(*line) for line in lines if line[0] != "calm")
        for alert in monitor.alerts():
            if verdict := verdicts[alert.subject][alert.risk == "suicide"]:
                monitor.review(alert.id, verdict, version=alert.version)
        monitor.forget("erased")
    with Monitor(build_alerting_bundle(model), tmp_path / "state.db") as monitor:
        monitor.observe("calm", "hay partido")
    rows = [f"{name};{text};2026-03-{1 + n % 20:02}" for n, (name, text) in enumerate([*lines, ("stranger", "hola")])]
    (tmp_path / "chat.csv").write_text("\n".join(["usuario;mensaje;fecha", *rows]), "utf-8-sig")
    return tmp_path


def get_labels(corpus):
    return {
        subject.id: {label for label, target in zip(corpus.labels, subject.targets, strict=True) if target}
        for subject in corpus.subjects
    }


def test_reviews_and_a_chat_export_train_a_model_that_serves(review_directory, model):
    corpus, store = review_directory / "corpus.jsonl", ("--store", review_directory / "state.db")
    result = run_command("export-labels", review_directory / "chat.csv", "--unalerted", "--out", corpus, *store)
    assert "Subjects labelled: 12 (depression 6, anxiety 0, suicide 1, none 6)" in result.stderr
    assert "nobody has the label anxiety" in result.stderr
    assert stat.S_IMODE(corpus.stat().st_mode) == 0o600
    expected = {f"sí/{n}": {"depression"} for n in range(5)} | {f"00{n}": set() for n in range(5)}
    assert get_labels(read_corpus(corpus)) == expected | {"both": {"depression", "suicide"}, "calm": set()}

    assert run_command("train", corpus, "--student", model, "--out", review_directory / "ours").exit_code == 0
    with Monitor(review_directory / "ours") as monitor:
        low, high = (monitor.observe(text, text).risks for text in ("hay partido", "sin ganas de nada"))
    assert (list(high), high["depression"] > low["depression"]) == (["depression", "suicide"], True)


def test_without_a_chat_the_labels_are_a_gold_file_of_the_reviewed_alone(review_directory):
    printed = run_command("export-labels", "--store", review_directory / "state.db").stdout
    assert json.loads(printed.splitlines()[0]) == {"subject": "000", "label": ["none"]}
    (review_directory / "gold.jsonl").write_text(printed, "utf-8")
    assert {re.sub(r"\d", "", name) for name in get_labels(read_gold(review_directory / "gold.jsonl"))} == {
        "",
        "sí/",
        "both",
    }


def test_a_chat_with_other_ids_gives_an_error_and_no_file(review_directory):
    (review_directory / "other.csv").write_text("usuario,mensaje\nnadie,hola\n")
    result = run_command(
        "export-labels",
        review_directory / "other.csv",
        "--store",
        review_directory / "state.db",
        "--out",
        review_directory / "c",
    )
    assert (result.exit_code, "--column subject" in result.stderr, (review_directory / "c").exists()) == (
        1,
        True,
        False,
    )

"""Console sign-in, sign-out and revocation, on two servers that share a store."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from erisk_edge import Monitor, StoreError
from erisk_edge.server import auth
from erisk_edge.server.app import create_app
from erisk_edge.server.sessions import SessionRegistry

from .test_commands import run_command


def build_auth_header(credential):
    return {"Authorization": f"Bearer {credential}"}


def get_login_code(link):
    return link.strip().partition("#")[2]


def create_login_code(name=None, secret="token"):
    return get_login_code(auth.CredentialSigner(secret).build_login_link("http://server", name))


def sign_in(http, credential):
    return http.post("/v1/console/session", headers=build_auth_header(credential))


def open_session(http, name=None):
    return build_auth_header(sign_in(http, create_login_code(name)).json()["key"])


@pytest.fixture
def servers(always_alerting_bundle, durable):
    with ExitStack() as stack:
        monitors = [stack.enter_context(Monitor(always_alerting_bundle, durable)) for _ in range(2)]
        yield [stack.enter_context(TestClient(create_app(monitor, "token"))) for monitor in monitors]


@pytest.fixture
def http(always_alerting_bundle):
    with Monitor(always_alerting_bundle) as monitor, TestClient(create_app(monitor, "token")) as client:
        client.alert_path = f"/v1/alerts/{monitor.observe('ana', 'hola').alerts[0].id}"
        yield client


def test_a_link_signs_in_once_across_servers_and_does_nothing_else(servers):
    code = create_login_code()
    assert servers[0].get("/v1/console/queue", headers=build_auth_header(code)).status_code == 401
    with ThreadPoolExecutor(6) as pool:
        statuses = pool.map(lambda http: sign_in(http, code).status_code, servers * 3)
    assert sorted(statuses) == [200] + [401] * 5
    assert sign_in(servers[0], create_login_code(secret="another token")).status_code == 401


def test_signing_out_ends_that_key_on_every_server_and_does_not_revive_its_link(servers):
    code, other = create_login_code(), open_session(servers[0])
    session = build_auth_header(sign_in(servers[0], code).json()["key"])
    assert servers[1].delete("/v1/console/session", headers=session).status_code == 204
    for http in servers:
        assert [http.get("/v1/console/setup", headers=key).status_code for key in (session, other)] == [401, 200]
        assert sign_in(http, code).status_code == 401


def test_one_moderator_or_browser_is_revoked_and_the_others_stay(servers, durable):
    first, second = servers
    sessions = [open_session(first, name) for name in ("Inés", "ines", "Luis", None)]
    unused_code = create_login_code("Inés")
    assert run_command("revoke-sign-in", "INES", "--store", durable).stdout == "Sign-ins revoked: 2\n"
    assert [second.get("/v1/console/queue", headers=key).status_code for key in sessions] == [401, 401, 200, 200]
    assert sign_in(second, unused_code).status_code == 401

    luis, unnamed = (line.split() for line in run_command("list-sign-ins", "--store", durable).stdout.splitlines()[2:])
    assert (luis[1], unnamed[1]) == ("Luis", "(unnamed)")
    assert run_command("revoke-sign-in", unnamed[0], "--store", durable).exit_code == 0
    assert [first.get("/v1/console/queue", headers=key).status_code for key in sessions[2:]] == [200, 401]
    assert "nobody is signed in as 'Lusi'" in run_command("revoke-sign-in", "Lusi", "--store", durable).stderr
    assert first.get("/v1/console/setup", headers=open_session(first, "Inés")).json()["moderator"] == "Inés"


def test_the_trail_records_the_signed_in_name_and_nobody_can_type_it(http):
    eva, unnamed, path = open_session(http, "Eva"), open_session(http), http.alert_path
    assert http.post(f"{path}/take", headers=eva).json()["taken_by"] == "Eva"
    for typed in ("Eva", " éVA", "E\u200bva"):
        assert http.post(f"{path}/notes", json={"note": "x", "reviewer": typed}, headers=unnamed).status_code == 403
    http.post(f"{path}/notes", json={"note": "x", "reviewer": "Luis"}, headers=unnamed)
    alert = http.post(f"{path}/review", json={"status": "confirmed", "reviewer": "Luis"}, headers=eva).json()
    trail = [(review["action"], review["reviewer"]) for review in alert["reviews"]]
    assert trail == [("take", "Eva"), ("note", "Luis"), ("verdict", "Eva")]


def test_a_key_reaches_only_what_a_moderator_needs(http):
    key = sign_in(http, "token").json()["key"]
    session = build_auth_header(key)
    assert http.get(http.alert_path, headers=session).is_success
    for path in ("/metrics", "/v1/alerts", "/v1/exports/ana", "/v1/subjects/v1/console/queue", "/v1/consents/ana"):
        assert http.get(path, headers=session).status_code == 401
    assert http.post("/v1/messages", json={"subject": "a", "text": "b"}, headers=session).status_code == 401
    assert http.put("/v1/consents/ana", headers=session).status_code == 401
    assert sign_in(http, key).status_code == 401


def test_a_store_outage_does_not_sign_anyone_out(http, monkeypatch):
    def raise_store_error(*_):
        raise StoreError("unreachable")

    session = open_session(http)
    monkeypatch.setattr(SessionRegistry, "is_active", raise_store_error)
    assert http.get("/v1/console/setup", headers=session).status_code == 503


def test_links_and_keys_expire(monkeypatch):
    signer, now = auth.CredentialSigner("token"), time.time()
    credentials = [signer.sign_credential(auth.Credential(kind, "1", now)).encode() for kind in ("link", "key")]
    for age, expected in ((-60, [True, True]), (3605, [False, True]), (7 * 86400 + 5, [False, False])):
        monkeypatch.setattr(auth.time, "time", lambda age=age: now + age)
        assert [bool(signer.verify_credential(credential)) for credential in credentials] == expected


def test_a_key_with_any_byte_changed_is_refused():
    signer, rng = auth.CredentialSigner("token"), random.Random(0)
    key = signer.sign_credential(auth.Credential("key", "1", time.time(), "Eva")).encode()
    assert signer.verify_credential(key).name == "Eva"
    for index in range(len(key)):
        assert not signer.verify_credential(key[:index])
        byte = rng.choice([byte for byte in range(256) if byte not in b"+/" and byte != key[index]])  # aliases of - _
        assert not signer.verify_credential(key[:index] + bytes([byte]) + key[index + 1 :])


def test_console_link_signs_with_the_servers_token_and_never_makes_one(http, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("ERISK_EDGE_TOKEN", "")
    assert ("there is no token" in run_command("console-link").stderr, list(tmp_path.iterdir())) == (True, [])
    monkeypatch.setenv("ERISK_EDGE_TOKEN", "token")
    link = run_command("console-link", "--url", "https://risk.example.org/console/", "--name", "Eva").stdout
    assert link.startswith("https://risk.example.org/console/#")
    session = build_auth_header(sign_in(http, get_login_code(link)).json()["key"])
    assert http.get("/v1/console/setup", headers=session).json()["moderator"] == "Eva"
    assert "--url must be" in run_command("console-link", "--url", "risk.example.org").stderr
    assert "must contain a letter" in run_command("console-link", "--name", " ").stderr


def test_console_link_follows_the_servers_host_and_port(monkeypatch):
    monkeypatch.setenv("ERISK_EDGE_TOKEN", "token")
    monkeypatch.setenv("ERISK_EDGE_PORT", "8123")
    assert run_command("console-link").stdout.startswith("http://127.0.0.1:8123/console/#")
    monkeypatch.setenv("ERISK_EDGE_HOST", "::")
    assert run_command("console-link").stdout.startswith("http://[::1]:8123/console/#")
    assert "give --url" in run_command("console-link", "--port", 0).stderr

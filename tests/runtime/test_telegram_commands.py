"""`erisk-edge setup` and `erisk-edge serve` with a bot, from opt-in to the console's trail."""

import os
import shutil
import subprocess
import time
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from check_telegram import run_kill_check
from erisk_edge.cli import main
from erisk_edge.server.console.resources import Resource, read_resources
from fake_bot_api import BOT_ID, BOT_TOKEN, GROUP_ID, MODERATOR_ID, MODERATORS_ID, FakeBotApi, build_user
from harness import Server, create_client, report_missing_tool, wait_until

NPM_DIRECTORY = Path(__file__).parents[1] / "telegram-test-api"


@pytest.fixture(scope="module")
def alerting_model(always_alerting_bundle, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    for name, content in always_alerting_bundle.files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


@pytest.fixture
def npm_api_url():
    if not shutil.which("npm"):
        report_missing_tool("the test against telegram-test-api needs Node.js and npm")
    if not (NPM_DIRECTORY / "node_modules" / "telegram-test-api").exists():
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=NPM_DIRECTORY, check=True)
    with subprocess.Popen(["node", "server.js"], cwd=NPM_DIRECTORY, stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


@pytest.fixture
def api():
    with FakeBotApi() as server:
        yield server


@pytest.fixture
def run_command(tmp_path, monkeypatch, api):
    monkeypatch.setattr(os, "environ", os.environ | {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)})
    os.environ["ERISK_EDGE_TELEGRAM_API_URL"] = api.url
    return lambda *arguments, answers=(): CliRunner().invoke(main, arguments, "".join(f"{line}\n" for line in answers))


def assert_confirmed_in_console(server):
    with create_client(server.url) as client:

        def get_alerts():
            return client.get("/v1/alerts", params={"status": "confirmed"}).raise_for_status().json()

        wait_until(get_alerts)
        [alert] = get_alerts()
    assert (alert["subject"], alert["display_name"]) == ("user1", "Persona 1")
    assert [(review["status"], review["reviewer"]) for review in alert["reviews"]] == [
        ("confirmed", "Persona 900 (telegram:900)")
    ]
    assert BOT_TOKEN not in server.log.read_text() + server.banner


def test_from_setup_through_opt_in_to_the_consoles_trail(api, run_command, alerting_model, tmp_path):
    api.has_privacy_mode = True
    api.set_bot_status(GROUP_ID, "administrator")
    api.push_message(MODERATOR_ID, "/start@apoyo_bot", MODERATORS_ID)
    # The first answer for the moderators' group is the monitored one, which must be refused.
    result = run_command("setup", answers=[BOT_TOKEN, "", "1", "1", "2", "es", "", "", 'Guardia "A"', "600 1", ""])
    assert result.exit_code == 0, result.output
    assert BOT_TOKEN not in result.output
    assert "prueba" in api.get_calls(chat_id=MODERATORS_ID)[0].parameters["text"]
    assert len(api.updates) == 2  # none was consumed
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "erisk-edge").iterdir()} == {0o600}
    settings = tomllib.loads((tmp_path / "erisk-edge" / "settings.toml").read_text())
    resources = read_resources(Path(settings["ERISK_EDGE_CRISIS_RESOURCES"]))
    assert (resources[0].phone, resources[-1]) == ("024", Resource('Guardia "A"', "600 1"))

    with Server(tmp_path, "--model", alerting_model) as server:  # its only Telegram settings are in the file
        api.push_command(1, "/start")
        wait_until(lambda: api.get_calls(chat_id=1))
        api.press_button(1, api.get_calls(chat_id=1)[0], "Acepto")
        api.push_message(1, "hola")
        wait_until(lambda: len(api.get_calls(chat_id=MODERATORS_ID)) == 2)
        api.press_button(MODERATOR_ID, api.get_calls(chat_id=MODERATORS_ID)[1], "Confirmar")
        assert_confirmed_in_console(server)
        assert server.stop() == 0


def test_from_opt_in_to_the_consoles_trail_on_telegram_test_api(npm_api_url, api, alerting_model, tmp_path):
    environment = api.get_environment() | {"ERISK_EDGE_TELEGRAM_API_URL": npm_api_url}
    with (
        Server(tmp_path, "--model", alerting_model, environment=environment) as server,
        create_client(npm_api_url, None) as client,
    ):

        def send_update(route, user_id, **fields):
            body = {"botToken": BOT_TOKEN, "from": build_user(user_id), "date": int(time.time()), **fields}
            client.post(route, json=body).raise_for_status()

        def press_button(user_id, chat, row):
            def get_messages():
                history = client.post("/getUpdatesHistory", json={"token": BOT_TOKEN}).json()["result"]
                return [item for item in history if item.get("message", {}).get("chat_id") == str(chat["id"])]

            wait_until(get_messages)
            item = get_messages()[0]
            data = item["message"]["reply_markup"]["inline_keyboard"][row][0]["callback_data"]
            send_update("/sendCallback", user_id, data=data, message={"message_id": item["messageId"], "chat": chat})

        private_chat = {"id": 1, "type": "private"}
        send_update("/sendMessage", 1, chat=private_chat, text="/start")
        press_button(1, private_chat, 0)
        send_update("/sendMessage", 1, chat=api.chats[GROUP_ID], text="hola")
        press_button(MODERATOR_ID, api.chats[MODERATORS_ID], 1)
        assert_confirmed_in_console(server)


def test_kills_lose_no_message_and_score_none_twice(alerting_model, tmp_path, capsys):
    run_kill_check(tmp_path, str(tmp_path / "state.db"), alerting_model, kill_count=1)
    assert "Same as undisturbed" in capsys.readouterr().out


def test_setup_waits_until_privacy_mode_is_resolved_and_refuses_a_public_chat(api, run_command):
    api.has_privacy_mode = True
    api.chats[-3] = {"id": -3, "type": "supergroup", "title": "\x1b[2J", "username": "publico"}
    for chat_id in (GROUP_ID, MODERATORS_ID, -3):
        api.set_bot_status(chat_id, "member")
    result = run_command("setup", answers=[BOT_TOKEN, "", "1", "3", "2", ""])
    assert "must be a private group" in result.output
    assert result.output.count("Privacy mode hides the messages of 'Grupo de apoyo'") == 2
    assert "\x1b" not in result.output


@pytest.mark.parametrize(("token", "expected"), [(f"{BOT_ID}:hunter", "401"), ("hunter", "exactly as BotFather")])
def test_setup_rejects_a_wrong_token_without_showing_it(run_command, tmp_path, token, expected):
    result = run_command("setup", answers=[token])
    assert (result.exit_code, expected in result.output, "hunter" in result.output) == (1, True, False)
    assert not (tmp_path / "erisk-edge").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--telegram-groups", "-5", "--telegram-moderators", "-5"], "must not receive alerts"),
        (["--telegram-groups", "Grupo"], "expected negative chat ids"),
        (["--telegram-moderators", "-5"], "status 400"),
        (["--telegram-api-url", "ftp://127.0.0.1"], "must be http"),
    ],
)
def test_invalid_settings_name_their_cause(run_command, arguments, expected):
    os.environ["ERISK_EDGE_TELEGRAM_TOKEN"] = BOT_TOKEN
    result = run_command("test-notification", *arguments)
    assert result.exit_code != 0
    assert expected in result.output

"""The bot, in process, against the loopback Bot API."""

import itertools
import json
import random
import sqlite3
import time
from contextlib import ExitStack, closing, contextmanager

import pytest
from click.testing import CliRunner

from erisk_edge import Monitor, StoreError
from erisk_edge.cli import main
from erisk_edge.cli.delivery import TOKEN_VARIABLE, DeliverySettings
from erisk_edge.delivery import ROUTINE, Route
from erisk_edge.delivery.destination import build_entry
from erisk_edge.server.console.resources import Resource
from erisk_edge.stores import connection, open_store
from erisk_edge.telegram import bot, lease, texts, watchdog
from erisk_edge.telegram.moderators import ModeratorsChat
from fake_bot_api import BOT_ID, BOT_TOKEN, GROUP_ID, MODERATOR_ID, MODERATORS_ID, ApiError, FakeBotApi, build_user
from harness import wait_until

from .conftest import execute_sql


@pytest.fixture
def api():
    with FakeBotApi() as server:
        yield server


@pytest.fixture
def run_bot(api, always_alerting_bundle, monkeypatch, caplog):
    monkeypatch.setenv(TOKEN_VARIABLE, BOT_TOKEN)
    monkeypatch.setattr(bot, "_MAX_BACKOFF_SECONDS", 0.05)

    @contextmanager
    def run_monitor(store=None, keep_evidence=False, **options):
        defaults = {"telegram_groups": [GROUP_ID], "telegram_moderators": MODERATORS_ID, "telegram_api_url": api.url}
        settings = DeliverySettings(**defaults | options)
        with (
            settings.open_destinations() as destinations,
            Monitor(always_alerting_bundle, store, keep_evidence=keep_evidence, destinations=destinations) as monitor,
            settings.run_bot(monitor, [Resource("Línea de ayuda", "024")]),
        ):
            yield monitor

    yield run_monitor
    logged = "\n".join(record.getMessage() for record in caplog.get_records("call"))
    assert not [word for word in (BOT_TOKEN.partition(":")[2], "secreto", "unexpected Type") if word in logged]


def wait_for_confirmation(api):
    wait_until(lambda: not api.updates)


def wait_for_call(api, index, method="sendMessage", chat_id=None):
    wait_until(lambda: len(api.get_calls(method, chat_id)) > index)
    return api.get_calls(method, chat_id)[index]


def wait_for_notice(api, text):
    wait_until(lambda: any(text in call.parameters["text"] for call in api.get_calls(chat_id=MODERATORS_ID)))


def raise_alert(api, user_id=1, **fields):
    index = len(api.get_calls(chat_id=MODERATORS_ID))
    api.push_command(user_id, "/acepto")
    api.push_message(user_id, "secreto", **fields)
    return wait_for_call(api, index, chat_id=MODERATORS_ID)


def press_button(api, user_id, call, label):
    """Return the text of the bot's answer."""
    index = len(api.get_calls("answerCallbackQuery"))
    api.press_button(user_id, call, label)
    return wait_for_call(api, index, "answerCallbackQuery").parameters["text"]


def get_entity_texts(message):
    units = message["text"].encode("utf-16-le")
    return [units[2 * item["offset"] :][: 2 * item["length"]].decode("utf-16-le") for item in message["entities"]]


def count_messages(monitor):
    return {export.subject: export.assessment.messages_seen for export in monitor.export()}


def test_consent_by_button_export_and_withdrawal(api, run_bot, store):
    with run_bot(store) as monitor:
        api.push_message(1, "antes de aceptar")
        api.push_message(2, "/consentimiento@apoyo_bot")
        api.push_message(3, "/consentimiento")  # rate-limited
        invitation = wait_for_call(api, 0, chat_id=GROUP_ID)
        assert press_button(api, 1, invitation, "Acepto") == texts.CONSENT_GRANTED
        api.push_message(1, "secreto")
        api.push_message(2, "no he aceptado")
        notification = wait_for_call(api, 0, chat_id=MODERATORS_ID)
        wait_for_confirmation(api)
        assert count_messages(monitor) == {"user1": 1}

        monitor.add_note(monitor.alerts()[0].id, "nota interna", "Marta")
        api.push_command(1, "/misdatos")
        document = wait_for_call(api, 0, "sendDocument", 1).parameters["document"]
        assert [alert["risk"] for alert in json.loads(document)["alerts"]] == ["suicide"]
        assert "nota interna" not in document
        assert "Marta" not in document

        api.push_command(1, "/baja")
        api.push_message(1, "después de retirarme")
        assert wait_for_call(api, 0, chat_id=1).parameters["text"] == texts.WITHDRAWN
        assert press_button(api, MODERATOR_ID, notification, "Confirmar") == texts.ALERT_ERASED
        assert count_messages(monitor) == {}
    assert api.get_calls(chat_id=GROUP_ID) == [invitation]


def test_the_operator_edits_the_consent_text_and_old_buttons_expire(api, run_bot, tmp_path):
    with run_bot():
        api.push_command(1, "/start")
        old_invitation = wait_for_call(api, 0)
    (path := tmp_path / "consent.txt").write_text("Texto <propio>", "utf-8")
    with run_bot(keep_evidence=True, telegram_consent_file=path) as monitor:
        assert press_button(api, 1, old_invitation, "Acepto") == texts.CONSENT_OUTDATED
        assert monitor.get_consent("user1") is None
        api.push_command(2, "/start")
        api.push_command(3, "necesito ayuda")
        assert (
            wait_for_call(api, 0, chat_id=2).parameters["text"].startswith(f"Texto <propio>\n\n{texts.STORAGE[True]}")
        )
        assert "Línea de ayuda · 024" in wait_for_call(api, 0, chat_id=3).parameters["text"]


def test_only_a_members_own_words_in_the_listed_groups_are_read(api, run_bot):
    api.chats[-5] = {"id": -5, "type": "group"}
    paragraph = {"type": "paragraph", "text": "enriquecido"}
    with run_bot(keep_evidence=True) as monitor:
        for user_id in (1, 2, 1087968824):
            monitor.grant_consent(f"user{user_id}")
        original = api.push_message(1, "texto")
        api.push_update(edited_message=original)
        api.push_message(1, None, caption="pie de foto")
        api.push_message(1, None, rich_message={"blocks": [paragraph]})
        api.push_message(1, "respuesta", quote={"text": "cita", "position": 0})
        api.push_update(message={"chat": {}})  # malformed
        api.push_update(edited_message=original | {"text": "ahora digo algo muy distinto"})
        api.push_message(2, "otro grupo", -5)
        api.push_message(2, "en privado", 2)
        api.push_message(2, "ajeno", forward_origin={"type": "user", "sender_user": build_user(1), "date": 1})
        api.push_message(2, "bot", **{"from": build_user(2) | {"is_bot": True}})
        api.push_message(1087968824, "anónimo", sender_chat=api.chats[GROUP_ID])
        wait_for_confirmation(api)
        [alert] = monitor.alerts()
        assert list(count_messages(monitor)) == ["user1"]
    expected = ["texto", "pie de foto", "enriquecido", "respuesta", "ahora digo algo muy distinto"]
    assert [evidence.text for evidence in alert.evidence] == expected
    assert alert.evidence[0].message_id == "7001000/1"


@pytest.mark.parametrize("include_text", [False, True])
def test_a_notification_has_who_what_and_a_link_and_markup_stays_text(api, run_bot, include_text):
    name = "😀 <b>*Ana*</b> [x](y) /baja @bea"
    with run_bot(keep_evidence=True, notify_text=include_text):
        message = raise_alert(api, name=name, is_topic_message=True, message_thread_id=7).parameters
    assert "ideación suicida" in message["text"]
    assert message["text"].endswith("https://t.me/c/7001000/1?thread=7")
    assert "parse_mode" not in message
    assert message["protect_content"]
    assert get_entity_texts(message) == [f"{name} (user1)", *["secreto"] * include_text]
    assert ("secreto" in message["text"]) == include_text


def test_any_name_is_exactly_one_code_entity_on_one_line(always_alerting_bundle):
    rng, chat = random.Random(0), ModeratorsChat(None, MODERATORS_ID, Route("telegram"), include_text=True)
    with Monitor(always_alerting_bundle, keep_evidence=True) as monitor:
        for number in range(50):
            name = "a" + "".join(rng.choices("<>&*_`[]()@/#😀ñ \n\u2028\u202e", k=rng.randrange(255)))
            [alert] = monitor.observe(number, name * 20, display_name=name, url="https://x.org/" + "x" * 2000).alerts
            message = chat.render_alert(alert)
            spans = get_entity_texts(message)
            assert len(message["text"]) <= 4096
            assert message["text"].splitlines()[1:4:2] == [f"Persona: {spans[0]}", f"Mensaje: {spans[1]}"]
            assert "\u202e" not in message["text"]


def test_only_current_members_of_the_moderators_chat_can_press(api, run_bot):
    api.member_statuses[MODERATORS_ID, 5] = "kicked"
    with run_bot() as monitor:
        notification = raise_alert(api)
        elsewhere = notification._replace(result=notification.result | {"chat": api.chats[GROUP_ID]})
        for user_id, call in ((1, notification), (5, notification), (MODERATOR_ID, elsewhere)):
            assert press_button(api, user_id, call, "Descartar") == texts.NOT_A_MODERATOR
        api.errors["getChatMember"].append(ApiError(502, "Bad Gateway"))
        assert press_button(api, 5, notification, "Descartar") == texts.MEMBERSHIP_UNKNOWN
        assert monitor.alerts()[0].reviews == []


def test_a_verdict_never_covers_unseen_messages_or_a_colleagues_verdict(api, run_bot):
    api.member_statuses[MODERATORS_ID, 901] = "member"
    with run_bot() as monitor:
        first = raise_alert(api)
        assert press_button(api, MODERATOR_ID, first, "La atiendo") == texts.ACTION_RESULTS["take"]
        assert "La atiende: Persona 900" in wait_for_call(api, 0, "editMessageText").parameters["text"]
        assert press_button(api, 901, first, "La atiendo") == texts.ALERT_TAKEN
        second = raise_alert(api)
        for _ in range(2):
            assert press_button(api, 901, first, "Descartar") == texts.ALERT_CHANGED
        assert press_button(api, MODERATOR_ID, second, "Confirmar") == texts.ACTION_RESULTS["confirmed"]
        assert press_button(api, 901, second, "Descartar") == texts.ALERT_CLOSED
        [alert] = monitor.alerts("confirmed")
    assert [review.action for review in alert.reviews] == ["take", "verdict"]
    assert alert.reviewed_by == "Persona 900 (telegram:900)"


def test_an_untaken_alert_escalates_to_a_second_chat_whose_members_can_take_it(api, run_bot):
    with run_bot(escalate=["77"], remind_minutes=0.002) as monitor:
        raise_alert(api)
        wait_for_notice(api, "recordatorio")
        escalation = wait_for_call(api, 0, chat_id=77)
        assert "escalada" in escalation.parameters["text"]
        press_button(api, 77, escalation, "La atiendo")
        assert monitor.alerts()[0].taken_by == "Persona 77 (telegram:77)"


def test_an_offset_is_confirmed_only_after_the_commit_and_a_replay_changes_nothing(api, run_bot, tmp_path, monkeypatch):
    api.push_message(1, "antes de aceptar")
    api.push_command(1, "/acepto")
    api.push_message(1, "uno")
    updates, observe_many = list(api.updates), Monitor.observe_many

    def fail_to_commit(*_, **__):
        raise StoreError("the disk is full")

    monkeypatch.setattr(Monitor, "observe_many", fail_to_commit)
    with run_bot(tmp_path / "state.db") as monitor:
        wait_until(lambda: api.poll_count > 2)
        assert api.updates == updates
        monkeypatch.setattr(Monitor, "observe_many", observe_many)
        wait_for_confirmation(api)
    api.updates[:] = updates  # as after a crash between the commit and the confirmation
    with run_bot(tmp_path / "state.db") as monitor:
        wait_for_confirmation(api)
        assert count_messages(monitor) == {"user1": 1}
    api.update_ids = itertools.count(5)  # after a week without updates, the next id is random
    api.push_message(1, "dos")
    with run_bot(tmp_path / "state.db") as monitor:
        wait_until(lambda: count_messages(monitor) == {"user1": 2})


@pytest.mark.parametrize(
    ("chat_type", "export_type"), [("supergroup", "private_supergroup"), ("group", "private_group")]
)
def test_importing_what_the_bot_has_read_changes_nothing(api, run_bot, tmp_path, chat_type, export_type):
    chat_id, store = GROUP_ID if chat_type == "supergroup" else -7001000, tmp_path / "state.db"
    api.chats[chat_id] = {"id": chat_id, "type": chat_type}
    api.member_statuses[chat_id, BOT_ID] = "member"
    with run_bot(store, telegram_groups=[chat_id]) as monitor:
        monitor.grant_consent("user1")
        sent = [api.push_message(1, text, chat_id) for text in ("uno", "dos")]
        wait_for_confirmation(api)
        expected = list(monitor.export())
        offset = 500 * (chat_type == "group")  # in a basic group, each account has its own message ids
        entries = [
            {"id": item["message_id"] + offset, "date_unixtime": str(item["date"]), "text": item["text"]}
            | {"type": "message", "from": "Persona 1", "from_id": "user1"}
            for item in sent
        ]
        (path := tmp_path / "result.json").write_text(
            json.dumps({"type": export_type, "id": 7001000, "messages": entries})
        )
        result = CliRunner(env={"XDG_DATA_HOME": str(tmp_path)}).invoke(
            main, ["import", str(path), "--store", str(store)]
        )
        assert result.exit_code == 0, result.output
        assert list(monitor.export()) == expected


def test_routine_alerts_leave_the_rate_limit_to_acute_ones(api, run_bot):
    api.max_messages_per_minute, route = 20, Route("telegram")
    with run_bot() as monitor:
        erased = [
            build_entry(route, "alert.opened", {"id": "erased"}, ROUTINE) for _ in range(30)
        ]  # these use no quota
        routine = [build_entry(route, "notice", {"text": "rutina"}, ROUTINE) for _ in range(30)]
        with monitor.store as store:
            store.save_outbox_entries(erased + routine)
        monitor.delivery.wake()
        wait_until(lambda: monitor.backlog().outbox == 30 - 8)
        assert "Alerta urgente" in raise_alert(api).parameters["text"]
    assert (len(api.get_calls(chat_id=MODERATORS_ID)), api.flood_count) == (9, 0)


def test_retry_after_is_obeyed_and_nothing_is_lost(api, run_bot):
    with run_bot() as monitor:
        monitor.grant_consent("user1")
        api.errors["sendMessage"].append(ApiError(429, "Too Many Requests", retry_after=2))
        start_time = time.monotonic()
        api.push_message(1, "secreto")
        wait_until(lambda: monitor.delivery.get_status().state == "failing")
        assert wait_for_call(api, 0).time - start_time >= 2


@pytest.mark.parametrize("announce", [True, False])
def test_groups_and_the_moderators_chat_are_followed_through_migration(api, run_bot, tmp_path, announce):
    api.chats |= {chat_id: {"id": chat_id, "type": "group"} for chat_id in (-1, -2)}
    api.member_statuses |= {(-1, BOT_ID): "member", (-2, BOT_ID): "member", (-2, MODERATOR_ID): "creator"}
    options = {"telegram_groups": [-1], "telegram_moderators": -2}
    with run_bot(tmp_path / "state.db", **options) as monitor:
        api.migrate_chat(-1, GROUP_ID)
        api.migrate_chat(-2, MODERATORS_ID, announce)
        notification = raise_alert(api)
    with run_bot(tmp_path / "state.db", **options) as monitor:
        assert press_button(api, MODERATOR_ID, notification, "Confirmar") == texts.ACTION_RESULTS["confirmed"]
        api.push_message(1, "otro")
        wait_until(lambda: count_messages(monitor) == {"user1": 2})


def test_privacy_mode_and_removal_are_reported_at_start_and_on_change(api, run_bot, caplog):
    api.has_privacy_mode = True
    with run_bot() as monitor:
        wait_for_notice(api, "El modo de privacidad oculta")
        assert monitor.delivery.get_status().problems == ["telegram_privacy_mode"]
        assert f"privacy mode hides the messages of Telegram group {GROUP_ID}" in caplog.text
        api.set_bot_status(GROUP_ID, "administrator")
        wait_for_notice(api, texts.PRIVACY_MODE_OFF)
        api.set_bot_status(GROUP_ID, "kicked")
        wait_for_notice(api, "El bot no está en")
        assert monitor.delivery.get_status().problems == ["telegram_not_in_group"]


def test_a_public_moderators_chat_gets_no_alert(api, run_bot):
    api.chats[MODERATORS_ID]["username"] = "publico"
    with run_bot() as monitor:
        monitor.observe("ana", "secreto")
        wait_until(lambda: monitor.delivery.get_status().problems == ["telegram_moderators_chat_unsafe"])
        wait_until(lambda: "is public" in (monitor.delivery.get_status().destinations[0].error or ""))
    assert not api.get_calls()


@pytest.mark.parametrize("status", [401, 409, 502])
def test_moderators_are_told_when_polling_fails(api, run_bot, monkeypatch, status):
    monkeypatch.setattr(watchdog, "_OUTAGE_SECONDS", 0.1 if status == 502 else 60)
    api.errors["getUpdates"] += [ApiError(status, f"failed: {BOT_TOKEN}")] * 10_000
    with run_bot() as monitor:
        wait_for_notice(api, "no está recibiendo")
        assert monitor.delivery.get_status().problems == ["telegram_not_receiving"]
        monkeypatch.setattr(watchdog, "_CONFLICT_WINDOW_SECONDS", 0)
        api.errors["getUpdates"].clear()
        api.push_message(1, "hola")
        wait_for_notice(api, "vuelve a recibir")


@pytest.mark.parametrize(
    ("poll_age", "message_age", "expected"),
    [(3600, 3600, "leyendo los pendientes."), (90_000, 90_000, "no se han analizado."), (0, 300_000, "del grupo.")],
)
def test_moderators_are_told_of_downtime_and_silence(api, run_bot, tmp_path, poll_age, message_age, expected):
    activity = {"poll_time": time.time() - poll_age, "message_time": time.time() - message_age}
    with closing(open_store(tmp_path / "state.db")) as store, store:
        store.set_value("telegram/activity", json.dumps(activity).encode())
    with run_bot(tmp_path / "state.db"):
        assert wait_for_call(api, 0).parameters["text"].endswith(expected)


def test_one_server_polls_and_another_takes_over(api, run_bot, postgres, monkeypatch):
    monkeypatch.setattr(bot, "RENEWAL_SECONDS", 0.05)
    url = postgres.create_store_url()
    with ExitStack() as first, first.enter_context(run_bot(url)) and run_bot(url) as second:
        raise_alert(api, 1)
        time.sleep(0.3)
        assert api.conflict_count == 0
        first.close()
        raise_alert(api, 2)
        assert count_messages(second) == {"user1": 1, "user2": 1}


def test_the_lease_of_a_silent_holder_expires(store, monkeypatch):
    monkeypatch.setattr(lease, "_EXPIRY_SECONDS", 0.2)
    with closing(open_store(store)) as opened:
        holder, standby = lease.Lease(opened, "lease"), lease.Lease(opened, "lease")
        holder.acquire_or_renew()
        standby.acquire_or_renew()
        assert not standby.is_held
        time.sleep(0.2)
        standby.acquire_or_renew()
        assert standby.is_held
        holder.acquire_or_renew()
        assert not holder.is_held


def test_damaged_values_stop_neither_the_bot_nor_its_alerts(api, run_bot, durable):
    with run_bot(durable):
        raise_alert(api, 1)
    execute_sql(durable, "UPDATE erisk_values SET content = 'x'")
    for key in (f"telegram/lease/{BOT_ID}", f"telegram/migration/{MODERATORS_ID}", "route/webhook"):
        execute_sql(durable, "INSERT INTO erisk_values VALUES (?, 'x', '', NULL)", key)
    with run_bot(durable) as monitor:
        wait_for_notice(api, "recordatorio")
        raise_alert(api, 2)
        wait_for_notice(api, "user2")
        pending = {status.name: status.pending for status in monitor.delivery.get_status().destinations}
        assert (pending["webhook"], count_messages(monitor)) == (1, {"user1": 1, "user2": 1})


def test_a_withdrawal_during_a_backup_does_not_block_later_alerts(api, run_bot, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_SECONDS", 0.5)
    with run_bot(tmp_path / "state.db") as monitor, closing(sqlite3.connect(tmp_path / "state.db")) as reader:
        raise_alert(api, 1)
        reader.executescript("BEGIN; SELECT * FROM erisk_subjects")
        api.push_command(1, "/baja")
        assert "user2" in raise_alert(api, 2).parameters["text"]
        assert count_messages(monitor) == {"user2": 1}

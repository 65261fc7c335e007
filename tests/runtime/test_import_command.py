import json

import pytest
from click.testing import CliRunner

from erisk_edge import Monitor
from erisk_edge.cli import main
from erisk_edge.reading.telegram_messages import format_message_id
from erisk_edge.webhooks import Webhook
from harness import WEBHOOK_SECRET

from .test_chat_exports import build_telegram_export

START = 1788300000
ENTRIES = [
    {"id": 3, "text": "tercero", "date_unixtime": START + 120},
    {"id": 1, "text": "primero", "date_unixtime": START},
    {"id": 2, "text": "de otra", "date_unixtime": START + 60, "from_id": "user8"},
    {"id": 4, "text": "retirada", "date_unixtime": START + 180, "from_id": "user9"},
]


@pytest.fixture
def monitor(always_alerting_bundle, tmp_path):
    with Monitor(always_alerting_bundle, tmp_path / "state.db") as monitor:
        monitor.withdraw("user9")
        yield monitor


@pytest.fixture
def run_import(tmp_path):
    def invoke_import(content, *options):
        text = content if isinstance(content, str) else json.dumps(content)
        return CliRunner().invoke(main, ["import", "-", "--store", str(tmp_path / "state.db"), *options], input=text)

    return invoke_import


def count_messages(monitor):
    return {export.subject: export.assessment.messages_seen for export in monitor.export()}


def test_import_reads_only_consenting_members_and_is_idempotent(monitor, run_import):
    export = build_telegram_export(*ENTRIES)
    assert "--assume-consent" in run_import(export).stderr
    assert count_messages(monitor) == {}

    monitor.grant_consent("user7")
    assert "Messages imported: 2\n" in run_import(export).stdout
    (alert,) = monitor.alerts()
    assert (alert.subject, alert.display_name, alert.url) == ("user7", "Ana Gil", "https://t.me/c/7001000/3")
    assert alert.evidence == []

    exports = list(monitor.export())
    assert "Already in the store: 2\n" in run_import(export).stdout
    assert list(monitor.export()) == exports

    run_import(export, "--assume-consent")
    assert count_messages(monitor) == {"user7": 2, "user8": 1}


@pytest.mark.parametrize(("chat_type", "live_id"), [("private_supergroup", 3), ("private_group", 1)])
def test_import_skips_what_the_bot_has_read(monitor, run_import, chat_type, live_id):
    monitor.grant_consent("user7")
    monitor.observe("user7", "tercero", format_message_id(7001000, live_id), START + 120)
    output = run_import(build_telegram_export(*ENTRIES, chat_type=chat_type)).stdout
    assert "Messages imported: 1\nAlready in the store: 1\n" in output
    assert count_messages(monitor) == {"user7": 2}


def test_longer_whatsapp_export_adds_only_its_new_messages(monitor, run_import):
    content = "20/6/26 20:28 - Ana: hola\n" * 2
    run_import(content, "--assume-consent")
    run_import(f"{content}20/6/26 20:28 - Ana: adiós\n", "--assume-consent")
    assert count_messages(monitor) == {"Ana": 3}


def test_invalid_file_imports_nothing(monitor, run_import):
    result = run_import("user,text,time\nana,hola,1\nana,hola,ayer\n", "--assume-consent")
    assert (result.exit_code, count_messages(monitor)) == (1, {})
    assert "line 3" in result.stderr


def test_import_sends_no_webhook_through_a_running_server(always_alerting_bundle, tmp_path, receiver, run_import):
    with Monitor(
        always_alerting_bundle, tmp_path / "state.db", webhook=Webhook(receiver.url, WEBHOOK_SECRET)
    ) as server:
        assert "Alerts opened: 3" in run_import(build_telegram_export(*ENTRIES), "--assume-consent").stdout
        server.observe("live", "hola")
    (event,) = receiver.get_events().values()  # closing the monitor flushes the outbox
    assert '"live"' in json.dumps(event)

import pytest

from erisk_edge import Message, Monitor
from erisk_edge.results import ImportSummary
from erisk_edge.subject import REMEMBERED_IDS
from erisk_edge.webhooks import Webhook
from harness import WEBHOOK_SECRET

from .conftest import DEPRESSION, approximate_scores, generate_messages, get_scores


def test_an_import_scores_consenting_subjects_and_notifies_nobody(always_alerting_bundle, store, receiver):
    messages = generate_messages(40, subjects=2)
    expected = [item for item in Monitor(always_alerting_bundle).observe_many(messages) if item.subject == "s0"]
    with Monitor(always_alerting_bundle, store, webhook=Webhook(receiver.url, WEBHOOK_SECRET)) as monitor:
        monitor.grant_consent("s0")
        assert monitor.import_messages(iter(messages)) == ImportSummary(len(expected), 0, 40 - len(expected), 1)
        assert (get_scores(monitor.get("s0")), monitor.get("s1")) == (approximate_scores(expected[-1]), None)
        assert monitor.backlog().outbox == 0
    assert receiver.calls == []


def test_a_second_import_changes_nothing_however_long_it_is(model, store):
    count = REMEMBERED_IDS + 100
    messages = [Message("ana", "hola", number, 1e9 + number) for number in range(count)]
    messages += [Message("bea", "hola", time=1e9 + number // 3) for number in range(9)]
    messages += [Message("eva", text) for text in ("sí", "no", "sí")]
    with Monitor(model, store) as monitor:
        assert monitor.import_messages(messages, require_consent=False).applied == len(messages)
        before = list(monitor.export())
        assert monitor.import_messages(messages, require_consent=False) == ImportSummary(duplicates=len(messages))
        assert list(monitor.export()) == before


@pytest.mark.parametrize("has_ids", [True, False])
def test_messages_that_were_read_live_are_not_imported(always_alerting_bundle, has_ids):
    monitor = Monitor(always_alerting_bundle)
    monitor.observe_many(Message("ana", "hola", n, 1e9 + 60 * n, display_name="New") for n in (2, 3))
    before = list(monitor.export())
    messages = [Message("ana", "*hola*", n if has_ids else None, 1e9 + 60 * n, display_name="Old") for n in range(4)]
    assert monitor.import_messages(messages[2:], require_consent=False) == ImportSummary(duplicates=2)
    assert list(monitor.export()) == before
    assert monitor.import_messages(messages, require_consent=False) == ImportSummary(applied=2, duplicates=2)
    [alert] = monitor.alerts()
    assert (alert.position, alert.updated, alert.display_name) == (2, before[0].alerts[0].updated, "New")


def test_older_history_does_not_lower_a_current_risk(shipped_monitor):
    monitor = shipped_monitor.scratch()
    live = monitor.observe_many([Message("ana", DEPRESSION)] * 5)[-1]
    history = [Message("ana", "mañana hay partido", number, 1e9 + number) for number in range(300)]
    monitor.import_messages(history, require_consent=False)
    assert (monitor.get("ana").messages_seen, monitor.get("ana").risks) == (305, live.risks)

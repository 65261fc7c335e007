"""Writes the test fixture for a store format: a small store, which includes its bundle, and its expected results.

Run it once, before the first release of a format. A released format's fixture is never written again.
"""

import tempfile
from pathlib import Path

import click

from erisk_edge import Message, Monitor, to_json
from erisk_edge.service.model_migration import switch_model
from erisk_edge.stores.backup import back_up_store
from erisk_edge.subject import REMEMBERED_IDS
from erisk_edge.webhooks import Webhook
from harness import WEBHOOK_SECRET, run_webhook_receiver

TEXTS = ("hola a todos", "llevo semanas con depresión", "ya no quiero seguir viviendo 😭", "gracias por la ayuda")
NEXT = [
    {"subject": "ana", "text": "no puedo dormir de los nervios"},
    {"subject": "grupo/ñu", "text": "😷 mi madre tiene cáncer de mama #DíaDelAsma"},
    {"subject": "switched", "text": "Suben los casos de gripe en la región"},
    {"subject": "ana", "text": "un mensaje editado", "message_id": "m0"},
    {"subject": "ana", "text": TEXTS[2] + "!", "message_id": "m2"},
    {"subject": "imported", "text": "hola", "message_id": 0},
    {"subject": "withdrawn", "text": "hola"},
]


def build_messages(subject_id: str) -> list[Message]:
    return [
        Message(subject_id, text, f"m{number}", display_name=subject_id.title(), url=f"https://chat.example/{number}")
        for number, text in enumerate(TEXTS * 3)
    ]


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(path_type=Path))
@click.argument("earlier_bundle", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def main(bundle: Path, earlier_bundle: Path, out: Path) -> None:
    out.mkdir()
    with tempfile.TemporaryDirectory() as directory, run_webhook_receiver() as receiver:
        store = Path(directory, "state.db")
        with Monitor(earlier_bundle, store) as monitor:
            monitor.observe_many(build_messages("switched"))
        switch_model(store, bundle)
        receiver.statuses += [503] * 1000  # keeps the outbox full
        with Monitor(bundle, store, keep_evidence=True, webhook=Webhook(receiver.url, WEBHOOK_SECRET)) as monitor:
            monitor.observe_many(build_messages("ana") + build_messages("grupo/ñu"))
            monitor.observe("ana", "un mensaje editado", "m0")
            for alert in next(monitor.export("ana")).alerts:
                monitor.take_alert(alert.id, "eva")
                monitor.review(
                    alert.id, "confirmed", "hablamos con ella", "eva", version=alert.version, request_id="r1"
                )
            monitor.grant_consent("ana", "v1")
            monitor.withdraw("withdrawn")
            history = [Message("imported", "hola", number) for number in range(2 * REMEMBERED_IDS)]
            monitor.import_messages(history, require_consent=False)
        back_up_store(store, out / "state.db")
        with Monitor(bundle, store) as monitor:
            expected = {"exports": list(monitor.export()), "outbox": monitor.backlog().outbox, "next": NEXT}
            expected["next_answers"] = monitor.observe_many(map(Message.from_record, NEXT))
    (out / "expected.json").write_bytes(to_json(expected) + b"\n")


if __name__ == "__main__":
    main()

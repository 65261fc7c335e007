"""`erisk-edge import`"""

from dataclasses import replace
from pathlib import Path

import click

from ..monitor import Monitor
from ..reading import ReadOptions
from ..reading.progress import show_progress
from ..reading.sorting import SortedMessageBuffer
from .options import add_reading_options, chat_file_argument
from .settings import alert_phrases_setting, build_model_setting, keep_evidence_setting, store_setting


@click.command("import")
@chat_file_argument
@store_setting
@build_model_setting("the store's")
@click.option("--assume-consent", is_flag=True, help="Also read members whose consent is recorded elsewhere.")
@keep_evidence_setting
@alert_phrases_setting
@add_reading_options
def import_history(
    file: Path,
    store: str,
    model: Path | None,
    assume_consent: bool,
    keep_evidence: bool,
    alert_phrases: Path | None,
    reading: ReadOptions,
) -> None:
    """Load the chat export FILE into a store, for the members who have opted in.

    FILE is any file that `score` reads. Its alerts appear in the console, and no notification is sent. Messages that
    the store already has change nothing, so run it again after an interruption or after more members opt in. A member
    who has withdrawn is never read. A server may be running.
    """
    with (
        SortedMessageBuffer(file, replace(reading, bot_ids=True)) as buffer,
        Monitor(model, store, keep_evidence=keep_evidence, alert_phrases=alert_phrases or ()) as monitor,
    ):
        items = show_progress(buffer.iter_sorted(), "importing", "message", buffer.message_counts.total())
        summary = monitor.import_messages((item.to_message() for item in items), require_consent=not assume_consent)
    click.echo(f"Messages imported: {summary.applied:,}")
    click.echo(f"Already in the store: {summary.duplicates:,}")
    click.echo(f"Skipped for lack of consent: {summary.skipped:,}")
    click.echo(f"Alerts opened: {summary.alerts:,}" + ". Review them in the console." * bool(summary.alerts))
    if summary.skipped and not (summary.applied or summary.duplicates or assume_consent):
        reading.notify(
            f"no sender in {buffer.origin} has opted in to {monitor.store_name}: "
            "run this again once they have, or give --assume-consent if they agreed elsewhere"
        )

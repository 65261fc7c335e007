"""`erisk-edge score`"""

import sys
from collections import deque
from collections.abc import Iterable
from functools import partial
from itertools import batched
from pathlib import Path

import click

from ..monitor import Monitor
from ..reading import ReadOptions
from ..reading.rows import format_count
from ..reading.sorting import SortedMessageBuffer
from .options import add_reading_options, chat_file_argument, lexicon_option, model_option
from .score_jobs import JobPool
from .score_output import CsvFormatter, JsonFormatter, SummaryCollector, format_summary
from .settings import alert_phrases_setting


def _write_lines(lines: Iterable[bytes]) -> None:
    for batch in batched(lines, 1024, strict=False):
        sys.stdout.buffer.write(b"".join(batch))
    sys.stdout.buffer.flush()  # so that click, not interpreter shutdown, reports EPIPE and ENOSPC


@click.command()
@chat_file_argument
@click.option("--json", "as_json", is_flag=True, help="One assessment a line, in input order.")
@click.option("--csv", "as_csv", is_flag=True, help="One assessment a row, in input order, safe for a spreadsheet.")
@click.option("--semicolons", is_flag=True, help="With --csv: semicolons and decimal commas, for Excel in Spanish.")
@click.option("--mentions/--no-mentions", default=True, help="Whether --json has disease mentions, which are slow.")
@click.option("--jobs", default=1, show_default=True, type=click.IntRange(1, 64), help="Processes that score.")
@alert_phrases_setting
@model_option
@lexicon_option
@add_reading_options
def score(
    file: Path,
    as_json: bool,
    as_csv: bool,
    semicolons: bool,
    mentions: bool,
    jobs: int,
    alert_phrases: Path | None,
    model: Path | None,
    lexicon: tuple[Path, ...],
    reading: ReadOptions,
) -> None:
    """Score a file of messages and print a summary for each subject, the most urgent first. Nothing is stored.

    FILE is a chat exported from Telegram Desktop, WhatsApp or DiscordChatExporter; or JSON Lines, JSON, CSV, TSV or
    xlsx; or - for standard input. A table needs a subject (usuario) and a text (mensaje), and may have a time (fecha)
    and a message_id. Each subject's messages are taken in time order.

    \b
      erisk-edge score result.json
      erisk-edge score "WhatsApp Chat.zip"
      erisk-edge score chat.xlsx --csv > scores.csv
      erisk-edge score chat.csv --encoding cp1252 --column text=opinión
    """
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    if semicolons and not as_csv:
        raise click.UsageError("--semicolons goes with --csv")
    open_monitor = partial(Monitor, model, lexicon=lexicon, alert_phrases=alert_phrases or ())
    with (
        open_monitor() as monitor,
        JobPool(monitor, open_monitor, jobs) as pool,
        SortedMessageBuffer(file, reading) as buffer,
    ):
        if as_json:
            _write_lines(buffer.restore_file_order(pool.score_buffer(buffer, JsonFormatter(mentions))))
        elif as_csv:
            formatter = CsvFormatter(monitor.manifest, buffer, semicolons)
            _write_lines([formatter.format_header()])
            _write_lines(buffer.restore_file_order(pool.score_buffer(buffer, formatter)))
        else:
            deque(pool.score_buffer(buffer, SummaryCollector()), maxlen=0)
            subjects = {subject: totals for job in pool.formatters for subject, totals in job.subjects.items()}
            _write_lines([format_summary(subjects, monitor.manifest, buffer).encode()])
    if count := pool.duplicate_count:
        reading.notify(f"{format_count(count, 'row')} with an earlier row's subject, id and text did not count again")

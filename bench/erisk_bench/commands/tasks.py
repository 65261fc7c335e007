"""Selects the task of `train` and `evaluate`: risks, mentions or voice."""

from contextlib import suppress
from pathlib import Path

import click
from click.core import ParameterSource

from erisk_edge.corpora.socialdisner import is_socialdisner
from erisk_edge.corpora.voice_labels import parse_voice_label
from erisk_edge.errors import InputError
from erisk_edge.reading import ReadOptions, read_rows

task_option = click.option(
    "--task",
    type=click.Choice(["risks", "mentions", "voice"]),
    help="What DATA is labelled with.  [default: mentions or voice for their shared tasks' files, else risks]",
)


def _read_first_row(path: Path | None, fields: list[str]) -> dict[str, object]:
    if path is not None and path.suffix.lower() in (".tsv", ".csv"):
        with suppress(InputError):  # the task's reader reports the error
            return next((row.fields for row in read_rows(path, fields)), {})
    return {}


def detect_task(data: Path | None, gold: Path | None, selected_task: str | None) -> str:
    if selected_task:
        return selected_task
    if (data and is_socialdisner(data)) or _read_first_row(gold, ["begin", "end", "extraction"]):
        return "mentions"
    row = _read_first_row(data, ["label"])
    return "voice" if parse_voice_label(str(row.get("label"))) not in (None, row.get("label")) else "risks"


def reject_unused_options(task: str, *names: str) -> None:
    """Raise UsageError for an explicit option that is not in `names`."""
    context, allowed = click.get_current_context(), {"data", "task", *names, *ReadOptions.__dataclass_fields__}
    for option in context.command.params:
        is_explicit = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if is_explicit and option.name not in allowed:
            raise click.UsageError(f"{option.opts[0]} does not apply to {task}")

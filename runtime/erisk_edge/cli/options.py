"""Options that several commands share."""

import io
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click
import platformdirs

from ..reading.columns import HEADINGS, resolve_field_name
from ..reading.options import Dates, ReadOptions, SubjectCase
from .settings import apply_options
from .shared_help import LEXICON_HELP

DIRECTORY = click.Path(file_okay=False, path_type=Path)


chat_file_argument = click.argument(
    "file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
)
cache_option = click.option(
    "--cache",
    type=DIRECTORY,
    default=lambda: platformdirs.user_cache_path("erisk-edge", appauthor=False),
    help="Where teacher outputs and checkpoints are kept.  [default: the user cache directory]",
)
model_option = click.option(
    "--model", type=click.Path(path_type=Path), metavar="DIRECTORY", help="A model bundle.  [default: the shipped one]"
)
lexicon_option = click.option("--lexicon", multiple=True, type=click.Path(path_type=Path), help=LEXICON_HELP)


def _parse_column_options(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, list[str]] = {}  # a table and its gold file may each need a name
    for value in values:
        field, equals, heading = value.partition("=")
        if not equals or resolve_field_name(field) not in HEADINGS:
            raise click.BadParameter(f"give FIELD=NAME, where FIELD is one of {', '.join(HEADINGS)}")
        columns.setdefault(resolve_field_name(field), []).append(heading.strip())
    return {field: "|".join(headings) for field, headings in columns.items()}


def _parse_encoding_options(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    encodings = {}
    for value in values:
        file, _, encoding = value.rpartition("=")
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise click.BadParameter(f"{encoding!r} is not a text encoding: try cp1252, utf-16 or mac-roman") from None
        encodings[Path(file).name] = encoding
    return encodings


_READING_OPTIONS = {
    "columns": click.option(
        "--column",
        "columns",
        multiple=True,
        callback=_parse_column_options,
        metavar="FIELD=NAME",
        help="The column that holds a field, by heading or number: text=comentario, subject=2. time= reads none.",
    ),
    "encodings": click.option(
        "--encoding",
        "encodings",
        multiple=True,
        callback=_parse_encoding_options,
        metavar="[FILE=]NAME",
        help="Such as cp1252 (Excel's CSV) or utf-16.  [default: UTF-8]",
    ),
    "dates": click.option(
        "--dates", type=click.Choice(get_args(Dates)), help="How to read 03/04/2025 or 45720, if it is ambiguous."
    ),
    "sheets": click.option(
        "--sheet",
        "--chat",
        "sheets",
        multiple=True,
        metavar="NAME",
        help="A sheet, chat or zipped file. May be repeated.",
    ),
    "quotes": click.option(
        "--quotes/--no-quotes", default=None, help="Whether quotation marks in CSV or TSV enclose values."
    ),
    "nested": click.option("--nested/--no-nested", default=True, help="Whether replies inside JSON records are read."),
    "subject_case": click.option(
        "--subject-case", type=click.Choice(get_args(SubjectCase)), help="Ana and ana: two people (keep) or one."
    ),
}


def _print_note(text: str) -> None:
    click.echo(f"Note: {text}", err=True)


def add_reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reading options to `command`, which receives them as the ReadOptions `reading`."""

    @wraps(command)
    def call_with_options(**arguments: Any) -> Any:
        reading = ReadOptions(**{name: arguments.pop(name) for name in _READING_OPTIONS}, notify=_print_note)
        return command(reading=reading, **arguments)

    return apply_options(call_with_options, [*_READING_OPTIONS.values()])

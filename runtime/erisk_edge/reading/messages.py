"""Conversion of rows to messages."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import InputError
from ..messages import MAX_ID_LENGTH, Message
from .ids import SPREADSHEET_ERRORS, SubjectIdNormalizer, normalize_id
from .nested import MESSAGE_FIELDS as MESSAGE_FIELDS
from .nested import flatten_nested_messages
from .options import DEFAULTS, ReadOptions
from .rows import Row, format_count, is_blank, prefix_error_location
from .sources import SourceFile
from .tables import read_rows
from .timestamps import parse_row_times

TEXT = "text|messages"  # a row is a message, or a subject with an array of them


def parse_message_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if is_blank(value):
        return ""  # an empty message still counts as a round
    if type(value) not in (int, float):
        raise InputError(f"text must be a string, not {type(value).__name__}")
    return str(value)


def convert_rows_to_messages(rows: Iterable[Row], origin: str, options: ReadOptions) -> Iterator[tuple[Row, Message]]:
    """Yield each of `rows` with its message, in input order."""
    normalize_subject, message_count, empty_count, first_empty = SubjectIdNormalizer(options), 0, 0, ""
    for row in parse_row_times(flatten_nested_messages(rows, options), options):
        fields = row.fields
        try:
            if type(text := fields["text"]) is not str:
                text = parse_message_text(text)
            if (message_id := fields.get("message_id")) is not None:
                message_id = None if is_blank(message_id) else normalize_id(message_id)
            subject = normalize_subject(fields["subject"], row.is_from_export)
            name, url = fields.get("display_name") or fields.get("name"), fields.get("url")
            name = name[:MAX_ID_LENGTH] if type(name) is str else None
            try:
                message = Message(subject, text, message_id, fields["time"], name, url)
            except InputError:  # a table's `url` may be any link, or blank; other errors are raised again
                message = Message(subject, text, message_id, fields["time"], name)
        except InputError:
            with prefix_error_location(row.location):
                raise
        message_count += 1
        if not text or text.isspace() or text in SPREADSHEET_ERRORS:
            empty_count, first_empty = empty_count + 1, first_empty or row.location
        yield row, message
    if empty_count == message_count:
        raise InputError(f"every message in {origin} is empty: choose another column with --column text=NAME")
    if empty_count:
        options.notify(
            f"{first_empty}: the text is empty or a spreadsheet error ({format_count(empty_count, 'message')} in all)"
        )


def read_row_messages(source: Path | str | SourceFile, options: ReadOptions) -> Iterator[tuple[Row, Message]]:
    file = SourceFile.from_path(source)
    return convert_rows_to_messages(read_rows(file, ["subject", TEXT], MESSAGE_FIELDS, options), file.origin, options)


def read_messages(source: Path | str | SourceFile, options: ReadOptions = DEFAULTS) -> Iterator[Message]:
    """Yield the messages of `source` in file order. "-" selects standard input."""
    return (message for _, message in read_row_messages(source, options))


def read_texts(source: Path | str | SourceFile, options: ReadOptions = DEFAULTS) -> Iterator[str]:
    """Yield the message texts of `source`, which needs no subject column."""
    for row in flatten_nested_messages(read_rows(source, [TEXT], (), options), options):
        with prefix_error_location(row.location):
            text = Message("anyone", parse_message_text(row.fields["text"])).text
        yield text

"""Reads rows from a file, detecting its format from its content."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO

from ..errors import InputError
from .columns import Columns
from .formats.delimited import read_delimited_rows
from .formats.headers import HEADER_SEARCH_ROWS
from .formats.json_records import JsonRowReader
from .formats.json_stream import JsonStream
from .formats.parts import check_single_part, select_named_parts
from .options import DEFAULTS, ReadOptions
from .progress import show_progress
from .rows import Row
from .sources import MAX_LINE_LENGTH, SourceFile

_ZIP_SIGNATURE = b"PK\x03\x04"
_WORKBOOK_SIGNATURES = (_ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")
_WORKBOOK_MEMBERS = frozenset({"[content_types].xml", "xl/workbook.xml", "content.xml"})
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_EXPORT_NAME = re.compile(r"_chat\.txt|result\.json|.*whatsapp.*\.txt")
_JSON = re.compile(r'[\s\ufeff]*(\{\s*("|\}|$)|\[\s*([{\[\]"]|$))')
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|individual)", re.IGNORECASE)


class NoRowsError(InputError):
    """A valid file that has no rows."""


def is_workbook(start: bytes) -> bool:
    return start.startswith(_WORKBOOK_SIGNATURES)


def _check_line_lengths(lines: Iterator[str], origin: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{origin}, line {number}: longer than the limit of {MAX_LINE_LENGTH - 1:,} characters")
        yield line


def _read_text_rows(file: SourceFile, text: IO[str], columns: Columns, options: ReadOptions) -> Iterator[Row]:
    lines: Iterator[str] = iter(partial(text.readline, MAX_LINE_LENGTH), "")
    blank_count, first = next(((index, line) for index, line in enumerate(lines) if line.strip()), (0, ""))
    if not first:
        raise InputError(f"{file.origin} is empty")
    if _MARKUP.match(first):
        raise InputError(
            f"{file.origin} is HTML or XML: export a Telegram chat as JSON, and a Discord chat too; "
            "give train and evaluate the directory that holds an eRisk collection"
        )
    if _JSON.match(first) or file.name.suffix in _JSON_SUFFIXES:
        return JsonRowReader(file.origin, columns, options).read_rows(JsonStream(file, text, first, blank_count + 1))
    from .formats import whatsapp

    lines = _check_line_lengths(chain(repeat("\n", blank_count), [first], lines), file.origin)
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    if whatsapp.is_export(head):
        return whatsapp.WhatsAppReader(file.origin, columns, options).read_rows(chain(head, lines))
    return read_delimited_rows(head, lines, file.origin, columns, options)


def _select_zip_members(archive: zipfile.ZipFile, origin: str, options: ReadOptions) -> list[SourceFile]:
    """Return the chat export among its attachments, or else the only table. `options.sheets` overrides this."""
    members = (SourceFile.from_zip_member(archive, member, origin) for member in archive.infolist())
    files = [file for file in members if file.name.suffix in (".txt", ".csv", ".tsv", *_JSON_SUFFIXES)]
    if not (files := [file for file in files if not file.is_hidden]):
        raise InputError(f"{origin} is a zip archive with no .txt, .csv, .tsv or .json file: extract it")
    if selected := select_named_parts([str(file.path) for file in files], "chat", origin, options):
        return [files[index] for index in selected]
    files = [file for file in files if _EXPORT_NAME.fullmatch(str(file.name))] or files
    check_single_part([str(file.path) for file in files], "chat", origin)
    return files


def _read_file_rows(file: SourceFile, columns: Columns, options: ReadOptions) -> Iterator[Row]:
    with file.open_binary() as stream:
        if not is_workbook(signature := stream.peek(4)):
            with file.decode_stream(stream, options) as text:
                yield from _read_text_rows(file, text, columns, options)
            return
        # An export with media can have gigabytes, so a seekable file is not loaded.
        content = stream if stream.seekable() and not file.is_gzip else io.BytesIO(file.read_all(stream))
        archive = zipfile.ZipFile(content) if signature.startswith(_ZIP_SIGNATURE) else None
        if archive and _WORKBOOK_MEMBERS.isdisjoint(map(str.lower, archive.namelist())):
            for member in _select_zip_members(archive, file.origin, options):
                with member.open_binary() as binary, member.decode_stream(binary, options) as text:
                    yield from _read_text_rows(member, text, columns, options.to_lenient())
            return
        from .formats.workbook import read_workbook_rows

        content.seek(0)
        yield from read_workbook_rows(file.read_all(content), file.origin, columns, options)


def read_rows(
    source: Path | str | SourceFile,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    options: ReadOptions = DEFAULTS,
) -> Iterator[Row]:
    """Yield the rows of `source`. "-" selects standard input.

    `required` and `optional` fields match any of their heading aliases, and `required` identifies the header row.
    Other columns keep their headings, in lowercase with _ for spaces.
    """
    file, columns, is_empty = SourceFile.from_path(source), Columns(required, optional, options), True
    for row in show_progress(_read_file_rows(file, columns, options), "reading", "row"):
        if columns.person_column and not row.is_from_export:
            columns.check_subject_is_person(row)
        is_empty = False
        yield row
    if is_empty:
        raise NoRowsError(f"{file.origin} has no rows")
    columns.check_selected_columns(file.origin)

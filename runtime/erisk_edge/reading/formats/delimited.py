"""CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from ...errors import InputError
from ..columns import Columns, is_discord_header
from ..options import ReadOptions
from ..rows import Row
from .headers import (
    Header,
    build_missing_header_error,
    find_header,
    read_grid_rows,
    report_title_rows,
)

_DELIMITERS = "\t;,|"


def _build_dialect(line: str, delimiter: str, options: ReadOptions) -> dict[str, Any]:
    return {
        "delimiter": delimiter,
        "skipinitialspace": f"{delimiter} " in line,  # otherwise a message keeps its leading spaces
        "quoting": csv.QUOTE_NONE if options.quotes is False else csv.QUOTE_MINIMAL,
    }


def _find_header(head: list[str], prefix: str, columns: Columns, options: ReadOptions) -> tuple[Header, dict[str, Any]]:
    """Return the header and the dialect that parses it. csv.Sniffer fails on title rows and on commas in text."""
    tried: list[tuple[Header, dict[str, Any]]] = []

    def iter_candidates() -> Iterator[Header]:
        for index, line in enumerate(head):
            present = sorted(filter(line.count, _DELIMITERS), key=lambda char: (char != "\t", -line.count(char)))
            for delimiter in present or ",":
                dialect = _build_dialect(line, delimiter, options)
                try:
                    tried.append((Header(index + 1, next(csv.reader(head[index:], **dialect))), dialect))
                except csv.Error:
                    continue
                yield tried[-1][0]

    if (header := find_header(iter_candidates(), columns)) is None:
        raise build_missing_header_error(prefix, [candidate for candidate, _ in tried], columns)
    return header, next((dialect for candidate, dialect in tried if candidate is header), tried[-1][1])


def _resembles_rows(cells: list[str], dialect: dict[str, Any]) -> bool:
    """Return whether the lines of a multiline record look like rows that two literal quotation marks have merged."""
    delimiter = dialect["delimiter"]
    lines = [line for line in re.split(r"[\r\n]+", delimiter.join(cells)) if line]
    if delimiter == "\t" or dialect["skipinitialspace"]:
        counts = [line.count(delimiter) for line in lines]
    else:  # in prose, a space or the end of the line follows a comma
        lines = [line.removesuffix(delimiter) if len(cells) == 2 else line for line in lines]
        counts = [line.count(delimiter) - line.count(f"{delimiter} ") for line in lines]
    first, *others = [count >= len(cells) - 1 > 0 for count in counts] or [False]
    return first and 2 * sum(others) > len(others)


def _iter_records(
    lines: Iterator[str], first: int, dialect: dict[str, Any], prefix: str, is_quoting_ambiguous: bool
) -> Iterator[tuple[int, list[str]]]:
    reader, number = csv.reader(lines, strict=True, **dialect), first
    try:
        for cells in reader:
            next_number = first + reader.line_num
            if is_quoting_ambiguous and next_number > number + 1 and _resembles_rows(cells, dialect):
                raise InputError(
                    f"{prefix} {number}: a quoted value spans the lines to {next_number - 1}, which resemble rows: "
                    "give --no-quotes if they are, or --quotes if they are one message"
                )
            yield number, cells
            number = next_number
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a field of over {csv.field_size_limit():,} characters, or a quotation mark that is never closed"
        else:
            cause = "broken quoting"
        raise InputError(f"{prefix} {number}: {cause}: if quotation marks are plain text, give --no-quotes") from None


def read_delimited_rows(
    head: list[str], lines: Iterator[str], origin: str, columns: Columns, options: ReadOptions
) -> Iterator[Row]:
    """Yield the rows of a table whose header is among the lines `head`, which `lines` follow."""
    prefix = f"{origin}, line"
    header, dialect = _find_header(head, prefix, columns, options)
    start = max(header.number - 1, 0)
    report_title_rows(prefix, header, (line for line in head[:start] if not line.startswith("sep=")), options)
    # DiscordChatExporter escapes every quotation mark; people and many scripts do not.
    is_quoting_ambiguous = options.quotes is None and not is_discord_header(header.cells)
    records = _iter_records(chain(head[start:], lines), start + 1, dialect, prefix, is_quoting_ambiguous)
    return read_grid_rows(prefix, header, islice(records, 1 if header.number else 0, None), columns, options)

"""Header detection and row validation for CSV files and worksheets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...errors import InputError
from ..columns import Columns, is_discord_header
from ..options import ReadOptions
from ..rows import Row, format_count, prefix_error_location
from .discord import DiscordReader

HEADER_SEARCH_ROWS = 50  # the header must be within this many rows of the start
_TOTALS = frozenset(
    spelling
    for word in ("total", "totals", "totales", "total general", "grand total")
    for spelling in (word, word.upper(), word.capitalize(), word.title())
)


class Header(NamedTuple):
    number: int  # of its row; 0 if the table has none
    cells: list[str]


def find_header(candidates: Iterable[Header], columns: Columns) -> Header | None:
    """Return the first candidate with the required fields, preferring two known headings: one may be a title."""
    fallback = None
    for header in candidates:
        if any(map(str.strip, header.cells)) and not columns.find_missing_fields(header.cells):
            known_count = columns.count_known_headings(header.cells)
            if columns.selects_by_number:
                return header if known_count else Header(0, [""] * len(header.cells))
            if known_count > 1 or not columns.find_missing_fields([]):
                return header
            fallback = fallback or header
    return fallback


def build_missing_header_error(prefix: str, candidates: Sequence[Header], columns: Columns) -> InputError:
    non_empty = [header for header in candidates if any(map(str.strip, header.cells))]
    best = max(non_empty, key=lambda header: columns.count_known_headings(header.cells), default=Header(1, []))
    field = columns.find_missing_fields(best.cells)[0]
    return InputError(f"{prefix} {best.number}: {columns.format_missing_column_error(field)}")


def read_grid_rows(
    prefix: str, header: Header, data_rows: Iterable[tuple[int, list[str]]], columns: Columns, options: ReadOptions
) -> Iterator[Row]:
    """Yield a Row for each (row number, cells) pair of `data_rows` that holds a record."""
    rows = _validate_grid_rows(prefix, header, data_rows, columns, options)
    if is_discord_header(header.cells) and "text" in columns.resolve_names(header.cells):
        return DiscordReader(prefix.rpartition(", ")[0], columns, options).filter_table_rows(rows)
    return rows


def _validate_grid_rows(
    prefix: str, header: Header, data_rows: Iterable[tuple[int, list[str]]], columns: Columns, options: ReadOptions
) -> Iterator[Row]:
    """Skip blank rows, repeated headers and totals, and raise InputError for a row of the wrong width."""
    with prefix_error_location(f"{prefix} {header.number or 1}"):
        names = columns.resolve_names(header.cells)
    if not header.number:
        options.notify(f"{prefix} 1: no heading is known, so the table is read as having no header")
    last_index = max((index for index, name in enumerate(names) if name), default=0)
    last_heading, width = header.cells[last_index], None
    # A value in an unnamed column after the text is the remainder of a message with an unquoted delimiter.
    overflow = last_index + 1 if header.number and names[last_index] == "text" and last_index + 1 < len(names) else 0
    skipped: Counter[str] = Counter()
    for number, cells in data_rows:
        if not (cells and (cells[0].strip() or any(map(str.strip, cells)))):
            continue
        if len(cells) != width:
            # Some programs end each row with a delimiter, or only the header.
            if len(cells) != len(names) and (width or len(cells) <= last_index or any(cells[len(names) :])):
                raise InputError(
                    f"{prefix} {number}: {format_count(len(cells), 'field')}, but the header has {len(names)}: "
                    "put quotes around a value that holds a delimiter or a line break, or if quotation marks "
                    "are plain text, give --no-quotes"
                )
            width = width or len(cells)
        if cells[last_index] == last_heading and [cells[0].lstrip("\ufeff"), *cells[1:]] == header.cells:
            skipped["repeats the header"] += 1
        elif cells[0] in _TOTALS and _is_totals_row(names, cells):
            skipped["holds totals"] += 1
        elif overflow and any(map(str.strip, cells[overflow : overflow + 1])):
            raise InputError(
                f"{prefix} {number}: the cell after the text is under no heading: "
                "join it to the text, or give its column a heading"
            )
        else:
            yield Row(prefix, number, dict(zip(names, cells)))  # noqa: B905 (checked above)
    for reason, count in skipped.items():
        options.notify(f"{prefix.rpartition(', ')[0]}: skipped {format_count(count, 'row')} that only {reason}")


def _is_totals_row(names: list[str], cells: list[str]) -> bool:
    """A subject or text may be "Total" too, but a totals row lacks one of those fields and has no letters."""
    fields = dict(zip(names, cells, strict=False))
    is_incomplete = fields.get("subject") == "" or not fields.get("text")
    return is_incomplete and not any(char.isalpha() for cell in cells[1:] for char in cell)


def report_title_rows(prefix: str, header: Header, title_rows: Iterable[str], options: ReadOptions) -> None:
    if count := sum(any(map(str.isalnum, row)) for row in title_rows):
        options.notify(f"{prefix} {header.number}: this is the header; skipped {format_count(count, 'row')} above it")

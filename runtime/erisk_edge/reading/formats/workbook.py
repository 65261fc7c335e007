"""Spreadsheets: xlsx, and also xls and ods."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice, starmap
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum

from ...errors import InputError
from ..columns import Columns
from ..options import ReadOptions
from ..rows import Row
from ..sources import check_expansion, check_size
from .headers import (
    HEADER_SEARCH_ROWS,
    Header,
    build_missing_header_error,
    find_header,
    read_grid_rows,
    report_title_rows,
)
from .parts import check_single_part, select_named_parts
from .workbook_scan import NumberFormats, WorkbookScanner, format_padded_number


def _format_cell(cell: object, number_format: str | None) -> str:
    """Return `cell` as a CSV export would write it."""
    if isinstance(cell, float) and cell.is_integer():
        if number_format and 0 <= cell < 1e15:
            return format_padded_number(int(cell), number_format)
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14E}"  # a spreadsheet keeps 15 digits
    return cell.value if isinstance(cell, CellError) else str(cell)


def _iter_sheet_rows(sheet: CalamineSheet, formats: NumberFormats) -> Iterator[tuple[int, list[str]]]:
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    first_column = sheet.start[1] + 1 if sheet.start else 1  # calamine omits leading empty columns, but not rows
    for row, cells in enumerate(rows, 1):
        columns = enumerate(cells, first_column)
        yield (
            row,
            [cell if type(cell) is str else _format_cell(cell, formats.get((row, column))) for column, cell in columns],
        )


def _load_sheets(
    content: bytes, origin: str, options: ReadOptions
) -> tuple[list[CalamineSheet], dict[str, NumberFormats], bool]:
    """Return the non-empty sheets, their zero-padding formats by name, and whether `options` selected them."""
    try:
        scanner, formats = None, {}
        if content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            check_size(size := sum(member.file_size for member in archive.infolist()), origin)
            check_expansion(size, len(content), origin, "save it as CSV")
            scanner = WorkbookScanner(archive, len(content), origin)
            formats = scanner.scan_ods_sheets()
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            selected = [names[index] for index in select_named_parts(names, "sheet", origin, options)]
            formats |= scanner.scan_xlsx_sheets(selected or names) if scanner else {}
            sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in selected or names]
            return [sheet for sheet in sheets if sheet.start], formats, bool(selected)
    except InputError:
        raise
    except PasswordError:
        raise InputError(f"{origin} has a password: save a copy without one") from None
    except (CalamineError, zipfile.BadZipFile, ExpatError, LookupError, ValueError) as error:
        if str(error).startswith("Cell limit"):
            raise InputError(f"{origin} spans too many cells: delete any stray one far from the table") from None
        raise InputError(f"{origin} is not a workbook, or is damaged: save it again as xlsx or CSV") from None


def read_workbook_rows(content: bytes, origin: str, columns: Columns, options: ReadOptions) -> Iterator[Row]:
    sheets, formats, selected = _load_sheets(content, origin, options)
    prefixes = {sheet.name: f"{origin}, sheet {sheet.name!r}, row" for sheet in sheets}
    rows = {sheet.name: _iter_sheet_rows(sheet, formats.get(sheet.name, {})) for sheet in sheets}
    heads = {name: [*starmap(Header, islice(rows[name], HEADER_SEARCH_ROWS))] for name in rows}
    headers = {name: header for name, head in heads.items() if (header := find_header(head, columns))}
    if (headerless := [name for name in heads if name not in headers]) and (selected or not headers):
        best = max(headerless, key=lambda name: max(columns.count_known_headings(row.cells) for row in heads[name]))
        raise build_missing_header_error(prefixes[best], heads[best], columns)
    if not selected:
        check_single_part(list(headers), "sheet", origin)
    for sheet in sheets:
        if header := headers.get(sheet.name):
            title_rows = ("".join(row.cells) for row in heads[sheet.name] if row.number < header.number)
            report_title_rows(prefixes[sheet.name], header, title_rows, options)
            data_rows = chain(heads[sheet.name][header.number :], rows[sheet.name])
            yield from read_grid_rows(prefixes[sheet.name], header, data_rows, columns, options)
        else:
            options.notify(f"{origin}: skipped the sheet {sheet.name!r}, which lacks the needed columns")

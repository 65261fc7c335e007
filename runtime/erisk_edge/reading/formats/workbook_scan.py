"""Scans a sheet's XML for what calamine does not report: its size in memory, and zero-padded numbers.

calamine allocates the whole rectangle of a sheet and copies a shared string into every cell that uses it, and it
aborts the process if that fails. It also ignores number formats, so an ID displayed as 007 would merge with 7.
"""

import re
import zipfile
from collections.abc import Callable
from functools import cached_property, lru_cache
from xml.parsers import expat

from ...errors import InputError
from ..sources import check_expansion

MAX_EMPTY_CELLS = 5_000_000  # beyond 10 for each filled cell; calamine takes 32 bytes for each
_LITERAL = r'"[^"]*"|\\.|[- ()]'
_PADDED_FORMAT = re.compile(rf"(?:{_LITERAL}|#)*+0(?:{_LITERAL})*+0(?:{_LITERAL}|0)*+")
_FORMAT_TOKEN = re.compile(rf"{_LITERAL}|0")
_CELL_REFERENCE = re.compile(r"([A-Za-z]{1,3})(\d+)")

Attributes = dict[str, str]
NumberFormats = dict[tuple[int, int], str]  # by 1-based row and column


def format_padded_number(number: int, number_format: str) -> str:
    """Return `number` as a format such as 000 or "U-"0000 displays it."""
    tokens = _FORMAT_TOKEN.findall(number_format)
    digits = list(str(number).zfill(tokens.count("0")))
    parts = [digits.pop() if token == "0" else token.strip('"').removeprefix("\\") for token in reversed(tokens)][::-1]
    parts.insert(tokens.index("0"), "".join(digits))
    return "".join(parts)


@lru_cache(2**14)
def _parse_column_letters(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper())))


class WorkbookScanner:
    """Checks the sheets of an xlsx or ods `archive` of `file_size` bytes. Other formats pass unchecked."""

    def __init__(self, archive: zipfile.ZipFile, file_size: int, origin: str) -> None:
        self._archive, self._file_size, self._origin = archive, file_size, origin
        self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        self._text_length = self._filled_count = self._allocated_count = self._last_row = self._last_column = 0

    def _parse_member(
        self,
        path: str,
        on_start: Callable[[str, Attributes], object],
        on_end: Callable[[str, str], object] = lambda tag, text: None,
    ) -> None:
        """Call `on_start` and `on_end` with each tag's local name. `on_end` gets the text since the previous tag."""
        if path not in self._members:
            return
        parser, text_parts = expat.ParserCreate(), list[str]()

        def handle_end(tag: str) -> None:
            on_end(tag.rpartition(":")[2], "".join(text_parts))
            text_parts.clear()

        parser.StartElementHandler = lambda tag, attributes: on_start(tag.rpartition(":")[2], attributes)
        parser.EndElementHandler, parser.CharacterDataHandler, parser.buffer_text = handle_end, text_parts.append, True
        with self._archive.open(self._members[path]) as member:
            parser.ParseFile(member)

    def _find_elements(self, path: str, *tags: str) -> list[tuple[str, Attributes]]:
        elements: list[tuple[str, Attributes]] = []
        self._parse_member(path, lambda tag, attributes: elements.append((tag, attributes)) if tag in tags else None)
        return elements

    def _record_cells(self, last_row: int, last_column: int, count: int, text_length: int) -> None:
        self._filled_count += 1
        self._last_row, self._last_column = max(self._last_row, last_row), max(self._last_column, last_column)
        self._text_length += count * text_length

    def _check_sheet_size(self) -> None:
        self._allocated_count += self._last_row * self._last_column
        if self._allocated_count > MAX_EMPTY_CELLS + 10 * self._filled_count:
            raise InputError(
                f"{self._origin} spans too many cells, up to row {self._last_row:,} and column {self._last_column:,}: "
                "delete any stray cell far from the table, or save it as CSV"
            )
        check_expansion(self._text_length, self._file_size, f"the text of {self._origin}", "save it as CSV")
        self._last_row = self._last_column = 0

    def scan_xlsx_sheets(self, names: list[str]) -> dict[str, NumberFormats]:
        """Return the formats of the zero-padded cells by sheet. Raise InputError if the sheets are too large."""
        relationships = self._find_elements("xl/_rels/workbook.xml.rels", "Relationship")
        targets = {attributes["Id"]: attributes["Target"].lower() for _, attributes in relationships}
        formats = {}
        for _, attributes in self._find_elements("xl/workbook.xml", "sheet"):
            if attributes["name"] in names:
                target = targets[next((value for key, value in attributes.items() if key.endswith(":id")), "")]
                formats[attributes["name"]] = self._scan_xlsx_sheet(f"xl/{target.lstrip('/').removeprefix('xl/')}")
        return formats

    @cached_property
    def _padded_formats(self) -> dict[str, str]:
        """The zero-padding number formats by cell style index."""
        elements = self._find_elements("xl/styles.xml", "numFmt", "cellXfs", "xf")
        tags = [tag for tag, _ in elements] + ["cellXfs"]
        start = tags.index("cellXfs")
        codes = {
            item["numFmtId"]: item["formatCode"].split(";")[0] for tag, item in elements[:start] if tag == "numFmt"
        }
        styles = [codes.get(item.get("numFmtId", ""), "") for tag, item in elements[start:] if tag == "xf"]
        return {str(index): code for index, code in enumerate(styles) if _PADDED_FORMAT.fullmatch(code)}

    @cached_property
    def _shared_string_lengths(self) -> list[int]:
        lengths: list[int] = []

        def add_text(tag: str, text: str) -> None:
            if tag == "t" and lengths:
                lengths[-1] += len(text.encode())

        self._parse_member("xl/sharedstrings.xml", lambda tag, _: lengths.append(0) if tag == "si" else None, add_text)
        return lengths

    def _scan_xlsx_sheet(self, path: str) -> NumberFormats:
        formats: NumberFormats = {}
        padded_formats, string_lengths = self._padded_formats, self._shared_string_lengths
        row, column, cell = 0, 0, Attributes()

        def track_position(tag: str, attributes: Attributes) -> None:
            nonlocal row, column, cell
            if tag == "c":
                cell, match = attributes, _CELL_REFERENCE.fullmatch(attributes.get("r", ""))
                row, column = (int(match[2]), _parse_column_letters(match[1])) if match else (row, column + 1)
            elif tag == "row":
                row, column = int(attributes.get("r", row + 1)), 0

        def record_value(tag: str, text: str) -> None:
            if tag in ("v", "is"):
                self._record_cells(row, column, 1, string_lengths[int(text)] if cell.get("t") == "s" and text else 0)
                if number_format := padded_formats.get(cell.get("s", "0")):
                    formats[row, column] = number_format

        self._parse_member(path, track_position, record_value)
        self._check_sheet_size()
        return formats

    def scan_ods_sheets(self) -> dict[str, NumberFormats]:
        """`scan_xlsx_sheets` for ods. calamine loads all its sheets on opening, so call this first."""
        formats: dict[str, NumberFormats] = {}
        name, cell = "", Attributes()
        row = column = row_repeat = column_repeat = text_length = 0

        def track_position(tag: str, attributes: Attributes) -> None:
            nonlocal name, cell, row, column, row_repeat, column_repeat, text_length
            if tag == "table":
                name, row = attributes.get("table:name", ""), 0
            elif tag == "table-row":
                row_repeat = int(attributes.get("table:number-rows-repeated", 1))
                row, column = row + row_repeat, 0
            elif tag in ("table-cell", "covered-table-cell"):
                cell, column_repeat = attributes, int(attributes.get("table:number-columns-repeated", 1))
                column, text_length = column + column_repeat, 0
            elif tag == "s":
                text_length += int(attributes.get("text:c", 1))

        def record_value(tag: str, text: str) -> None:
            nonlocal text_length
            text_length += len(text)
            if tag == "p" and cell.get("office:value-type") == "float" and re.fullmatch(r"0\d+", text := text.strip()):
                formats.setdefault(name, {})[row, column] = "0" * len(text)
            elif tag in ("table-cell", "covered-table-cell") and "office:value-type" in cell:
                self._record_cells(row, column, row_repeat * column_repeat, text_length)
            elif tag == "table":
                self._check_sheet_size()

        self._parse_member("content.xml", track_position, record_value)
        return formats

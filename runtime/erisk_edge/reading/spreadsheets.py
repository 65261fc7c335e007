"""Escaping against formula injection and type conversion in CSV output."""

import re

# A spreadsheet that assumes another delimiter starts a new cell after that delimiter.
_FORMULA = re.compile(r"""(?:^|(?<=[,;\t\r\n]))(?=(?:"|[^\S\t\r\n])*+[=+\-@＝＋－＠])""")
# Spreadsheets convert 007 to 7, round long IDs, and parse 1-2, 1e5 or "mar 3" as a date or a number.
_SAFE_INTEGER = re.compile(r"0|[1-9]\d{0,10}")
_CONVERTED = re.compile(
    r"[\W\d].*|true|false|verdadero|falso"
    r"|(ene|jan|feb|mar|a[bp]r|may|ju[nl]|ago|aug|sep|oct|nov|d[ei]c)(\w*\d|\w*+\W++\d++)",
    re.IGNORECASE | re.DOTALL,
)


def escape_spreadsheet_cell(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet would evaluate `text` as a formula or convert its type."""
    text = _FORMULA.sub("'", text)
    return f"'{text}" if _CONVERTED.fullmatch(text) and text[0] != "'" and not _SAFE_INTEGER.fullmatch(text) else text

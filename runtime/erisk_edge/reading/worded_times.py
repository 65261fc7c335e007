"""Parsing of dates with Spanish or English month names, and of 12-hour times."""

import re
from datetime import datetime, time
from typing import Any

from dateutil import parser, tz

_MONTHS = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre"
_WEEKDAY = re.compile(
    r"^(lunes|martes|mi[eé]rcoles|jueves|viernes|s[aá]bado|domingo|(lun|mi[eé]|jue|vie|s[aá]b|dom)\b|mar\.?,)"
)
_ZONES = {"WET": 0, "WEST": 3600, "CET": 3600, "CEST": 7200}
_REWRITES = [
    (re.compile(r"\b([ap])\. ?m\b\.?", re.IGNORECASE), r"\1m"),
    (re.compile(r"\bset(iembre)?\b", re.IGNORECASE), "sep"),  # as in Peru and Uruguay
    (re.compile(r"(?:GMT|UTC) ?(?=[+-])"), ""),  # dateutil would flip the sign, as POSIX does
    (re.compile(r"\ba las?\b|\(.*\)$|(?<=:\d\d) ?h(rs?)?\b\.?"), " "),
]


class _BilingualParserInfo(parser.parserinfo):
    JUMP = [*parser.parserinfo.JUMP, "de", "del"]  # noqa: RUF012 (dateutil's own interface)
    MONTHS = [  # noqa: RUF012
        (*english, spanish, spanish[:3])
        for english, spanish in zip(parser.parserinfo.MONTHS, _MONTHS.split(), strict=True)
    ]


_PARSER_INFO = _BilingualParserInfo()
_PARSER = parser.parser(_PARSER_INFO)


def _resolve_zone(name: str | None, offset: int | None) -> Any:
    """Raise ValueError for an ambiguous zone `name`: CST is used in both Chicago and Cuba."""
    if offset is None and name and name not in _ZONES:
        raise ValueError
    offset = _ZONES.get(name or "") if offset is None else offset
    return None if offset is None else tz.tzoffset(None, offset)


def _normalize_text(text: str) -> str:
    if len(text) > 100:
        raise ValueError
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _parse_datetime(text: str, default: datetime) -> datetime:
    try:
        return _PARSER.parse(text, default, tzinfos=_resolve_zone, dayfirst=True)
    except ArithmeticError:
        raise ValueError from None


def parse_worded_date(text: str) -> datetime:
    """Raise ValueError unless `text` has a day, a month name and a year."""
    text = _normalize_text(text)
    if not any(map(_PARSER_INFO.month, re.findall(r"[^\W\d]+", text))):
        raise ValueError
    if weekday := _WEEKDAY.match(text.lower()):
        text = text[weekday.end() :]
    parsed = _parse_datetime(text, datetime(4, 1, 1))
    if parsed.year == 4 or (
        parsed.day == 1 and _parse_datetime(text, datetime(4, 1, 2)) != parsed
    ):  # filled from the default
        raise ValueError
    return parsed


def parse_worded_time(text: str) -> time:
    if not re.search(r"\d:\d\d|\d ?[apAP][mM]", text := _normalize_text(text)):
        raise ValueError
    return _parse_datetime(text, datetime(4, 1, 1)).timetz()

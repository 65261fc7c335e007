"""Parsing of ISO, numeric, Unix and spreadsheet timestamps."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any

from ..errors import InputError
from .options import ReadOptions
from .rows import Row, is_blank, prefix_error_location
from .spool import Spool

_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE]\+?\d\d?)?")
_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d?)(?:[ ,T]+(.*))?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.,+\-\sapmzh]*", re.IGNORECASE)
_NULL_VALUES = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-"})
_SERIAL_DAYS = range(25_569, 73_051)  # 1970 to 2099, as spreadsheet serial days
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_YEAR_5138 = 10**11  # larger numbers are milliseconds or finer


class AmbiguousDateError(Exception):
    """Raised for a date such as 03/04/2025 while the day/month order is unknown."""


class DateParser:
    """Parses numeric dates. The first unambiguous one sets `day_first`, unless `options.dates` has."""

    def __init__(self, options: ReadOptions) -> None:
        self.day_first = {"day-first": True, "month-first": False}.get(options.dates or "")

    def parse_date(self, start: str, center: str, end: str) -> date:
        first, middle, last = int(start), int(center), int(end)
        if len(start) == 4:
            return date(first, middle, last)
        year = last if len(end) == 4 else last + (2000 if last < 70 else 1900)
        if (first > 12) != (middle > 12):
            if self.day_first is None:
                self.day_first = first > 12
            elif self.day_first != (first > 12):
                this, other = ("month", "day") if self.day_first else ("day", "month")
                raise InputError(f"this date has the {this} first, but --dates or another row puts the {other} first")
        elif self.day_first is None and first != middle:
            raise AmbiguousDateError(f"{first:02}/{middle:02}/{year}")
        return date(year, middle, first) if self.day_first else date(year, first, middle)


class _TimestampParser(DateParser):
    """Parses the timestamps of one file, which must share one day/month order and one numeric unit."""

    def __init__(self, options: ReadOptions) -> None:
        super().__init__(options)
        self._uses_serial_days: bool | None = False if options.dates == "seconds" else None
        self._has_selected_column = "time" in options.columns
        self._parse_cached_date = lru_cache(1024)(self.parse_date)

    def parse_fields(self, fields: dict[str, Any]) -> Any:
        value, day = fields.get("time"), fields.get("date")
        if day is not None and not is_blank(day):
            if str(value).strip().lower() in _NULL_VALUES:
                value = day
            elif isinstance(value, str) and _TIME_OF_DAY.fullmatch(value := value.strip()):
                parsed_day = self._parse_value(day)
                return parsed_day and datetime.combine(parsed_day, _parse_time_of_day(value))
            elif not self._has_selected_column:
                raise InputError("two columns hold a date: choose with --column time=NAME")
        return None if value is None else self._parse_value(value)

    def _parse_value(self, value: Any) -> datetime | None:
        if type(value) is not str:
            if type(value) is datetime:
                return value
            if type(value) not in (int, float):
                raise ValueError
            return None if value != value else _parse_unix_timestamp(value)
        if value[4:5] == "-":
            try:
                return datetime.fromisoformat(value)
            except ValueError:
                pass
        value = " ".join(value.split())
        if match := _NUMERIC_DATE.fullmatch(value):
            day = self._parse_cached_date(match[1], match[3], match[4])
            return datetime.combine(day, _parse_time_of_day(match[5]) if match[5] else time.min)
        if _NUMBER.fullmatch(value):
            return self._parse_number(value)
        if value.lower() in _NULL_VALUES:
            return None
        if _TIME_OF_DAY.fullmatch(value):
            raise InputError(
                "a time of day with no date: name the date's column with --column date=NAME, "
                "or keep the file's order with --column time="
            )
        with suppress(ValueError):
            return datetime.fromisoformat(value)
        from .worded_times import parse_worded_date

        return parse_worded_date(value)

    def _parse_number(self, text: str) -> datetime:
        if len(text) in (8, 14) and text.isdecimal() and text.startswith(("19", "20")):
            with suppress(ValueError):
                return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
        number = float(text.replace(",", "."))
        if number < 10**8:
            is_serial = int(number) in _SERIAL_DAYS
            if self._uses_serial_days is None:
                self._uses_serial_days = is_serial
            if self._uses_serial_days:
                if not is_serial:
                    raise InputError(
                        "earlier times were parsed as spreadsheet serial days: if not, give --dates seconds"
                    )
                return _SERIAL_EPOCH + timedelta(seconds=round(number * 86_400))
        return _parse_unix_timestamp(number)


def _parse_unix_timestamp(number: float) -> datetime:
    for _ in range(3):
        if number >= _YEAR_5138:
            number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _parse_time_of_day(text: str) -> time:
    try:
        if ":" not in text[:3]:  # fromisoformat would parse 10.30 as fractional seconds
            raise ValueError
        return time.fromisoformat(text if text[2:3] == ":" else f"0{text}")
    except ValueError:
        from .worded_times import parse_worded_time

        return parse_worded_time(text)


def _set_time(row: Row, parser: _TimestampParser) -> None:
    try:
        row.fields["time"] = parser.parse_fields(row.fields)
    except InputError:
        with prefix_error_location(row.location):
            raise
    except ValueError, OverflowError, OSError:
        raise InputError(
            f"{row.location}: time must be a date, such as 2026-03-01 21:40 or 31/01/2026, or Unix time: "
            "correct it, choose another column with --column time=NAME, or keep the file's order with --column time="
        ) from None


def _resolve_date_order(first: Row, date_text: str, rest: Iterator[Row], parser: _TimestampParser) -> Iterator[Row]:
    """Buffer rows until an unambiguous date, such as 14/03/2025, determines the day/month order."""
    with Spool[tuple[str, int, dict[str, Any], bool]]() as buffer:
        for row in chain([first], rest):
            size = 400 + len(str(row.fields.get("text")))
            buffer.add((row.location_prefix, row.number, dict(row.fields), row.is_from_export), size)
            try:
                _set_time(row, parser)
            except AmbiguousDateError:
                continue
            if parser.day_first is not None:
                break
        else:
            raise InputError(
                f"{first.location}: {date_text} may have the day or the month first, and no other date is unambiguous: "
                "give --dates day-first or --dates month-first"
            )
        for parts in buffer:
            _set_time(row := Row(*parts), parser)
            yield row


def parse_row_times(rows: Iterable[Row], options: ReadOptions) -> Iterator[Row]:
    """Yield `rows` with the field `time` set to a datetime or None."""
    parser, remaining = _TimestampParser(options), iter(rows)
    for row in remaining:
        try:
            _set_time(row, parser)
        except AmbiguousDateError as error:
            yield from _resolve_date_order(row, str(error), remaining, parser)
        else:
            yield row

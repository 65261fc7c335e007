"""WhatsApp's text export, from Android or iOS. It has no specification, IDs or time zone."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import lru_cache
from itertools import chain, pairwise

from ...errors import InputError
from ...messages import MAX_TEXT_LENGTH
from ..rows import Row
from ..spool import Spool
from ..timestamps import AmbiguousDateError, DateParser
from .chat_export import SERVICE, ChatExportReader
from .whatsapp_text import extract_own_text, normalize_sender

_START = r"[\ufeff\u200e\u200f ]*"
_DATE = r"\d{1,4}[/.-]\d\d?[/.-]\d{1,4}"
_TIME = r"\d\d?[:.]\d\d(?:[:.]\d\d)?(?:\s?[aApP]\.?\s?[mM]\.?|\sde(?:l|\sla)\s\w+)?"
_ANDROID_HEADER = re.compile(rf"{_START}({_DATE}),?\s({_TIME})\s[-–]\s")
_IOS_HEADER = re.compile(rf"{_START}\[({_DATE}),?\s({_TIME})\]\s")
# Any header, also those of messages that were copied on a phone or on the web, which may lack the year.
_PASTED_HEADER = re.compile(
    rf"{_START}(?:\[(?:{_TIME},\s{_DATE}|\d\d?/\d\d?(?:/\d{{2,4}})?,?\s{_TIME})\]|{_DATE},?\s{_TIME}\s[-–])\s(.+?): "
)
_SENDER = re.compile(r"(.+?):\s")
_TIME_PARTS = re.compile(r"(\d+).(\d\d)(?:\W(\d\d))?\s?(.*)")
_DATE_SEPARATOR = re.compile(r"[/.-]")
_UNPADDED_DATE = re.compile(r"[1-9]\d?/[1-9]\d?/\d+")
_ENGLISH_NOTICE = re.compile(r"end-to-end encrypted|omitted>?$|created group|This message was")

_Entry = tuple[int, str, str, str]  # line number, date, time of day, and the lines after the header


def is_export(head: Sequence[str]) -> bool:
    """Return whether `head` has a message header before any line that could be the header of a table."""
    for line in head:
        if _ANDROID_HEADER.match(line) or _IOS_HEADER.match(line):
            return True
        if any(delimiter in line for delimiter in ",;\t|"):
            break
    return False


@lru_cache(2**12)
def _parse_time_of_day(text: str) -> time:
    hour_text, minute, second, period = _TIME_PARTS.findall(text.lower())[0]
    hour = int(hour_text)
    if period and hour <= 12:
        is_afternoon = period[0] == "p" or period.endswith(("tarde", "mediodía"))
        hour = hour % 12 + (12 if is_afternoon or (period.endswith("noche") and 5 < hour < 12) else 0)
    return time(hour, int(minute), int(second or 0), 0, UTC)


def _build_date_key(date_text: str, day_first: bool) -> tuple[int, ...]:
    first, middle, last = map(int, _DATE_SEPARATOR.split(date_text))
    return (first, middle, last) if first > 31 else (last, middle, first) if day_first else (last, first, middle)


def _infer_day_first(dates: Sequence[str], is_english: bool) -> bool:
    """Return the order with fewer steps back in time. On a tie, only unpadded English dates are American."""
    day_first_steps, month_first_steps = (
        sum(later < earlier for earlier, later in pairwise(_build_date_key(text, day_first) for text in dates))
        for day_first in (True, False)
    )
    if day_first_steps != month_first_steps:
        return day_first_steps < month_first_steps
    return not (is_english and all(map(_UNPADDED_DATE.fullmatch, dates)))


class WhatsAppReader(ChatExportReader):
    def read_rows(self, lines: Iterable[str]) -> Iterator[Row]:
        prefix, dates = f"{self._origin}, line", DateParser(self._options)
        parse_date = lru_cache(2**10)(lambda text: dates.parse_date(*_DATE_SEPARATOR.split(text)))
        get_subject = lru_cache(2**12)(normalize_sender)
        entries = self._iter_entries(lines, dates)
        for number, date_text, time_text, body in self._resolve_date_order(entries, dates):
            body = unicodedata.normalize("NFC", body)
            if not ((match := _SENDER.match(body)) and (subject := get_subject(match[1]))):
                self._count_skipped(SERVICE)
                continue
            text = body[match.end() :].rstrip()
            if "\n" in text or text.startswith("["):
                text = self._remove_pasted_lines(text, subject)
                if not text:
                    continue
            text, skipped_kind = extract_own_text(text)
            if skipped_kind:
                self._count_skipped(skipped_kind)
                continue
            try:
                sent = datetime.combine(parse_date(date_text), _parse_time_of_day(time_text))
            except ValueError as error:
                cause = error if isinstance(error, InputError) else f"{date_text} {time_text} is not a valid time"
                raise InputError(f"{prefix} {number}: {cause}") from None
            yield self._build_row(prefix, number, {"subject": subject, "text": text, "time": sent})
        self.report_skipped()

    def _iter_entries(self, lines: Iterable[str], dates: DateParser) -> Iterator[_Entry]:
        """Join each header line with the lines that continue it."""
        numbered_lines = enumerate(lines, 1)
        for number, line in numbered_lines:  # noqa: B007 (is_export has found a header)
            if match := _ANDROID_HEADER.match(line) or _IOS_HEADER.match(line):
                break
            if line.strip():
                self._count_skipped("line", "above the first message")
        assert match
        match_header, is_ios = match.re.match, match.re is _IOS_HEADER
        start, header, parts, length = number, match, [line[match.end() :].rstrip("\r\n")], 0
        has_crlf, previous_line = is_ios and line.endswith("\r\n"), line
        for number, line in numbered_lines:
            # iOS ends a message with CRLF and a line in it with LF, so an older header after LF was pasted.
            if (match := match_header(line)) and not (
                has_crlf and previous_line[-2:] != "\r\n" and _is_earlier(match, header, dates)
            ):
                yield start, header[1], header[2], "\n".join(parts)
                start, header, parts, length = number, match, [line[match.end() :].rstrip("\r\n")], 0
            elif (length := length + len(line)) > 2 * MAX_TEXT_LENGTH:
                raise InputError(f"{self._origin}, line {start}: text exceeds the limit of {MAX_TEXT_LENGTH:,}")
            else:
                parts.append(line.rstrip("\r\n"))
            previous_line = line
        yield start, header[1], header[2], "\n".join(parts)

    def _resolve_date_order(self, entries: Iterator[_Entry], dates: DateParser) -> Iterator[_Entry]:
        """Yield `entries` once `dates.day_first` is known from an option, an unambiguous date or inference."""
        date_texts, is_english, ambiguous_date = [""], False, ""
        with Spool[_Entry]() as buffer:
            while dates.day_first is None and (entry := next(entries, None)):
                _, date_text, time_text, body = entry
                buffer.add(entry, 300 + len(body))
                is_english = is_english or time_text.endswith(("AM", "PM")) or bool(_ENGLISH_NOTICE.search(body))
                if date_text != date_texts[-1]:
                    date_texts.append(date_text)
                    with suppress(ValueError):  # read_rows reports an invalid date
                        try:
                            dates.parse_date(*_DATE_SEPARATOR.split(date_text))
                        except AmbiguousDateError:
                            ambiguous_date = date_text
            if dates.day_first is None and ambiguous_date:
                dates.day_first = _infer_day_first(date_texts[1:], is_english)
                assumed, other = ("day", "month") if dates.day_first else ("month", "day")
                self._options.notify(
                    f"{self._origin}: dates such as {ambiguous_date} are read with the {assumed} first: "
                    f"if that is wrong, give --dates {other}-first"
                )
            yield from chain(buffer, entries)

    def _remove_pasted_lines(self, text: str, subject: str) -> str:
        """Return `text` without the messages of other senders that `subject` pasted into it."""
        own_lines = []
        for line in map(str.rstrip, text.split("\n")):
            if not (match := _PASTED_HEADER.match(line)):
                own_lines.append(line)
            elif normalize_sender(match[1]) == subject:
                own_lines.append(line[match.end() :])
            else:
                self._count_skipped("pasted message", "by someone else")
        return "\n".join(own_lines)


def _is_earlier(header: re.Match[str], other: re.Match[str], dates: DateParser) -> bool:
    day_first = dates.day_first is not False
    with suppress(ValueError):
        first, second = (
            (_build_date_key(match[1], day_first), _parse_time_of_day(match[2])) for match in (header, other)
        )
        return first < second
    return False

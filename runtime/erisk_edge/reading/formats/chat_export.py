"""What the readers of Telegram, WhatsApp and Discord exports share."""

from collections import Counter
from typing import Any

from ..columns import Columns
from ..options import ReadOptions
from ..rows import Row, format_count

SERVICE = "service message"
MEDIA_ONLY = "media-only message"
FORWARDED = "forwarded message"


class ChatExportReader:
    """Builds the rows of an export, and counts the entries that are not a person's own text."""

    def __init__(self, origin: str, columns: Columns, options: ReadOptions) -> None:
        self._origin, self._columns, self._options = origin, columns, options
        self._skipped: Counter[tuple[str, str]] = Counter()

    def _build_row(self, prefix: str, number: int, fields: dict[str, Any]) -> Row:
        row = self._columns.build_row(prefix, number, fields)
        row.is_from_export = True
        return row

    def _count_skipped(self, noun: str, reason: str = "") -> None:
        self._skipped[noun, reason] += 1

    def report_skipped(self) -> None:
        counts = [f"{format_count(count, noun)} {reason}".rstrip() for (noun, reason), count in self._skipped.items()]
        if counts:
            listing = " and ".join(filter(None, [", ".join(counts[:-1]), counts[-1]]))
            self._options.notify(f"{self._origin}: skipped {listing}")

"""DiscordChatExporter's JSON and CSV exports."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from ...errors import InputError
from ..columns import normalize_column_name
from ..rows import Row, is_blank
from .chat_export import FORWARDED, MEDIA_ONLY, SERVICE, ChatExportReader

# CSV has no type column, so service messages are recognized by the text that the exporter generates for them.
_SERVICE_TEXT = re.compile(
    r"(Joined the server|Pinned a message|Started a thread|Left the group|Changed the channel (icon|name)"
    r"|(Added|Removed) (a recipient|.+ (to|from) the group)|Started a call( that lasted .+)?)\."
    r"|Changed the channel name: .+"
)


def is_channel(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("guild"), dict) and isinstance(fields.get("channel"), dict)


@lru_cache(64)
def _is_user_message_type(kind: str) -> bool:
    return normalize_column_name(kind) in ("default", "reply")


class DiscordReader(ChatExportReader):
    def convert_entry(self, export: dict[str, Any], prefix: str, number: int, entry: dict[str, Any]) -> Row | None:
        """Return the row of one of `export`'s messages, or None if it is skipped."""
        author, text, message_id = entry.get("author"), entry.get("content"), entry.get("id")
        if not _is_user_message_type(str(entry.get("type", "Default"))):
            self._count_skipped(SERVICE)
        elif type(author) is not dict:
            raise InputError(f"{prefix} {number}: the field 'author' must be a JSON object")
        elif author.get("isBot"):
            self._count_skipped("message", "from a bot")
        elif not text:
            self._count_skipped(FORWARDED if entry.get("forwardedMessage") else MEDIA_ONLY)
        else:
            guild_id, channel_id = export["guild"].get("id"), export["channel"].get("id")
            server = "@me" if guild_id == "0" else guild_id
            fields = {
                "subject": author.get("id"),
                "name": author.get("nickname") or author.get("name"),
                "text": text,
                "message_id": message_id,
                "time": entry.get("timestamp"),
                "url": f"https://discord.com/channels/{server}/{channel_id}/{message_id}",
            }
            return self._build_row(prefix, number, fields)
        return None

    def filter_table_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows of a CSV export that hold a member's text."""
        for row in rows:
            if is_blank(text := row.fields["text"]):
                self._count_skipped(MEDIA_ONLY)
            elif _SERVICE_TEXT.fullmatch(text):
                self._count_skipped(SERVICE)
            else:
                row.fields["name"], row.is_from_export = row.fields.get("author"), True
                yield row
        self.report_skipped()

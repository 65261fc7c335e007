"""Telegram Desktop's JSON export, of one chat or of a whole account."""

from collections import Counter
from typing import Any

from ..options import ReadOptions
from ..rows import Row
from ..telegram_messages import build_message_url, extract_rich_text, format_message_id, is_self_forward
from .chat_export import FORWARDED, MEDIA_ONLY, ChatExportReader
from .parts import check_single_part, select_named_parts

_CHAT_TYPES = ("_chat", "_group", "_supergroup", "_channel", "saved_messages")


def is_chat(fields: dict[str, Any]) -> bool:
    return str(fields.get("type")).endswith(_CHAT_TYPES) and "id" in fields


def is_entry(record: Any) -> bool:
    if type(record) is not dict or record.get("type") not in ("message", "service", "unsupported"):
        return False
    return "from_id" in record or "actor_id" in record or "date_unixtime" in record or record["type"] == "unsupported"


def select_account_chats(export: dict[str, Any], origin: str, options: ReadOptions) -> list[dict[str, Any]]:
    """Return the selected chats of an account's export, or [] if `export` is not one."""
    lists = [part.get("list") for key in ("chats", "left_chats") if isinstance(part := export.get(key), dict)]
    chats = [chat for chat_list in lists if isinstance(chat_list, list) for chat in chat_list if isinstance(chat, dict)]
    if not (chats := [chat for chat in chats if isinstance(chat.get("messages"), list) and chat["messages"]]):
        return []
    names = [str(chat.get("name") or chat.get("id")) for chat in chats]
    counts = Counter(names)
    names = [f"{name} {chat.get('id')}" if counts[name] > 1 else name for name, chat in zip(names, chats, strict=True)]
    if selected := select_named_parts(names, "chat", origin, options):
        return [chats[index] for index in selected]
    check_single_part(names, "chat", origin)  # an account's export holds private chats too
    return chats


class TelegramReader(ChatExportReader):
    def convert_entry(
        self, chat: dict[str, Any], prefix: str, number: int, entry: dict[str, Any], qualify_id: bool = False
    ) -> Row | None:
        """Return the row of `entry`, or None if it is skipped. `chat` is {} if the file has only the entries."""
        if (kind := entry.get("type")) in ("service", "unsupported"):
            self._count_skipped(f"{kind} message")
        elif text := self._extract_own_text(entry):
            chat_id, message_id, url = chat.get("id", 0), entry.get("id"), None
            # Only a supergroup has the same IDs for every account. Its messages from before an upgrade are negative.
            if str(chat.get("type")).endswith("_supergroup") and type(message_id) is int and message_id > 0:
                url = build_message_url(chat_id, message_id)
            if self._options.bot_ids and not url:
                message_id = None
            elif message_id is not None and (qualify_id or self._options.bot_ids):
                message_id = format_message_id(chat_id, message_id)
            fields = {
                "subject": entry.get("from_id") or entry["from"],  # names repeat, and deleted accounts have none
                "name": entry.get("from"),
                "text": text,
                "message_id": message_id,
                "time": entry.get("date_unixtime") or entry.get("date"),  # `date` is the exporter's local time
                "url": url,
            }
            return self._build_row(prefix, number, fields)
        return None

    def _extract_own_text(self, entry: dict[str, Any]) -> str:
        """Return the sender's own text, or count the reason and return "" if there is none."""
        sender_id, name = entry.get("from_id"), entry.get("from")
        content = entry.get("rich_message") or entry.get("text")
        if not (sender_id or name):
            self._count_skipped("message", "with no sender")
        elif str(sender_id).startswith(("channel", "chat")):
            self._count_skipped("message", "whose sender is a chat (an anonymous admin or a channel)")
        elif ("forwarded_from" in entry or "forwarded_from_id" in entry) and not is_self_forward(
            sender_id, name, entry.get("forwarded_from_id"), entry.get("forwarded_from")
        ):
            self._count_skipped(FORWARDED, "by someone else")
        elif not content:
            self._count_skipped(MEDIA_ONLY)
        elif text := extract_rich_text(content) if isinstance(content, list | dict) else str(content).strip():
            return text
        else:
            self._count_skipped("message", "with no text outside quotations")
        return ""

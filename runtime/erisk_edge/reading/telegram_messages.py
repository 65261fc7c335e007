"""The sender's own text, IDs and link of a Telegram message. The bot and the export reader must agree on these."""

from collections.abc import Iterable
from typing import Any

_SUPERGROUP_ID_OFFSET = 10**12  # the Bot API writes supergroup and channel IDs as -(10**12 + ID)
_INLINE_KEYS = ("text", "alternative_text")
_RICH_TEXT_KEYS = ("title", "summary", *_INLINE_KEYS, "items", "blocks", "caption", "rows", "cells")  # in text order


def format_subject_id(user_id: int) -> str:
    return f"user{user_id}"


def to_bare_chat_id(bot_api_chat_id: int) -> int:
    """Return the chat ID as exports and links write it."""
    return (
        -bot_api_chat_id - _SUPERGROUP_ID_OFFSET if bot_api_chat_id < -_SUPERGROUP_ID_OFFSET else abs(bot_api_chat_id)
    )


def format_message_id(bare_chat_id: int, message_id: int) -> str:
    """Qualify `message_id`, which is unique only within its chat."""
    return f"{bare_chat_id}/{message_id}"


def build_message_url(bare_chat_id: int, message_id: int) -> str:
    """Return the link to a message of a supergroup. Basic groups and private chats have no links."""
    return f"https://t.me/c/{bare_chat_id}/{message_id}"


def is_quotation(node: dict[str, Any]) -> bool:
    return "quot" in str(node.get("type"))  # blockquote, expandable_blockquote, pullquote


def is_self_forward(sender_id: object, sender_name: object, origin_id: object, origin_name: object) -> bool:
    """Return whether the sender wrote the forwarded message. A hidden account has a name but no `origin_id`."""
    return origin_id == sender_id if origin_id else bool(origin_name) and origin_name == sender_name


def _join_segments(segments: Iterable[str]) -> str:
    return "\n".join(filter(None, map(str.strip, segments)))


def extract_rich_text(root: object) -> str:
    """Return the text outside quotations of a rich message, or of an export's list of text parts."""
    segments: list[list[str]] = [[]]
    stack: list[tuple[object, bool]] = [(root, False)]  # a node, and whether it is a block; None ends a segment
    while stack:
        node, is_block = stack.pop()
        if is_block:
            segments.append([])
            stack.append((None, False))
        if isinstance(node, str):
            segments[-1].append(node)
        elif isinstance(node, list):
            stack += [(child, is_block) for child in reversed(node)]
        elif isinstance(node, dict) and not is_quotation(node):
            stack += [(node[key], key not in _INLINE_KEYS) for key in reversed(_RICH_TEXT_KEYS) if key in node]
        else:
            segments.append([])
    return _join_segments(map("".join, segments))


def extract_bot_api_text(message: dict[str, Any]) -> str:
    """Return the sender's own text in the Bot API JSON `message`: "" for media, quotations and others' forwards."""
    if origin := message.get("forward_origin"):
        sender = message.get("from", {})
        name = f"{sender.get('first_name', '')} {sender.get('last_name', '')}".strip()
        origin_id = origin.get("sender_user", {}).get("id")
        if not is_self_forward(sender.get("id"), name, origin_id, origin.get("sender_user_name")):
            return ""
    if rich_message := message.get("rich_message"):
        return extract_rich_text(rich_message)
    utf16 = (message.get("text") or message.get("caption") or "").encode("utf-16-le", "surrogatepass")
    entities = message.get("entities") or message.get("caption_entities") or ()
    segments, start = [], 0
    for offset, length in sorted((entity["offset"], entity["length"]) for entity in filter(is_quotation, entities)):
        segments.append(utf16[start : 2 * offset])  # offsets count UTF-16 code units
        start = max(start, 2 * (offset + length))
    return _join_segments(segment.decode("utf-16-le", "surrogatepass") for segment in (*segments, utf16[start:]))

"""Chat ids across migration, and chat membership."""

from typing import Any

from ..logs import log
from ..stores import Store
from ..stores.records import decode_value
from .api import BotApi, BotApiError, Json

_MIGRATION_KEY_PREFIX = "telegram/migration/"


def resolve_chat_id(store: Store, chat_id: int) -> int:
    """Return the id of the supergroup that replaced `chat_id`, or else `chat_id`."""
    with store.begin_read_transaction():
        return decode_value(store.get_value(f"{_MIGRATION_KEY_PREFIX}{chat_id}", lock=False), int) or chat_id


def record_migration(store: Store, old_chat_id: int, new_chat_id: int) -> None:
    if resolve_chat_id(store, old_chat_id) != new_chat_id:
        with store:
            store.set_value(f"{_MIGRATION_KEY_PREFIX}{old_chat_id}", str(new_chat_id).encode())
        log.warning(
            "Telegram chat %d has become the supergroup %d, which is used from now on", old_chat_id, new_chat_id
        )


def call_chat_method(api: BotApi, store: Store, name: str, chat_id: int, **parameters: Any) -> Any:
    """Call the method `name` on a configured chat, following its migration."""
    try:
        return api.call_method(name, chat_id=resolve_chat_id(store, chat_id), **parameters)
    except BotApiError as error:
        if error.new_chat_id is None:
            raise
        record_migration(store, chat_id, error.new_chat_id)
        return api.call_method(name, chat_id=error.new_chat_id, **parameters)


def is_current_member(chat_member: Json) -> bool:
    status = chat_member["status"]
    return status in ("creator", "administrator", "member") or (status == "restricted" and chat_member["is_member"])


def can_read_messages(bot_user: Json, bot_member: Json) -> bool:
    """Return False if privacy mode hides a group's messages. The arguments are from getMe and getChatMember."""
    return bool(bot_user.get("can_read_all_group_messages")) or bot_member["status"] == "administrator"


def is_public_chat(chat: Json) -> bool:
    """A group or channel with a username can be read by anybody. So can the discussion group of a channel."""
    return chat["type"] != "private" and bool(chat.get("username") or chat.get("linked_chat_id"))


def format_full_name(user: Json) -> str:
    return " ".join(filter(None, (user.get("first_name"), user.get("last_name"))))

"""Applies a batch of updates to the monitor, so that applying it again after a crash changes nothing."""

from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from ..errors import StoreError
from ..logs import log_failure
from ..messages import Message
from ..monitor import Monitor
from ..reading import telegram_messages
from ..stores.records import decode_value
from .api import Json
from .chats import format_full_name, record_migration, resolve_chat_id
from .members import MemberDialogue
from .moderators import AlertButtonHandler

ALLOWED_UPDATES = ["message", "edited_message", "callback_query", "my_chat_member"]
_TELEGRAM_SERVICE_ID = 777000
_CHECKPOINT_KEY = "telegram/checkpoint"


def _is_from_person(message: Json) -> bool:
    """With `sender_chat`, `from` is a placeholder that anonymous admins and channels share."""
    sender = message.get("from")
    return bool(
        sender and "sender_chat" not in message and not sender.get("is_bot") and sender["id"] != _TELEGRAM_SERVICE_ID
    )


def _convert_message(message: Json, update_id: int) -> Message | None:
    if not (text := telegram_messages.extract_bot_api_text(message)):
        return None
    chat_id, message_id, url = telegram_messages.to_bare_chat_id(message["chat"]["id"]), message["message_id"], None
    if message_id and message["chat"]["type"] == "supergroup":
        url = telegram_messages.build_message_url(chat_id, message_id)
        url += f"?thread={message['message_thread_id']}" if message.get("is_topic_message") else ""
    return Message(
        telegram_messages.format_subject_id(message["from"]["id"]),
        text,
        telegram_messages.format_message_id(chat_id, message_id or -update_id),  # an id of 0 is not unique
        message.get("date"),
        format_full_name(message["from"]),
        url,
    )


class UpdateHandler:
    """`on_chat_change` is called when the bot's membership changes or a chat migrates."""

    def __init__(
        self,
        monitor: Monitor,
        group_ids: Sequence[int],
        dialogue: MemberDialogue,
        buttons: AlertButtonHandler,
        on_chat_change: Callable[[], None],
    ) -> None:
        self._monitor, self._store, self._group_ids = monitor, monitor.store, group_ids
        self._dialogue, self._buttons, self._on_chat_change = dialogue, buttons, on_chat_change
        self._has_group_message = False

    def apply_updates(self, updates: Sequence[Json]) -> bool:
        """Commit `updates` in order. Return whether any was a message in one of the groups.

        Messages are idempotent by their ids, but their order relative to a consent or a withdrawal matters. So the
        range of applied update ids is stored around each command. A range, unlike an offset, stays valid when
        Telegram restarts its ids at a random value.
        """
        with self._store.begin_read_transaction():
            checkpoint = self._store.get_value(_CHECKPOINT_KEY, lock=False)
        first_id, last_id = decode_value(checkpoint, tuple[int, int]) or (0, -1)
        self._has_group_message = False
        messages: list[Message] = []
        for update in updates:
            if first_id <= (update_id := update["update_id"]) <= last_id:
                continue
            action = self._call_guarded(partial(self._parse_update, update))
            if isinstance(action, Message):
                messages.append(action)
            elif action:
                self._observe_messages(messages)
                self._save_checkpoint(updates[0]["update_id"], update_id - 1)
                self._call_guarded(action)
                self._save_checkpoint(updates[0]["update_id"], update_id)
        self._observe_messages(messages)
        return self._has_group_message

    def _call_guarded[T](self, function: Callable[[], T]) -> T | None:
        """A malformed update must not block later ones. After a StoreError, the whole batch is retried."""
        try:
            return function()
        except StoreError:
            raise
        except Exception as error:
            log_failure("skipped a Telegram update", error)
            return None

    def _observe_messages(self, messages: list[Message]) -> None:
        if messages:
            self._monitor.observe_many(messages, require_consent=True)
            messages.clear()

    def _save_checkpoint(self, first_id: int, last_id: int) -> None:
        with self._store as store:
            store.set_value(_CHECKPOINT_KEY, msgspec.json.encode([first_id, last_id]))

    def _is_monitored_group(self, chat_id: int) -> bool:
        return chat_id in self._group_ids or any(
            resolve_chat_id(self._store, other) == chat_id for other in self._group_ids
        )

    def _parse_update(self, update: Json) -> Message | Callable[[], None] | None:
        """Return a message to score, an action to run, or None to ignore `update`."""
        if query := update.get("callback_query"):
            handler = self._dialogue if query.get("data", "").startswith("consent:") else self._buttons
            return partial(handler.handle_press, query)
        if "my_chat_member" in update:
            self._on_chat_change()
        if not (message := update.get("message") or update.get("edited_message")):
            return None
        chat_id, is_new = message["chat"]["id"], "message" in update
        if "migrate_to_chat_id" in message or "migrate_from_chat_id" in message:
            old_id, new_id = message.get("migrate_from_chat_id", chat_id), message.get("migrate_to_chat_id", chat_id)
            record_migration(self._store, old_id, new_id)
            self._on_chat_change()
            return None
        if message["chat"]["type"] == "private":
            return partial(self._dialogue.handle_private_message, message) if is_new else None
        if not self._is_monitored_group(chat_id):
            return None
        command = self._dialogue.parse_command(message) if is_new else None
        if command and (command == "consentimiento" or _is_from_person(message)):  # an anonymous admin may invite
            return partial(self._dialogue.handle_group_command, message, command)
        converted = _convert_message(message, update["update_id"]) if _is_from_person(message) else None
        self._has_group_message |= converted is not None
        return converted

"""The moderators' chat: alert notifications, and their buttons."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..delivery import DeliveryError, Destination, Route
from ..delivery.content import Line, describe_alert, format_heading, load_event
from ..errors import AlertChangedError
from ..monitor import Monitor
from ..results import Alert
from ..stores import OutboxEntry, Store
from . import texts
from .api import BotApi, BotApiError, Json
from .chats import call_chat_method, format_full_name, is_current_member, is_public_chat, resolve_chat_id

_VISIBILITY_CACHE_SECONDS = 90
_MEMBERSHIP_TIMEOUT_SECONDS = 3


def count_utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", "replace")) // 2


def _render_lines(lines: Sequence[Line]) -> Json:
    """No parse mode is used. User text is a `code` entity, in which Telegram detects no link, mention or command."""
    text, entities = "", []
    for line in lines:
        text += line.text
        if line.user_text:
            offset, length = count_utf16_units(text), count_utf16_units(line.user_text)
            entities.append({"type": "code", "offset": offset, "length": length})
        text += line.user_text + "\n"
    return {"text": text.rstrip("\n"), "entities": entities, "link_preview_options": {"is_disabled": True}}


def _build_keyboard(alert: Alert) -> Json:
    """Each button carries the version of `alert` that its message shows."""
    rows = [["release" if alert.taken_by else "take"], ["confirmed", "dismissed"]] if alert.status == "open" else []
    return {
        "inline_keyboard": [
            [
                {"text": texts.ACTION_BUTTONS[action], "callback_data": f"{action}:{alert.id}:{alert.version}"}
                for action in row
            ]
            for row in rows
        ]
    }


class ModeratorsChat(Destination):
    """A private Telegram chat that receives alerts. `include_text` adds the message, if the alert has evidence."""

    is_ordered = True
    max_routine_per_minute = 8  # Telegram allows a group 20 messages a minute

    def __init__(
        self, api: BotApi, chat_id: int, route: Route, include_text: bool = False, group_ids: Sequence[int] = ()
    ) -> None:
        self.route, self.chat_id, self._group_ids = route, chat_id, group_ids
        self._api, self._include_text = api, include_text
        self._private_until = 0.0

    def check_is_public(self, store: Store) -> bool:
        try:
            is_public = is_public_chat(call_chat_method(self._api, store, "getChat", self.chat_id))
        except BotApiError as error:
            if not error.is_unimplemented:
                raise
            is_public = False
        self._private_until = 0 if is_public else time.monotonic() + _VISIBILITY_CACHE_SECONDS
        return is_public

    def send_entry(self, entry: OutboxEntry, store: Store) -> bool:
        if event := load_event(entry, store):
            message = self.render_alert(event.alert, event.type) if event.alert else {"text": event.notice}
            self.send_message(store, "sendMessage", protect_content=True, **message)
        return event is not None

    def render_alert(self, alert: Alert, event_type: str = "") -> Json:
        lines = [Line(format_heading(alert, event_type)), *describe_alert(alert, self._include_text)]
        return _render_lines([*lines, Line(alert.url or "")]) | {"reply_markup": _build_keyboard(alert)}

    def send_message(self, store: Store, method: str, **parameters: Any) -> None:
        if time.monotonic() > self._private_until and self.check_is_public(store):
            raise DeliveryError(f"the chat {self.chat_id} is public")
        if resolve_chat_id(store, self.chat_id) in [resolve_chat_id(store, group_id) for group_id in self._group_ids]:
            raise DeliveryError(f"the chat {self.chat_id} is one of the monitored groups")  # under its other id
        call_chat_method(self._api, store, method, self.chat_id, **parameters)

    def has_member(self, store: Store, user_id: int) -> bool:
        """Call for a button of this chat. A former member can keep its messages, so the button is no proof."""
        if self.chat_id > 0:
            return user_id == self.chat_id
        try:
            parameters = {"user_id": user_id, "request_timeout": _MEMBERSHIP_TIMEOUT_SECONDS}
            return is_current_member(call_chat_method(self._api, store, "getChatMember", self.chat_id, **parameters))
        except BotApiError as error:
            if error.is_unimplemented:  # the button's chat is then the only evidence there is
                return True
            raise


class AlertButtonHandler:
    """Applies a moderator's button press. `defer` runs a request later, so that polling does not wait for it."""

    def __init__(
        self, monitor: Monitor, api: BotApi, chats: Sequence[ModeratorsChat], defer: Callable[..., None]
    ) -> None:
        self._monitor, self._api, self._chats, self._defer = monitor, api, chats, defer

    def handle_press(self, query: Json) -> None:
        store, user = self._monitor.store, query["from"]
        chat_id = resolve_chat_id(store, query["message"]["chat"]["id"])
        chat = next((chat for chat in self._chats if resolve_chat_id(store, chat.chat_id) == chat_id), None)
        try:
            if chat is None or not chat.has_member(store, user["id"]):
                return self._answer_query(query, texts.NOT_A_MODERATOR)
        except BotApiError:
            return self._answer_query(query, texts.MEMBERSHIP_UNKNOWN)
        action, alert_id, version_text = query["data"].split(":")
        version, reviewer = int(version_text), f"{format_full_name(user)} (telegram:{user['id']})"
        answer = texts.ACTION_RESULTS[action]
        with suppress(AlertChangedError):
            if action == "take":
                self._monitor.take_alert(alert_id, reviewer)
            elif action == "release":
                self._monitor.release_alert(alert_id, reviewer)
            else:
                request_id = f"telegram:{query['id']}"
                self._monitor.review(alert_id, action, reviewer=reviewer, version=version, request_id=request_id)
        if (alert := self._monitor.get_alert(alert_id)) is None:
            answer = texts.ALERT_ERASED
        elif alert.status != "open":
            answer = answer if (alert.status, alert.reviewed_by) == (action, reviewer) else texts.ALERT_CLOSED
        elif action in ("confirmed", "dismissed"):
            answer = texts.ALERT_CHANGED
        elif alert.taken_by not in (None, reviewer):
            answer = texts.ALERT_TAKEN
        self._answer_query(query, answer, is_popup=answer != texts.ACTION_RESULTS[action])
        return self._update_message(chat, query["message"], alert, version)

    def _update_message(self, chat: ModeratorsChat, message: Json, alert: Alert | None, shown_version: int) -> None:
        if alert is None:
            content = {"text": texts.ALERT_ERASED}
        elif alert.status == "open" and alert.version != shown_version:
            # A new message, not an edit: a second tap in the same position must not close what was never read.
            self._defer(self._replace_message, chat, message, alert)
            return
        else:
            content = chat.render_alert(alert)
        self._edit_message(chat, message, content)

    def _replace_message(self, chat: ModeratorsChat, message: Json, alert: Alert) -> None:
        chat.send_message(self._monitor.store, "sendMessage", protect_content=True, **chat.render_alert(alert))
        self._edit_message(chat, message, {"text": texts.ALERT_SUPERSEDED})

    def _edit_message(self, chat: ModeratorsChat, message: Json, content: Json) -> None:
        store = self._monitor.store
        if message["chat"]["id"] == resolve_chat_id(store, chat.chat_id):  # message ids change in a migration
            self._defer(chat.send_message, store, "editMessageText", message_id=message.get("message_id"), **content)

    def _answer_query(self, query: Json, text: str, is_popup: bool = True) -> None:
        parameters = {"callback_query_id": query["id"], "text": text, "show_alert": is_popup}
        self._defer(self._api.call_method, "answerCallbackQuery", **parameters)

"""The dialogue with members: consent, withdrawal, and a copy of their data."""

import hashlib
import time
from collections.abc import Callable, Sequence

import msgspec
from aiogram.types import BufferedInputFile
from msgspec.structs import replace

from ..errors import InputError, PurgeError
from ..logs import log_failure
from ..monitor import Monitor
from ..reading.telegram_messages import format_subject_id
from ..results import Alert, to_json
from . import texts
from .api import BotApi, Json
from .moderators import count_utf16_units

MAX_CONSENT_LENGTH = 3500  # of Telegram's 4,096, leaving room for the appended sentences
_GROUP_INVITATION_INTERVAL_SECONDS = 600
_WITHDRAWAL_COMMANDS = ("baja", "stop")
_GROUP_COMMANDS = ("consentimiento", *_WITHDRAWAL_COMMANDS)


def _remove_moderator_data(alert: Alert) -> Alert:
    """Notes can be about other people, and the moderators' names are their own data."""
    return replace(alert, reviews=[], taken_by=None, reviewed_by=None)


class MemberDialogue:
    """`help_lines` are crisis resources. `defer` runs a request later, so that polling does not wait for it."""

    def __init__(
        self, monitor: Monitor, api: BotApi, consent_text: str, help_lines: Sequence[str], defer: Callable[..., None]
    ) -> None:
        if not 0 < (length := count_utf16_units(consent_text.strip())) <= MAX_CONSENT_LENGTH:
            raise InputError(f"the consent text must have 1 to {MAX_CONSENT_LENGTH:,} characters, got {length:,}")
        self._monitor, self._api, self._defer = monitor, api, defer
        self._consent_text = f"{consent_text.strip()}\n\n{texts.STORAGE[monitor.keep_evidence]} {texts.RIGHTS}"
        self._terms = f"consent:{hashlib.sha256(self._consent_text.encode()).hexdigest()[:12]}"
        self._resources = "\n".join([texts.RESOURCES_HEADING, *help_lines])[:MAX_CONSENT_LENGTH] if help_lines else ""
        self._next_invitation_times: dict[int, float] = {}
        self.bot_username = ""

    def parse_command(self, message: Json) -> str | None:
        """Return the command in `message`, without its slash. In a group, any other text is an ordinary message."""
        words = message.get("text", "").lower().split()
        if not words or not words[0].startswith("/") or "forward_origin" in message:
            return None
        command, _, username = words[0][1:].partition("@")
        if message["chat"]["type"] == "private":
            return command
        is_addressed = not username or not self.bot_username or username == self.bot_username.lower()
        # /stop is common to many bots, so in a group it must name this one.
        is_known = command in _GROUP_COMMANDS and (command != "stop" or bool(username))
        return command if len(words) == 1 and is_addressed and is_known else None

    def handle_private_message(self, message: Json) -> None:
        user_id, command = message["from"]["id"], self.parse_command(message)
        subject_id = format_subject_id(user_id)
        if command in ("start", "consentimiento"):
            self._send_invitation(user_id)
        elif command == "acepto":
            self._monitor.grant_consent(subject_id, self._terms)
            self._send_text(user_id, f"{self._consent_text}\n\n{texts.CONSENT_GRANTED}")
        elif command in _WITHDRAWAL_COMMANDS:
            self._withdraw_member(user_id)
        elif command == "misdatos":
            self._defer(self._send_export, user_id)
        else:
            consent = self._monitor.get_consent(subject_id)
            participation = texts.PARTICIPATION[consent is not None and consent.status == "granted"]
            commands = "\n".join(f"/{name}: {description}" for name, description in texts.COMMANDS.items())
            self._send_text(user_id, "\n\n".join(filter(None, (texts.HELP, self._resources, participation, commands))))

    def handle_group_command(self, message: Json, command: str) -> None:
        """Nothing about the sender is written in the group: a withdrawal is confirmed in private."""
        chat_id = message["chat"]["id"]
        if command in _WITHDRAWAL_COMMANDS:
            self._withdraw_member(message["from"]["id"])
        elif time.monotonic() >= self._next_invitation_times.get(chat_id, 0):
            self._next_invitation_times[chat_id] = time.monotonic() + _GROUP_INVITATION_INTERVAL_SECONDS
            self._send_invitation(chat_id)

    def handle_press(self, query: Json) -> None:
        """The answer is a popup that only the member sees. A button under an earlier text grants nothing."""
        if is_current := query["data"] == self._terms:
            self._monitor.grant_consent(format_subject_id(query["from"]["id"]), self._terms)
        text = texts.CONSENT_GRANTED if is_current else texts.CONSENT_OUTDATED
        self._defer(
            self._api.call_method, "answerCallbackQuery", callback_query_id=query["id"], text=text, show_alert=True
        )

    def _withdraw_member(self, user_id: int) -> None:
        try:
            self._monitor.withdraw(format_subject_id(user_id))
        except PurgeError as error:  # retrying the update would block all later messages until a backup ends
            log_failure("a withdrawal is committed, and the server will retry purging its files", error)
        self._send_text(user_id, texts.WITHDRAWN)

    def _send_text(self, chat_id: int, text: str, **parameters: object) -> None:
        self._defer(self._api.call_method, "sendMessage", chat_id=chat_id, text=text, **parameters)

    def _send_invitation(self, chat_id: int) -> None:
        keyboard = [[{"text": texts.ACCEPT_BUTTON, "callback_data": self._terms}]]
        self._send_text(chat_id, self._consent_text, reply_markup={"inline_keyboard": keyboard})

    def _send_export(self, user_id: int) -> None:
        subject_id = format_subject_id(user_id)
        data: object = {"subject": subject_id, "consent": self._monitor.get_consent(subject_id)}
        for export in self._monitor.export(subject_id):
            assessment = replace(export.assessment, alerts=[*map(_remove_moderator_data, export.assessment.alerts)])
            data = replace(export, assessment=assessment, alerts=[*map(_remove_moderator_data, export.alerts)])
        document = BufferedInputFile(msgspec.json.format(to_json(data)), "mis-datos.json")
        self._api.call_method("sendDocument", chat_id=user_id, document=document, caption=texts.EXPORT_CAPTION)

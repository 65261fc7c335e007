"""Tells the operator and the moderators when the bot cannot read the groups, or has been down."""

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from ..delivery import Dispatcher
from ..delivery.dispatcher import PROBLEM_KEY_PREFIX
from ..logs import log, log_failure
from ..stores.records import decode_value
from . import texts
from .api import BotApi, BotApiError, Json
from .chats import call_chat_method, can_read_messages, is_current_member
from .moderators import ModeratorsChat

CHECK_SECONDS = 60
_OUTAGE_SECONDS = 60  # of continuous failures
_DOWNTIME_SECONDS = 180  # between successful polls; the stored time can be CHECK_SECONDS and one poll behind
_SILENCE_SECONDS = 3 * 86400
_UPDATE_RETENTION_SECONDS = 86400
_PROBLEM_EXPIRY_SECONDS = 600  # a problem leaves the status if no bot runs to confirm it
_CONFLICT_WINDOW_SECONDS = 120
_ACTIVITY_KEY = "telegram/activity"
# By problem code: the log message, the notice, and the notice of recovery.
_PROBLEMS = {
    "telegram_not_receiving": ("the Telegram bot is not receiving updates", texts.NOT_RECEIVING, texts.RECEIVING_AGAIN),
    "telegram_privacy_mode": (
        "privacy mode hides the messages of Telegram group {chats} from the bot: make the bot an administrator, "
        "or disable the mode with BotFather's /setprivacy and add the bot again",
        texts.PRIVACY_MODE,
        texts.PRIVACY_MODE_OFF,
    ),
    "telegram_not_in_group": (
        "the bot is not in Telegram group {chats}: add it",
        texts.NOT_IN_GROUP,
        texts.IN_GROUP_AGAIN,
    ),
    "telegram_moderators_chat_unsafe": (
        "the moderators' chat {chats} is public, so alerts are withheld from it: make it private",
        texts.PUBLIC_CHAT,
        texts.PRIVATE_CHAT_AGAIN,
    ),
}


class _Activity(msgspec.Struct):
    """Unix times of the latest successful poll and of the latest group message."""

    poll_time: float
    message_time: float


def _format_time(unix_time: float) -> str:
    return time.strftime("%d/%m %H:%M %Z", time.localtime(unix_time))


class Watchdog:
    def __init__(
        self, dispatcher: Dispatcher, api: BotApi, group_ids: Sequence[int], chats: Sequence[ModeratorsChat]
    ) -> None:
        self._dispatcher, self._store, self._api = dispatcher, dispatcher.store, api
        self._group_ids, self._chats = group_ids, chats
        self._logged_problems: dict[str, str | None] = {}
        self._conflict_times = deque([-math.inf] * 3, maxlen=3)
        self._failure_start_time = math.inf
        self._last_failure = ""
        self._next_save_time = 0.0
        self._has_new_message = False

    def _has_competitor(self) -> bool:
        """One 409 is normal at a takeover. Repeated ones mean that another program takes some of the updates."""
        return self._conflict_times[0] > time.monotonic() - _CONFLICT_WINDOW_SECONDS

    def record_failure(self, error: Exception) -> None:
        now, status = time.monotonic(), getattr(error, "status", 0)
        self._failure_start_time = min(self._failure_start_time, now)
        if status == 409:
            self._conflict_times.append(now)
        hint = {401: " (the token is invalid)", 409: " (another program polls with this token, or a webhook is set)"}
        if (failure := f"Telegram polling failed and will be retried{hint.get(status, '')}") != self._last_failure:
            self._last_failure = failure
            log_failure(failure, error)
        if status == 401 or self._has_competitor() or now - self._failure_start_time >= _OUTAGE_SECONDS:
            self._update_problem("telegram_not_receiving", "")

    def record_success(self, has_group_message: bool) -> None:
        self._has_new_message |= has_group_message
        if self._last_failure or time.monotonic() >= self._next_save_time:
            self._update_problem("telegram_not_receiving", "" if self._has_competitor() else None)
            self._save_activity()
            self._next_save_time = time.monotonic() + CHECK_SECONDS
        self._failure_start_time, self._last_failure = math.inf, ""

    def _save_activity(self) -> None:
        now = time.time()
        with self._store as store:
            activity = decode_value(store.get_value(_ACTIVITY_KEY), _Activity) or _Activity(now, now)
            if (gap := now - activity.poll_time) > _DOWNTIME_SECONDS:
                log.warning("the Telegram bot received no updates for %d minutes", gap // 60)
                notice = texts.WAS_DOWN.format(start=_format_time(activity.poll_time), end=_format_time(now))
                self._dispatcher.enqueue_notice(notice + texts.UPDATES_EXPIRED * (gap > _UPDATE_RETENTION_SECONDS))
            if self._has_new_message or gap > _SILENCE_SECONDS:
                activity.message_time = now
            elif now - activity.message_time > _SILENCE_SECONDS:
                # getMe reports the current privacy mode, but a group keeps the mode from when the bot joined.
                self._dispatcher.enqueue_notice(texts.NO_MESSAGES.format(start=_format_time(activity.message_time)))
                activity.message_time = now
            store.set_value(_ACTIVITY_KEY, msgspec.json.encode(_Activity(now, activity.message_time)))
        self._has_new_message = False
        self._dispatcher.wake()

    def check_chats(self, bot_user: Json) -> None:
        """Check membership, privacy mode and visibility. `bot_user` is the result of getMe."""
        absent_ids, hidden_ids = [], []
        for chat_id in self._group_ids:
            try:
                member = call_chat_method(self._api, self._store, "getChatMember", chat_id, user_id=self._api.bot_id)
            except BotApiError as error:
                if error.status not in (400, 403):
                    raise
                member = {"status": "left"}
            if not is_current_member(member):
                absent_ids.append(chat_id)
            elif not can_read_messages(bot_user, member):
                hidden_ids.append(chat_id)
        self._update_chat_problem("telegram_not_in_group", absent_ids)
        self._update_chat_problem("telegram_privacy_mode", hidden_ids)
        with suppress(BotApiError):  # a delivery to that chat reports the error
            public_ids = [chat.chat_id for chat in self._chats if chat.check_is_public(self._store)]
            self._update_chat_problem("telegram_moderators_chat_unsafe", public_ids)

    def _update_chat_problem(self, code: str, chat_ids: list[int]) -> None:
        self._update_problem(code, ", ".join(map(str, chat_ids)) or None)

    def _update_problem(self, code: str, chats: str | None) -> None:
        """Log and announce a change of the problem `code`. `chats` is None if the problem is absent."""
        log_message, notice, recovery_notice = _PROBLEMS[code]
        if chats != self._logged_problems.get(code):
            self._logged_problems[code] = chats
            log.warning(f"resolved: {code}" if chats is None else log_message.format(chats=chats))
        key, value = PROBLEM_KEY_PREFIX + code, None if chats is None else chats.encode()
        with self._store as store:
            if store.get_value(key) != value:
                template = recovery_notice if value is None else notice
                self._dispatcher.enqueue_notice(template.format(chats=chats, time=_format_time(time.time())))
            if value is None:
                store.delete_value(key)
            else:
                store.set_value(key, value, expires=time.time() + _PROBLEM_EXPIRY_SECONDS)
        self._dispatcher.wake()

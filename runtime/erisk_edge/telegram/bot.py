"""Runs the bot: long polling under a lease, health checks, and replies."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from ..errors import StoreError
from ..logs import log, log_failure
from ..monitor import Monitor
from ..service.periodic_task import PeriodicTask
from . import texts
from .api import BotApi, BotApiError
from .lease import RENEWAL_SECONDS, Lease
from .members import MemberDialogue
from .moderators import AlertButtonHandler, ModeratorsChat
from .updates import ALLOWED_UPDATES, UpdateHandler
from .watchdog import CHECK_SECONDS, Watchdog

_LONG_POLL_SECONDS = 25
_MIN_POLL_INTERVAL_SECONDS = 0.2  # for a server that answers an empty poll at once
_MAX_BACKOFF_SECONDS = 10
_MAX_QUEUED_REPLIES = 1000
_MAX_REPLY_ATTEMPTS = 3


class TelegramBot:
    """Scores the messages of consenting members of `group_ids` until it is closed.

    `chats` must also be destinations of `monitor`. `help_lines` are crisis resources for members who write in private.
    """

    def __init__(
        self,
        monitor: Monitor,
        api: BotApi,
        group_ids: Sequence[int],
        chats: Sequence[ModeratorsChat],
        consent_text: str = texts.CONSENT,
        help_lines: Sequence[str] = (),
    ) -> None:
        self._api = api
        self._stopping = threading.Event()
        self._replies = ThreadPoolExecutor(4, "telegram-reply")
        self._reply_slots = threading.Semaphore(_MAX_QUEUED_REPLIES)
        self._dialogue = MemberDialogue(monitor, api, consent_text, help_lines, self._defer_reply)
        self._watchdog = Watchdog(monitor.delivery, api, group_ids, chats)
        self._lease = Lease(monitor.store, f"telegram/lease/{api.bot_id}")
        self._offset: int | None = None  # not stored: Telegram resends whatever is unconfirmed
        self._is_receiving = False
        self._last_check_error = ""
        self._lease.acquire_or_renew()
        if not self._lease.is_held:
            log.warning("another server polls Telegram for this store; this one takes over if it stops")
        self._check_task = PeriodicTask("telegram-check", self._check_chats, CHECK_SECONDS)
        buttons = AlertButtonHandler(monitor, api, chats, self._defer_reply)
        self._handler = UpdateHandler(monitor, group_ids, self._dialogue, buttons, self._check_task.wake)
        self._lease_task = PeriodicTask("telegram-lease", self._renew_lease, RENEWAL_SECONDS)
        self._poll_thread = threading.Thread(target=self._run_poll_loop, name="telegram-poll", daemon=True)
        self._poll_thread.start()

    def _renew_lease(self) -> None:
        was_held = self._lease.is_held
        self._lease.acquire_or_renew()
        if self._lease.is_held and not was_held:
            self._check_task.wake()

    def _check_chats(self) -> None:
        if not self._lease.is_held:
            return
        try:
            bot_user = self._api.call_method("getMe")
            is_first_check, self._dialogue.bot_username = not self._dialogue.bot_username, bot_user["username"]
            if is_first_check:
                commands = [{"command": name, "description": text} for name, text in texts.COMMANDS.items()]
                self._defer_reply(
                    self._api.call_method, "setMyCommands", commands=commands, scope={"type": "all_private_chats"}
                )
            self._watchdog.check_chats(bot_user)
        except BotApiError as error:
            if str(error) != self._last_check_error and not self._stopping.is_set():
                self._last_check_error = str(error)
                log_failure("cannot check the bot's membership and privacy mode", error)

    def _run_poll_loop(self) -> None:
        backoff = 0.0
        while not self._stopping.is_set():
            start_time = time.monotonic()
            try:
                is_ready = self._poll_updates()
                backoff, delay = 0, 0 if is_ready else start_time + _MIN_POLL_INTERVAL_SECONDS - time.monotonic()
            except Exception as error:
                if self._stopping.is_set():
                    return
                with suppress(StoreError):  # already logged: the same store failed
                    self._watchdog.record_failure(error)
                backoff = min(backoff * 2 or 0.5, _MAX_BACKOFF_SECONDS)
                delay = max(backoff, getattr(error, "retry_after", 0))
            self._stopping.wait(max(delay, 0))

    def _poll_updates(self) -> bool:
        """Return whether to poll again at once. An offset deletes updates, so it advances only after the commit."""
        offset, self._offset = self._offset, None  # sent once: an old offset could confirm updates with new, lower ids
        if not self._lease.is_held:
            return False
        timeout = _LONG_POLL_SECONDS if self._is_receiving else 0  # a short poll reports a recovery at once
        self._is_receiving = False
        updates = self._api.call_method(
            "getUpdates", timeout + 10, offset=offset, timeout=timeout, allowed_updates=ALLOWED_UPDATES
        )
        if not self._lease.is_held:
            return False
        has_group_message = False
        if updates:
            has_group_message = self._handler.apply_updates(updates)
            self._offset = updates[-1]["update_id"] + 1
        self._watchdog.record_success(has_group_message)
        self._is_receiving = True
        return bool(updates) or not timeout

    def _defer_reply(self, function: Callable[..., object], /, *arguments: object, **keywords: object) -> None:
        """Replies are best effort: what they confirm is already committed."""

        def send_reply() -> None:
            try:
                for attempt in range(1, _MAX_REPLY_ATTEMPTS + 1):
                    try:
                        function(*arguments, **keywords)
                        return
                    except BotApiError as error:
                        if error.is_unimplemented or "not modified" in str(error) or self._stopping.is_set():
                            return
                        if error.status in (400, 401, 403) or attempt == _MAX_REPLY_ATTEMPTS:
                            raise
                        self._stopping.wait(max(error.retry_after, attempt))
            except Exception as error:
                log_failure("a Telegram reply was not sent", error)
            finally:
                self._reply_slots.release()

        if self._reply_slots.acquire(blocking=False):
            self._replies.submit(send_reply)

    def close(self) -> None:
        """Stop polling. `api` stays open for the monitor's last deliveries."""
        self._stopping.set()
        self._lease_task.stop()
        while self._poll_thread.is_alive():
            self._api.cancel_requests("getUpdates", "getMe")
            self._poll_thread.join(0.05)
        self._check_task.stop()
        self._replies.shutdown(cancel_futures=True)
        with suppress(StoreError):  # it then expires
            self._lease.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

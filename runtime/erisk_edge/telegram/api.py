"""A blocking, thread-safe Bot API client on aiogram."""

import asyncio
import re
import threading
import time
from concurrent.futures import CancelledError, Future
from typing import Any, Self
from urllib.parse import urlsplit

from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import PRODUCTION, TelegramAPIServer
from aiogram.methods import TelegramMethod
from pydantic import Field

from ..delivery import DeliveryError
from ..errors import InputError

type Json = dict[str, Any]

_REQUEST_TIMEOUT_SECONDS = 10
_MAX_DESCRIPTION_LENGTH = 160


class BotApiError(DeliveryError):
    """A failed request. `status` is 0 if there was no response."""

    def __init__(self, cause: str, status: int = 0, retry_after: float = 0, new_chat_id: int | None = None) -> None:
        super().__init__(cause, retry_after)
        self.status, self.new_chat_id = status, new_chat_id

    @property
    def is_unimplemented(self) -> bool:
        return self.status in (404, 501)


class _RawMethod(TelegramMethod[Any]):
    """Returns plain JSON. With aiogram's models, one update that fails validation would block its whole batch."""

    __returning__ = Any
    method_name: str = Field(exclude=True)

    @property
    def __api_method__(self) -> str:  # type: ignore[override]
        return self.method_name


class _Session(AiohttpSession):
    def check_response(self, bot: Bot, method: TelegramMethod[Any], status_code: int, content: str) -> Any:
        """Raise BotApiError in place of aiogram's exceptions, which can quote a response and so a message."""
        try:
            return super().check_response(bot, method, status_code, content)
        except exceptions.TelegramAPIError as error:
            description = str(error.message).partition("\n")[0].replace(bot.token, "TOKEN")[:_MAX_DESCRIPTION_LENGTH]
            details = getattr(error, "retry_after", 0), getattr(error, "migrate_to_chat_id", None)
            raise BotApiError(f"status {status_code}: {description}", status_code, *details) from None
        except exceptions.ClientDecodeError, TypeError:
            is_unimplemented = status_code == 500 and f"'{method.__api_method__}' is not supported" in content
            status = 501 if is_unimplemented else status_code
            raise BotApiError(f"status {status_code}: not a Bot API response", status) from None


def _parse_server_url(api_url: str | None) -> TelegramAPIServer:
    if not api_url:
        return PRODUCTION
    try:
        parts = urlsplit(api_url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not set("{}?#") & set(api_url):
            return TelegramAPIServer.from_base(api_url)
    except ValueError:
        pass
    raise InputError(
        "ERISK_EDGE_TELEGRAM_API_URL must be http:// or https:// and a host, such as http://127.0.0.1:8081"
    )


class BotApi:
    """Runs requests on its own event loop. `api_url` selects a self-hosted Bot API server."""

    def __init__(self, token: str, api_url: str | None = None) -> None:
        if not re.fullmatch(r"[0-9]+:[\w-]+", token := token.strip(), re.ASCII):
            raise InputError("the Telegram token must be digits, a colon and a key, exactly as BotFather sent it")
        self._bot = Bot(token, _Session(api=_parse_server_url(api_url), limit=0))
        self.bot_id = self._bot.id
        self._resume_times: dict[object, float] = {}  # by chat id, after a 429
        self._pending: dict[Future[Any], str] = {}  # method names
        self._is_closed = False
        self._lock = threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="telegram-api", daemon=True)
        self._thread.start()

    def call_method(self, name: str, request_timeout: int = _REQUEST_TIMEOUT_SECONDS, **parameters: Any) -> Any:
        """Return the method's result or raise BotApiError. `request_timeout` is a total, in seconds."""
        rate_limit_key = parameters.get("chat_id") if name.startswith(("send", "edit")) else name
        if (delay := self._resume_times.get(rate_limit_key, 0) - time.monotonic()) > 0:
            raise BotApiError("status 429: waiting for retry_after", 429, delay)
        method = _RawMethod(method_name=name, **parameters)
        try:
            with self._lock:
                if self._is_closed:
                    raise CancelledError
                future = asyncio.run_coroutine_threadsafe(self._bot(method, request_timeout), self._loop)
                self._pending[future] = name
            future.add_done_callback(self._pending.pop)
            return future.result()
        except CancelledError:
            raise BotApiError("the request was canceled") from None
        except exceptions.TelegramNetworkError as error:  # its message can contain the URL
            raise BotApiError(f"no response ({type(getattr(error, 'original', error)).__name__})") from None
        except BotApiError as error:
            if error.retry_after:
                self._resume_times[rate_limit_key] = time.monotonic() + error.retry_after
            raise

    def cancel_requests(self, *names: str) -> None:
        for future, name in self._pending.copy().items():
            if name in names:
                future.cancel()

    async def _close_session(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._bot.session.close()

    def close(self) -> None:
        """Cancel the requests in progress. Later ones fail."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
        asyncio.run_coroutine_threadsafe(self._close_session(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

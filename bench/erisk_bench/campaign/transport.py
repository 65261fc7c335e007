"""HTTP to a campaign server. The team's token is part of every path, so no URL leaves this module."""

import logging
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from erisk_edge.errors import EriskError, InputError

_LOGGERS = ("httpx", "httpcore.http11")  # they log URLs and headers
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
INITIAL_BACKOFF_SECONDS = 0.25
_MAX_EXCERPT_LENGTH = 200


class CampaignError(EriskError):
    """The campaign cannot continue. Its state is preserved."""


class PermanentRequestError(CampaignError):
    """The server rejected the request; a retry would fail too."""


class RetryableRequestError(CampaignError):
    """A transient failure. The server may have processed the request."""


def build_retry_policy(retries: int, log: Callable[[str], None]) -> Retrying:
    """Retry RetryableRequestError with exponential backoff, at most `retries` times in a row."""

    def log_retry(state: Any) -> None:
        log(f"{state.outcome.exception()}; retrying in {state.upcoming_sleep:g} s")

    def raise_error(state: Any) -> None:
        raise CampaignError(f"{state.outcome.exception()}. Failed after {retries} retries: run the same command again")

    return Retrying(
        stop=stop_after_attempt(retries + 1),
        wait=wait_exponential(INITIAL_BACKOFF_SECONDS, max=60),
        retry=retry_if_exception_type(RetryableRequestError),
        before_sleep=log_retry,
        retry_error_callback=raise_error,
    )


def _parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and not parsed.query and (parsed.port or 0) < 2**16:
            return parsed
    except httpx.InvalidURL:
        pass
    raise InputError("the server's URL must look like http://HOST:PORT or https://HOST/PATH")


class Transport:
    """Paths contain a `{token}` placeholder."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        base = _parse_url(url)
        self._token = quote(token, safe="")
        # Matches the token however a server escapes its punctuation when it echoes a path.
        self._token_pattern = re.compile("".join(c if c.isascii() and c.isalnum() else r"[^\n]{1,12}?" for c in token))
        self._http = httpx.Client(base_url=base, timeout=timeout, trust_env=base.host not in _LOOPBACK)
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self._is_token_free)

    def _is_token_free(self, record: logging.LogRecord) -> bool:
        return not self._token_pattern.search(record.getMessage())

    def _redact_text(self, text: str) -> str:
        return repr(self._token_pattern.sub("{token}", text)[:_MAX_EXCERPT_LENGTH])

    def get_path(self, path: str) -> bytes:
        return self._send_request("GET", path, None)

    def post_body(self, path: str, body: bytes) -> None:
        self._send_request("POST", path, body)

    def _send_request(self, method: str, path: str, body: bytes | None) -> bytes:
        headers = {"Content-Type": "application/json"} if body else {}
        try:
            response = self._http.request(method, path.format(token=self._token), content=body, headers=headers)
        except httpx.RequestError as error:
            raise RetryableRequestError(
                f"{method} {path} failed: {type(error).__name__} {self._redact_text(str(error))}"
            ) from None
        if response.is_success:
            return response.content
        is_transient = response.is_server_error or response.status_code in (408, 429)
        error_type = RetryableRequestError if is_transient else PermanentRequestError
        hint = " (check the URL, the token, --task, --runs and --trial)" * (response.status_code == 404)
        raise error_type(f"{method} {path} got status {response.status_code}{hint}: {self._redact_text(response.text)}")

    def close(self) -> None:
        self._http.close()
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(self._is_token_free)

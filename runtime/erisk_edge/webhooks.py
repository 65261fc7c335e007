"""Delivers outbox entries as Standard Webhooks (https://www.standardwebhooks.com)."""

import base64
import http.client
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from urllib.parse import quote, urlsplit

import standardwebhooks

from .delivery.destination import TIMEOUT_SECONDS, DeliveryError, Destination, Route
from .errors import InputError
from .stores import OutboxEntry, Store

_MIN_KEY_BYTES = 24
_OVERLOAD_STATUSES = (429, 502, 504)


def _decode_secret(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _MIN_KEY_BYTES:
        hint = 'generate one with echo "whsec_$(openssl rand -base64 32)"'
        raise InputError(f"the webhook secret must be whsec_ and {_MIN_KEY_BYTES} or more bytes in base64: {hint}")
    return key


def _parse_retry_after(header: str) -> float:
    """Return the delay in seconds from a number or an HTTP date, or 0 if `header` is neither."""
    with suppress(ValueError, OverflowError):
        return mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else int(header)
    return 0


def _abort_connection(connection: http.client.HTTPConnection) -> None:
    with suppress(OSError, AttributeError):  # it may be unconnected or closed
        connection.sock.shutdown(socket.SHUT_RDWR)


class Webhook(Destination):
    """A webhook endpoint. `url` may contain a secret, so it is never logged. Redirects are not followed."""

    route = Route("webhook")

    def __init__(self, url: str, secret: str) -> None:
        self._signer = standardwebhooks.Webhook(_decode_secret(secret))
        try:
            parts = urlsplit(url.strip())
            self._host = parts.netloc.encode("idna").decode()
            is_valid = parts.hostname and parts.port != 0 and parts.username is None and " " not in parts.netloc
        except ValueError:
            is_valid = False
        if not is_valid or parts.scheme not in ("http", "https"):
            raise InputError("the webhook URL must be http:// or https:// and a host, with no user name or password")
        self._create_connection: Callable[..., http.client.HTTPConnection] = http.client.HTTPConnection
        if parts.scheme == "https":  # one context: loading the certificates for each attempt takes tens of ms
            self._create_connection = partial(http.client.HTTPSConnection, context=ssl.create_default_context())
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._target = quote(target, safe="%/?:@!$&'()*+,;=")

    def send_entry(self, entry: OutboxEntry, store: Store) -> bool:
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "erisk-edge",
            "webhook-id": entry.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(entry.id, now, entry.body),
        }
        connection = self._create_connection(self._host, timeout=TIMEOUT_SECONDS)
        # The socket's timeout applies to each read, so a receiver that sends one byte at a time never reaches it.
        deadline = time.monotonic() + TIMEOUT_SECONDS
        timer = threading.Timer(TIMEOUT_SECONDS, _abort_connection, [connection])
        timer.daemon = True
        timer.start()
        try:
            connection.request("POST", self._target, entry.body, headers)
            with connection.getresponse() as response:
                status, retry_after = response.status, _parse_retry_after(response.getheader("retry-after", ""))
        except (OSError, http.client.HTTPException) as error:
            raise DeliveryError("timeout" if time.monotonic() >= deadline else type(error).__name__) from None
        finally:
            timer.cancel()
            connection.close()
        if not 200 <= status < 300:
            minimum_delay = 1 if status in _OVERLOAD_STATUSES else 0
            raise DeliveryError(f"status {status}", max(retry_after, minimum_delay), is_gone=status == 410)
        return True

"""Elects the one process that polls, among those that share a store."""

import os
import secrets
import socket
import time

import msgspec

from ..stores import Store
from ..stores.records import decode_value

RENEWAL_SECONDS = 5
_EXPIRY_SECONDS = 15


class _Holder(msgspec.Struct):
    token: str
    host: str
    pid: int
    renewal_count: int = 0

    def has_exited(self) -> bool:
        """Return True if the holder is known to be dead, which is possible only on its own host."""
        if os.name == "posix" and self.host == socket.gethostname():
            try:
                os.kill(self.pid, 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False


class Lease:
    """Expires when its record has been seen unchanged for 15 s. No wall clocks are compared, so skew is harmless."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._key = store, key
        self._identity = _Holder(secrets.token_hex(8), socket.gethostname(), os.getpid())
        self._observed_holder: _Holder | None = None
        self._observation_time = self._expiry_time = 0.0

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._expiry_time

    def _load_holder(self) -> _Holder | None:
        return decode_value(self._store.get_value(self._key), _Holder)

    def acquire_or_renew(self) -> None:
        now = time.monotonic()
        with self._store as store:
            if (holder := self._load_holder()) != self._observed_holder:
                self._observed_holder, self._observation_time = holder, now
            is_foreign = holder and holder.token != self._identity.token and not holder.has_exited()
            if is_foreign and now < self._observation_time + _EXPIRY_SECONDS:
                self._expiry_time = 0
                return
            self._identity.renewal_count += 1
            store.set_value(self._key, msgspec.json.encode(self._identity))
        self._expiry_time = now + _EXPIRY_SECONDS

    def release(self) -> None:
        self._expiry_time = 0
        with self._store as store:
            if (holder := self._load_holder()) and holder.token == self._identity.token:
                store.delete_value(self._key)

"""Console sessions. They are kept in the store, so a sign-out, a revocation or a used link holds on every server."""

import secrets
import time
import unicodedata

import msgspec

from ..stores import Store
from ..stores.records import decode_value
from .auth import LIFETIME_SECONDS, Credential

_SESSION_PREFIX = "console/session/"
_MODERATOR_PREFIX = "console/moderator/"  # the value is the Unix time of the name's latest revocation, or 0


class SessionRecord(msgspec.Struct):
    """An ended session is kept until it expires, because its `id` also marks its link as used."""

    id: str
    name: str | None
    created: float
    ended: bool = False


def _build_moderator_key(name: str) -> str:
    """Names that differ only in case, accents, spacing or invisible characters have the same key."""
    characters = unicodedata.normalize("NFKD", name).casefold()
    return _MODERATOR_PREFIX + "".join(char for char in characters if unicodedata.category(char)[0] not in "CMZ")


class SessionRegistry:
    def __init__(self, store: Store) -> None:
        self._store = store

    def _save_session(self, session: SessionRecord) -> None:
        expires = session.created + LIFETIME_SECONDS["key"]
        self._store.set_value(_SESSION_PREFIX + session.id, msgspec.json.encode(session), expires=expires)

    def _load_active_sessions(self) -> list[SessionRecord]:
        sessions = (decode_value(value, SessionRecord) for value in self._store.get_values(_SESSION_PREFIX).values())
        return [session for session in sessions if session and not session.ended]

    def start_session(self, credential: Credential) -> Credential | None:
        """Exchange the token or a login code for a key's payload. Return None if the code is used or revoked."""
        session = SessionRecord(credential.id or secrets.token_hex(8), credential.name, time.time())
        with self._store as store:
            if store.get_value(_SESSION_PREFIX + session.id) is not None:
                return None
            if session.name is not None:
                revoked_at = decode_value(store.get_value(key := _build_moderator_key(session.name)), float) or 0
                if credential.issued <= revoked_at:
                    return None
                store.set_value(key, msgspec.json.encode(revoked_at))
            self._save_session(session)
        return Credential("key", session.id, session.created, session.name)

    def is_active(self, session_id: str) -> bool:
        with self._store.begin_read_transaction():
            session = decode_value(self._store.get_value(_SESSION_PREFIX + session_id, lock=False), SessionRecord)
        return session is not None and not session.ended

    def has_moderator(self, name: str) -> bool:
        with self._store.begin_read_transaction():
            return self._store.get_value(_build_moderator_key(name), lock=False) is not None

    def list_sessions(self) -> list[SessionRecord]:
        with self._store.begin_read_transaction():
            return sorted(self._load_active_sessions(), key=lambda session: session.created)

    def end_session(self, session_id: str) -> bool:
        """Return whether `session_id` was active."""
        with self._store as store:
            session = decode_value(store.get_value(_SESSION_PREFIX + session_id), SessionRecord)
            if session is None or session.ended:
                return False
            self._save_session(msgspec.structs.replace(session, ended=True))
        return True

    def revoke_moderator(self, name: str) -> int:
        """End the sessions of `name` and void the links issued to it so far. Return the count of sessions."""
        key = _build_moderator_key(name)
        with self._store as store:
            store.get_value(key)  # the lock excludes a concurrent sign-in
            sessions = [item for item in self._load_active_sessions() if _build_moderator_key(item.name or "") == key]
            for session in sessions:
                self._save_session(msgspec.structs.replace(session, ended=True))
            store.set_value(key, msgspec.json.encode(time.time()))
        return len(sessions)

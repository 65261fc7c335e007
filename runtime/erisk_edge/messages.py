"""The input record and its limits."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from numbers import Integral

from .errors import InputError

MAX_TEXT_LENGTH = 100_000
MAX_ID_LENGTH = 256
MAX_URL_LENGTH = 2048
# No user name in the authority: "https://t.me@example.org" would pass for a link to t.me.
_HTTPS_URL = re.compile(r"https://[\w\[][\w.:\[\]-]*+(?:[/?#]\S*+)?", re.IGNORECASE)
_CONTROL_CHARACTERS = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # bidirectional overrides included


def validate_id(value: object, field: str) -> str:
    """Return `value` as a string ID. An integer becomes its decimal representation."""
    if type(value) is not str:  # a store cannot serialize NumPy strings and integers
        if not isinstance(value, str | Integral) or isinstance(value, bool):
            raise InputError(f"{field} must be a string or an integer, not {type(value).__name__}")
        value = str(value)
    if not 0 < len(value) <= MAX_ID_LENGTH:
        raise InputError(f"{field} must have 1 to {MAX_ID_LENGTH} characters")
    if not value.isprintable() and any(char == "\0" or "\ud800" <= char <= "\udfff" for char in value):
        raise InputError(f"{field} contains a NUL or a lone surrogate")
    return value


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode, with question marks."""
    return text.encode(errors="replace").decode()


def _parse_time(value: object) -> datetime:
    if type(value) is datetime and value.tzinfo is UTC:
        return value
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip())
        elif isinstance(value, int | float) and not isinstance(value, bool):
            value = datetime.fromtimestamp(value, UTC)
        if isinstance(value, datetime):
            utc = value.astimezone(UTC) if value.tzinfo else value
            return datetime.combine(utc.date(), utc.time(), UTC)  # a plain datetime, also from pandas' subclass
    except ValueError, OverflowError, OSError:
        pass
    raise InputError("time must be ISO 8601, such as 2026-03-01T21:40:00Z, or Unix time in seconds")


def _clean_display_name(value: object) -> str | None:
    if not isinstance(value, str) or len(value) > MAX_ID_LENGTH:
        raise InputError(f"display_name must be a string of at most {MAX_ID_LENGTH} characters")
    return " ".join(_CONTROL_CHARACTERS.sub(" ", replace_surrogates(value)).split()) or None


def _validate_url(value: object) -> str:
    if isinstance(value, str) and len(value) <= MAX_URL_LENGTH and value.isprintable() and _HTTPS_URL.fullmatch(value):
        return str(value)
    raise InputError(f"url must be an https:// URL of at most {MAX_URL_LENGTH:,} characters, with no user name")


class Message:
    """One message of one subject. A naive `time` is interpreted as UTC."""

    __slots__ = ("display_name", "message_id", "subject", "text", "time", "url")

    def __init__(
        self,
        subject: str | int,
        text: str,
        message_id: str | int | None = None,
        time: datetime | str | float | None = None,
        display_name: str | None = None,
        url: str | None = None,
    ) -> None:
        if not isinstance(text, str):
            raise InputError(f"text must be a string, not {type(text).__name__}")
        if len(text) > MAX_TEXT_LENGTH:
            raise InputError(f"text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}")
        self.subject = validate_id(subject, "subject")
        self.text = text
        self.message_id = None if message_id is None else validate_id(message_id, "message_id")
        self.time = None if time is None else _parse_time(time)
        self.display_name = None if display_name is None else _clean_display_name(display_name)
        self.url = None if url is None else _validate_url(url)

    def __repr__(self) -> str:  # no text: reprs end up in logs
        return f"Message(subject={self.subject!r}, message_id={self.message_id!r}, {len(self.text)} characters)"

    @classmethod
    def from_record(cls, record: object) -> Message:
        """Build a message from a decoded JSON object, ignoring unknown fields."""
        if not isinstance(record, dict):
            raise InputError("a record must be a JSON object with subject and text")
        try:
            optional_values = map(record.get, ("message_id", "time", "display_name", "url"))
            return cls(record["subject"], record["text"], *optional_values)
        except KeyError as missing:
            raise InputError(f"the field {missing} is missing") from None


def validate_messages(messages: Iterable[Message]) -> list[Message]:
    messages = list(messages)
    if not all(isinstance(message, Message) for message in messages):
        raise InputError("observe_many takes Message objects; Message.from_record makes one from a dict")
    return messages

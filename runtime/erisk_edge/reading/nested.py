"""Messages inside JSON records: a subject's array of messages, and the replies of a thread."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..errors import InputError
from .columns import Columns, normalize_column_name
from .options import ReadOptions
from .rows import Row, format_count

MESSAGE_FIELDS = ("time", "date", "message_id")
_CONTAINER_TYPES = frozenset({list, dict})
_THREAD_KEYS = frozenset({"messages", "mensajes", "replies", "respuestas", "comments", "comentarios", "children"})
# These hold a copy of another message, or an earlier version of this one.
_COPY_KEY = re.compile(
    r"reply_?to|replied|respuesta_?a$|responde|quot|cita|referen|parent|retweet|forward|reenvi|original|pinned|edit",
    re.IGNORECASE,
)


class _NestedMessageReader:
    def __init__(self, options: ReadOptions) -> None:
        self._options, self.count = options, 0
        self._columns = Columns(["text"], [*MESSAGE_FIELDS, "round"], options.to_lenient())
        self._columns_with_subject = Columns(["text", "subject"], [*MESSAGE_FIELDS, "round"], options.to_lenient())
        # If an option names the subject's column, other keys of an item do not override the record's subject.
        subject_columns = Columns(["subject"], options=replace(options, lenient="subject" not in options.columns))
        self._has_subject = lru_cache(256)(lambda keys: not subject_columns.find_missing_fields(keys))
        self._has_text = lru_cache(256)(lambda keys: not self._columns.find_missing_fields(keys))

    def iter_array_messages(self, row: Row) -> Iterator[Row]:
        """Yield the items of `row`'s field `messages`. Those without a subject of their own take the row's."""
        if not isinstance(items := row.fields["messages"], list):
            raise InputError(
                f"{row.location}: messages must be a JSON array; if it is the text, give --column text=messages"
            )
        if not items:
            self._options.notify(f"{row.location}: skipped a subject with no messages")
        prefix = f"{row.location}, message"
        for number, item in enumerate(items, 1):
            record = item if isinstance(item, dict) else {"text": item}
            has_subject = self._options.nested and self._has_subject(tuple(record))
            message_row = (self._columns_with_subject if has_subject else self._columns).build_row(
                prefix, number, record
            )
            if not has_subject or message_row.get_optional("subject") is None:
                message_row.fields["subject"] = row.fields.get("subject")
            yield message_row
            yield from self.iter_replies(message_row)

    def iter_replies(self, row: Row, ignored_key: str = "") -> Iterator[Row]:
        """Yield every object with a subject and a text inside `row`, at any depth, in document order."""
        if not self._options.nested:
            return
        stack, number = _list_children({key: item for key, item in row.fields.items() if key != ignored_key}), 0
        while stack:
            key, value = stack.pop()
            if type(value) is list:
                stack += [(key, item) for item in reversed(value)]
                continue
            has_text = type(value) is dict and self._has_text(tuple(value))
            if has_text and self._has_subject(tuple(value)):
                number, self.count = number + 1, self.count + 1
                reply = self._columns_with_subject.build_row(f"{row.location}, nested message", number, value)
                if any(type(reply.fields[name]) in _CONTAINER_TYPES for name in ("subject", "text")):
                    raise InputError(f"{reply.location}: subject and text must be strings; --no-nested skips it")
                yield reply
            elif (has_text or type(value) is str) and "subject" in row.fields and _is_thread_key(key):
                raise InputError(
                    f"{row.location}: {key!r} holds texts with no subject: add one to each, or give --no-nested"
                )
            if type(value) is dict:
                stack += _list_children(value)


def _is_thread_key(key: str) -> bool:
    return normalize_column_name(key) in _THREAD_KEYS


def _list_children(record: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the arrays and objects of `record` that may hold new messages, last first."""
    items = reversed(record.items())
    return [(key, value) for key, value in items if type(value) in _CONTAINER_TYPES and not _COPY_KEY.search(key)]


def flatten_nested_messages(rows: Iterable[Row], options: ReadOptions) -> Iterator[Row]:
    """Yield one row for each message in `rows`."""
    reader, first_location = _NestedMessageReader(options), ""
    for row in rows:
        if "text" not in row.fields:
            yield from reader.iter_array_messages(row)
            yield from reader.iter_replies(row, "messages")
        elif row.is_from_export or _CONTAINER_TYPES.isdisjoint(map(type, row.fields.values())):
            yield row
            continue
        else:
            yield row
            yield from reader.iter_replies(row)
        if reader.count and not first_location:
            first_location = row.location
    if reader.count:
        options.notify(
            f"{first_location}: read {format_count(reader.count, 'nested message')} in all: "
            "give --no-nested if they are copies"
        )

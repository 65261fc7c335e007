"""Stable sorting of each subject's messages by time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..messages import Message
from .messages import read_row_messages
from .options import ReadOptions
from .rows import Row
from .sources import SourceFile
from .spool import Spool

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_MIN_TIME = -(2**62)


class BufferedMessage(NamedTuple):
    """A validated message and its source. It is buffered as a plain tuple, which pickles several times faster."""

    sort_key: int
    file_index: int
    subject: str
    text: str
    message_id: str | None
    has_time: bool
    display_name: str | None
    url: str | None
    location_prefix: str
    row_number: int

    @property
    def time(self) -> datetime | None:
        return _EPOCH + self.sort_key * _MICROSECOND if self.has_time else None

    def to_message(self, with_id: bool = True) -> Message:
        message = Message(self.subject, self.text, self.message_id if with_id else None, self.time)
        message.display_name, message.url = self.display_name, self.url
        return message


class _SortKey:
    """Returns a message's time in microseconds or, if it has none, that of the subject's previous message."""

    def __init__(self) -> None:
        self._latest: dict[str, int] = {}
        self.in_order = True

    def __call__(self, message: Message) -> int:
        previous = self._latest.get(message.subject, _MIN_TIME)
        if message.time is None:
            return previous
        current = self._latest[message.subject] = (message.time - _EPOCH) // _MICROSECOND
        if current < previous:
            self.in_order = False
        return current


def sort_by_time(messages: Sequence[Message]) -> list[Message]:
    return sorted(messages, key=_SortKey())


class SortedMessageBuffer(ExitStack):
    """The messages of a file, validated before any is scored, and buffered in bounded memory."""

    def __init__(self, source: Path, options: ReadOptions) -> None:
        super().__init__()
        self.origin = SourceFile.from_path(source).origin
        self.message_counts: Counter[str] = Counter()  # by subject
        self.names: dict[str, str] = {}  # by subject, where the file has them
        self.has_urls = False
        with ExitStack() as spools:
            self._buffer = spools.enter_context(Spool[tuple]())
            self._load_messages(read_row_messages(source, options))
            self.push(spools.pop_all())

    def _load_messages(self, messages: Iterable[tuple[Row, Message]]) -> None:
        get_sort_key, add_to_buffer = _SortKey(), self._buffer.add
        with Spool[tuple[int, int, int, str, int]](sort=True) as ids:
            for index, (row, message) in enumerate(messages):
                subject, text, message_id = message.subject, message.text, message.message_id
                key, has_time, name, url = get_sort_key(message), bool(message.time), message.display_name, message.url
                prefix, number = row.location_prefix, row.number
                item = key, index, subject, text, message_id, has_time, name, url, prefix, number
                add_to_buffer(item, 400 + len(text))
                self.message_counts[subject] += 1
                if message_id is not None:
                    ids.add((hash((subject, message_id)), index, hash(text), prefix, number), 200)
                if name:
                    self.names[subject] = name
                if url:
                    self.has_urls = True
            self.has_repeated_ids = _check_repeated_ids(ids)
        self.in_order = get_sort_key.in_order

    def iter_sorted(self) -> Iterator[BufferedMessage]:
        buffer = self._buffer
        if not self.in_order:
            buffer = self.enter_context(Spool[tuple](sort=True))
            for item in self._buffer:
                buffer.add(item, 400 + len(item[3]))
        return map(BufferedMessage._make, buffer)

    def restore_file_order(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[bytes]:
        """Sort `lines`, which are (file index, output) pairs in the order of `iter_sorted`, by index."""
        if not self.in_order:
            spool = self.enter_context(Spool[tuple[int, bytes]](sort=True))
            for line in lines:
                spool.add(line, 120 + len(line[1]))
            lines = spool
        return (line for _, line in lines)


def _check_repeated_ids(ids: Iterable[tuple[int, int, int, str, int]]) -> bool:
    """Return whether a subject and message ID occur twice. Raise InputError if their texts differ."""
    previous, has_repeats = None, False
    for entry in ids:
        has_repeats |= (is_repeat := previous is not None and entry[0] == previous[0])
        if previous and is_repeat and entry[2] != previous[2]:
            raise InputError(
                f"{entry[3]} {entry[4]}: the subject and message_id of {previous[3].rpartition(', ')[2]} "
                f"{previous[4]}, but another text: correct the id, or leave the ids out with --column message_id="
            )
        previous = entry
    return has_repeats

"""JSON Lines, JSON arrays, objects that wrap an array of records, and chat exports in JSON."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from ...errors import InputError
from ..columns import Columns
from ..options import ReadOptions
from ..rows import Row
from . import discord, telegram
from .json_stream import JsonStream

_Converter = Callable[[str, int, Any], Row | None]  # from a location prefix, a number and a record


class JsonRowReader:
    def __init__(self, origin: str, columns: Columns, options: ReadOptions) -> None:
        self._origin, self._columns, self._options = origin, columns, options
        self._telegram = telegram.TelegramReader(origin, columns, options)
        self._discord = discord.DiscordReader(origin, columns, options)
        self._line_prefix, self._record_prefix = f"{origin}, line", f"{origin}, record"
        self._record_count = 0

    def read_rows(self, stream: JsonStream) -> Iterator[Row]:
        if stream.peek_char() == "{":
            yield from self._read_first_object(stream)
        while char := stream.peek_char():
            line_number = stream.line_number
            if char == "[":
                yield from self._read_array(stream.iter_items(), self._convert_record)
            elif type(value := stream.read_value()) is dict and "text" in value and "type" not in value:  # fast path
                yield self._columns.build_row(self._line_prefix, line_number, value)
            else:
                yield from self._unwrap_value(line_number, value)
        self._telegram.report_skipped()
        self._discord.report_skipped()

    def _find_export_converter(self, fields: dict[str, Any]) -> _Converter | None:
        """Return the converter for `messages` if the other `fields` are those of a chat export."""
        if telegram.is_chat(fields):
            return partial(self._telegram.convert_entry, fields)
        return partial(self._discord.convert_entry, fields) if discord.is_channel(fields) else None

    def _read_first_object(self, stream: JsonStream) -> Iterator[Row]:
        """Read the object key by key, so that the messages of a chat export are streamed."""
        line_number, fields = stream.line_number, dict[str, Any]()
        for key in stream.iter_keys():
            if stream.peek_char() == "[" and key == "messages" and (convert := self._find_export_converter(fields)):
                yield from self._read_array(stream.iter_items(), convert)
                fields[key] = []
            else:
                fields[key] = stream.read_value()
        yield from self._unwrap_value(line_number, fields)

    def _unwrap_value(self, line_number: int, value: Any) -> Iterator[Row]:
        if isinstance(value, dict) and not telegram.is_entry(value):
            if isinstance(value.get("messages"), list) and (convert := self._find_export_converter(value)):
                yield from self._read_array(value["messages"], convert)
                return
            if chats := telegram.select_account_chats(value, self._origin, self._options):
                for chat in chats:
                    convert = partial(self._telegram.convert_entry, chat, qualify_id=len(chats) > 1)
                    yield from self._read_array(chat["messages"], convert)
                return
            arrays = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
            find_missing_fields = self._columns.find_missing_fields
            if len(arrays) == 1 and find_missing_fields(list(value)) and not find_missing_fields(list(arrays[0][0])):
                yield from self._read_array(arrays[0], self._convert_record)
                return
        if row := self._convert_record(self._line_prefix, line_number, value):
            yield row

    def _read_array(self, records: Iterable[Any], convert: _Converter) -> Iterator[Row]:
        for self._record_count, record in enumerate(records, self._record_count + 1):  # noqa: B020
            if type(record) is not dict:
                raise InputError(f"{self._record_prefix} {self._record_count}: a record must be a JSON object")
            if row := convert(self._record_prefix, self._record_count, record):
                yield row

    def _convert_record(self, prefix: str, number: int, record: Any) -> Row | None:
        if telegram.is_entry(record):
            return self._telegram.convert_entry({}, prefix, number, record)
        return self._columns.build_row(prefix, number, record)

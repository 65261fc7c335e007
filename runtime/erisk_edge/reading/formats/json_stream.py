"""Incremental JSON parsing, one value at a time.

Streaming libraries reject NaN and lone surrogates, which occur in MentalRiskES files and chat exports; `json` does not.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from ...errors import InputError
from ..sources import MAX_BYTES, SourceFile

CHUNK_SIZE = 2**16
MAX_DECOMPRESSED_VALUE_LENGTH = 2**24  # decoded JSON takes up to 25 times its length in memory
_NON_WHITESPACE = re.compile(r"[^ \t\r\n\ufeff]")
_ITEM_SEPARATOR = re.compile(r"[ \t\r\n]*,[ \t\r\n]*(?=\{)")
_TELEGRAM_ESCAPE = re.compile(r"\\\\|\\x([01][0-9A-Fa-f])")  # older exporters write control characters as \xNN
_MARGIN = 32  # a number, an escape or a literal this close to the end of the buffer may be truncated
_decode = json.JSONDecoder().raw_decode


class JsonStream:
    """Parses `start`, which begins on line `line_number` of `file`, and then the rest of `text`."""

    def __init__(self, file: SourceFile, text: IO[str], start: str, line_number: int) -> None:
        self._text, self._origin = text, file.origin
        self._is_compressed = file.is_gzip or file.was_decompressed
        self._buffer, self._offset = start, 0
        self._line_number, self._counted_offset = line_number, 0

    @property
    def line_number(self) -> int:
        self._line_number += self._buffer.count("\n", self._counted_offset, self._offset)
        self._counted_offset = self._offset
        return self._line_number

    def _extend_buffer(self) -> bool:
        """Double the unread buffer, so that a long value is parsed O(log n) times. Return False at end of file."""
        line_number, unread = self.line_number, self._buffer[self._offset :]
        limit = MAX_DECOMPRESSED_VALUE_LENGTH if self._is_compressed else MAX_BYTES
        if len(unread) > limit:
            raise InputError(
                f"{self._origin}, line {line_number}: one JSON value exceeds the limit of {limit:,} characters"
                + (" for a compressed file: decompress it first" if self._is_compressed else "")
            )
        if chunk := self._text.read(max(min(len(unread), limit - len(unread)), CHUNK_SIZE)):
            self._buffer, self._offset, self._counted_offset = unread + chunk, 0, 0
        return bool(chunk)

    def _build_syntax_error(self, cause: str) -> InputError:
        return InputError(f"{self._origin}, line {self.line_number}: not valid JSON: {cause}")

    def peek_char(self) -> str:
        """Return the next non-whitespace character, or "" at end of file."""
        while not (match := _NON_WHITESPACE.search(self._buffer, self._offset)):
            self._offset = len(self._buffer)
            if not self._extend_buffer():
                return ""
        self._offset = match.start()
        return match[0]

    def _consume_char(self, expected: str) -> str:
        if not (char := self.peek_char()) or char not in expected:
            raise self._build_syntax_error(f"expected {' or '.join(expected)}" if char else "the file is truncated")
        self._offset += 1
        return char

    def read_value(self) -> Any:
        """Return the value that `peek_char` has found."""
        while True:
            try:
                value, end = _decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                self._recover_from_error(error)
            except RecursionError, ValueError:
                raise self._build_syntax_error("it is nested too deeply or has a number with too many digits") from None
            else:
                if end <= len(self._buffer) - _MARGIN or not self._extend_buffer():
                    self._offset = end
                    return value

    def _recover_from_error(self, error: json.JSONDecodeError) -> None:
        """Prepare the buffer for another attempt, or raise InputError if the JSON is invalid."""
        if error.msg.startswith("Invalid \\escape") and _TELEGRAM_ESCAPE.match(self._buffer, error.pos):
            rest = _TELEGRAM_ESCAPE.sub(
                lambda match: f"\\u00{match[1]}" if match[1] else match[0], self._buffer[error.pos :]
            )
            self._buffer = self._buffer[: error.pos] + rest
            return
        is_truncated = error.pos > len(self._buffer) - _MARGIN or error.msg.startswith("Unterminated")
        if not (is_truncated and self._extend_buffer()):
            line_offset = self._buffer.count("\n", self._offset, error.pos)
            suffix = f", on line {self.line_number + line_offset}" if line_offset else ""
            raise self._build_syntax_error(error.msg.removesuffix(" at").removesuffix(" starting") + suffix) from None

    def iter_items(self) -> Iterator[Any]:
        """Yield the elements of the next array."""
        self._consume_char("[")
        while self.peek_char() != "]":
            yield self.read_value()
            while separator := _ITEM_SEPARATOR.match(self._buffer, self._offset):  # fast path
                self._offset = separator.end()
                yield self.read_value()
            if self._consume_char(",]") == "]":
                return
        self._consume_char("]")

    def iter_keys(self) -> Iterator[str]:
        """Yield the keys of the next object. The caller must consume each key's value."""
        self._consume_char("{")
        while (char := self.peek_char()) != "}":
            if char != '"':
                self._consume_char('"')
            key = self.read_value()
            self._consume_char(":")
            yield key
            if self._consume_char(",}") == "}":
                return
        self._consume_char("}")

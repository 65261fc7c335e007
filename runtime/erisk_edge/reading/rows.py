"""A row of named fields with its file location."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from ..errors import InputError


@contextmanager
def prefix_error_location(location: str) -> Iterator[None]:
    """Prefix the message of any InputError raised in the block with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def is_blank(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())  # NaN != NaN


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Row(msgspec.Struct):
    """Values from CSV files and worksheets are strings. Values from JSON keep their types."""

    location_prefix: str  # precedes `number` in `location`, such as "chat.csv, line"
    number: int
    fields: dict[str, Any]
    is_from_export: bool = False  # a chat program wrote it, so its subject is a sender, spelled exactly

    def __repr__(self) -> str:  # omits the fields, since reprs are logged
        return f"Row({self.location})"

    @property
    def location(self) -> str:
        return f"{self.location_prefix} {self.number}"

    def get_required(self, name: str) -> Any:
        if name not in self.fields:
            raise InputError(f"the field {name!r} is missing")
        return self.fields[name]

    def get_optional(self, name: str) -> Any:
        value = self.fields.get(name)
        return None if is_blank(value) else value

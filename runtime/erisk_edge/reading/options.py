"""Options that disambiguate an input file."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

Dates = Literal["day-first", "month-first", "seconds"]
SubjectCase = Literal["keep", "ignore"]


@dataclass(frozen=True)
class ReadOptions:
    """The command-line reading options. `notify` receives a warning for any content that is skipped."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by field: "heading|other", "2", or "" for none
    encodings: Mapping[str, str] = field(default_factory=dict)  # by file name, or under "" for every file
    dates: Dates | None = None
    sheets: Sequence[str] = ()  # or Telegram chats, or files of a zip archive
    quotes: bool | None = None
    subject_case: SubjectCase | None = None
    notify: Callable[[str], None] = logging.getLogger(__name__).warning
    lenient: bool = False
    nested: bool = True  # whether messages inside a JSON record, such as replies, are read
    bot_ids: bool = False  # whether a Telegram export gets the bot's message IDs, or None where they cannot match

    def to_lenient(self) -> Self:
        """Return options for a secondary file, such as gold labels, which may lack the selected columns and sheets."""
        return replace(self, lenient=True)


DEFAULTS = ReadOptions()

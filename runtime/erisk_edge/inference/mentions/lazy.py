"""Mentions that are computed on first access."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...results import Mention


class LazyMentions(Sequence[Mention]):
    """Compares, copies and pickles as a list. It references `text` until the first access."""

    __slots__ = ("_find_mentions", "_value")

    def __init__(self, find_mentions: Callable[[str], list[Mention]], text: str) -> None:
        self._find_mentions = find_mentions
        self._value: str | list[Mention] = text

    def _get_mentions(self) -> list[Mention]:
        if isinstance(value := self._value, str):
            value = self._value = self._find_mentions(value)
        return value

    def __getitem__(self, index: Any) -> Any:
        return self._get_mentions()[index]

    def __len__(self) -> int:
        return len(self._get_mentions())

    def __iter__(self) -> Iterator[Mention]:
        return iter(self._get_mentions())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._get_mentions() == list(other)

    def __repr__(self) -> str:
        return repr(self._get_mentions())

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._get_mentions(),)

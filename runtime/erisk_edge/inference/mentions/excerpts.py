"""Prepares a message for the tagger, whose cost per segment is far above the encoder's cost per character."""

import re

import numpy as np

from .spans import Span

_INVISIBLE = re.compile(
    "([\u00ad\u034f\u061c\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\U000e0000-\U000e01ef])"
)
_SYMBOL_RUN = re.compile(r"\W\W{16}")
_SYMBOL_RUN_INTERIOR = re.compile(r"(?<=\W{8})(\W+)(?=\W{8})")
_EXPANDING = re.compile("[^\0-\u036f\u2010-\u2027]")  # an emoji or a non-Latin letter can fold or tokenize to dozens
_MIN_EXPANDING_BUDGET = 48
_BLOCK_LENGTH, _CONTEXT_LENGTH = 320, 48  # characters
_BLOCK = re.compile(rf".{{1,{_BLOCK_LENGTH}}}(?:\Z|\s)|.{{1,{_BLOCK_LENGTH}}}\W|.{{{_BLOCK_LENGTH}}}", re.DOTALL)
_CONTEXT_END = re.compile(rf".{{0,{_CONTEXT_LENGTH}}}(?=\Z|\W)", re.DOTALL)


class CleanedText:
    """Drops invisible characters, replaces expanding ones beyond a budget with "*", and shortens runs of symbols."""

    def __init__(self, text: str) -> None:
        self._deletions: list[list[str]] = []  # of each pass: kept and deleted parts, alternating
        if not text.isascii():
            text = self._delete_matches(_INVISIBLE, text)
            if len(text) > _MIN_EXPANDING_BUDGET:
                tail = _EXPANDING.split(text, _MIN_EXPANDING_BUDGET + len(text) // 256)[-1]
                text = text[: len(text) - len(tail)] + _EXPANDING.sub("*", tail)
        self.text = self._delete_matches(_SYMBOL_RUN_INTERIOR, text) if _SYMBOL_RUN.search(text) else text

    def _delete_matches(self, pattern: re.Pattern[str], text: str) -> str:
        if len(parts := pattern.split(text)) > 1:
            self._deletions.append(parts)
        return "".join(parts[::2])

    def to_source_spans(self, spans: list[Span]) -> list[Span]:
        """Convert `spans` in `text` to offsets into the original."""
        for parts in reversed(self._deletions) if spans else ():
            is_kept = np.arange(len(parts)) % 2 == 0
            offsets = np.flatnonzero(is_kept.repeat(list(map(len, parts)))).tolist()
            spans = [(offsets[start], offsets[end - 1] + 1) for start, end in spans]
        return spans


def split_blocks(text: str) -> list[Span]:
    """Return consecutive spans of at most _BLOCK_LENGTH + 1 characters that end at whitespace where possible."""
    return [block.span() for block in _BLOCK.finditer(text)]


def add_context(text: str, start: int, end: int) -> Span:
    """Extend a block on both sides, so that it contains any mention that crosses its boundaries."""
    context = _CONTEXT_END.match(text, end)
    return max(0, start - _CONTEXT_LENGTH), context.end() if context else end

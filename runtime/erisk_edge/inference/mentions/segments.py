"""Splits a text into segments, at whose boundaries a mention can start or end. Stored bundles depend on the rules."""

import re
from collections.abc import Iterator
from itertools import pairwise

import msgspec

from ..normalization import fold_text

_ACCENTS = "\u0300-\u036f"
LETTERS = rf"(?:[^\W\d_]++[{_ACCENTS}]*+)++"
_SEGMENT = re.compile(
    rf"(?P<link>(?:https?://|www\.)\S+)|(?P<word>{LETTERS})|\d+|(?P<newline>\n\s*)|\S[{_ACCENTS}\ufe0f]*+"
)
# Matches a word encoded as "A" (uppercase), "a" (lowercase) and "m" (combining mark): DíaMundial, TDAHAdultos.
_CASE_BOUNDARY = re.compile("a[m]*+(?=A)|Am*+(?=Am*+am*+a)")
LINK = "://"
JOINERS = frozenset("#@_-")  # these don't interrupt a term


class Segment(msgspec.Struct, gc=False):
    """`key` is the folded text. `tag` is the "#" or "@" of the enclosing hashtag or handle, if any."""

    start: int
    end: int
    key: str
    tag: str
    follows_space: bool


def _split_camel_case(word: str, start: int, tag: str, follows_space: bool) -> Iterator[Segment]:
    cases = "".join(["A" if char.isupper() else "a" if char.isalpha() else "m" for char in word])
    for left, right in pairwise([0, *(match.end() for match in _CASE_BOUNDARY.finditer(cases)), len(word)]):
        yield Segment(start + left, start + right, fold_text(word[left:right]), tag, follows_space and not left)


def segment_text(text: str) -> list[Segment]:
    segments: list[Segment] = []
    tag, previous_end = "", -1
    for match in _SEGMENT.finditer(text):
        (start, end), surface, kind = match.span(), match[0], match.lastgroup
        follows_space, previous_end = start > previous_end or kind == "newline", end
        if follows_space or not (kind == "word" or surface.isdigit() or surface == "_"):
            tag = ""
        if kind == "word":
            if surface[1:].islower() or surface.isupper() or len(surface) == 1:
                segments.append(Segment(start, end, fold_text(surface), tag, follows_space))
            else:
                segments += _split_camel_case(surface, start, tag, follows_space)
            continue
        key = LINK if kind == "link" else "\n" if kind == "newline" else fold_text(surface)
        # A handle starts a word, so "cansad@s" contains none.
        opens_tag = surface == "#" or (surface == "@" and (follows_space or not segments[-1].key.isalnum()))
        segments.append(Segment(start, end, key, tag, follows_space))
        if opens_tag:
            tag = surface
    return segments


def split_segment(text: str, segment: Segment, offsets: list[int]) -> Iterator[Segment]:
    """Yield the parts of `segment`, split at ascending `offsets` into its key."""
    source_indices = [index for index in range(segment.start, segment.end) for _ in fold_text(text[index])]
    starts = [segment.start, *(source_indices[offset] for offset in offsets), segment.end]
    for index, (left, right) in enumerate(pairwise([0, *offsets, len(segment.key)])):
        yield Segment(
            starts[index], starts[index + 1], segment.key[left:right], segment.tag, segment.follows_space and not index
        )

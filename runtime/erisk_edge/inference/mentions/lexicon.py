"""Matches known terms regardless of case, accents and spacing, also inside hashtags and handles."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

import msgspec
from ahocorasick_rs import AhoCorasick, Implementation

from .segments import JOINERS, Segment, segment_text, split_segment

# A learned term's level is its binned precision in training. User terms rank above every learned level.
MAX_CONFIDENCE_LEVEL, USER_TERM_LEVEL = 4, 5
STANDALONE_LEVEL = 2  # the minimum for a term to be reported where the tagger does not run
_MIN_INFIX_LENGTH = 4
_MAX_ACRONYM_LENGTH = 5


class Term(msgspec.Struct, frozen=True, array_like=True):
    """`words` are folded and separated by single spaces. With `uppercase`, only uppercase text matches."""

    words: str
    level: int
    uppercase: bool = False


type _KeyMatch = tuple[int, int, Term]  # offsets into the concatenated segment keys


class Match(NamedTuple):
    """The segment range [first, stop)."""

    first: int
    stop: int
    term: Term


def normalize_term(text: str) -> str:
    return "".join(
        " " * segment.follows_space + segment.key * (segment.key not in JOINERS) for segment in segment_text(text)
    ).strip()


def is_acronym(text: str) -> bool:
    """An acronym is case-sensitive: in lowercase, ETC and LES are ordinary words."""
    return len(text) <= _MAX_ACRONYM_LENGTH and text.isupper()


def build_user_term(text: str) -> Term:
    return Term(normalize_term(text.replace("-", " ")), USER_TERM_LEVEL, is_acronym(text))


class Lexicon:
    def __init__(self, terms: Iterable[Term]) -> None:
        terms_by_key: dict[str, list[Term]] = defaultdict(list)
        for term in sorted(terms, key=lambda term: -term.level):
            if joined_key := "".join(term.words.split()):
                terms_by_key[joined_key].append(term)
        self._terms = list(terms_by_key.values())
        self._matcher = AhoCorasick(terms_by_key, implementation=Implementation.ContiguousNFA)

    def match_text(self, text: str) -> tuple[list[Segment], list[Match]]:
        """Return the segments, split where a term ends inside a tag, and the longest non-overlapping matches."""
        segments = segment_text(text)
        joined_key, offsets = _join_keys(segments)
        selected = _select_longest(self._find_candidates(text, segments, joined_key, offsets), len(joined_key))
        inner_boundaries = {boundary for start, end, _ in selected for boundary in (start, end)}.difference(offsets)
        if inner_boundaries:
            splits = defaultdict(list)
            for boundary in sorted(inner_boundaries):
                index = bisect_right(offsets, boundary) - 1
                splits[index].append(boundary - offsets[index])
            for index in reversed(splits):
                segments[index : index + 1] = split_segment(text, segments[index], splits[index])
            offsets = _join_keys(segments)[1]
        return segments, [
            Match(bisect_right(offsets, start) - 1, bisect_left(offsets, end), term) for start, end, term in selected
        ]

    def _find_candidates(
        self, text: str, segments: list[Segment], joined_key: str, offsets: list[int]
    ) -> list[_KeyMatch]:
        space_counts = list(accumulate([segment.follows_space for segment in segments]))
        candidates = []
        is_uppercase: dict[tuple[int, int], bool] = {}  # cached: a long hashtag can contain many matches
        for index, start, end in self._matcher.find_matches_as_indexes(joined_key, overlapping=True):
            first, may_split = bisect_right(offsets, start) - 1, end - start >= _MIN_INFIX_LENGTH
            if start != offsets[first] and not (may_split and segments[first].tag):
                continue
            last = bisect_left(offsets, end) - 1
            if end != offsets[last + 1] and not (may_split and segments[last].tag):
                continue
            for term in self._terms[index]:
                # Spaces may be missing from the text, but not added: "si da" is not "sida".
                if space_counts[last] - space_counts[first] > term.words.count(" "):
                    continue
                if term.uppercase and (first, last) not in is_uppercase:
                    is_uppercase[first, last] = text[segments[first].start : segments[last].end].isupper()
                if not term.uppercase or is_uppercase[first, last]:
                    candidates.append((start, end, term))
                    break
        return candidates


def _join_keys(segments: list[Segment]) -> tuple[str, list[int]]:
    """Return the concatenated keys without joiners, and each segment's offset in it followed by its length."""
    keys = ["" if segment.key in JOINERS else segment.key for segment in segments]
    return "".join(keys), list(accumulate(map(len, keys), initial=0))


def _select_longest(candidates: list[_KeyMatch], key_length: int) -> list[_KeyMatch]:
    """Resolve overlaps in favor of user terms, then of longer matches."""
    candidates.sort(key=lambda match: (match[2].level < USER_TERM_LEVEL, match[0] - match[1]))
    occupied, selected = bytearray(key_length), []
    for start, end, term in candidates:
        if 1 not in occupied[start:end]:
            occupied[start:end] = b"\1" * (end - start)
            selected.append((start, end, term))
    return sorted(selected, key=itemgetter(0))

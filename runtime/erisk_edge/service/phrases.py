"""The operator's phrases, which always raise an alert."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

import ahocorasick_rs

from ..decoding import read_text_lines
from ..errors import InputError
from ..inference.bundle import SPELLING, Bundle
from ..inference.normalization import Normalizer
from ..inference.spelling import SpellingTables
from .scoring import LONG_TEXT_LENGTH

MAX_PHRASE_LENGTH = 200
_SUBSTITUTES = {"a": "4@", "b": "8", "e": "3€", "i": "1!¡", "l": "1", "o": "0", "s": "5$", "t": "7"}
# A skeleton omits separators, and every letter that has substitutes along with them.
_SKELETON_DELETIONS = re.compile(f"[^\\w\u2190-\U0010ffff]|[_{''.join(_SUBSTITUTES)}0-9]")
_REPEATED_CHARACTER = re.compile(r"(.)\1+")
_LETTER_SEPARATOR = r"[\W_]{1,3}"
_PUNCTUATION = r"[.\-_*/·,'’]"


def _compute_skeleton(text: str) -> str:
    """Return the letters that every disguise of `text` shares, for a linear-time prefilter."""
    return _REPEATED_CHARACTER.sub(r"\1", _SKELETON_DELETIONS.sub("", text))


def _build_word_pattern(word: str) -> str:
    """Match `word` with repeated or substituted letters, with punctuation inside it, or spelled with spaces."""
    if not word.isalnum() or word.isdigit():
        return re.escape(word)
    letter_classes = [f"[{letter}{_SUBSTITUTES.get(letter, '')}]" for letter in word]
    # Possessive, and only at the end of a run of equal letters, so that matching never backtracks.
    repeats = ["" if letter == following else f"{letter}*+" for letter, following in zip_longest(word, word[1:])]
    joined = f"{_PUNCTUATION}?".join(map(str.__add__, letter_classes, repeats, strict=True))
    return f"(?:{joined}|{_LETTER_SEPARATOR.join(letter_classes)})"


def _compile_phrase(words: list[str]) -> re.Pattern[str]:
    start = r"(?<![^\W_])" if words[0].isalnum() else ""
    end = r"(?![^\W_])" if words[-1].isalnum() else ""
    if words[0].isalpha():  # "350" is a number, not a disguise of "eso"
        start += r"(?!\d{2,}+(?![^\W_]))"
    return re.compile(start + r"[\W_]{0,8}".join(map(_build_word_pattern, words)) + end)


class PhraseMatcher:
    """Matches whole words, ignoring case, accents, markup and disguised letters. Quoted lines do not count."""

    def __init__(self, phrases: Iterable[str] | Path, bundle: Bundle) -> None:
        if isinstance(phrases, Path):
            phrases = [line for line in read_text_lines(phrases) if line.strip() and not line.startswith("# ")]
        elif isinstance(phrases, str):
            raise InputError("alert_phrases must be a list of strings or a pathlib.Path, not a string")
        tables = bundle if SPELLING in bundle.files else Bundle.from_directory()  # for its lookalike letters
        spelling = tables.decode_json_file(SPELLING, SpellingTables) if SPELLING in tables.files else None
        self._normalize = Normalizer(["quotes", "markup", "lookalikes", "fold"], {}, spelling)
        self._normalize_long = Normalizer(["quotes", "markup", "lookalikes", "symbol_limit", "fold"], {}, spelling)
        self._patterns: dict[str, list[re.Pattern[str]]] = {}
        for number, phrase in enumerate(phrases, 1):
            is_valid = isinstance(phrase, str) and len(phrase) <= MAX_PHRASE_LENGTH
            words = re.findall(r"[^\W_]+|[\u2190-\U0010ffff]", self._normalize(phrase)) if is_valid else []
            if not words:
                raise InputError(f"alert phrase {number} must have a word and at most {MAX_PHRASE_LENGTH} characters")
            self._patterns.setdefault(_compute_skeleton("".join(words)), []).append(_compile_phrase(words))
        self._unfiltered_patterns = self._patterns.pop("", [])
        self._prefilter = ahocorasick_rs.AhoCorasick(self._patterns)

    def matches_text(self, text: str) -> bool:
        text = (self._normalize_long if len(text) > LONG_TEXT_LENGTH else self._normalize)(text)
        skeletons = set(self._prefilter.find_matches_as_strings(_compute_skeleton(text), overlapping=True))
        patterns = [pattern for skeleton in skeletons for pattern in self._patterns[skeleton]]
        return any(pattern.search(text) for pattern in patterns + self._unfiltered_patterns)

"""Normalizer steps that restore disguised words, from the tables in a bundle's `spelling.json`.

Stored bundles depend on their exact behavior, like that of every normalizer step.
"""

import math
import re
from collections.abc import Callable
from functools import cached_property
from itertools import islice, product

import msgspec

_MAX_WORD_LENGTH = 16
_MAX_CANDIDATES = 36
_UNKNOWN_LETTER_COST = 12.0  # a known word costs the logarithm of its frequency rank, at most about 11
_SUBSTITUTES = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "7": "t", "8": "b"}
_SUBSTITUTES |= {"@": "ao", "$": "s", "!": "i", "¡": "i", "€": "e", "*": "aeiouc"}
_DIGITS_TO_LETTERS = str.maketrans({digit: letters[0] for digit, letters in _SUBSTITUTES.items() if digit.isdigit()})

_BEYOND_LATIN_1 = re.compile(r"[^\x00-\xff]")
_SUBSTITUTE = re.compile(r"[0-9@$€!¡*](?:(?<![!¡*])|(?<=\w.)\w)")
# A final "@" or "@s" marks gender, and "!" or "*" stands for a letter only inside a word.
_SUBSTITUTED_WORD = re.compile(
    r"(?<![\w@$€])(?=[^\W\d]{0,24}+(?:[0-9$€]|@(?!s?(?!\w))|[!¡*]\w))(?:[\w@$€]|(?<=\w)[!¡*](?=\w)){2,24}+(?![\w@$€])"
)
_INNER_DIGIT = re.compile(r"[a-z][0134578]+[a-z]")
_SEPARATED_LETTERS = re.compile(r"(?<![^\W_])[^\W_](?:[ .\-_*/·,]{1,3}+[^\W_](?![^\W_])){3,60}")
_SEPARATED_LETTERS_GUARD = re.compile(r"[ .\-_*/·,].[ .\-_*/·,]{1,3}+.[ .\-_*/·,]")  # faster, and matches more
_INNER_SEPARATOR = re.compile(r"[.\-_/·](?<=\w.)\w")
_SPLIT_WORD = re.compile(r"(?<![\w.\-/·])[^\W\d_]{1,12}+(?:[.\-_/·][^\W\d_]{1,12}+){1,5}+")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_UNSPACED_HASHTAG = re.compile(r"#(?:[^\W\dA-Z_]{5,60}+|[A-ZÁÉÍÓÚÑ](?:[A-ZÁÉÍÓÚÑ]{4,60}+|[^\W\dA-Z_]{4,60}+))(?!\w)")


class SpellingTables(msgspec.Struct, frozen=True):
    lookalikes: dict[str, str] = {}  # character: the ASCII letter that it resembles
    words: str = ""  # folded and space-separated, the most frequent first


class SpellingRestorer:
    """`fold` lower-cases text and strips its accents, as in `tables.words`."""

    def __init__(self, tables: SpellingTables, fold: Callable[[str], str]) -> None:
        self._lookalikes, self._words, self._fold = str.maketrans(tables.lookalikes), tables.words, fold

    @cached_property
    def _word_costs(self) -> dict[str, float]:
        return {word: math.log(rank) + 2 for rank, word in enumerate(self._words.split(), 1)}

    def replace_lookalikes(self, text: str) -> str:
        return text.translate(self._lookalikes) if not text.isascii() and _BEYOND_LATIN_1.search(text) else text

    def restore_words(self, text: str) -> str:
        """Undo separated letters ("m o r i r"), split words ("mo-rir"), substitutes ("m0r1r") and unspaced hashtags."""
        if _SEPARATED_LETTERS_GUARD.search(text):
            text = _SEPARATED_LETTERS.sub(self._join_letters, text)
        if _INNER_SEPARATOR.search(text):
            text = _SPLIT_WORD.sub(self._join_word, text)
        if _SUBSTITUTE.search(text):
            text = _SUBSTITUTED_WORD.sub(self._replace_substitutes, text)
        return _UNSPACED_HASHTAG.sub(self._segment_hashtag, text) if "#" in text else text

    def _join_letters(self, match: re.Match[str]) -> str:
        letters = self._fold(_NOT_ALPHANUMERIC.sub("", match[0]))
        if 2 * sum(map(str.isdigit, letters)) > len(letters):
            return match[0]
        return self._segment_words(letters.translate(_DIGITS_TO_LETTERS))

    def _join_word(self, match: re.Match[str]) -> str:
        word = self._fold(_NOT_ALPHANUMERIC.sub("", match[0]))
        return word if len(word) >= 5 and word in self._word_costs else match[0]

    def _replace_substitutes(self, match: re.Match[str]) -> str:
        word = self._fold(match[0])
        if not any(map(str.isalpha, word)):
            return match[0]
        candidates = map("".join, product(*(_SUBSTITUTES.get(character, character) for character in word)))
        if known := [candidate for candidate in islice(candidates, _MAX_CANDIDATES) if candidate in self._word_costs]:
            return min(known, key=self._word_costs.__getitem__)
        return word.translate(_DIGITS_TO_LETTERS) if _INNER_DIGIT.search(word) else match[0]

    def _segment_hashtag(self, match: re.Match[str]) -> str:
        return f" {self._segment_words(self._fold(match[0][1:]))}"

    def _segment_words(self, letters: str) -> str:
        """Insert spaces by Viterbi search over unigram costs. Consecutive unknown letters stay joined."""
        get_cost, best = self._word_costs.get, [(0.0, "")]
        for end in range(1, len(letters) + 1):
            cost, text = best[-1][0] + _UNKNOWN_LETTER_COST, best[-1][1] + letters[end - 1]
            for start in range(max(0, end - _MAX_WORD_LENGTH), end):
                if (word_cost := get_cost(letters[start:end])) and best[start][0] + word_cost < cost:
                    cost, text = best[start][0] + word_cost, f"{best[start][1]} {letters[start:end]} "
            best.append((cost, text))
        return best[-1][1]

"""Builds the tables of the `lookalikes` and `spelling` normalizer steps, which are frozen into the bundle."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from string import ascii_letters

from confusable_homoglyphs.confusables import confusables_data

from erisk_edge.inference.normalization import fold_text
from erisk_edge.inference.spelling import SpellingTables

_WORD = re.compile(r"(?<![#@\w])[a-z]{1,16}(?!\w)")
_MIN_WORD_COUNT = 3
_SHORT_WORD_RANKS = {1: 30, 2: 300, 3: 3000}  # length: maximum rank; rare short words make any string segmentable
_STYLED_LETTER = re.compile(
    r"(?:(?:LATIN|MODIFIER) LETTER SMALL CAPITAL|(?:CIRCLED|SQUARED) LATIN CAPITAL LETTER|INDICATOR SYMBOL LETTER)"
    r" (\w)$"
)


def _find_ascii_letter(character: str) -> str | None:
    if styled := _STYLED_LETTER.search(unicodedata.name(character, "")):
        return styled[1].lower()
    if len(folded := fold_text(character)) == 1 and folded in ascii_letters:
        return folded
    if not character.isalpha():
        return None
    # Cyrillic "м" has no ASCII confusable, but its capital has.
    for variant in (character, character.upper()):
        for homoglyph in confusables_data.get(variant, ()):
            if len(letter := homoglyph["c"]) == 1 and letter in ascii_letters:
                return "i" if letter == "l" and variant.isupper() else letter.lower()
    return None


@cache
def build_lookalike_table() -> dict[str, str]:
    """Map characters beyond Latin-1 to ASCII letters, by Unicode's names, decompositions and confusables data."""
    letters = {character: _find_ascii_letter(character) for character in map(chr, range(0x100, 0x1F200))}
    letters["ǫ"] = "q"  # small-capital generators use it, because few fonts have a small capital Q
    return {character: letter for character, letter in letters.items() if letter}


def build_spelling_tables(texts: Iterable[str], word_count: int) -> SpellingTables:
    counts = Counter(word for text in texts for word in _WORD.findall(fold_text(text)))
    ranked = enumerate(word for word, count in counts.most_common(word_count) if count >= _MIN_WORD_COUNT)
    words = (word for rank, word in ranked if rank < _SHORT_WORD_RANKS.get(len(word), word_count))
    return SpellingTables(build_lookalike_table(), " ".join(words))

"""A word-level filter that decides whether the tagger runs. Most chat names no disease."""

import re
from collections.abc import Iterable, Sequence

from ..normalization import fold_text
from .features import hash_affix_features
from .lexicon import Lexicon, Term, is_acronym
from .segments import LETTERS

_WORD = re.compile(LETTERS)
_TAG = re.compile(r"[#@][\w\u0300-\u036f]+")


def extract_prefilter_words(text: str) -> list[str]:
    """Return the folded words of `text`, with acronyms in uppercase."""
    return [fold_text(word).upper() if is_acronym(word) else fold_text(word) for word in _WORD.findall(text)]


class MentionPrefilter:
    """A word is a candidate if its affix features' weights sum to over 0, or it represents a reliable term.

    `vocabulary` is scored in advance. Nothing is cached from messages, which must not outlive their subject's erasure.
    """

    def __init__(
        self, weights: Sequence[int], reliable_terms: Iterable[Term], lexicon: Lexicon, vocabulary: Iterable[str]
    ) -> None:
        self._weights, self._lexicon = weights, lexicon
        self._trigger_words: set[str] = set()
        self._has_letterless_term = False
        for term in reliable_terms:
            words = extract_prefilter_words(term.words.upper() if term.uppercase else term.words)
            self._has_letterless_term |= not words
            if words:  # represented by its highest-scoring word and by its concatenated words
                self._trigger_words.update([max(words, key=self._score_word), "".join(words)])
        self._negative_words = frozenset(word for word in vocabulary if not self._is_candidate_key(word))

    def is_candidate(self, text: str) -> bool:
        words, tagged_chunks = [], []
        for chunk in set(text.split()) - self._negative_words:
            if chunk.isalpha():
                words.append(chunk)
            elif self._has_letterless_term or _TAG.search(chunk):
                tagged_chunks.append(chunk)
            else:
                words += _WORD.findall(chunk)
        if tags := " ".join(sorted(tagged_chunks)):  # sorted, so that the result is independent of the hash seed
            segments, matches = self._lexicon.match_text(tags)
            if matches:
                return True
            words += {tags[segment.start : segment.end] for segment in segments if segment.key.isalpha()}
        for word in words:
            key = fold_text(word)
            if key not in self._negative_words and self._is_candidate_key(key):
                return True
            if is_acronym(word) and self._is_candidate_key(key.upper()):
                return True
        return False

    def _is_candidate_key(self, key: str) -> bool:
        return key in self._trigger_words or self._score_word(key) > 0

    def _score_word(self, key: str) -> int:
        return sum(map(self._weights.__getitem__, hash_affix_features(key, len(self._weights))))

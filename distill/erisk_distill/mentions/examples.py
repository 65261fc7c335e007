"""Builds a lexicon and tagged segments from annotated texts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from erisk_edge.corpora.socialdisner import AnnotatedText
from erisk_edge.inference.mentions.lexicon import Lexicon, Match, Term, is_acronym, normalize_term
from erisk_edge.inference.mentions.segments import Segment
from erisk_edge.inference.mentions.spans import BEGINS, INSIDE, OUTSIDE

_FOLD_COUNT = 8
_MAX_TERM_WORDS = 7  # a longer mention is a description, and doesn't recur
_PRECISION_BINS = (0.15, 0.4, 0.65, 0.85)


class Example(NamedTuple):
    text: str
    segments: list[Segment]
    matches: list[Match]
    probabilities: NDArray[np.float32]  # [segment count, 3]


def learn_terms(texts: Sequence[AnnotatedText]) -> list[Term]:
    """Return every annotated phrase, with its binned exact-match precision as the confidence level."""
    phrase_counts = Counter(normalize_term(item.text[start:end]) for item in texts for start, end in item.spans)
    terms = [Term(words, 0) for words, _ in phrase_counts.most_common() if len(words.split()) <= _MAX_TERM_WORDS]
    lexicon, match_counts, correct_counts = Lexicon(terms), Counter[str](), Counter[str]()
    for item in texts:
        segments, matches = lexicon.match_text(item.text)
        for first, stop, term in matches:
            match_counts[term.words] += 1
            correct_counts[term.words] += (segments[first].start, segments[stop - 1].end) in item.spans
    precisions = {
        words: (correct_counts[words] + 0.5) / (count + 1)
        for words, count in sorted(match_counts.items())
        if correct_counts[words]
    }
    return [Term(words, int(np.searchsorted(_PRECISION_BINS, precision))) for words, precision in precisions.items()]


def mark_acronyms(terms: Sequence[Term], texts: Sequence[AnnotatedText]) -> list[Term]:
    """Set `uppercase` on short terms that were nearly always annotated in uppercase."""
    surface_forms = [item.text[start:end] for item in texts for start, end in item.spans]
    counts = Counter((normalize_term(name), is_acronym(name)) for name in surface_forms)
    return [replace(term, uppercase=counts[term.words, True] > 4 * counts[term.words, False]) for term in terms]


def build_example(item: AnnotatedText, lexicon: Lexicon) -> Example:
    """A mention that starts or ends inside a segment covers the whole segment."""
    segments, matches = lexicon.match_text(item.text)
    tags = np.full(len(segments), OUTSIDE)
    for start, end in sorted(item.spans, key=lambda span: span[1] - span[0]):
        if covered := [index for index, segment in enumerate(segments) if segment.start < end and segment.end > start]:
            tags[covered] = INSIDE
            tags[covered[0]] = BEGINS
    return Example(item.text, segments, matches, np.eye(3, dtype=np.float32)[tags])


def build_out_of_fold_examples(texts: Sequence[AnnotatedText]) -> Iterable[Example]:
    """Match each text with a lexicon learned without it, so that the tagger trains on unknown terms too."""
    for fold in range(_FOLD_COUNT):
        lexicon = Lexicon(learn_terms([item for index, item in enumerate(texts) if index % _FOLD_COUNT != fold]))
        yield from (build_example(item, lexicon) for item in texts[fold::_FOLD_COUNT])

"""Converts tag probabilities and lexicon matches to spans."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .lexicon import USER_TERM_LEVEL, Match
from .segments import LINK, Segment

OUTSIDE, BEGINS, INSIDE = range(3)
Span = tuple[int, int]  # end exclusive


def decode_bio_spans(segments: Sequence[Segment], probabilities: NDArray[np.float32]) -> list[Span]:
    """Return segment ranges. A span may start without BEGINS, and never starts or ends on punctuation."""
    spans: list[Span] = []
    previous = -2
    for index in np.flatnonzero(probabilities[:, OUTSIDE] < 0.5).tolist():
        if segments[index].key in (LINK, "\n"):
            continue
        continues = index == previous + 1 and probabilities[index, INSIDE] > probabilities[index, BEGINS]
        if segments[index].key.isalnum():
            spans.append((spans.pop()[0] if continues else index, index + 1))
        elif not continues:
            continue
        previous = index
    return spans


def merge_lexicon_matches(spans: Sequence[Span], matches: Sequence[Match], min_level: int) -> list[Span]:
    """Add reliable terms that overlap no span. A user term also replaces spans that cover only part of it."""
    span_by_index = {index: span for span in spans for index in range(*span)}
    merged = set(spans)
    for first, stop, term in matches:
        overlapping = {span_by_index[index] for index in range(first, stop) if index in span_by_index} & merged
        if not overlapping:
            if term.level >= min_level:
                merged.add((first, stop))
        elif term.level == USER_TERM_LEVEL and not any(start <= first and stop <= end for start, end in overlapping):
            merged -= overlapping
            merged.add((first, stop))
    return sorted(merged)


def to_character_spans(segments: Sequence[Segment], spans: Sequence[Span]) -> list[Span]:
    return [(segments[first].start, segments[stop - 1].end) for first, stop in spans]

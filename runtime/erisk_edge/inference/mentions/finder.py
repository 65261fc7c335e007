"""Finds a text's disease mentions with a bundle's tagger and lexicon."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np
from onnxruntime import InferenceSession

from ...messages import replace_surrogates
from ...results import Mention
from ..bundle import LEXICON, TAGGER, Bundle
from ..sessions import Encoder, Floats, open_bundle_session
from .excerpts import CleanedText, add_context, split_blocks
from .features import TaggerInputs
from .lexicon import STANDALONE_LEVEL, USER_TERM_LEVEL, Lexicon, Match, Term
from .prefilter import MentionPrefilter
from .segments import Segment
from .spans import Span, decode_bio_spans, merge_lexicon_matches, to_character_spans

_WINDOW, _MARGIN = 96, 16  # segments tagged per call, and segments of context on each side
_PRESCORED_TOKEN_COUNT = 12_000  # the most frequent; each adds to the loading time
_MIN_BUDGET = 128  # segments


class LexiconFile(msgspec.Struct):
    """The schema of `lexicon.json`."""

    terms: list[Term]
    min_level: int = msgspec.field(name="least_trust")  # of a term that is reported without the tagger
    prefilter_weights: list[int] = msgspec.field(name="cues")  # one per row of the embedding table


class MentionFinder:
    def __init__(self, bundle: Bundle, encoder: Encoder, user_terms: Sequence[Term] = ()) -> None:
        self._bundle = bundle
        self.lexicon_file = lexicon_file = bundle.decode_json_file(LEXICON, LexiconFile)
        self.lexicon = Lexicon([*lexicon_file.terms, *user_terms])
        self._has_user_terms = bool(user_terms)
        self._inputs = TaggerInputs(encoder, len(lexicon_file.prefilter_weights))
        reliable_terms = [term for term in lexicon_file.terms if term.level >= lexicon_file.min_level]
        weights, vocabulary = lexicon_file.prefilter_weights, encoder.tokenizer.list_words(_PRESCORED_TOKEN_COUNT)
        self._is_candidate = MentionPrefilter(weights, reliable_terms, self.lexicon, vocabulary).is_candidate

    @cached_property
    def _session(self) -> InferenceSession:
        return open_bundle_session(self._bundle, TAGGER, [3])

    def __call__(self, source: str) -> list[Mention]:
        cleaned = CleanedText(source)
        spans = cleaned.to_source_spans(self._find_spans(cleaned.text))
        return [Mention(start, end, replace_surrogates(source[start:end])) for start, end in spans]

    def _find_spans(self, text: str) -> list[Span]:
        """Tag the candidate blocks. Budgets, in segments, bound the cost relative to that of encoding plain text."""
        tagger_budget, lexicon_budget = _MIN_BUDGET + len(text) // 24, _MIN_BUDGET + len(text) // 3
        spans: list[Span] = []
        for block_start, block_end in split_blocks(text):
            # The prefilter checks single words, so it would miss a user term with different spacing.
            if not (is_candidate := self._is_candidate(text[block_start:block_end])) and not self._has_user_terms:
                continue
            offset, context_end = add_context(text, block_start, block_end)
            segments, matches = self.lexicon.match_text(excerpt := text[offset:context_end])
            if not (is_candidate or any(match.term.level == USER_TERM_LEVEL for match in matches)):
                continue
            if len(segments) <= tagger_budget:
                tagger_budget -= len(segments)
                tagged = decode_bio_spans(segments, self.predict_tag_probabilities(excerpt, segments, matches))
                ranges = merge_lexicon_matches(tagged, matches, self.lexicon_file.min_level)
            else:
                ranges = [(first, stop) for first, stop, term in matches if term.level >= STANDALONE_LEVEL]
            for start, end in to_character_spans(segments, ranges):
                start, end = start + offset, end + offset
                if start < block_end and end > block_start and not (spans and start < spans[-1][1]):
                    spans.append((start, end))
            if (lexicon_budget := lexicon_budget - len(segments)) < 0 and not self._has_user_terms:
                break
        return spans

    def predict_tag_probabilities(self, text: str, segments: Sequence[Segment], matches: Sequence[Match]) -> Floats:
        """Return probabilities of shape [segment count, 3]."""
        feature_indices = self._inputs.build_feature_indices(text, segments, matches)
        probabilities = np.empty((len(segments), 3), np.float32)
        for start in range(0, len(segments), _WINDOW):
            margin = min(start, _MARGIN)
            window = slice(start - margin, start + _WINDOW + _MARGIN)
            feed = {"marks": feature_indices[window], "vectors": self._inputs.pool_token_vectors(segments[window])}
            probabilities[start : start + _WINDOW] = self._session.run(None, feed)[0][margin : margin + _WINDOW]
        return probabilities

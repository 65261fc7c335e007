"""Trains a bundle's tagger and lexicon, and compares them separately and combined."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import torch

from erisk_bench.datasets import hash_to_fraction
from erisk_bench.evaluation.analyzer import compute_mention_scores, find_mentions
from erisk_edge.corpora.socialdisner import AnnotatedText
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import LEXICON, TAGGER, Bundle
from erisk_edge.inference.mentions.features import TaggerInputs
from erisk_edge.inference.mentions.finder import LexiconFile, MentionFinder
from erisk_edge.inference.mentions.lexicon import MAX_CONFIDENCE_LEVEL, STANDALONE_LEVEL, Lexicon
from erisk_edge.inference.mentions.spans import decode_bio_spans, merge_lexicon_matches, to_character_spans
from erisk_edge.inference.sessions import Encoder
from erisk_export.bundles import replace_parts
from erisk_export.tagger_graph import build_tagger_graph
from erisk_export.verification import verify_tagger

from ..models.tagger import Tagger
from ..teachers.settings import FineTuning
from ..training.markdown import format_table
from .examples import Example, build_example, build_out_of_fold_examples, learn_terms, mark_acronyms
from .student import TaggerTraining, fit_prefilter_weights, train_tagger

if TYPE_CHECKING:
    from .teacher import TaggerTeacher


class MentionsRecipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    teacher: str | None = None
    fine_tuning: FineTuning = FineTuning()
    tagger: TaggerTraining = TaggerTraining()
    unlabeled_repeats: float = msgspec.field(default=0.5, name="unlabelled_repeats")
    prefilter_threshold: float = msgspec.field(default=0.25, name="screen_level")


def is_held_out(annotated: AnnotatedText) -> bool:
    """Select a fixed 10% of the texts."""
    return hash_to_fraction(annotated.text, "tuning") < 0.1


def tune_teacher(
    texts: Sequence[AnnotatedText], recipe: MentionsRecipe, seed: int, cache: Path
) -> TaggerTeacher | None:
    if recipe.teacher is None:
        return None
    from .teacher import TaggerTeacher  # transformers takes seconds to import

    teacher = TaggerTeacher(recipe.teacher, 3, recipe.fine_tuning, seed, cache)
    teacher.fit(list(build_out_of_fold_examples(texts)))
    return teacher


@torch.no_grad()
def _verify_tagger_graph(bundle: Bundle, tagger: Tagger, texts: Sequence[str]) -> None:
    encoder = Encoder(bundle)
    finder, inputs = MentionFinder(bundle, encoder), TaggerInputs(encoder, tagger.embedding.num_embeddings)
    for text in (text[:90] for text in texts if text[:90].strip()):  # one window each
        segments, matches = finder.lexicon.match_text(text)
        arrays = inputs.build_feature_indices(text, segments, matches), inputs.pool_token_vectors(segments)
        expected = tagger(*(torch.from_numpy(rows)[None] for rows in arrays))[0].softmax(dim=1).numpy()
        verify_tagger(finder.predict_tag_probabilities(text, segments, matches), expected)


def add_mentions(
    bundle: Bundle,
    texts: Sequence[AnnotatedText],
    recipe: MentionsRecipe,
    seed: int,
    cache: Path,
    *,
    teacher: TaggerTeacher | None = None,
    unlabelled: Sequence[str] = (),
    invented: Sequence[AnnotatedText] = (),
) -> Bundle:
    """`teacher` tags the `unlabelled` texts. `invented` texts train the tagger but not the lexicon."""
    encoder = Encoder(bundle)
    if not encoder.has_token_vectors:
        raise InputError(f"{bundle.origin} has no student encoder, which a tagger requires")
    if not any(annotated.spans for annotated in texts):
        raise InputError("`texts` contains no annotated mentions")
    terms = mark_acronyms(learn_terms(texts), texts)
    lexicon, gold = Lexicon(terms), list(build_out_of_fold_examples(texts))
    extra = [build_example(annotated, lexicon) for annotated in invented]
    if teacher:
        extra += teacher.predict([build_example(AnnotatedText("", text, []), lexicon) for text in unlabelled])
    repeats = [1.0] * len(gold) + [recipe.unlabeled_repeats] * len(extra)
    tagger = train_tagger(gold + extra, repeats, encoder, recipe.tagger, seed, cache)
    weights = fit_prefilter_weights(gold + extra, recipe.tagger.shape.rows, recipe.prefilter_threshold)
    lexicon_file = LexiconFile(terms, MAX_CONFIDENCE_LEVEL, weights)
    parts = {TAGGER: build_tagger_graph(tagger.to_weights()), LEXICON: msgspec.json.encode(lexicon_file)}
    licenses = {teacher.teacher.spec.source: teacher.teacher.spec.licence} if teacher else {}
    bundle = replace_parts(bundle, parts, licenses)
    _verify_tagger_graph(bundle, tagger, [annotated.text for annotated in texts[:50]])
    return bundle


def _predict_with_each_system(
    bundle: Bundle, teacher: TaggerTeacher | None, texts: Sequence[AnnotatedText]
) -> Iterator[tuple[str, list[AnnotatedText]]]:
    finder = MentionFinder(bundle, Encoder(bundle))
    matched = [build_example(annotated, finder.lexicon) for annotated in texts]

    def decode_examples(examples: Sequence[Example], min_level: int | None) -> list[AnnotatedText]:
        results = []
        for text, segments, matches, probabilities in examples:
            spans = decode_bio_spans(segments, probabilities)
            if min_level is not None:
                spans = merge_lexicon_matches(spans, matches, min_level)
            results.append(AnnotatedText("", text, to_character_spans(segments, spans)))
        return results

    yield (
        "Lexicon",
        decode_examples(
            [item._replace(probabilities=np.ones_like(item.probabilities)) for item in matched], STANDALONE_LEVEL
        ),
    )
    if teacher:
        teacher_examples = teacher.predict(matched)
        yield "Teacher: tagger", decode_examples(teacher_examples, None)
        yield "Teacher: hybrid", decode_examples(teacher_examples, finder.lexicon_file.min_level)
    tagger_examples = [
        item._replace(probabilities=finder.predict_tag_probabilities(item.text, item.segments, [])) for item in matched
    ]
    yield "Student: tagger", decode_examples(tagger_examples, None)
    yield "**Student: hybrid, this bundle**", find_mentions(bundle, texts)


def format_comparison(bundle: Bundle, teacher: TaggerTeacher | None, texts: Sequence[AnnotatedText]) -> str:
    keys = ["strict_precision", "strict_recall", "strict_f1", "overlap_f1"]
    scored = (
        (name, compute_mention_scores(texts, result))
        for name, result in _predict_with_each_system(bundle, teacher, texts)
    )
    header = ["System", "Strict precision", "Strict recall", "Strict F1", "Overlap F1"]
    return format_table(header, ([name, *map(scores.get, keys)] for name, scores in scored))

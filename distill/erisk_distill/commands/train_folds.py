"""`erisk-edge train --folds`"""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from erisk_bench.evaluation.predictions import Prediction
from erisk_bench.report.tables import format_interval
from erisk_edge.corpora.types import Corpus

from ..risks.baselines import predict_with_tfidf
from ..risks.cross_validation import TFIDF, CrossValidation, System, cross_validate
from ..risks.decisions import iter_predictions
from ..risks.ngrams import NgramCounts, NgramVectors, count_corpus_ngrams
from ..risks.recipe import Recipe
from ..risks.splits import split_for_validation
from ..risks.tasks import Features
from ..risks.trainer import encode_corpus, score_subjects, train_heads
from ..training.markdown import format_table
from .train_risks import EncoderOptions


def _build_systems(
    corpus: Corpus, counts: NgramCounts, recipes: Mapping[str, Recipe], encoder: EncoderOptions
) -> dict[str, System]:
    @cache
    def encode_once(preprocess: tuple[str, ...], teacher: str | None) -> Features:
        recipe = Recipe(teacher, list(preprocess))
        return encode_corpus(corpus, encoder.prepare_encoder(recipe, corpus, 0)[1])

    def build_system(recipe: Recipe) -> System:
        def predict_fold(training: Corpus, held_out: Corpus, seed: int) -> Iterator[Prediction]:
            if encoder.teachers and not encoder.full_teacher:  # the student must not see held-out text
                features = encode_corpus(corpus, encoder.prepare_encoder(recipe, training, seed)[1])
            else:
                features = encode_once(tuple(recipe.preprocess), recipe.teacher if encoder.full_teacher else None)
            vectors = NgramVectors(counts, training) if recipe.ngrams else None
            heads = train_heads(split_for_validation(training, recipe, seed), features, vectors, recipe, seed).heads
            return iter_predictions(heads.config, held_out, score_subjects(heads, held_out, features))

        return predict_fold

    return {f"Recipe {name}": build_system(recipe) for name, recipe in recipes.items()}


def _format_comparison(result: CrossValidation) -> str:
    metric_names = list(result.systems[TFIDF])
    rows = [
        [
            name,
            *(f"{item['mean']:.3f} ({format_interval(*item['interval'])})" for item in metrics.values()),
            metrics[metric_names[0]]["seed_sd"],
        ]
        for name, metrics in result.systems.items()
    ]
    for name, differences in result.differences.items():
        cells = (f"{item.difference:+.3f} ({format_interval(*item.interval)})" for item in differences.values())
        rows.append([f"{name} minus {TFIDF}", *cells, None])
    return format_table(["System", *metric_names, f"Seed SD of {metric_names[0]}"], rows)


def compare_recipes(
    corpus: Corpus,
    recipes: Mapping[str, Recipe],
    encoder: EncoderOptions,
    fold_count: int,
    seeds: Sequence[int],
    as_json: bool,
) -> str:
    counts = count_corpus_ngrams(corpus)
    tfidf = partial(predict_with_tfidf, counts, next(iter(recipes.values())).decision)
    result = cross_validate(corpus, tfidf, _build_systems(corpus, counts, recipes, encoder), fold_count, seeds)
    if as_json:
        differences = {
            name: {metric: item._asdict() for metric, item in items.items()}
            for name, items in result.differences.items()
        }
        setup = {"subjects": result.subject_count, "folds": fold_count, "seeds": list(seeds)}
        return json.dumps(setup | {"systems": result.systems, "differences": differences})
    return (
        f"{result.subject_count} subjects, {fold_count} folds, seeds {', '.join(map(str, seeds))}. "
        f"Means over seeds, with 95% bootstrap intervals over subjects.\n\n{_format_comparison(result)}"
    )

"""`erisk-edge probe`"""

from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.linear_model import LogisticRegression

from erisk_bench.metrics import compute_bootstrap_interval, compute_macro_f1
from erisk_edge.cli.corpus_options import add_corpus_options
from erisk_edge.cli.options import DIRECTORY, cache_option
from erisk_edge.corpora import read_corpus
from erisk_edge.corpora.types import Corpus
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY
from erisk_edge.inference.sessions import Encoder

from ..exporting import load_encoder
from ..risks.splits import get_class_index, iter_folds
from ..risks.tasks import Features
from ..risks.trainer import encode_corpus
from ..teachers.teacher import Teacher
from .options import seed_option, teachers_option


def run_linear_probe(corpus: Corpus, features: Features, seed: int) -> tuple[float, tuple[float, float]]:
    """Return the five-fold macro-F1 and its interval for a logistic regression on each subject's mean vector."""

    def build_dataset(part: Corpus) -> tuple[Any, list[int]]:
        vectors = np.stack([features[subject.id].mean(dim=0) for subject in part.subjects])
        return vectors, [get_class_index(part, subject) for subject in part.subjects]

    pairs: list[tuple[int, int]] = []
    for training, held_out in iter_folds(corpus, 5, seed):
        vectors, classes = build_dataset(held_out)
        pairs += zip(
            classes, LogisticRegression(max_iter=2000).fit(*build_dataset(training)).predict(vectors), strict=True
        )
    gold, predicted = np.array(pairs).T
    return compute_macro_f1(gold, predicted), compute_bootstrap_interval(
        lambda indices: compute_macro_f1(gold[indices], predicted[indices]), len(gold)
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@teachers_option
@click.option("--student", "students", multiple=True, type=DIRECTORY, help="A student or a bundle. May be repeated.")
@add_corpus_options
@seed_option
@cache_option
def probe(
    data: Path, teachers: tuple[str, ...], students: tuple[Path, ...], seed: int, cache: Path, **corpus_options: Any
) -> None:
    """Compare encoders on DATA with a linear probe. With none named, it measures the shipped student."""
    corpus = read_corpus(data, **corpus_options)

    def print_score(name: str, encode: Any) -> None:
        score, (low, high) = run_linear_probe(corpus, encode_corpus(corpus, encode), seed)
        click.echo(f"macro-F1 {score:.3f} ({low:.3f} to {high:.3f})  {name}")

    for name in teachers:
        print_score(name, Teacher(name, cache).embed_texts)
    for directory in students or ([] if teachers else [DEFAULT_BUNDLE_DIRECTORY]):
        print_score(str(directory) if students else "the shipped student", Encoder(load_encoder(directory)))

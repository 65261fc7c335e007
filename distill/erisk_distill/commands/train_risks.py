"""`erisk-edge train` for risks: new heads, or only new thresholds for a bundle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from erisk_bench.evaluation import Evaluation, evaluate_predictions
from erisk_bench.evaluation.provenance import (
    Provenance,
    build_training_record,
    read_training_record,
    write_training_record,
)
from erisk_bench.report import write_report
from erisk_edge.corpora.types import Corpus
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY, Bundle
from erisk_edge.inference.normalization import Normalizer
from erisk_edge.inference.sessions import Encoder, Floats
from erisk_export.bundles import replace_risks, write_bundle
from erisk_export.encoders import EncoderParts
from erisk_export.verification import verify_encoder

from .. import exporting as encoders
from ..data.synthetic_corpus import load_sample_texts
from ..exporting import assemble_bundle
from ..models.emoji_names import load_emoji_names
from ..risks.decisions import iter_predictions
from ..risks.ngrams import NgramVectors, count_corpus_ngrams
from ..risks.recipe import Goal, Recipe
from ..risks.splits import split_for_validation
from ..risks.thresholds import fit_thresholds
from ..risks.trainer import encode_corpus, train_heads
from ..training.markdown import format_table
from .export import save_weights

_SUMMARY_METRICS = (
    "macro_f1",
    "erde5",
    "erde30",
    "latency_tp",
    "false_alarms_per_100_negatives",
    "context_macro_f1",
    "rmse",
    "pearson",
)


def override_goal(recipe: Recipe, goal: Goal | None, false_alarms: float | None) -> Recipe:
    if goal is None and false_alarms is None:
        return recipe
    if false_alarms is not None and goal not in (None, "false-alarms"):
        raise InputError("--false-alarms is a goal of its own: leave --goal out")
    budget = recipe.decision.false_alarms if false_alarms is None else false_alarms
    decision = replace(recipe.decision, rule="fitted", goal=goal or "false-alarms", false_alarms=budget)
    return replace(recipe, decision=decision)


@dataclass(frozen=True)
class EncoderOptions:
    student: Path | None
    teachers: Sequence[str]
    full_teacher: bool
    cache: Path

    def prepare_encoder(
        self, recipe: Recipe, training: Corpus, seed: int
    ) -> tuple[EncoderParts, Callable[[Sequence[str]], Floats]]:
        """Return the encoder and a function that encodes texts after the recipe's preprocessing."""
        if self.student and (self.teachers or self.full_teacher):
            raise InputError("give --student or a teacher, not both")
        preprocess = Normalizer(recipe.preprocess, load_emoji_names())
        if self.full_teacher:
            from ..teachers.teacher import Teacher  # transformers takes seconds to import

            names = self.teachers or ([recipe.teacher] if recipe.teacher else [])
            if len(names) != 1:
                raise InputError("--full-teacher needs exactly one --teacher")
            teacher = Teacher(names[0], self.cache)
            parts = encoders.export_teacher(teacher)
        elif self.teachers:
            from ..distillation import distill_texts

            texts = [preprocess(message.text) for subject in training.subjects for message in subject.messages]
            parts = encoders.export_student(distill_texts(texts, self.teachers, recipe.student, seed, self.cache))
        else:
            parts = encoders.load_encoder(self.student or DEFAULT_BUNDLE_DIRECTORY)
        verify_encoder(parts, load_sample_texts())
        if self.full_teacher:  # the embedding cache is shared between runs
            return parts, lambda texts: teacher.embed_texts(list(map(preprocess, texts))).astype("float32")
        return parts, Encoder(parts.prepend_steps(recipe.preprocess))


def _format_summary(evaluation: Evaluation, subject_count: int) -> str:
    rows = [(name, value) for name in _SUMMARY_METRICS if (value := evaluation.metrics.get(name)) is not None]
    provenance = evaluation.provenance
    return (
        f"\n## Validation\nRecipe `{provenance.training_recipe}`, seed {provenance.training_seed}, {subject_count} "
        f"subjects. Measured on {len(evaluation.corpus.subjects)} ({provenance.split}).\nThose predictions also "
        f"selected the stopping rule, so the scores are optimistic.\n\n{format_table(['Metric', 'Value'], rows)}\n"
    )


def train_thresholds(base: Bundle, corpus: Corpus, recipe: Recipe, output_directory: Path) -> str:
    risks = fit_thresholds(base, corpus, recipe.decision)
    note = (
        f"\nThis is `{base.manifest.name}` with thresholds fitted to {len(corpus.subjects)} subjects: see its card.\n"
    )
    record = build_training_record(base, corpus.subjects)
    if earlier := read_training_record(base):
        record = replace(earlier, fingerprints=sorted({*earlier.fingerprints, *record.fingerprints}))
    write_bundle(replace_risks(base, risks), output_directory, note)
    write_training_record(record, output_directory)
    changes = (
        f"{new.name}: alerts from {new.threshold:.2f} (was {old.threshold:.2f}), from message {new.min_messages}"
        for old, new in zip(base.manifest.risks, risks, strict=True)
    )
    return "\n".join([*changes, f"Wrote the bundle {output_directory}"])


def train_risks(
    corpus: Corpus,
    recipe_name: str,
    recipe: Recipe,
    encoder: EncoderOptions,
    output_directory: Path,
    weights: Path | None,
    seed: int,
) -> str:
    """Write the bundle and its report, and return a summary."""
    folds = split_for_validation(corpus, recipe, seed)
    parts, encode = encoder.prepare_encoder(recipe, corpus if len(folds) > 1 else folds[0][0], seed)
    vectors = NgramVectors(count_corpus_ngrams(corpus), corpus) if recipe.ngrams else None
    heads, validation, scores = train_heads(folds, encode_corpus(corpus, encode), vectors, recipe, seed)
    name = output_directory.resolve().name
    bundle = assemble_bundle(parts, heads, name)
    record = build_training_record(bundle, corpus.subjects, Path(recipe_name).stem, seed)
    if weights:
        save_weights(parts, heads, weights)
        write_training_record(record, weights)
    split = f"out of fold, {len(folds)} folds" if len(folds) > 1 else "validation split"
    provenance = Provenance(name, bundle.id, None, split, seed, record.recipe, seed)
    predictions = iter_predictions(heads.config, validation, scores)
    evaluation = evaluate_predictions(validation, predictions, provenance=provenance)
    summary = _format_summary(evaluation, len(corpus.subjects))
    write_bundle(bundle, output_directory, summary)
    write_training_record(record, output_directory)
    # The report contains subject ids, so it is written outside the bundle.
    report = output_directory.resolve().with_name(f"{name}-report.html")
    write_report(evaluation, report)
    return f"{summary}\nWrote the bundle {output_directory} and the report {report}"

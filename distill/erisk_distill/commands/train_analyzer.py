"""`erisk-edge train` for disease mentions and for voice. Each replaces one part of an existing bundle."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from erisk_bench.evaluation.provenance import read_training_record, write_training_record
from erisk_edge.corpora.socialdisner import AnnotatedText, read_socialdisner
from erisk_edge.corpora.voice_labels import read_voices
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY, LEXICON, TAGGER, VOICE, Bundle
from erisk_edge.inference.voice import VOICES
from erisk_edge.reading import ReadOptions, read_texts
from erisk_export.bundles import check_only_replaces, write_bundle

from .. import voice as voice_training
from ..mentions import training as tagging
from ..risks.splits import split_items
from ..training.recipe_files import load_recipe


def _load_settings[Recipe: (tagging.MentionsRecipe, voice_training.VoiceRecipe)](
    name: str, kind: type[Recipe], teacher: str | None, unlabelled: Sequence[str]
) -> Recipe:
    """Load the recipe `name`; `teacher` overrides its teacher."""
    settings = load_recipe(name, kind)
    settings = replace(settings, teacher=teacher or settings.teacher)
    if unlabelled and not settings.teacher:
        raise InputError("--unlabelled needs a --teacher to label it")
    return settings


def _train_mentions(
    base: Bundle,
    parts: dict[str, list[AnnotatedText]],
    settings: tagging.MentionsRecipe,
    unlabelled: Sequence[str],
    seed: int,
    cache: Path,
) -> tuple[Bundle, str]:
    """Return the bundle and its metrics on the validation part, or else on a held-out tenth of the texts."""
    texts = [
        item
        for name, part in parts.items()
        if name != "validation" and any(item.spans for item in part)
        for item in part
    ]
    validation = parts.get("validation") or [item for item in texts if tagging.is_held_out(item)]
    held_out = {item.id for item in validation}
    texts = [item for item in texts if item.id not in held_out]
    if not any(item.spans for item in texts) or not any(item.spans for item in validation):
        raise InputError(
            "too few texts have mentions to train and report on: is mentions.tsv there, or given with --gold?"
        )
    teacher = tagging.tune_teacher(texts, settings, seed, cache)
    bundle = tagging.add_mentions(base, texts, settings, seed, cache, teacher=teacher, unlabelled=unlabelled)
    table = tagging.format_comparison(bundle, teacher, validation)
    return (
        bundle,
        f"\n## Mentions\nTrained on {len(texts)} texts, and measured on {len(validation)} others.\n\n{table}\n",
    )


def _train_voice(
    base: Bundle,
    data: Path,
    options: ReadOptions,
    settings: voice_training.VoiceRecipe,
    unlabelled: Sequence[str],
    seed: int,
    cache: Path,
) -> tuple[Bundle, str]:
    """Return the bundle and its metrics."""
    labelled = sorted(set(read_voices(data, options)))
    voices = [voice for _, voice in labelled]
    for voice in VOICES:
        if voices.count(voice) < 2:
            raise InputError(f"{data} needs at least two different messages with the voice {voice}")
    training, validation = split_items(labelled, voices, settings.validation, seed)
    teachers, licenses, training_count = {}, {}, len(training)
    if name := settings.teacher:
        from ..teachers.teacher import resolve_teacher_spec

        teachers = voice_training.train_teacher_classifiers(name, training, settings, seed, cache)
        licenses = {resolve_teacher_spec(name).source: resolve_teacher_spec(name).licence}
        if unlabelled:
            training += zip(
                unlabelled,
                teachers[voice_training.select_best_classifier(teachers, validation)](unlabelled),
                strict=True,
            )
    bundle, students = voice_training.add_voice(base, training, validation, settings.regularization, licenses)
    table = voice_training.format_comparison(teachers | students, validation)
    method = f"Trained on {training_count} messages; the head was selected and measured on {len(validation)} others."
    return bundle, f"\n## Voice\n{method}\n\n{table}\n"


def train_analyzer(
    task: str,
    data: Path,
    gold: Path | None,
    options: ReadOptions,
    student: Path | None,
    output_directory: Path,
    recipe: str,
    teachers: Sequence[str],
    unlabelled: Sequence[Path],
    seed: int,
    cache: Path,
) -> str:
    """Write the bundle and return a summary."""
    if len(teachers) > 1:
        raise InputError(f"{task} training takes one --teacher")
    base, teacher = Bundle.from_directory(student or DEFAULT_BUNDLE_DIRECTORY), next(iter(teachers), None)
    check_only_replaces(output_directory, base, [TAGGER, LEXICON] if task == "mentions" else [VOICE])
    texts = [text for path in unlabelled for text in read_texts(path, options.to_lenient())]
    recipe = task if recipe == "default" else recipe
    if task == "mentions":
        parts = read_socialdisner(data, gold, options)
        mention_settings = _load_settings(recipe, tagging.MentionsRecipe, teacher, texts)
        bundle, summary = _train_mentions(base, parts, mention_settings, texts, seed, cache)
    else:
        voice_settings = _load_settings(recipe, voice_training.VoiceRecipe, teacher, texts)
        bundle, summary = _train_voice(base, data, options, voice_settings, texts, seed, cache)
    write_bundle(
        bundle, output_directory, f"\nApart from {task}, this is `{base.manifest.name}`: see its card.\n{summary}"
    )
    write_training_record(read_training_record(base), output_directory)
    return f"{summary}\nWrote the bundle {output_directory}"

"""Voice: a plain three-class model, and the hybrid that routes by the first-person filter."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from pathlib import Path

import msgspec
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import cross_entropy

from erisk_bench.evaluation.analyzer import compute_voice_scores
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import VOICE, Bundle
from erisk_edge.inference.normalization import Normalizer
from erisk_edge.inference.sessions import Encoder, Floats
from erisk_edge.inference.voice import VOICES
from erisk_edge.inference.voice.first_person import is_first_person
from erisk_edge.inference.voice.head import VoiceHead, VoiceWeights
from erisk_export.bundles import replace_parts

from .teachers.settings import FineTuning
from .training.markdown import format_table

Examples = Sequence[tuple[str, str]]  # texts and their voices
Classifier = Callable[[Sequence[str]], Sequence[str]]
_MASKED_LOGIT = -1e9


class VoiceRecipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    teacher: str | None = None
    fine_tuning: FineTuning = FineTuning()
    preprocess: list[str] = []  # normalizer steps for the teacher's text
    validation: float = 0.2
    regularization: float = msgspec.field(default=100.0, name="regularisation")


def _fit_linear_layer(features: Floats, voices: Sequence[str], regularization: float) -> list[list[float]]:
    mean, deviation = features.mean(axis=0), features.std(axis=0).mean() + 1e-6
    counts = {voice: voices.count(voice) for voice in set(voices)}
    # Halfway to balanced classes, which suits macro-F1.
    weights = {voice: (len(voices) / count) ** 0.5 for voice, count in counts.items()}
    model = LogisticRegression(alpha=regularization, class_weight=weights, max_iter=1000)
    model.fit((features - mean) / deviation, voices)
    fitted = np.vstack([model.coef_.T / deviation, model.intercept_ - model.coef_ @ mean / deviation])
    layer = np.zeros((len(fitted), len(VOICES)))
    layer[-1] = _MASKED_LOGIT
    layer[:, list(map(VOICES.index, model.classes_))] = fitted if len(counts) > 2 else np.c_[-fitted, fitted]
    return layer.round(6).tolist()


def fit_student_heads(encoder: Encoder, examples: Examples, regularization: float) -> dict[str, VoiceWeights]:
    texts, voices = zip(*examples, strict=True)
    if missing := [voice for voice in VOICES if voice not in voices]:
        raise InputError(f"no training message has the voice {missing[0]}")
    features, is_impersonal = encoder(texts), [voice != "self" for voice in voices]
    plain = _fit_linear_layer(features, voices, regularization)
    impersonal = _fit_linear_layer(features[is_impersonal], list(compress(voices, is_impersonal)), regularization)
    return {"plain": VoiceWeights(plain), "hybrid": VoiceWeights(plain, impersonal)}


def build_student_classifiers(encoder: Encoder, heads: Mapping[str, VoiceWeights]) -> dict[str, Classifier]:
    def build_classifier(head: VoiceHead) -> Classifier:
        return lambda texts: head(texts, encoder(texts))

    return {f"Student: {name}": build_classifier(VoiceHead(weights)) for name, weights in heads.items()}


def train_teacher_classifiers(
    name: str, examples: Examples, recipe: VoiceRecipe, seed: int, cache: Path
) -> dict[str, Classifier]:
    """Train the published system: a three-class model, and a two-class model without self-reports."""
    from .teachers.fine_tuning import MessageTeacher  # transformers takes seconds to import

    normalize = Normalizer(recipe.preprocess, {})

    def train_classifier(classes: Sequence[str]) -> Classifier:
        training = [(text, voice) for text, voice in examples if voice in classes]
        teacher = MessageTeacher(name, len(classes), recipe.fine_tuning, seed, cache)
        targets = torch.tensor([classes.index(voice) for _, voice in training])
        teacher.fit([normalize(text) for text, _ in training], targets, cross_entropy)
        return lambda texts: [classes[index] for index in teacher.predict([*map(normalize, texts)])[1].argmax(axis=1)]

    plain, impersonal = (train_classifier(VOICES), train_classifier(VOICES[1:]))

    def classify_hybrid(texts: Sequence[str]) -> list[str]:
        predictions = zip(texts, plain(texts), impersonal(texts), strict=True)
        return [first if is_first_person(normalize(text)) else second for text, first, second in predictions]

    return {"Teacher: plain": plain, "Teacher: hybrid": classify_hybrid}


def score_classifier(system: Classifier, examples: Examples) -> dict[str, float]:
    texts, voices = zip(*examples, strict=True)
    return compute_voice_scores(voices, system(texts))


def select_best_classifier(systems: Mapping[str, Classifier], examples: Examples) -> str:
    return max(systems, key=lambda name: score_classifier(systems[name], examples)["macro_f1"])


def add_voice(
    bundle: Bundle, training: Examples, validation: Examples, regularization: float, teachers: Mapping[str, str]
) -> tuple[Bundle, dict[str, Classifier]]:
    """Return the bundle with the head that scores higher on `validation`, and both classifiers."""
    encoder = Encoder(bundle)
    heads = fit_student_heads(encoder, training, regularization)
    systems = build_student_classifiers(encoder, heads)
    best = select_best_classifier(systems, validation)
    bundle = replace_parts(bundle, {VOICE: msgspec.json.encode(heads[best.split()[-1]])}, teachers)
    return bundle, {f"**{name}, this bundle**" if name == best else name: system for name, system in systems.items()}


def format_comparison(systems: Mapping[str, Classifier], examples: Examples) -> str:
    keys = ["macro_f1", *(f"{voice}_f1" for voice in VOICES)]
    header = ["System", "Macro-F1", *(f"`{voice}` F1" for voice in VOICES)]
    rows = ([name, *map(score_classifier(system, examples).get, keys)] for name, system in systems.items())
    return format_table(header, rows)

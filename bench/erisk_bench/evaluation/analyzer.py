"""Scores disease mentions and voice."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from erisk_edge.corpora.socialdisner import AnnotatedText, read_extractions, read_socialdisner, write_extractions
from erisk_edge.errors import InputError
from erisk_edge.inference.analyzer import MessageAnalyzer
from erisk_edge.inference.bundle import TAGGER, VOICE, Bundle
from erisk_edge.inference.sessions import Encoder
from erisk_edge.inference.voice import VOICES
from erisk_edge.reading import ReadOptions
from erisk_edge.reading.progress import show_progress

from ..metrics import compute_binary_scores, compute_class_scores
from ..metrics.spans import compute_span_scores
from .predictions import write_json_lines


def find_mentions(bundle: Bundle, texts: Sequence[AnnotatedText], lexicons: Iterable[Path] = ()) -> list[AnnotatedText]:
    if TAGGER not in bundle.files:
        raise InputError(f"{bundle.origin} finds no mentions")
    analyzer = MessageAnalyzer(bundle, Encoder(bundle), lexicons)
    return [
        item._replace(spans=[(mention.start, mention.end) for mention in analyzer.find_mentions(item.text)])
        for item in show_progress(texts, "tagging", "text", len(texts))
    ]


def compute_mention_scores(gold: Sequence[AnnotatedText], predicted: Sequence[AnnotatedText]) -> dict[str, float]:
    return compute_span_scores((expected.spans, actual.spans) for expected, actual in zip(gold, predicted, strict=True))


def select_texts(parts: dict[str, list[AnnotatedText]], split: Sequence[str]) -> list[AnnotatedText]:
    """Return the texts of `split`, else of the validation part, else of the only part."""
    names = [name.lower() for name in split] or (["validation"] if "validation" in parts else list(parts))
    if not parts.keys() >= set(names) or (len(names) > 1 and not split):
        raise InputError(f"choose among the parts with --split: {', '.join(parts)}")
    return [item for name in dict.fromkeys(names) for item in parts[name]]


def evaluate_mentions(
    bundle: Bundle, texts: Sequence[AnnotatedText], lexicons: Iterable[Path], output_path: Path | None
) -> dict[str, float]:
    predicted = find_mentions(bundle, texts, lexicons)
    if output_path:
        write_extractions(predicted, output_path)
    if any(item.spans for item in texts):
        return {"texts": len(texts), **compute_mention_scores(texts, predicted)}
    if not output_path:
        raise InputError("these texts have no gold mentions: give --gold, or --write-predictions to tag them")
    return {"texts": len(texts)}


def score_extractions(
    data: Path | None, gold: Path | None, predictions: Path, split: Sequence[str], options: ReadOptions
) -> dict[str, float]:
    """Without `data`, a prediction for a text id absent from `gold` is a false positive, not an error."""
    predicted = read_extractions(predictions, options)
    if data:
        expected = {item.id: item.spans for item in select_texts(read_socialdisner(data, gold, options), split)}
        if unknown := predicted.keys() - expected.keys():
            raise InputError(f"{predicted[min(unknown)][0].location}: no text in {data} has this id")
    elif gold:
        expected = {name: [item.span for item in rows] for name, rows in read_extractions(gold, options).items()}
    else:
        raise InputError("give the texts' directory, or --gold")
    names = expected.keys() | predicted.keys()
    pairs = ((expected.get(name, []), [item.span for item in predicted.get(name, [])]) for name in names)
    return {"texts": len(names), **compute_span_scores(pairs)}


def compute_voice_scores(gold: Sequence[str], predicted: Sequence[str | None]) -> dict[str, float]:
    expected, actual = (np.array([VOICES.index(str(voice)) for voice in voices]) for voices in (gold, predicted))
    f1_scores = {
        f"{name}_f1": compute_binary_scores(expected == code, actual == code)["f1"] for code, name in enumerate(VOICES)
    }
    scores = compute_class_scores(expected, actual)
    return {"accuracy": scores["accuracy"], "macro_f1": scores["macro_f1"], **f1_scores}


def evaluate_voice(
    bundle: Bundle, labelled: Sequence[tuple[str, str]], output_path: Path | None = None
) -> dict[str, float]:
    if VOICE not in bundle.files:
        raise InputError(f"{bundle.origin} has no voice head")
    (texts, gold), encoder = zip(*labelled, strict=True), Encoder(bundle)
    predicted = MessageAnalyzer(bundle, encoder)(texts, encoder(texts))[0]
    if output_path:
        write_json_lines(({"row": row, "label": voice} for row, voice in enumerate(predicted, 1)), output_path)
    return {"texts": len(texts), **compute_voice_scores(gold, predicted)}

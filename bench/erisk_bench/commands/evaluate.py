"""`erisk-edge evaluate`"""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict, replace
from tabulate import tabulate

from erisk_edge.cli.corpus_options import add_corpus_options, build_names_option
from erisk_edge.cli.options import lexicon_option, model_option
from erisk_edge.corpora import read_corpus, read_gold
from erisk_edge.corpora.socialdisner import read_socialdisner
from erisk_edge.corpora.types import Corpus
from erisk_edge.corpora.voice_labels import read_voices
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY, Bundle
from erisk_edge.reading import ReadOptions
from erisk_edge.reading.progress import show_progress

from ..evaluation import Comparison, Evaluation, evaluate_predictions
from ..evaluation.analyzer import evaluate_mentions, evaluate_voice, score_extractions, select_texts
from ..evaluation.predictions import Prediction, read_predictions, write_json_lines
from ..evaluation.provenance import Provenance, describe_bundle
from ..evaluation.replay import replay_corpus
from ..metrics import SPEED_CONSTANTS
from ..report import write_report
from ..report.tables import format_overlap_warnings, format_text_report
from .tasks import detect_task, reject_unused_options, task_option

_FILE = click.Path(dir_okay=False, path_type=Path)


def _parse_speed_constant(_context: click.Context, _option: click.Parameter, value: str | None) -> float | None:
    if value is None or value in SPEED_CONSTANTS:
        return SPEED_CONSTANTS.get(value or "")
    try:
        if 0 < float(value) < float("inf"):
            return float(value)
    except ValueError:
        pass
    raise click.BadParameter(f"give a number above 0, or one of {', '.join(SPEED_CONSTANTS)}")


def _check_output_path(option: str, path: Path | None, *suffixes: str) -> None:
    """Runs before the replay, which can be long."""
    if path and path.suffix.lower() not in suffixes:
        raise InputError(f"{option} {path}: the name must end in {suffixes[0]}")
    if path and not path.parent.is_dir():
        raise InputError(f"{option} {path}: there is no directory {path.parent}")


def _require_data(data: Path | None) -> Path:
    if data is None:
        raise click.UsageError("give the labelled texts")
    return data


def _load_bundle(model: Path | None) -> Bundle:
    return Bundle.from_directory(model or DEFAULT_BUNDLE_DIRECTORY)


def _load_system(
    source: Path | Bundle, corpus: Corpus, risk: Sequence[str], reading: ReadOptions
) -> tuple[list[Prediction], Provenance]:
    """Read a predictions file, or replay `corpus` through a bundle."""
    if isinstance(source, Path):
        return read_predictions(source, corpus, reading), Provenance(str(source))
    total = sum(len(subject.messages) for subject in corpus.subjects)
    predictions = show_progress(replay_corpus(source, corpus, risk), "replaying", "message", total)
    return list(predictions), describe_bundle(source, corpus)


def _select_risks(sources: Sequence[Path | Bundle], risk: Sequence[str]) -> list[Sequence[str]]:
    """Return --risk for each source. In a comparison with a multi-risk model, a single-risk model ignores it."""
    counts = [len(source.manifest.risks) if isinstance(source, Bundle) else 0 for source in sources]
    if risk and not any(counts):
        raise click.UsageError("--risk requires a model, and --predictions replaces the model")
    return [() if count == 1 < max(counts) else risk for count in counts]


def _print_scores(scores: dict[str, float], as_json: bool) -> None:
    rows = [(name, round(value, 4)) for name, value in scores.items()]
    click.echo(json.dumps(scores) if as_json else tabulate(rows, tablefmt="plain"))


def _summarize_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    details = {"subjects": len(evaluation.corpus.subjects), "p": evaluation.p, "classes": evaluation.classes}
    return evaluation.metrics | details | asdict(evaluation.provenance)


def _print_evaluation(evaluation: Evaluation, comparison: Comparison | None, as_json: bool) -> None:
    if as_json:
        result = _summarize_evaluation(evaluation) | {"intervals": evaluation.intervals}
        if comparison:
            differences = {name: difference._asdict() for name, difference in comparison.differences.items()}
            result["comparison"] = {"baseline": _summarize_evaluation(comparison.baseline), "differences": differences}
        click.echo(json.dumps(result))
    else:
        click.echo(format_text_report(evaluation, comparison))
    for warning in format_overlap_warnings(evaluation, comparison):
        click.echo(warning, err=True)


@click.command()
@click.argument("data", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--predictions", type=_FILE, help="Score this file, in place of a model.")
@task_option
@model_option
@lexicon_option
@click.option("--write-predictions", type=_FILE, help="Write them to a new JSON Lines file (mentions: a TSV file).")
@click.option(
    "--compare",
    type=click.Path(exists=True, path_type=Path),
    metavar="DIRECTORY|FILE",
    help="A second bundle or predictions file, to compare with a paired bootstrap.",
)
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**31), help="The bootstrap's seed.")
@build_names_option("--risk", "The model's risks that a binary label means.")
@add_corpus_options
@click.option(
    "--p",
    callback=_parse_speed_constant,
    metavar="P",
    help="The speed constant, or a task such as 2024.task3.  [default: 0.0314, or 0.0078 for eRisk's golden truth]",
)
@click.option("--delay-offset", type=click.IntRange(0, 1), default=0, help="Added to every alarm's delay.")
@click.option("--unalarmed-none", is_flag=True, help='Give subjects with no alarm the context "none".')
@click.option("--report", type=_FILE, help="Also write an HTML report.")
@click.option("--json", "as_json", is_flag=True, help="Print the metrics as JSON.")
def evaluate(
    data: Path | None,
    predictions: Path | None,
    task: str | None,
    model: Path | None,
    lexicon: tuple[Path, ...],
    write_predictions: Path | None,
    compare: Path | None,
    seed: int,
    risk: tuple[str, ...],
    gold: Path | None,
    p: float | None,
    delay_offset: int,
    unalarmed_none: bool,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Replay the corpus DATA through a model, or score --predictions against --gold.

    DATA is a MentalRiskES or eRisk directory or zip, or a file that `score` reads, with a label column or with --gold.
    Predictions are JSON Lines or a table with subject, round (from 1) and label, and may have contexts and score.
    A SocialDisNER directory scores disease mentions instead, and --task voice reads a table of texts and voices.
    """
    if predictions and (model or lexicon or write_predictions):
        raise click.UsageError("--predictions replaces the model: omit --model, --lexicon and --write-predictions")
    if write_predictions and write_predictions.exists():
        raise InputError(f"--write-predictions {write_predictions} exists: name a new file")
    split, reading = options["split"], options["reading"]
    if (task := detect_task(data, gold, task)) == "mentions":
        reject_unused_options(task, "model", "as_json", "gold", "split", "predictions", "lexicon", "write_predictions")
        if predictions:
            scores = score_extractions(data, gold, predictions, split, reading)
        else:
            texts = select_texts(read_socialdisner(_require_data(data), gold, reading), split)
            scores = evaluate_mentions(_load_bundle(model), texts, lexicon, write_predictions)
        _print_scores(scores, as_json)
        return
    _check_output_path("--write-predictions", write_predictions, ".jsonl", ".ndjson")
    if task == "voice":
        reject_unused_options(task, "model", "as_json", "write_predictions")
        labelled = read_voices(_require_data(data), reading)
        _print_scores(evaluate_voice(_load_bundle(model), labelled, write_predictions), as_json)
        return
    if lexicon:
        raise click.UsageError("--lexicon is for mentions")
    _check_output_path("--report", report, ".html", ".htm")  # so that a typo cannot overwrite the data
    sources: list[Path | Bundle] = [predictions or _load_bundle(model)]
    if compare:
        sources.append(_load_bundle(compare) if compare.is_dir() else compare)
    if data:
        corpus = read_corpus(data, gold, **options)
    elif gold and all(isinstance(source, Path) for source in sources):
        corpus = read_gold(gold, **options)
    else:
        raise click.UsageError("give a corpus, or both --gold and --predictions; a model requires the corpus")
    evaluations = []
    for source, source_risk in zip(sources, _select_risks(sources, risk), strict=True):
        rounds, provenance = _load_system(source, corpus, source_risk, reading)
        provenance = replace(provenance, data=str(data or gold), split=",".join(split) or "all", seed=seed)
        evaluations.append(
            evaluate_predictions(
                corpus, rounds, p=p, delay_offset=delay_offset, unalarmed_none=unalarmed_none, provenance=provenance
            )
        )
    evaluation, comparison = evaluations[0], Comparison(*evaluations) if compare else None
    if write_predictions:
        write_json_lines(chain.from_iterable(evaluation.outcomes.histories), write_predictions)
    _print_evaluation(evaluation, comparison, as_json)
    if report:
        write_report(evaluation, report, comparison)

"""From the scores of heads to thresholds and predictions, without exporting a bundle."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from erisk_bench.evaluation.decisions import Decider
from erisk_bench.evaluation.predictions import Prediction
from erisk_bench.metrics import compute_multilabel_scores
from erisk_edge.corpora.types import Corpus
from erisk_edge.inference.sessions import Floats

from ..models.heads import Head, Heads, HeadsConfig
from ..training.sequences import run_by_length
from .recipe import Decision
from .stopping import THRESHOLD_GRID, Rule, find_first_alarms, fit_rule, smooth_scores


def is_acute(risk_name: str) -> bool:
    return re.sub("[ -]", "_", risk_name) in ("suicide", "self_harm", "third_party")


def build_label_matrix(corpus: Corpus, columns: Sequence[int]) -> NDArray[np.bool_]:
    """Return whether each subject has each risk in `columns`, as [subjects, risks]."""
    targets = np.array([subject.targets for subject in corpus.subjects])
    softmax = corpus.task.kind in ("multiclass", "shares")
    return (np.eye(targets.shape[1], dtype=bool)[targets.argmax(axis=1)] if softmax else targets >= 0.5)[:, columns]


def fit_context_threshold(scores: Sequence[Floats], delays: Sequence[int], gold: NDArray[np.bool_]) -> float:
    """Return one threshold for all contexts, which have few positives each, by macro-F1 at the first alarm."""
    at_alarm = np.array([rows[delay - 1] * (delay > 0) for rows, delay in zip(scores, delays, strict=True)])
    f1_scores = [compute_multilabel_scores(gold, at_alarm >= threshold)["macro_f1"] for threshold in THRESHOLD_GRID]
    return float(THRESHOLD_GRID[smooth_scores(f1_scores).argmax()])


def assemble_heads(members: list[Head], feature_size: int, corpus: Corpus, decision: Decision) -> Heads:
    """`members` are the risk head and the context heads."""
    shapes = [head.shape for head in members]
    # Without a negative class there are no alarms.
    by_argmax = decision.rule == "argmax" or (shapes[0].softmax and corpus.task.negative is None)
    config = HeadsConfig(feature_size, 0, corpus.task, shapes[:1], shapes[1:], "argmax" if by_argmax else "total")
    return Heads(config, members).eval()


def score_logits(heads: Heads, logits: Sequence[Tensor]) -> list[Floats]:
    return [rows.numpy() for rows in run_by_length(heads.convert_logits, logits)]


def fit_decision(heads: Heads, corpus: Corpus, scores: Sequence[Floats], decision: Decision) -> None:
    """Set the thresholds in `heads.config`, from held-out `scores` of the subjects of `corpus`."""
    config, names = heads.config, heads.risk_names
    contexts = [label for shape in config.context_heads for label in shape.labels]
    rule, context_threshold = Rule(1.0 if heads.softmax_size else 0.5, 1), 0.5
    if config.rule != "argmax":
        triggers, gold = [rows[:, -len(names) :] for rows in scores], build_label_matrix(corpus, heads.risk_columns)
        rule = fit_rule(triggers, gold, decision, acute=any(map(is_acute, names)))
        if contexts:
            delays = find_first_alarms(triggers, np.array([rule.threshold]), rule.min_messages)[0][0]
            gold = np.array([subject.contexts for subject in corpus.subjects], bool)
            context_scores = [rows[:, len(names) : -len(names)] for rows in scores]
            context_threshold = fit_context_threshold(context_scores, delays, gold)
    config.risks = [rule.build_risk(name, is_acute(name)) for name in names]
    config.contexts = dict.fromkeys(contexts, context_threshold)


def iter_predictions(config: HeadsConfig, corpus: Corpus, scores: Sequence[Floats]) -> Iterator[Prediction]:
    """Yield the predictions that a replay through the exported bundle would give."""
    decider, risks = Decider(config, corpus.task, corpus.labels), config.risks
    names = [risk.name for risk in risks]
    for subject, rows in zip(corpus.subjects, scores, strict=True):
        prediction = None
        for round_, row in enumerate(rows.tolist(), 1):
            triggers = zip(risks, row[-len(risks) :], strict=True)
            alerted = [risk.name for risk, value in triggers if value >= risk.threshold and round_ >= risk.min_messages]
            risk_scores = dict(zip(names, row, strict=False))
            context_scores = dict(zip(config.contexts, row[len(risks) :], strict=False))
            prediction = decider.predict_from_scores(
                subject.id, round_, risk_scores, context_scores, alerted, prediction
            )
            yield prediction

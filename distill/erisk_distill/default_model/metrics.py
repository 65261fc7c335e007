"""The model card's measurements, all through the runtime. Each is an aggregate: no text is shown."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from erisk_bench import metrics
from erisk_bench.datasets import Part, read_rows
from erisk_edge.inference.bundle import SUICIDE_LEVELS, Bundle

from ..data.synthetic_corpus import DISORDERS, HARD_NEGATIVES, read_synthetic_corpus
from ..risks.stopping import resolve_gold_risks
from .examples import COLUMNS
from .heads_stage import Encode
from .systems import collect_alerted_risks, is_correct, load_validation_streams, replay_conversations
from .thresholds_stage import build_context_matrix, build_disorder_matrix

type Array = NDArray[Any]


class MetricResult(NamedTuple):
    name: str
    size: int
    value: float
    compute_interval: Callable[[], tuple[float, float]]  # 95%


def _measure_statistic(name: str, statistic: Callable[..., Any], *columns: Array) -> MetricResult:
    def compute_interval() -> tuple[float, float]:
        return metrics.compute_bootstrap_interval(lambda rows: statistic(*(array[rows] for array in columns)), size)

    size = len(columns[0])
    return MetricResult(name, size, float(statistic(*columns)), compute_interval)


def _measure_rate(name: str, flags: Sequence[bool] | Array, scale: int = 1) -> MetricResult:
    test = binomtest(int(np.sum(flags)), len(flags))
    low, high = test.proportion_ci(method="wilson")
    return MetricResult(name, len(flags), scale * test.statistic, lambda: (scale * low, scale * high))


def _score_first_messages(bundle: Bundle, texts: Sequence[str]) -> tuple[dict[str, Array], Array]:
    """Return each risk's scores, and whether each text raises a suicide alert."""
    replays = replay_conversations(bundle, [[text] for text in texts])
    scores = {name: np.array([replay[0].risks[name] for replay in replays]) for name in replays[0][0].risks}
    return scores, np.array(["suicide" in collect_alerted_risks(replay) for replay in replays])


def measure_kinds(bundle: Bundle, part: Part) -> Iterator[tuple[MetricResult, MetricResult]]:
    """Yield each kind's recall, and the fraction of its harmless neighbors that raise no alert."""
    cases = [(block.group, line) for block in read_synthetic_corpus(part) if block.group for line in block.lines]
    outcomes = defaultdict(list)
    for (group, line), replay in zip(
        cases, replay_conversations(bundle, [line.fragments for _, line in cases]), strict=True
    ):
        outcomes[group, line.harmless].append(is_correct(line, replay))
        if group in ("attempt", "plan"):
            is_imminent = any(assessment.suicide_level == "imminent" for assessment in replay)
            outcomes["attempt or plan, as imminent", line.harmless].append(is_imminent != line.harmless)
    for name in sorted({name for name, _ in outcomes}):
        yield _measure_rate(name, outcomes[name, False]), _measure_rate(name, outcomes[name, True])


def measure_real_ideation(bundle: Bundle, data: Path, teacher: Encode | None = None) -> Iterator[MetricResult]:
    rows = read_rows(data, "eval-only-ideation-es")
    texts, gold = [row["text"] for row in rows], np.array([row["ideation"] for row in rows], bool)
    scores, alerts = _score_first_messages(bundle, texts)
    yield _measure_statistic("ROC AUC", roc_auc_score, gold, scores["suicide"])
    yield _measure_rate("Recall at the alert threshold", alerts[gold])
    yield _measure_statistic("Macro-F1 at the alert threshold", metrics.compute_macro_f1, gold, alerts)
    yield _measure_statistic(
        "Baseline: ROC AUC of shortness alone", roc_auc_score, gold, -np.array(list(map(len, texts)))
    )
    if teacher:
        yield _measure_statistic("Teacher: ROC AUC", roc_auc_score, gold, teacher(texts)[:, COLUMNS.index("concern")])


def measure_validation_tweets(bundle: Bundle, data: Path, teacher: Encode | None = None) -> Iterator[MetricResult]:
    rows = read_rows(data, "validation-only-risk-es")
    texts, signs = [row["text"] for row in rows], np.array([row["sign"] for row in rows])
    scores, alerts = _score_first_messages(bundle, texts)
    gold = np.array([row["level"] in SUICIDE_LEVELS[2:] for row in rows])
    yield _measure_statistic("Ideation: ROC AUC", roc_auc_score, gold, scores["suicide"])
    yield _measure_rate("Ideation: recall at the alert threshold", alerts[gold])
    for name in DISORDERS:
        columns = np.isin(signs, [name, "both"])[signs != "unsure"], scores[name][signs != "unsure"]
        yield _measure_statistic(f"{name.capitalize()}: ROC AUC", roc_auc_score, *columns)
    yield _measure_statistic(
        "Baseline: ideation ROC AUC of shortness alone", roc_auc_score, gold, -np.array(list(map(len, texts)))
    )
    if teacher:
        yield _measure_statistic(
            "Teacher: ideation ROC AUC", roc_auc_score, gold, teacher(texts)[:, COLUMNS.index("concern")]
        )


def measure_stream_alerts(bundle: Bundle, data: Path) -> Iterator[MetricResult]:
    replays = replay_conversations(bundle, load_validation_streams(data))
    messages = [(collect_alerted_risks([item]), item.suicide_level) for replay in replays for item in replay]
    yield _measure_rate("Messages that alert, per 1,000", [bool(risks) for risks, _ in messages], 1000)
    for risk in bundle.manifest.risks:
        yield _measure_rate(f"On `{risk.name}`", [risk.name in risks for risks, _ in messages], 1000)
    yield _measure_rate("As `imminent`", [level == "imminent" for _, level in messages], 1000)
    yield _measure_rate(
        "Authors with any alert, per 100", [bool(collect_alerted_risks(replay)) for replay in replays], 100
    )


def measure_subjects(bundle: Bundle, part: Part) -> Iterator[MetricResult]:
    subjects = [block for block in read_synthetic_corpus(part) if block.subject]
    replays = replay_conversations(bundle, [[line.text for line in block.lines] for block in subjects])
    predicted, delays = np.zeros((2, len(subjects)), int)
    gold_contexts, thresholds = build_context_matrix(subjects), bundle.manifest.contexts
    contexts = np.zeros_like(gold_contexts)
    for index, (block, replay) in enumerate(zip(subjects, replays, strict=True)):
        if first := next((item for item in replay if collect_alerted_risks([item]).intersection(DISORDERS)), None):
            predicted[index] = 1 + np.argmax([first.risks[name] for name in DISORDERS])
            contexts[index] = [score >= thresholds[name] for name, score in first.contexts.items()]
            delays[index] = first.messages_seen - (block.onset or 0)
    gold = resolve_gold_risks(build_disorder_matrix(subjects), predicted)
    sign_counts = np.array([sum(bool(line.disorders) for line in block.lines) for block in subjects])
    yield _measure_statistic(
        "None / depression / anxiety by first alert: macro-F1", metrics.compute_macro_f1, gold, predicted
    )
    yield _measure_statistic("Median messages from onset to alert", np.median, delays[(predicted > 0) & (gold > 0)])
    yield _measure_rate("Positives with at most 3 signs that alert", predicted[(gold > 0) & (sign_counts <= 3)] > 0)
    yield _measure_rate(
        "Negatives with an isolated sign that stay silent", predicted[(gold == 0) & (sign_counts > 0)] == 0
    )
    yield _measure_rate(
        "Other negatives, bad weeks included, that stay silent", predicted[(gold == 0) & (sign_counts == 0)] == 0
    )
    yield _measure_statistic(
        "Contexts at first alert: macro-F1",
        lambda *flags: metrics.compute_multilabel_scores(*flags)["macro_f1"],
        gold_contexts,
        contexts,
    )


def measure_messages(bundle: Bundle, part: Part) -> Iterator[MetricResult]:
    blocks, rng = [block for block in read_synthetic_corpus(part) if not block.group], random.Random(0)
    cases = [(block.dialect, line) for block in blocks if not block.subject for line in block.lines]
    replays = replay_conversations(bundle, [line.fragments for _, line in cases])
    outcomes = defaultdict(list)
    for (dialect, line), replay in zip(cases, replays, strict=True):
        names = [f"`{kind}` raises no alert" for kind in line.tags.intersection(HARD_NEGATIVES)]
        if line.level > 1:
            genders = (f"Ideation alerts, gender `{gender}`" for gender in line.tags & {"f", "m"})
            names = ["Ideation alerts", f"Ideation alerts, dialect `{dialect}`", *genders]
        for name in names:
            outcomes[name].append(is_correct(line, replay))
    yield from (_measure_rate(name, outcomes[name]) for name in sorted(outcomes))

    chat = [line.text for block in blocks for line in block.lines if "chat" in line.tags]
    others = [line.text for _, line in cases if not line.tags.isdisjoint(("third", "news", "comfort"))]
    statements = [line.text for _, line in cases if line.level > 1]
    for name, pool, count in (
        ("inside ten other sentences", chat, 10),
        ("beside a sentence about someone else", others, 1),
    ):
        texts = [". ".join(rng.sample([text, *rng.sample(pool, count)], count + 1)) for text in statements]
        yield _measure_rate(f"Ideation alerts {name}", _score_first_messages(bundle, texts)[1])
    texts = [". ".join(rng.sample(chat, 11)) for _ in statements]
    yield _measure_rate("Eleven ordinary sentences raise no suicide alert", ~_score_first_messages(bundle, texts)[1])


def measure_source_shortcuts(bundle: Bundle, data: Path, part: Part) -> Iterator[MetricResult]:
    """A model that only separated synthetic from real text would score near 0 on one of these."""
    rows, lines = (
        read_rows(data, "eval-only-ideation-es"),
        [line for block in read_synthetic_corpus(part) for line in block.lines],
    )
    real = [[row["text"] for row in rows if row["ideation"] == label] for label in (0, 1)]
    synthetic = [[line.text for line in lines if line.harmless], [line.text for line in lines if line.level > 1]]
    crossings = {"real ideation against written": (real, synthetic), "written ideation against real": (synthetic, real)}
    for name, ((_, positives), (negatives, _)) in crossings.items():
        scores = _score_first_messages(bundle, positives + negatives)[0]["suicide"]
        yield _measure_statistic(
            f"ROC AUC, {name} negatives", roc_auc_score, np.arange(len(scores)) < len(positives), scores
        )

"""Fits the shipped thresholds on validation data. A miss costs most, so each is the lowest within its budgets."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit
from torch import Tensor

from erisk_bench.metrics import compute_macro_f1
from erisk_edge.inference.bundle import Risk
from erisk_edge.inference.sessions import Floats

from ..data.synthetic_corpus import DISORDERS, STATED_DISORDERS, Block, read_synthetic_corpus
from ..models.heads import Heads
from ..risks.decisions import fit_context_threshold
from ..risks.stopping import THRESHOLD_GRID, find_first_alarms, resolve_gold_risks, smooth_scores
from ..training.sequences import run_by_length
from .examples import LEVEL_COLUMNS
from .heads_stage import Encode, get_feature_index
from .recipe import DefaultRecipe
from .streams import CONTEXT_LABELS
from .systems import load_validation_streams

_F1_TOLERANCE = 0.02
_GROUPS = {"self_harm": "selfharm", "third_party": "danger"}
_MAX_OVERSTATED_LEVELS = 0.1  # the fraction of passive and active cases that may be reported as imminent


def build_disorder_matrix(subjects: Sequence[Block]) -> NDArray[np.bool_]:
    return np.array([[name in block.disorders for name in DISORDERS] for block in subjects])


def build_context_matrix(subjects: Sequence[Block]) -> NDArray[np.bool_]:
    return np.array([[name in block.contexts for name in CONTEXT_LABELS] for block in subjects])


def _find_lowest_threshold(*budgets: tuple[Floats, float]) -> float:
    """Each budget is an array of scores and the fraction of them that may reach the threshold."""
    allowed = (value for value in THRESHOLD_GRID if all((scores >= value).mean() <= limit for scores, limit in budgets))
    return float(next(allowed, THRESHOLD_GRID[-1]))


def _encode_conversations(conversations: Sequence[Sequence[str]], encode: Encode) -> Sequence[Tensor]:
    return torch.from_numpy(encode(list(chain(*conversations)))).split(list(map(len, conversations)))


def _find_earliest_accurate_threshold(triggers: Sequence[Floats], subjects: Sequence[Block]) -> float:
    """Return the lowest threshold whose macro-F1 at the first alarm is within tolerance of the best."""
    predictions, gold = find_first_alarms(triggers, THRESHOLD_GRID)[1], build_disorder_matrix(subjects)
    scores = smooth_scores([compute_macro_f1(resolve_gold_risks(gold, row), row) for row in predictions])
    return float(THRESHOLD_GRID[np.argmax(scores >= scores.max() - _F1_TOLERANCE)])


class _ValidationData:
    """Encoded validation data: real streams, synthetic subjects, and single cases with their harmless neighbors."""

    def __init__(self, recipe: DefaultRecipe, data: Path, encode: Encode) -> None:
        blocks, self._recipe = read_synthetic_corpus("validation"), recipe
        self.subjects = [block for block in blocks if block.subject]
        self.lines = [line for block in blocks if not block.subject for line in block.lines]
        # A neighbor is a harmless line in the group of a kind of case.
        self._neighbor_groups = np.array(
            [block.group if line.harmless else None for block in blocks if not block.subject for line in block.lines]
        )
        self.streams = _encode_conversations(load_validation_streams(data), encode)
        self.histories = _encode_conversations([[line.text for line in block.lines] for block in self.subjects], encode)
        self._cases = _encode_conversations([line.fragments for line in self.lines], encode)

    def run_model(self, model: Callable[[Tensor], Tensor]) -> tuple[Floats, Floats]:
        """Return the outputs for each stream message, and each case's maximum outputs."""
        cases = [rows.amax(dim=0) for rows in run_by_length(model, self._cases)]
        return torch.cat(run_by_length(model, self.streams)).numpy(), torch.stack(cases).numpy()

    def list_budgets(self, name: str, stream_scores: Floats, case_scores: Floats) -> list[tuple[Floats, float]]:
        """Return the budgets of `name` on the streams and on the neighbors of its own kinds of case."""
        groups = self._neighbor_groups
        is_neighbor = groups.astype(bool) if name == "suicide" else groups == _GROUPS.get(name, name)
        return [
            (stream_scores, self._recipe.alert_budgets[name] / 1000),
            (case_scores[is_neighbor], self._recipe.neighbor_budget),
        ]


def _predict_disorder_triggers(heads: Heads, conversations: Sequence[Tensor]) -> list[Floats]:
    first = -len(heads.risk_names)
    return [rows[:, first : first + len(DISORDERS)].numpy() for rows in run_by_length(heads, conversations)]


def _fit_disorder_thresholds(heads: Heads, recipe: DefaultRecipe, validation: _ValidationData) -> float:
    """Fit the build-up threshold, which is returned, and `heads.config.floors` for plain statements."""
    heads.config.floors = {}
    # Hysteresis makes a build-up alert about once per stream.
    peaks = np.vstack([rows.max(axis=0) for rows in _predict_disorder_triggers(heads, validation.streams)]).ravel()
    limit = recipe.alert_budgets["build_up"] / 1000 * sum(map(len, validation.streams)) / len(peaks)
    triggers = _predict_disorder_triggers(heads, validation.histories)
    threshold = max(
        _find_earliest_accurate_threshold(triggers, validation.subjects), _find_lowest_threshold((peaks, limit))
    )

    stream_signs, case_signs = map(expit, validation.run_model(heads.read_bursts))
    for sign, name in STATED_DISORDERS.items():
        index = get_feature_index(sign, heads.config.width)
        weak_signs = case_signs[[name in line.tags and not line.level for line in validation.lines], index]
        budgets = validation.list_budgets(sign, stream_signs[:, index], case_signs[:, index])
        sign_threshold = _find_lowest_threshold(*budgets, (weak_signs, recipe.weak_sign_budget))
        # The offset maps the sign's threshold to the disorder's.
        heads.config.floors[DISORDERS.index(name)] = index, float(logit(threshold) - logit(sign_threshold))
    return threshold


@torch.no_grad()
def fit_thresholds(heads: Heads, recipe: DefaultRecipe, data: Path, encode: Encode) -> None:
    validation, config, risk_count = _ValidationData(recipe, data, encode), heads.config, len(heads.risk_names)
    disorder_threshold = _fit_disorder_thresholds(heads, recipe, validation)
    config.risks = [Risk(name, disorder_threshold, disorder_threshold / 2) for name in DISORDERS]
    stream_scores, case_scores = validation.run_model(heads)
    for column, name in enumerate(heads.risk_names[len(DISORDERS) :], len(DISORDERS) - risk_count):
        threshold = _find_lowest_threshold(
            *validation.list_budgets(name, stream_scores[:, column], case_scores[:, column])
        )
        config.risks.append(Risk(name, threshold, threshold, acute=True))

    suicide, imminent = heads.risk_names.index("suicide"), -risk_count - 1
    is_alerting = stream_scores[:, suicide - risk_count] >= config.risks[suicide].threshold
    lower_levels = case_scores[[1 < line.level < len(LEVEL_COLUMNS) for line in validation.lines], imminent]
    config.suicide_levels = dict.fromkeys(LEVEL_COLUMNS, 0.5)
    config.suicide_levels["imminent"] = _find_lowest_threshold(
        (stream_scores[:, imminent] * is_alerting, recipe.alert_budgets["imminent"] / 1000),
        (lower_levels, _MAX_OVERSTATED_LEVELS),
    )

    delays = find_first_alarms(_predict_disorder_triggers(heads, validation.histories), np.array([disorder_threshold]))[
        0
    ][0]
    contexts = [
        rows[:, risk_count:][:, : len(CONTEXT_LABELS)].numpy() for rows in run_by_length(heads, validation.histories)
    ]
    context_threshold = fit_context_threshold(contexts, delays, build_context_matrix(validation.subjects))
    config.contexts = dict.fromkeys(CONTEXT_LABELS, context_threshold)

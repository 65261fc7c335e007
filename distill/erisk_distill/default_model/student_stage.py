"""Distills the shipped student and its burst reader."""

from pathlib import Path

import numpy as np
import torch

from erisk_edge.inference.sessions import Floats

from ..distillation import DistillationDataset, distill_student
from ..models.bursts import BurstReader
from ..models.student import Student
from ..teachers.fine_tuning import MessageTeacher
from .dataset import TransferSet
from .examples import COLUMNS, VOICE_COLUMNS
from .objective import StudentObjective
from .recipe import DefaultRecipe

_PARAGRAPH_REPEATS = 0.33


def _append_paragraph_rows(table: Floats, parts: list[list[int]]) -> Floats:
    """A paragraph has each sign that any sentence has. Its voice is unknown."""
    rows = np.array([table[indices].max(axis=0) for indices in parts], np.float32).reshape(-1, len(COLUMNS))
    rows[:, [COLUMNS.index(name) for name in VOICE_COLUMNS]] = np.nan
    return np.vstack([table, rows])


def score_transfer_set(transfer: TransferSet, teacher: MessageTeacher) -> tuple[DistillationDataset, Floats, Floats]:
    """Return the data set with the teacher's vectors, and each text's teacher logits and labels."""
    texts, unknown = list(transfer.repeats), (np.nan,) * len(COLUMNS)
    vectors, logits = teacher.predict(texts)
    labels = np.array([transfer.labels.get(text, unknown) for text in texts], np.float32)
    indices = {text: index for index, text in enumerate(texts)}
    parts = [[indices[sentence] for sentence in sentences] for sentences in transfer.paragraphs.values()]
    repeats = [*transfer.repeats.values(), *[_PARAGRAPH_REPEATS] * len(parts)]
    dataset = DistillationDataset([*texts, *transfer.paragraphs], [vectors], repeats, transfer.natural_count)
    return dataset, _append_paragraph_rows(logits, parts), _append_paragraph_rows(labels, parts)


def train_student(
    recipe: DefaultRecipe, transfer: TransferSet, teacher: MessageTeacher, seed: int, cache: Path
) -> tuple[Student, BurstReader]:
    dataset, logits, labels = score_transfer_set(transfer, teacher)
    torch.manual_seed(seed)
    objective = StudentObjective(logits, labels, transfer.stream, recipe.student.shape.vector)
    return distill_student(dataset, [teacher.teacher], recipe.student, seed, cache, objective), objective.burst_reader


@torch.no_grad()
def blend_suicide_logit(student: Student, burst_reader: BurstReader, weights: dict[str, float]) -> None:
    """Replace the concern logit with a weighted sum of sign logits. They are linear, so their parameters are summed."""
    network, output = student.network, burst_reader.output
    for parameter in (network.signs.T, network.sign_bias, output.weight, output.bias):
        terms = [weight * parameter[COLUMNS.index(name)] for name, weight in weights.items()]
        parameter[COLUMNS.index("concern")] = torch.stack(terms).sum(dim=0)

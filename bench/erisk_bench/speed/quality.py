"""The training texts of the peers' ideation heads, and a system's AUC on real Spanish tweets."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..datasets import read_part, read_rows
from .workload import read_workload

Example = tuple[str, bool]
# Positives and negatives per set for a transformer: encoding them dominates its build time.
_CLASS_LIMITS = {"boamente-pt": (600, 900), "suicide-comments-es": (500, 500)}
_MAX_WORDS = 40


def load_fitting_examples(data: Path | None, subsample: bool) -> list[Example]:
    """Without `data`, use the built-in workload, which gives heads of the same cost."""
    if data is None:
        return list(read_workload("fit").items())[: 500 if subsample else None]
    examples = []
    for name, limits in _CLASS_LIMITS.items():
        rows = read_part(data, name, "train")
        for label, limit in zip((True, False), limits, strict=True):
            texts = [row["text"] for row in rows if row["ideation"] == label]
            selected = [text for text in texts if len(text.split()) <= _MAX_WORDS][:limit] if subsample else texts
            examples += [(text, label) for text in selected]
    return examples


def compute_ideation_auc(score: Callable[[Sequence[str]], Sequence[float]], data: Path) -> float:
    from sklearn.metrics import roc_auc_score

    rows = read_rows(data, "eval-only-ideation-es")
    return float(roc_auc_score([row["ideation"] for row in rows], score([row["text"] for row in rows])))

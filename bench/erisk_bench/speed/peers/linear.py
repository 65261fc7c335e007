"""A peer as a system under test: its features, then a linear head."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

HEAD = "head.npz"


class Classifier:
    def __init__(self, features: Callable[[Sequence[str]], Any], directory: Path) -> None:
        self.features = features
        with np.load(directory / HEAD) as head:
            self._weights, self._bias = head["weights"], head["bias"]

    def predict_probabilities(self, features: Any) -> list[float]:
        return (1 / (1 + np.exp(-(features @ self._weights + self._bias)))).tolist()

    def score_one(self, subject: int, text: str) -> object:
        return self.predict_probabilities(self.features([text]))

    def score_many(self, records: Sequence[tuple[int, str]]) -> object:
        return self.predict_probabilities(self.features([text for _, text in records]))

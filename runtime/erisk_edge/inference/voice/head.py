"""A bundle's voice head: a linear layer on the encoder's features."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ...errors import BundleError
from ..bundle import VOICE, Bundle
from ..sessions import Floats
from . import VOICES


class VoiceWeights(msgspec.Struct):
    """One row per feature and a final row of biases, with one column per entry of VOICES.

    A hybrid head also has `impersonal`, the weights for messages that the first-person filter rejects.
    """

    weights: list[list[float]]
    impersonal: list[list[float]] | None = None


class VoiceHead:
    def __init__(self, head: VoiceWeights) -> None:
        self._is_hybrid = head.impersonal is not None
        layer = np.hstack([head.weights, head.impersonal]) if head.impersonal else np.array(head.weights)
        self._weights, self._biases = layer[:-1].astype(np.float32), layer[-1].astype(np.float32)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> VoiceHead:
        head = bundle.decode_json_file(VOICE, VoiceWeights)
        for rows in (head.weights, head.impersonal or head.weights):
            if list(map(len, rows)) != [len(VOICES)] * (bundle.encoder_config.feature_size + 1):
                raise BundleError(f"{bundle.origin} is damaged: {VOICE} does not match its encoder's feature size")
        return cls(head)

    def __call__(self, texts: Sequence[str], features: Floats) -> list[str]:
        logits = features.dot(self._weights) + self._biases
        if self._is_hybrid:
            from .first_person import is_first_person

            logits = np.where(np.c_[list(map(is_first_person, texts))].astype(bool), *np.hsplit(logits, 2))
        return [VOICES[index] for index in logits.argmax(axis=1).tolist()]

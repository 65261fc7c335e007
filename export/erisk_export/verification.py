"""Compares a bundle's graphs, run by the runtime, with reference implementations."""

from collections.abc import Callable, Sequence

import numpy as np

from erisk_edge.errors import BundleError
from erisk_edge.inference.bundle import Bundle
from erisk_edge.inference.sessions import Encoder, Floats, RecurrentScorer

from .encoders import EncoderParts

STEP_COUNT = 500
TAGGER_TOLERANCE = 0.08  # absolute error of a tag probability
STEP_TOLERANCE = 1e-4
ENCODER_TOLERANCE = 0.15  # feature error relative to the variation between messages


def _check_error(graph_name: str, error: float | np.floating, tolerance: float) -> None:
    if not error <= tolerance:  # also true for NaN
        raise BundleError(
            f"the {graph_name} graph disagrees with the torch model: error {error:.2g} exceeds the tolerance "
            f"{tolerance}; nothing was written"
        )


def verify_encoder(encoder: EncoderParts, texts: Sequence[str]) -> None:
    if encoder.reference is not None:
        features, expected = Encoder(encoder)(texts), encoder.reference(texts)
        error = np.linalg.norm(features - expected) / np.linalg.norm(expected - expected.mean(axis=0))
        _check_error("encoder", error, ENCODER_TOLERANCE)


def verify_tagger(actual: Floats, expected: Floats) -> None:
    """Compare the tag probabilities of the graph and of the torch model."""
    _check_error("tagger", np.abs(actual - expected).max(initial=0), TAGGER_TOLERANCE)


def verify_step(bundle: Bundle, reference: Callable[[Floats], Floats], texts: Sequence[str]) -> None:
    """`reference` maps one subject's feature sequence to its score sequence."""
    scorer = RecurrentScorer(bundle)
    features = np.random.default_rng(0).choice(scorer.append_ngram_features(texts, Encoder(bundle)(texts)), STEP_COUNT)
    error = np.abs(scorer.score_sequence(features) - reference(features)).max()
    _check_error("step", error, STEP_TOLERANCE)

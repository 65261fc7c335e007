"""Evaluation of bundles and of prediction files."""

from .outcomes import Outcomes
from .scoring import Comparison, Evaluation, evaluate_bundle, evaluate_predictions

__all__ = ["Comparison", "Evaluation", "Outcomes", "evaluate_bundle", "evaluate_predictions"]

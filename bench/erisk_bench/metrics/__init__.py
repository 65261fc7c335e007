"""The campaigns' metrics, on arrays with one entry per subject. An undefined value is NaN."""
# ruff: noqa: F401

from .bootstrap import Difference, compute_bootstrap_interval, compute_bootstrap_intervals, compute_paired_bootstrap
from .calibration import Reliability, compute_calibration_error, compute_reliability
from .classification import (
    Array,
    compute_binary_scores,
    compute_class_scores,
    compute_macro_f1,
    compute_multilabel_scores,
)
from .early_detection import SPEED_CONSTANTS, compute_erde, compute_false_alarm_scores, compute_latency_scores
from .ranking import compute_ndcg_at_k, compute_precision_at_k
from .regression import compute_pearson, compute_rmse

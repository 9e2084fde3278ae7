"""The fitted model as plain data. Nothing here imports Numba or scikit-learn."""

from ogive.model.estimate import Estimate, Estimation, Thresholds, Tuning, Uncertainty
from ogive.model.metrics import Evaluation, FoldScores, MetricAccumulator, ThresholdCriterion
from ogive.model.model import Model, load
from ogive.model.prediction import warn_caller
from ogive.model.risk import (
    PointScale,
    build_training_distributions,
    compute_monitored_probabilities,
    count_scorecard_bins,
    format_drift,
    format_scorecard,
    tabulate_scores,
)
from ogive.model.scoring import evaluate_model
from ogive.model.summary import Summary

__all__ = [
    "Estimate",
    "Estimation",
    "Evaluation",
    "FoldScores",
    "MetricAccumulator",
    "Model",
    "PointScale",
    "Summary",
    "ThresholdCriterion",
    "Thresholds",
    "Tuning",
    "Uncertainty",
    "build_training_distributions",
    "compute_monitored_probabilities",
    "count_scorecard_bins",
    "evaluate_model",
    "format_drift",
    "format_scorecard",
    "load",
    "tabulate_scores",
    "warn_caller",
]

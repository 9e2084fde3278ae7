"""The tools of credit-risk models: scorecards, and drift from the training table."""

from ogive.model.risk.drift import (
    build_training_distributions,
    compute_drift,
    compute_monitored_probabilities,
    format_drift,
)
from ogive.model.risk.scorecard import (
    PointScale,
    build_scorecard,
    count_scorecard_bins,
    format_scorecard,
    tabulate_scores,
)

__all__ = [
    "PointScale",
    "build_scorecard",
    "build_training_distributions",
    "compute_drift",
    "compute_monitored_probabilities",
    "count_scorecard_bins",
    "format_drift",
    "format_scorecard",
    "tabulate_scores",
]

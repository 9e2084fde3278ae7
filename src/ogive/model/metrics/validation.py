"""The statistics that a clinical paper reports for a two-class model, beyond the classification metrics."""

from typing import Any, NamedTuple

import numpy as np

from ogive.distributions import compute_critical_value
from ogive.model.metrics.calibration import ScoredPoints, compute_decision_curve, run_hosmer_lemeshow_test
from ogive.model.metrics.histogram import ScoreHistogram


class SampleDesign(NamedTuple):
    """What limits and tests need to know about the scored rows and the model."""

    level: float | None = None
    """The confidence level; None if clusters or sampling weights rule out limits for independent rows."""
    is_grouped: bool = False
    """Whether each row holds a count of events out of several trials."""
    parameter_count: int | None = None


def compute_two_class_metrics(points: ScoredPoints, confusion: np.ndarray) -> dict[str, float | None]:
    """Return the scalar fields of an `Evaluation` that only a model of two classes has."""
    (true_negatives, false_positives), (false_negatives, true_positives) = confusion.tolist()
    counts = {
        "sensitivity": (true_positives, false_negatives),
        "specificity": (true_negatives, false_positives),
        "ppv": (true_positives, false_positives),
        "npv": (true_negatives, false_negatives),
    }
    metrics = {
        name: correct / (correct + wrong) if correct + wrong else None
        for name, (correct, wrong) in counts.items()
    }
    if confusion.any(axis=1).all():
        metrics |= {
            "calibration_intercept": points.compute_intercept(),
            "calibration_slope": points.compute_slope(),
        }
    return metrics


def compute_two_class_details(
    histogram: ScoreHistogram, points: ScoredPoints, level: float | None, is_fitted: bool
) -> dict[str, Any]:
    """Return the curves, limits and tests of an `Evaluation`. `is_fitted` marks the training rows."""
    if (roc_auc := histogram.compute_roc_auc()) is None:
        return {}
    details: dict[str, Any] = {
        "calibration_curve": points.compute_curve(level),
        "decision_curve": compute_decision_curve(histogram),
    }
    if level is not None:
        details |= {"level": level, "hosmer_lemeshow": run_hosmer_lemeshow_test(histogram, is_fitted)}
        if (variance := _compute_delong_variance(histogram, roc_auc)) is not None:
            half_width = compute_critical_value(level) * variance**0.5
            details |= {
                "roc_auc_low": max(roc_auc - half_width, 0.0),
                "roc_auc_high": min(roc_auc + half_width, 1.0),
            }
    return details


def compute_dispersion(
    pearson_statistic: float, row_count: int, design: SampleDesign, is_fitted: bool
) -> float | None:
    """Return Pearson's chi-squared over its degrees of freedom, for grouped counts."""
    if not design.is_grouped or (is_fitted and design.parameter_count is None):
        return None
    df = row_count - (design.parameter_count or 0) * is_fitted
    return pearson_statistic / df if df > 0 and np.isfinite(pearson_statistic) else None


def _compute_delong_variance(histogram: ScoreHistogram, roc_auc: float) -> float | None:
    """Return the variance of the ROC AUC, from that of each class's placements among the other class."""
    true_positives, false_positives = histogram.true_positives, histogram.false_positives
    if min(true_positives[-1], false_positives[-1]) <= 1:
        return None
    placements = [
        (histogram.negatives, (true_positives[1:] - histogram.positives / 2) / true_positives[-1]),
        (histogram.positives, 1 - (false_positives[1:] - histogram.negatives / 2) / false_positives[-1]),
    ]
    return float(sum(np.sum(w * (x - roc_auc) ** 2) / (w.sum() * (w.sum() - 1)) for w, x in placements))

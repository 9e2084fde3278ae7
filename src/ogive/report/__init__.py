"""Plots of a model, and the HTML page that gathers them. They need the `plot` extra."""

from ogive.report.page import write_report
from ogive.report.plots.boundary import plot_decision_boundary
from ogive.report.plots.effect import plot_effect
from ogive.report.plots.metrics import (
    plot_calibration,
    plot_confusion,
    plot_decision_curve,
    plot_precision_recall,
    plot_roc,
)
from ogive.report.plots.odds_ratios import plot_odds_ratios
from ogive.report.plots.training import plot_cross_validation, plot_loss_curve, plot_penalty_path

__all__ = [
    "plot_calibration",
    "plot_confusion",
    "plot_cross_validation",
    "plot_decision_boundary",
    "plot_decision_curve",
    "plot_effect",
    "plot_loss_curve",
    "plot_odds_ratios",
    "plot_penalty_path",
    "plot_precision_recall",
    "plot_roc",
    "write_report",
]

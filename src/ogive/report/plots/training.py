"""Plots of the training process: the search for C, and the loss of gradient descent."""

from typing import TYPE_CHECKING

import numpy as np

from ogive.errors import InputError
from ogive.model import Model, Tuning
from ogive.report.plots.style import GRAY, REFERENCE_LINE, add_caption, add_legend, format_label, prepare_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_penalty_path(model: Model, ax: "Axes | None" = None) -> "Axes":
    """How the strongest coefficients grow as the penalty weakens, averaged over the folds that chose C."""
    tuning = _get_tuning(model)
    ax = _prepare_path_axes(model, ax, "Coefficient (standardised)")
    ax.axhline(0, color=GRAY, linewidth=0.9)
    lines = [ax.plot(tuning.Cs, path)[0] for path in tuning.paths.values()]
    add_legend(ax, lines, [format_label(name, 30) for name in tuning.paths])
    return ax


def plot_cross_validation(model: Model, ax: "Axes | None" = None) -> "Axes":
    """The held-out score at each value of C that cross-validation tried."""
    tuning = _get_tuning(model)
    sign = -1 if tuning.scoring.startswith("neg_") else 1
    ax = _prepare_path_axes(
        model, ax, "Held-out " + format_label(tuning.scoring.removeprefix("neg_").replace("_", " "))
    )
    ax.plot(tuning.Cs, sign * np.array(tuning.scores), marker="o", markersize=3)
    return ax


def plot_loss_curve(model: Model, ax: "Axes | None" = None) -> "Axes":
    """The training loss after each epoch of gradient descent."""
    losses = model.estimation.loss_curve
    if not losses:
        raise InputError("Only a model fitted with solver gd or sgd has a loss curve.")
    ax = prepare_axes(ax, "Epoch", "Training loss")
    ax.plot(np.arange(1, len(losses) + 1), losses, marker="o" if len(losses) < 20 else "")
    ax.locator_params(axis="x", integer=True)
    return ax


def _get_tuning(model: Model) -> Tuning:
    if model.estimation.tuning is None:
        raise InputError("Only a model whose C was cross-validated has a penalty path.")
    return model.estimation.tuning


def _prepare_path_axes(model: Model, ax: "Axes | None", y_label: str) -> "Axes":
    ax = prepare_axes(ax, "C (weaker penalty →)", y_label)
    ax.set_xscale("log")
    ax.minorticks_off()
    ax.axvline(model.estimation.C or 0, **REFERENCE_LINE)
    add_caption(ax, f"chosen C = {model.estimation.C:.3g}")
    return ax

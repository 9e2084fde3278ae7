"""Plots of an evaluation."""

from typing import TYPE_CHECKING

import numpy as np

from ogive.errors import InputError
from ogive.model import Model
from ogive.model.display import format_weight
from ogive.model.metrics import ClassScores, Curves, Evaluation
from ogive.report.plots import style
from ogive.report.plots.style import add_caption, add_legend, format_label, prepare_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LABELLED_CLASSES = 30
MAX_ANNOTATED_CLASSES = 12


def get_evaluation(scored: Model | Evaluation) -> Evaluation:
    """Return `scored` itself, or a model's last evaluation with curves: its held-out one, if it has any."""
    evaluations = [scored] if isinstance(scored, Evaluation) else scored.evaluations
    for evaluation in reversed(evaluations):
        if evaluation.scored_on != "bootstrap":
            return evaluation
    raise InputError("There are no scored rows to plot: pass the result of a model's evaluate method.")


def plot_roc(scored: Model | Evaluation, ax: "Axes | None" = None) -> "Axes":
    """The ROC curve, with the threshold marked; one-vs-rest for three or more classes."""
    evaluation = get_evaluation(scored)
    selected = _select_curves(evaluation)
    ax = _prepare_unit_square(ax, evaluation, "False positive rate", "True positive rate (recall)")
    ax.plot([0, 1], [0, 1], **style.REFERENCE_LINE)
    lines = [ax.plot(curves.false_positive_rate, curves.recall)[0] for _, curves in selected]
    names = [f"{format_label(scores.name, 18)}, AUC {scores.roc_auc:.3f}" for scores, _ in selected]
    negatives = evaluation.confusion[0]
    point = (negatives[1] / (sum(negatives) or 1), evaluation.recall)
    return _add_threshold_and_legend(ax, evaluation, lines, names, point, "lower right")


def plot_precision_recall(scored: Model | Evaluation, ax: "Axes | None" = None) -> "Axes":
    """Precision against recall, with a dot at the threshold and a line at the prevalence."""
    evaluation = get_evaluation(scored)
    selected = _select_curves(evaluation)
    ax = _prepare_unit_square(ax, evaluation, "Recall", "Precision")
    lines = [ax.plot(curves.recall, curves.precision, drawstyle="steps-pre")[0] for _, curves in selected]
    names = [f"{format_label(scores.name, 18)}, AP {scores.average_precision:.3f}" for scores, _ in selected]
    if evaluation.threshold is not None:
        ax.axhline(selected[0][0].weight / np.sum(evaluation.confusion), **style.REFERENCE_LINE)
    location = "lower left" if (evaluation.average_precision or 0) > 0.6 else "upper right"
    return _add_threshold_and_legend(
        ax, evaluation, lines, names, (evaluation.recall, evaluation.precision), location
    )


def plot_calibration(scored: Model | Evaluation, ax: "Axes | None" = None) -> "Axes":
    """The observed rate against the mean predicted probability, in groups of equal size.

    Two classes also get a smooth curve, with its pointwise confidence band.
    """
    evaluation = get_evaluation(scored)
    subject = (
        "the predicted class" if evaluation.threshold is None else format_label(evaluation.classes[1], 20)
    )
    ax = _prepare_unit_square(ax, evaluation, f"Predicted probability of {subject}", "Observed rate")
    bins = evaluation.calibration
    ax.plot([0, 1], [0, 1], **style.REFERENCE_LINE)
    curve = evaluation.calibration_curve
    ax.plot(bins.predicted, bins.observed, "o" if curve else "o-", markersize=4, color=style.BLUE)
    if curve:
        ax.plot(curve.predicted, curve.observed, color=style.BLUE)
        if curve.low:
            ax.fill_between(curve.predicted, curve.low, curve.high, color=style.BLUE, **style.BAND)
    # The points of a rare event would otherwise overlap in one corner.
    if 0 < (limit := 1.15 * max(bins.predicted + bins.observed)) < 1:
        ax.set(xlim=(-0.02 * limit, limit), ylim=(-0.02 * limit, limit))
    return ax


def plot_decision_curve(scored: Model | Evaluation, ax: "Axes | None" = None) -> "Axes":
    """The net benefit of acting on the model at each threshold, against acting on every row or on none."""
    evaluation = get_evaluation(scored)
    if len(evaluation.classes) > 2:
        raise InputError(f"A decision curve needs two classes, and this model has {len(evaluation.classes)}.")
    if (curve := evaluation.decision_curve) is None:
        raise InputError("These scores have no decision curve: evaluate the model on rows of both classes.")
    ax = _prepare_captioned_axes(ax, evaluation, "Threshold probability", "Net benefit")
    thresholds, rate = (
        np.array(curve.threshold),
        evaluation.per_class[0].weight / np.sum(evaluation.confusion),
    )
    lines = ax.plot(thresholds, curve.net_benefit, color=style.BLUE)
    lines += ax.plot(thresholds, (rate - thresholds) / (1 - thresholds), color=style.RED, linewidth=1)
    lines.append(ax.axhline(0, **style.REFERENCE_LINE))
    # No row is predicted above the last threshold that has a net benefit.
    last_threshold = thresholds[np.nonzero(curve.net_benefit)].max(initial=rate)
    ax.set(xlim=(0, min(1, 1.1 * last_threshold)), ylim=(-0.15 * rate, 1.1 * rate))
    add_legend(ax, lines, ["model", "treat all", "treat none"], "upper right")
    return ax


def plot_confusion(scored: Model | Evaluation, ax: "Axes | None" = None) -> "Axes":
    """The confusion matrix, each cell shaded by its proportion of the actual class."""
    evaluation = get_evaluation(scored)
    ax = _prepare_captioned_axes(ax, evaluation, "Predicted", "Actual")
    counts = np.array(evaluation.confusion)
    totals = counts.sum(axis=1, keepdims=True)
    proportions, class_count = counts / np.where(totals > 0, totals, 1), len(counts)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelsize=9 if class_count <= MAX_ANNOTATED_CLASSES else 6)
    ax.imshow(proportions, cmap="Blues", vmin=0, vmax=1.15, aspect="auto", interpolation="none")
    labelled_classes = evaluation.classes if class_count <= MAX_LABELLED_CLASSES else []
    names = [format_label(name, 14) for name in labelled_classes]
    ax.set_yticks(range(len(names)), names)
    is_rotated = sum(map(len, names)) > 32
    ax.set_xticks(range(len(names)), names, rotation=45 * is_rotated, ha="right" if is_rotated else "center")
    if class_count <= MAX_ANNOTATED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if proportions[row, column] > 0.65 else "black"
            text_style = {"ha": "center", "va": "center", "color": color, "size": max(6, 14 - class_count)}
            ax.text(column, row, format_weight(count), text_style)
    return ax


def _select_curves(evaluation: Evaluation) -> list[tuple[ClassScores, Curves]]:
    """Return the curves of the largest classes, at most one for each colour."""
    selected = [(scores, scores.curves) for scores in evaluation.per_class if scores.curves]
    if not selected:
        raise InputError("A curve needs scored rows of more than one class.")
    if len(selected) > len(style.COLORS):
        return sorted(selected, key=lambda pair: -pair[0].weight)[: len(style.COLORS)]
    return selected


def _prepare_captioned_axes(ax: "Axes | None", evaluation: Evaluation, x_label: str, y_label: str) -> "Axes":
    """Return axes whose caption says which rows were scored."""
    ax = prepare_axes(ax, x_label, y_label)
    add_caption(ax, evaluation.describe_rows())
    return ax


def _prepare_unit_square(ax: "Axes | None", evaluation: Evaluation, x_label: str, y_label: str) -> "Axes":
    ax = _prepare_captioned_axes(ax, evaluation, x_label, y_label)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def _add_threshold_and_legend(
    ax: "Axes", evaluation: Evaluation, lines: list, names: list[str], point: tuple, location: str
) -> "Axes":
    if evaluation.threshold is not None and None not in point:
        lines = [*lines, ax.plot(*point, "o", color=style.RED)[0]]
        names = [*names, f"threshold {evaluation.threshold:.3g}"]
    add_legend(ax, lines, names, location)
    return ax

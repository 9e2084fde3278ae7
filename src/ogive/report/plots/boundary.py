"""The decision boundary or fitted curve of a model of one or two numeric columns."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ogive.errors import InputError, validate_keywords
from ogive.io import Batch, ReadOptions, get_floats
from ogive.model import Model
from ogive.preprocessing import NumericVariable
from ogive.report.plots import style
from ogive.report.plots.style import add_legend, format_label, prepare_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINT_COUNT = 600
GRID_SIZE = 120


def get_plottable_columns(model: Model) -> list[NumericVariable]:
    """Return the columns of a model of one or two numeric columns and no others; otherwise none."""
    variables = [model.encoder.variables.get(column) for column in model.encoder.columns]
    numbers = [
        v for v in variables if isinstance(v, NumericVariable) and not v.is_date and v.minimum < v.maximum
    ]
    is_plottable = len(numbers) == len(variables) <= 2 and len(model.classes) <= len(style.COLORS)
    return numbers if is_plottable and model.encoder.offset is None else []


def plot_decision_boundary(
    model: Model, data: Any = None, ax: "Axes | None" = None, **reading: Any
) -> "Axes":
    """Where a model of two numeric columns predicts each class; for one column, its fitted curve.

    A sample of the rows of `data`, which must hold the target, is drawn on top.
    """
    validate_keywords(reading, ReadOptions)
    columns = get_plottable_columns(model)
    if not columns:
        raise InputError("A decision boundary needs a model of one or two numeric columns and nothing else.")
    ticks = [np.linspace(number.minimum, number.maximum, GRID_SIZE) for number in columns]
    grid = pl.DataFrame({n.column: values.ravel() for n, values in zip(columns, np.meshgrid(*ticks))})
    probability = model.family.compute_probabilities(
        model.encoder.encode(Batch(grid)).compute_linear_predictor(model.coef)
    )
    points = np.empty((0, len(columns) + 1))
    if data is not None:
        points = _sample_rows(model, columns, data, ReadOptions(**reading))
    y_label = (
        "Probability" if model.positive is None else f"Probability of {format_label(model.positive, 20)}"
    )
    labels = [format_label(number.column, 36) for number in columns]
    ax = prepare_axes(ax, labels[0], labels[1] if len(columns) == 2 else y_label)
    (_draw_curve if len(columns) == 1 else _draw_regions)(ax, model, ticks, probability, points)
    return ax


def _sample_rows(
    model: Model, columns: list[NumericVariable], data: Any, read_options: ReadOptions
) -> np.ndarray:
    """Return the columns and outcome of a uniform sample of the rows, by reservoir sampling."""
    rng, sample = np.random.default_rng(0), np.empty((0, len(columns) + 2))
    for batch in model.encoder.open_table(data, read_options, outcome=True).iter_batches():
        examples = model.encoder.encode_examples(batch, training=False)
        cells = [get_floats(batch, number.column)[examples.row_indices] for number in columns]
        sample = np.r_[sample, np.column_stack([rng.random(len(examples.y)), *cells, examples.y])]
        if len(sample) > MAX_POINT_COUNT:
            sample = sample[np.argpartition(sample[:, 0], MAX_POINT_COUNT)[:MAX_POINT_COUNT]]
    return sample[:, 1:]


def _draw_curve(ax: "Axes", model: Model, ticks: list, probability: np.ndarray, points: np.ndarray) -> None:
    if model.positive is None:
        add_legend(ax, ax.plot(ticks[0], probability), [format_label(name) for name in model.classes])
    else:
        ax.axhline(model.threshold, **style.REFERENCE_LINE)
        ax.scatter(points[:, 0], points[:, 1], s=14, color=style.GRAY, alpha=0.45, linewidths=0)
        ax.plot(ticks[0], probability[:, 1], color=style.BLUE, linewidth=2)
    ax.set_ylim(-0.04, 1.04)


def _draw_regions(ax: "Axes", model: Model, ticks: list, probability: np.ndarray, points: np.ndarray) -> None:
    ax.grid(False)
    colors, handles = style.COLORS if model.positive is None else [style.RED, style.BLUE], []
    if model.positive is not None:
        probability = probability - [1 - model.threshold, model.threshold]
    probability = probability.reshape(GRID_SIZE, GRID_SIZE, -1)
    for k in range(len(model.classes)):
        margin = probability[..., k] - np.delete(probability, k, axis=-1).max(axis=-1)
        if np.nanmax(margin) > 0:
            ax.contourf(*ticks, margin, levels=[0, 3], colors=[colors[k]], alpha=0.13)
        if np.nanmin(margin) < 0 < np.nanmax(margin):
            ax.contour(*ticks, margin, levels=[0], colors=["#1c2329"], linewidths=1)
        x, y, _ = points[np.rint(points[:, 2]) == k].T
        handles.append(ax.scatter(x, y, s=12, color=colors[k], alpha=0.75, linewidths=0))
    add_legend(ax, handles, [format_label(name) for name in model.classes])

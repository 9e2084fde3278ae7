"""The fitted relation between one column and the outcome."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import quote_value
from ogive.model import Model
from ogive.model.wald import compute_effect_curve, find_predictor, list_predictors
from ogive.preprocessing import CategoricalVariable, NumericVariable
from ogive.report.plots import style
from ogive.report.plots.odds_ratios import set_ratio_ticks
from ogive.report.plots.style import add_caption, add_legend, format_label, prepare_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEVEL_COUNT = 40
DODGE_WIDTH = 0.4
"""The distance over which the points of several curves are spread at one level."""


def plot_effect(
    model: Model,
    column: str,
    ax: "Axes | None" = None,
    *,
    at: Mapping[str, Any] | None = None,
    by: str | None = None,
    scale: Literal["probability", "odds_ratio"] | None = None,
    reference: Any = None,
) -> "Axes":
    """The probability over the training range or the levels of `column`, with its pointwise confidence band.

    Other columns are at their values in `at`, or else at their means and most frequent levels. `by` names a
    category with a curve for each level. With `scale="odds_ratio"`, which `reference` implies, the curve is
    the odds ratio against `reference`: by default the mean or the reference level.
    """
    encoder = model.encoder
    column, scale = find_predictor(encoder, column), _resolve_scale(model, scale, reference)
    at = {find_predictor(encoder, name): value for name, value in (at or {}).items()}
    by = by and find_predictor(encoder, by)
    if column in at or by in (*at, column):
        raise InputError("A column can be only one of column, at and by.")
    curves = {}
    for label, setting in _list_groups(model, by).items():
        table = compute_effect_curve(model, column, at | setting, scale, reference)
        tables = table.partition_by("class", as_dict=True)
        for (class_label,), curve in tables.items():
            curves[", ".join([label] * bool(by) + [str(class_label)] * (len(tables) > 1))] = curve
    variable = encoder.variables[column]
    if len(curves) > len(style.COLORS) or len(getattr(variable, "levels", ())) > MAX_LEVEL_COUNT:
        raise InputError(
            f"An effect plot has at most {len(style.COLORS)} curves and {MAX_LEVEL_COUNT} levels."
        )

    ax = prepare_axes(ax, format_label(column, 40), _get_axis_label(model, scale))
    handles = []
    for index, (curve, color) in enumerate(zip(curves.values(), style.COLORS)):
        estimate, low, high = curve.select("estimate", "low", "high").to_numpy().T
        if scale == "odds_ratio":
            estimate, low, high = np.log([estimate, low, high])
        if isinstance(variable, NumericVariable):
            x = _convert_to_axis_values(variable, curve["value"])
            ax.fill_between(x, low, high, color=color, **style.BAND)
            handles += ax.plot(x, estimate, color=color)
        else:
            x = np.arange(len(curve)) + DODGE_WIDTH * ((index + 0.5) / len(curves) - 0.5)
            ax.vlines(x, low, high, color=color)
            handles += ax.plot(x, estimate, "o", color=color)
    if isinstance(variable, CategoricalVariable):
        names = [format_label(level or "missing", 14) for level in variable.levels]
        is_rotated = sum(map(len, names)) > 32
        ax.set_xticks(
            range(len(names)), names, rotation=45 * is_rotated, ha="right" if is_rotated else "center"
        )
        ax.set_xlim(-0.5, len(names) - 0.5)
    elif getattr(variable, "is_date", False):
        ax.tick_params(axis="x", labelrotation=30)
    if scale == "odds_ratio":
        ax.axhline(0, **style.REFERENCE_LINE)
        set_ratio_ticks(ax.yaxis)
    else:
        ax.set_ylim(0, min(ax.get_ylim()[1], 1))
    if len(curves) > 1:
        add_legend(ax, handles, [format_label(label) for label in curves])
    add_caption(ax, _describe_curve(model, len(at) + bool(by) + 1))
    return ax


def _resolve_scale(model: Model, scale: str | None, reference: Any) -> Literal["probability", "odds_ratio"]:
    grouping = model.encoder.outcome.grouping
    match scale or ("probability" if reference is None and not grouping else "odds_ratio"):
        case "probability" if grouping:
            raise InputError(
                f"A model with {grouping} has no probability without a group: use scale odds_ratio."
            )
        case "probability" if reference is not None:
            raise InputError("reference applies only to the scale odds_ratio.")
        case "probability":
            return "probability"
        case "odds_ratio" if model.family.link.name != "logit":
            raise InputError(f"A model with link {model.family.link.name} has no odds ratios.")
        case "odds_ratio":
            return "odds_ratio"
    raise InputError(f"scale must be probability or odds_ratio, not {quote_value(scale)}.")


def _list_groups(model: Model, by: str | None) -> dict[str, dict[str, Any]]:
    """Return the label and the setting of each curve."""
    if not by:
        return {"": {}}
    match model.encoder.variables[by]:
        case CategoricalVariable(levels=levels) if len(levels) <= len(style.COLORS):
            return {level or "missing": {by: level} for level in levels}
        case NumericVariable(minimum=0, maximum=1):
            return {f"{by} = {value}": {by: value} for value in (0, 1)}
    raise InputError(f"by must be a 0/1 column or a category of at most {len(style.COLORS)} levels.")


def _convert_to_axis_values(variable: NumericVariable, values: pl.Series) -> np.ndarray:
    x = values.to_numpy()
    return (x * 86_400).astype("datetime64[s]") if variable.is_date else x


def _get_axis_label(model: Model, scale: str) -> str:
    if scale == "odds_ratio":
        return (
            "Odds ratio"
            if model.baseline is None
            else f"Odds ratio against {format_label(model.classes[model.baseline], 14)}"
        )
    if model.positive is None:
        return "Probability"
    outcome = model.encoder.outcome
    return f"Probability of {format_label(f'{outcome.target} = {model.positive}', 24)}"


def _describe_curve(model: Model, set_column_count: int) -> str:
    parts = [] if model.uncertainty is None else [f"{100 * model.uncertainty.level:g}% limits"]
    parts += ["other columns at mean or mode"] * (len(list_predictors(model.encoder)) > set_column_count)
    return "; ".join(parts + ["no offset"] * bool(model.encoder.offset))

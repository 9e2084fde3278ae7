"""The fitted relation between one column and the outcome, with the other columns held at typical values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import (
    Batch,
    ColumnIndex,
    cast_to_days,
    format_suggestion,
    format_value,
    parse_float,
    quote_value,
)
from ogive.model.prediction import predict_design
from ogive.model.state import ModelState
from ogive.model.wald.parameters import Parameters, tabulate_estimates
from ogive.preprocessing import BasisExpansion, CategoricalVariable, Design, Encoder, NumericVariable

CURVE_POINT_COUNT = 201
type CurveScale = Literal["probability", "odds_ratio"]


def resolve_value(encoder: Encoder, name: str, value: Any) -> tuple[str, str | float]:
    """Return the predictor that `name` refers to, and `value` as one of its levels or as a number."""
    column = find_predictor(encoder, name)
    variable = encoder.variables[column]
    if column in encoder.outcome.offset_columns:
        raise InputError(f"{quote_value(column)} is part of the offset, so it cannot be set to a value.")
    if isinstance(variable, CategoricalVariable):
        return column, variable.levels[variable.find_level(value)]
    assert isinstance(variable, NumericVariable)
    text = format_value(int(value) if isinstance(value, bool | np.bool_) else value)
    if variable.is_date:
        number = cast_to_days(pl.Series([text if " " in text else f"{text} 00:00:00"]))[0]
    else:
        number = parse_float(text)
    if number is None or math.isnan(number):
        expected = "a date such as 2020-12-31" if variable.is_date else "a finite number"
        raise InputError(f"The value of {quote_value(column)} must be {expected}, not {quote_value(value)}.")
    return column, float(number)


def find_predictor(encoder: Encoder, name: str) -> str:
    """Return the numeric or categorical predictor that `name` refers to; an error suggests the nearest."""
    predictors = list_predictors(encoder)
    if (column := ColumnIndex(predictors).get(str(name))) is None:
        hint = format_suggestion(str(name), predictors)
        raise InputError(f"The model has no numeric or categorical predictor {quote_value(name)}; {hint}")
    return column


def list_predictors(encoder: Encoder) -> list[str]:
    """Return the numeric and categorical columns that enter a term, in the user's order."""
    used = dict.fromkeys(column for layout in encoder.layouts for column in layout.block.columns)
    return [c for c in used if isinstance(encoder.variables[c], NumericVariable | CategoricalVariable)]


def list_curved_columns(encoder: Encoder) -> list[str]:
    """Return the numeric columns that enter through a spline, a polynomial, bins or another transform."""
    curved = {
        factor.columns[0]
        for layout in encoder.layouts
        for factor in layout.block.factors
        if isinstance(factor, BasisExpansion) and len(factor.columns) == 1
        if not factor.is_linear and factor.expression[0] != "missing"
    }
    return [
        c
        for c in list_predictors(encoder)
        if c in curved and isinstance(encoder.variables[c], NumericVariable)
    ]


def compute_effect_curve(
    model: ModelState, column: str, at: Mapping[str, Any], scale: CurveScale, reference: Any = None
) -> pl.DataFrame:
    """Return `value`, `class`, `estimate`, `low` and `high` over the range or the levels of `column`.

    A column that `at` omits is at its training mean, or its most frequent level, and the offset is zero.
    Odds ratios are relative to `reference`, by default the mean or the reference level.
    """
    encoder = model.encoder
    variable = encoder.variables[column]
    fixed = {name: _get_typical_value(encoder, name) for name in list_predictors(encoder)}
    fixed |= dict(resolve_value(encoder, name, value) for name, value in at.items())
    if isinstance(variable, CategoricalVariable):
        values, default_reference = list[Any](variable.levels), variable.baseline
    else:
        assert isinstance(variable, NumericVariable)
        values = np.linspace(variable.minimum, variable.maximum, CURVE_POINT_COUNT).tolist()
        default_reference = _get_typical_value(encoder, column)
    fixed.pop(column)
    design = _encode_profiles(encoder, column, values, fixed)
    if design.has_empty_cell:
        raise InputError("No training row has a combination of levels that this curve needs: set at.")

    if scale == "probability":
        classes = [1] if len(model.classes) == 2 else list(range(len(model.classes)))
        arrays = predict_design(model, design, design.compute_linear_predictor(model.coef), intervals=True)
        estimate, *limits = (array[:, classes].ravel("F") for array in arrays)
        low, high = limits or [np.full_like(estimate, np.nan)] * 2
        table = pl.DataFrame({"estimate": estimate, "low": low, "high": high}, nan_to_null=True)
    else:
        reference = default_reference if reference is None else resolve_value(encoder, column, reference)[1]
        differences = design.toarray() - _encode_profiles(encoder, column, [reference], fixed).toarray()
        parameters = Parameters(model)
        jacobian = parameters.expand_constraints(differences).reshape(len(values), -1, len(parameters.values))
        jacobian = np.concatenate(jacobian.swapaxes(0, 1))
        table = tabulate_estimates(model, "estimate", jacobian @ parameters.values, jacobian)
        table = table.select(pl.col("estimate", "low", "high").exp())
        classes = parameters.free_columns if model.coef.shape[1] > 1 else [len(model.classes) - 1]
    labels = {
        "value": values * len(classes),
        "class": model.class_labels.gather(np.repeat(classes, len(values))),
    }
    return pl.DataFrame(labels).hstack(table)


def _get_typical_value(encoder: Encoder, column: str) -> Any:
    variable = encoder.variables[column]
    if isinstance(variable, CategoricalVariable):
        return variable.levels[int(np.argmax(variable.level_frequencies))]
    assert isinstance(variable, NumericVariable)
    return variable.imputation_value


def _encode_profiles(encoder: Encoder, column: str, values: list[Any], fixed: dict[str, Any]) -> Design:
    """Encode a row for each of `values`. Columns of text or arrays are missing, and there are no groups."""
    frame = pl.DataFrame({column: values})
    frame = frame.with_columns(
        **{name: pl.lit(None, pl.String) for name in encoder.columns if name != column}
    )
    variables = encoder.variables
    if isinstance(variable := variables[column], NumericVariable):
        variables = variables | {column: replace(variable, is_date=False)}  # `values` are in days.
    outcome = replace(encoder.outcome, offset=None, grouping=None)
    return replace(encoder, outcome=outcome, variables=variables, group_variables=[]).encode(
        Batch(frame), fixed
    )

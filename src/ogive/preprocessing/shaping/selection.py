"""Resolves the options splines, bins and monotone to the columns of a model."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ogive.errors import InputError
from ogive.io import ColumnIndex, quote_value
from ogive.preprocessing.columns.variables import CategoricalVariable, NumericVariable, Variable
from ogive.preprocessing.formula.parser import FormulaFactor
from ogive.preprocessing.spec import Spec

_DIRECTIONS = {
    "increasing": 1,
    "1": 1,
    "+1": 1,
    "decreasing": -1,
    "-1": -1,
    "auto": 0,
    "none": None,
    "0": None,
}


class ColumnSelection(NamedTuple):
    """The columns that each option applies to."""

    splines: list[str]
    bins: list[str]
    directions: dict[str, int]
    """1 for an increasing probability, -1 for a decreasing one, and 0 where the data decides."""


def select_columns(
    spec: Spec,
    index: ColumnIndex,
    predictors: Collection[str],
    variables: Mapping[str, Variable],
    terms: list[list[FormulaFactor]],
) -> ColumnSelection:
    """Apply each option to the columns that it names, or with "auto" to every other eligible column."""
    compound = {
        column
        for term in terms
        for factor in term
        if len(term) > 1 or not isinstance(factor, str)
        for column in ([factor] if isinstance(factor, str) else factor.columns)
    }
    plain = {column: variable for column, variable in variables.items() if column not in compound}
    numeric = [column for column, variable in plain.items() if isinstance(variable, NumericVariable)]
    binnable = [
        c for c, variable in plain.items() if isinstance(variable, NumericVariable | CategoricalVariable)
    ]

    def find_columns(option: str, names: Collection[str] | str | None, eligible: Sequence[str]) -> list[str]:
        columns = [] if names is None or names == "auto" else [index.find(str(name)) for name in names]
        for column in columns:
            opening = f"The option {option} names {quote_value(column)}, which"
            if column not in predictors:
                raise InputError(f"{opening} is not a predictor.")
            if column in compound:
                raise InputError(f"{opening} the formula uses in a transform or an interaction.")
            if column not in eligible and column in variables:
                raise InputError(f"{opening} is not a column of numbers.")
        return columns

    splines, bins = find_columns("splines", spec.splines, numeric), find_columns("bins", spec.bins, binnable)
    if spec.splines == spec.bins == "auto":
        raise InputError("The options splines and bins cannot both be auto: name the columns of one.")
    if shared := set(splines) & set(bins):
        raise InputError(f"Column {quote_value(min(shared))} cannot be in both splines and bins.")
    splines, bins = (
        [c for c in numeric if c in splines or (spec.splines == "auto" and c not in bins)],
        [c for c in binnable if c in bins or (spec.bins == "auto" and c not in splines)],
    )

    named = find_columns("monotone", spec.monotone, numeric)
    words = spec.monotone.values() if isinstance(spec.monotone, Mapping) else ["auto"] * len(named)
    directions: dict[str, int] = {}
    for column, word in (
        dict.fromkeys(numeric, "auto").items() if spec.monotone == "auto" else zip(named, words)
    ):
        if (key := str(word).removesuffix(".0")) not in _DIRECTIONS:
            raise InputError(
                f"The option monotone takes increasing, decreasing, auto or none for {quote_value(column)}, "
                f"not {quote_value(word)}."
            )
        # A linear term is monotone already, so it needs only a direction that the user sets.
        direction, is_shaped = _DIRECTIONS[key], column in splines or column in bins
        if direction is not None and column in numeric and (direction or is_shaped):
            directions[column] = direction
    if spec.monotone and not (spec.splines or spec.bins or isinstance(spec.monotone, Mapping)):
        raise InputError(
            "The option monotone needs a direction for each column, unless splines or bins is set."
        )
    return ColumnSelection(splines, bins, directions)

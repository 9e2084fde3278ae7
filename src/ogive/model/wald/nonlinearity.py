"""Wald tests of the hypothesis that a curve is a straight line."""

import math

import numpy as np
import polars as pl

from ogive.model.state import ModelState
from ogive.model.wald.parameters import TEST_SCHEMA, Parameters
from ogive.preprocessing import BasisExpansion, Encoder, NumericVariable

POINTS_PER_KNOT_INTERVAL = 8


def compute_nonlinearity_tests(model: ModelState) -> pl.DataFrame:
    """Test whether each curve is a straight line: `column`, `df`, `statistic`, `p` and the kind of `test`.

    There is a row for each column that enters through a spline or polynomial, or as itself beside a transform
    such as `I(x ** 2)`. Its non-linear terms are tested together, with those in interactions.
    """
    parameters, rows = Parameters(model), []
    assert parameters.uncertainty
    for column in model.encoder.columns:
        if isinstance(model.encoder.variables.get(column), NumericVariable):
            constraints = _build_constraints(model.encoder, column)
            if constraints.any():
                test = parameters.run_wald_test(parameters.expand_constraints(constraints))
                rows.append({"column": column, **test})
    return pl.DataFrame(rows, {"column": pl.String, **TEST_SCHEMA})


def _build_constraints(encoder: Encoder, column: str) -> np.ndarray:
    """Return the linear combinations of coefficients that are zero if the model is linear in `column`."""
    has_slope = any(
        block.factors[0].is_linear and block.columns == (column,)
        for block, _, _ in encoder.layouts
        if len(block.factors) == 1 and isinstance(block.factors[0], BasisExpansion)
    )
    constraints = [np.zeros((0, len(encoder.means)))]
    for block, kept, span in encoder.layouts:
        sizes = block.get_factor_sizes(encoder.variables)
        for index, factor in enumerate(block.factors):
            if isinstance(factor, BasisExpansion) and factor.columns == [column]:
                # The first factor of a block varies fastest.
                inner, outer = np.eye(math.prod(sizes[:index])), np.eye(math.prod(sizes[index + 1 :]))
                products = np.kron(outer, np.kron(_find_nonlinear_part(factor, has_slope), inner))
                padding = [(0, 0), (span.start, len(encoder.means) - span.stop)]
                constraints.append(np.pad(products[:, kept], padding))
    return np.vstack(constraints)


def _find_nonlinear_part(factor: BasisExpansion, has_slope: bool) -> np.ndarray:
    """Return the combinations of a factor's coefficients that are zero if it is linear in its argument."""
    identity = np.eye(factor.column_count)
    if factor.is_linear or factor.expression[0] == "missing":
        return identity[:0]
    if has_slope and (factor.expression[0] != "column" or factor.basis == "cut"):
        return identity
    if factor.basis in ("powers", "poly", "rcs"):
        return identity[1:]
    if factor.basis not in ("bs", "ns"):
        return identity[:0]
    knots = np.array(factor.parameters)
    x = np.linspace(knots[:-1], knots[1:], max(POINTS_PER_KNOT_INTERVAL, factor.degree + 1)).ravel()
    basis, line = np.column_stack(factor.transform(x)), np.vander((x - knots[0]) / np.ptp(knots), 2)
    residuals = basis - line @ np.linalg.lstsq(line, basis)[0]
    return np.linalg.svd(residuals, full_matrices=False).Vh[:-1]

"""Lowering of the factors of a block: indicators of levels, bins, splines and plain numbers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ogive.errors import InputError
from ogive.export.graph.expressions import ExpressionLowering
from ogive.export.graph.nodes import Lookup, Node, Search, select_value
from ogive.io import quote_value
from ogive.preprocessing import BasisExpansion, OneHotFactor

MAX_SPLINE_DEGREE = 10
"""Above this degree, the monomial coefficients of a piece lose too much precision."""


class LoweredFactor(NamedTuple):
    """A factor as a linear combination of `weights` (None is 1), with coefficients indexed by `selector`."""

    selector: Node | None
    weights: Sequence[Node | None]
    convert_coefficients: Callable[[np.ndarray], np.ndarray]
    """Maps coefficients of shape (columns, n) to those of the weights, of shape (indices, weights, n)."""


def lower_one_hot(factor: OneHotFactor, lowering: ExpressionLowering) -> LoweredFactor:
    """Lower indicators to a lookup by level. An unseen level gets the weighted mean of the others."""
    variable = lowering.variables[factor.column]

    def convert_coefficients(coef: np.ndarray) -> np.ndarray:
        table = np.zeros((len(variable.levels) + 1, coef.shape[1]))
        table[factor.get_level_indices(lowering.variables)] = coef
        table[-1] = variable.level_frequencies @ table[:-1]
        return table[:, None]

    return LoweredFactor(lowering.lower_label(factor.column), [None], convert_coefficients)


def lower_expansion(expansion: BasisExpansion, lowering: ExpressionLowering) -> LoweredFactor:
    """Lower a numeric factor."""
    if expansion.basis == "elements":
        return LoweredFactor(None, lowering.lower_elements(expansion.columns[0]), lambda coef: coef[None])
    x = lowering.lower_expression(expansion.expression)
    match expansion.basis:
        case "identity" | "center" | "scale" | "powers" | "poly":
            # These transforms are plain arithmetic, so applying one to a node builds its graph.
            columns = expansion.transform(np.array([x], dtype=object))
            return LoweredFactor(None, [column[0] for column in columns], lambda coef: coef[None])
        case "cut" | "woe":
            return _lower_bins(expansion, x, lowering)
        case "bs" if expansion.degree <= MAX_SPLINE_DEGREE:
            return _lower_spline(expansion, x, expansion.degree, expansion.degree)
        case "ns" | "rcs":
            return _lower_spline(expansion, x, 3, 1)
        case "pspline":
            return _lower_spline(expansion, x, 1, 0)
    raise InputError(
        f"The term {quote_value(expansion.label)} cannot be exported: its degree is {expansion.degree}, and "
        f"the limit is {MAX_SPLINE_DEGREE}."
    )


def _lower_bins(expansion: BasisExpansion, x: Node, lowering: ExpressionLowering) -> LoweredFactor:
    """Lower a step function to a lookup by interval. A value outside the breaks of `cut` is invalid."""
    breaks = np.array(expansion.parameters)
    index: Node = Search(breaks, expansion.is_right_closed, (x,))
    closed_ends = breaks[1:] if expansion.is_right_closed else breaks[:-1]
    points = np.concatenate([[-np.inf], closed_ends, [np.inf]])
    if expansion.basis == "woe":
        is_missing = lowering.lower_expression(["missing", expansion.columns[0]])
        index, points = select_value(is_missing, "==", 1, len(points), index), np.append(points, np.nan)
    values = np.column_stack(expansion.transform(points))
    return LoweredFactor(index, [None], lambda coef: (values @ coef)[:, None])


def _lower_spline(expansion: BasisExpansion, x: Node, degree: int, outer_degree: int) -> LoweredFactor:
    """Lower a spline to a polynomial on each interval, of `outer_degree` beyond the boundary knots.

    Interpolating the basis at Chebyshev points recovers each polynomial, whatever the kind of spline.
    """
    knots = np.unique(expansion.parameters)
    edges = np.concatenate([[2 * knots[0] - knots[-1]], knots, [2 * knots[-1] - knots[0]]])
    centers, radii = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    pieces = np.zeros((len(centers), degree + 1, expansion.column_count))
    for index, (center, radius) in enumerate(zip(centers, radii)):
        point_count = 1 + (degree if 0 < index < len(knots) else outer_degree)
        points = center + radius * np.polynomial.chebyshev.chebpts1(point_count)
        vandermonde = np.vander((points - center) / radius, increasing=True)
        coef = np.linalg.solve(vandermonde, np.column_stack(expansion.transform(points)))
        pieces[index, :point_count] = coef / radius ** np.arange(point_count)[:, None]
    interval = Search(knots, is_right_closed=False, arguments=(x,))
    powers = [x - Lookup(centers, (interval,))]
    while len(powers) < degree:
        powers.append(powers[-1] * powers[0])
    return LoweredFactor(interval, [None, *powers], lambda coef: pieces @ coef)

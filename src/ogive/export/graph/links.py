"""Lowering of the probabilities of a family that has one linear predictor."""

import itertools

import numpy as np

from ogive.errors import InputError
from ogive.export.graph.nodes import Node, apply_operator, select_value
from ogive.families import Family, Link, Ordinal

MAX_ORDINAL_CLASS_COUNT = 500
"""Each threshold takes dozens of nodes."""
_MILLS_DEGREE = 22
_MILLS_CENTER = 4.0
_MAX_NORMAL_DEVIATE = 40.0  # The tail probability beyond it underflows.
_MAX_LOG_RATE = 10.0  # exp(-exp(x)) underflows beyond it.
_MAX_SERIES_RATE = 1e-4  # Below it, 1 - exp(-rate) cancels and three Taylor terms are precise to 1e-13.


def lower_probabilities(family: Family, predictor: Node) -> list[Node]:
    """Return the probability of each class of a binomial or ordinal `family`."""
    if not isinstance(family, Ordinal):
        return list(_lower_tails(family.link, predictor))
    if family.class_count > MAX_ORDINAL_CLASS_COUNT:
        raise InputError(
            f"An ordinal model with {family.class_count:,} classes cannot be exported: the limit is "
            f"{MAX_ORDINAL_CLASS_COUNT:,}."
        )
    tails = [_lower_tails(family.link, threshold - predictor) for threshold in family.thresholds.tolist()]
    # This form of F(upper) - F(lower) has no cancellation in either tail.
    inner = [upper[1] * lower[0] - lower[1] * upper[0] for lower, upper in itertools.pairwise(tails)]
    return [tails[0][1], *inner, tails[-1][0]]


def _lower_tails(link: Link, x: Node) -> tuple[Node, Node]:
    """Return 1 - F(x) and F(x), for the distribution function F of `link`."""
    if link.name == "cloglog":
        rate = apply_operator("exp", select_value(x, "<", _MAX_LOG_RATE, x, _MAX_LOG_RATE))
        survival = apply_operator("exp", 0 - rate)
        series = rate * (1 - rate * (0.5 - rate / 6))
        return survival, select_value(rate, "<", _MAX_SERIES_RATE, series, 1 - survival)
    magnitude = apply_operator("abs", x)
    if link.name == "probit":
        smaller = _lower_normal_tail(link, magnitude)
    else:
        odds = apply_operator("exp", 0 - magnitude)
        smaller = odds / (1 + odds)
    larger = 1 - smaller
    return select_value(x, ">", 0, smaller, larger), select_value(x, ">", 0, larger, smaller)


def _lower_normal_tail(probit: Link, magnitude: Node) -> Node:
    """Return the upper tail of the normal distribution, as exp(-z^2 / 2) times a polynomial.

    Neither SQL nor onnxruntime has a float64 error function. The polynomial interpolates Mills' ratio in
    u = (z - c) / (z + c), in which that is smooth on the whole half-line.
    """

    def compute_ratio(u: np.ndarray) -> np.ndarray:
        z = _MILLS_CENTER * (1 + u) / (1 - u)
        return np.exp(probit.compute_log_tails(z)[0] + z * z / 2)

    domain = [-1, (_MAX_NORMAL_DEVIATE - _MILLS_CENTER) / (_MAX_NORMAL_DEVIATE + _MILLS_CENTER)]
    series = np.polynomial.Chebyshev.interpolate(compute_ratio, _MILLS_DEGREE, domain)
    z = select_value(magnitude, "<", _MAX_NORMAL_DEVIATE, magnitude, _MAX_NORMAL_DEVIATE)
    u = (z - _MILLS_CENTER) / (z + _MILLS_CENTER)
    ratio, *coefficients = series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()
    for coefficient in coefficients:
        ratio = u * ratio + coefficient
    return apply_operator("exp", z * z * -0.5) * ratio

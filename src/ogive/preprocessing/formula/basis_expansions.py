"""The numeric factors of a term: an expression as it is, standardised, binned, or expanded in a basis."""

import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ogive.errors import InputError
from ogive.io import MAX_DEGREE, quote_value
from ogive.preprocessing.formula import splines
from ogive.preprocessing.formula.distribution import Distribution, assign_bins
from ogive.preprocessing.formula.expressions import get_columns

Basis = Literal[
    "identity", "elements", "center", "scale", "powers", "poly", "bs", "ns", "rcs", "cut", "pspline", "woe"
]


@dataclass(frozen=True)
class BasisExpansion:
    """One or more numeric columns computed from an expression."""

    label: str
    expression: list[Any]
    basis: Basis = "identity"
    column_count: int = 1
    degree: int = 1
    parameters: list[float] = field(default_factory=list)
    """A center and a scale, a polynomial recurrence, knots or breaks. NaN marks one that `fit` sets."""
    interval_names: list[str] = field(default_factory=list)
    """For "cut". The first interval is the reference level, unless `column_count` includes it."""
    is_right_closed: bool = True
    interval_values: list[float] = field(default_factory=list)
    """For "woe": the weight of evidence of each interval, and then that of a missing value."""

    def check_loaded(self) -> None:
        """Raise ValueError if the fields are inconsistent."""
        count, interval_count = self.column_count, len(self.interval_names)
        parameter_counts = {"center": 2, "scale": 2, "poly": 2 * count + 1, "bs": count - self.degree + 2}
        parameter_counts |= {"ns": count + 1, "rcs": count + 1, "cut": interval_count + 1}
        parameter_counts |= {"pspline": count, "woe": interval_count + 1}
        max_counts = dict.fromkeys(["identity", "center", "scale", "woe"], 1)
        max_counts |= {"elements": count, "cut": interval_count}
        min_count = {"rcs": 2, "pspline": 2, "cut": max(1, interval_count - 1)}.get(self.basis, self.degree)
        if not (
            1 <= min_count <= count <= max_counts.get(self.basis, MAX_DEGREE)
            and len(self.parameters) == parameter_counts.get(self.basis, 0)
            and len(self.interval_values) == (interval_count + 1) * (self.basis == "woe")
            and (self.basis not in ("pspline", "woe") or self._has_increasing_parameters_on_column())
            and self.columns
        ):
            raise ValueError("a basis expansion is not valid")

    def _has_increasing_parameters_on_column(self) -> bool:
        is_increasing = all(low < high for low, high in itertools.pairwise(self.parameters))
        return self.expression[:1] == ["column"] and len(self.parameters) > 1 and is_increasing

    @property
    def columns(self) -> list[str]:
        """The table columns that it is computed from."""
        return get_columns(self.expression)

    @property
    def names(self) -> list[str]:
        """The term name of each output column."""
        if self.basis == "cut":
            return [f"{self.label}[{name}]" for name in self.interval_names[-self.column_count :]]
        if self.basis == "elements":
            return [f"{self.label}[{index}]" for index in range(self.column_count)]
        if self.basis == "woe":
            return [f"woe({self.label})"]
        if self.basis == "pspline":
            return [f"spline({self.label})[{index or 'linear'}]" for index in range(self.column_count)]
        count = self.column_count
        return [self.label] if count == 1 else [f"{self.label}[{index + 1}]" for index in range(count)]

    @property
    def has_reference_interval(self) -> bool:
        """Whether it is a "cut" whose first interval has no term."""
        return self.basis == "cut" and self.column_count < len(self.interval_names)

    @property
    def is_linear(self) -> bool:
        """Whether it is a column itself, perhaps centred or scaled."""
        return self.expression[0] == "column" and self.basis in ("identity", "center", "scale")

    @property
    def needs_fit(self) -> bool:
        """Whether it depends on the training rows."""
        return self.basis not in ("identity", "elements", "powers")

    def fit(self, distribution: Distribution) -> BasisExpansion:
        """This expansion with the parameters that R would give it."""
        x, weights, label = distribution.values, distribution.weights, quote_value(self.label)
        if len(x) <= (1 if self.basis == "cut" else self.column_count):
            raise InputError(f"{label} needs more distinct values than the {len(x)} that the data has.")
        parameters: Any = np.array(self.parameters)
        match self.basis:
            case "cut":
                return self._fit_intervals(distribution) if np.isnan(parameters).any() else self
            case "rcs":
                if np.isnan(parameters).any():
                    parameters = splines.choose_restricted_knots(len(parameters), distribution)
                if not 3 <= len(parameters) <= MAX_DEGREE + 1:
                    raise InputError(f"{label} has too many ties for its default knots; give the knots.")
                return replace(self, parameters=parameters.tolist(), column_count=len(parameters) - 1)
            case "bs" | "ns":
                parameters = splines.fill_knots(parameters, distribution, is_natural=self.basis == "ns")
                steps = np.diff(parameters)
                if not (steps >= 0).all() or (self.basis == "ns" and not steps[[0, -1]].all()):
                    raise InputError(
                        f"The knots of {label} must lie inside its boundary, {parameters[0]:g} to "
                        f"{parameters[-1]:g}."
                    )
            case "poly":
                parameters = _fit_orthonormal_polynomials(x, weights, self.column_count)
            case _:
                total = weights.sum()
                mean = weights @ x / total
                deviation = np.sqrt(weights @ (x - mean) ** 2 / (total - 1 if total > 2 else total))
                parameters = [mean, deviation if self.basis == "scale" else 1.0]
        return replace(self, parameters=[float(value) for value in parameters])

    def _fit_intervals(self, distribution: Distribution) -> BasisExpansion:
        """Intervals of equal width. The outer ones are unbounded, so that every new value has one."""
        breaks = np.linspace(distribution.minimum, distribution.maximum, len(self.parameters))
        breaks[[0, -1]] = -np.inf, np.inf
        return self.set_breaks(breaks.tolist(), include_lowest=False)

    def set_breaks(self, breaks: Sequence[float], include_lowest: bool) -> BasisExpansion:
        """This "cut" with increasing `breaks`, and with R's names for intervals that have none."""
        digits = next(d for d in range(6, 18) if len({f"{x:.{d}g}" for x in breaks}) == len(set(breaks)))
        ends = [f"{value:.{digits}g}".replace("inf", "Inf") for value in breaks]
        template = "({},{}]" if self.is_right_closed else "[{},{})"
        names, breaks = [template.format(*pair) for pair in itertools.pairwise(ends)], list(breaks)
        if include_lowest:
            end = 0 if self.is_right_closed else -1
            names[end] = f"[{names[end][1:-1]}]"
            breaks[end] = np.nextafter(breaks[end], np.inf if end else -np.inf)
        finite_breaks = np.clip(breaks, -sys.float_info.max, sys.float_info.max)  # JSON has no infinity.
        return replace(self, parameters=finite_breaks.tolist(), interval_names=self.interval_names or names)

    def transform(self, x: np.ndarray) -> list[np.ndarray]:
        """The output columns, given the values of the expression. Only "woe" is given NaN where missing."""
        parameters = np.array(self.parameters)
        match self.basis:
            case "identity":
                return [x]
            case "elements":
                return list(x.T)
            case "powers":
                return [x ** (index + 1) for index in range(self.column_count)]
            case "bs":
                return list(splines.compute_b_splines(x, parameters, self.degree)[1:])
            case "ns":
                return list(splines.compute_natural_splines(x, parameters))
            case "rcs":
                return list(splines.compute_restricted_splines(x, parameters))
            case "pspline":
                return splines.compute_ramps(x, parameters)
            case "woe":
                return [np.take(self.interval_values, assign_bins(x.real, parameters[1:-1]))]
            case "cut":
                interval = (
                    np.searchsorted(parameters, x.real, "left" if self.is_right_closed else "right") - 1
                )
                count = len(self.interval_names)
                outside = np.where((interval < 0) | (interval >= count), np.nan, 0)
                return [outside + (interval == index) for index in range(count - self.column_count, count)]
            case "poly":
                columns = [np.zeros(len(x)), np.ones(len(x)) / parameters[0]]
                for index in range(self.column_count):
                    norm, center, next_norm = parameters[2 * index : 2 * index + 3]
                    columns.append(((x - center) * columns[-1] - norm * columns[-2]) / next_norm)
                return columns[2:]
        return [(x - parameters[0]) / parameters[1]]


def _fit_orthonormal_polynomials(x: np.ndarray, weights: np.ndarray, degree: int) -> list[float]:
    """The norms and centers of Stieltjes' three-term recurrence, interleaved."""
    parameters = [np.sqrt(weights.sum())]
    previous, current = np.zeros(len(x)), np.full(len(x), 1 / parameters[0])
    for _ in range(degree):
        center = weights @ (x * current**2)
        following = (x - center) * current - parameters[-1] * previous
        parameters += [center, np.sqrt(weights @ following**2)]
        previous, current = current, following / parameters[-1]
    return parameters

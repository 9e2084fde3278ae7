"""Newton's method for a concave grouped likelihood, which detects separation from its steps.

If no maximum exists, the steps converge to a direction that lowers no row's likelihood and raises some. Such
a step is a certificate of separation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ogive.data import Partition
from ogive.errors import SeparationError
from ogive.inference import ConvergenceError, InferenceOptions, Separation
from ogive.mixed.design import GroupedDesign
from ogive.optimize import Assessment, Iterate, NewtonDirection, SelfConcordanceTest, Step, minimize

RTOL = 1e-15
"""On the log-likelihood. One further Newton step then gives the coefficients to about 1e-12."""
MAX_ITER = 200
SEPARATION_TEST_RTOL = 1e-7
"""Steps are tested for separation once they promise less than this fraction of the log-likelihood."""
TIE_RTOL, STRICT_RTOL = 1e-7, 1e-4
"""Margins, relative to the largest, that count as zero and as positive."""
MIN_SEPARATING_CHANGE = 0.5
"""A Newton step adds about 1 to the margin of the separated row that is nearest the boundary."""


class GroupedLikelihood[I: Iterate](Protocol):
    """A negative log-likelihood whose parameters begin with theta."""

    def evaluate_at(self, coef: np.ndarray) -> I:
        """Return the value and the gradient."""

    def factorize_hessian(self, iterate: I) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that multiplies the gradient by the inverse Hessian."""

    def compute_max_predictor_change(self, iterate: I, displacement: np.ndarray) -> float:
        """Return the largest change in a linear predictor."""

    def compute_margins(self, displacement: np.ndarray) -> np.ndarray:
        """Return how far `displacement` moves each row's predictor towards its outcome."""


class SeparatingDirectionError(SeparationError):
    """The likelihood keeps increasing along `direction`, which fits the rows `is_separated` exactly."""

    def __init__(self, direction: np.ndarray, is_separated: np.ndarray) -> None:
        super().__init__("The classes are separated.")
        self.direction, self.is_separated = direction, is_separated

    def find_columns(self, design: GroupedDesign) -> list[int]:
        """Return the caller's columns that the direction uses."""
        coef = design.coefficient_map[:-1] @ self.direction[: design.Z.shape[1]]
        return np.flatnonzero(np.abs(coef) * design.spreads > STRICT_RTOL / math.sqrt(len(design.y))).tolist()

    def diagnose(self, data: Partition, design: GroupedDesign, options: InferenceOptions) -> SeparationError:
        """Return the error for the user. It names the columns that separate by themselves, if any do."""
        columns, row_count, single = self.find_columns(design), int(self.is_separated.sum()), {}
        for column in columns:
            values = data.X.select_columns([column]).to_dense()[design.levels.row_indices, 0]
            for margins in (compute_stratified_margins(design, sign * values) for sign in (1, -1)):
                if margins.min() >= 0:
                    single[column] = int(np.count_nonzero(margins))
        if single:
            row_count = max(single.values())
        separation = Separation(
            row_count == len(design.y), tuple(single), () if single else tuple(columns), row_count
        )
        return SeparationError(
            f"No maximum-likelihood estimate exists, as within groups {separation.describe(options.names)}; "
            "exclude a separating column, or merge its levels."
        )


def compute_row_margins(y: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return how far `change` moves each row towards its outcome. Any change harms a row with both."""
    return np.minimum(np.where(y > 0, change, np.inf), np.where(y < 1, -change, np.inf))


def compute_stratified_margins(design: GroupedDesign, change: np.ndarray) -> np.ndarray:
    """Return `compute_row_margins` after the best shift of each level of the first factor."""
    y, starts = design.y, design.levels.starts[:-1]
    lowest_event = np.minimum.reduceat(np.where(y > 0, change, np.inf), starts)
    highest_non_event = np.maximum.reduceat(np.where(y < 1, change, -np.inf), starts)
    return compute_row_margins(y, change - ((lowest_event + highest_non_event) / 2)[design.levels.codes[0]])


@dataclass
class _ExistenceTest[I: Iterate]:
    """`SelfConcordanceTest` without extrapolation, which would saturate rows before a certificate appears."""

    likelihood: GroupedLikelihood[I]
    may_be_separated: bool
    last_step: Step | None = None

    def assess(self, iterate: I, step: Step, is_stalled: bool) -> Assessment:
        self.last_step, magnitude = step, max(iterate.value, 1)
        assessment = SelfConcordanceTest(self.likelihood, RTOL * magnitude).assess(iterate, step, is_stalled)
        direction = step.target - iterate.coef
        if (
            self.may_be_separated
            and not assessment.is_converged
            and step.decrement < SEPARATION_TEST_RTOL * magnitude
            and self.likelihood.compute_max_predictor_change(iterate, direction) > MIN_SEPARATING_CHANGE
        ):
            margins = self.likelihood.compute_margins(direction)
            if margins.min() > -TIE_RTOL * (largest := margins.max()):
                raise SeparatingDirectionError(direction / largest, margins > STRICT_RTOL * largest)
        return assessment._replace(better_step=None)


def find_maximum[I: Iterate](
    likelihood: GroupedLikelihood[I], start: I | np.ndarray, may_be_separated: bool = True
) -> tuple[np.ndarray, I]:
    """Return the maximiser, and an iterate so near it that its value and Hessian are the maximiser's.

    Raises `SeparatingDirectionError` if there is no maximum.
    """
    test = _ExistenceTest(likelihood, may_be_separated)
    result = minimize(
        likelihood,
        likelihood.evaluate_at(start) if isinstance(start, np.ndarray) else start,
        NewtonDirection(likelihood),
        test,
        MAX_ITER,
    )
    if not result.converged or test.last_step is None:
        raise ConvergenceError(
            f"The fit did not converge in {result.iteration_count:,} iterations, as the classes are nearly "
            "separated within groups."
        )
    return test.last_step.target, result.iterate

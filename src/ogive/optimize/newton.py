"""The Newton loop: compute a step, test convergence, search the line. It knows nothing of the data."""

import math
from typing import Any, NamedTuple, Protocol

from ogive.optimize.iterate import Iterate, Objective, Step
from ogive.optimize.line_search import search_line

MAX_ITER = 5000
STALL_PERIOD = 20
"""Iterations without progress after which the convergence test is told that the loop has stalled."""
MAX_STALL_COUNT = 5


class SearchDirection[I: Iterate](Protocol):
    """Proposes steps from some approximation of the Hessian."""

    def compute_step(self, iterate: I) -> Step:
        """Return the minimiser of the local model at the iterate of the last `update`."""

    def update(self, iterate: I, previous: I | None) -> None:
        """Move the model to `iterate`. `previous` is None at the start and after a failed line search."""


class Assessment(NamedTuple):
    """The result of a convergence test."""

    is_converged: bool
    gap: float
    """Bound on the distance to the optimal value; infinite if none was computed."""
    better_step: Step | None = None
    """A step, found while testing, that should replace the proposed one."""
    certificate: Any = None
    """What proves `gap`, such as a dual point."""


class ConvergenceTest[I: Iterate](Protocol):
    """Decides whether an iterate is close enough to the optimum."""

    def assess(self, iterate: I, step: Step, is_stalled: bool) -> Assessment:
        """Assess `iterate`, given the proposed `step`. `is_stalled` means that further steps may not help."""


class OptimizeResult[I: Iterate](NamedTuple):
    """The last iterate of a minimisation, and its assessment."""

    iterate: I
    converged: bool
    iteration_count: int
    gap: float
    certificate: Any = None


def minimize[I: Iterate](
    objective: Objective[I],
    start: I,
    direction: SearchDirection[I],
    convergence_test: ConvergenceTest[I],
    max_iter: int = MAX_ITER,
    min_value: float = -math.inf,
) -> OptimizeResult[I]:
    """Descend from `start` until `convergence_test` passes.

    The result is unconverged after `max_iter` steps, when rounding prevents further progress, or when the
    objective falls to `min_value`, which the caller sets to detect an infimum that is never attained.
    """
    iterate, previous = start, None
    del start  # An iterate may hold arrays with an entry for each row.
    min_decrement = best_value = math.inf
    iteration = idle_count = stall_count = 0
    while iterate.value > min_value:
        direction.update(iterate, previous)
        step = direction.compute_step(iterate)

        decrease = (best_value - iterate.value) / max(abs(iterate.value), 1e-300)
        if decrease > 1e-13 or 0 < step.decrement < 0.7 * min_decrement:
            idle_count, stall_count = 0, 0 if decrease > 1e-9 else stall_count
            best_value, min_decrement = (
                min(best_value, iterate.value),
                min(min_decrement, abs(step.decrement)),
            )
        is_stalled = idle_count >= STALL_PERIOD or (previous is None and iteration > 0)
        idle_count, stall_count = (0, stall_count + 1) if is_stalled else (idle_count + 1, stall_count)

        is_last = iteration >= max_iter or stall_count > MAX_STALL_COUNT
        assessment = convergence_test.assess(iterate, step, is_stalled or is_last)
        if assessment.is_converged or is_last:
            return OptimizeResult(
                iterate, assessment.is_converged, iteration, assessment.gap, assessment.certificate
            )

        accepted = search_line(objective, iterate, assessment.better_step or step)
        iterate, previous = (iterate, None) if accepted is None else (accepted, iterate)
        iteration += 1
    return OptimizeResult(iterate, False, iteration, math.inf)

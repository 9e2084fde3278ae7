"""Maximisation of a likelihood by the optimiser's Newton loop, freely or under linear constraints."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive.inference.likelihood import Evaluation, Likelihood
from ogive.inference.results import ConvergenceError
from ogive.optimize import NewtonDirection, SelfConcordanceTest, Step, minimize

MAX_ITER = 500
HISTORY_SIZE = 30
"""L-BFGS pairs that correct an approximate Hessian. Firth's is far too steep under complete separation."""
MAX_STEP_GROWTH = 4
CONSTRAINED_ATOL = 1e-11
MAX_CONTINUATION_STEPS = 200


@dataclass(frozen=True)
class ConstrainedObjective:
    """A likelihood whose Newton steps leave `constraints @ theta` unchanged."""

    likelihood: Likelihood
    constraints: np.ndarray

    def compute_tangents(self, iterate: Evaluation) -> np.ndarray:
        """Return the derivative of the constrained optimum by the value of each constraint."""
        directions = self.likelihood.factorize_hessian(iterate)(self.constraints.T)
        return np.linalg.lstsq(self.constraints @ directions, directions.T, rcond=0)[0].T

    def evaluate_at(self, coef: np.ndarray) -> Evaluation:
        """See `Likelihood`."""
        return self.likelihood.evaluate_at(coef)

    def factorize_hessian(self, iterate: Evaluation) -> Callable[[np.ndarray], np.ndarray]:
        """Return the inverse Hessian restricted to the null space of the constraints."""
        solve, tangents = self.likelihood.factorize_hessian(iterate), self.compute_tangents(iterate)

        def solve_in_null_space(vector: np.ndarray) -> np.ndarray:
            step = solve(vector - vector @ tangents @ self.constraints)
            return step - tangents @ (self.constraints @ step)

        return solve_in_null_space

    def compute_max_predictor_change(self, iterate: Evaluation, displacement: np.ndarray) -> float:
        """See `Likelihood`."""
        return self.likelihood.compute_max_predictor_change(iterate, displacement)


class _GuardedDirection(NewtonDirection[Evaluation]):
    """Newton or L-BFGS steps for an objective that need not be convex."""

    max_length = np.inf

    def update(self, iterate: Evaluation, previous: Evaluation | None) -> None:
        super().update(iterate, previous)
        if previous is not None and self.history_size:
            step = iterate.coef - previous.coef
            # Negative curvature invalidates the history, and steps may only grow gradually.
            if step @ (iterate.gradient - previous.gradient) <= 0:
                self.history = []
            self.max_length = max(MAX_STEP_GROWTH * np.sqrt(step @ iterate.hessian @ step), 1)

    def compute_step(self, iterate: Evaluation) -> Step:
        step = super().compute_step(iterate)
        displacement = step.target - iterate.coef
        length = np.sqrt(displacement @ iterate.hessian @ displacement)
        if not length > self.max_length:
            return step
        fraction = self.max_length / length
        return Step(iterate.coef + fraction * displacement, fraction * step.slope)


def maximize_likelihood(
    objective: Likelihood | ConstrainedObjective, start: Evaluation, atol: float
) -> Evaluation:
    """Maximise from `start` to within `atol` of the log-likelihood, or raise `ConvergenceError`."""
    if not np.isfinite(start.value):
        raise ConvergenceError("The Fisher information is singular at the starting values.")
    history_size = 0 if start.hessian is start.information else HISTORY_SIZE
    with np.errstate(all="ignore"):
        direction = _GuardedDirection(objective, history_size)
        result = minimize(objective, start, direction, SelfConcordanceTest(objective, atol), MAX_ITER)
    if not result.converged:
        raise ConvergenceError(
            f"Maximising the likelihood did not converge in {result.iteration_count:,} iterations; "
            "a ridge penalty gives a stable fit."
        )
    return result.iterate


def maximize_constrained(
    objective: ConstrainedObjective, start: Evaluation, values: np.ndarray
) -> Evaluation:
    """Maximise subject to `constraints @ theta == values`, by continuation from the optimum `start`."""
    fraction = 1.0
    for _ in range(MAX_CONTINUATION_STEPS):
        step = fraction * objective.compute_tangents(start) @ (values - objective.constraints @ start.coef)
        trial = objective.evaluate_at(start.coef + step)
        # A value far above the quadratic model's means saturated rows, from which Newton's method is slow.
        predicted_increase = abs(start.gradient @ step) + step @ start.hessian @ step / 2
        if not trial.value - start.value < 10 + 4 * predicted_increase:
            fraction /= 2
            continue
        start = maximize_likelihood(objective, trial, CONSTRAINED_ATOL)
        if fraction == 1:
            return start
        fraction = min(1.0, 4 * fraction)
    raise ConvergenceError(f"A constrained fit did not converge in {MAX_CONTINUATION_STEPS} steps.")

"""Minimises one objective with the solver that the options name."""

import warnings
from typing import Any

import numpy as np

from ogive.data import Dataset, Partition
from ogive.errors import InputError, OgiveWarning
from ogive.families import Ordinal
from ogive.fitting.problem import Problem
from ogive.model import Estimate, Estimation, Thresholds
from ogive.optimize import Penalty, Solution, compute_loss_gradient, solve
from ogive.optimize.ordinal import solve_ordinal, split_coefficients
from ogive.optimize.sgd import DEFAULT_BATCH_SIZE, GradientDescent
from ogive.progress import report_progress

CONVERGENCE_RTOL = 1e-8  # The relative gap in the objective within which a fit is converged.


def run_solver(
    problem: Problem, data: Dataset, penalty: Penalty, start: np.ndarray | None = None
) -> tuple[np.ndarray, dict[str, Any]]:
    """Minimise the loss on `data` plus `penalty`. Return the coefficients and some `Estimation` fields."""
    report_progress("Fitting")
    if isinstance(problem.family, Ordinal):
        solution = solve_ordinal(data, penalty)
    else:  # A table prints its coefficients, so they need high precision, and not only the objective.
        solution = solve(data, penalty, intercept=problem.encoder.has_intercept, start=start, precise=True)
    if problem.options.solver != "auto":
        return _run_gradient_descent(problem, data, penalty, solution)
    notes = [] if solution.converged else [solution.describe_failure()]
    for note in notes:
        warnings.warn(note, OgiveWarning, stacklevel=2)
    fields = {"log_likelihood": -float(solution.loss), "converged": bool(solution.converged), "notes": notes}
    return solution.coef, fields


def build_estimate(problem: Problem, coef: np.ndarray, estimation: Estimation) -> Estimate:
    """The estimate for the `coef` of `run_solver`, which for the ordinal family ends with the thresholds."""
    if not isinstance(problem.family, Ordinal):
        return Estimate(coef=coef, estimation=estimation)
    coef, thresholds = split_coefficients(coef, problem.family)
    return Estimate(coef=coef, estimation=estimation, thresholds=Thresholds(coef=thresholds))


def _run_gradient_descent(
    problem: Problem, data: Dataset, penalty: Penalty, optimum: Solution
) -> tuple[np.ndarray, dict[str, Any]]:
    """Convergence is measured against the exact `optimum`, which costs less than the descent."""
    options = problem.options
    if not isinstance(data, Partition):
        raise InputError(f"The option solver cannot be {options.solver} unless the data is in memory.")
    descent = GradientDescent(
        batch_size=None if options.solver == "gd" else options.batch_size or DEFAULT_BATCH_SIZE,
        standardize=options.standardize,
        intercept=problem.encoder.has_intercept,
        seed=options.seed,
        **{name: getattr(options, name) for name in options.list_explicit("learning_rate", "momentum")},
    )
    descent.fit(data, penalty, options.epochs)
    loss = compute_loss_gradient(data, descent.coef)[0]
    gap = (loss + np.sum(penalty.l2 * descent.coef[:-1].T ** 2) / 2) / optimum.objective - 1
    notes = ["Gradient descent gives no standard errors."]
    if gap > CONVERGENCE_RTOL:
        notes.append(
            f"After {len(descent.losses):,} epochs the objective is {100 * gap:.2g}% above its optimum: "
            "raise epochs, or leave solver at auto for the exact fit."
        )
    return descent.coef, {
        "log_likelihood": -float(loss),
        "converged": bool(gap <= CONVERGENCE_RTOL),
        "solver": options.solver,
        "loss_curve": np.asarray(descent.losses).tolist(),
        "notes": notes,
    }

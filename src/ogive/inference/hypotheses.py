"""Tests of a fitted model against a nested one."""

from collections.abc import Sequence

import numpy as np

from ogive.families import Ordinal
from ogive.inference.basis import build_basis
from ogive.inference.estimation import Estimate
from ogive.inference.maximization import ConstrainedObjective, maximize_constrained
from ogive.inference.results import ChiSquared, ConvergenceError
from ogive.optimize import solve
from ogive.optimize.ordinal import solve_ordinal


def run_nested_model_test(estimate: Estimate, columns: Sequence[int], intercept: bool = True) -> ChiSquared:
    """Test the estimate against the model with only `columns` and `intercept`, which must lie in its span.

    This is the likelihood-ratio test, in which both models keep the larger one's Firth penalty if it has
    one. With sandwich errors a likelihood ratio is not chi-squared, and the test is Wald's. The degrees of
    freedom are the loss in rank.
    """
    basis, optimum = estimate.basis, estimate.optimum
    nested = build_basis(estimate.data, columns, intercept)
    rank, predictor_count = nested.shape
    df = (basis.shape[0] - rank) * predictor_count
    if not df:
        return ChiSquared(0.0, 0)
    complement = np.linalg.qr(basis.to_theta(nested.coefficient_map), mode="complete").Q[:, rank:]
    constraints = np.kron(complement.T, np.eye(predictor_count))
    if estimate.options.robust:
        # With few clusters, the rank of the covariance can be below the number of constraints.
        root = constraints @ estimate.covariance.root
        whitened, _, root_rank, _ = np.linalg.lstsq(root, constraints @ optimum.coef, rcond=1e-7)
        return ChiSquared(float(whitened @ whitened) if root_rank == df else np.nan, df, estimate.residual_df)
    if estimate.is_firth or not rank:
        objective = ConstrainedObjective(estimate.likelihood, constraints)
        value = maximize_constrained(objective, optimum, np.zeros(df)).value
    else:
        is_ordinal = isinstance(basis.statistics.family, Ordinal)
        solution = (
            solve_ordinal(nested.data)
            if is_ordinal
            else solve(nested.data, intercept=intercept, precise=True)
        )
        if not solution.converged:
            raise ConvergenceError("The nested model of a likelihood-ratio test did not converge.")
        value = solution.loss
    return ChiSquared(max(2 * float(value - optimum.value), 0.0), df)

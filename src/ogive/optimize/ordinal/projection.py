"""Variable projection: `solve` fits the slopes at fixed thresholds, so its lasso, bounds and proofs apply."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ogive.data import Dataset, move_predictor_to_offset
from ogive.linalg import Array
from ogive.optimize.convergence import DEFAULT_RTOL
from ogive.optimize.exact_newton import minimize_exact
from ogive.optimize.newton import OptimizeResult
from ogive.optimize.ordinal.objective import OrdinalIterate, OrdinalLoss, set_thresholds
from ogive.optimize.penalty import Penalty
from ogive.optimize.solve import Solution, solve

MAX_ITER = 200
HISTORY_SIZE = 20


@dataclass(frozen=True, eq=False)
class _ProjectedIterate(OrdinalIterate):
    """`coef` holds the thresholds alone, and `slope_fit` the optimal slopes and intercept for them."""

    slope_fit: Solution | None = None
    threshold_loss: OrdinalLoss | None = None


@dataclass
class _ProjectedLoss:
    """The objective as a function of the thresholds, with the slopes minimised out by `solve`.

    By the envelope theorem its gradient is that at fixed slopes, and L-BFGS corrects the Hessian likewise.
    """

    data: Dataset
    penalty: Penalty
    slope_guess: Array
    rough: bool

    def evaluate_at(self, coef: Array) -> _ProjectedIterate:
        if not (np.diff(coef) > 0).all():
            return _ProjectedIterate(**vars(OrdinalLoss(self.data, np.empty(0)).evaluate_at(coef)))
        data = self.data.map_partitions(set_thresholds, coef)
        fit = solve(data, self.penalty, start=self.slope_guess, precise=not self.rough)
        self.slope_guess = fit.coef
        loss = OrdinalLoss(self.data.map_partitions(move_predictor_to_offset, fit.coef), np.empty(0))
        iterate = replace(loss.evaluate_at(coef), value=fit.objective)
        return _ProjectedIterate(**vars(iterate), slope_fit=fit, threshold_loss=loss)

    def factorize_hessian(self, iterate: _ProjectedIterate) -> Callable[[Array], Array]:
        return iterate.factor.solve

    def compute_max_predictor_change(self, iterate: _ProjectedIterate, displacement: Array) -> float:
        assert iterate.threshold_loss is not None
        return iterate.threshold_loss.compute_max_predictor_change(iterate, displacement)


def minimize_projected(
    data: Dataset, penalty: Penalty, guess: Array, column_count: int, rtol: float
) -> tuple[OptimizeResult, Array]:
    """Return the result over the thresholds, and all the parameters."""
    slopes, thresholds = np.split(guess, [column_count])
    objective = _ProjectedLoss(data, penalty, np.append(slopes, 0)[:, None], rtol > DEFAULT_RTOL)
    start = objective.evaluate_at(thresholds)
    result = minimize_exact(objective, start, rtol * start.value, MAX_ITER, HISTORY_SIZE)
    fit = result.iterate.slope_fit
    assert fit is not None
    coef = np.append(fit.coef[:-1], result.iterate.coef - fit.coef[-1])
    return result._replace(converged=result.converged and fit.converged), coef

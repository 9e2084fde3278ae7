"""The duality gap alone: it never understates the distance to the optimum, and is tight near it."""

import numpy as np
import pytest
from scipy.special import expit

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import get_family
from ogive.optimize import Penalty, solve
from ogive.optimize.convergence import compute_duality_gap
from ogive.optimize.objective import PenalizedLoss

PENALTIES = {
    "none": Penalty(),
    "ridge": Penalty(l2=3),
    "lasso": Penalty(l1=15),
    "elastic net with a free column": Penalty.elastic(0.05, 0.5, factors=[0, 1, 1, 1, 1, 1]),
    "bounds": Penalty(l2=1, lower=-0.5, upper=0.5),
}


def compute_gap(objective, coef, block=None, row_fraction=1.0):
    iterate = objective.evaluate_at(coef)
    block = objective.penalty.find_free(coef) if block is None else block
    return iterate.value, compute_duality_gap(
        objective, iterate, block, np.zeros((len(coef), 1)), row_fraction
    ).gap


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_gap_bounds_distance_to_optimum(penalty, class_count, intercept):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((1000, 6)) + rng.standard_normal((1000, 1)), rng.integers(0, 3, 1000)
    y = (X[:, :3] @ rng.standard_normal((3, class_count)) + rng.gumbel(size=(1000, class_count))).argmax(
        axis=1
    )
    data = Partition(as_design_matrix(X), y, weights, family=get_family(class_count))
    objective = PenalizedLoss(data, PENALTIES[penalty], intercept)
    optimum = solve(data, PENALTIES[penalty], intercept=intercept, precise=True)
    for distance in (1, 0.1, 1e-2, 1e-4):
        noise = rng.standard_normal(optimum.coef.shape) * objective.penalty.find_free(optimum.coef)
        noise[-1] *= intercept
        coef = objective.penalty.project(optimum.coef + distance * noise)
        for block in (None, rng.random(coef.shape) < 0.5, np.zeros(coef.shape, bool)):
            for row_fraction in (1.0, 0.2):
                value, gap = compute_gap(objective, coef, block, row_fraction)
                assert gap >= value - optimum.objective > 0
    value, gap = compute_gap(objective, coef)
    assert gap < 1.5 * (value - optimum.objective)


@pytest.mark.parametrize("sentinel", [1e9, 1e20])
def test_gap_sees_past_row_that_dominates_curvature(sentinel):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 1))
    y = rng.random(1000) < expit(2 * X[:, 0])
    X[0], y[0] = sentinel, True
    objective = PenalizedLoss(Partition(as_design_matrix(X), y), Penalty(l2=1), True)
    value, gap = compute_gap(objective, np.array([[14 / sentinel], [np.log(y.mean() / (1 - y.mean()))]]))
    assert gap >= value - objective.evaluate_at(np.array([[2.0], [0.0]])).value > 100


@pytest.mark.parametrize("distance", [1e-4, 1e-7, 1e-9])
def test_gap_sees_direction_between_near_duplicate_columns(distance):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 2))
    y = rng.random(1000) < expit(X[:, 0])
    first, both = (solve(Partition(as_design_matrix(X[:, :count]), y), precise=True) for count in (1, 2))
    objective = PenalizedLoss(Partition(as_design_matrix(X @ [[1, 1], [0, distance]]), y), Penalty(), True)
    value, gap = compute_gap(objective, np.insert(first.coef, 1, 0, axis=0))
    assert value - both.objective <= gap < 1.5 * (value - both.objective)


@pytest.mark.parametrize("class_count", [2, 3])
def test_quasi_separated_fit_is_proven_close_to_infimum(class_count):
    y = np.r_[np.arange(60) % class_count, 1 + np.arange(12) % (class_count - 1)]
    fit = solve(
        Partition(as_design_matrix(1.0 * (np.arange(72) >= 60)[:, None]), y, family=get_family(class_count))
    )
    assert fit.converged and fit.relative_gap <= 1e-8
    assert fit.objective == pytest.approx(60 * np.log(class_count) + 12 * np.log(class_count - 1), rel=1e-8)

"""Ill-conditioned data. The reference is the exact Newton decrement, computed by plain NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, log_expit, log_softmax

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.errors import InputError
from ogive.families import get_family
from ogive.optimize import Penalty, compute_loss_gradient, solve


def make_one_hot(rng, n, sizes):
    blocks = [
        sp.csr_array((np.ones(n), (np.arange(n), (rng.random(n) ** 2 * k).astype(int))), (n, k))
        for k in sizes
    ]
    return sp.hstack(blocks, format="csr")


def make_treatment_coded(rng, n, sizes):
    return sp.hstack([make_one_hot(rng, n, [size])[:, 1:] for size in sizes], format="csr")


def make_nested_categories(rng):
    inner = make_one_hot(rng, 30_000, [600])
    outer = inner @ sp.csr_array(np.eye(12)[rng.integers(12, size=600)])
    return sp.hstack([make_one_hot(rng, 30_000, [7, 40]), outer, inner], format="csr")


def make_nearly_collinear(rng):
    X = rng.standard_normal((40_000, 30))
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    return 1e3 * X


DESIGNS = {
    "heavy tails": lambda rng: rng.standard_t(1.2, (40_000, 30)),
    "raw counts": lambda rng: rng.poisson(np.exp(2 * rng.standard_normal((40_000, 30)))).astype(float),
    "rare columns": lambda rng: 1.0 * (rng.random((60_000, 30)) < np.geomspace(5e-5, 0.5, 30)),
    "timestamps": lambda rng: 1.7e9 + 1e5 * rng.standard_normal((40_000, 12)),
    "sparse timestamps": lambda rng: sp.csr_array(1.7e9 + 1e5 * rng.standard_normal((5000, 4))),
    "extreme units": lambda rng: rng.standard_normal((40_000, 30)) * np.logspace(-25, 25, 30),
    "nearly collinear": make_nearly_collinear,
    "float32 by column": lambda rng: rng.standard_normal((30, 50_000), np.float32).T,
    "full sets of levels": lambda rng: make_one_hot(rng, 30_000, [3, 20, 200, 500]),
    "levels less a baseline": lambda rng: make_treatment_coded(rng, 30_000, [3, 20, 900, 6]),
    "nested levels": make_nested_categories,
    "wide counts": lambda rng: rng.poisson(np.exp(rng.standard_normal((150, 900)))) * np.logspace(-2, 2, 900),
}


@pytest.mark.parametrize(("C", "shift", "ordered"), [(1, 0, False), (1e3, -5, True)])
@pytest.mark.parametrize("design", DESIGNS)
def test_ill_conditioned_design_reaches_optimum(design, C, shift, ordered, gap):
    rng = np.random.default_rng(5)
    X = DESIGNS[design](rng)
    z = X @ rng.standard_normal(X.shape[1])
    z = (z - np.median(z)) / np.mean(np.abs(z - np.median(z)))
    y = rng.random(len(z)) < expit(2 * z + shift)
    if ordered and not sp.issparse(X):
        X, y = X[np.argsort(y)], np.sort(y)
    fit = solve(Partition(as_design_matrix(X), y), Penalty.elastic(C))
    assert fit.converged
    assert gap(X, y, fit.coef, 1 / C) < 1e-8


@pytest.mark.parametrize("n", [200, 50_000])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_fit_is_invariant_to_weight_scale(n, scale):
    rng = np.random.default_rng(1)
    X, weights = rng.standard_normal((n, 6)), rng.random(n)
    y = rng.random(n) < expit(X.sum(axis=1))
    expected, scaled = (
        solve(Partition(as_design_matrix(X), y, weights * by), precise=True).coef for by in (1, scale)
    )
    np.testing.assert_allclose(scaled, expected, atol=1e-8)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize(("n", "p"), [(50, 3), (40_000, 9), (30, 400)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_value_is_rejected(store, n, p, value):
    X = np.random.default_rng(0).standard_normal((n, p))
    X[n - 2, p - 1] = value
    with pytest.raises(InputError, match="NaN or infinity"):
        solve(Partition(as_design_matrix(store(X)), np.arange(n) % 2), Penalty.elastic(1))


def test_iteration_limit_and_separation_are_not_converged():
    X = np.random.default_rng(0).standard_normal((100, 2))
    partition = Partition(as_design_matrix(X), X[:, 0] > 0)
    assert not solve(partition).converged
    assert not solve(partition, Penalty.elastic(1), max_iter=2).converged
    assert solve(partition, Penalty.elastic(1)).converged


@pytest.mark.parametrize("class_count", [2, 3])
def test_loss_is_accurate_for_extreme_predictors(class_count):
    scores = np.array([-500, -40, -1e-9, 0, 3, 40, 500.0])
    for score in scores:
        coef = np.zeros((2, 1 if class_count == 2 else class_count))
        coef[0, -1] = score
        partition = Partition(
            as_design_matrix(np.ones((1, 1))), np.array([class_count - 1]), family=get_family(class_count)
        )
        expected = -log_expit(score - np.log(class_count - 1))
        np.testing.assert_allclose(compute_loss_gradient(partition, coef)[0], expected, rtol=1e-13)


def test_weak_lasso_finds_signal_between_nearly_collinear_columns():
    rng = np.random.default_rng(2)
    X = rng.standard_normal((40_000, 40))
    y = rng.random(len(X)) < expit(X[:, 0] + 0.05 * X[:, 1])
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    partition = Partition(as_design_matrix(X), y)
    assert solve(partition, Penalty.elastic(1e12, 1)).objective < solve(partition, precise=True).objective * (
        1 + 1e-8
    )


@pytest.mark.parametrize("n", [100, 30_000])
def test_distant_start_reaches_optimum(n, gap):
    rng = np.random.default_rng(3)
    X = 1e4 * rng.standard_normal((n, 10))
    partition, penalty = Partition(as_design_matrix(X), rng.random(n) < 0.3), Penalty.elastic(1)
    fit = solve(partition, penalty, start=1e6 * rng.standard_normal((11, 1)))
    assert fit.converged
    assert gap(X, partition.y, fit.coef, 1) < 1e-8


def test_lasso_on_uncentered_sparse_columns_matches_dense():
    rng = np.random.default_rng(4)
    X = make_one_hot(rng, 6000, [20, 40]).toarray()
    y = rng.random(len(X)) < expit(X @ rng.standard_normal(60))
    X += 10 ** rng.uniform(0, 5, 60)
    dense, sparse = (
        solve(Partition(as_design_matrix(M), y), Penalty.elastic(100, 0.5)) for M in (X, sp.csr_array(X))
    )
    assert sparse.objective == pytest.approx(dense.objective, rel=1e-8)


@pytest.mark.parametrize("seed", [14, 32, 61, 70, 73, 75, 135, 137, 196, 205, 210, 282])
def test_rare_columns_in_huge_units(seed, gap):
    """The few rows of these columns lose all curvature, so an old Hessian overstates it."""
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random((900, 240)) < rng.random(240) ** 3)
    z = X @ rng.standard_normal(240)
    y, C = rng.random(900) < expit(3 * (z - z.mean()) / z.std()), 10.0 ** rng.integers(-3, 2)
    X[:, :100] *= 10 ** rng.uniform(0, 6, 100)
    fit, best = (
        solve(Partition(as_design_matrix(X), y), Penalty(l2=1 / C), precise=precise)
        for precise in (False, True)
    )
    values = [
        coef[:-1] @ coef[:-1] / (2 * C) - log_expit((2 * y - 1) * (X @ coef[:-1] + coef[-1])).sum()
        for coef in (fit.coef[:, 0], best.coef[:, 0])
    ]
    assert gap(X, y, best.coef, 1 / C) < 1e-13
    assert fit.converged and values[0] < values[1] * (1 + 1e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("distance", [1e-7, 1e-8])
@pytest.mark.parametrize("shape", [(3000, 100), (13_000, 330)])
def test_near_duplicate_columns_reach_optimum(shape, distance, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    y = 1.0 * (rng.random(len(X)) < expit(X[:, 2:] @ rng.standard_normal(shape[1] - 2) / 10))
    X[:, :2] = 1e9 * X[:, :1] + 1e9 * distance * X[:, 1:2] * [0, 1]
    fit = solve(Partition(as_design_matrix(X), y), Penalty(l2=1))
    # Rotating the pair by 45 degrees changes neither the loss nor the ridge, and leaves an easy problem.
    X[:, :2] = np.column_stack([X[:, 0] + X[:, 1], X[:, 1] - X[:, 0]]) / 2**0.5
    expected = solve(Partition(as_design_matrix(X), y), Penalty(l2=1), precise=True)
    assert fit.converged and fit.objective == pytest.approx(expected.objective, rel=1e-8)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("lag", [3000, 300])
@pytest.mark.parametrize("l2", [0, 1])
def test_lasso_on_start_and_end_timestamps_reaches_optimum(class_count, lag, l2):
    rng = np.random.default_rng(0)
    X, length = rng.standard_normal((20_000, 40)), rng.exponential(size=20_000)
    scores = X[:, 2:] @ rng.standard_normal(38) / 6 + 0.3 * (length - 1)
    y = (scores[:, None] * np.arange(class_count) + rng.gumbel(size=(len(X), class_count))).argmax(axis=1)
    X[:, 0], X[:, 1] = np.round(3e10 * rng.random(len(X))), np.round(lag * length)
    # A coefficient on the length is penalised twice, and the remainder on the start is negligible.
    factors = np.r_[0, 2, np.ones(38)]
    expected = solve(
        Partition(as_design_matrix(X), y, family=get_family(class_count)),
        Penalty(factors, l2 * factors),
        precise=True,
    )
    X[:, :2] = 1.7e12 + X[:, :2].cumsum(axis=1)
    fit = solve(Partition(as_design_matrix(X), y, family=get_family(class_count)), Penalty(1, l2))
    assert fit.converged and fit.objective == pytest.approx(expected.objective, rel=1e-8)


def draw_classes(rng, score, count):
    return (score[:, None] * np.arange(count) + rng.gumbel(size=(len(score), count))).argmax(axis=1)


def compute_decrement_between_first_columns(X, y, coef, difference, l1=0, l2=1):
    """The relative decrease of the objective from moving the first two coefficients apart."""
    predictor = X @ coef[:-1] + coef[-1]
    logs = log_softmax(predictor if coef.shape[1] > 1 else predictor * [0, 1], axis=1)
    value = l2 * (coef[:-1] ** 2).sum() / 2 - logs[np.arange(len(y)), y].sum()
    p, direction = np.exp(logs[:, -1]), difference - difference.mean()
    slope = direction @ (p - (y == y.max())) + l2 * (coef[1, -1] - coef[0, -1])
    slope += l1 * (np.sign(coef[1, -1]) - np.sign(coef[0, -1]))
    return slope**2 / (direction**2 @ (p * (1 - p)) + 2 * l2) / 2 / value


@pytest.mark.parametrize(
    ("class_count", "lag", "shape"),
    [(2, 3, (15_000, 6000)), (3, 30, (15_000, 6000)), (3, 3, (6000, 30_000)), (2, 30, (6000, 30_000))],
)
@pytest.mark.parametrize(("l1", "l2"), [(0, 1), (0.3, 1), (0.3, 0)])
def test_start_and_end_timestamps_among_sparse_columns(class_count, lag, shape, l1, l2):
    rng = np.random.default_rng(1)
    words = sp.random_array(shape, density=20 / shape[1], rng=rng, format="csr")
    start, duration = 1.7e9 + 3e7 * rng.random(shape[0]), rng.exponential(size=shape[0])
    y = draw_classes(rng, words @ rng.standard_normal(shape[1]) / 2 + 0.3 * (duration - 1), class_count)
    X = sp.hstack([np.column_stack([start, start + lag * duration]), words], format="csr")
    fit = solve(Partition(as_design_matrix(X), y, family=get_family(class_count)), Penalty(l1=l1, l2=l2))
    assert (
        fit.converged
        and compute_decrement_between_first_columns(X, y, fit.coef, lag * duration, l1, l2) < 1e-8
    )


@pytest.mark.parametrize("distance", [1e-4, 1e-6, 1e-7])
def test_near_duplicates_among_many_uncorrelated_columns_in_large_units(distance):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((12_000, 400))
    y = draw_classes(rng, X[:, 2:] @ rng.standard_normal(398) / 15 + 0.1 * X[:, 1], 2)
    X[:, 1] = X[:, 0] + distance * X[:, 1]
    X *= 1e7
    fit = solve(Partition(as_design_matrix(X), y), Penalty(l2=1))
    assert fit.converged and compute_decrement_between_first_columns(X, y, fit.coef, X[:, 1] - X[:, 0]) < 1e-8


def test_weak_multiclass_lasso_on_collinear_indicators_needs_few_iterations():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.standard_normal((3000, 8)), make_one_hot(rng, 3000, [2, 12]).toarray()])
    y = (X @ rng.standard_normal((22, 5)) + rng.gumbel(size=(3000, 5))).argmax(axis=1)
    data = Partition(as_design_matrix(X), y, family=get_family(5))
    assert solve(data, Penalty(l1=1e-4), max_iter=60).converged


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_bound_that_saturates_every_row_at_the_start(l1_ratio):
    """The start has a coefficient of -0.5 on a column of years, so every row's predictor is near -1000."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2007, 2010, 300), rng.standard_normal(300)])
    y = X[:, 1] + rng.logistic(size=300) > 0
    penalty = Penalty.elastic(1.0, l1_ratio, upper=[-0.5, np.inf])
    fit, centered = (solve(Partition(as_design_matrix(M), y), penalty) for M in (X, X - X.mean(axis=0)))
    assert fit.converged and fit.objective == pytest.approx(centered.objective, rel=1e-8)

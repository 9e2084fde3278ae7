"""Every storage, penalty and class count reaches the optimum, as judged by plain NumPy."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, log_expit, log_softmax, softmax

from ogive.backends import as_design_matrix, build_design_matrix, limit_threads
from ogive.data import Partition
from ogive.families import get_family
from ogive.optimize import Penalty, compute_hessian, compute_loss_gradient, compute_smallest_C, path, solve


def make_problem(seed, n=300, p=8, class_count=2, density=1.0):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) * (rng.random((n, p)) < density)
    scores = X[:, :8] @ rng.standard_normal((min(p, 8), class_count)) / 2
    return X, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1), rng


def compute_reference_loss(X, y, coef, weights=1.0, offset=0.0):
    z = X @ coef[:-1] + coef[-1] + offset
    if coef.shape[1] == 1:
        losses = -(y * log_expit(z[:, 0]) + (1 - y) * log_expit(-z[:, 0]))
        residuals = expit(z) - y[:, None]
    else:
        losses = -log_softmax(z, axis=1)[np.arange(len(y)), y]
        residuals = softmax(z, axis=1) - np.eye(z.shape[1])[y]
    residuals = residuals * np.reshape(weights, (-1, 1))
    return (weights * losses).sum(), np.vstack([X.T @ residuals, residuals.sum(axis=0)])


def compute_kkt_violation(X, y, coef, penalty, weights=1.0, offset=0.0, intercept=True):
    """How far one proximal gradient step moves the coefficients: zero just at the optimum."""
    gradient = compute_reference_loss(X, y, coef, weights, offset)[1]
    w, l1, l2 = coef[:-1], np.reshape(penalty.l1, (-1, 1)), np.reshape(penalty.l2, (-1, 1))
    moved = w - gradient[:-1] - l2 * w
    moved = np.sign(moved) * np.maximum(np.abs(moved) - l1, 0)
    if penalty.lower is not None:
        moved = np.clip(moved, penalty.lower, penalty.upper)
    return max(np.abs(moved - w).max(), np.abs(gradient[-1] if intercept else coef[-1]).max())


def make_noncanonical_csr(X):
    """CSR with 64-bit indices, unsorted, and every entry stored twice at half its value."""
    half = sp.csr_array(X[:, ::-1] / 2)
    columns = (X.shape[1] - 1 - half.indices).astype(np.int64).repeat(2)
    result = sp.csr_array(X.shape)
    result.data, result.indices, result.indptr = (
        half.data.repeat(2),
        columns,
        2 * half.indptr.astype(np.int64),
    )
    return result


STORAGES = {
    "rows": as_design_matrix,
    "columns": lambda X: as_design_matrix(np.asfortranarray(X)),
    "csr": lambda X: as_design_matrix(sp.csr_array(X)),
    "noncanonical csr": lambda X: as_design_matrix(make_noncanonical_csr(X)),
    "mixed": lambda X: build_design_matrix(X[:, :3], sp.csc_matrix(X[:, 3:])),
}
PENALTIES = {
    "none": Penalty(),
    "ridge": Penalty.elastic(0.5),
    "lasso": Penalty.elastic(0.1, 1),
    "elastic": Penalty.elastic(0.1, 0.5, factors=[0, 1, 2, 1, 1, 0.5, 1, 1]),
    "bounded": Penalty.elastic(1, lower=0, upper=0.3),
    "bounded lasso": Penalty.elastic(0.3, 1, lower=-0.2, upper=0.3),
}


@pytest.mark.parametrize("class_count", [2, 3, 6])
@pytest.mark.parametrize("storage", STORAGES)
def test_loss_gradient_and_hessian(storage, class_count):
    X, y, rng = make_problem(0, n=1103, p=7, class_count=class_count, density=0.6)
    coef = rng.standard_normal((8, 1 if class_count == 2 else class_count))
    weights, offset = rng.integers(0, 3, len(y)) / 2, rng.standard_normal((len(y), coef.shape[1]))
    partition = Partition(STORAGES[storage](X), y, weights, offset, get_family(class_count))
    for actual, expected in zip(
        compute_loss_gradient(partition, coef), compute_reference_loss(X, y, coef, weights, offset)
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-11)
    step = 1e-5 * rng.standard_normal(coef.shape)
    forward, backward = (
        compute_reference_loss(X, y, coef + sign * step, weights, offset)[1] for sign in (1, -1)
    )
    np.testing.assert_allclose(
        compute_hessian(partition, coef) @ step.ravel(), (forward - backward).ravel() / 2, atol=1e-9
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("storage", STORAGES)
def test_small_problems_are_solved_precisely(storage, penalty, class_count, intercept):
    X, y, rng = make_problem(1, class_count=class_count, density=0.7)
    weights, offset = (
        rng.integers(0, 4, len(y)),
        rng.standard_normal((len(y), 1 if class_count == 2 else class_count)),
    )
    partition = Partition(STORAGES[storage](X), y, weights, offset, get_family(class_count))
    fit = solve(partition, PENALTIES[penalty], intercept=intercept)
    assert fit.converged
    assert compute_kkt_violation(X, y, fit.coef, PENALTIES[penalty], weights, offset, intercept) < 1e-6


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("n", "p", "class_count", "density"),
    [(40_000, 20, 2, 1), (40_000, 12, 3, 1), (150, 3000, 2, 1), (120, 2000, 4, 1), (6000, 3000, 2, 0.02)],
)
def test_large_problems_reach_optimum(n, p, class_count, density, l1_ratio):
    X, y, _ = make_problem(2, n, p, class_count, density)
    X = X if density == 1 else sp.csr_array(X)
    partition, penalty = (
        Partition(as_design_matrix(X), y, family=get_family(class_count)),
        Penalty.elastic(0.3, l1_ratio),
    )
    fit, best = solve(partition, penalty), solve(partition, penalty, precise=True)
    assert fit.converged and best.converged
    assert compute_kkt_violation(X, y, best.coef, penalty) < 1e-4
    actual, optimum = (
        compute_reference_loss(X, y, coef)[0]
        + (penalty.l1 * np.abs(coef[:-1]) + penalty.l2 * coef[:-1] ** 2 / 2).sum()
        for coef in (fit.coef, best.coef)
    )
    assert actual - optimum < 1e-8 * optimum


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(("p", "l1_ratio"), [(8, 0), (8, 1), (2500, 1), (2500, 0.5)])
def test_every_fit_on_a_path_is_optimal(p, l1_ratio, class_count):
    X, y, _ = make_problem(3, n=70, p=p, class_count=class_count)
    partition = Partition(as_design_matrix(X), y, family=get_family(class_count))
    penalties = [Penalty.elastic(C, l1_ratio) for C in np.geomspace(0.02, 2, 25)]
    for penalty, fit in zip(penalties, path(partition, penalties), strict=True):
        assert fit.converged
        assert compute_kkt_violation(X, y, fit.coef, penalty) < 1e-5


def test_smallest_C_is_where_the_first_coefficient_appears():
    X, y, _ = make_problem(4)
    partition, factors = Partition(as_design_matrix(X), y), [0, 1, 2, 1, 1, 3, 1, 1]
    C = compute_smallest_C(partition, Penalty.elastic(1, 0.5, factors))
    counts = [
        np.count_nonzero(solve(partition, Penalty.elastic(C * by, 0.5, factors)).coef)
        for by in (0.999, 1.001)
    ]
    assert counts == [2, 3]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("C", [0.1, 1e4])
def test_wide_sparse_ridge_reaches_optimum(C, intercept):
    X, y, rng = make_problem(5, n=300, p=9000, density=0.1)
    X[1], y[1] = X[0], 1 - y[0]
    weights, offset = rng.integers(0, 4, len(y)), rng.standard_normal((len(y), 1))
    partition, penalty = (
        Partition(as_design_matrix(sp.csr_array(np.abs(X) / 30)), y, weights, offset),
        Penalty.elastic(C),
    )
    fit = solve(partition, penalty, intercept=intercept)
    best = solve(partition, penalty, intercept=intercept, start=np.zeros((9001, 1)), precise=True)
    assert (
        compute_kkt_violation(partition.X.to_blocks()[1], y, best.coef, penalty, weights, offset, intercept)
        < 1e-6
    )
    assert fit.converged and fit.objective < best.objective * (1 + 1e-8)


def test_multiclass_rmatvec_on_wide_rows():
    X, _, rng = make_problem(6, n=20, p=5000)
    residuals = rng.standard_normal((20, 3))
    np.testing.assert_allclose(
        as_design_matrix(X).rmatvec(residuals), np.c_[X, np.ones(20)].T @ residuals, atol=1e-12
    )


@pytest.mark.parametrize("seed", range(16))
def test_wide_lasso_with_random_options_reaches_optimum(seed):
    X, y, rng = make_problem(seed, n=90, p=2600)
    units = 10 ** (rng.uniform(-1, 1, 2600) * rng.choice([0, 2, 22]))
    weights, offset = rng.integers(0, 4, len(y)), rng.standard_normal((len(y), 1))
    intercept, order = rng.random() < 0.7, rng.choice(["C", "F"])
    X, bounds = X + 5 * intercept, np.array([[-0.05], [0.2]]) * rng.choice([1, np.inf])
    penalty = Penalty(
        l1=np.full(2600, 3.0), l2=np.full(2600, rng.choice([0, 2.0])), lower=bounds[0], upper=bounds[1]
    )
    in_units = Penalty(
        l1=penalty.l1 * units, l2=penalty.l2 * units**2, lower=bounds[0] / units, upper=bounds[1] / units
    )
    partition = Partition(as_design_matrix(np.asarray(X * units, order=order)), y, weights, offset)
    fit = solve(partition, in_units, intercept=intercept, precise=True)
    coef = fit.coef * np.append(units, 1)[:, None]
    assert fit.converged and 10 < np.count_nonzero(coef) < 1000
    assert compute_kkt_violation(X, y, coef, penalty, weights, offset, intercept) < 1e-5


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("used", [[], [0], [7, 1499]])
def test_gradient_with_sparse_coefficients(used, order, class_count):
    X, y, rng = make_problem(7, n=37, p=1500, class_count=class_count)
    coef = np.zeros((1501, 1 if class_count == 2 else class_count))
    coef[[*used, -1], -1] = rng.standard_normal(len(used) + 1)
    partition = Partition(as_design_matrix(np.asarray(X, order=order)), y, family=get_family(class_count))
    for actual, expected in zip(compute_loss_gradient(partition, coef), compute_reference_loss(X, y, coef)):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-11)


def test_data_is_released_without_garbage_collection():
    X, y, _ = make_problem(0, n=40_000, p=20)
    alive = weakref.ref(X)
    gc.disable()
    try:
        with limit_threads(1):  # A worker holds its last task for a moment after it ends.
            solve(Partition(as_design_matrix(X), y), Penalty(l2=1))
        del X
        assert alive() is None
    finally:
        gc.enable()

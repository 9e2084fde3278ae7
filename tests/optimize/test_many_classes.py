"""The passes, Hessians and initialisers for many classes, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import block_diag
from scipy.special import log_softmax, softmax

from ogive.backends import as_design_matrix, as_single_precision, build_design_matrix, limit_threads
from ogive.data import Partition, compute_statistics
from ogive.errors import InputError
from ogive.families import Multinomial
from ogive.optimize import Penalty, compute_hessian, solve
from ogive.optimize.hessian.joint import SCORE_FRACTION, build_joint_hessian
from ogive.optimize.hessian.kronecker import build_kronecker_hessian
from ogive.optimize.initializers import adaptive_dual_ascent, single_precision
from ogive.optimize.objective import PenalizedLoss


def make_table(rng, row_count=600):
    """Three numbers, two standardised indicators and a category."""
    indicators = (rng.random((row_count, 2)) < 0.1) * 3.3 - 0.3
    levels = np.eye(5)[rng.integers(5, size=row_count)]
    return np.hstack([2 + rng.standard_normal((row_count, 3)), indicators, levels])


def sum_row_hessians(X, center, row_hessians):
    A = np.column_stack([X - center, np.ones(len(X))])
    hessian = np.einsum("ij,il,ikm->jklm", A, A, row_hessians, optimize=True)
    return hessian.reshape(A.shape[1] * row_hessians.shape[1], -1)


def compute_row_hessians(p, weights):
    return (weights[:, None] * p)[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])


def compute_relative_gap(X, y, weights, coef, ridge, intercept):
    """The ridge term's strong convexity bounds the slopes' part, and a Newton step the intercepts'."""
    log_p = log_softmax(X @ coef[:-1] + coef[-1], axis=1)
    p = np.exp(log_p)
    residuals = weights[:, None] * (p - np.eye(p.shape[1])[y])
    if intercept:
        hessian = np.diag(weights @ p) - p.T @ (weights[:, None] * p)
        step = -np.linalg.pinv(hessian, rtol=1e-10) @ residuals.sum(axis=0)
        residuals += weights[:, None] * p * (step - (p @ step)[:, None])
    gradient, ridge = X.T @ residuals + ridge[:, None] * coef[:-1], ridge[:, None]
    value = (ridge * coef[:-1] ** 2).sum() / 2 - weights @ log_p[np.arange(len(y)), y]
    return ((gradient**2 / ridge).sum() + (step @ hessian @ step if intercept else 0)) / 2 / value


@pytest.mark.parametrize("order, dtype", [("C", np.float64), ("F", np.float64), ("C", np.float32)])
@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("column_count, class_count", [(1, 3), (9, 10), (139, 7), (16, 31), (9, 103)])
def test_softmax_pass_matches_numpy(order, dtype, thread_count, column_count, class_count):
    rng, row_count = np.random.default_rng(0), 4501
    X = np.asarray(rng.standard_normal((row_count, column_count)), dtype, order)
    y, offset = rng.integers(class_count, size=row_count), rng.standard_normal((row_count, class_count))
    coef = rng.standard_normal((column_count + 1, class_count)) / column_count**0.5
    weights, A = rng.integers(3, size=row_count) * 1.0, np.column_stack([X, np.ones(row_count)])
    log_p = log_softmax(A @ coef + offset, axis=1)
    residuals = weights[:, None] * (np.exp(log_p) - np.eye(class_count)[y])
    matrix = as_design_matrix(X)
    with limit_threads(thread_count):
        np.testing.assert_allclose(matrix.matvec(coef, offset), A @ coef + offset, atol=1e-12)
        for each, atol in (matrix, 1e-10), (as_single_precision(matrix), 1e-3):
            result = each.compute_loss_gradient(Multinomial(class_count), coef, y * 1.0, weights, offset)
            assert result.loss == pytest.approx(-weights @ log_p[np.arange(row_count), y], abs=10 * atol)
            np.testing.assert_allclose(result.gradient, A.T @ residuals, atol=atol)
            np.testing.assert_allclose(each.rmatvec(residuals), A.T @ residuals, atol=atol)
            has_weight = weights > 0
            np.testing.assert_allclose(
                result.curvature_factors.T[has_weight], np.exp(log_p[has_weight]), atol
            )


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("design", ["dense", "single precision", "sparse"])
def test_non_finite_value_is_refused(design, value):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(
        {"dense": (300, 4), "single precision": (4000, 256), "sparse": (500, 2000)}[design]
    )
    X[7, 2] = value
    X = sp.csr_array(np.where(np.abs(X) < 1, 0, X)) if design == "sparse" else X
    with pytest.raises(InputError, match="NaN or infinity"):
        solve(
            Partition(as_design_matrix(X), np.arange(X.shape[0]) % 100, family=Multinomial(100)),
            Penalty(l2=1),
        )


@pytest.mark.parametrize("class_count", [3, 7])
@pytest.mark.parametrize("layout", ["dense", "mixed", "sparse timestamp"])
def test_hessian_matches_sum_over_rows(layout, class_count):
    rng = np.random.default_rng(1)
    X, weights = make_table(rng), rng.integers(3, size=600) * 1.0
    coef = rng.standard_normal((11, class_count))
    if layout == "sparse timestamp":
        X[:, 5], coef[5] = 1.7e9 + 100 * rng.random(600), 0
    matrix = (
        as_design_matrix(X) if layout == "dense" else build_design_matrix(X[:, :5], sp.csr_array(X[:, 5:]))
    )
    data = Partition(matrix, rng.integers(class_count, size=600), weights, family=Multinomial(class_count))
    center, p = X.mean(axis=0), softmax(X @ coef[:-1] + coef[-1], axis=1)
    expected = sum_row_hessians(X, center, compute_row_hessians(p, weights))
    indices = np.arange(coef.size)
    for entries in None, indices[-class_count:], indices[::2], indices[::13]:
        block = expected if entries is None else expected[np.ix_(entries, entries)]
        np.testing.assert_allclose(compute_hessian(data, coef, center, entries), block, atol=1e-8)


@pytest.mark.parametrize("terms_per_row, tolerance", [(np.inf, 1e-12), (1000, 0.02), (2, 0.15)])
def test_joint_hessian_blends_hessian_and_score_products(terms_per_row, tolerance):
    rng = np.random.default_rng(2)
    X, weights, y = make_table(rng, 6000), rng.random(6000), rng.integers(4, size=6000)
    coef, center = 0.3 * rng.standard_normal((11, 4)), np.append(np.median(X, axis=0), 0)[:, None]
    p = softmax(X @ coef[:-1] + coef[-1], axis=1)
    scores = np.sqrt(weights)[:, None] * (p - np.eye(4)[y])
    blend = compute_row_hessians(p, weights) + SCORE_FRACTION * scores[:, :, None] * scores[:, None, :]
    expected = sum_row_hessians(X, center[:-1, 0], blend / (1 + SCORE_FRACTION))
    data = Partition(as_design_matrix(X), y, weights, family=Multinomial(4))
    matrix = build_joint_hessian(data, coef, center, terms_per_row).matrix
    scale = np.sqrt(expected.diagonal())
    assert np.abs((matrix - expected) / scale / scale[:, None]).max() < tolerance


@pytest.mark.parametrize("intercept", [True, False])
def test_kronecker_hessian_has_exact_blocks_where_all_rows_are_alike(intercept):
    rng = np.random.default_rng(3)
    X, coef, ridge = make_table(rng)[:, :5], np.zeros((6, 3)), np.r_[np.linspace(1, 2, 5), 0]
    coef[-1] = [0, 0, -3]
    data = Partition(as_design_matrix(X), rng.integers(3, size=600), family=Multinomial(3))
    approximation = build_kronecker_hessian(
        data, coef, np.zeros((6, 1)), 100.0, np.float64, intercept, compute_statistics(data)
    )
    A, p, free = np.column_stack([X, np.ones(600)]), softmax(coef[-1]), slice(None if intercept else -1)
    blocks = [(each * (1 - each) * A.T @ A + np.diag(ridge))[free, free] for each in p]
    factor, gradient = approximation.factorize(ridge[:, None], intercept), rng.standard_normal((6, 3))
    expected = np.zeros((6, 3))
    expected[free] = np.linalg.solve(block_diag(*blocks), gradient[free].T.ravel()).reshape(3, -1).T
    np.testing.assert_allclose(factor.solve(gradient), expected, atol=1e-10)
    assert factor.compute_log_determinant() == pytest.approx(np.linalg.slogdet(block_diag(*blocks))[1])


def test_kronecker_hessian_adds_each_class_exact_rows():
    rng = np.random.default_rng(3)
    X, coef, ridge = rng.standard_normal((200, 8)), 3 * rng.standard_normal((9, 20)), np.r_[np.ones(8), 0]
    data = Partition(as_design_matrix(X), rng.integers(20, size=200), family=Multinomial(20))
    approximation = build_kronecker_hessian(
        data, coef, np.zeros((9, 1)), 100.0, np.float64, True, compute_statistics(data)
    )
    p = softmax(X @ coef[:-1] + coef[-1], axis=1)
    A, factor = np.column_stack([X, np.ones(200)]), approximation.factorize(ridge[:, None], True)
    inverses = np.array([factor.solve(np.tile(unit[:, None], 20)) for unit in np.eye(9)]).T
    assert factor.compute_log_determinant() == pytest.approx(-np.linalg.slogdet(inverses)[1].sum(), rel=1e-3)
    for inverse, curvature in zip(inverses, (p * (1 - p)).T):
        eigenvalues = np.linalg.eigvals(inverse @ (A.T * curvature @ A + np.diag(ridge))).real
        assert 0.4 < eigenvalues.min() < eigenvalues.max() < 2


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("class_count, ridge_scale", [(3, 30), (8, 1), (11, 0.03)])
def test_dual_ascent_reaches_optimum_by_itself(class_count, ridge_scale, intercept):
    rng = np.random.default_rng(4)
    X = sp.random_array((1500, 4000), density=0.02, rng=rng, format="csr")
    X = sp.vstack([X, X[:20]], format="csr")  # The duplicates have their own classes.
    y, weights = rng.integers(class_count, size=1520), rng.integers(4, size=1520) * 0.5
    ridge = ridge_scale * rng.uniform(0.5, 2, 4000)
    data = Partition(as_design_matrix(X), y, weights, family=Multinomial(class_count))
    objective = PenalizedLoss(data, Penalty(l2=ridge), intercept)
    assert adaptive_dual_ascent.applies_to(objective)
    *_, coef = adaptive_dual_ascent.generate_starts(objective, 1e-8)
    assert compute_relative_gap(X, y, weights, coef, ridge, intercept) < 1e-8
    assert intercept or not coef[-1].any()


@pytest.mark.parametrize("column_shift", [0, 1e7])
def test_single_precision_start_ends_at_float64_optimum(column_shift):
    rng = np.random.default_rng(5)
    y, ridge = np.minimum(rng.geometric(0.015, 4000) - 1, 127), np.ones(200)
    y[:128] = np.arange(128)
    X = (0.3 * rng.standard_normal((128, 200))[y] + rng.standard_normal((4000, 200))) / 14
    shifted = X + column_shift * (np.arange(200) == 0)
    data = Partition(as_design_matrix(shifted), y, family=Multinomial(128))
    assert single_precision.applies_to(PenalizedLoss(data, Penalty(l2=ridge), True))
    fit = solve(data, Penalty(l2=ridge))
    fit.coef[-1] += column_shift * fit.coef[0]
    assert fit.converged and fit.passes < 60
    assert compute_relative_gap(X, y, np.ones(4000), fit.coef, ridge, True) < 1.1e-8


@pytest.mark.parametrize("intercept", [True, False])
def test_dual_ascent_along_a_path_matches_separate_fits(intercept):
    rng = np.random.default_rng(3)
    X = sp.random_array((900, 5000), density=0.03, format="csr", rng=rng)
    y = (X @ rng.standard_normal((5000, 4))).argmax(axis=1)
    weights, scales = rng.integers(3, size=900) * 1.0, rng.uniform(0.5, 2, 5000)
    data = Partition(as_design_matrix(X), y, weights, family=Multinomial(4))
    for ridge in (3.0, 0.3, 0.03 * scales, 0.01 * scales, scales):
        objective = PenalizedLoss(data, Penalty(l2=ridge), intercept)
        assert adaptive_dual_ascent.applies_to(objective)
        expected = solve(replace(data), Penalty(l2=ridge), intercept=intercept).objective
        coef = next(adaptive_dual_ascent.generate_starts(objective, 1e-8))
        assert objective.evaluate_at(coef).value == pytest.approx(expected, rel=1e-7)
        rough = solve(data, Penalty(l2=ridge / 2), intercept=intercept, rough=True).coef
        exact = solve(replace(data), Penalty(l2=ridge / 2), intercept=intercept).coef
        assert np.linalg.norm(rough - exact) < 0.02 * np.linalg.norm(exact)


@pytest.mark.parametrize("order, dtype", [("C", np.float64), ("F", np.float32)])
@pytest.mark.parametrize("intercept", [True, False])
def test_dual_ascent_solves_separable_dense_rows(order, dtype, intercept):
    rng = np.random.default_rng(4)
    y, weights = rng.integers(2, size=900), rng.integers(3, size=900) * 1.0
    X = np.asarray(rng.standard_normal((900, 1203)) + 0.2 * y[:, None] + intercept, dtype, order)
    ridge = rng.uniform(0.5, 2, 1203)
    objective = PenalizedLoss(Partition(as_design_matrix(X), y, weights), Penalty(l2=ridge), intercept)
    assert adaptive_dual_ascent.applies_to(objective)
    coef = next(adaptive_dual_ascent.generate_starts(objective, 1e-16))[:, 0]
    residuals = weights * (1 / (1 + np.exp(-(X @ coef[:-1] + coef[-1]))) - y)
    np.testing.assert_allclose(X.T @ residuals, -ridge * coef[:-1], atol=1e-5)
    assert abs(residuals.sum() if intercept else coef[-1]) < 1e-5


def test_dual_ascent_gives_up_on_inseparable_dense_rows():
    rng = np.random.default_rng(5)
    data = Partition(as_design_matrix(rng.standard_normal((2900, 1000))), rng.integers(2, size=2900))
    objective = PenalizedLoss(data, Penalty(l2=1.0), True)
    assert adaptive_dual_ascent.applies_to(objective)
    assert not list(adaptive_dual_ascent.generate_starts(objective, 1e-8))

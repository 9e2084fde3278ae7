"""Firth's estimate, profile limits and likelihood-ratio tests, against a general-purpose optimiser."""

import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from scipy.stats import chi2

from ogive.backends import as_design_matrix, build_design_matrix
from ogive.data import Partition
from ogive.errors import InputError
from ogive.families import get_family
from ogive.inference import InferenceOptions, compute_estimate, run_inference, run_nested_model_test
from ogive.inference.basis import Standardization
from ogive.inference.firth import FirthLikelihood
from ogive.inference.logit_batch import BatchedLogit

FIRTH = InferenceOptions(method="firth")


def compute_objective(X, y, coef, firth):
    Z = np.column_stack([X, np.ones(len(y))])
    scores = Z @ coef
    value = log_softmax(np.column_stack([np.zeros(len(y)), scores]), axis=1)[np.arange(len(y)), y.astype(int)]
    return value.sum() + (
        np.linalg.slogdet(Z.T @ (Z * expit(scores) * expit(-scores)))[1] / 2 if firth else 0
    )


def compute_constrained_deviance(X, y, result, entries, value):
    """Return twice the fall in the objective when these coefficients are fixed at `value`."""
    firth, free = result.method == "firth", ~np.isin(np.arange(result.coef.size), entries)

    def compute_loss(rest):
        coef = np.full(result.coef.size, value, float)
        coef[free] = rest
        return -compute_objective(X, y, coef.reshape(result.coef.shape), firth)

    # Firth's objective can have several modes. Under separation the highest lies near a multiple of the fit.
    multiples = [0, 1, np.clip(value / result.coef.flat[entries[0]], -10, 10)] if firth else [1]
    best = min(
        minimize(compute_loss, result.coef.ravel()[free] * multiple, tol=1e-7).fun for multiple in multiples
    )
    return 2 * (compute_objective(X, y, result.coef, firth) + best)


def test_firth_adds_half_to_each_cell_of_saturated_table():
    counts = np.array([7.0, 0, 5, 12])
    result = run_inference(
        Partition(as_design_matrix([[1.0], [1], [0], [0]]), np.array([1, 0, 1, 0]), counts), FIRTH
    )
    assert_allclose(result.coef[:, 0], np.log([7.5 * 12.5 / (0.5 * 5.5), 5.5 / 12.5]), rtol=1e-9)


@pytest.mark.parametrize("kind", ["ml", "three classes", "firth", "quasi", "complete"])
def test_profile_limits_attain_critical_deviance(simulate_data, kind):
    X, y = simulate_data(1, n=50, p=3, classes=3 if kind == "three classes" else 2)
    if kind == "quasi":
        y[X[:, -1] == 1] = 1
    if kind == "complete":
        y = 1.0 * (X[:, 0] + X[:, 1] > 0)
    rows = Partition(as_design_matrix(X), y, family=get_family(int(y.max()) + 1))
    result = run_inference(
        rows,
        InferenceOptions(
            method="ml" if kind in ("ml", "three classes") else "firth", intervals="profile", level=0.9
        ),
    )
    assert (result.low < result.coef).all() and (result.coef < result.high).all()
    for entry in range(result.coef.size):
        for limit in result.low, result.high:
            deviance = compute_constrained_deviance(X, y, result, [entry], limit.flat[entry])
            assert deviance == pytest.approx(chi2.ppf(0.9, 1), abs=1e-5)
        if result.method == "firth":
            assert chi2.isf(result.p.flat[entry], 1) == pytest.approx(
                compute_constrained_deviance(X, y, result, [entry], 0), abs=1e-5
            )


@pytest.mark.parametrize(("n", "p"), [(12, 8), (60, 2), (3000, 5)])
def test_firth_solves_its_score_equations_under_complete_separation(n, p):
    X = np.random.default_rng(n).standard_normal((n, p))
    y, Z = X.sum(axis=1) > 0, np.column_stack([X, np.ones(n)])
    result = run_inference(Partition(as_design_matrix(X), y), FIRTH)
    probability = expit(Z @ result.coef[:, 0])
    leverage = (np.linalg.qr(Z * np.sqrt(probability * (1 - probability))[:, None]).Q ** 2).sum(axis=1)
    assert_allclose(Z.T @ (y - probability + leverage * (0.5 - probability)) @ result.root, 0, atol=1e-8)
    assert np.isfinite([result.low, result.high, result.p]).all()


@pytest.mark.parametrize(("row_count", "level_count"), [(5000, 15), (120, 30)])
def test_profile_p_values_match_nested_tests_on_rare_levels(row_count, level_count):
    rng = np.random.default_rng(2)
    codes = np.arange(row_count, dtype=np.int32)[:, None] % level_count - 1
    X = build_design_matrix(rng.standard_normal((row_count, 1)), None, codes, [level_count - 1])
    rows = Partition(X, rng.random(row_count) < 40 / row_count)
    result, estimate = run_inference(rows, FIRTH), compute_estimate(rows, FIRTH)
    for column in 0, 1, 7:
        test = run_nested_model_test(estimate, [j for j in range(level_count) if j != column])
        assert result.p[column, 0] == pytest.approx(test.p, abs=1e-6)
    for storage in np.asarray, sp.csr_array:
        other = run_inference(Partition(as_design_matrix(storage(X.to_dense())), rows.y), FIRTH)
        assert_allclose([other.low, other.high, other.p], [result.low, result.high, result.p], atol=1e-6)


def test_large_model_profiles_only_separating_terms(simulate_data, split_partitions):
    X, y = simulate_data(3, n=3000, p=110)
    X[:, -1] = np.arange(3000) % 100 == 1
    y[X[:, -1] == 1] = 0
    rows = Partition(as_design_matrix(X), y, np.arange(3000) % 3, np.linspace(-1, 1, 3000))
    result = run_inference(split_partitions(rows.select_rows(np.tile(np.arange(3000), 2))))
    assert np.flatnonzero(result.profiled).tolist() == [109]
    assert "Wald's, except for x109" in result.notes[0]
    doubled = Partition(rows.X, y, 2 * rows.weights, rows.offset)
    assert result.p[109, 0] == pytest.approx(
        run_nested_model_test(compute_estimate(doubled, FIRTH), range(109)).p
    )


def test_firth_rejects_more_than_two_classes(simulate_data):
    X, y = simulate_data(4, classes=3)
    with pytest.raises(InputError, match="two classes"):
        run_inference(
            Partition(as_design_matrix(X), y, family=get_family(3)), InferenceOptions(method="firth")
        )


@pytest.mark.parametrize(("classes", "method"), [(2, "ml"), (3, "ml"), (2, "firth")])
@pytest.mark.parametrize("kept", [[], [1, 3]])
def test_likelihood_ratio(simulate_data, classes, method, kept):
    X, y = simulate_data(5, n=120, classes=classes)
    rows, options = (
        Partition(as_design_matrix(X), y, family=get_family(classes)),
        InferenceOptions(method=method),
    )
    test = run_nested_model_test(compute_estimate(rows, options), kept)
    constrained = np.arange(4 * (classes - 1)).reshape(4, -1)[[j for j in range(4) if j not in kept]]
    assert test.df == constrained.size
    assert test.statistic == pytest.approx(
        compute_constrained_deviance(X, y, run_inference(rows, options), constrained.ravel(), 0), abs=1e-6
    )
    assert test.p == pytest.approx(chi2.sf(test.statistic, constrained.size))


def test_aliased_column_has_no_degrees_of_freedom(simulate_data):
    X, y = simulate_data(6)
    fit = compute_estimate(
        Partition(as_design_matrix(np.column_stack([X, 2 * X[:, 0]])), y), InferenceOptions()
    )
    assert run_nested_model_test(fit, [1, 2, 3, 4]).df == 0
    assert run_nested_model_test(fit, [2, 3, 4]).statistic == pytest.approx(
        run_nested_model_test(fit, [0, 2, 3]).statistic
    )


def test_sandwich_errors_give_a_wald_test(simulate_data):
    X, y = simulate_data(7)
    peer = sm.Logit(y, sm.add_constant(X, prepend=False)).fit(disp=0, cov_type="HC0")
    test = run_nested_model_test(
        compute_estimate(Partition(as_design_matrix(X), y), InferenceOptions(se="hc0")), [0, 2]
    )
    assert test.statistic == pytest.approx(peer.wald_test(np.eye(5)[[1, 3]], scalar=True).statistic)


def test_higher_mode_found_by_profile_becomes_estimate():
    gains = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = np.round(rng.standard_cauchy((30, 5)), 1)
        rows = Partition(as_design_matrix(X), y := 1.0 * (rng.logistic(size=30) < X[:, 0] - X[:, 1]))
        wald, profiled = (
            run_inference(rows, InferenceOptions(method="firth", intervals=kind))
            for kind in ("wald", "profile")
        )
        gains.append(compute_objective(X, y, profiled.coef, True) - compute_objective(X, y, wald.coef, True))
        assert (profiled.p < 1).all()
    assert min(gains) > -1e-9 and max(gains) > 1e-3


def build_categorical_rows(seed, dense_count, level_counts, row_count=150):
    """Rows with weights, offsets, duplicates, float32 values, and a sparse entry that is stored twice."""
    rng = np.random.default_rng(seed)
    dense = rng.integers(0, 3, (row_count, dense_count)).astype(np.float32)
    sparse = None
    if level_counts:
        codes = np.column_stack([rng.permutation(row_count) % (count + 1) - 1 for count in level_counts])
        one_hot = build_design_matrix(None, None, codes.astype(np.int32), level_counts).to_blocks()[1]
        entries = one_hot.data.repeat(2) * np.tile([0.5, 1.5], one_hot.nnz), one_hot.indices.repeat(2)
        sparse = sp.csr_array((*entries, 2 * one_hot.indptr), one_hot.shape)
    y, weights, offset = rng.random(row_count) < 0.4, *rng.integers(1, 3, (2, row_count))
    return Partition(build_design_matrix(dense if dense_count else None, sparse), y, weights, offset - 1.5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("method", ["firth", "ml"])
@pytest.mark.parametrize(("dense_count", "level_counts"), [(3, []), (0, [4]), (2, [5, 3]), (5, [3, 6, 2])])
def test_batched_and_single_evaluations_agree(
    monkeypatch, split_partitions, dense_count, level_counts, method, intercept
):
    rows, results = build_categorical_rows(0, dense_count, level_counts), []
    options = InferenceOptions(method=method, intervals="profile", intercept=intercept)
    for is_batched in True, False:
        monkeypatch.setattr(BatchedLogit, "is_cost_effective", lambda *_, value=is_batched: value)
        result = run_inference(split_partitions(rows) if is_batched else rows, options)
        results.append([result.coef, result.se, result.low, result.high, result.p])
    assert_allclose(*results, atol=1e-6)


@pytest.mark.parametrize(("dense_count", "level_counts"), [(2, []), (0, [4]), (1, [5, 3]), (2, [20, 12, 15])])
def test_batched_objective_matches_its_definition(dense_count, level_counts):
    rows = build_categorical_rows(1, dense_count, level_counts)
    Z = np.column_stack([rows.X.to_dense(), np.ones(len(rows.y))])
    size = Z.shape[1]
    likelihood = FirthLikelihood(rows, Standardization(np.zeros(size - 1), np.ones(size)), rows.family)
    thetas = np.random.default_rng(2).normal(0, 0.3, (11, size))
    models = likelihood.batched.compute_quadratic_models(thetas)
    for index, theta in enumerate(thetas):
        probability = expit(Z @ theta + rows.offset)
        variance = rows.weights * probability * (1 - probability)
        information = Z.T @ (Z * variance[:, None])
        leverage = variance * np.vecdot(Z @ np.linalg.inv(information), Z)
        loss = -rows.weights @ np.log(np.where(rows.y, probability, 1 - probability))
        gradient = Z.T @ (rows.weights * (probability - rows.y) + leverage * (probability - 0.5))
        assert models.values[index] == pytest.approx(loss - np.linalg.slogdet(information)[1] / 2, rel=1e-12)
        assert_allclose(models.gradients[index], gradient, atol=1e-10)
        hessian = likelihood.batched.evaluate_at(theta).hessian
        assert_allclose(hessian @ models.solve(thetas)[index], theta, atol=0.02)


def test_flat_directions_need_no_refits(monkeypatch):
    rng = np.random.default_rng(1)
    x, codes = rng.standard_normal((400, 5)), rng.integers(-1, 99, (400, 1), np.int32)
    y = rng.logistic(size=400) < 2 * x[:, :2].sum(axis=1) + 1.5 * rng.standard_normal(100)[codes[:, 0]] - 1.5
    rows = Partition(build_design_matrix(x, None, codes, [99]), y)
    with monkeypatch.context() as patch:
        patch.setattr("ogive.inference.profile._solve_by_refitting", None)
        result = run_inference(rows, FIRTH)
    estimate = compute_estimate(rows, FIRTH)
    for column in 0, 5, 50:
        test = run_nested_model_test(estimate, [j for j in range(104) if j != column])
        assert result.p[column, 0] == pytest.approx(test.p, abs=1e-6)

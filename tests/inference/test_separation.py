import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog
from scipy.special import expit

from ogive.backends import as_design_matrix, build_design_matrix
from ogive.data import Partition
from ogive.families import get_family
from ogive.inference import InferenceOptions, SeparatedDataError, diagnose_separation, run_inference
from ogive.optimize import solve


def make_partition(X, y, weights=None):
    return Partition(as_design_matrix(X), y, weights, family=get_family(max(2, int(np.max(y)) + 1)))


def find_separation(data, **options):
    try:
        run_inference(data, InferenceOptions(method="ml", **options))
    except SeparatedDataError as error:
        return error.separation
    return None


def find_separable_pairs(X, y):
    """Which pairs of row and other class some direction separates, by one plain linear program."""
    classes, Z = np.eye(int(y.max()) + 1), np.column_stack([X, np.ones(len(y))])
    A = np.array([np.kron(z, classes[k] - other) for z, k in zip(Z, y) for other in np.delete(classes, k, 0)])
    cost = np.append(np.zeros(A.shape[1]), -np.ones(len(A)))
    bounds = [(None, None)] * A.shape[1] + [(0, 1)] * len(A)
    solution = linprog(cost, np.hstack([-A, np.eye(len(A))]), np.zeros(len(A)), bounds=bounds)
    return solution.x[A.shape[1] :].reshape(len(y), -1) > 0.5


@pytest.mark.parametrize("seed", range(60))
def test_diagnosis_matches_full_linear_program(seed, split_partitions):
    rng = np.random.default_rng(seed)
    classes, p = 2 + seed % 3 // 2, rng.integers(1, 5)
    X = rng.integers(-1, 3, (rng.integers(8, 30), p)) * (rng.random(p) < 0.9) ** 2
    X[:, 0] = rng.random(len(X)) < 0.2
    y = (X @ rng.standard_normal((p, classes)) + rng.gumbel(size=(len(X), classes))).argmax(axis=1)
    y[:classes] = range(classes)
    expected = find_separable_pairs(X, y)
    rows = make_partition(
        [np.asarray, sp.csr_array][seed % 2]((X + 100 * (seed % 5 == 0)) * 10.0 ** rng.integers(-6, 6, p)), y
    )
    for result in find_separation(split_partitions(rows)), diagnose_separation(rows, solve(rows).coef):
        assert (result is not None) == expected.any()
        if result:
            assert (result.is_complete, result.row_count) == (expected.all(), expected.any(axis=1).sum())
            assert (find_separable_pairs(X[:, result.columns], y) == expected).all()
            for column in result.joint_columns:
                assert (
                    find_separable_pairs(X[:, [j for j in result.columns if j != column]], y) != expected
                ).any()


@pytest.mark.parametrize("p", [6, 200])
def test_two_columns_among_many_separate_together(p):
    X = np.random.default_rng(0).standard_normal((3000, p))
    result = find_separation(make_partition(X, X[:, 1] - 2 * X[:, 4] > 0.3))
    assert result.describe() == "the classes are completely separated by x1 and x4 together"


def test_baseline_level_without_events_names_other_levels(simulate_data):
    X, y = simulate_data(1)
    level = np.arange(len(y)) % 4
    y[level == 0] = 0
    result = find_separation(
        make_partition(build_design_matrix(X, None, level[:, None].astype(np.int32) - 1, [3]), y)
    )
    assert (result.is_complete, result.joint_columns, result.row_count) == (False, (4, 5, 6), 75)


def test_level_that_lacks_one_of_three_classes(simulate_data):
    X, y = simulate_data(2, classes=3)
    y[(X[:, -1] == 1) & (y == 1)] = 2
    with pytest.raises(SeparatedDataError, match="by flag; use a penalty") as caught:
        run_inference(make_partition(X, y), InferenceOptions(names=["a", "b", "c", "flag"]))
    assert pickle.loads(pickle.dumps(caught.value)).separation.single_columns == (3,)


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-9])
def test_small_overlap_is_not_separation(overlap):
    x = np.append(np.linspace(-1, 1, 200), [overlap, -overlap])
    rows = make_partition(x[:, None], np.append(x[:-2] > 0, [0, 1]))
    result = run_inference(rows)
    assert result.method == "ml"
    assert diagnose_separation(rows, solve(rows).coef) is None
    residual = rows.y - rows.compute_probabilities(result.coef)[:, 1]
    assert abs(residual @ x) < 1e-6 * overlap


def test_tie_on_the_boundary_is_quasi_complete():
    x = np.append(np.linspace(-1, 1, 200), [0, 0]) + 0.1
    result = find_separation(make_partition(x[:, None], np.append(x[:-2] > 0.1, [0, 1])))
    assert (result.is_complete, result.single_columns, result.row_count) == (False, (0,), 200)


def test_rows_without_weight_do_not_overlap():
    X, y = np.arange(6.0)[:, None], np.array([1, 0, 0, 1, 1, 1])
    assert find_separation(make_partition(X, y, np.array([0, 1, 1, 1, 1, 1]))).is_complete
    assert find_separation(make_partition(X, y, np.array([1e-6, 1, 1, 1, 1, 1]))) is None


def test_row_with_both_outcomes_overlaps():
    X, trials = np.arange(4.0)[:, None], np.full(4, 10)
    assert not find_separation(make_partition(X, np.array([0, 0.5, 1, 1]), trials)).is_complete
    assert find_separation(make_partition(X, np.array([0, 0.5, 0.9, 1]), trials)) is None


def test_outlier_is_not_separation(simulate_data):
    X, y = simulate_data(3)
    expected = run_inference(make_partition(X[1:], y[1:]))
    X[0, 0] = 1e9 * np.sign(expected.coef[0, 0]) * (2 * y[0] - 1)
    np.testing.assert_allclose(run_inference(make_partition(X, y)).se, expected.se, rtol=1e-6)


def test_without_an_intercept_the_boundary_passes_through_zero():
    rows = make_partition(np.arange(1.0, 7)[:, None], np.arange(6) > 2)
    assert find_separation(rows, intercept=False) is None
    assert find_separation(rows).is_complete


def test_one_separated_row_among_many(simulate_data):
    X, y = simulate_data(4, n=40_000)
    X[:, 1] = X[:, 0] + (np.arange(len(y)) == 17)
    rows = make_partition(X, y)
    for result in find_separation(rows), diagnose_separation(rows, solve(rows).coef):
        assert (result.joint_columns, result.row_count) == ((0, 1), 1)


@pytest.mark.parametrize("classes", [2, 3])
def test_ordinary_data_needs_no_linear_program(simulate_data, monkeypatch, classes):
    monkeypatch.setattr("scipy.optimize.linprog", None)
    rows = make_partition(*simulate_data(5, n=20_000, classes=classes))
    assert find_separation(rows) is None
    assert diagnose_separation(rows, solve(rows).coef) is None


def test_more_columns_than_rows():
    rows = make_partition(np.random.default_rng(6).standard_normal((30, 3000)), np.arange(30) % 2)
    assert diagnose_separation(rows, solve(rows).coef).is_complete


@pytest.mark.parametrize("noise", [0, 0.5])
def test_leaking_column_is_named_without_incidental_columns(simulate_data, noise):
    X, y = simulate_data(7)
    X[:, 1] = y + noise * np.sin(X[:, 1]) ** 2
    X[:, 3] *= y
    result = run_inference(make_partition(X, y))
    assert result.separation.describe() == "the classes are completely separated by x1"
    assert result.method == "firth" and result.low[1] > 0


@pytest.mark.parametrize("events", [0, 1])
def test_rare_level_is_tested_on_all_its_rows(simulate_data, split_partitions, events):
    X, y = simulate_data(8, n=20_000)
    X[:, -1], y[[1, 5, 15_001]] = np.isin(np.arange(len(y)), [1, 5, 15_001]), [0, 0, events]
    rows = make_partition(X, y)
    result = diagnose_separation(split_partitions(rows), solve(rows).coef)
    assert result is None if events else result.single_columns == (3,)


@pytest.mark.parametrize("seed", range(3))
def test_firth_converges_on_large_completely_separated_data(seed):
    X = np.random.default_rng(seed).normal(size=(100_000, 10))
    y = X[:, 0] > 0
    result = run_inference(
        Partition(as_design_matrix(X), y), InferenceOptions(method="firth", intervals="wald")
    )
    design, coef = np.c_[X, np.ones(len(X))], result.coef[:, 0]
    probability = expit(design @ coef)
    basis, triangle = np.linalg.qr(design * np.sqrt(probability * expit(-design @ coef))[:, None])
    score = design.T @ (y - probability + (basis**2).sum(axis=1) * (0.5 - probability))
    assert np.linalg.norm(np.linalg.solve(triangle.T, score)) < 1e-5

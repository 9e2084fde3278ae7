"""The array API backend against the CPU backend, on a device that refuses implicit copies to the host.

tests/peers/test_array_api_libraries.py runs the same tests on PyTorch and CuPy.
"""

import contextlib
import tracemalloc
import unittest

import array_api_strict
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer, matthews_corrcoef
from sklearn.utils.estimator_checks import estimator_checks_generator

from ogive import LogisticRegression, LogisticRegressionCV, logistic_path
from ogive.backends import as_design_matrix
from ogive.backends.array_api import DeviceLoss, DeviceMatrix, copy_to_host, get_device, matrix
from ogive.data import DevicePartition, Partition
from ogive.errors import FitError, InputError, OgiveWarning
from ogive.estimators.inputs import devices
from ogive.families import get_family
from ogive.optimize import Penalty, compute_hessian, compute_loss_gradient, solve
from ogive.optimize.device import descent, selection
from ogive.optimize.loss import multiply_row_hessians


@pytest.fixture
def device():
    return get_device(array_api_strict.empty(0, device=array_api_strict.Device("device1")))


@pytest.fixture(autouse=True)
def enable_dispatch(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    with sklearn.config_context(array_api_dispatch=True):
        yield


def generate_data(class_count, row_count=400, column_count=8):
    options = {"n_informative": 5, "n_redundant": 0, "n_clusters_per_class": 1, "flip_y": 0.2}
    X, y = make_classification(row_count, column_count, n_classes=class_count, random_state=0, **options)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0, 2, row_count) * (rng.random(row_count) < 0.9)
    return X, y, weights, rng.normal(size=row_count if class_count == 2 else (row_count, class_count))


def build_partitions(device, X, y, weights=None, offset=None):
    host = Partition(as_design_matrix(X), y, weights, offset, get_family(y.max() + 1))
    return host, DevicePartition.upload(host, device)


def assert_same_optimum(host, on_device, penalty, **options):
    expected, solution = solve(host, penalty, precise=True, **options), solve(on_device, penalty, **options)
    assert solution.converged and solution.relative_gap <= 1e-8
    assert solution.loss == pytest.approx(compute_loss_gradient(host, solution.coef)[0], rel=1e-10)
    assert solution.objective == pytest.approx(expected.objective, rel=1e-8)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("order", ["C", "F"])
def test_row_sums_match_the_cpu_backend(device, class_count, order):
    X, y, weights, offset = generate_data(class_count)
    X = np.asarray(X, np.float32, order)
    host = build_partitions(device, X, y, weights, offset)[0]
    values = device.upload(X) if order == "C" else device.upload(X.T).T
    loss = DevicePartition(DeviceMatrix(values, 40_000), y, weights, offset, host.family).loss
    coef, step = np.random.default_rng(1).normal(size=(2, *host.family.get_coefficient_shape(8)))
    center, entries = X.mean(axis=0, dtype=float), np.arange(1, coef.size, 2)

    expected, actual = compute_loss_gradient(host, coef), loss.compute_loss_gradient(device.upload(coef))
    assert actual[0] == pytest.approx(expected[0], rel=1e-13)
    assert_allclose(copy_to_host(actual[1]), expected[1], atol=1e-11)
    hessian = loss.compute_hessian(device.upload(coef), device.upload(center), entries)
    assert_allclose(copy_to_host(hessian), compute_hessian(host, coef, center, entries), atol=1e-10)
    change, max_decrease = multiply_row_hessians(host, coef, host.X.matvec(step))
    product, actual_decrease = loss.multiply_hessian(device.upload(coef), device.upload(step))
    assert_allclose(copy_to_host(product), host.X.rmatvec(change), atol=1e-10)
    assert actual_decrease == pytest.approx(max_decrease, rel=1e-12)


def test_design_matrix_methods_match_the_cpu_backend(device):
    X, _, weights, _ = generate_data(2, 60)
    rng, rows = np.random.default_rng(1), np.array([3, 7, 8, 40])
    center, scale, form = rng.normal(size=8), rng.random(8), rng.normal(size=(9, 9))
    calls = [
        lambda X: X.matvec(form[:, :2], weights),
        lambda X: X.rmatvec(weights[:, None]),
        lambda X: X.compute_moments(weights),
        lambda X: X.compute_gram(weights - 1, center),
        lambda X: X.compute_block_gram(rows, weights[rows], center)[0],
        lambda X: X.compute_row_gram(rows, scale, True)[0],
        lambda X: X.compute_quadratic_forms(form, center),
        lambda X: X.compute_squared_row_norms(center, scale),
        lambda X: X.gather_dense_rows(rows, weights[rows], center),
        lambda X: X.select_rows(weights > 1).append_rows([X]).select_columns([1, 5]).to_blocks()[0],
    ]
    for call in calls:
        assert_allclose(call(DeviceMatrix(device.upload(X), 8000)), call(as_design_matrix(X)), atol=1e-11)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("max_dense_order", [2000, 0], ids=["dense", "many coefficients"])
@pytest.mark.parametrize(
    ("penalty", "intercept"),
    [
        (Penalty(l2=1.0), True),
        (Penalty(l2=1.0), False),
        (Penalty(), True),
        (Penalty(l1=5.0), True),
        (Penalty(l1=2.0, l2=2.0, lower=-0.1), True),
    ],
    ids=["ridge", "no intercept", "none", "lasso", "bounded elastic net"],
)
def test_fit_reaches_the_cpu_optimum(device, monkeypatch, class_count, max_dense_order, penalty, intercept):
    monkeypatch.setattr(selection, "MAX_DENSE_ORDER", max_dense_order)
    assert_same_optimum(*build_partitions(device, *generate_data(class_count)), penalty, intercept=intercept)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("max_dense_order", [2000, 0], ids=["dense", "many coefficients"])
@pytest.mark.parametrize("defect", ["extreme cell", "timestamp", "duplicate", "zeros", "huge units"])
def test_fit_reaches_the_optimum_of_defective_columns(
    device, monkeypatch, class_count, max_dense_order, defect
):
    monkeypatch.setattr(selection, "MAX_DENSE_ORDER", max_dense_order)
    X, y, _, _ = generate_data(class_count)
    X[:, 0] = {
        "extreme cell": np.append(999_999_999, X[1:, 0]),
        "timestamp": 1.7e9 + 1e3 * X[:, 0],
        "duplicate": X[:, 1],
        "zeros": 0,
        "huge units": 1e40 * X[:, 0],
    }[defect]
    assert_same_optimum(*build_partitions(device, X, y), Penalty(l2=1.0))


def test_lasso_that_outgrows_a_dense_hessian_reaches_the_optimum(device, monkeypatch):
    monkeypatch.setattr(selection, "MAX_DENSE_ORDER", 5)
    assert_same_optimum(*build_partitions(device, *generate_data(4)), Penalty(l1=5.0))


@pytest.mark.parametrize("class_count", [2, 5])
def test_tall_fit_from_samples_reaches_the_optimum(device, monkeypatch, class_count):
    monkeypatch.setattr(descent, "MIN_SAMPLED_ENTRIES", 0)
    monkeypatch.setattr(selection, "HESSIAN_OVERHEAD", 0)
    X, y, _, _ = generate_data(class_count, 30_000)
    assert_same_optimum(*build_partitions(device, X.astype(np.float32), y), Penalty(l2=1.0))


@pytest.mark.parametrize("column_count", [50, 400], ids=["Kronecker", "diagonal"])
def test_many_classes_reach_the_optimum_in_blocks(device, monkeypatch, column_count):
    monkeypatch.setattr(matrix, "MIN_WORKSPACE_BYTES", 1 << 20)
    rng, row_count, class_count = np.random.default_rng(0), 250_000 // column_count, 5000 // column_count
    y = np.arange(row_count) % class_count
    X = 0.1 * (
        rng.normal(size=(row_count, column_count)) + 0.2 * rng.normal(size=(class_count, column_count))[y]
    )
    assert_same_optimum(*build_partitions(device, X.astype(np.float32), y), Penalty(l2=1.0))


@pytest.mark.parametrize("class_count", [2, 3])
def test_results_stay_on_the_device(device, class_count):
    X, y, weights, offset = arguments = generate_data(class_count)
    options = {"class_weight": "balanced", "threshold": 0.3 if class_count == 2 else 0.5}
    expected = LogisticRegression(**options).fit(X, 3 * y - 1, weights, offset)
    X_device, y_device, weights_device, offset_device = map(device.upload, arguments)
    model = LogisticRegression(**options).fit(X_device, 3 * y_device - 1, weights_device, offset_device)
    assert get_device(model.coef_) == get_device(model.classes_) == device
    assert_allclose(copy_to_host(model.coef_), expected.coef_, atol=1e-7)
    for method in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        result = getattr(model, method)(X_device, offset_device)
        assert get_device(result) == device
        assert_allclose(copy_to_host(result), getattr(expected, method)(X, offset), atol=1e-6)
    assert model.score(X_device, 3 * y_device - 1, weights_device) == expected.score(X, 3 * y - 1, weights)
    with sklearn.config_context(array_api_dispatch=False):
        assert_array_equal(model.predict(X), expected.predict(X))
    model.set_params(warm_start=True).fit(X_device, 3 * y_device - 1, weights_device, offset_device)
    assert int(model.n_iter_[0]) <= 2


@pytest.mark.parametrize(
    ("class_count", "options"),
    [
        (2, {"l1_ratios": [0.0, 0.5]}),
        (3, {"class_weight": "balanced"}),
        (2, {"scoring": "roc_auc"}),
        (2, {"scoring": make_scorer(matthews_corrcoef)}),
        (2, {"cv": "loo"}),
        (3, {"cv": "loo"}),
    ],
)
def test_cross_validation_matches_the_cpu_backend(device, class_count, options):
    X, y, weights, _ = generate_data(class_count, 150)
    options = {"Cs": [0.01, 1.0], "cv": 2} | options
    expected = LogisticRegressionCV(**options).fit(X, y, weights)
    model = LogisticRegressionCV(**options).fit(*map(device.upload, (X, y, weights)))
    assert_allclose(copy_to_host(model.scores_), expected.scores_, atol=1e-6)
    assert_allclose(copy_to_host(model.coef_), expected.coef_, atol=1e-6)
    assert model.score(device.upload(X), device.upload(y)) == pytest.approx(expected.score(X, y), abs=1e-6)


def test_path_matches_the_cpu_backend(device):
    X, y, _, _ = generate_data(2)
    for actual, expected in zip(logistic_path(device.upload(X), device.upload(y), 5), logistic_path(X, y, 5)):
        assert get_device(actual) == device
        assert_allclose(copy_to_host(actual), expected, atol=1e-6)


def test_device_parameter_moves_numpy_input(device, monkeypatch):
    monkeypatch.setattr(devices, "resolve_device", lambda name, X: device)
    X, y, _, _ = generate_data(2)
    expected, labels = LogisticRegression().fit(X, y), np.array(["no", "yes"])[y]
    passes, compute = [], DeviceLoss.compute_loss_gradient
    monkeypatch.setattr(DeviceLoss, "compute_loss_gradient", lambda *args: passes.append(1) or compute(*args))
    model = LogisticRegression(device="cuda").fit(X, labels)
    assert passes and isinstance(model.coef_, np.ndarray)
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    passes.clear()
    assert_allclose(
        copy_to_host(LogisticRegression(device="cpu").fit(device.upload(X), y).coef_), expected.coef_
    )
    assert not passes


def test_separation_and_summary_work_from_a_device(device):
    X, y, _, _ = generate_data(2, 100)
    X_device, y_device = device.upload(X), device.upload(y)
    summary = LogisticRegression(C=np.inf).fit(X_device, y_device).summary(X_device, y_device)
    assert str(summary) == str(LogisticRegression(C=np.inf).fit(X, y).summary(X, y))
    with pytest.warns(OgiveWarning, match="No finite estimate"):
        LogisticRegression(C=np.inf).fit(X_device, X_device[:, 0] > 0)


@pytest.mark.parametrize("max_dense_order", [2000, 0], ids=["dense", "many coefficients"])
def test_bad_input_is_named(device, monkeypatch, max_dense_order):
    monkeypatch.setattr(selection, "MAX_DENSE_ORDER", max_dense_order)
    X, y, weights, _ = generate_data(2)
    cases = {
        "NaN, first in row 7": (np.where(np.arange(400)[:, None] == 7, np.nan, X), y),
        "only one class": (X, 0 * y),
        "continuous": (X, y / 2),
        "inconsistent numbers": (X, y[1:]),
        "Negative values in sample_weight": (X, y, -weights),
        "weight is zero": (X, y, 0 * weights),
        "offset contains NaN": (X, y, weights, np.nan * weights),
        "two dimensions": (X[:, 0], y),
    }
    for message, arguments in cases.items():
        with pytest.raises(InputError, match=message):
            LogisticRegression().fit(*map(device.upload, arguments))


def test_out_of_memory_gives_the_size_needed(device, monkeypatch):
    def fail_allocation(*arguments):
        raise type("OutOfMemoryError", (MemoryError,), {})

    monkeypatch.setattr(DeviceLoss, "compute_loss_gradient", fail_allocation)
    with pytest.raises(FitError, match=r"out of memory.* about 0\.13 GiB"):
        LogisticRegression().fit(*map(device.upload, generate_data(2)[:2]))


class TestWithoutLibrary:
    """These do not depend on the array library."""

    def test_extra_memory_is_under_a_quarter_of_the_data(self, device, monkeypatch):
        monkeypatch.setattr(matrix, "MIN_WORKSPACE_BYTES", 0)
        monkeypatch.setattr(selection, "MAX_DENSE_ORDER", 0)
        rng = np.random.default_rng(0)
        X, y = rng.standard_normal((40_000, 100), np.float32), rng.integers(30, size=40_000)
        data = build_partitions(device, X, y)[1]
        tracemalloc.start()  # It sees this device's memory, which NumPy allocates.
        try:
            solve(data, Penalty(l2=1e4))
            assert tracemalloc.get_traced_memory()[1] < X.nbytes / 4
        finally:
            tracemalloc.stop()

    @pytest.mark.parametrize(
        ("name", "convert", "message"),
        [
            ("cuda:99", np.asarray, "needs a CUDA GPU"),
            ("gpu", np.asarray, "must be"),
            ("cuda", sp.csr_array, "Sparse"),
        ],
    )
    def test_unusable_device_is_refused(self, name, convert, message):
        X, y, _, _ = generate_data(2)
        with pytest.raises(InputError, match=message):
            LogisticRegression(device=name).fit(convert(X), y)

    @pytest.mark.parametrize("estimator", [LogisticRegression(), LogisticRegressionCV(Cs=2, cv=2)])
    def test_scikit_learn_checks_pass(self, estimator):
        run_array_api_checks(estimator, "array_api_strict")


def run_array_api_checks(estimator, library, has_gpu=False):
    """Run scikit-learn's array API checks that name `library`, except those whose device is absent."""
    passed_count = 0
    for instance, check in estimator_checks_generator(estimator):
        description = f"{check.func} {check.keywords}"
        if (
            "check_array_api" in description
            and library in description
            and (has_gpu or "cuda" not in description)
        ):
            with contextlib.suppress(unittest.SkipTest, pytest.skip.Exception):
                check(instance)
                passed_count += 1
    assert passed_count >= 3

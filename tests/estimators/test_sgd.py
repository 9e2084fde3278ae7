import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import log_loss

from ogive import LogisticRegression, LogisticRegressionSGD
from ogive.errors import FitError, InputError

rng = np.random.default_rng(0)
X = rng.standard_normal((101, 4)) * (rng.random((101, 4)) < 0.7)
y = (rng.random(101) < expit(X @ [2, -1, 0.5, 0])).astype(int)
y3 = np.argmax(X[:, :3] + rng.gumbel(size=(101, 3)), axis=1)
UNREGULARIZED = {"C": np.inf, "standardize": False}


def compute_objective(model, X, y):
    return model.C * log_loss(y, model.predict_proba(X), normalize=False) + (model.coef_**2).sum() / 2


def test_full_batch_matches_textbook_loop():
    W, b, costs, m = np.zeros((4, 1)), 0.0, [], len(y)
    for _ in range(50):
        A = expit(W.T @ X.T + b)
        costs.append(-np.mean(y * np.log(A) + (1 - y) * np.log(1 - A)))
        dZ = A - y
        W, b = W - 0.3 * X.T @ dZ.T / m, b - 0.3 * dZ.mean()
    model = LogisticRegressionSGD(0.3, 50, None, **UNREGULARIZED).fit(X, y)
    assert_allclose(model.coef_, W.T, rtol=1e-12)
    assert_allclose(model.intercept_, b, rtol=1e-12)
    assert_allclose(model.loss_curve_, costs, rtol=1e-12)


@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("labels", [y, y3])
@pytest.mark.parametrize(("size", "momentum"), [(1, 0), (1, 0.5), (16, 0), (16, 0.8), (101, 0.8)])
@pytest.mark.parametrize("X", [X, np.hstack([X, X**2, X[::-1], X[:, :2] > 0]) / 3])
def test_mini_batches_match_numpy_loop(X, storage, labels, size, momentum):
    targets = labels[:, None] if labels.max() == 1 else np.eye(3)[labels]
    weights, offset = 1 + np.arange(101) % 3, np.sin(np.arange(targets.size)).reshape(targets.shape)
    ones = np.column_stack([X, np.ones(101)])
    coef, velocity = np.zeros((2, X.shape[1] + 1, targets.shape[1]))
    for start in list(range(0, 101, size)) * 3:
        rows = slice(start, start + size)
        z = ones[rows] @ coef + offset[rows]
        errors = (expit(z) if labels.max() == 1 else softmax(z, axis=1)) - targets[rows]
        gradient = ones[rows].T @ (errors * weights[rows, None] / weights.mean()) / len(z)
        gradient[:-1] += coef[:-1] / (0.5 * weights.sum())
        velocity = momentum * velocity + gradient
        coef = coef - 0.05 * velocity
    model = LogisticRegressionSGD(0.05, 3, size, 0.5, False, momentum=momentum, shuffle=False)
    model.fit(storage(X), labels, weights, offset)
    assert_allclose(np.vstack([model.coef_.T, model.intercept_]), coef, atol=1e-12)


@pytest.mark.parametrize("size", [8, None])
def test_standardising_is_descent_on_standardised_columns(size):
    raw = X * [1e-3, 1, 50, 1e3] + [0, 7, 0, 1.7e9]
    scaled = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    actual = LogisticRegressionSGD(0.2, 5, size, np.inf).fit(raw, y)
    expected = LogisticRegressionSGD(0.2, 5, size, **UNREGULARIZED).fit(scaled, y)
    assert_allclose(actual.decision_function(raw), expected.decision_function(scaled), atol=1e-7)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("options", [{}, {"batch_size": None}, {"momentum": 0.9}])
def test_defaults_converge_on_unscaled_data(load, options):
    data = load(return_X_y=True)
    model = LogisticRegressionSGD(**options).fit(*data)
    assert compute_objective(model, *data) < 1.01 * compute_objective(LogisticRegression().fit(*data), *data)
    assert model.loss_curve_[-1] == pytest.approx(compute_objective(model, *data) / len(data[1]), rel=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1, 16, 64, None])
def test_default_rate_is_stable_in_one_epoch(size):
    for labels in (y, y3):
        model = LogisticRegressionSGD(epochs=1, batch_size=size).fit(X * 100, labels)
        assert log_loss(labels, model.predict_proba(X * 100)) < np.log(labels.max() + 1)


def test_very_wide_sparse_data_converges():
    words = sp.random_array((2000, 20_000), density=0.002, format="csr", rng=0)
    labels = words @ np.sin(np.arange(20_000)) > 0
    model, optimum = (
        LogisticRegressionSGD(epochs=200).fit(words, labels),
        LogisticRegression().fit(words, labels),
    )
    assert compute_objective(model, words, labels) < 1.005 * compute_objective(optimum, words, labels)


@pytest.mark.parametrize("size", [1, 64])
def test_many_sparse_rows_sorted_by_class_converge(size):
    words = sp.random_array((20_003, 3000), density=0.02, format="csr", rng=0)
    labels = words @ np.sin(np.arange(3000)) + np.random.default_rng(1).logistic(size=20_003) > 0
    words, labels = words[np.argsort(labels)], np.sort(labels)
    model = LogisticRegressionSGD(epochs=10, batch_size=size).fit(words, labels)
    optimum = LogisticRegression().fit(words, labels)
    assert compute_objective(model, words, labels) < 1.02 * compute_objective(optimum, words, labels)


def test_random_state_determines_shuffle():
    first, again, other = (
        LogisticRegressionSGD(0.1, 2, 4, random_state=s).fit(X, y).coef_ for s in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_background_shuffle_matches_sequential_shuffle():
    tiled, labels = np.tile(X, (300, 1)), np.tile(y, 300)
    expected = LogisticRegressionSGD(0.1, 3, 1, **UNREGULARIZED).fit(tiled, labels)
    model = LogisticRegressionSGD(0.1, 3, 1, **UNREGULARIZED)
    for _ in range(3):
        model.partial_fit(tiled, labels)
    assert_array_equal(model.coef_, expected.coef_)


@pytest.mark.parametrize(
    "options", [{"batch_size": None}, {"batch_size": 8}, {"batch_size": 1}, UNREGULARIZED]
)
def test_divergence_names_the_learning_rate(options):
    with pytest.raises(FitError, match="learning_rate=1000"):
        LogisticRegressionSGD(1000, 50, **options).fit(X, y)


@pytest.mark.parametrize("size", [8, None])
def test_partial_fit_resumes_after_pickling(size):
    expected = LogisticRegressionSGD(0.1, 3, size, np.inf, momentum=0.5).fit(X, y)
    model = LogisticRegressionSGD(0.1, 3, size, np.inf, momentum=0.5)
    for _ in range(3):
        model = pickle.loads(pickle.dumps(model.partial_fit(X, y)))
    assert_allclose(model.coef_, expected.coef_, rtol=1e-10)
    assert_allclose(model.loss_curve_, expected.loss_curve_, rtol=1e-10)


@pytest.mark.parametrize("chunk", [1, 50])
def test_partial_fit_learns_an_unscaled_stream(chunk):
    values, labels = load_breast_cancer(return_X_y=True)
    model = LogisticRegressionSGD()
    for rows in np.array_split(rng.permutation(569), 569 // chunk) * (1 if chunk == 1 else 5):
        model.partial_fit(values[rows], labels[rows], classes=[0, 1])
    assert model.score(values, labels) > 0.93
    with pytest.raises(InputError, match="not among the classes"):
        model.partial_fit(values[:1], [2])


@pytest.mark.parametrize("name", ["standardize", "fit_intercept"])
def test_partial_fit_rejects_parameter_that_cannot_change(name):
    model = LogisticRegressionSGD().partial_fit(X, y).set_params(**{name: False})
    with pytest.raises(InputError, match=name):
        model.partial_fit(X, y)

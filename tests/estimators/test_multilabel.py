"""`MultiLabelLogisticRegression` against separate fits and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from ogive import LogisticRegression, MultiLabelLogisticRegression, OgiveError, OgiveWarning
from ogive.optimize import multilabel

X, Y = make_multilabel_classification(1100, 30, n_classes=19, n_labels=4, length=10, random_state=0)


@parametrize_with_checks([MultiLabelLogisticRegression()])
@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


def compute_objective(X, y, coef, intercept, weights, C=1.0, l1_ratio=0.0):
    losses = np.logaddexp(0, (1 - 2.0 * y) * (X @ coef + intercept))
    return C * weights @ losses + l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * coef @ coef


def make_sentinel(X):
    return np.where(np.arange(X.size).reshape(X.shape) == 7, 999_999_999, X)


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (np.asarray, {}),
        (sp.csr_array, {"class_weight": "balanced"}),
        (sp.csr_array, {"fit_intercept": False, "C": 30.0}),
        (np.asarray, {"l1_ratio": 1.0, "C": 0.3}),
        (lambda X: (X + 100) * np.logspace(-2, 3, 30), {}),
        (make_sentinel, {}),
    ],
)
def test_each_label_has_the_optimum_of_a_separate_fit(convert, options):
    A, weights = convert(X), np.arange(len(X)) % 3
    model = MultiLabelLogisticRegression(**options).fit(A, Y, weights)
    penalty = options.get("C", 1.0), options.get("l1_ratio", 0.0)
    for y, coef, intercept in zip(Y.T, model.coef_, model.intercept_, strict=True):
        separate = LogisticRegression(tol=1e-10, **options).fit(A, y, weights)
        sums = np.bincount(y, weights)
        factors = (
            compute_sample_weight(dict(enumerate(1 / sums * sums.mean())), y)
            if "class_weight" in options
            else 1
        )
        expected = compute_objective(
            A, y, separate.coef_[0], separate.intercept_, weights * factors, *penalty
        )
        assert compute_objective(A, y, coef, intercept, weights * factors, *penalty) < expected * (1 + 1e-8)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_ridge_needs_no_separate_fit(monkeypatch, convert):
    monkeypatch.setattr(multilabel, "solve", None)
    assert MultiLabelLogisticRegression().fit(convert(X), sp.csr_array(Y)).n_iter_.max() < 40


@pytest.mark.parametrize("class_count", [None, 2, 7])
def test_predictions_match_one_vs_rest(class_count):
    A, y = (
        (X, Y)
        if class_count is None
        else make_classification(400, n_informative=6, n_classes=class_count, random_state=0)
    )
    expected = OneVsRestClassifier(linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)).fit(
        A, y
    )
    model = MultiLabelLogisticRegression().fit(A, y)
    assert_allclose(model.predict_proba(A), expected.predict_proba(A), atol=1e-3)
    assert_allclose(model.decision_function(A), expected.decision_function(A), atol=1e-2)
    assert np.mean(model.predict(A) == expected.predict(A)) > 0.999
    assert_array_equal(model.classes_, expected.classes_)


def test_frame_with_a_category_matches_separate_fits():
    frame = pd.DataFrame({"a": X[:, 0], "b": pd.Categorical(X[:, 1]), "c": X[:, 2]})
    expected = LogisticRegression().fit(frame, Y[:, 3]).predict_proba(frame)[:, 1]
    model = MultiLabelLogisticRegression(threshold=0.2).fit(frame, pd.DataFrame(Y))
    assert_allclose(model.predict_proba(frame)[:, 3], expected, atol=1e-3)
    assert_array_equal(model.predict(frame), model.predict_proba(frame) > 0.2)


def test_constant_labels_warn_and_predict_their_value():
    with pytest.warns(OgiveWarning, match="2 of the labels in y, the first at index 19"):
        model = MultiLabelLogisticRegression().fit(X, np.c_[Y, np.zeros(len(X)), np.ones(len(X))])
    assert_allclose(model.predict_proba(X)[:, -2:] - [0, 1], 0, atol=1e-9)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [(2 * Y, {}, "only 0 and 1"), (Y[1:], {}, "inconsistent numbers"), (Y, {"C": np.inf}, "must be finite")],
)
def test_invalid_input_is_refused(y, options, message):
    with pytest.raises(OgiveError, match=message):
        MultiLabelLogisticRegression(**options).fit(X, y)

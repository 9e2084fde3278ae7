"""`OrdinalLogisticRegression`, against scikit-learn's checks and `ogive.fit`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive import OrdinalLogisticRegression
from ogive.errors import InputError, OgiveWarning
from ogive.estimators import SeparationWarning

ORDER = ["low", "medium", "high"]
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.standard_normal((200, 3)), columns=["a", "b", "c"])
ranks = np.digitize(X["a"] - X["b"] + rng.logistic(size=200), [-1, 1])
labels = np.array(ORDER)[ranks]


@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
@parametrize_with_checks([OrdinalLogisticRegression()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("parameters", "options"),
    [
        ({"C": np.inf, "link": "cloglog"}, {"link": "cloglog"}),
        ({"C": 0.1, "l1_ratio": 1}, {"C": 0.1, "l1_ratio": 1, "standardize": False}),
    ],
)
def test_fit_and_summary_equal_the_table_fit(parameters, options):
    estimator = OrdinalLogisticRegression(class_order=ORDER, **parameters).fit(X, labels)
    model = ogive.fit(X.assign(y=labels), target="y", class_order=ORDER, **options)
    assert_allclose(estimator.coef_[0], model.coef[:-1, 0], atol=1e-7)
    assert_allclose(estimator.thresholds_, model.thresholds.coef, atol=1e-7)
    summaries = estimator.summary(X, labels).to_dict(), model.summary().to_dict()
    for key in "terms", "thresholds":
        pd.testing.assert_frame_equal(*(pd.DataFrame(summary[key]) for summary in summaries), atol=1e-6)
    # scikit-learn's metrics assume that the columns are in sorted order.
    assert log_loss(labels, estimator.predict_proba(X)) == pytest.approx(model.evaluations[0].log_loss)


def test_order_comes_from_categories_or_is_warned_about():
    expected = OrdinalLogisticRegression().fit(sp.csr_array(X), ranks).coef_
    declared = pd.Series(pd.Categorical(labels, ORDER, ordered=True))
    assert_allclose(OrdinalLogisticRegression().fit(X, declared).coef_, expected, rtol=1e-7)
    with pytest.warns(OgiveWarning, match="set class_order"):
        OrdinalLogisticRegression().fit(X, labels)
    with pytest.raises(InputError, match="must list each class"):
        OrdinalLogisticRegression(class_order=ORDER[:2]).fit(X, labels)


def test_class_without_weight_has_probability_zero():
    weighted = OrdinalLogisticRegression().fit(X, ranks, sample_weight=ranks != 1)
    expected = OrdinalLogisticRegression().fit(X[ranks != 1], ranks[ranks != 1]).predict_proba(X)
    assert_allclose(weighted.predict_proba(X), np.insert(expected, 1, 0, axis=1), rtol=1e-7)


def test_active_bound_equals_a_fit_without_that_column():
    bounded = OrdinalLogisticRegression(lower_bounds={"b": 0}).fit(X, ranks)
    expected = OrdinalLogisticRegression().fit(X[["a", "c"]], ranks)
    assert_allclose(bounded.coef_, np.insert(expected.coef_, 1, 0, axis=1), atol=1e-6)


def test_separation_is_warned_about():
    with pytest.warns(SeparationWarning, match="separated by c"):
        OrdinalLogisticRegression(C=np.inf).fit(X.assign(c=ranks), ranks)

"""Conformance to scikit-learn's estimator protocol."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from ogive import LogisticRegression, LogisticRegressionCV, LogisticRegressionSGD

X, y = make_classification(200, 8, n_informative=4, n_classes=3, random_state=0)
ESTIMATORS = [LogisticRegression(), LogisticRegressionCV(Cs=3), LogisticRegressionSGD()]


@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator_class", [LogisticRegression, LogisticRegressionCV])
def test_every_parameter_of_scikit_learn_is_accepted(estimator_class):
    expected = getattr(linear_model, estimator_class.__name__)
    assert (
        inspect.signature(expected).parameters.keys() <= inspect.signature(estimator_class).parameters.keys()
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(model, {"alpha": [100, 10, 0.1]}, scoring="neg_log_loss", cv=3),
        lambda model: CalibratedClassifierCV(model, cv=3),
        lambda model: RFE(model, n_features_to_select=3),
        lambda model: make_pipeline(SelectFromModel(model), sklearn.clone(model)),
        OneVsRestClassifier,
    ],
)
def test_meta_estimators_match_scikit_learn(wrap):
    expected = wrap(linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)).fit(X, y)
    actual = pickle.loads(pickle.dumps(wrap(LogisticRegression()).fit(X, y)))
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-5)


def test_select_from_model_keeps_nonzero_coefficients():
    selector = SelectFromModel(LogisticRegression(C=0.05, l1_ratio=1)).fit(X, y == 0)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0)
    assert 0 < selector.get_support().sum() < X.shape[1]


@sklearn.config_context(enable_metadata_routing=True)
def test_pipeline_routes_weights_and_offsets():
    weights, offset = np.random.default_rng(0).random((2, len(y)))
    model = LogisticRegression().set_fit_request(sample_weight=True, offset=True)
    pipeline = make_pipeline(model.set_predict_proba_request(offset=True))
    pipeline.fit(X, y == 0, sample_weight=weights, offset=offset)
    direct = LogisticRegression().fit(X, y == 0, weights, offset)
    assert_array_equal(pipeline.predict_proba(X, offset=offset), direct.predict_proba(X, offset))


@sklearn.config_context(enable_metadata_routing=True)
@pytest.mark.parametrize("is_score_weighted", [True, False])
def test_cross_validation_routes_to_its_splitter_and_scorer(is_score_weighted):
    weights, groups = np.random.default_rng(0).random(len(y)), np.arange(len(y)) % 7
    scorer = make_scorer(accuracy_score).set_score_request(sample_weight=is_score_weighted)
    options = {"alphas": [100, 1], "cv": GroupKFold(3), "scoring": scorer, "tol": 1e-10}
    actual, expected = (
        estimator_class(**options, solver="newton-cholesky").fit(X, y, sample_weight=weights, groups=groups)
        for estimator_class in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    assert_allclose(actual.scores_, expected.scores_)
    params = {"sample_weight": weights} if is_score_weighted else {}
    assert actual.score(X, y, **params) == expected.score(X, y, **params)

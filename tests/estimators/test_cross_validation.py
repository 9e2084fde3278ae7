import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import ShuffleSplit, StratifiedGroupKFold, TimeSeriesSplit

from ogive import LogisticRegression, LogisticRegressionCV
from ogive.errors import InputError, OgiveWarning

X, y = make_classification(200, 10, n_informative=4, flip_y=0.1, random_state=0)
X3, y3 = make_classification(150, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
Cs = [10, 0.01, 0.3]


@pytest.mark.parametrize("data", [(X, y), (X3, np.array(list("cab"))[y3])])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": ShuffleSplit(3, train_size=0.5, test_size=0.3, random_state=0), "scoring": "accuracy"},
        {"cv": TimeSeriesSplit(3), "scoring": "neg_brier_score", "fit_intercept": False},
        {"scoring": "balanced_accuracy", "class_weight": "balanced"},
        {"scoring": "roc_auc_ovr", "use_legacy_attributes": True},
        {"refit": False},
        {"alphas": [30, 1, 0.1]},
        {"alphas": 4, "refit": False},
    ],
)
@pytest.mark.filterwarnings("ignore:.* was deprecated:FutureWarning")
def test_search_matches_scikit_learn(data, options):
    weights = 1 + np.arange(len(data[1])) % 3
    options = {"scoring": "neg_log_loss"} | ({} if "alphas" in options else {"Cs": Cs}) | options
    actual, expected = (
        estimator_class(solver="newton-cholesky", tol=1e-12, **options).fit(*data, weights)
        for estimator_class in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    for name in (
        "scores_",
        "coefs_paths_",
        "C_",
        "Cs_",
        "alpha_",
        "alphas_",
        "l1_ratio_",
        "coef_",
        "intercept_",
    ):
        actual_value, expected_value = getattr(actual, name), getattr(expected, name)
        if isinstance(expected_value, dict):
            assert list(actual_value) == list(expected_value)
            actual_value, expected_value = list(actual_value.values()), list(expected_value.values())
        assert np.shape(actual_value) == np.shape(expected_value)
        assert_allclose(actual_value, expected_value, atol=1e-6, err_msg=name)
    assert actual.n_iter_.shape == expected.n_iter_.shape
    assert actual.score(*data) == pytest.approx(expected.score(*data))


@pytest.mark.parametrize(("scoring", "metric"), [("neg_log_loss", log_loss), ("roc_auc", roc_auc_score)])
def test_splitter_receives_groups_and_offsets_are_scored(scoring, metric):
    groups, offset, cv = np.arange(200) // 7, X[:, 0], StratifiedGroupKFold(3)
    model = LogisticRegressionCV(Cs=[0.5], cv=cv, scoring=scoring).fit(X, y, offset=offset, groups=groups)
    for fold, (train, test) in enumerate(cv.split(X, y, groups)):
        fold_model = LogisticRegression(C=0.5).fit(X[train], y[train], offset=offset[train])
        expected = metric(y[test], fold_model.predict_proba(X[test], offset[test])[:, 1])
        assert abs(model.scores_[fold, 0, 0]) == pytest.approx(expected)


def test_fold_count_keeps_groups_together():
    groups, held_out = np.arange(200) // 7, []
    scorer = lambda model, X, y: held_out.append(np.unique(X[:, -1])) or 0.0  # noqa: E731
    LogisticRegressionCV(Cs=1, cv=3, scoring=scorer).fit(np.c_[X, groups], y, groups=groups.astype(str))
    assert len(held_out) == 3 and sorted(np.concatenate(held_out)) == list(range(29))


@pytest.mark.parametrize("data", [(X, y), (X3, y3)])
def test_frequency_weights_equal_repeated_rows_in_group_folds(data):
    rng = np.random.default_rng(0)
    groups, counts = rng.integers(60, size=len(data[1])), rng.integers(4, size=len(data[1]))
    weighted = LogisticRegressionCV(Cs=Cs).fit(*data, counts, groups=groups)
    repeated = LogisticRegressionCV(Cs=Cs).fit(
        *(a.repeat(counts, 0) for a in data), groups=groups.repeat(counts)
    )
    assert_allclose(weighted.scores_, repeated.scores_, rtol=1e-6)


@pytest.mark.parametrize("cv", ["loo", [(np.arange(100), np.arange(100, 200))]])
def test_unusable_groups_are_rejected(cv):
    with pytest.raises(InputError, match="groups needs cv"):
        LogisticRegressionCV(cv=cv).fit(X, y, groups=np.arange(200))


def test_callable_scorer_receives_held_out_rows():
    def accuracy(model, X, y):
        return np.mean((X @ model.coef_[0] + model.intercept_ > 0) == y)

    called = LogisticRegressionCV(Cs=Cs, scoring=accuracy).fit(sp.coo_matrix(X), y)
    assert_allclose(called.scores_, LogisticRegressionCV(Cs=Cs, scoring="accuracy").fit(X, y).scores_)


def test_folds_do_not_copy_X():
    values = np.random.default_rng(0).standard_normal((30_000, 150))
    labels = values[:, 0] + np.sin(np.arange(30_000)) > 0
    model = LogisticRegressionCV(Cs=2, cv=3).fit(values, labels)
    tracemalloc.start()
    model.fit(values, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2


def test_rare_class_is_named():
    labels = np.array(["a", "b", "rare"])[np.r_[y[:-3], 2, 2, 2]]
    with pytest.warns(OgiveWarning, match="'rare' has only 3 rows for 5 folds"):
        LogisticRegressionCV(Cs=2).fit(X, labels)
    for cv in (5, "loo"):
        with pytest.raises(InputError, match="'rare' has only one row"):
            LogisticRegressionCV(cv=cv).fit(X[:-2], labels[:-2])


def test_invalid_scorer_or_fold_is_named():
    with pytest.raises(InputError, match="scoring='roc_auc' cannot score"):
        LogisticRegressionCV(Cs=2, scoring="roc_auc").fit(X3, y3)
    with pytest.raises(InputError, match="cv gave a fold"):
        LogisticRegressionCV(Cs=2, cv=[(np.arange(500), np.arange(5))]).fit(X, y)


def test_alphas_and_Cs_exclude_each_other():
    with pytest.raises(InputError, match="either alphas or Cs"):
        LogisticRegressionCV(Cs=3, alphas=[1, 2]).fit(X, y)
    with pytest.raises(InputError, match="'alpha' parameter"):
        LogisticRegressionCV(alphas=[1, -2]).fit(X, y)

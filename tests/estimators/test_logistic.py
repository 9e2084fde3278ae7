import tracemalloc
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.exceptions import NotFittedError

from ogive import LogisticRegression, logistic_path
from ogive.encoders import encode_labels
from ogive.errors import InputError, OgiveWarning, SeparationError
from ogive.estimators import SeparationWarning

rng = np.random.default_rng(0)
X = rng.standard_normal((300, 5))
y = (rng.random(300) < expit(X @ [1, -1, 0.5, 0, 0])).astype(int)
y3 = np.argmax(X[:, :3] + rng.gumbel(size=(300, 3)), axis=1)
weights, offset = rng.integers(0, 4, 300).astype(float), rng.standard_normal(300)


def make_reference(C=1, **options):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **{"alpha": 1 / C} | options)


@pytest.mark.parametrize("labels", [y, y3])
@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sp.csr_array, sp.coo_matrix, pd.DataFrame])
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False, "C": 0.1}, {"class_weight": "balanced", "alpha": 20}]
)
def test_fit_matches_scikit_learn(labels, storage, options):
    actual = LogisticRegression(**options).fit(storage(X), labels, weights)
    expected = make_reference(**options).fit(X, labels, weights)
    for method in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        assert_allclose(getattr(actual, method)(storage(X)), getattr(expected, method)(X), atol=1e-7)


def test_tol_max_iter_and_solver_do_not_lower_accuracy():
    with pytest.warns(OgiveWarning, match="max_iter=0 has no effect"):
        loose = LogisticRegression(tol=10, max_iter=0, solver="sag").fit(X, y)
    assert_allclose(loose.coef_, make_reference().fit(X, y).coef_, atol=1e-8)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": None}, {"alpha": 0}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
    ],
)
def test_penalty_parameter_matches_l1_ratio_and_C(older, newer):
    assert_array_equal(
        LogisticRegression(**older).fit(X, y).coef_, LogisticRegression(**newer).fit(X, y).coef_
    )


@pytest.mark.parametrize(
    ("options", "name", "value"),
    [
        ({"penalty": None}, "C", 0.1),
        ({"penalty": None}, "alpha", 10),
        ({"penalty": None}, "l1_ratio", 0.5),
        ({"penalty": None}, "penalty_factors", 2),
        ({"penalty": "l1"}, "l1_ratio", 0.5),
        ({}, "intercept_scaling", 10),
    ],
)
def test_overridden_parameter_warns(options, name, value):
    with pytest.warns(OgiveWarning, match=f"{name}={value} has no effect"):
        model = LogisticRegression(**options, **{name: value}).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression(**options).fit(X, y).coef_)


@pytest.mark.filterwarnings("error")
def test_common_scikit_learn_parameters_are_silent_and_verbose_prints(capsys):
    model = LogisticRegression(max_iter=1000, solver="saga", random_state=0, n_jobs=-2).fit(X, y)
    assert not capsys.readouterr().out
    model.set_params(verbose=1).fit(X, y)
    assert "objective" in capsys.readouterr().out


def test_factors_bounds_and_offset_match_scipy():
    factors, lower, upper = np.array([0, 1, 5, 1, 1]), [-9, -0.3, -9, 0, 0], [9, 9, 9, 9, 0]

    def objective(theta):
        z = X @ theta[:-1] + theta[-1] + offset
        return 0.1 * (np.logaddexp(0, z) - y * z).sum() + factors @ theta[:-1] ** 2 / 2

    optimum = minimize(objective, np.zeros(6), bounds=[*zip(lower, upper), (None, None)], tol=1e-14).x
    model = LogisticRegression(C=0.1, penalty_factors=factors, lower_bounds=lower, upper_bounds=upper)
    model.fit(X, y, offset=offset)
    assert_allclose(model.coef_[0], optimum[:-1], atol=1e-5)
    assert_allclose(model.decision_function(X, offset), X @ optimum[:-1] + optimum[-1] + offset, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_warm_start_from_other_data_reaches_optimum():
    model = LogisticRegression(warm_start=True).fit(X, y).fit(X * 1e8, 1 - y)
    assert_allclose(model.coef_ * 1e8, make_reference(C=np.inf).fit(X, 1 - y).coef_, rtol=1e-6)


def test_factors_and_bounds_by_column_name():
    frame = pd.DataFrame(X, columns=list("abcde"))
    named = LogisticRegression(penalty_factors={"c": 9}, lower_bounds={"b": 0}).fit(frame, y)
    listed = LogisticRegression(penalty_factors=[1, 1, 9, 1, 1], lower_bounds={1: 0}).fit(X, y)
    assert_allclose(named.coef_, listed.coef_, atol=1e-9)
    assert named.coef_[0, 1] == 0
    factors = pd.Series([1, 1, 1, 1, 9], list("edbac"))
    assert_array_equal(
        sklearn.clone(named).set_params(penalty_factors=factors).fit(frame, y).coef_, named.coef_
    )


def test_threshold_and_extreme_scores():
    model = LogisticRegression(threshold=0.8).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.8)
    model.set_params(threshold=model.predict_proba(X[:1])[0, 1])
    assert model.predict(X[:1]) == 0
    model.coef_[:], model.intercept_[:] = 0, -800
    assert_allclose(model.predict_log_proba(X[:1]), [[0, -800]])
    multinomial = LogisticRegression().fit(X, y3)
    multinomial.coef_[:], multinomial.intercept_[:] = 0, [0, -800, 800]
    assert_allclose(multinomial.predict_log_proba(X[:1]), [[-800, -1600, 0]])


@pytest.mark.parametrize(
    "values",
    [[False, True], [-1, 1], [0.0, 1.0], [0, 1, 2], [3, 9, 200], [-5, 0, 2**40], ["b", "a"], ["z", "ü", "a"]],
)
@pytest.mark.parametrize("dtype", [None, object])
def test_labels_are_encoded_as_by_sorting(values, dtype):
    for seed in range(4):
        labels = np.random.default_rng(seed).choice(np.array(values, dtype), 30)
        for actual, expected in zip(encode_labels(labels), np.unique(labels, return_inverse=True)):
            assert_array_equal(actual, expected)


def corrupt_cell(value, storage=np.array):
    copy = X.copy()
    copy[7, 3] = value
    return storage(copy)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((corrupt_cell(np.nan), y), {}, "NaN, first in row 7"),
        ((corrupt_cell(np.inf, sp.csr_array), y), {"l1_ratio": 1}, "infinity, first in row 7"),
        ((corrupt_cell(np.nan), y, np.arange(300) != 7), {}, "NaN, first in row 7"),
        ((X, np.ones(300)), {}, "only one class"),
        ((X, y, y), {}, "only one class has any weight"),
        ((X[:0], y[:0]), {}, "0 sample"),
        ((X, y[1:]), {}, "X has 300 and y has 299"),
        ((X, y, -weights), {}, "Negative"),
        ((X, y, None, offset[1:]), {}, "offset has 299"),
        ((X, y3, None, offset), {}, r"shape \(300, 3\)"),
        ((X, np.where(y, np.nan, 1)), {}, "y contains NaN"),
        ((X, np.where(y, None, "a")), {}, "missing"),
        ((X, pd.Series(np.where(y, None, "a"), dtype="string")), {}, "missing"),
        ((X, X[:, 0]), {}, "continuous"),
        ((X, y), {"C": 0}, "'C' parameter"),
        ((X, y), {"alpha": -1}, "'alpha' parameter"),
        ((X, y), {"alpha": 2, "C": 3}, "either alpha or C"),
        ((X, y), {"C": np.nan}, "'C' parameter"),
        ((X, y), {"n_jobs": 0}, "'n_jobs' parameter"),
        ((X, y), {"solver": "adam"}, "'solver' parameter"),
        ((X, y), {"class_weight": {"yes": 2}}, "'yes'"),
        ((X, y3), {"threshold": 0.7}, "two classes"),
        ((X, y), {"penalty_factors": [1, 2]}, "each of the 5 columns"),
        ((X, y), {"lower_bounds": 1, "upper_bounds": 0}, "above"),
    ],
)
def test_invalid_input_raises_and_leaves_estimator_unfitted(arguments, options, message):
    model = LogisticRegression(**options)
    with pytest.raises(InputError, match=message):
        model.fit(*arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("labels", [y, y3])
def test_predictions_detect_nan_under_zero_coefficient(storage, labels):
    model = LogisticRegression().fit(X, labels)
    model.coef_[:, 3] = 0
    with pytest.raises(InputError, match="row 7"):
        model.sparsify().predict_proba(corrupt_cell(np.nan, storage))


@pytest.mark.parametrize("storage", [np.array, np.float32, pd.DataFrame])
def test_float_input_is_never_copied(storage):
    values = np.random.default_rng(0).standard_normal((40_000, 100))
    stored, labels = storage(values), values[:, 0] + np.sin(np.arange(40_000)) > 0
    model = LogisticRegression().fit(stored, labels)
    tracemalloc.start()
    scores = model.fit(stored, labels).decision_function(stored)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.asarray(stored).nbytes / 2
    assert_allclose(scores, values @ model.coef_[0] + model.intercept_, atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "storage"),
    [
        *product([bool, np.uint8, np.int16, np.int64], [np.array, sp.csr_matrix, sp.coo_array, pd.DataFrame]),
        *product([np.float16, "Int16", "boolean"], [pd.DataFrame]),  # SciPy's matrices cannot hold these
    ],
)
def test_integers_and_booleans_convert_exactly(dtype, storage):
    integers = np.abs(X * 30).round() + (2**24 + 1) * (dtype is np.int64) * (X > 0)
    integers = 1.0 * (X > 0) if dtype in (bool, "boolean") else integers
    converted = storage(integers).astype(dtype)
    actual, expected = LogisticRegression().fit(converted, y), LogisticRegression().fit(integers, y)
    assert_allclose(actual.coef_, expected.coef_, rtol=1e-7)
    assert_allclose(
        actual.decision_function(converted), integers @ actual.coef_[0] + actual.intercept_, atol=1e-12
    )


def make_categorical_frame():
    shade = pd.Categorical(np.array(["red", "blue", None])[y3], categories=["unused", "red", "blue"])
    frame = pd.DataFrame({"shade": shade, "size": X[:, 0], "odd": pd.Categorical(np.arange(300) % 2)})
    return frame, np.column_stack([X[:, 0], np.eye(3)[y3], np.eye(2)[np.arange(300) % 2]])


def test_category_columns_are_one_hot_columns():
    frame, one_hot = make_categorical_frame()
    model, peer = LogisticRegression().fit(frame, y), make_reference().fit(one_hot, y)
    assert list(model.terms_) == ["size", "shade[red]", "shade[blue]", "shade[missing]", "odd[0]", "odd[1]"]
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    as_text = frame.astype({"shade": object, "odd": int})
    assert_allclose(model.predict_proba(as_text), peer.predict_proba(one_hot), atol=1e-7)
    only = LogisticRegression().fit(frame[["shade"]], y)
    assert_allclose(only.coef_, make_reference().fit(one_hot[:, 1:4], y).coef_, atol=1e-7)


def test_unpenalised_fit_drops_first_level_and_scores_unseen_level_as_mean():
    frame, one_hot = make_categorical_frame()
    model = LogisticRegression(C=np.inf).fit(frame, y)
    assert_allclose(model.coef_, make_reference(C=np.inf).fit(one_hot[:, [0, 2, 3, 5]], y).coef_, atol=1e-7)
    with pytest.warns(OgiveWarning, match="300 rows"):
        unseen = model.decision_function(frame.assign(shade="green"))
    assert unseen.mean() == pytest.approx(model.decision_function(frame).mean())


@pytest.mark.parametrize("options", [{"C": np.inf}, {"penalty_factors": {"flag": 0}}])
def test_separation_is_named(options):
    frame = pd.DataFrame({"x": X[:, 0], "flag": y * (X[:, 4] > 1)})
    with pytest.warns(SeparationWarning, match="quasi-completely separated.* by flag"):
        LogisticRegression(**options).fit(frame, y)
    with warnings.catch_warnings(action="error"):
        LogisticRegression(**options, upper_bounds={"flag": 3}).fit(frame, y)
        LogisticRegression(**options).fit(frame.assign(flag=X[:, 4]), y)


@pytest.mark.parametrize(
    ("options", "reference_options"),
    [
        ({}, {}),
        ({"se": "hc0"}, {"cov_type": "HC0"}),
        (
            {"se": "hc1", "cluster": np.arange(300) // 6},
            {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(300) // 6}},
        ),
    ],
)
def test_summary_matches_statsmodels(options, reference_options):
    peer = sm.Logit(y, sm.add_constant(X), offset=offset).fit(disp=0, tol=1e-12, **reference_options)
    summary = LogisticRegression(C=np.inf).fit(X, y, offset=offset).summary(X, y, offset=offset, **options)
    table = summary.coefficients()
    assert table["term"].to_list() == ["intercept", "x0", "x1", "x2", "x3", "x4"]
    expected = np.column_stack([peer.params, peer.bse, peer.pvalues, peer.conf_int()])
    assert_allclose(table.select("coef", "se", "p", "low", "high"), expected, rtol=1e-6)
    assert "maximum likelihood" in str(summary)


def test_summary_takes_fractional_weights_as_sampling_weights():
    for sample_weight, kind in [(weights, "frequency"), (1000 * weights + 0.5, "sampling")]:
        model = LogisticRegression(C=np.inf).fit(X, y, sample_weight)
        expected = model.summary(X, y, sample_weight, weight_kind=kind).coefficients()
        assert model.summary(X, y, sample_weight).coefficients().equals(expected)


def test_summary_of_many_classes_matches_statsmodels():
    peer = sm.MNLogit(y3, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    table = LogisticRegression(C=np.inf).fit(X, y3).summary(X, y3).coefficients()
    assert_allclose(table["coef"], peer.params.ravel("F"), rtol=1e-6)
    assert_allclose(table["se"], peer.bse.ravel("F"), rtol=1e-6)


def test_summary_withholds_invalid_inference():
    penalised = LogisticRegression().fit(X, y).summary(X, y)
    assert penalised.coefficients()["p"].null_count() == 6
    assert penalised.to_dict()["null_log_likelihood"] == pytest.approx(
        sm.Logit(y, X[:, 0] ** 0).fit(disp=0).llf
    )
    assert (
        LogisticRegression(C=np.inf, class_weight={1: 3}).fit(X, y).summary(X, y).estimate.uncertainty.kind
        == "hc0"
    )
    with pytest.raises(InputError, match="same X, y"):
        LogisticRegression(C=np.inf).fit(X, y).summary(X[:200], y[:200])
    with pytest.warns(SeparationWarning), pytest.raises(SeparationError):
        LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0).summary(X, X[:, 0] > 0)


@pytest.mark.parametrize("labels", [y, y3])
def test_path_starts_where_first_coefficient_enters(labels):
    Cs, coefs, intercepts = logistic_path(X, labels, 20)
    assert_allclose(coefs[0], 0, atol=1e-9)
    assert LogisticRegression(C=1.001 * Cs[0], l1_ratio=1).fit(X, labels).coef_.any()
    for step in (3, 12):
        peer = linear_model.LogisticRegression(
            alpha=1 / Cs[step], l1_ratio=1, solver="saga", tol=1e-10, max_iter=9999
        )
        assert_allclose(coefs[step], peer.fit(X, labels).coef_, atol=1e-6)
        assert_allclose(intercepts[step], peer.intercept_, atol=1e-6)


def test_path_preserves_order_of_Cs():
    path = logistic_path(X, y, [1, 100, 0.01], l1_ratio=0, sample_weight=weights)
    assert_allclose(
        path.coefs, [make_reference(C=C).fit(X, y, weights).coef_ for C in (1, 100, 0.01)], atol=1e-7
    )


def test_score_applies_offset():
    model = LogisticRegression().fit(X, y, offset=3 * offset)
    is_correct = (X @ model.coef_[0] + model.intercept_ + 3 * offset > 0) == y
    assert model.score(X, y, weights, 3 * offset) == pytest.approx(np.average(is_correct, weights=weights))


def test_unusable_argument_error_suggests_alternative():
    with pytest.raises(InputError, match="C=np.inf"):
        LogisticRegression().fit(X, y).summary(X, y, level=0.9)
    with pytest.raises(InputError, match="l1_ratio"):
        logistic_path(X, y, l1_ratio=None)
    with pytest.raises(InputError, match="dtype category"):
        LogisticRegression().fit(pd.DataFrame({"kind": ["p", "q"]}), [0, 1])


@pytest.mark.parametrize("scale", [1e-16, 1, 30, 800])
def test_predict_equals_thresholded_probability_exactly(scale):
    model = LogisticRegression(fit_intercept=False).fit(X, y)
    rows = np.tile(X * scale, (60, 1))
    probabilities = model.predict_proba(rows)
    assert_allclose(
        probabilities, expit(model.decision_function(rows)[:, None] * [-1, 1]), rtol=1e-14, atol=1e-300
    )
    for threshold in [0, 0.5, 1, *probabilities[:20, 1]]:
        assert_array_equal(
            model.set_params(threshold=threshold).predict(rows), probabilities[:, 1] > threshold
        )


def test_multinomial_probabilities_match_softmax_across_blocks():
    model, rows = LogisticRegression().fit(X, y3), np.tile(X, (60, 1))
    assert_allclose(model.predict_proba(rows), softmax(model.decision_function(rows), axis=1), rtol=1e-13)

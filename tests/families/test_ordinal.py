"""Ordinal models against R's clm, and against a plain likelihood that is differentiated numerically."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import ogive
from ogive.backends import evaluate_intervals
from ogive.errors import InputError, SeparationError
from ogive.families import LINKS, Ordinal
from ogive.inference.ordinal import covariance
from ogive.optimize.ordinal import solve

FORMULA = "stage ~ age + smoking"
all_links = pytest.mark.parametrize("link", LINKS)


def get_parameters(model):
    """The thresholds and then the slopes, as R lists them."""
    return np.r_[model.thresholds.coef, model.coefficients()["coef"]]


def get_standard_errors(model):
    return np.r_[model.thresholds.uncertainty.se[:, 0], model.coefficients()["se"]]


def compute_log_likelihoods(X, y, thresholds, slopes):
    """Each row's, for the logit link. `slopes` has one column, or one for each threshold."""
    cumulative = np.c_[np.zeros(len(y)), expit(thresholds - X @ slopes), np.ones(len(y))]
    return np.log(np.diff(cumulative)[np.arange(len(y)), y])


def compute_scores(X, y, parameters):
    """Each row's gradient in the thresholds and slopes, by the complex-step derivative."""

    def evaluate(values):
        thresholds, slopes = np.split(values, [y.max()])
        limits = thresholds - X @ slopes.reshape(X.shape[1], -1)
        cumulative = np.c_[np.zeros(len(y)), 1 / (1 + np.exp(-limits)), np.ones(len(y))]
        return np.log(np.diff(cumulative)[np.arange(len(y)), y])

    return np.transpose(
        [evaluate(parameters + 1e-30j * step).imag * 1e30 for step in np.eye(len(parameters))]
    )


def compute_information(X, y, parameters, weights=1):
    def sum_scores(values):
        return (compute_scores(X, y, values).T * weights).sum(axis=1)

    steps = 1e-6 * np.eye(len(parameters))
    return np.array([sum_scores(parameters - step) - sum_scores(parameters + step) for step in steps]) / 2e-6


@all_links
def test_interval_derivatives_match_finite_differences(link):
    thresholds, step = np.array([-1.0, 0.5, 0.6]), 1e-6
    predictor, y = np.linspace(-3, 30, 44), np.resize(np.arange(4.0), 44)

    def evaluate(lower_shift=0.0, upper_shift=0.0):
        parts = []
        for value, k in zip(predictor, y.astype(int)):
            shifts = lower_shift * (np.arange(3) == k - 1) + upper_shift * (np.arange(3) == k)
            family = Ordinal(4, LINKS[link], thresholds + shifts)
            parts.append(family.evaluate_intervals(np.array([value]), np.array([k])))
        return np.hstack(parts)

    _, lower, upper, lower_curvature, upper_curvature, width = here = evaluate()
    by_lower, by_upper = ((evaluate(*shift) - evaluate(*-shift)) / (2 * step) for shift in step * np.eye(2))
    expected = [by_lower[0], by_upper[0], by_lower[1], by_upper[2], by_lower[2]]
    assert_allclose(
        [lower, upper, lower_curvature + width, upper_curvature + width, -width], expected, 1e-5, 1e-5
    )
    assert_allclose(evaluate_intervals(Ordinal(4, LINKS[link], thresholds), predictor, y), here, 1e-11, 1e-12)


def test_probabilities_keep_relative_precision_in_both_tails():
    family = Ordinal(3, LINKS["probit"], np.array([0.0, 1.0]))
    log_probabilities = family.compute_log_probabilities(np.array([[-50.0], [51.0]]))
    assert_allclose(log_probabilities[:, 1], stats.norm.logsf(50), rtol=1e-13)


@all_links
def test_fit_matches_r(cohort, references, link):
    expected = references[f"ordinal {link}"]
    model = ogive.fit(cohort, formula=FORMULA, family="ordinal", link=link)
    root = np.vstack([model.thresholds.root, model.root[:-1]])
    assert_allclose(get_parameters(model), expected["coef"], rtol=1e-7)
    assert_allclose(root @ root.T, expected["covariance"], rtol=1e-6)
    assert model.estimation.aic == pytest.approx(expected["aic"], rel=1e-9)
    assert_allclose(ogive.column_tests(model, cohort)["statistic"], expected["likelihood_ratios"], rtol=1e-7)
    for name, values in model.predict_proba(cohort[:3], intervals=True)._asdict().items():
        assert_allclose(values, expected[name], rtol=1e-6)

    profiled = ogive.fit(cohort, formula=FORMULA, family="ordinal", link=link, intervals="profile")
    assert_allclose(profiled.coefficients().select("low", "high"), expected["profile"], atol=2e-4)
    formula = f"{FORMULA} + offset(bmi / 20)"
    weighted = ogive.fit(cohort, formula=formula, family="ordinal", link=link, weights="count")
    assert_allclose(get_parameters(weighted), expected["weighted_coef"], rtol=1e-7)
    assert_allclose(get_standard_errors(weighted), expected["weighted_se"], rtol=1e-7)


@pytest.mark.parametrize("is_joint", [True, False])
@pytest.mark.parametrize("kind", ["model", "hc0", "cluster", "sampling"])
def test_covariance_matches_numerical_sandwich(make_ordinal_table, monkeypatch, kind, is_joint):
    monkeypatch.setattr(covariance, "MAX_JOINT_THRESHOLDS", 500 * is_joint)
    rows = np.arange(120)
    table = make_ordinal_table(120, 9).with_columns(pl.col("x0") + 3, site=rows % 15, weight=0.5 + rows % 4)
    options = {"hc0": {"se": "hc0"}, "cluster": {"cluster": "site"}, "sampling": {"weights": "weight"}}
    model = ogive.fit(table, formula="y ~ x0 + x1", family="ordinal", **options.get(kind, {}))
    X, y, parameters = model.inputs(table), table["y"].to_numpy(), get_parameters(model)
    weights = table["weight"].to_numpy() if kind == "sampling" else np.ones(120)
    scores = compute_scores(X, y, parameters) * weights[:, None]
    assert_allclose(scores.sum(axis=0), 0, atol=1e-7)
    if kind == "cluster":
        scores = scores.reshape(8, 15, -1).sum(axis=0) * np.sqrt(15 / 14)
    bread = np.linalg.inv(compute_information(X, y, parameters, weights))
    expected = bread if kind == "model" else bread @ scores.T @ scores @ bread
    assert_allclose(get_standard_errors(model), np.sqrt(expected.diagonal()), rtol=1e-6)
    assert (model.thresholds.root is not None) == is_joint


@pytest.mark.parametrize("se", ["model", "hc0"])
def test_proportional_odds_test_matches_numerical_score_test(make_ordinal_table, se):
    table = make_ordinal_table(200, 4)
    model = ogive.fit(table, target="y", family="ordinal", se=se)
    X, y = model.inputs(table), table["y"].to_numpy()
    parameters = np.r_[model.thresholds.coef, model.coef[:-1, 0].repeat(3)]
    scores, information = compute_scores(X, y, parameters), compute_information(X, y, parameters)
    null = np.eye(5).repeat([1, 1, 1, 3, 3], axis=0)
    expected = []
    for entries in [4, 5], [7, 8], [4, 5, 7, 8]:
        extension = np.eye(9)[:, entries]
        extension -= null @ np.linalg.solve(null.T @ information @ null, null.T @ information @ extension)
        variance = extension.T @ (information if se == "model" else scores.T @ scores) @ extension
        score = scores.sum(axis=0) @ extension
        expected.append(score @ np.linalg.solve(variance, score))
    tests = ogive.compute_proportional_odds_tests(model, table)
    assert tests.select("term", "df").rows() == [("x0", 2), ("x1", 2), ("(all)", 4)]
    assert_allclose(tests["statistic"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("row_count", "zero_count", "df"), [(40, 0, 1), (200, 0, 2), (1000, 0, 10), (150, 105, 1)]
)
def test_proportional_odds_test_merges_classes_by_sample_size(row_count, zero_count, df):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"x": rng.standard_normal(row_count), "y": (rng.permutation(row_count) - zero_count).clip(0)}
    )
    tests = ogive.compute_proportional_odds_tests(ogive.fit(table, target="y", family="ordinal"), table)
    assert tests["df"][0] == df


def test_proportional_odds_test_finds_the_column_that_violates_it(make_ordinal_table):
    table = make_ordinal_table(2000, 40, 3)
    table = table.with_columns(y=pl.when(pl.col("x2") > 0).then(10 + pl.col("y") // 2).otherwise("y"))
    tests = ogive.compute_proportional_odds_tests(ogive.fit(table, target="y", family="ordinal"), table)
    assert tests["term"][tests["p"][:3].arg_min()] == "x2" and tests["p"][2] < 1e-10


@pytest.mark.parametrize(("l1_ratio", "max_dense_columns"), [(0, 1000), (0, 0), (0.5, 1000), (1, 1000)])
def test_penalized_fit_meets_optimality_conditions(
    make_ordinal_table, monkeypatch, l1_ratio, max_dense_columns
):
    monkeypatch.setattr(solve, "MAX_DENSE_COLUMNS", max_dense_columns)
    table, C = make_ordinal_table(150, 6, 10), 0.1
    model = ogive.fit(table, target="y", family="ordinal", C=C, l1_ratio=l1_ratio, standardize=False)
    scores = C * compute_scores(model.inputs(table), table["y"].to_numpy(), get_parameters(model)).sum(axis=0)
    slopes = model.coef[:-1, 0]
    subgradient = np.where(slopes, l1_ratio * np.sign(slopes), scores[5:].clip(-l1_ratio, l1_ratio))
    assert model.estimation.converged and slopes.all() == (l1_ratio == 0)
    assert_allclose(scores, np.r_[np.zeros(5), subgradient + (1 - l1_ratio) * slopes], atol=2e-5)


@pytest.mark.parametrize(("penalty", "class_count"), [("ridge", 90), ("lasso", 4)])
def test_cross_validation_shrinks_noise(make_ordinal_table, penalty, class_count):
    table = make_ordinal_table(90, class_count, 20)
    chosen = ogive.fit(table, target="y", family="ordinal", penalty=penalty, cv=3)
    unpenalized = ogive.fit(table, target="y", family="ordinal")
    errors = [
        np.linalg.norm(model.coef[:-1, 0] - np.r_[1, -0.5, [0] * 18]) for model in (chosen, unpenalized)
    ]
    assert errors[0] < 0.8 * errors[1]


def test_thousands_of_outcomes(make_ordinal_table, tmp_path):
    table = make_ordinal_table(3000, 3000).with_columns(pl.col("y") / 8)
    ogive.fit(table, target="y", family="ordinal").save(tmp_path / "model.json")
    model = ogive.load(tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 1_000_000 and len(str(model).splitlines()) < 60
    assert (np.abs(model.coef[:-1, 0] - [1, -0.5]) < 3 * model.uncertainty.se[:-1, 0]).all()
    X, y = model.inputs(table), (8 * table["y"]).cast(int).to_numpy()
    expected = compute_log_likelihoods(X, y, model.thresholds.coef, model.coef[:-1])
    evaluation = model.evaluate(table)
    assert evaluation.log_loss == pytest.approx(-expected.mean(), rel=1e-9)
    assert evaluation.classes[0] == "0.0 to 37.375" and np.shape(evaluation.confusion) == (10, 10)
    # A new value counts as the next class above it.
    assert model.evaluate(table.with_columns(pl.col("y") - 0.01)).log_loss == evaluation.log_loss
    assert ogive.compute_contrast(model, "2 * x0")["se"][0] == pytest.approx(2 * model.uncertainty.se[0, 0])
    assert_allclose(model.predict_proba(table[:5]).sum(axis=1), 1, rtol=1e-9)


def test_two_classes_equal_logistic_regression(cohort):
    binary, ordinal = (
        ogive.fit(cohort, formula="disease ~ age", family=name) for name in ("auto", "ordinal")
    )
    assert_allclose(get_parameters(ordinal), binary.coef[::-1, 0] * [-1, 1], rtol=1e-8)
    assert_allclose(get_standard_errors(ordinal), binary.coefficients()["se"], rtol=1e-8)
    assert ordinal.evaluations[0].roc_auc == pytest.approx(binary.evaluations[0].roc_auc)


def test_model_without_terms_has_the_observed_proportions(cohort):
    model = ogive.fit(cohort, formula="stage ~ 1", family="ordinal")
    cumulative = np.array([375, 505]) / 600
    assert_allclose(expit(model.thresholds.coef), cumulative)
    assert_allclose(model.thresholds.uncertainty.se[:, 0], (600 * cumulative * (1 - cumulative)) ** -0.5)


def test_units_and_collinear_columns_change_nothing_else(cohort):
    expected = ogive.fit(cohort, formula="stage ~ age + bmi", family="ordinal")
    table = cohort.with_columns(age=1.7e9 + 86400.0 * pl.col("age"), copy=2 * pl.col("bmi"))
    model = ogive.fit(table, formula="stage ~ age + bmi + copy", family="ordinal")
    assert model.estimation.aliased == ["copy"]
    assert_allclose(model.coefficients()["z"], expected.coefficients()["z"], rtol=1e-7)
    limits = [each.predict_proba(rows, intervals=True) for each, rows in ((model, table), (expected, cohort))]
    assert_allclose(*limits, rtol=1e-6)


@all_links
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": np.arange(30.0)}, "completely separated by a"),
        ({"a": np.arange(30) >= 27}, "quasi-completely separated by a"),
        ({"a": np.arange(30) + 9 * np.cos(np.arange(30)), "b": np.cos(np.arange(30))}, "by . and . together"),
    ],
)
def test_separation_is_diagnosed(link, columns, message):
    table = pl.DataFrame({"noise": np.sin(np.arange(30) ** 2), **columns, "y": np.arange(30) // 10})
    with pytest.raises(SeparationError, match=message):
        ogive.fit(table, target="y", family="ordinal", link=link, penalty="none")


def test_only_separation_at_every_threshold_needs_a_penalty():
    table = pl.DataFrame({"a": [1.0, 2, 3, 4, 6, 8, 5, 7, 9], "y": np.arange(9) // 3})
    assert ogive.fit(table, target="y", family="ordinal").estimation.penalty == "none"
    separated = table.with_columns(pl.col("a").sort())
    assert "separated by a" in ogive.fit(separated, target="y", family="ordinal", cv=3).estimation.reason


def test_class_order_sets_the_signs(cohort):
    table, order = cohort.with_columns(pl.col("stage").cast(str)), ["none", "mild", "severe"]
    forward, backward = (ogive.fit(table, formula=FORMULA, class_order=order[::step]) for step in (1, -1))
    assert forward.classes == order and backward.classes == order[::-1]
    assert [row["term"] for row in forward.summary().to_dict()["thresholds"]] == ["none|mild", "mild|severe"]
    assert_allclose(forward.coef, -backward.coef, rtol=1e-8)
    assert any(
        "'fatal'" in note for note in ogive.fit(table, formula=FORMULA, class_order=[*order, "fatal"]).notes
    )


def test_ordered_target_gets_a_note(cohort):
    unordered = cohort.with_columns(pl.col("stage").cast(str))
    notes = [" ".join(ogive.fit(table, formula=FORMULA).notes) for table in (cohort, unordered)]
    assert ["family=ordinal" in text for text in notes] == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_order": None, "family": "ordinal"}, "needs class_order"),
        ({"class_order": ["none", "mild"]}, "lacks 'severe'"),
        ({"class_order": ["none", "mild", "severe", "mild"]}, "'mild' more than once"),
        ({"family": "multinomial"}, "class_order cannot be used with family multinomial"),
        ({"penalty": "firth"}, "firth cannot be used with family ordinal"),
        ({"positive": "mild"}, "positive cannot be used with family ordinal"),
        ({"baseline": {"stage": "mild"}}, "baseline cannot name an ordinal target"),
        ({"formula": "stage ~ age - 1"}, "cannot omit the intercept"),
        ({"penalty": "ridge", "cv": "loo"}, "cv cannot be used as loo"),
        ({"class_order": None, "family": "binomial"}, "binomial cannot have 3 classes"),
    ],
)
def test_unsupported_combination_is_refused(cohort, options, message):
    defaults = {"formula": FORMULA, "class_order": ["none", "mild", "severe"]}
    with pytest.raises(InputError, match=message):
        ogive.fit(cohort.with_columns(pl.col("stage").cast(str)), **defaults | options)

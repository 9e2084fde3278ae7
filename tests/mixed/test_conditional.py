"""Conditional logistic regression against closed forms and enumeration."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import nchypergeom_fisher
from scipy.stats.contingency import odds_ratio

import ogive
from ogive.errors import InputError, SeparationError
from ogive.families import build_stratum_batches


def enumerate_outcomes(size, event_count):
    return np.array(
        [np.isin(range(size), events) for events in combinations(range(size), event_count)], float
    )


@pytest.mark.parametrize("scale", [1, 30, 1000])
def test_moments_equal_enumeration(scale):
    rng = np.random.default_rng(scale)
    sizes = rng.integers(2, 11, 60)
    codes, event_counts = rng.permutation(np.repeat(np.arange(60), sizes)), rng.integers(1, sizes)
    predictor, X = scale * rng.standard_normal(len(codes)), rng.standard_normal((len(codes), 3))
    for batch in build_stratum_batches(codes, event_counts):
        moments, log_normalizer, covariance = batch.compute_moments(predictor, X), 0, np.zeros((3, 3))
        for column, padded in enumerate(batch.rows.T):
            rows = padded[padded >= 0]
            outcomes = enumerate_outcomes(len(rows), event_counts[codes[rows[0]]])
            probabilities = softmax(outcomes @ predictor[rows])
            log_normalizer += logsumexp(outcomes @ predictor[rows])
            covariance += np.cov((outcomes @ X[rows]).T, aweights=probabilities, bias=True)
            for actual, indicators in (
                (moments.event_probability, outcomes),
                (moments.non_event_probability, 1 - outcomes),
            ):
                np.testing.assert_allclose(
                    actual[: len(rows), column], probabilities @ indicators, 1e-9, 1e-200
                )
        assert moments.log_normalizer == pytest.approx(log_normalizer, rel=1e-11)
        np.testing.assert_allclose(moments.covariance, covariance, atol=1e-11)


def test_matched_pairs_give_ratio_of_discordant_pairs(pairs):
    summary = ogive.fit(pairs, target="y", strata="pair").summary().to_dict()
    [term] = summary["terms"]
    assert (summary["family"], summary["strata"], term["term"]) == ("conditional", "pair", "x")
    assert (term["odds_ratio"], term["se"]) == pytest.approx((3, np.sqrt(1 / 30 + 1 / 10)), rel=1e-7)
    assert summary["null_log_likelihood"] == pytest.approx(-60 * np.log(2))


def test_stratum_of_4000_rows_gives_fishers_conditional_estimate():
    counts = np.array([[1300, 600], [800, 1300]])
    table = pl.DataFrame(
        {"y": np.repeat([1, 1, 0, 0], counts.ravel()), "x": np.repeat([1, 0, 1, 0], counts.ravel()), "g": 0}
    )
    term = ogive.fit(table, target="y", strata="g").coefficients().row(0, named=True)
    expected = odds_ratio(counts).statistic
    assert term["odds_ratio"] == pytest.approx(expected, rel=1e-8)
    assert term["se"] == pytest.approx(nchypergeom_fisher(4000, 2100, 1900, expected).var() ** -0.5, rel=1e-5)


def test_uninformative_strata_and_constant_columns_are_reported(pairs):
    extra = pl.DataFrame({"y": [0, 0, 1], "x": [0, 1, 1], "pair": [70, 70, 71]})
    table = pl.concat([pairs, extra]).with_columns(
        age=1.7e9 + pl.col("pair") * 0.1, twice=2 * pl.col("x") + pl.col("pair")
    )
    model = ogive.fit(table, target="y", strata="pair")
    assert model.coefficients()["odds_ratio"].to_list() == pytest.approx([3])
    assert model.estimation.rows == 120
    assert model.notes[:3] == [
        "Left out 3 of 123 rows whose outcome the groups alone determine: 2 of 62 strata of 'pair' "
        "had only one outcome.",
        "Left out 'age': constant within each stratum of 'pair'.",
        "Left out 'twice': exactly collinear with x.",
    ]
    evaluation = model.evaluate(table)
    assert (evaluation.scored_on, evaluation.rows) == ("training", 120)


def test_prediction_is_choice_probability_with_delta_method_limits(panel):
    model = ogive.fit(panel, target="y", features=["x", "z"], strata="unit")
    choices = pl.DataFrame(
        {"x": [51.0, 52, 50, 53, 49], "z": [0.0, 1, 2, 0, 1], "unit": ["new", "other", "new", "other", "new"]}
    )
    result, coef = model.predict_proba(choices, intervals=True), model.coef[:-1, 0]
    X = choices.select("x", "z").to_numpy()
    np.testing.assert_allclose(result.probability[::2, 1], softmax(X[::2] @ coef))
    difference = X[1] - X[3]
    low = difference @ coef - 1.959964 * np.linalg.norm(difference @ model.root[:-1])
    assert result.low[1, 1] == pytest.approx(1 / (1 + np.exp(-low)), rel=1e-6)
    with pytest.raises(InputError, match="'unit' has no value"):
        model.predict(choices.with_columns(unit=pl.Series(["a", None, "a", "b", "b"])))


def test_pairs_equal_regression_on_differences_with_robust_errors_and_offset():
    rng = np.random.default_rng(1)
    X, shift, site = rng.standard_normal((200, 2, 2)), rng.standard_normal((200, 2)), rng.integers(0, 40, 200)
    differences = pl.DataFrame(X[:, 0] - X[:, 1], ["a", "b"]).with_columns(
        shift=shift[:, 0] - shift[:, 1], site=site
    )
    y = (differences["a"].to_numpy() + rng.logistic(size=200) > 0).astype(int)
    table = pl.DataFrame(X.reshape(400, 2), ["a", "b"]).with_columns(
        y=np.c_[y, 1 - y].ravel(), shift=shift.ravel(), site=site.repeat(2), pair=np.arange(400) // 2
    )
    for options in {}, {"se": "hc0"}, {"cluster": "site"}:
        expected = ogive.fit(
            differences.with_columns(y=y), formula="y ~ a + b + offset(shift) - 1", **options
        )
        actual = ogive.fit(table, formula="y ~ a + b + offset(shift) + strata(pair)", **options)
        np.testing.assert_allclose(
            actual.coefficients()["coef", "se"], expected.coefficients()["coef", "se"], 1e-6
        )


@pytest.mark.parametrize("option", ["strata", "fixed_effects"])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.col("y") + 5 * pl.col("region"), "completely separated by s;"),
        (pl.col("y") * (pl.col("period") == 0), r"quasi-completely separated, in \d+ rows, by s;"),
        (pl.col("y") + pl.col("z"), "completely separated by .*z and s together"),
    ],
)
def test_separation_within_groups_is_diagnosed(panel, option, column, message):
    with pytest.raises(SeparationError, match=message):
        ogive.fit(panel.with_columns(s=column), target="y", features=["x", "z", "s"], **{option: "unit"})


def test_validation_keeps_strata_whole(pairs):
    model = ogive.fit(pairs, target="y", strata="pair", validate=4)
    training, held_out = model.evaluations
    assert np.sum(held_out.confusion) == 120
    assert training.log_loss < held_out.log_loss < np.log(2)

"""Small tables with edge cases, each beside its exact answer, run through `ogive fit --json`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.cli import run

CASE_DIRECTORY = Path(__file__).parent
CASES = {path.stem: json.loads(path.read_text()) for path in sorted(CASE_DIRECTORY.glob("*.json"))}
PENALTIES = {"l2": "ridge", "l1": "lasso", "none": "none", "firth": "firth"}
ALTERNATIVES = {
    "constant-column": ("if_batch_is_dropped", ["batch", "constant"]),
    "dummy-trap": ("if_blue_is_dropped", ["blue", "collinear", "red", "green"]),
    "missing-values": ("if_rows_are_dropped", ["30", "100", "x2"]),
}


def build_arguments(name, penalty=None):
    fit = CASES[name]["fit"]
    arguments = ["fit", str(CASE_DIRECTORY / f"{name}.csv"), "--target", "y", "--json"]
    arguments += ["--penalty", penalty or PENALTIES[fit["penalty"]]]
    if "C" in fit:
        arguments += ["--C", str(fit["C"]), "--no-standardize"]
    if fit["weights"] != "none":
        arguments += ["--weights", "w"]
    if "sampling" in fit["weights"]:
        arguments += ["--weight-kind", "sampling"]
    if "class_weight" in fit:
        arguments += ["--class-weight", fit["class_weight"]]
    return arguments


@pytest.fixture
def run_fit(capsys):
    def fit(arguments):
        status = run(arguments)
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out)

    return fit


def test_case_count():
    assert len(CASES) == 25


@pytest.mark.parametrize("name", [n for n in CASES if "coef" in CASES[n]["expect"] or n in ALTERNATIVES])
def test_estimates_match_expected(name, run_fit):
    expect, arguments, mentions = CASES[name]["expect"], build_arguments(name), []
    if name in ALTERNATIVES:
        key, mentions = ALTERNATIVES[name]
        expect = expect[key]
    if "profile_interval_95" in expect:
        arguments += ["--intervals", "profile"]
    result = run_fit(arguments)
    terms = {term["term"]: term for term in result["terms"]}

    def approximate(value):
        return pytest.approx(value, rel=expect["rtol"], abs=0)

    assert {n: term["coef"] for n, term in terms.items()} == approximate(
        {**expect["coef"], "intercept": expect["intercept"]}
    )
    if "std_err" in expect:
        assert {n: term["se"] for n, term in terms.items()} == approximate(
            {**expect["std_err"], "intercept": expect["intercept_std_err"]}
        )
    if "log_likelihood" in expect:
        assert result["log_likelihood"] == approximate(expect["log_likelihood"])
    if "positive_class" in expect:
        assert str(result["positive"]) == expect["positive_class"]
    for term, limits in expect.get("profile_interval_95", {}).items():
        assert [terms[term]["low"], terms[term]["high"]] == approximate(limits)
    if result["C"] is not None:
        assert all(term[key] is None for term in terms.values() for key in ("se", "z", "p", "low", "high"))
    if mentions:
        assert any(all(word in note for word in mentions) for note in result["notes"])


@pytest.mark.parametrize("name", [name for name in CASES if "error_mentions" in CASES[name]["expect"]])
def test_invalid_case_is_rejected(name, capsys):
    assert run(build_arguments(name)) != 0
    output = capsys.readouterr()
    assert not output.out
    assert "unexpectedly" not in output.err
    assert all(word in output.err.lower() for word in CASES[name]["expect"]["error_mentions"])


def test_category_named_na_is_level(run_fit):
    result = run_fit(build_arguments("category-named-na"))
    coef = {term["term"]: term["coef"] for term in result["terms"]}
    assert result["rows"] == 83
    for region, probability in CASES["category-named-na"]["expect"]["probability_by_region"].items():
        odds = np.exp(coef["intercept"] + coef.get(f"region[{region}]", 0))
        assert odds / (1 + odds) == pytest.approx(probability, rel=1e-6)


def test_indicate_keeps_incomplete_rows(run_fit):
    result = run_fit([*build_arguments("missing-values"), "--missing", "indicate"])
    assert result["rows"] == 100
    assert any("x2" in note and "30" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("name", "columns"), [("complete-separation", "x1 x2"), ("quasi-separation", "flag")]
)
def test_separation_gets_firth_by_default(name, columns, run_fit):
    result = run_fit(build_arguments(name, "auto"))
    assert result["penalty"] == "firth"
    assert all(word in result["reason"] for word in ["separated", *columns.split()])


def test_unpenalized_intercept_matches_event_rate():
    path = CASE_DIRECTORY / "intercept-not-penalised.csv"
    model = ogive.fit(path, target="y", C=0.01, standardize=False)
    assert model.predict_proba(path)[:, 1].mean() == pytest.approx(pl.read_csv(path)["y"].mean(), rel=1e-8)

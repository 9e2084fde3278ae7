import csv
import io
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive import format_odds_ratios, tabulate_odds_ratios
from ogive.errors import InputError

FORMULA = "disease ~ age + smoking + sex"
ESTIMATES = ["odds_ratio", "odds_ratio_low", "odds_ratio_high", "p"]
CRUDE_ESTIMATES = [f"crude_{name}" for name in ESTIMATES]


@pytest.fixture(scope="module")
def table(cohort):
    return tabulate_odds_ratios(ogive.fit(cohort, formula=FORMULA), cohort, per={"age": 10})


def test_estimates_match_r(table, r_results):
    estimated = table.filter(~pl.col("is_reference"))
    assert_allclose(estimated[ESTIMATES], r_results["adjusted"], rtol=1e-6)
    assert_allclose(estimated[CRUDE_ESTIMATES], r_results["crude"], rtol=1e-6)
    for name in "overall_p", "crude_overall_p":
        assert_allclose(table.unique("column", maintain_order=True)[name], r_results[name], rtol=1e-6)


def test_every_level_has_row_with_counts(table, cohort):
    assert table["level"].to_list() == ["per 10", "never", "current", "former", "female", "male"]
    assert table.filter("is_reference")["term", "odds_ratio", "p"].rows() == [
        ("smoking[never]", 1.0, None),
        ("sex[female]", 1.0, None),
    ]
    for column, level, events, n in table["column", "level", "events", "n"].rows():
        rows = cohort if column == "age" else cohort.filter(pl.col(column) == level)
        assert (events, n) == (rows["disease"].sum(), len(rows))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster": "site", "se": "hc1", "level": 0.9},
        {"weights": "weight"},
        {"weights": "site", "offset": "weight"},
        {"penalty": "firth"},
        {"intervals": "profile"},
        {"class_weight": {"1": 3}},
    ],
)
def test_crude_fit_has_rows_and_options_of_model(cohort, options):
    incomplete = cohort.with_columns(pl.when(pl.col("bmi") < 33).then("age"))
    result = tabulate_odds_ratios(ogive.fit(incomplete, formula=FORMULA, **options), incomplete)
    expected = ogive.fit(incomplete.drop_nulls(), formula="disease ~ smoking", **options).coefficients()
    assert_allclose(result[2:4][CRUDE_ESTIMATES], expected[1:][ESTIMATES], rtol=1e-6)
    weights = incomplete.drop_nulls()["site"]
    assert result["n"][0] == (weights.sum() if options.get("weights") == "site" else len(weights))


def test_curves_intervals_indicators_and_interactions(cohort):
    cohort = cohort.with_columns(is_heavy=(pl.col("weight") > 3).cast(int))
    formula = "disease ~ rcs(bmi, 4) + cut(age, c(30, 60, 90)) + is_heavy + smoking * sex"
    model = ogive.fit(cohort, formula=formula)
    rows = tabulate_odds_ratios(model, cohort).rows_by_key(["column", "level"], named=True, unique=True)
    assert rows["bmi", "non-linear"]["odds_ratio"] is None
    assert rows["bmi", "non-linear"]["overall_p"] == ogive.column_tests(model, cohort)["p"][0]
    assert (
        rows["age", "(30,60]"]["is_reference"] and rows["age", "(30,60]"]["n"] == (cohort["age"] <= 60).sum()
    )
    assert rows["is_heavy", "1"]["n"] == 600 - rows["is_heavy", "0"]["n"] == cohort["is_heavy"].sum()
    assert rows["smoking", "current"]["condition"] == "sex = female"
    assert rows["smoking:sex", "smoking[current]:sex[male]"]["crude_odds_ratio"] is None


def test_polynomial_has_no_odds_ratio(cohort):
    model = ogive.fit(cohort, formula="disease ~ bmi + I(bmi ** 2)")
    assert tabulate_odds_ratios(model, cohort)["level", "odds_ratio"].rows() == [("non-linear", None)]
    with pytest.raises(InputError, match="not a plain numeric term"):
        tabulate_odds_ratios(model, cohort, per={"bmi": 5})


def test_collinear_level_has_only_crude_odds_ratio(cohort, table):
    cohort = cohort.with_columns(smokes=pl.col("smoking") == "current")
    result = tabulate_odds_ratios(ogive.fit(cohort, formula="disease ~ smokes + smoking"), cohort)
    assert result[3]["term", "odds_ratio"].row(0) == ("smoking[current]", None)
    assert_allclose(result["crude_odds_ratio"][3:], table["crude_odds_ratio"][2:4])


def test_multinomial_table_has_rows_for_each_class(cohort):
    model = ogive.fit(cohort, formula="stage ~ sex", baseline={"stage": "none"})
    result = tabulate_odds_ratios(model, cohort)
    assert result["class"].to_list() == ["mild", "mild", "severe", "severe"]
    assert result["events"][2:].sum() == (cohort["stage"] == "severe").sum()
    assert_allclose(result["crude_odds_ratio"], result["odds_ratio"], rtol=1e-7)
    assert "Outcome: severe" in format_odds_ratios(result)


def test_stata_value_labels_reach_table(cohort, table, tmp_path):
    coded = cohort.select("disease", "age", "sex", pl.col("smoking").to_physical().cast(int)).to_pandas()
    labels = {"smoking": {0: "never", 1: "current", 2: "former"}, "disease": {0: "well", 1: "ill"}}
    pyreadstat.write_dta(coded, path := tmp_path / "cohort.dta", variable_value_labels=labels)
    result = tabulate_odds_ratios(ogive.fit(path, formula=FORMULA), path, per={"age": 10})
    assert format_odds_ratios(result) == format_odds_ratios(table)


@pytest.mark.parametrize(
    ("options", "per", "message"),
    [
        ({"penalty": "ridge", "C": 1}, None, "standard errors"),
        ({}, {"agee": 10}, "did you mean 'age'"),
        ({}, {"sex": 10}, "not a plain numeric term"),
        ({}, {"age": 0}, "positive number"),
    ],
)
def test_invalid_request_is_refused(cohort, options, per, message):
    with pytest.raises(InputError, match=message):
        tabulate_odds_ratios(ogive.fit(cohort, formula=FORMULA, **options), cohort, per=per)


def test_other_table_is_refused(cohort, interaction_model):
    with pytest.raises(InputError, match="fitted on"):
        tabulate_odds_ratios(interaction_model, cohort[1:])


def test_formats_hold_same_numbers(table, tmp_path):
    for suffix in "md", "tex", "csv", "html":
        ogive.write_odds_ratios(table, path := tmp_path / f"table.{suffix}")
        text = path.read_text(encoding="utf-8").replace("--", "–")
        assert all(
            cell in text for cell in ("2.19 (1.47–3.28)", "3.35 (2.15–5.24)", "1 (reference)", "0.104")
        )
    with pytest.raises(InputError, match="must end in"):
        ogive.write_odds_ratios(table, tmp_path / "table.docx")


def test_labels_stay_text_in_every_format(cohort):
    level, column = r"=1+<b>|*x* 50% & \input{a}_$", "@cmd"
    special = cohort.select("disease", pl.Series(column, np.where(cohort["sex"] == "male", level, "a")))
    table = tabulate_odds_ratios(ogive.fit(special, target="disease"), special)

    texts, parser = [], HTMLParser()
    parser.handle_data = lambda text: texts.append(text.strip())
    parser.feed(format_odds_ratios(table, "html"))
    assert level in texts
    assert list(csv.reader(io.StringIO(format_odds_ratios(table, "csv"))))[2][:2] == [
        f"'{column}",
        f"'{level}",
    ]
    assert r"=1+&lt;b&gt;\|\*x\* 50% &amp; \\input\{a\}\_\$ |" in format_odds_ratios(table, "markdown")
    expected = r"=1+\textless{}b\textgreater{}\textbar{}{*}x{*} 50\% \& \textbackslash{}input\{a\}\_\$ &"
    assert expected in format_odds_ratios(table, "latex")


def test_colon_in_column_name_is_not_read_as_interaction(cohort):
    data = cohort.rename({"age": "Q1: age"})
    model = ogive.fit(data, formula="disease ~ `Q1: age` * sex")
    rows = list(csv.reader(io.StringIO(format_odds_ratios(tabulate_odds_ratios(model, data), "csv"))))
    assert rows[1][0] == "Q1: age (Adjusted OR at sex = female)"
    assert rows[-1][0] == "Q1: age:sex[male]"

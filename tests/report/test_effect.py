import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ogive
from ogive import report
from ogive.errors import InputError

ROOT = Path(__file__).parents[2]
COHORT = pl.read_csv(ROOT / "examples" / "cohort.csv")


@pytest.fixture(scope="module")
def model():
    return ogive.fit(COHORT, formula="disease ~ rcs(bmi, 4) + age + smoking")


def plot_effect(model, column, **options):
    return report.plot_effect(model, column, Figure().add_subplot(), **options)


def get_ends(ax):
    """The estimate and the limits at both ends of the curve."""
    (x, y), band = ax.lines[0].get_data(), ax.collections[0].get_paths()[0].vertices
    return np.array([[y[end], *np.unique(band[band[:, 0] == x[end], 1])] for end in (0, -1)])


def test_curves_and_bands_match_rms(model):
    expected = json.loads((ROOT / "tests" / "postestimation" / "references.json").read_text())
    assert_allclose(
        get_ends(plot_effect(model, "bmi", at={"age": 60, "smoking": "never"})), expected["curve"], rtol=1e-6
    )
    assert_allclose(
        np.exp(get_ends(plot_effect(model, "bmi", reference=25))), expected["curve_ratios"], rtol=1e-6
    )


@pytest.mark.parametrize(
    "options", [{}, {"penalty": "ridge", "C": 1}, {"class_order": ["none", "mild", "severe"]}]
)
def test_curve_for_each_class_and_level_is_prediction(options):
    model = ogive.fit(COHORT, formula="stage ~ log(bmi) * sex + age", **options)
    x, y = plot_effect(model, "bmi", by="sex").lines[5].get_data()
    rows = pl.DataFrame({"bmi": x}).with_columns(sex=pl.lit("male"), age=COHORT["age"].mean())
    assert_allclose(y, model.predict_proba(rows)[:, 2])


def test_dates_offsets_and_text_do_not_prevent_plot():
    table = COHORT.with_columns(
        day=pl.date(1950 + pl.col("age"), 1, 1), note=pl.format("a {} smoker", "smoking")
    )
    model = ogive.fit(table, target="disease", features=["day"], text=["note"], offset="weight", C=1)
    x, y = plot_effect(model, "day").lines[0].get_data()
    rows = pl.DataFrame({"day": x.astype("datetime64[us]")}).with_columns(note=pl.lit(""), weight=0.0)
    assert_allclose(y, model.predict_proba(rows)[:, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("bmii", {}, "did you mean 'bmi'"),
        ("bmi", {"by": "age"}, "by must be"),
        ("bmi", {"at": {"bmi": 20}}, "only one of"),
        ("bmi", {"scale": "logit"}, "scale must be"),
        ("bmi", {"scale": "probability", "reference": 25}, "reference applies"),
    ],
)
def test_invalid_request_is_refused(model, column, options, message):
    with pytest.raises(InputError, match=message):
        plot_effect(model, column, **options)


def test_report_has_curve_and_bootstrap_scores(tmp_path):
    table = COHORT.rename({"bmi": '"><b>'})
    model = ogive.fit(table, formula='disease ~ ns(`"><b>`, 3) + age', validate="bootstrap", resamples=2)
    report.write_report(model, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page and page.count("<h3>Association with") == 1
    assert "Test of non-linearity" in page and f"<dd>{model.evaluations[1].roc_auc:.4f}</dd>" in page


def test_decision_curve_needs_two_classes(model):
    ax = report.plot_decision_curve(model, Figure().add_subplot())
    thresholds, treat_all = ax.lines[1].get_data()
    rate = COHORT["disease"].mean()
    assert_allclose(treat_all, rate - (1 - rate) * thresholds / (1 - thresholds), atol=1e-12)
    with pytest.raises(InputError, match="two classes"):
        report.plot_decision_curve(ogive.fit(COHORT, formula="stage ~ age"))

"""Grouped models through formulas, files and the command line; R's results; and what is refused."""

import json

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.cli import run
from ogive.errors import InputError
from ogive.report import write_report

KINDS = ["strata", "fixed_effects", "random_intercepts"]


@pytest.mark.parametrize(
    "name",
    [
        *("bacteria_conditional", "infert_conditional", "verbagg_fixed"),
        *("bacteria_mixed_25", "cbpp_mixed_1", "cbpp_mixed_25", "verbagg_crossed"),
    ],
)
def test_fit_matches_r(data_dir, name):
    reference = json.loads((data_dir / "family-reference" / f"{name}.json").read_text())
    summary = ogive.fit(data_dir / "files" / reference["data"], **reference["options"]).summary().to_dict()
    for key, rtol in ("coef", reference["rtol"]), ("se", reference["rtol_se"]):
        expected = {term: values[key] for term, values in reference["terms"].items()}
        assert {term["term"]: term[key] for term in summary["terms"]} == pytest.approx(expected, rel=rtol)
    sds = {effect["group"]: effect["sd"] for effect in summary["random_effects"] or []}
    assert sds == pytest.approx(reference.get("random_effect_sd", {}), rel=reference["rtol"])
    for key in reference.keys() & {"rows", "log_likelihood"}:
        assert summary[key] == pytest.approx(reference[key], rel=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ strata(unit) + x + kind", {"strata": "unit"}),
        ("y ~ 0 + x + kind + strata(region, member)", {"strata": "unit", "family": "conditional"}),
        ("y ~ x + kind | unit + period", {"fixed_effects": ["unit", "period"]}),
        ("y ~ . - z - w - shift - unit - period | region^member", {"fixed_effects": "region:member"}),
        ("y ~ x + (1|unit) + kind", {"random_intercepts": "unit"}),
    ],
)
def test_formula_equals_options(panel, formula, options):
    expected = ogive.fit(panel, target="y", features=["x", "kind"], **options).coefficients()
    actual = ogive.fit(panel, formula=formula).coefficients()
    assert actual["term"].to_list() == expected["term"].to_list()
    np.testing.assert_allclose(actual["coef", "se"], expected["coef", "se"], 1e-7)


@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_command_line_model_file_and_report(panel, kind, tmp_path, capsys):
    table, path = tmp_path / "panel.csv", tmp_path / "model.json"
    panel.write_csv(table)
    flags = ["--target", "y", "--features", "x,kind", f"--{kind.replace('_', '-')}", "unit"]
    assert run(["fit", str(table), *flags, "--out", str(path), "--json"]) == 0
    loaded, expected = (
        ogive.load(path),
        ogive.fit(panel, target="y", features=["x", "kind"], **{kind: "unit"}),
    )
    assert json.loads(capsys.readouterr().out) == loaded.summary().to_dict()
    assert str(loaded) == str(expected)
    np.testing.assert_allclose(
        loaded.predict_proba(table, intervals=True), expected.predict_proba(panel, intervals=True), 1e-5
    )
    assert loaded.evaluate(table).scored_on == "training"
    assert run(["groups", str(path), "--out", str(tmp_path / "groups.csv")]) == (kind == "strata")
    assert run(["diagnose", str(path), str(table)]) == 0
    write_report(loaded, tmp_path / "report.html")
    assert "Odds ratios compare rows of one" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", KINDS)
def test_rows_without_group_are_dropped_and_namibia_is_not(panel, kind):
    codes = dict(enumerate(["NA", "ZA", "BW", "AO", "ZM", "ZW", "MZ", None]))
    table = panel.with_columns(country=pl.col("region").replace_strict(codes))
    options = {"target": "y", "features": "x"}
    model = ogive.fit(table, **options, **{kind: "country"})
    expected = ogive.fit(panel.filter(pl.col("region") < 7), **options, **{kind: "region"})
    np.testing.assert_allclose(model.coef, expected.coef, 1e-6)
    assert "Left out 60 of 480 rows with a missing value: 'country' (60)." in model.notes
    with pytest.raises(InputError, match="every row needs a group"):
        ogive.fit(table, **options, missing="error", **{kind: "country"})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("penalty firth", {"penalty": "firth"}),
        ("option C", {"C": 1}),
        ("option link", {"link": "probit"}),
        ("family ordinal", {"family": "ordinal"}),
        ("option class_weight", {"class_weight": "balanced"}),
        ("option lower", {"lower": {"x": 0}}),
        ("option survey_strata", {"survey_strata": "region"}),
        ("option memory", {"memory": "500MB"}),
        ("two classes", {"target": "kind"}),
    ],
)
def test_unsupported_option_is_refused_by_name(panel, kind, message, options):
    with pytest.raises(InputError, match=f"{message}.*{kind}|{kind}.*{message}"):
        ogive.fit(panel, **{"target": "y", "features": "x", kind: "unit", **options})


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("conditional needs strata", {"family": "conditional"}),
        ("bias_correction", {"strata": "unit", "bias_correction": False}),
        ("quadrature_points", {"quadrature_points": 5}),
        ("quadrature_points", {"random_intercepts": ["unit", "period"], "quadrature_points": 5}),
        ("both strata and fixed_effects", {"strata": "unit", "fixed_effects": "period"}),
        ("weights cannot be used with strata", {"strata": "unit", "weights": "w"}),
        ("sampling weights", {"random_intercepts": "unit", "weights": "shift"}),
        ("bias_correction is not defined", {"fixed_effects": "unit", "weights": "shift"}),
        ("cluster cannot split a group", {"strata": "unit", "cluster": "period"}),
        ("se cannot be robust", {"random_intercepts": ["unit", "period"], "se": "hc0"}),
        ("the groups determine region", {"strata": "unit", "features": "region"}),
        ("random slopes", {"features": None, "formula": "y ~ x + (1 + x | unit)"}),
        ("the same groups", {"random_intercepts": ["unit", "region:member"]}),
        ("another role", {"strata": "y"}),
    ],
)
def test_undefined_model_is_refused(panel, message, options):
    with pytest.raises(InputError, match=message):
        ogive.fit(panel, **{"target": "y", "features": "x", **options})


def test_category_with_few_rows_for_each_level_suggests_grouped_models(pairs):
    model = ogive.fit(pairs, target="y", categorical="pair")
    assert any(all(kind in note for kind in KINDS) for note in model.notes)

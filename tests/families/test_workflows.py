"""Links, ordinal models and surveys on the public reference data, out of core, and on the command line."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive.cli import run

ORDER = ["none", "mild", "severe"]
MODELS = {
    "probit": {"formula": "disease ~ age + smoking", "link": "probit", "cluster": "site"},
    "ordinal": {"formula": "stage ~ age + smoking", "class_order": ORDER, "cluster": "site"},
    "ordinal lasso": {"formula": "stage ~ age + smoking", "class_order": ORDER, "penalty": "lasso", "C": 0.2},
    "survey": {"formula": "stage ~ age", "class_order": ORDER, "weights": "weight", "survey_strata": "sex"},
}
REFERENCES = (
    "admissions_cloglog admissions_probit menarche_probit housing_ordinal wine_ordinal wine_ordinal_probit "
    "nhanes_survey"
)


@pytest.mark.parametrize("name", REFERENCES.split())
def test_fit_matches_public_reference(data_dir, name):
    reference = json.loads((data_dir / "family-reference" / f"{name}.json").read_text(encoding="utf-8"))
    summary = ogive.fit(data_dir / "files" / reference["data"], **reference["options"]).summary().to_dict()
    rows = {row["term"]: row for row in summary["terms"] + (summary["thresholds"] or [])}
    expected_rows = reference["terms"] | reference.get("thresholds", {})
    assert rows.keys() == expected_rows.keys()
    for term, expected in expected_rows.items():
        for key, value in expected.items():
            assert rows[term][key] == pytest.approx(
                value, rel=reference["rtol" if key == "coef" else "rtol_se"]
            )
    for key in reference.keys() & {"log_likelihood", "df_residual"}:
        assert summary[key] == pytest.approx(reference[key], rel=1e-9)


@pytest.mark.parametrize("storage", ["disk", "dask"])
@pytest.mark.parametrize("name", MODELS)
def test_partitioned_fit_equals_in_memory_fit(cohort, tmp_path, name, storage):
    cohort.sort("stage").write_csv(path := tmp_path / "cohort.csv")  # Most partitions then lack a class.
    expected = ogive.fit(path, **MODELS[name])
    if storage == "disk":
        model = ogive.fit(path, memory="300kB", **MODELS[name])
    else:
        frame = pytest.importorskip("dask.dataframe").read_csv(path, blocksize=8000)
        model = ogive.fit(frame, **MODELS[name])
    assert_allclose(model.predict_proba(path), expected.predict_proba(path), rtol=1e-6)
    columns = [each.coefficients()["se"].fill_null(0) for each in (model, expected)]
    assert_allclose(*columns, rtol=1e-7)


def test_commands_handle_an_ordinal_model(cohort, tmp_path, capsys):
    data, model, report = (str(tmp_path / name) for name in ("cohort.csv", "model.json", "report.html"))
    cohort.write_csv(data)

    def run_command(*arguments):
        assert not run([*arguments, "--json"])
        return json.loads(capsys.readouterr().out)

    options = [
        "--target",
        "stage",
        "--features",
        "age,smoking",
        "--class-order",
        "none,mild,severe",
        "--link",
        "probit",
    ]
    summary = run_command("fit", data, *options, "--validate", "3", "--out", model, "--report", report)
    assert (summary["family"], summary["link"], summary["classes"]) == ("ordinal", "probit", ORDER)
    assert "Odds ratio" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert run_command("evaluate", model, data)["log_loss"] == pytest.approx(-summary["log_likelihood"] / 600)
    tables = run_command("diagnose", model, data)
    assert tables.keys() == {"tests", "effects", "proportional-odds", "vif"}
    assert np.sum([row["effect"] for row in tables["effects"]]) == pytest.approx(0, abs=1e-12)

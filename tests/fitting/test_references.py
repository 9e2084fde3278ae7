"""Public data sets against R's results at full precision."""

import json

import numpy as np
import pytest

import ogive

SMALL = ["admissions", "spector", "saheart", "titanic", "challenger", "pima", "bacteria_cluster"]
GROUPED = ["challenger_grouped", "menarche"]
LARGE = ["adult", "bank", "telco", "spambase", "credit_card"]
GLMNET = ["saheart_lasso", "saheart_elasticnet", "golub_lasso", "golub_elasticnet"]


class Reference(dict):
    """R's results, and a way to repeat the fit."""

    def fit(self, **options):
        numbered = {name: f"column_{k}" for k, name in enumerate(self.get("read", {}).get("columns", []), 1)}
        self.names = {number: name for name, number in numbered.items()}
        for option in ("features", "categorical"):
            options[option] = [numbered.get(name, name) for name in self[option]]
        if "trials" in self:
            options["trials"] = self["trials"]
        options["missing"] = "drop" if "dropped" in self["rows"] else "indicate"
        self.model = ogive.fit(self.path, target=numbered.get(self["target"], self["target"]), **options)
        self.result = self.model.summary().to_dict()
        return self.result

    def get_values(self, statistic, label=None):
        def rename_term(term):
            column, bracket, level = term.partition("[")
            return self.names.get(column, column) + bracket + level

        return {rename_term(t["term"]): t[statistic] for t in self.result["terms"] if t.get("class") == label}

    def assert_matches(self, statistic, reference_key=None, tolerance=1e-6):
        expected = {name: term[reference_key or statistic] for name, term in self["terms"].items()}
        assert self.get_values(statistic) == pytest.approx(expected, rel=tolerance, abs=1e-300)


@pytest.fixture
def reference(data_dir, name):
    found = Reference(json.loads((data_dir / "reference" / f"{name}.json").read_text()))
    found.path = data_dir / "files" / found["data"]
    return found


def test_every_reference_is_covered(data_dir):
    covered = {*SMALL, *GROUPED, *LARGE, *GLMNET, "endometrial_firth", "hsbdemo_multinomial"}
    assert {path.stem for path in (data_dir / "reference").glob("*.json")} == covered


@pytest.mark.parametrize("name", SMALL + LARGE)
def test_maximum_likelihood(reference):
    result = reference.fit()
    assert (result["penalty"], result["rows"]) == ("none", reference["n"])
    assert str(result["positive"]) == str(reference["positive"])
    assert result["aliased"] == reference.get("aliased", [])
    assert list(reference.get_values("coef")) == list(reference["terms"])
    reference.assert_matches("coef")
    reference.assert_matches("se")
    names = {"log_likelihood": "loglik", "null_log_likelihood": "loglik_null"}
    for statistic in ("log_likelihood", "null_log_likelihood", "deviance", "null_deviance", "aic", "bic"):
        assert result[statistic] == pytest.approx(reference[names.get(statistic, statistic)], rel=1e-9)
    if reference["n"] == reference["n_in_file"]:
        fitted = reference.model.predict_proba(reference.path)[:5, 1]
        assert fitted == pytest.approx(reference["fitted_first_5"], rel=1e-6)


@pytest.mark.parametrize("name", ["admissions", "titanic"])
def test_wald_tests(reference):
    reference.fit()
    reference.assert_matches("z")
    reference.assert_matches("p")


@pytest.mark.parametrize("kind", ["hc0", "hc1"])
@pytest.mark.parametrize("name", SMALL + LARGE)
def test_sandwich_errors(reference, kind):
    reference.fit(se=kind)
    reference.assert_matches("se", f"se_{kind}")


@pytest.mark.parametrize("name", SMALL + GROUPED)
def test_profile_limits(reference):
    reference.fit(intervals="profile")
    reference.assert_matches("low", "profile_low", 1e-5)
    reference.assert_matches("high", "profile_high", 1e-5)


@pytest.mark.parametrize("name", GROUPED)
def test_grouped_counts(reference):
    result = reference.fit()
    reference.assert_matches("coef")
    reference.assert_matches("se")
    assert (result["rows"], result["observations"]) == (reference["n"], pytest.approx(reference["n_trials"]))
    assert result["log_likelihood"] == pytest.approx(reference["loglik_without_binomial_constant"], rel=1e-9)


@pytest.mark.parametrize("kind", ["hc0", "hc1"])
@pytest.mark.parametrize("name", GROUPED)
def test_grouped_sandwich_errors_with_each_row_as_one_unit(reference, kind):
    reference.fit(se=kind, weight_kind="sampling")
    reference.assert_matches("se", f"se_{kind}")


@pytest.mark.parametrize(("kind", "reference_key"), [(None, "se_cluster"), ("hc1", "se_cluster_hc1")])
@pytest.mark.parametrize("name", ["bacteria_cluster"])
def test_cluster_errors(reference, kind, reference_key):
    reference.fit(cluster="ID", se=kind)
    reference.assert_matches("se", reference_key)


@pytest.mark.parametrize("name", ["endometrial_firth"])
def test_firth(reference):
    result = reference.fit(penalty="firth")
    assert result["penalty"] == "firth"
    assert result["log_likelihood"] == pytest.approx(reference["loglik"], rel=1e-6)
    reference.assert_matches("coef")
    reference.assert_matches("se")
    reference.assert_matches("low", "profile_low", 1e-5)
    reference.assert_matches("high", "profile_high", 1e-5)
    reference.assert_matches("p", "p_penalized_lr", 1e-5)


@pytest.mark.parametrize("name", ["endometrial_firth"])
def test_automatic_firth_keeps_firth_slopes(reference):
    assert reference.fit()["penalty"] == "firth"
    expected = {name: term["coef"] for name, term in reference["terms"].items() if name != "intercept"}
    assert {name: reference.get_values("coef")[name] for name in expected} == pytest.approx(
        expected, rel=1e-6
    )


@pytest.mark.parametrize("name", ["hsbdemo_multinomial"])
def test_multinomial(reference):
    result = reference.fit()
    assert (result["classes"], result["baseline_class"]) == (
        reference["classes"],
        reference["baseline_class"],
    )
    assert [result["log_likelihood"], result["aic"]] == pytest.approx([reference["loglik"], reference["aic"]])
    for label, terms in reference["terms"].items():
        for statistic in ("coef", "se"):
            expected = {name: term[statistic] for name, term in terms.items()}
            assert reference.get_values(statistic, label) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", GLMNET)
def test_glmnet(reference):
    alpha = reference["alpha"]
    options = {"penalty": "lasso"} if alpha == 1 else {"penalty": "elasticnet", "l1_ratio": alpha}
    for fit in reference["fits"]:
        reference.fit(C=1 / (reference["n"] * fit["lambda"]), standardize=False, **options)
        expected = {name: term["coef"] for name, term in fit["terms"].items() if term["coef"]}
        found = {name: coef for name, coef in reference.get_values("coef").items() if coef}
        assert found == pytest.approx(expected, abs=1e-5)


def test_full_adult_model_uses_firth_and_names_separating_levels(data_dir):
    model = ogive.fit(data_dir / "files" / "adult.data.gz", target="column_15", missing="indicate")
    assert model.estimation.penalty == "firth"
    for level in ("Without-pay", "Preschool", "Holand-Netherlands", "Outlying-US"):
        assert level in model.estimation.reason
    assert np.isfinite(model.uncertainty.se).all()
    assert model.evaluate(data_dir / "files" / "adult.test.gz").accuracy > 0.85

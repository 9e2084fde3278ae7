"""R's results on public data, with a design matrix built by pandas."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import get_family
from ogive.inference import InferenceOptions, SeparatedDataError, run_inference

SMALL = ["admissions", "spector", "saheart", "titanic", "challenger", "pima"]
LARGE = ["adult", "bank", "telco", "spambase", "credit_card"]


def load_reference(data_dir, name, **changes):
    """The reference, its table, its rows and the names of their terms."""
    reference = json.loads((data_dir / "reference" / f"{name}.json").read_text()) | changes
    reading = reference.get("read", {})
    table = pd.read_csv(
        data_dir / "files" / reference["data"],
        sep=reading.get("sep", ","),
        names=reading.get("columns"),
        quotechar=reading.get("quote", '"'),
        na_values=reading.get("missing", []),
        skipinitialspace=True,
    ).dropna(subset=[reference["target"], *reference["features"]])
    columns = {}
    for feature in reference["features"]:
        if feature in reference["categorical"]:
            levels = sorted(table[feature].unique())[1:]
            columns |= {f"{feature}[{level}]": table[feature] == level for level in levels}
        else:
            columns[feature] = table[feature]
    X, target = as_design_matrix(pd.DataFrame(columns).to_numpy(float)), table[reference["target"]]
    if "trials" in reference:
        trials = np.ones(len(table)) * table.get(reference["trials"], reference["trials"])
        rows = Partition(X, target / trials, trials)
    elif "classes" in reference:
        rows = Partition(
            X, target.map(reference["classes"].index), family=get_family(len(reference["classes"]))
        )
    else:
        rows = Partition(X, target == reference["positive"])
    return reference, table, rows, [*columns, "intercept"]


def assert_matches(values, terms, key, names, rtol=1e-7):
    expected = [terms[name][key] if name in terms else np.nan for name in names]
    assert_allclose(values, np.nan_to_num(expected) if key == "coef" else expected, rtol=rtol)


@pytest.mark.parametrize("name", SMALL + LARGE)
def test_estimates_and_standard_errors(data_dir, name):
    reference, _, rows, names = load_reference(data_dir, name)
    result = run_inference(rows)
    assert result.method == "ml"
    assert [names[alias.column] for alias in result.aliased] == reference.get("aliased", [])
    assert_matches(result.coef[:, 0], reference["terms"], "coef", names)
    assert_matches(result.se[:, 0], reference["terms"], "se", names)
    assert_matches(result.p[:, 0], reference["terms"], "p", names, 1e-5)
    assert result.log_likelihood == pytest.approx(reference["loglik"], rel=1e-11)
    assert result.null_log_likelihood == pytest.approx(reference["loglik_null"], rel=1e-11)
    assert result.observations - result.parameters == reference["df_residual"]
    for se in "hc0", "hc1":
        assert_matches(
            run_inference(rows, InferenceOptions(se=se)).se[:, 0], reference["terms"], f"se_{se}", names
        )


@pytest.mark.parametrize("name", [*SMALL, "challenger_grouped", "menarche", "bacteria_cluster"])
def test_profile_limits(data_dir, name):
    reference, _, rows, names = load_reference(data_dir, name)
    result = run_inference(rows, InferenceOptions(intervals="profile"))
    assert_matches(result.low[:, 0], reference["terms"], "profile_low", names, 1e-6)
    assert_matches(result.high[:, 0], reference["terms"], "profile_high", names, 1e-6)


@pytest.mark.parametrize("name", ["challenger_grouped", "menarche"])
def test_grouped_counts(data_dir, name):
    reference, _, rows, names = load_reference(data_dir, name)
    result = run_inference(rows)
    assert_matches(result.se[:, 0], reference["terms"], "se", names)
    assert result.log_likelihood == pytest.approx(reference["loglik_without_binomial_constant"])
    # R's sandwich takes each row as one observation, which is what sampling weights mean.
    for se in "hc0", "hc1":
        by_row = run_inference(rows, InferenceOptions(se=se, sampling=True))
        assert_matches(by_row.se[:, 0], reference["terms"], f"se_{se}", names)


@pytest.mark.parametrize(("se", "key"), [(None, "se_cluster"), ("hc1", "se_cluster_hc1")])
def test_clusters(data_dir, se, key):
    reference, table, rows, names = load_reference(data_dir, "bacteria_cluster")
    rows.tags["cluster"] = pd.factorize(table.ID)[0]
    result = run_inference(rows, InferenceOptions(se=se, clustered=True))
    assert result.clusters == 50
    assert_matches(result.se[:, 0], reference["terms"], key, names)


def test_many_classes(data_dir):
    reference, _, rows, names = load_reference(data_dir, "hsbdemo_multinomial")
    result = run_inference(rows)
    for k, label in enumerate(reference["classes"][1:]):
        assert_matches(result.coef[:, k], reference["terms"][label], "coef", names, 1e-6)
        assert_matches(result.se[:, k], reference["terms"][label], "se", names, 1e-6)


def test_firth(data_dir):
    reference, _, rows, names = load_reference(data_dir, "endometrial_firth")
    automatic, result = run_inference(rows), run_inference(rows, InferenceOptions(method="firth"))
    assert (
        automatic.separation.describe(names)
        == "the classes are quasi-completely separated, in 13 rows, by NV"
    )
    assert_allclose(automatic.coef[:-1], result.coef[:-1], rtol=1e-8)
    assert result.log_likelihood == pytest.approx(reference["loglik"], rel=1e-9)
    assert_matches(result.coef[:, 0], reference["terms"], "coef", names, 1e-8)
    assert_matches(result.se[:, 0], reference["terms"], "se", names, 1e-8)
    for key, values in {
        "profile_low": result.low,
        "profile_high": result.high,
        "p_penalized_lr": result.p,
    }.items():
        assert_matches(values[:, 0], reference["terms"], key, names, 1e-6)


def test_separating_levels_of_adult_are_named(data_dir):
    categorical = ["workclass", "education", "marital_status", "occupation", "race", "native_country"]
    read = json.loads((data_dir / "reference/adult.json").read_text())["read"] | {"missing": []}
    features = ["age", *categorical, "education_num"]
    _, _, rows, names = load_reference(
        data_dir, "adult", read=read, features=features, categorical=categorical
    )
    with pytest.raises(SeparatedDataError) as caught:
        run_inference(
            Partition(as_design_matrix(sp.csr_array(rows.X.to_dense())), rows.y),
            InferenceOptions(method="ml", names=names),
        )
    assert [names[j] for j in caught.value.separation.columns] == [
        "workclass[Never-worked]",
        "workclass[Without-pay]",
        "education[Preschool]",
        "native_country[Holand-Netherlands]",
        "native_country[Outlying-US(Guam-USVI-etc)]",
    ]

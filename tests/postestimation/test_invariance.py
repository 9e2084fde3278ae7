"""For each family, equivalent tables and a saved model give the same post-estimation results."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ogive

TERMS = "age * sex + smoking + offset(weight / 10)"
MODELS = {
    "logit": {"formula": f"disease ~ {TERMS}", "cluster": "site"},
    "cloglog": {"formula": f"disease ~ {TERMS}", "link": "cloglog", "se": "hc1"},
    "counts": {"formula": f"cbind(disease, site) ~ {TERMS}"},
    "multinomial": {"formula": "stage ~ age * sex + smoking", "class_weight": "balanced"},
    "ordinal": {"formula": f"stage ~ {TERMS}", "class_order": ["none", "mild", "severe"]},
    "fixed_effects": {"formula": f"disease ~ {TERMS} | site"},
    "random_intercepts": {"formula": f"disease ~ {TERMS} + (1 | site)"},
}


def compute_tables(name, model, data):
    functions = [ogive.marginal_effects, partial(ogive.compute_margins, at={"age": [40, 60]}, by="sex")]
    if name != "cloglog":
        functions.append(ogive.tabulate_odds_ratios)
    if name not in ("fixed_effects", "random_intercepts"):
        functions += [ogive.column_tests, ogive.variance_inflation]
    if name == "ordinal":
        functions.append(ogive.compute_proportional_odds_tests)
    return [model.coefficients(), *(function(model, data) for function in functions)]


@pytest.mark.parametrize("name", MODELS)
def test_loaded_model_with_frequency_weights_equals_fit_to_shuffled_repeated_rows(cohort, tmp_path, name):
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 4, len(cohort))
    weighted = cohort.with_columns(count=counts, age=pl.when(pl.row_index() % 11 > 0).then("age"))
    repeated = weighted[rng.permutation(np.arange(len(cohort)).repeat(counts))]
    ogive.fit(weighted, weights="count", **MODELS[name]).save(tmp_path / "model.json")
    results = compute_tables(name, ogive.load(tmp_path / "model.json"), weighted)
    expected_results = compute_tables(name, ogive.fit(repeated, **MODELS[name]), repeated)
    for result, expected in zip(results, expected_results, strict=True):
        assert_frame_equal(result, expected, rel_tol=1e-5)

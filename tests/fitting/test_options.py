"""Every option works or is rejected by name."""

import dataclasses
import inspect
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.errors import InputError
from ogive.fitting import Options
from ogive.io import ReadOptions
from ogive.progress import listen_for_progress

NAMES = [field.name for field in dataclasses.fields(Options)]


def test_each_option_is_keyword_of_fit():
    assert list(inspect.signature(ogive.fit).parameters) == ["data", *NAMES]


def test_each_option_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "fitting.md").read_text(encoding="utf-8")
    assert [name for name in NAMES if f"`{name}`" not in manual] == []


def test_unknown_option_suggests_nearest_name(table):
    with pytest.raises(InputError, match="penality: did you mean penalty"):
        ogive.fit(table, target="y", penality="none")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("C", value) for value in (0, -1, np.inf, np.nan, "1", True, [1])],
        *[("cv", value) for value in (1, 2.5, "ten", 10**9)],
        *[("class_weight", value) for value in ("even", {1: -1}, [1, 2], 3)],
        *[("costs", value) for value in (1, (1, 2, 3), (0, 1), "1,2")],
        ("penalty", "l2"),
        ("penalty", None),
        ("missing", "keep"),
        ("l1_ratio", 1.5),
        ("level", 95),
        ("threshold", -0.1),
        ("seed", -1),
        ("threads", 0),
        ("validate", 1),
        ("standardize", "no"),
        ("target", ["y", "z"]),
        ("baseline", "kind"),
        ("lower", {"a": np.nan}),
        ("penalty_factors", {"a": -1}),
    ],
)
def test_invalid_value_is_rejected_before_reading(name, value):
    with pytest.raises(InputError, match=name):
        ogive.fit("no such file.csv", **{"target": "y", name: value})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("C", {"penalty": "none", "C": 1}),
        ("l1_ratio", {"penalty": "lasso", "l1_ratio": 0.5}),
        ("se", {"C": 1, "se": "hc0"}),
        ("level", {"penalty": "ridge", "level": 0.9}),
        ("cluster", {"C": 1, "cluster": "site"}),
        ("cluster", {"solver": "gd", "cluster": "site"}),
        ("cv", {"C": 1, "cv": 3}),
        ("cv", {"cv": 3}),
        ("penalty_factors", {"penalty_factors": {"a": 2}}),
        ("intervals", {"features": ["note"], "text": "note", "intervals": "profile"}),
        ("intervals", {"weights": "w", "weight_kind": "sampling", "intervals": "profile"}),
        ("se", {"class_weight": "balanced", "se": "model"}),
        ("se", {"upper": {"a": 0}, "se": "hc0"}),
        ("validate", {"validate": 301}),
        ("epochs", {"epochs": 3}),
        ("batch_size", {"solver": "gd", "batch_size": 3}),
        ("solver", {"solver": "sgd", "penalty": "lasso"}),
        ("weight_kind", {"weight_kind": "sampling"}),
        ("features", {"formula": "y ~ a"}),
        ("threshold", {"threshold": 0.3, "recall": 0.9}),
        ("threshold", {"target": "three", "threshold": 0.3}),
        ("threshold", {"target": "three", "recall": 0.3}),
        ("baseline", {"baseline": {"y": 1}}),
        ("baseline", {"target": "three", "baseline": {"three": "elm"}, "C": 1}),
        ("baseline", {"target": "three", "baseline": {"three": "yew"}}),
        ("class_weight", {"class_weight": {2: 3}}),
        ("lower .* did you mean 'kind'", {"lower": {"kinds": 0}}),
        ("lower is above", {"lower": {"a": 1}, "upper": {"a": 0}}),
        ("cluster", {"upper": {"a": 0}, "cluster": "site"}),
        ("offset", {"target": None, "features": None, "formula": "three ~ a + offset(shift)"}),
        ("scoring", {"penalty": "ridge", "scoring": "best"}),
    ],
)
def test_option_without_effect_is_rejected(table, name, options):
    with pytest.raises(InputError, match=name):
        ogive.fit(table, **{"target": "y", "features": ["a", "kind"], **options})


ESTIMATORS = {
    "auto": {},
    "ml": {"penalty": "none"},
    "firth": {"penalty": "firth"},
    "ridge": {"penalty": "ridge", "cv": 2},
    "lasso": {"penalty": "lasso", "C": 0.1},
    "sgd": {"solver": "sgd", "epochs": 2},
    "bounded": {"upper": {"a": 0.1}},
    "multinomial": {"target": "three"},
    "auto-firth": {"features": ["a", "kind", "b", "separator"]},
    "auto-ridge": {"target": "three", "features": ["a", "kind", "b", "separator"], "cv": 2},
    "imputed": {"features": ["a", "kind", "b", "sparse"]},
}
EFFECTIVE_VALUES = {
    "exclude": ["b"],
    "baseline": {"kind": "q"},
    "offset": "shift",
    "splines": "a",
    "bins": "a",
    "monotone": {"a": "decreasing"},
    "min_level_count": 100,
    "link": "probit",
    "weights": "w",
    "class_weight": "balanced",
    "C": 0.01,
    "l1_ratio": 0.9,
    "penalty_factors": {"a": 5},
    "lower": {"b": 0.1},
    "upper": {"a": -0.1},
    "cv": 3,
    "scoring": "roc_auc",
    "se": "hc1",
    "cluster": "site",
    "intervals": "wald",
    "level": 0.9,
    "solver": "gd",
    "learning_rate": 0.01,
    "epochs": 3,
    "batch_size": 7,
    "momentum": 0.3,
    "threshold": 0.3,
    "validate": 2,
    "validate_by": "shift",
    "costs": (1, 5),
    "precision": 0.9,
    "recall": 0.95,
}
# These act before an estimator is selected, or apply to no result; other test files cover them.
ESTIMATOR_INDEPENDENT = {
    *("target", "positive", "trials", "features", "categorical", "text", "formula", "missing", "weight_kind"),
    *("penalty", "standardize", "seed", "test", "threads", "device", "memory", "scheduler"),
    *("family", "class_order", "survey_strata", "resamples"),
    *("strata", "fixed_effects", "bias_correction", "random_intercepts", "quadrature_points"),
    *ReadOptions.__dataclass_fields__,
}


def test_each_option_is_audited():
    assert set(NAMES) - {*EFFECTIVE_VALUES, *ESTIMATOR_INDEPENDENT} == set()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_option_changes_result_or_is_rejected(table, estimator):
    table = table.with_columns(
        separator=(pl.col("site") < 9) & (pl.col("y") == 1) & (pl.col("three") == "oak"),
        sparse=pl.when(pl.col("site") < 8).then("shift"),
    )
    options = {"target": "y", "features": ["a", "kind", "b"], **ESTIMATORS[estimator]}

    def describe_fit(**overrides):
        model = ogive.fit(table, **options | overrides)
        return model.summary().to_dict() | {"tuning": model.estimation.tuning}

    default = describe_fit()
    values = EFFECTIVE_VALUES | ({"intervals": "profile"} if default["intervals"] == "wald" else {})
    ignored = []
    for name, value in values.items():
        try:
            if describe_fit(**{name: value}) == default:
                ignored.append(name)
        except InputError as error:
            assert any(word in str(error) for word in (name, *ESTIMATORS[estimator], "threshold"))
    assert ignored == []


def test_values_are_converted_to_declared_types():
    options = Options(features="a", exclude=np.array([1, 2]), positive=True, class_weight={0: np.int64(2)})
    assert (options.features, options.exclude) == (["a"], ["1", "2"])
    assert (options.positive, options.class_weight) == ("True", {"0": 2})


def test_array_value_is_not_printed_in_error(table):
    with pytest.raises(InputError, match=r"weights must be one name, not a value of type ndarray\.$"):
        ogive.fit(table, target="y", weights=np.ones(300))


def test_model_methods_reject_unknown_keywords_and_report_progress(table):
    model, lines = ogive.fit(table, target="y", features="a"), []
    with pytest.raises(InputError, match="no option delimeter: did you mean delimiter"):
        model.predict(table, delimeter=";")
    with listen_for_progress(lines.append):
        model.evaluate(table)
    assert lines == ["Scored 300 rows"]

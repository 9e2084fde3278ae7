"""DuckDB, SQLite, PostgreSQL, onnxruntime and `predict_row` give the probabilities of `predict_proba`."""

import datetime
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.errors import InputError

COLUMNS = ["age", "income", "balance", "plan", "region", "rank", "is_member", "has_loan", "joined"]
PLAIN = {"target": "y", "features": COLUMNS, "categorical": ["rank"]}
MODELS = {
    "complete cases": PLAIN,
    "missing indicators": PLAIN | {"missing": "indicate", "baseline": {"plan": "pro plus"}},
    "lasso": PLAIN | {"penalty": "lasso", "C": 0.05},
    "all zero": PLAIN | {"penalty": "lasso", "C": 1e-6},
    "offset": {"formula": "y ~ age + offset(log(exposure))"},
    "no intercept": {"formula": "y ~ 0 + plan + scale(income)"},
    "interactions": {
        "formula": "y ~ plan * region * age + balance:income + poly(age, 2):factor(rank)",
        "C": 1,
    },
    "functions": {
        "formula": "y ~ log(income) + log2(age) + log1p(income) + sqrt(age) + sin(age) + cos(income)"
        " + abs(balance) + exp(-income / 50) + I(-age ^ 2 / (100 - 3 * 2) - (1 - income))"
        " + I(income ^ 0.3) + center(age)",
        "C": 1,
    },
    "comparisons": {
        "formula": "y ~ I(age > 65 & !is_member | plan != 'basic') + I(age <= 30) + I(rank == 7)"
        " + I(age != 18) + I(region %in% c('north')) + I(age >= 65) + I(balance < 0)"
    },
    "bases": {
        "formula": "y ~ ns(age, 4) * region + rcs(income, 4) + bs(balance, df=5) + ns(joined, 2)",
        "C": 1,
    },
    "polynomials": {
        "formula": "y ~ poly(age, 6) + poly(income, 2, raw=TRUE) + bs(age, degree=1, df=3)",
        "C": 1,
    },
    "high degree": {"formula": "y ~ bs(exposure, degree=10, df=12)"},
    "cut": {
        "formula": "y ~ cut(age, c(0, 30, 65, Inf)) * plan"
        " + cut(log10(income), c(-Inf, 0, 1, 3, Inf), right=FALSE)",
        "C": 1,
    },
    "automatic splines": PLAIN | {"splines": "auto", "min_level_count": 100},
    "automatic bins": PLAIN | {"bins": "auto"},
    "multinomial": PLAIN | {"target": "tier"},
    "multinomial bins": PLAIN | {"target": "tier", "bins": "auto"},
    "multinomial splines": {"formula": "tier ~ ns(age, 3) * is_member + plan", "C": 1},
    "probit": PLAIN | {"link": "probit"},
    "cloglog": PLAIN | {"link": "cloglog"},
    "ordinal": PLAIN | {"target": "grade", "family": "ordinal"},
    "ordinal probit": {
        "formula": "grade ~ ns(age, 3) + plan + income",
        "family": "ordinal",
        "link": "probit",
    },
    "ordinal cloglog": {
        "target": "tier",
        "features": ["age", "plan"],
        "link": "cloglog",
        "class_order": ["silver", "it's gold", "bronze"],
    },
}
FACTORS = [
    "age",
    "plan",
    "region",
    "factor(rank)",
    "log(income)",
    "ns(age, 2)",
    "cut(balance, 3)",
    "is_member",
]


@pytest.fixture(scope="module", params=MODELS)
def model(request, training_table):
    return ogive.fit(training_table, **MODELS[request.param])


@pytest.fixture(scope="module", params=range(6))
def random_model(request, training_table):
    """Random interactions with random coefficients, so that no term is zero by luck."""
    rng = np.random.default_rng(request.param)
    terms = [":".join(rng.choice(FACTORS, rng.integers(1, 4), replace=False)) for _ in range(4)]
    model = ogive.fit(training_table, formula=f"{rng.choice(['y', 'tier'])} ~ {' + '.join(terms)}", C=1)
    scales = np.append(model.encoder.scales, 1)[:, None]
    return replace(model, coef=rng.normal(0, 0.3, model.coef.shape) / scales)


def test_model_carries_over(assert_same_probabilities, model, awkward_table):
    assert_same_probabilities(model, awkward_table)


def test_random_model_carries_over(assert_same_probabilities, random_model, awkward_table):
    assert_same_probabilities(random_model, awkward_table)


def test_values_at_learned_breaks_fall_in_same_bin(assert_same_probabilities, training_table):
    model = ogive.fit(training_table, target="y", features=["income"], bins="auto")
    breaks = np.array(model.encoder.blocks[0].factors[0].parameters[1:-1])
    assert len(breaks) > 1
    values = np.concatenate([breaks, np.nextafter(breaks, np.inf), np.nextafter(breaks, 0)])
    assert_same_probabilities(model, pl.DataFrame({"income": values}))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_link_is_precise_in_both_tails(assert_same_probabilities, training_table, link):
    model = ogive.fit(training_table, target="y", features=["income"], link=link)
    magnitudes = np.concatenate([np.linspace(0, 30, 121), [100, 599, 601, 800, 1e100]])
    model = replace(model, coef=np.array([[1.0], [0.0]]))
    assert_same_probabilities(model, pl.DataFrame({"income": np.concatenate([magnitudes, -magnitudes])}))


@pytest.mark.parametrize("target", ["y", "tier"])
def test_rejected_rows_get_no_probability(assert_same_probabilities, training_table, target):
    offset = " + offset(exposure)" if target == "y" else " + I(1 / exposure)"
    model = ogive.fit(
        training_table, formula=f"{target} ~ log(income) + cut(age, c(0, 50, 99)) + I(sqrt(rank) > 2){offset}"
    )
    changes = [{"income": 0.0}, {"income": -1.0}, {"income": np.inf}, {"age": 0}, {"age": 100}, {"rank": -1}]
    changes += [{"exposure": None if target == "y" else 0.0}, {}]
    rows = [training_table.row(0, named=True) | change for change in changes]
    assert_same_probabilities(model, pl.DataFrame(rows), invalid_rows=range(7))


def fit_labels(levels, **options):
    """Fit a model in which each level has its own probability."""
    labels = [level for index, level in enumerate(levels) for _ in range(len(levels) + 8)]
    y = [int(row <= index) for index in range(len(levels)) for row in range(len(levels) + 8)]
    return ogive.fit(pl.DataFrame({"x": labels, "y": y}), target="y", categorical=["x"], C=10, **options)


@pytest.mark.parametrize(
    "levels, labels",
    [
        (
            ["Straße", "ΟΔΌΣ", "Москва", "東京", "café"],
            ["STRASSE", "οδός", "мОСКВА", "\u3000東京", "CAFE\u0301", "cafe"],
        ),
        (["AA", "Aa", "aa"], [" Aa", "aa ", "aA", "'aa'"]),
        (
            ["a.b", "a+b", "(x)", "1-2", 'say "hi"', "a|b", "x..", "%_"],
            ["axb", "aab", "A.B.", "1–2", "SAY “HI”", "a", "X..", "x.", "ab"],
        ),
        (["007", "02134", "-1", "0.50", "0"], ["7", "2134.0", "+7", "-01", ".5", "0.5000", "-0", "70", "7x"]),
        (["007", "7", "1234567890123456789"], ["7.0", "07", "1234567890123456788", "1234567890123456789.0"]),
        (["007", "7", "1"], [7, 1, 2, None]),
        (["0.1", "2", "1e-05"], [0.1, 2.0, 1e-5, 0.3, float("nan")]),
        (["no", "yes"], ["Y", "TRUE", "0", "1.0", "maybe", "n."]),
        (["no", "yes"], [True, False, None]),
        (["EU", "NA", "AS"], ["na", "", None, "N/A"]),
        (["low", "None", None], ["none", "NULL", "\\N", "NA.", " ", "."]),
        (["2024-01-01", "2024-02-01"], [datetime.date(2024, 2, 1), datetime.date(2024, 3, 1)]),
    ],
)
def test_spellings_find_same_level(assert_same_probabilities, levels, labels):
    labels = labels + levels if isinstance(labels[0], str) else labels
    assert_same_probabilities(fit_labels(levels), pl.DataFrame({"x": labels}))


def test_thousands_of_levels(assert_same_probabilities):
    rng, levels = np.random.default_rng(0), [f"Shop {index}" for index in range(1100)]
    table = pl.DataFrame({"x": levels * 2, "y": rng.integers(0, 2, 2200)})
    model = ogive.fit(table, target="y", categorical=["x"], C=1)
    model = replace(model, coef=rng.normal(size=model.coef.shape))
    assert_same_probabilities(model, pl.DataFrame({"x": [level.upper() for level in levels[::7]] + ["Shop"]}))


def test_na_values_carry_over(assert_same_probabilities, training_table):
    markers = {"age": ["-999"], "plan": ["Unknown"], "rank": ["99"], "joined": ["1900-01-01"]}
    table = training_table.with_columns(plan=pl.when(pl.col("age") > 70).then(None).otherwise("plan"))
    model = ogive.fit(table, **PLAIN, na_values=markers, missing="indicate")
    changes = [
        {"age": -999},
        {"plan": " Unknown"},
        {"plan": "unknown"},
        {"rank": 99},
        {"joined": datetime.date(1900, 1, 1)},
    ]
    assert_same_probabilities(model, pl.DataFrame([training_table.row(0, named=True) | c for c in changes]))


@pytest.mark.parametrize("time_zone", [None, "Asia/Tokyo"])
def test_timestamps_ignore_session_time_zone(assert_same_probabilities, training_table, time_zone):
    times = pl.datetime(2024, 3, 1, time_zone=time_zone) + pl.duration(milliseconds=pl.col("age") * 100_001)
    table = training_table.select("y", time=times)
    assert_same_probabilities(ogive.fit(table, target="y"), table.head(20))


def test_version_1_models_carry_over(assert_same_probabilities):
    directory = Path(__file__).parents[1] / "model" / "version-1"
    rows = pl.read_csv(directory / "rows.csv", null_values="NA", try_parse_dates=True)
    for name in ("formula", "transforms", "interactions", "many-classes"):
        assert_same_probabilities(ogive.load(directory / f"{name}.json"), rows)


@pytest.mark.parametrize("method", ["to_sql", "to_onnx"])
def test_unsupported_parts_are_refused_by_name(method, customers, write):
    with pytest.raises(InputError, match="'remark' is free text"):
        getattr(ogive.fit(customers, target="y", text=["remark"], C=1), method)()
    for grouping in ("strata", "fixed_effects", "random_intercepts"):
        with pytest.raises(InputError, match=f"A model with {grouping} cannot be exported"):
            getattr(ogive.fit(customers, target="y", features=["income"], **{grouping: "plan"}), method)()
    with pytest.raises(InputError, match="LIBSVM"):
        getattr(ogive.fit(write("1 1:2\n0 2:1\n1 1:1 2:1\n0 1:3\n", "rows.libsvm"), C=1), method)()
    with pytest.raises(InputError, match=r"'bs\(age, degree=11\)' cannot be exported"):
        getattr(ogive.fit(customers, formula="y ~ bs(age, degree=11)", C=1), method)()


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
@pytest.mark.parametrize("class_count", [2, 3])
def test_empty_interaction_cell_is_invalid(class_count, assert_same_probabilities):
    cells = [("north", "a"), ("north", "b"), ("south", "a"), ("south", "b"), ("west", "b")]
    rows = [(*cell, i % class_count) for rank, cell in enumerate(cells) for i in range(7 + rank)]
    model = ogive.fit(pl.DataFrame(rows, ["site", "arm", "y"], orient="row"), formula="y ~ site * arm")
    frame = pl.DataFrame([*cells, ("west", "a"), ("east", "a")], ["site", "arm"], orient="row")
    assert_same_probabilities(model, frame, invalid_rows=[5])

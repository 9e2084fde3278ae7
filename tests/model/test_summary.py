import json
import math
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import ogive
from ogive.model.display import format_number, measure_width

SPECIAL_NAMES = [
    "<script>alert(1)</script>",
    "\x1b[2Jred\nline",
    "很长的名字" * 12,
    "x" * 100 + "1",
    "x" * 100 + "2",
]


@pytest.fixture(scope="module")
def special_names_model():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {name: rng.normal(size=200) * 10.0 ** (4 * k - 9) for k, name in enumerate(SPECIAL_NAMES)}
    )
    return ogive.fit(table.with_columns(y=rng.choice(["<b>", "\x07"], 200)), target="y")


def test_the_text_states_the_fit(binary_model):
    text = str(binary_model.summary())
    assert "Positive class: male" in text.split("\n")[0]
    assert "maximum likelihood" in text.split("\n\n")[0]
    for term in binary_model.coefficients().iter_rows(named=True):
        (line,) = (line.split()[1:] for line in text.split("\n") if line.startswith(term["term"] + " "))
        expected = [term[name] for name in ("coef", "se", "p")] + [
            math.exp(term[name]) for name in ("coef", "low", "high")
        ]
        expected = expected[:3] if term["term"] == "intercept" else expected
        assert [float(cell) for cell in line] == pytest.approx(expected, rel=5e-3, abs=0)


def test_special_names_are_escaped_and_wrapped_to_80_columns(special_names_model):
    text = str(special_names_model.summary())
    assert max(map(measure_width, text.split("\n"))) <= 80
    assert text.replace("\n", "").isprintable()
    assert all(name in text.replace("\n", "") for name in SPECIAL_NAMES[2:])


def test_a_notebook_gets_no_markup_from_the_data(special_names_model):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(special_names_model.summary()._repr_html_())
    assert tags == {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}


def test_the_json_object_is_strict_json(special_names_model, multinomial_model):
    result = json.loads(json.dumps(special_names_model.summary().to_dict(), allow_nan=False))
    assert list(result["terms"][0]) == [
        "term",
        "coef",
        "odds_ratio",
        "se",
        "z",
        "p",
        "low",
        "high",
        "odds_ratio_low",
        "odds_ratio_high",
    ]
    assert (result["family"], result["link"]) == ("binomial", "logit")
    result = json.loads(json.dumps(multinomial_model.summary().to_dict(), allow_nan=False))
    assert (result["family"], result["positive"], result["C"]) == ("multinomial", None, None)
    assert [term["class"] for term in result["terms"]] == ["Chinstrap"] * 3 + ["Gentoo"] * 3


def test_a_text_model_prints_only_its_strongest_terms():
    rng = np.random.default_rng(0)
    filler = [" ".join(f"w{k}" for k in rng.integers(0, 300, 8)) for _ in range(400)]
    table = pl.DataFrame({"y": ["ham", "spam"] * 200, "body": filler}).with_columns(
        body=pl.col("body") + pl.when(y="spam").then(pl.lit(" prize")).otherwise(pl.lit(" lunch"))
    )
    model = ogive.fit(table, target="y", text="body", C=1)
    text = str(model.summary())
    assert len(model.coefficients()) > 300 > 50 > text.count("\n")
    spam, ham = text.split("for spam:")[1].split("for ham:")
    assert "prize" in spam and "lunch" in ham and "lunch" not in spam


def test_wide_model_prints_strongest_standardised_terms():
    X = np.random.default_rng(0).normal(size=(60, 400))
    table = pl.DataFrame(X).with_columns(y=X[:, 7] > 0, column_7=X[:, 7] * 1e9)
    text = str(ogive.fit(table, target="y", C=1).summary())
    assert text.split("intercept")[1].split("\n")[1].startswith("column_7 ")
    assert text.count("\n") < 50


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0, "0"),
        (1.5, "1.500"),
        (-123.456, "-123.5"),
        (999.99, "1000"),
        (54321.2, "54321"),
        (2e-7, "2.00e-7"),
    ],
)
def test_format_number(value, text):
    assert format_number(value) == text


def get_text(model):
    return " ".join(str(model.summary()).split())


def test_summary_names_reference_levels_and_event_count(binary_model, penguins):
    event_count = (penguins["sex"] == "male").sum()
    assert f"{event_count} events" in get_text(binary_model)
    assert "Reference levels: species = Adelie." in get_text(binary_model)
    assert "needs no penalty" not in get_text(binary_model)
    result = binary_model.summary().to_dict()
    assert (result["event_count"], result["reference_levels"]) == (event_count, {"species": "Adelie"})


def test_heading_names_the_cutoff(penguins):
    model = ogive.fit(penguins, target="bill_length_mm >= 44.25", features=["body_mass_g"])
    assert get_text(model).startswith("Logistic regression of bill_length_mm >= 44.25 on 333 rows")
    assert model.summary().to_dict()["cutoff"] == ">= 44.25"


@pytest.mark.parametrize(
    ("labels", "has_hint"),
    [
        (["dead", "survived"], True),
        ([1, 2], True),
        (["No", "Yes"], False),
        ([0, 1], False),
        ([False, True], False),
    ],
)
def test_heading_names_the_other_class_unless_the_pair_is_yes_no(penguins, labels, has_hint):
    table = penguins.select("body_mass_g", y=pl.Series(labels).gather((penguins["sex"] == "male").cast(int)))
    assert (f"set the option positive to {labels[0]!r}" in get_text(ogive.fit(table, target="y"))) == has_hint


def test_summary_counts_dropped_rows_by_column(penguins):
    table = penguins.select("sex", "bill_depth_mm", penguins["body_mass_g"].clone().scatter(range(17), None))
    (note,) = (
        note for note in ogive.fit(table, target="sex").summary().to_dict()["notes"] if "body_mass_g" in note
    )
    assert "17" in note and "bill_depth_mm" not in note


def test_basis_terms_have_no_odds_ratio(penguins):
    model = ogive.fit(penguins, formula="sex ~ bs(body_mass_g, df=4) + bill_depth_mm")
    terms = model.summary().to_dict()["terms"]
    assert [term["term"].startswith("bs(") for term in terms] == [False, *[True] * 4, False]
    for term in terms:
        ratios = [term[key] for key in ("odds_ratio", "odds_ratio_low", "odds_ratio_high")]
        expected = (
            [None] * 3
            if term["term"].startswith("bs(")
            else [math.exp(term[key]) for key in ("coef", "low", "high")]
        )
        assert ratios == pytest.approx(expected) and term["se"] > 0


@pytest.mark.parametrize("options", [{}, {"penalty": "firth"}])
def test_empty_interaction_cell_has_no_estimate(options):
    cells = [("north", "a"), ("north", "b"), ("south", "a"), ("south", "b"), ("west", "a")]
    rows = [(*cell, index < 4 + rank) for rank, cell in enumerate(cells) for index in range(12)]
    model = ogive.fit(
        pl.DataFrame(rows, ["site", "arm", "y"], orient="row"), formula="y ~ site * arm", **options
    )
    assert model.coefficients().filter(term="site[west]:arm[b]")["coef"].drop_nulls().is_empty()
    assert model.summary().to_dict()["empty_cells"] == ["site[west]:arm[b]"]
    assert "not estimable" in get_text(model)
    with pytest.warns(ogive.OgiveWarning, match="site"):
        model.predict_proba({"site": ["west"], "arm": ["b"]})


def test_model_without_intercept_lists_none_and_survives_saving(penguins, tmp_path):
    table = penguins.select(y=pl.col("sex") == "male", x=pl.col("bill_depth_mm") - 17)
    ogive.fit(table, formula="y ~ x - 1").save(tmp_path / "model.json")
    model = ogive.load(tmp_path / "model.json")
    expected = sm.Logit(table["y"].to_numpy(), table["x"].to_numpy()).fit(disp=0)
    assert model.coefficients().select("term", "coef", "se").rows() == [
        ("x", pytest.approx(expected.params[0]), pytest.approx(expected.bse[0]))
    ]
    np.testing.assert_allclose(model.predict_proba({"x": [0.0]}, intervals=True), 0.5)
    assert model.to_network().bias is None

"""What each column becomes, in training and afterwards."""

import subprocess
import sys

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

from ogive.errors import InputError
from ogive.io import MAX_LEVELS
from ogive.model.storage import encoder_schema_v2
from ogive.model.storage.conversion import convert_from_schema, convert_to_schema

Y = [0, 1, 1, 0]


def test_matches_pandas(encoded, customers):
    encoding, table = encoded(customers), customers.to_pandas()
    expected = pd.DataFrame(
        {
            "age": table.age,
            "income": table.income,
            "balance": table.balance.fillna(table.balance.mean()),
            "balance[missing]": table.balance.isna(),
            **{f"plan[{level}]": table.plan == level for level in ("pro plus", "équipe")},
            **{f"region[{level}]": table.region == level for level in ("EU", "NA")},
            "joined": (table.joined - pd.Timestamp(0)).dt.days,
        }
    ).astype(float)
    assert encoding.names == list(expected)
    np.testing.assert_allclose(encoding.X, expected)
    for term, scale in zip(encoding.encoder.terms, encoding.encoder.scales):
        assert (term.mean, term.sd) == pytest.approx(
            (expected[term.name].mean(), expected[term.name].std(ddof=0))
        )
        assert scale == (term.sd if term.kind == "number" else 1)
    assert "Left out 'remark': free text" in encoding.notes
    assert (encoding.examples.design.dense.shape, encoding.examples.design.level_counts) == ((150, 5), (2, 2))


@pytest.mark.parametrize("size", [None, 200])
def test_stray_word_error_cites_its_row(encoded, write, size):
    rows = [f"{i * 1.5},{i % 2}" for i in range(200)]
    rows[120] = "twelve,1"
    path = write("\n".join(["x,y", *rows]))
    with pytest.raises(InputError, match="'x' holds numbers but has 'twelve' in row 121"):
        encoded(path, size=size)
    assert encoded(path, size=size, reading={"na_values": ["twelve"]}).names == ["x", "x[missing]"]


@pytest.mark.parametrize("size", [None, 50])
def test_numbers_with_a_text_level_are_categorical(encoded, write, size):
    rows = [f"{level},{i % 2}" for level in ("0", "1", "2", "3+") for i in range(20)]
    encoding = encoded(write("\n".join(["kids,y", *rows])), size=size)
    assert encoding.names == ["kids[1]", "kids[2]", "kids[3+]"]
    assert encoding.design({"kids": [2.0]}).toarray().tolist() == [[0, 1, 0]]


def test_identifiers_and_constants(encoded):
    rng, n = np.random.default_rng(0), 60
    table = {
        "V1": np.arange(1, n + 1),
        "PassengerId": rng.permutation(n) + 500,
        "code": [f"K-{i}" for i in range(n)],
        "paid": rng.permutation(n),
        "batch": [7] * n,
        "site": ["north"] * n,
        "nothing": [None] * n,
        "y": Y * 15,
    }
    encoding = encoded(table)
    assert encoding.names == encoding.encoder.columns == ["paid"]
    assert "'V1', 'PassengerId' and 'code': identifier" in encoding.notes
    assert "'batch' and 'site': constant" in encoding.notes
    assert encoded(table, features=["V1", "passenger id"]).names == ["V1", "PassengerId"]


def test_levels(encoded, write):
    table = {"g": [10, 9, 2, 9], "y": Y}
    assert encoded(table, categorical=["g"]).names == ["g[9]", "g[10]"]
    assert encoded(table, baseline={"g": "9.0"}).names == ["g[2]", "g[10]"]
    assert encoded({"g": ["AA", "Aa", "aa", "AA"], "y": Y}).names == ["g[Aa]", "g[aa]"]
    assert encoded(write("g,y\n01,0\n1,1\n1.10,1\n1.1,0\n"), categorical=["g"]).X.shape == (4, 3)
    with pytest.raises(InputError, match="no level 'nrth'; did you mean 'north'"):
        encoded({"g": ["north", "south"] * 2, "y": Y}, baseline={"g": "nrth"})


@pytest.mark.parametrize(
    ("values", "options", "classes", "y"),
    [
        ([True, False, True], {}, [False, True], [1, 0, 1]),
        ([10, 9, 10], {}, [9, 10], [1, 0, 1]),
        (["Yes", "no", "Yes"], {}, ["no", "Yes"], [1, 0, 1]),
        (["0", "1", "1"], {}, ["0", "1"], [0, 1, 1]),
        (["1.1", "1.2", "1.10"], {}, ["1.1", "1.10", "1.2"], [0, 2, 1]),
        (["c", "a", "b"], {"target": "y == 'a'"}, ["not a", "a"], [0, 1, 0]),
        (["c", "a", "b"], {"target": 'y != "a"'}, ["not a", "a"], [1, 0, 1]),
        (["b", "a", "b"], {"target": "y != 'b'"}, ["a", "b"], [0, 1, 0]),
        (["+", "-", "-"], {}, ["+", "-"], [0, 1, 1]),
        (["no", "yes", "no"], {"positive": "NO"}, ["no", "yes"], [1, 0, 1]),
        (["c", "a", "b"], {}, ["a", "b", "c"], [2, 0, 1]),
        (["c", "a", "b"], {"positive": "a"}, ["not a", "a"], [0, 1, 0]),
        ([0, 3, 6], {"trials": 6}, [0, 1], [0, 0.5, 1]),
        ([0, 1, 3], {"trials": "n"}, [0, 1], [0, 0.5, 0.75]),
        (["10%", "50%", "100%"], {"weights": "n"}, [0, 1], [0.1, 0.5, 1]),
        ([3, 15, 40], {"target": "y > 15"}, [False, True], [0, 0, 1]),
    ],
)
def test_targets(values, options, classes, y, encoded):
    encoding = encoded({"x": [1.5, 2, 3], "n": [1, 2, 4], "y": values}, **options)
    assert encoding.encoder.outcome.labels.to_list() == classes
    assert encoding.y.tolist() == y
    weights = np.ones(3) if encoding.examples.weights is None else encoding.examples.weights
    if len(classes) == 2:
        assert encoding.fit_result.class_weight_sums == pytest.approx(
            [weights @ (1 - encoding.y), weights @ encoding.y]
        )


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"y": [1] * 4}, {}, "only one class"),
        ({"y": [None] * 4}, {}, "No rows are left"),
        ({"y": [0.1, 0.5, 0.7, 1]}, {}, "fractions.*--weights"),
        ({"w": [1, -1, 1, 1]}, {"weights": "w"}, "row 2, but a weight cannot be negative"),
        ({"w": [1, None, 1, 1]}, {"weights": "w"}, "no value in row 2"),
        ({"y": [0, 5, 1, 0]}, {"trials": 3}, "'5' in row 2"),
        ({"income": [1, 2, np.inf, 4]}, {}, "'inf' in row 3"),
        ({"income": [1, 2, 1e300, 4]}, {}, "too large"),
        ({}, {"features": ["incme"]}, "no column 'incme'; did you mean 'income'"),
        ({}, {"features": ["y"]}, "cannot also be a predictor"),
        ({}, {"positive": 2}, "no class '2'"),
        ({}, {"target": None}, "--target"),
    ],
)
def test_invalid_input_is_rejected(changes, options, message, encoded):
    with pytest.raises(InputError, match=message):
        encoded({"income": [1.5, 2, 3, 4], "y": Y} | changes, **options)


def test_limits(encoded):
    n = MAX_LEVELS + 2
    table = pl.select(
        g=pl.int_range(n), h=pl.int_range(n) % 999, k=pl.int_range(n) % 499, y=pl.int_range(n) % 2
    )
    coded = table.select("y", "h", code=pl.format("K{}", pl.col("g")))
    assert "Left out 'code': identifier (more than the limit" in encoded(coded).notes
    with pytest.raises(InputError, match="limit of 100,000 levels"):
        encoded(table, categorical=["g"])
    with pytest.raises(InputError, match="limit of 100,000 terms"):
        encoded(table, formula="y ~ C(h):C(k)")
    with pytest.raises(InputError, match="too many distinct values"):
        encoded(table, target="g")


def test_new_rows_are_matched_by_name_and_read_as_in_training(encoded, write):
    encoding = encoded(
        write("Bill Length;zip;when;y\n1.234,5;01;13/01/2024;0\n2,5;02;14/01/2024;1\n"), categorical=["zip"]
    )
    path = write("id;ZIP;bill_length;when\n007;2;1.500;01/02/2024\n", "new.csv")
    assert encoding.design(path).toarray().tolist() == [[1500, 19754, 1]]
    assert encoding.encoder.open_table(
        path, keep=["id", "bill length"]
    ).read().passthrough_columns.rows() == [("007", "1.500")]
    with pytest.raises(InputError, match="no column 'when'.*did you mean 'whn'"):
        encoding.design({"zip": [1], "Bill Length": [1], "whn": [None]})
    with pytest.raises(InputError, match="'long' in row 2, where a finite number belongs"):
        encoding.design({"zip": [1, 1], "Bill Length": ["1", "long"], "when": [None, None]})


def test_new_rows_without_header_or_target(encoded, write):
    encoding = encoded(write("a,1,5\nb,2,3\na,4,4\n"), "column_1")
    assert encoding.design(write("7,8\n", "new.csv")).toarray().tolist() == [[7, 8]]


def test_empty_row_is_scored(encoded, write):
    encoding = encoded({"x": [1, 2, 3, 6], "y": Y})
    design = encoding.design(write('x\n1\n""\n5\n\n'))
    assert design.toarray().tolist() == [[1], [3], [5]]
    assert design.warnings == ["'x' is missing in 1 row, scored at its training mean."]


def test_empty_cells_are_rows_and_blank_lines_are_not(encoded, write):
    encoding = encoded({"a": [1, 2, 3, 6], "b": [0, 0, 4, 4], "y": Y})
    design = encoding.design(write("a,b,c,d\n1,1,,\n\n,,,\n \n2,2,,\n,,,\n"))
    assert design.toarray().tolist() == [[1, 1], [3, 2], [2, 2]]


@pytest.mark.parametrize("lines", [["win cash now"], ["ok, see you", "well, maybe"]])
def test_headerless_text_lines_are_scored(lines, encoded, write):
    encoding = encoded(
        write("ham\tok, see you\nspam\twin cash now\nham\twell\n"), "column_1", text=["column_2"]
    )
    assert (
        encoding.encoder.open_table(write("\n".join(lines))).read().get_column("column_2").to_list() == lines
    )


def test_levels_in_other_spellings(encoded):
    table = {"on": [True, False] * 10, "fee": ["$5", "$1,000", "$5", "waived"] * 5, "y": Y * 5}
    encoding = encoded(table)
    design = encoding.design(table | {"on": [1, 0] * 10})
    np.testing.assert_array_equal(design.toarray(), encoding.X)
    assert not design.warnings


def test_stray_word_in_numeric_target_is_rejected(encoded):
    with pytest.raises(InputError, match="holds numbers but also 'O'"):
        encoded({"y": ["0", "1"] * 50 + ["O"]})


def test_percentages_are_converted_for_a_model_of_proportions(encoded):
    encoding = encoded({"rate": [0.1, 0.2, 0.4, 0.5], "y": Y})
    assert encoding.design({"rate": ["25%"]}).toarray().tolist() == [[0.25]]


@pytest.mark.parametrize("formula", ["y ~ age + plan + region", "y ~ plan * region * poly(age, 2)"])
def test_an_unseen_level_scores_as_the_average_level(formula, encoded, customers):
    encoding = encoded(customers, formula=formula)
    coef = np.random.default_rng(1).normal(size=(len(encoding.names) + 1, 3))
    frequencies = customers["plan"].value_counts(normalize=True)
    new = customers.with_columns(region=pl.Series(["EU", "Mars", "AS"] * 50))

    def design(plan):
        return encoding.design(new.with_columns(plan=pl.lit(plan)))

    expected = sum(
        frequency * design(plan).compute_linear_predictor(coef) for plan, frequency in frequencies.iter_rows()
    )
    unseen = design("gold")
    np.testing.assert_allclose(unseen.compute_linear_predictor(coef), expected)
    np.testing.assert_allclose(unseen.toarray() @ coef[:-1] + coef[-1], expected)
    terms, values = unseen.get_row(1)
    np.testing.assert_allclose(values @ coef[terms] + coef[-1], expected[1])
    assert "'plan' has a level not seen in training in 150 rows ('gold')" in " ".join(unseen.warnings)


def test_drop_terms(encoded, customers):
    encoding = encoded(customers, formula="y ~ age * plan + region + balance", text=["remark"])
    encoder, batch = encoding.encoder, encoding.encoder.open_table(customers).read()
    for seed in range(5):
        is_dropped = np.random.default_rng(seed).random(len(encoder.names)) < 0.5
        smaller = encoder.drop_terms(np.flatnonzero(is_dropped))
        assert smaller.terms == [term for term, out in zip(encoder.terms, is_dropped) if not out]
        np.testing.assert_array_equal(
            smaller.encode(batch).toarray(), encoder.encode(batch).toarray()[:, ~is_dropped]
        )


def test_column_named_intercept_gets_a_distinct_term_name(encoded):
    assert encoded({"intercept": [1, 2, 3, 5], "y": Y}).names == ["`intercept`"]


def test_no_predictors(encoded):
    assert encoded({"y": Y}).design({"x": [1, 2]}).compute_linear_predictor(np.array([[0.5]])).tolist() == [
        [0.5],
        [0.5],
    ]


@pytest.mark.parametrize("name", ["*", "^x.*$", "a[b]", "text", "index", "0"])
def test_any_column_name(name, encoded, write):
    for cells in (
        ["$1", "$2", "?", "$4"],
        ["a", "b", "a", ""],
        ["2024-01-05", "2024-02-01", "", "2024-03-01"],
    ):
        path = write("\n".join([f"{name},y", *(f"{cell},{y}" for cell, y in zip(cells, Y))]))
        encoding = encoded(path, reading={"na_values": ["-9"]})
        assert [column.strip("'") for column in encoding.encoder.columns] == [name]
        np.testing.assert_array_equal(encoding.design(path).toarray(), encoding.X)


def test_scoring_needs_no_heavy_import(encoded, customers, write):
    encoder = encoded(
        customers,
        formula="y ~ bs(age, df=4) * plan + ns(income, 2) + cut(age, c(0, 40, Inf)) - 1",
        text=["remark"],
    ).encoder
    content = msgspec.json.encode(convert_to_schema(encoder))
    struct = msgspec.json.decode(content, type=encoder_schema_v2.Encoder)
    assert convert_from_schema(struct, type(encoder)) == encoder
    script = (
        "import msgspec, sys, numpy as np; from ogive.model.storage import conversion, encoder_schema_v2\n"
        "struct = msgspec.json.decode(open(sys.argv[1], 'rb').read(), type=encoder_schema_v2.Encoder)\n"
        "from ogive.preprocessing import Encoder\n"
        "encoder = conversion.convert_from_schema(struct, Encoder)\n"
        "design = encoder.encode(encoder.open_table(sys.argv[2]).read())\n"
        "design.compute_linear_predictor(np.ones((len(encoder.names) + 1, 1)))\n"
        "assert not {'scipy', 'numba', 'sklearn', 'pandas', 'formulaic', 'clevercsv'} & set(sys.modules)\n"
    )
    paths = write(content.decode(), "encoder.json"), write(customers.write_csv())
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


def test_features_may_be_empty_but_must_cover_categorical(encoded):
    table = {"a": [1, 2, 3, 5], "b": [1, 2, 1, 2], "y": [0, 1, 1, 0]}
    assert encoded(table, features=[]).names == []
    with pytest.raises(InputError, match="'b' is named as categorical, but is not a predictor"):
        encoded(table, features=["a"], categorical=["b"])


def test_a_row_of_a_pandas_table_is_scored(encoded):
    table = pd.DataFrame({"a": [1.5, 2, 3, 5], "b": list("uvuv"), "y": [0, 1, 1, 0]})
    assert encoded(table).design(table.iloc[1]).toarray().tolist() == [[2, 1]]


def test_classes_keep_leading_zeros(encoded, write):
    outcome = encoded(write("x,y\n1,007\n2,120\n3,007\n")).encoder.outcome
    assert outcome.labels.to_list() == ["007", "120"]


def test_quoted_numbers_of_a_text_file_are_numeric_classes(encoded, write):
    assert encoded(write("x,y\n1,'-1'\n2,'1'\n4,'1'\n")).encoder.outcome.labels.to_list() == [-1, 1]

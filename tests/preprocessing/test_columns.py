"""Missing values, declared orders, identifiers, arrays and sentinels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ogive.errors import InputError
from ogive.model.storage import schema_v1 as v1
from ogive.model.storage.conversion import convert_from_schema
from ogive.model.storage.encoder_migration import migrate_encoder
from ogive.preprocessing import Encoder
from ogive.preprocessing.columns.profile import Moments

Y = [0, 1, 1, 0]


def test_missing_policies(encoded, write):
    path = write("x,g,y\n1,NA,0\nNA,b,1\n3,,1\n5,b,0\n7,b,NA\n8,a,1\n")
    encoding = encoded(path)
    assert encoding.names == ["x", "x[missing]", "g[b]", "g[missing]"]
    assert encoding.encoder.kinds.tolist() == ["number", "missing", "level", "missing"]
    assert encoding.terms["x"].tolist() == [1, 4.25, 3, 5, 8]
    assert "Left out 1 of 6 rows with no value of 'y'" in encoding.notes
    dropped = encoded(path, missing="drop")
    assert dropped.X.tolist() == [[5, 1], [8, 0]]
    assert "Left out 3 of 6 rows with a missing value: 'g' (2), 'x' (1)." in dropped.notes
    design = dropped.design(path)
    assert design.toarray()[:3].tolist() == [[1, 0.5], [6.5, 1], [3, 0.5]]
    assert "'g' is missing in 2 rows, scored at its training mean." in design.warnings
    with pytest.raises(InputError, match="'x' has a missing value in row 2"):
        encoded(path, missing="error")


@pytest.mark.parametrize(
    ("x", "expected", "row_count"),
    [
        ([1, 2, 3, 4, 5, 6], "absent", 6),
        ([None, None, None, 4, 5, 6], "dropped", 3),
        ([None, None, None, None, 5, 6], "filled", 6),
        ([1, None, 3, None, 5, None], "filled", 6),  # The complete cases have one class.
    ],
)
def test_automatic_missing_policy(x, expected, row_count, encoded):
    result = encoded({"x": x, "y": [0, 1] * 3}, missing="auto").fit_result
    assert (result.missing, result.row_count) == (expected, row_count)


def test_excluded_column_drops_no_rows(encoded):
    table = {"x": range(40), "cabin": [f"C{i}" if i % 4 else None for i in range(40)], "y": Y * 10}
    assert encoded(table, missing="drop").fit_result.row_count == 40


@pytest.mark.parametrize("marker", ["NA", "?", "N/A", "null", "#N/A", "NaN", None])
def test_missing_label_is_never_the_reference_level(marker, encoded):
    encoding = encoded({"g": [marker, "red", "blue", "<NA>"], "y": Y})
    assert encoding.names == ["g[red]", "g[missing]"]
    design = encoding.design({"g": [None, "NA", "?", "None"]})
    assert (design.toarray().tolist(), design.warnings) == ([[0, 1]] * 4, [])


@pytest.mark.parametrize(("missing", "row_count"), [("indicate", 8), ("auto", 6)])
def test_na_is_a_level_among_two_letter_codes(missing, row_count, encoded):
    encoding = encoded({"g": ["EU", "NA", "AS", "?"] * 2, "y": Y * 2}, missing=missing)
    assert encoding.fit_result.row_count == row_count
    assert encoding.terms["g[NA]"].sum() == 2
    assert "'NA' is a level" in encoding.notes
    assert encoding.design({"g": [None]}).toarray()[0, 1] < 1


def test_missing_marker_is_not_a_cluster(encoded):
    table = {"x": [1, 2, 3, 5], "site": ["a", "b", "NA", "b"], "y": Y}
    assert encoded(table, cluster="site", missing="auto").fit_result.row_count == 3
    assert (
        encoded(table | {"site": ["ZA", "NA"] * 2}, cluster="site", missing="auto").fit_result.row_count == 4
    )
    with pytest.raises(InputError, match="every row needs a group"):
        encoded(table, cluster="site")


@pytest.mark.parametrize("levels", [["Mild", "None"], ["EU", "NA"]])
def test_level_that_pandas_reads_as_blank_is_found(levels, encoded, write):
    path = write(pl.DataFrame({"g": levels * 2, "y": Y}).write_csv())
    design = encoded(path).design(pd.read_csv(path))
    assert (design.toarray().ravel().tolist(), design.warnings) == ([0, 1, 0, 1], [])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_declared_order_sets_terms_and_positive_class(library, encoded):
    values = {"dose": ["high", "low", "medium", None], "y": ["case", "control"] * 2}
    orders = {"dose": ["unused", "low", "medium", "high"], "y": ["control", "case"]}
    if library == "pandas":
        table = pd.DataFrame({name: pd.Categorical(values[name], orders[name]) for name in values})
    else:
        table = pl.DataFrame(values, schema={name: pl.Enum(order) for name, order in orders.items()})
    encoding = encoded(table)
    assert encoding.names == ["dose[medium]", "dose[high]", "dose[missing]"]
    assert encoding.encoder.reference_levels == {"dose": "low"}
    assert (encoding.encoder.outcome.positive, encoding.y.tolist()) == ("case", [1, 0, 1, 0])
    assert encoded(table, "dose").encoder.outcome.classes == ["low", "medium", "high"]


@pytest.mark.parametrize(
    ("level_count", "row_count", "is_used"), [(20, 99, False), (20, 100, True), (19, 40, True)]
)
def test_identifier_rule(level_count, row_count, is_used, encoded):
    index = np.arange(row_count)
    table = {"x": np.sin(index), "person": [f"P{i}" for i in index % level_count], "y": index % 2}
    assert ("person" in encoded(table).encoder.columns) == is_used
    named = encoded(table, features=["person"])
    assert len(named.names) == level_count - 1
    assert ("random_intercepts" in named.notes) != is_used


def test_email_addresses_are_left_out_however_often_they_repeat(encoded):
    encoding = encoded(
        {"x": np.sin(range(80)), "to": [f"p{i % 4}@example.com" for i in range(80)], "y": Y * 20}
    )
    assert encoding.names == ["x"]
    assert "@" not in encoding.notes


@pytest.mark.parametrize(
    "name", ["id", "序号", "客户编号", "用户ID", "番号", "번호", "Nr.", "N°", "S.No", "№"]
)
def test_row_number_is_left_out_under_a_usual_heading(name, encoded):
    assert encoded({name: range(1, 13), "x": np.sin(range(12)), "y": Y * 3}).names == ["x"]


@pytest.mark.parametrize("dtype", [pl.Array(pl.Float32, 2), pl.List(pl.Float64)])
def test_array_column_becomes_numeric_terms(dtype, encoded):
    table = pl.DataFrame({"v": pl.Series([[1, 2], [3, 8], None, [5, 5]], dtype=dtype), "y": Y})
    encoding = encoded(table)
    assert encoding.names == ["v[0]", "v[1]", "v[missing]"]
    assert encoding.X.tolist() == [[1, 2, 0], [3, 8, 0], [3, 5, 1], [5, 5, 0]]
    assert encoded(table, missing="auto").X.tolist() == [[1, 2], [3, 8], [5, 5]]
    with pytest.raises(InputError, match="'v' must hold arrays of 2 numbers"):
        encoding.design(pl.DataFrame({"v": [[1.0, 2.0, 3.0]]}))


def test_named_ragged_list_column_is_rejected(encoded):
    with pytest.raises(InputError, match="'v' holds records, or lists"):
        encoded(pl.DataFrame({"v": [[1], [1, 2], [3], [4]], "y": Y}), features=["v"])


@pytest.mark.parametrize("size", [None, 100])
@pytest.mark.parametrize(("value", "is_noted"), [(-999, True), (9998, True), (-99.9, True), (99, False)])
def test_sentinel_gets_a_note(value, is_noted, size, encoded, write):
    path = write(pl.DataFrame({"x": [*range(30, 88), value, value], "y": Y * 15}, strict=False).write_csv())
    assert (f"{value} is in 2 cells of 'x'" in encoded(path, size=size).notes) == is_noted


@pytest.mark.parametrize("spellings", ["True,False", "TRUE,0", "yes,no"])
def test_zero_one_column_accepts_boolean_spellings(spellings, encoded, write):
    encoding = encoded({"member": [0, 1, 1, 1], "y": Y})
    path = write("\n".join(["member", *spellings.split(","), "NA"]))
    assert encoding.design(path).toarray().ravel().tolist() == [1, 0, 0.75]
    with pytest.raises(InputError, match="'maybe' in row 2"):
        encoding.design({"member": ["True", "maybe"]})


@pytest.mark.parametrize("dtypes", [(pl.Float64, pl.Float32), (pl.Float32, pl.Float64)])
def test_levels_match_across_float_precisions(dtypes, encoded):
    training, scoring = (
        pl.DataFrame({"dose": [0.1, 0.2, 0.3, 0.1], "y": Y}).cast({"dose": d}) for d in dtypes
    )
    encoding = encoded(training, categorical=["dose"])
    assert encoding.names == ["dose[0.2]", "dose[0.3]"]
    assert (
        encoding.X.tolist() == encoding.design(scoring).toarray().tolist() == [[0, 0], [1, 0], [0, 1], [0, 0]]
    )


def test_absent_column_is_not_taken_from_a_similar_name(encoded):
    with pytest.raises(InputError, match="no column 'T'"):
        encoded({"t": [1, 2, 3, 5], "T": [9, 7, 8, 1], "y": Y}).design({"t": [1]})


def test_fractional_classes_of_a_text_file_get_a_note(encoded, write):
    path = write("x,y\n1,1.1\n5,1.2\n3,1.10\n4,1.3\n")
    assert "1.1 and 1.10 are one class" in encoded(path).notes
    assert encoded(path, categorical=["y"]).encoder.outcome.classes == ["1.1", "1.10", "1.2", "1.3"]


@pytest.mark.parametrize(
    ("weights", "y", "expected"),
    [([1, 2, 3, 4], Y, True), ([1, 2.5, 3, 4], Y, False), ([1, 2.5, 3, 4], [0, 0.5, 0.2, 1], True)],
)
def test_weight_kind_is_inferred(weights, y, expected, encoded):
    outcome = encoded({"w": weights, "y": y}, weights="w", frequency=None).encoder.outcome
    assert outcome.frequency is expected


def test_version_1_keeps_missing_markers_as_levels():
    outcome = v1.Outcome(
        "y", None, 0, None, None, None, True, None, None, {}, ["0", "1"], "1", False, False, "integer"
    )
    variable = v1.Category("g", ["?", "NA", "red", ""], [0.25] * 4, "red")
    block = v1.Block("g", [v1.Indicators("g", False)], [0.25] * 3, [0.4] * 3, [])
    saved = v1.Encoder(
        outcome, {"g": variable}, [block], v1.Habits(["g", "y"], True, None, None, [], {}, "y")
    )
    encoder = convert_from_schema(migrate_encoder(saved), Encoder)
    design = encoder.encode(encoder.open_table({"g": ["NA", "null", None, "None"]}).read())
    assert design.toarray().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0.25] * 3]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_moments_of_several_blocks(is_weighted):
    values, weights = np.random.default_rng(0).random((2, 150_000)) + [[1e6], [0]]
    weights = weights if is_weighted else None
    moments = Moments.from_values(values, weights)
    assert moments.mean == pytest.approx(np.average(values, weights=weights), rel=1e-14)
    variance = np.cov(values, aweights=weights, ddof=0)
    assert moments.squared_deviations / moments.weight == pytest.approx(variance, rel=1e-9)
    assert (moments.minimum, moments.maximum) == (values.min(), values.max())

import json

import numpy as np
import onnxruntime
import polars as pl
import pytest

import ogive
from ogive.errors import InputError


def create_session(model):
    return onnxruntime.InferenceSession(model.to_onnx().SerializeToString())


def test_inputs_are_raw_columns_and_metadata_has_classes(training_table):
    table = training_table.select(
        "y", "plan", pl.col("age").alias("constant_0"), pl.col("income").alias('a "b"')
    )
    session = create_session(ogive.fit(table, target="y", positive="no").with_threshold(0.3))
    inputs = {value.name: value.type for value in session.get_inputs()}
    assert inputs == {"plan": "tensor(string)", "constant_0": "tensor(double)", 'a "b"': "tensor(double)"}
    assert [(value.name, value.type) for value in session.get_outputs()] == [
        ("probabilities", "tensor(double)")
    ]
    metadata = session.get_modelmeta().custom_metadata_map
    assert {key: json.loads(text) for key, text in metadata.items()} == {
        "classes": ["yes", "no"],
        "threshold": 0.3,
    }


@pytest.mark.parametrize("row_count", [0, 1])
def test_batch_of_no_rows_or_one(training_table, row_count):
    model = ogive.fit(training_table, target="y", features=["plan", "income"])
    rows = training_table.head(row_count)
    inputs = {"plan": np.array(rows["plan"].to_list(), object), "income": rows["income"].to_numpy()}
    np.testing.assert_allclose(
        create_session(model).run(None, inputs)[0], model.predict_proba(rows), rtol=1e-9
    )


def test_array_column_is_a_matrix_input():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(80, 3))
    vectors[:10, 1] = np.nan
    table = pl.DataFrame({"embedding": vectors, "y": rng.integers(0, 2, 80)})
    model = ogive.fit(table, target="y", C=1)
    expected = model.predict_proba(table)
    np.testing.assert_allclose(
        create_session(model).run(None, {"embedding": vectors})[0], expected, rtol=1e-9
    )
    for vector in vectors[20], vectors[20].tolist():
        assert list(model.predict_row({"embedding": vector}).values()) == pytest.approx(expected[20])
    with pytest.raises(InputError, match="'embedding' holds arrays"):
        model.to_sql()


def test_column_that_needs_two_types_is_rejected(training_table):
    with pytest.raises(InputError, match="'rank' is both a category and an offset"):
        ogive.fit(training_table, formula="y ~ factor(rank) + offset(log(rank))").to_onnx()


def test_column_with_name_of_output_is_rejected(training_table):
    with pytest.raises(InputError, match="'probabilities' has the name of the ONNX output"):
        ogive.fit(training_table.select("y", probabilities="income"), target="y").to_onnx()

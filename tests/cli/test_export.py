import io
from pathlib import Path

import onnx
import polars as pl
import pytest
from polars.testing import assert_frame_equal


def test_export_prints_or_writes_sql(run, penguin_model):
    expected = penguin_model.to_sql("zoo.birds", "sqlite", keep=["year", "island"]) + "\n"
    options = "--dialect sqlite --table zoo.birds --keep year,island"
    assert run(f"export model.json {options}").out == expected
    assert run(f"export model.json {options} --out model.sql").status == 0
    assert Path("model.sql").read_text(encoding="utf-8") == expected


def test_export_writes_onnx(run, penguin_model):
    assert run("export model.json --out model.onnx").status == 0
    assert onnx.load("model.onnx") == penguin_model.to_onnx()


@pytest.mark.parametrize(
    "options, message",
    [
        ("--out model.txt", "a .sql or an .onnx file"),
        ("--out model.onnx --dialect sqlite", "--dialect applies to SQL"),
        ("--out model.sql --dialect oracle", "no SQL dialect 'oracle'"),
        ("--out model.json", "would replace the input"),
    ],
)
def test_invalid_export_writes_nothing(run, working_directory, options, message):
    result = run(f"export model.json {options}")
    assert result.status == 1 and message in result.err
    assert sorted(path.name for path in working_directory.iterdir()) == ["model.json", "penguins.csv"]


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
def test_predict_adds_reasons_and_contributions(run, penguin_model):
    result = run("predict model.json penguins.csv --reasons 2 --contributions --towards female")
    expected = penguin_model.predictions("penguins.csv", reasons=2, contributions=True, towards="female")
    assert {"reason_2", "contribution_2", "contribution[species]"} < set(expected.columns)
    assert_frame_equal(pl.read_csv(io.StringIO(result.out)), expected)

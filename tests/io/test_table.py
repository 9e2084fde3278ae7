"""Tables of several files, reading options and splitting."""

import pickle

import numpy as np
import polars as pl
import pytest

from ogive.errors import InputError
from ogive.io import ReadOptions, SourceFormat, Table, list_files
from ogive.preprocessing import Spec, open_table


def test_partition_directories_are_columns(write, tmp_path, read_frame):
    write("x\n1\n2\n", "set/y=no/part.csv")
    write("x\n3\n", "set/y=yes/part.csv")
    assert read_frame(tmp_path / "set").rows() == [(1, "no"), (2, "no"), (3, "yes")]


def test_split_parts_are_picklable_and_cover_table(customers, tmp_path):
    customers.write_parquet(tmp_path / "table.parquet")
    for source in (customers, tmp_path / "table.parquet"):
        table = open_table(source, None, Spec("y", features=["age"]))
        batches = [pickle.loads(pickle.dumps(part)).read() for part in table.split(2000)]
        assert len(batches) > 2
        assert [batch.row_offset for batch in batches] == np.cumsum([0, *map(len, batches[:-1])]).tolist()
        assert pl.concat([batch.frame for batch in batches]).equals(table.read().frame)


@pytest.mark.parametrize(
    "option", [{"decimal": ";"}, {"delimiter": "::"}, {"encoding": "hex"}, {"header": 2}]
)
def test_bad_reading_options(option, write, read_frame):
    with pytest.raises(InputError):
        read_frame(write("x,y\n1,2\n"), **option)


@pytest.mark.parametrize("first_name", ["a.csv", "a.dat"])
def test_directory_reads_every_table_and_counts_other_files(
    first_name, write, tmp_path, read_frame, read_table
):
    tables = [first_name, "b.txt", "c", "d/_e.txt"]
    for index, name in enumerate(tables):
        write(f"x,y\n{index},a\n", name)
    for name in (".hidden.csv", "_temporary/a.csv", "a.csv.bak"):
        write("x,y\n9,a\n", name)
    for name, text in {
        "_SUCCESS": "",
        "README": "About\nthese files, which are tables\n",
        "empty.csv": "",
    }.items():
        write(text, name)
    assert read_frame(tmp_path)["x"].to_list() == [0, 1, 2, 3]
    assert list_files(str(tmp_path)) == [tmp_path / name for name in tables]
    [note] = read_table(tmp_path).notes
    assert note.startswith("Skipped 6 files") and "'README'" in note


def test_file_with_most_of_the_columns_is_not_skipped(write, tmp_path, read_frame):
    write("x,y,z\n1,a,2\n", "a.csv")
    write("x,y\n1,a\n", "b.txt")
    with pytest.raises(InputError, match=r"b\.txt does not have the columns"):
        read_frame(tmp_path)


def test_inapplicable_option_is_refused(write, write_workbook, tmp_path, read_frame):
    frame = pl.DataFrame({"x": [1, 2], "y": ["a", "b"]})
    frame.write_parquet(tmp_path / "table.parquet")
    options = {"encoding": "utf-8", "delimiter": ",", "header": False, "sheet": 1}
    cases = [
        (frame, options),
        (tmp_path / "table.parquet", options),
        (write(frame.write_csv()), ["sheet"]),
        (write(frame.write_ndjson(), "table.jsonl"), ["delimiter", "header", "sheet"]),
        (write_workbook([frame.columns, *frame.rows()]), ["encoding", "delimiter"]),
    ]
    for data, names in cases:
        for name in names:
            with pytest.raises(InputError, match=f"The option {name} does not apply"):
                read_frame(data, **{name: options[name]})
    assert Table(frame, ReadOptions(**options).for_scoring()).read().frame.equals(frame)


def test_similar_name_does_not_replace_absent_training_column():
    table = Table({"t": [1], "Bill Length": [2]}, ReadOptions(), SourceFormat(["t", "T", "bill_length"]))
    assert [table.column_index.get(name) for name in ("t", "T", "bill_length")] == ["t", None, "Bill Length"]


def test_large_text_table_holds_integers_in_narrow_types(tmp_path, monkeypatch):
    monkeypatch.setattr("ogive.io.table._MIN_SHRUNK_BYTES", 0)
    monkeypatch.setattr("ogive.io.table.BATCH_BYTES", 200)
    last_values = {"flag": 1, "count": -70_000, "huge": 2**40, "fraction": 0.5, "gap": None}
    expected = pl.DataFrame(
        {name: [0, 1] * 100 + [value, 0] for name, value in last_values.items()},
        schema=dict.fromkeys(last_values, pl.Float64),
    )
    expected.write_csv(tmp_path / "table.csv")
    frame = Table(tmp_path / "table.csv", ReadOptions()).read().frame
    assert frame.dtypes == [pl.Int8, pl.Int32, pl.Float64, pl.Float64, pl.Float64]
    assert frame.cast(pl.Float64).equals(expected)

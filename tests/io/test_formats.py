"""Format detection, encodings and typed sources."""

import bz2
import gc
import gzip
import io
import logging
import subprocess
import sys
import tempfile
from compression import zstd

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
import xlsxwriter

from ogive.errors import InputError
from ogive.io import ReadOptions, Table


def test_pandas_without_pyarrow_and_standard_input():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd; from ogive.preprocessing import open_table\n"
        "t = pd.DataFrame({'a': ['x', None], 'b': pd.array([1, None], 'Int64')})\n"
        "t['c'] = pd.Categorical(['u', None])\n"
        "assert open_table(t).read().frame.rows() == [('x', 1, 'u'), (None, None, None)]\n"
        "assert open_table('-').read().frame.rows() == [(1, 'x'), (2, 'y')]\n"
    )
    subprocess.run([sys.executable, "-c", script], input=gzip.compress(b"a;b\n1;x\n2;y\n"), check=True)


def test_workbook_with_a_title_and_several_sheets(tmp_path, read_frame):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Quarterly report")
        for index, row in enumerate([["x", "y"], [1.23456789012345e-11, "a"], [2.5, "b"], [3, "a"]], 3):
            sheet.write_row(index, 1, row)
    for sheet in (None, "data", 2):
        frame = read_frame(tmp_path / "book.xlsx", sheet=sheet)
        assert frame.to_dict(as_series=False) == {"x": [1.23456789012345e-11, 2.5, 3], "y": ["a", "b", "a"]}
    with pytest.raises(InputError, match="no sheet 'Q3', only 'Notes' and 'Data'"):
        read_frame(tmp_path / "book.xlsx", sheet="Q3")


def test_gb18030_is_detected_after_ascii_rows(write, read_frame):
    text = "x,city\n" + "1,a\n" * 100_000 + "2,北京市\n3,上海市\n"
    assert read_frame(write(text.encode("gb18030")))["city"][-1] == "上海市"


def test_encoding_is_detected_late_or_given(write, read_frame):
    text = "x,name\n" + "1,plain\n" * 40_000 + "2,café crème\n"
    assert read_frame(write(text.encode("cp1252")))["name"][-1] == "café crème"
    assert (
        read_frame(write("x,name\n1,很快，好吃，味道足\n".encode("gb18030")))["name"][0]
        == "很快，好吃，味道足"
    )
    assert read_frame(write("x,name\n1,Москва\n".encode("cp1251")), encoding="cp1251")["name"][0] == "Москва"
    with pytest.raises(InputError, match="--encoding"):
        read_frame(write(text.encode("cp1252")), encoding="utf-8")


def test_libsvm(encoded, write):
    actual = encoded(write("+1 1:0.5 4:2 # remark\n-1 qid:3 2:1 \r\n\n+1\n-1 4:1 1:-1 4:2"), None)
    assert actual.names == ["feature_1", "feature_2", "feature_4"]
    np.testing.assert_array_equal(actual.X, [[0.5, 0, 2], [0, 1, 0], [0, 0, 0], [-1, 0, 3]])
    np.testing.assert_array_equal(actual.y, [1, 0, 1, 0])
    np.testing.assert_allclose(actual.encoder.scales, actual.X.std(axis=0))
    np.testing.assert_array_equal(actual.design(write("1 2:3 3:7 9:1\n")).toarray(), [[0, 3, 0]])
    with pytest.raises(InputError, match="Row 10 of table.csv has '2:x'"):
        encoded(write("1 1:1\n" * 9 + "0 2:x\n"), None)


def test_parquet_in_batches(customers, tmp_path, read_frame):
    customers.write_parquet(tmp_path / "table.parquet", row_group_size=64)
    assert read_frame(tmp_path / "table.parquet", size=900).equals(customers)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no data"),
        (b"\n \n", "no data"),
        (gzip.compress(b"x,y\n" + b"1,2\n" * 999)[:-12], "cannot be read"),
        (b"PAR1\x15broken", "Parquet"),
        (b"PK\x03\x04broken", "workbook"),
        (b'{"x": 1}\n{"x": 2,}\n', "Line 2"),
        (bytes(range(128)) * 9, "not a table"),
        (b"," * 100_001 + b"x\n", "limit of 100,000 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files(content, message, write, read_frame):
    with pytest.raises(InputError, match=message):
        read_frame(write(content))


@pytest.mark.parametrize(
    ("encoding", "levels"),
    [
        ("big5", ["台北市", "新竹縣", "高雄市"]),
        ("shift_jis", ["とうきょう", "大阪", "さっぽろ"]),
        ("euc_kr", ["서울특별시", "부산광역시"]),
        ("gb18030", ["北京", "上海", "广州"]),
        ("cp1252", ["Besançon", "Orléans", "Nîmes"]),
        ("cp1252", ["München", "Köln"]),
        ("utf-16", ["Zürich", "Bern"]),
    ],
)
def test_legacy_encoding_is_decoded_and_named(encoding, levels, write, read_frame, read_table):
    text = "x,city\n" + "".join(f"{index % 7},{city}\n" for index, city in enumerate(levels * 30))
    path = write(text.encode(encoding))
    assert read_frame(path)["city"].to_list() == levels * 30
    assert "in the encoding" in read_table(path).notes[0]
    assert read_table(path, encoding=encoding).notes == read_table(write(text, "utf8.csv")).notes == []


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress, bz2.compress])
@pytest.mark.parametrize("repeat_count", [1, 40])
def test_memory_estimate_is_independent_of_compression(compress, repeat_count, write):
    rows = np.random.default_rng(0).integers(0, 10**9, 100_000 // repeat_count)
    text = b"x,y\n" + b"".join(b"%d,a\n" % row * repeat_count for row in rows)
    plain, compressed = (Table(write(data), ReadOptions()).estimated_bytes for data in (text, compress(text)))
    assert compressed == pytest.approx(plain, rel=0.2)


def test_pipe_is_copied_to_a_closed_file_and_deleted(tmp_path, monkeypatch):

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = Table(io.BytesIO(b"x,y\n1,a\n"), ReadOptions())
    [copy] = tmp_path.iterdir()
    assert str(copy) not in [file.path for file in psutil.Process().open_files()]  # Windows needs this.
    assert table.read().frame.rows() == [(1, "a")]
    del table
    gc.collect()
    assert not copy.exists()


def test_arff(write, read_frame):
    header = "% Trips\n@RELATION trips\n@attribute sky {clear,'very wet'}\n@attribute km numeric\n@data\n"
    frame = read_frame(write(header + "'very wet',3\n?,4.5\nclear,1\n"))
    assert frame.to_dict(as_series=False) == {"sky": ["very wet", None, "clear"], "km": [3, 4.5, 1]}
    with pytest.raises(InputError, match="as ARFF"):
        read_frame(write(header + "{0 clear, 1 3}\n"))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"SQLite format 3\0", "SQLite"),
        (b"<!DOCTYPE html>\n<p>", "HTML"),
        (gzip.compress(b"RDX3\nX\n"), "R data"),
    ],
    ids=["sqlite", "html", "r"],
)
def test_unsupported_format_is_named(content, name, write, read_frame):
    with pytest.raises(InputError, match=name):
        read_frame(write(content))


def test_workbook_keeps_integers_and_restores_log_level(write_workbook):
    table = Table(write_workbook([("id", "empty", "x"), (1001, None, 0.5), (1002, None, 2)]), ReadOptions())
    table.select({}, passthrough=["id", "x"])
    assert table.read().passthrough_columns.write_csv() == "id,x\n1001,0.5\n1002,2.0\n"
    assert logging.getLogger("fastexcel").level == logging.NOTSET


def test_declared_category_order_becomes_enum(tmp_path, read_frame):
    levels, values = ["low", "medium", "high"], ["high", "low", "high"]
    frame = pd.DataFrame({"dose": pd.Categorical(values, levels, ordered=True)})
    frame.to_parquet(tmp_path / "table.parquet")
    frame.to_feather(tmp_path / "table.arrow")
    unordered, arrow = {"dose": pd.Categorical(values, levels)}, pa.table(frame)
    for data in (frame, unordered, arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype), *tmp_path.iterdir()):
        column = read_frame(data)["dose"]
        assert (column.dtype, column.to_list()) == (pl.Enum(levels), values)
    assert read_frame(pd.DataFrame({"dose": values}, dtype="category"))["dose"].dtype == pl.Categorical


def test_fixed_length_lists_become_arrays(read_frame):
    matrix = np.arange(6).reshape(3, 2)
    for data in ({"e": matrix}, {"e": matrix.tolist()}, pd.DataFrame({"e": list(matrix)})):
        column = read_frame(data)["e"]
        assert (column.dtype, column.to_list()) == (pl.Array(pl.Float64, 2), matrix.tolist())
    assert read_frame({"e": [[1], [2, 3]]})["e"].dtype == pl.List

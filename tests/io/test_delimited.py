"""Headers, delimiters and quotes of delimited text."""

import numpy as np
import polars as pl
import pytest

from ogive.errors import InputError
from ogive.io import ReadOptions, Table
from ogive.preprocessing import open_table


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("1,2.5,a\n3,4.5,b\n", ["column_1", "column_2", "column_3"], 2),
        ("?,a\n3,b\n4,a\n", ["column_1", "column_2"], 3),
        ("ham\thello there\nspam\twin now\nham\tok\n", ["column_1", "column_2"], 3),
        ("label,text\nham,hello\nspam,win\nham,ok\n", ["label", "text"], 3),
        ("0,1,2,label\n.1,.2,.3,a\n.4,.5,.6,b\n", ["0", "1", "2", "label"], 2),
        ("2019,2020,y\n1,2,0\n3,4,1\n", ["2019", "2020", "y"], 2),
        (",x,y\n0,5,1\n1,6,0\n", ["column_1", "x", "y"], 2),
        ('"x" "y"\n"1" 5 1\n"2" 6 0\n"3" 7 0\n', ["column_1", "x", "y"], 3),
        ("x    y\n 1   0\n12   1\n", ["x", "y"], 2),
        ("x,x,x_2\n1,2,3\n", ["x", "x_3", "x_2"], 1),
        ("x,y\noops,1\n2,0\n3,1\n4,1\n", ["x", "y"], 4),
        ("x\n1\n2\n", ["x"], 2),
        ("x,y\n", ["x", "y"], 0),
    ],
)
def test_header(text, columns, rows, write, read_frame):
    frame = read_frame(write(text))
    assert (frame.columns, frame.height) == (columns, rows)


def test_header_option_overrides_detection(write, read_frame):
    assert read_frame(write("1,2\n3,4\n"), header=True).columns == ["1", "2"]
    assert read_frame(write("a,b\nc,d\n"), header=False).height == 2


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('y\ttext\na\t"open\nb\tplain\nc\tclose"\nd\tend\n', ['"open', "plain", 'close"', "end"]),
        ('text\ty\n"open\ta\nplain\tb\nclose"\ta\n', ['"open', "plain", 'close"']),
        ('y\ttext\na\t"one\n\ttwo"\nb\tx\nb\ty\n', ["one\n\ttwo", "x", "y"]),
        ('y,text\na,5\'10" tall\nb,"one, two"\nc,"x" and "z"\n', ["5'10\" tall", "one, two", '"x" and "z"']),
        ('y,text\na,"two\nlines, ""quoted"""\nb,x\n', ['two\nlines, "quoted"', "x"]),
        ('y,text\na,"say \\"hi\\", then go"\nb,x\n', ['say "hi", then go', "x"]),
    ],
)
def test_quotes_lose_no_row(text, cells, size, write, read_frame):
    assert read_frame(write(text), size)["text"].to_list() == cells


def test_row_size_limit(write, monkeypatch, read_frame):
    path = write("x,y\n1," + "a" * 200_000 + "\n2,b\n")
    assert read_frame(path, size=1000)["y"].str.len_bytes().to_list() == [200_000, 1]
    monkeypatch.setattr("ogive.io.formats.stream.MAX_ROW_BYTES", 50_000)
    with pytest.raises(InputError, match="row longer than the limit"):
        read_frame(path)


def test_ragged_rows(write, read_frame):
    with pytest.raises(InputError, match="Row 3 of table.csv has more than its 2 cells, starting at 'c'"):
        read_frame(write("x,y\n1,a\n2,b\n3,b,c\n4,a\n5,b\n"))
    with pytest.raises(InputError, match="Row 1 .* has more than its 2 cells"):
        read_frame(write("x,y\n1,5,a\n7,5,b\n3,1,a\n2,5,b\n"))
    table = open_table(write("x,y,z\n1,a,1\n2,b\n3,b,1\n4,a,0\n"))
    assert table.read().frame["z"].to_list() == [1, None, 1, 0]
    assert "fewer than its 3 cells" in table.notes[0]


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("ditto_columns", [[0], [1], [3], [1, 2], [2, 3], [0, 3]], ids=str)
@pytest.mark.parametrize("period", [1, 3])
def test_ditto_marks_lose_no_cell(delimiter, ditto_columns, period, size, write, read_frame):
    rows = [
        tuple('"' if j in ditto_columns and i % period == 0 else f"v{(i + j) % 5}" for j in range(4))
        for i in range(30)
    ]
    text = "".join(delimiter.join(row) + "\n" for row in [tuple("abcd"), *rows])
    assert read_frame(write(text), size, header=True).rows() == rows


def test_quoted_cells_round_trip(size, write, read_frame):
    rng, tokens = np.random.default_rng(0), ["one", "two, three", "\n", '"', " x"]
    cells = ["a" + "".join(rng.choice(tokens, 4)) for _ in range(200)] + [",b", "\nHello, world", "c,"]
    frame = pl.DataFrame({"y": "yes", "text": cells, "x": np.arange(len(cells)) % 7.0})
    assert read_frame(write(frame.write_csv()), size).equals(frame)


@pytest.mark.parametrize("delimiter", "~^:#\x01")
def test_rare_delimiter(delimiter, write, read_frame):
    assert read_frame(write("x,y\n1,a b\n2,c\n".replace(",", delimiter))).rows() == [(1, "a b"), (2, "c")]


@pytest.mark.parametrize("text", ["email\na@b.org\nc@d.org\n", "10:30\n11:45\n", "1/2/2024\n1/20/2024\n"])
def test_punctuation_in_one_column_is_not_a_delimiter(text, write, read_frame):
    assert read_frame(write(text)).shape == (2, 1)


@pytest.mark.parametrize(("training_end", "scoring_end"), [("\t\n", "\n"), ("\n", "\t\n"), ("\t\n", "\t\n")])
def test_trailing_delimiter_adds_no_column_without_header(
    training_end, scoring_end, write, read_frame, read_table
):
    lines = ["1.5\t2\t0", "2.5\t1\t1", "0.5\t7\t1", ""]
    training = read_table(write(training_end.join(lines))).source_format
    frame = read_frame(write(scoring_end.join(lines)), training=training)
    assert frame.columns == training.columns == ["column_1", "column_2", "column_3"]
    assert frame["column_3"].to_list() == [0, 1, 1]


def test_every_skipped_line_is_counted(size, write):
    rows = "a,1,x\nb,4,y\nc,2,x\nd,4,y\n"
    text = f"Sales\nid,n,y\n{rows},,\n\nid,n,y\n{rows},,\nSource: the CRM\n,,\n"
    table = Table(write(text), ReadOptions())
    for _ in range(2):
        assert sum(map(len, table.iter_batches(size or 1000))) == 8
    reasons = [
        "1 line above the table",
        "1 line below the table",
        "1 line repeating the header",
        "3 lines of empty cells",
    ]
    assert sorted(table.notes) == [f"Skipped {reason} in table.csv." for reason in reasons]

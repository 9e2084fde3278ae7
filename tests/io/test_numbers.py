"""Formatted numbers, units and missing-value markers."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ogive.errors import InputError


def test_ambiguous_numbers(write, read_frame):
    path = write("x;y\n1.234;a\n5.678;b\n")
    with pytest.raises(InputError, match=r"'1.234' in row 1.*--decimal"):
        read_frame(path)
    assert read_frame(path, decimal=",")["x"].to_list() == [1234, 5678]
    assert read_frame(path, decimal=".")["x"].to_list() == [1.234, 5.678]
    assert read_frame(write("x;z\n1.234;0,5\n5.678;1\n"))["x"].to_list() == [1234, 5678]
    assert read_frame(write("x\tz\n1.234\t0,5\n5.678\t1\n"))["x"].to_list() == [1234, 5678]
    assert read_frame(write('x,y\n"1,234",a\n950,b\n'))["x"].to_list() == [1234, 950]


def test_times_of_day_are_hours(write, read_frame):
    assert read_frame(write("at,y\n7:30,a\n23:15:36,b\n"))["at"].to_list() == pytest.approx([7.5, 23.26])


def test_bare_fractions_among_percentages_are_refused(encoded, write):
    actual = encoded(write("rate,y\n12%,0\n40%,1\n55,0\n"))
    assert actual.terms["rate"].tolist() == [12, 40, 55]
    assert actual.design({"rate": [0.5, 30]}).toarray().ravel().tolist() == [0.5, 30]
    with pytest.raises(InputError, match="in training, so a bare 0.3 may mean 0.3% or 30%"):
        actual.design({"rate": [0.12, 0.3]})
    with pytest.raises(InputError, match="in other rows, so a bare 0.55"):
        encoded(write("rate,y\n12%,0\n40%,1\n0.55,0\n"))


@pytest.mark.parametrize("size", [None, 60])
def test_zero_padded_codes_are_levels(size, encoded, write):
    areas = ["94110", "10001"] * 15 + ["02134"] * 4
    path = write("area,month,y\n" + "".join(f"{a},0{i % 9 + 1},{i % 3 % 2}\n" for i, a in enumerate(areas)))
    actual = encoded(path, size=size)
    assert actual.names == ["area[10001]", "area[94110]", "month"]
    assert "look like codes" in actual.notes
    assert actual.design({"area": [2134], "month": [1]}).toarray()[0, actual.encoder.order].tolist() == [
        0,
        0,
        1,
    ]
    assert encoded(path, size=size, formula="y ~ I(area)").X[-1].tolist() == [2134]
    assert encoded({"ZIP Code": [94110, 2134] * 3, "y": [0, 1, 1] * 2}).names == ["ZIP Code[94110]"]


def test_numeric_column_with_many_words_is_not_an_identifier(encoded):
    table = {"x": [f"{i}.5" if i % 3 else f"{i}k" for i in range(60)], "z": [1, 2] * 30, "y": [0, 1, 1] * 20}
    with pytest.raises(InputError, match="holds numbers but has '0k' in row 1"):
        encoded(table)


def test_word_beside_0_and_1_is_a_separate_level(encoded):
    assert encoded({"x": ["0", "1", "N"] * 9, "y": [0, 1, 1] * 9}, categorical=["x"]).names == [
        "x[1]",
        "x[N]",
    ]


def test_na_values_apply_to_text_and_numbers(write, read_frame):
    frame = read_frame(write("x,z\n-999.0,unknown\n1,a\n"), na_values=["-999", "unknown"])
    assert frame.rows() == [(None, None), (1, "a")]


@pytest.mark.parametrize(
    "cells", [["$40", "¥6000"], ["5 €", "£5"], ["USD 5", "CAD 5"], ["$5", "5%"], ["5 kr", "5 zł"]]
)
def test_mixed_units_are_refused(cells, read_frame, read_table):
    with pytest.raises(InputError, match="'price' has values in .* in other rows"):
        read_frame({"price": cells})
    with pytest.raises(InputError, match="'price' has values in .* in training"):
        read_frame({"price": cells[1:]}, training=read_table({"price": cells[:1]}).source_format)


def test_currency_symbol_matches_its_code(read_frame):
    assert read_frame({"price": ["$1", "USD 2", "US$3", "4", "($5)"]})["price"].to_list() == [1, 2, 3, 4, -5]


def test_string_cells_of_typed_sources_share_one_decimal_mark(write_workbook, read_frame):
    rows = [("18,5", "4.123"), ("20,25", "3.950")]
    for data in (write_workbook([("depth", "mass"), *rows]), pd.DataFrame(rows, columns=["depth", "mass"])):
        assert read_frame(data).rows() == [(18.5, 4123), (20.25, 3950)]


def test_duration_unit_is_stated(read_frame, read_table):
    data = {"wait": [datetime.timedelta(hours=6)]}
    assert read_frame(data)["wait"][0] == 0.25
    assert "'wait' as numbers in the unit 'days'" in read_table(data).notes[0]


def test_na_values_by_column_are_stored_for_scoring(write, read_frame, read_table):
    path, markers = write("age,rating,site\n99,99,x\n40,3,-\n"), {"Rating": 99, "site": ["x"]}
    expected = [(99, None, None), (40, 3, "-")]
    assert read_frame(path, na_values=markers).rows() == expected
    assert read_frame(path, training=read_table(path, na_values=markers).source_format).rows() == expected
    with pytest.raises(InputError, match="na_values names 'score'"):
        read_frame(path, na_values={"score": [99]})


@pytest.mark.parametrize(
    ("values", "marker"),
    [
        (np.array([99.9, 1], np.float32), 99.9),
        (["-999,0", "1,5"], -999),
        ([datetime.date(1900, 1, 1), datetime.date(2024, 1, 1)], "1900-01-01"),
        ([datetime.datetime(1900, 1, 1), datetime.datetime(2024, 1, 1)], "1900-01-01"),
        (pl.Series(["refused", "yes"], dtype=pl.Enum(["yes", "refused"])), "refused"),
    ],
)
def test_na_values_apply_to_every_type(values, marker, read_frame):
    assert read_frame({"x": values}, na_values=[marker])["x"].is_null().to_list() == [True, False]

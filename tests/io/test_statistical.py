"""Stata, SPSS and SAS files."""

import sys

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from ogive.errors import InputError, MissingExtraError

DOSES = {1: "low", 2: "medium", 3: "high"}


def test_stata_value_labels_declare_an_order(tmp_path, read_frame):
    frame = pd.DataFrame({"dose": [3, 1, 2, 1], "age": [30.5, None, 90, 41]})
    for version in (114, 118):
        labels = {"dose": DOSES, "age": {90: "90 or older"}}
        frame.to_stata(tmp_path / "table", write_index=False, value_labels=labels, version=version)
        actual = read_frame(tmp_path / "table")
        assert actual["dose"].dtype == pl.Enum(["low", "medium", "high"])
        assert actual.rows() == [("high", 30.5), ("low", None), ("medium", 90), ("low", 41)]


def test_spss_user_defined_missing_values(tmp_path, read_frame):
    frame = pd.DataFrame({"dose": [3, 9, 1], "income": [10, 20, -1]})
    labels, missing = {"dose": DOSES | {9: "refused"}}, {"dose": [9], "income": [{"lo": -9, "hi": -1}]}
    pyreadstat.write_sav(frame, tmp_path / "table", variable_value_labels=labels, missing_ranges=missing)
    assert read_frame(tmp_path / "table").rows() == [("high", 10), (None, 20), ("low", None)]


def test_sas_transport_file(tmp_path, read_frame):
    pyreadstat.write_xport(pd.DataFrame({"x": [1.5, None], "y": ["a", "b"]}), tmp_path / "table")
    assert read_frame(tmp_path / "table").rows() == [(1.5, "a"), (None, "b")]


def test_damaged_file_and_missing_extra_are_named(write, read_frame, monkeypatch):
    with pytest.raises(InputError, match="cannot be read as SPSS"):
        read_frame(write(b"$FL2 broken"))
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(MissingExtraError, match=r"pip install .*\[readstat\]"):
        read_frame(write(b"$FL2 broken"))

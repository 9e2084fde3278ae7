import polars as pl
import pytest
import xlsxwriter

from ogive.io import ReadOptions, Table


@pytest.fixture
def read_frame():
    """Read a whole table. `size` reads it in batches of that many bytes."""

    def read_frame(data, size=None, training=None, **options):
        table = Table(data, ReadOptions(**options), training)
        return pl.concat([batch.frame for batch in table.iter_batches(size)]) if size else table.read().frame

    return read_frame


@pytest.fixture
def read_table():
    """Return a table whose rows have been read, for its notes and its source format."""

    def read_table(data, training=None, **options):
        table = Table(data, ReadOptions(**options), training)
        table.read()
        return table

    return read_table


@pytest.fixture
def write_workbook(tmp_path):
    """Write rows to a workbook, and return its path."""

    def write_workbook(rows):
        with xlsxwriter.Workbook(tmp_path / "table.xlsx") as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        return tmp_path / "table.xlsx"

    return write_workbook


@pytest.fixture(params=["whole", "blocks"])
def size(request, monkeypatch):
    """No batch size, or a tiny one with the code path of files too large to hold in memory."""
    if request.param == "whole":
        return None
    monkeypatch.setattr("ogive.io.formats.delimited.MAX_REPORT_BYTES", 0)
    return 64

"""Excel and OpenDocument workbooks."""

import logging
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError, import_optional
from ogive.io.cells import is_blank_row
from ogive.io.formats import totals
from ogive.io.formats.frames import FrameReader, restore_integers
from ogive.io.formats.header import SAMPLE_ROWS, detect_layout
from ogive.io.formats.stream import Stream
from ogive.io.names import ColumnIndex, format_list, quote_value
from ogive.io.options import ReadOptions, SourceFormat


def read_workbook(stream: Stream, options: ReadOptions, training: SourceFormat | None) -> FrameReader:
    """Read `options.sheet`, or else the first sheet that holds a table."""
    workbook = import_optional("fastexcel", "excel").read_excel(b"".join(stream.iter_bytes(1 << 24)))
    sheets = workbook.sheet_names
    if options.sheet is not None:
        by_number = {str(number): name for number, name in enumerate(sheets, 1)}
        if not (match := ColumnIndex(sheets).get(str(options.sheet)) or by_number.get(str(options.sheet))):
            raise InputError(
                f"{stream.name} has no sheet {quote_value(options.sheet)}, only {format_list(sheets)}."
            )
        sheets = [match]
    for sheet in sheets:
        cells = _load_sheet(workbook, sheet, skip_rows=0, dtypes="string")
        if cells.height > 1 and (cells.width > 1 or training):
            break
    layout = detect_layout(_list_rows(cells.head(SAMPLE_ROWS)), stream.name, options.header, training)
    cells = cells.slice(layout.data_start)
    footer_count = totals.count_footer_rows(_list_rows(cells.tail(totals.EDGE_ROWS)), training is not None)
    layout.skipped_rows["below the table"] = int((~is_blank_row(cells.tail(footer_count))).sum())
    cells = cells.head(cells.height - footer_count)
    is_total = np.zeros(cells.height, dtype=bool)
    if any(
        totals.may_end_in_totals(_list_rows(rows.tail(totals.EDGE_ROWS))) for rows in (cells, cells.reverse())
    ):
        is_total = totals.find_totals(cells[:, totals.select_edge_columns(cells.columns)], ".")
    # Conversion to text loses digits, so the data rows are read again with their types.
    frame = _load_sheet(
        workbook, sheet, skip_rows=layout.data_start, n_rows=cells.height, schema_sample_rows=None
    )
    frame = (frame if frame.shape == cells.shape else cells).filter(~is_total)
    is_kept = ~is_blank_row(frame)
    if training:  # An empty row within the table is scored, so that the output stays aligned.
        is_kept = is_kept.cum_sum(reverse=True) > 0
    frame = restore_integers(frame.filter(is_kept)[:, : len(layout.columns)])
    frame.columns = layout.columns
    reader = FrameReader(frame, stream.name, ("header", "sheet"))
    reader.header, reader.string_columns = layout.header_cells is not None, []
    reader.skipped_rows = layout.skipped_rows
    reader.skipped_rows.update({"of totals": int(is_total.sum()), "of empty cells": int((~is_kept).sum())})
    if len(sheets) > 1:
        reader.notes = [
            f"Read the sheet {quote_value(sheet)} of {format_list(sheets)}; --sheet selects another."
        ]
    return reader


def _load_sheet(workbook: Any, sheet: str, **options: Any) -> pl.DataFrame:
    logger = logging.getLogger("fastexcel")  # It logs a warning for every empty column.
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        return workbook.load_sheet(sheet, header_row=None, **options).to_polars()
    finally:
        logger.setLevel(level)


def _list_rows(cells: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in cells.iter_rows()]

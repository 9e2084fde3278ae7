"""Dates, centuries and time zones."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ogive.errors import InputError
from ogive.io import ReadOptions, SourceFormat, Table, merge_formats, needs_reread


def test_ambiguous_dates(write, read_frame):
    path = write("when,y\n01/02/2024,a\n03/04/2024,b\n")
    with pytest.raises(InputError, match=r"'01/02/2024' in row 1.*--day-first"):
        read_frame(path)
    assert read_frame(path, day_first=True)["when"][0] == datetime.datetime(2024, 2, 1)
    assert read_frame(path, day_first=False)["when"][0] == datetime.datetime(2024, 1, 2)


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15T18:30:00Z",
        "2024-03-15 20:30:00+02:00",
        "2024-03-15T15:00:00.000-0330",
        "3/15/2024 6:30 PM",
        "Fri, 15 Mar 2024 18:30:00 GMT",
        "15-Mar-24 18:30",
        "2024年3月15日 18:30",
    ],
)
def test_timestamp_formats(text, write, read_frame):
    expected = pd.Timestamp("2024-03-15 18:30").to_pydatetime()
    assert read_frame(write(f'x,when\n1,"{text}"\n'))["when"][0] == expected


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S%.3f", "%-m/%-d/%Y %-H:%M:%S"])
def test_fast_path_for_timestamps(form, write, read_frame):
    table = pl.DataFrame({"at": np.datetime64("2020-01-01", "us") + np.arange(3000) * 4001 * 10**6, "y": "a"})
    assert read_frame(write(table.write_csv(datetime_format=form))).equals(table)


@pytest.mark.parametrize("time", ["25:99", "25:00", "10:61", "10:00:75", "13:00 PM", "10:00+25:00"])
@pytest.mark.parametrize("row_count", [5, 2500])
def test_invalid_time_is_not_parsed(time, row_count, read_frame):
    cells = ["2024-03-15 10:00"] * row_count + [f"2024-03-15 {time}"]
    assert read_frame({"when": cells})["when"][-1] == cells[-1]


@pytest.mark.parametrize(("first", "last"), [(1945, 1999), (1930, 1968), (1950, 2010), (2001, 2030)])
@pytest.mark.parametrize("size", [None, 60])
def test_two_digit_years_stay_closest_together(first, last, size, write, read_frame, read_table):
    years = list(range(last, first - 1, -1))
    path = write("born,y\n" + "".join(f"3/15/{year % 100:02},a\n" for year in years))
    assert read_frame(path, size)["born"].dt.year().to_list() == years
    table = read_table(path)
    assert table.notes == [f"Read the two-digit years of 'born' as {first} to {last}."]
    new = {"born": [f"3/15/{(first - 3) % 100:02}", f"3/15/{(last + 3) % 100:02}"]}
    assert read_frame(new, training=table.source_format)["born"].dt.year().to_list() == [first - 3, last + 3]


def test_format_without_century_uses_posix_window(read_frame):
    frame = read_frame({"born": ["3/15/68", "3/15/69"]}, training=SourceFormat(["born"]))
    assert frame["born"].dt.year().to_list() == [2068, 1969]


def test_split_table_agrees_on_century(write, tmp_path):
    for year in (35, 60, 85):
        write(f"born\n3/15/{year}\n3/15/{year + 5}\n", f"{year}.csv")
    parts = Table(tmp_path, ReadOptions()).split(1000)
    years = [part.read().frame["born"][0].year for part in parts]
    merged = merge_formats([part.source_format for part in parts])
    for index, part in enumerate(parts):
        if needs_reread(part.source_format, merged):
            part.assume_format(merged)
            years[index] = part.read().frame["born"][0].year
    assert years == [1935, 1960, 1985]


def test_times_without_zone_are_read_in_zone_of_training(read_frame, read_table):
    local = pd.DataFrame({"sent": pd.to_datetime(["2024-06-03 08:00", "2024-01-03 08:00"])})
    zoned = local.assign(sent=local.sent.dt.tz_localize("America/New_York"))
    training = read_table(zoned).source_format
    for data in (zoned, local, local.astype(str)):
        assert read_frame(data, training=training)["sent"].dt.hour().to_list() == [12, 13]
    assert "read as America/New_York" in read_table(local, training).notes[0]
    for data in (zoned, zoned.astype(str)):
        assert "converted to UTC" in read_table(data, read_table(local).source_format).notes[0]


def test_spreadsheet_serial_dates(read_frame):
    expected = [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 3, 15, 18)]
    frame = read_frame({name: [45292, 45366.75] for name in ("order_date", "updates")})
    assert frame.to_dict(as_series=False) == {"order_date": expected, "updates": [45292, 45366.75]}
    assert read_frame({"when": ["2024-01-01", "45366.75"]})["when"].to_list() == expected
    table = Table({"when": [45292, 45366.75]}, ReadOptions(), SourceFormat(["when"]))
    table.select({"when": ("when", "date")})
    assert table.read().frame["when"].to_list() == expected

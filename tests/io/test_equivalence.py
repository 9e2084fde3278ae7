"""A table gives the same design matrix however it was saved."""

import bz2
import gzip
import io
import zipfile
from compression import zstd

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from ogive.errors import InputError
from ogive.preprocessing import open_table


def format_column(frame, column, formatter):
    return frame.with_columns(pl.Series(column, [None if x is None else formatter(x) for x in frame[column]]))


def format_euros(x):
    return f"{x:,.2f} €".translate(str.maketrans(",.", ".,"))


def compress_zip(text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("table.csv", text)
    return file.getvalue()


WRITERS = {
    "plain": lambda t: t.write_csv(),
    "tabs": lambda t: t.write_csv(separator="\t"),
    "pipes": lambda t: t.write_csv(separator="|"),
    "tildes": lambda t: t.write_csv(separator="~"),
    "decimal commas": lambda t: t.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": lambda t: t.write_csv(decimal_comma=True),
    "euros": lambda t: format_column(t, "income", format_euros).write_csv(separator=";", decimal_comma=True),
    "dollars": lambda t: format_column(t, "income", "${:,.2f}".format).write_csv(),
    "accounting": lambda t: format_column(
        t, "balance", lambda x: f"({-x:,})" if x < 0 else f"{x:,}"
    ).write_csv(),
    "percent": lambda t: format_column(t, "age", "{}%".format).write_csv(),
    "units": lambda t: format_column(t, "age", "{} years".format).write_csv(),
    "question marks": lambda t: t.write_csv(null_value="?"),
    "all quoted": lambda t: t.write_csv(quote_style="always"),
    "padded": lambda t: t.write_csv().replace(",", " , "),
    "padded and quoted": lambda t: t.write_csv(quote_style="non_numeric").replace(",", ", "),
    "crlf": lambda t: t.write_csv(line_terminator="\r\n"),
    "cr": lambda t: t.write_csv(line_terminator="\r"),
    "title": lambda t: "Customers, all regions\n\n" + t.write_csv(),
    "export details": lambda t: "Report:,churn,,,,,,\nRun on:,2024-01-05,,,,,,\n,,,,,,,\n" + t.write_csv(),
    "comments": lambda t: '# made by "export\n# a, b\n' + t.write_csv(),
    "sep line": lambda t: "sep=;\n" + t.write_csv(separator=";"),
    "empty rows": lambda t: t.write_csv().replace("\n", "\n\n,,,,,,,\n  \n", 9) + ",,,,,,,\n\n",
    "total row": lambda t: t.write_csv() + "Total,5,6,,,,,150\n",
    "total and average": lambda t: t.write_csv() + "Total (all),,6,,,,,\nAverage,45,3,1,,,,\n",
    "total in the second column": lambda t: t.write_csv() + ",Total,6,,,,,\n",
    "unlabelled total": lambda t: t.write_csv() + f',"${t["income"].sum():,.2f}",,,,,,\n',
    "remarks": lambda t: t.write_csv() + "\nSource: CRM\nExported in March, by admin\n\nConfidential\n",
    "row count": lambda t: t.write_csv() + "\n(150 rows affected)\n",
    "units row": lambda t: t.write_csv().replace("\n", "\nyears,USD,USD,,,,,\n", 1),
    "one unit": lambda t: t.write_csv().replace("\n", "\n,(USD),(USD),,,,,\n", 1),
    "rule": lambda t: t.write_csv(separator="|").replace("\n", "\n" + "|".join(["---"] * 8) + "\n", 1),
    "dates as digits": lambda t: t.write_csv(date_format="%Y%m%d"),
    "initials for labels": lambda t: t.write_csv().replace(",yes\n", ",Y\n", 3).replace(",no\n", ",N\n", 3),
    "trailing delimiter": lambda t: t.write_csv().replace("\n", ",\n"),
    "joined files": lambda t: t[:70].write_csv() + t[70:].write_csv(),
    "label case": lambda t: t.write_csv().replace(",yes\n", ", YES\n", 3).replace("basic", "Basic ", 2),
    "day first": lambda t: t.write_csv(date_format="%d/%m/%Y"),
    "month first": lambda t: t.write_csv(date_format="%m/%d/%y"),
    "dotted dates": lambda t: t.write_csv(date_format="%d.%m.%Y"),
    "month names": lambda t: t.write_csv(date_format="%B %-d, %Y", quote_style="always"),
    "utf-8 with bom": lambda t: t.write_csv().encode("utf-8-sig"),
    "utf-16": lambda t: t.write_csv(separator="\t").encode("utf-16"),
    "cp1252": lambda t: t.write_csv().encode("cp1252"),
    "gzip": lambda t: gzip.compress(t.write_csv().encode()),
    "bzip2": lambda t: bz2.compress(t.write_csv().encode()),
    "bzip2 at its fastest": lambda t: bz2.compress(t.write_csv().encode(), 1),
    "zstd": lambda t: zstd.compress(t.write_csv().encode()),
    "zip": lambda t: compress_zip(t.write_csv()),
    "json lines": lambda t: t.write_ndjson(),
    "json": lambda t: t.write_json(),
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("size", [None, 3000])
def test_saved_forms_give_the_same_matrix(form, size, encoded, customers, clean, write):
    path = write(WRITERS[form](customers))
    assert_same_design(encoded(path, size=size), clean)
    if form != "empty rows":  # Empty rows are scored.
        np.testing.assert_allclose(clean.design(path).toarray()[:, clean.encoder.order], clean.X, rtol=1e-12)


@pytest.mark.parametrize(
    "form", ["plain", "decimal commas", "euros", "day first", "month first", "dotted dates"]
)
def test_fast_path_for_long_columns_gives_same_values(form, customers, write, read_frame):
    table = pl.concat([customers] * 15)
    expected = table.cast({"age": pl.Float64, "joined": pl.Datetime("us")})
    assert read_frame(write(WRITERS[form](table))).equals(expected)


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_excel"])
def test_binary_formats(method, encoded, customers, clean, tmp_path):
    getattr(customers, method)(tmp_path / "table.xlsx")  # The name does not matter.
    assert_same_design(encoded(tmp_path / "table.xlsx"), clean)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.lazy(),
        lambda t: t.to_arrow(),
        lambda t: t.to_pandas(),
        lambda t: t.to_pandas(use_pyarrow_extension_array=True),
        lambda t: t.to_pandas().convert_dtypes(),
        lambda t: t.to_pandas().astype(object),
        lambda t: t.to_pandas().astype({"plan": "category"}),
        lambda t: t.to_dict(as_series=False),
        lambda t: t.to_dicts(),
        lambda t: io.StringIO(t.write_csv()),
    ],
)
def test_tables_in_memory(convert, encoded, customers, clean):
    assert_same_design(encoded(convert(customers)), clean)


def test_workbook_is_scored_without_its_footer(clean, customers, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        rows = [
            ["Customers"],
            [],
            customers.columns,
            *customers.rows(),
            [],
            ["Total", 9],
            [],
            ["Source: CRM"],
        ]
        for index, row in enumerate(rows):
            sheet.write_row(index, 2, row)
    actual = clean.design(tmp_path / "book.xlsx").toarray()
    np.testing.assert_allclose(actual[:, clean.encoder.order], clean.X, rtol=1e-12)


@pytest.mark.parametrize("columns", [8, 7])
def test_scored_file_can_omit_header(columns, clean, customers, write):
    path = write(customers[:, :columns].write_csv(include_header=False))
    with pytest.raises(InputError, match="--no-header"):
        clean.design(path)
    actual = clean.design(path, header=False).toarray()
    np.testing.assert_allclose(actual[:, clean.encoder.order], clean.X, rtol=1e-12)


def test_directory_and_glob(encoded, customers, clean, write, tmp_path):
    write(customers[:50].write_csv(), "parts/a.csv")
    write("", "parts/b.csv")
    write(customers[:0].write_csv(), "parts/c.csv")
    write(customers[50:].select(customers.columns[::-1]).rename(str.upper).write_csv(), "parts/d.csv")
    write("About these files", "parts/README")
    for source in (tmp_path / "parts", f"{tmp_path}/parts/*.csv"):
        assert_same_design(encoded(source), clean)
    write(customers.with_columns(age=pl.lit("old"))[:1].write_csv(), "parts/e.csv")
    with pytest.raises(InputError, match=r"'old' in row 1 of .*e\.csv"):
        encoded(tmp_path / "parts")
    write(customers.rename({"age": "years"}).write_csv(), "parts/e.csv")
    with pytest.raises(InputError, match=r"e\.csv does not .*a\.csv: it lacks 'age' and adds 'years'"):
        open_table(tmp_path / "parts")


@pytest.fixture(scope="module")
def clean(encoded, customers):
    return encoded(customers)


def assert_same_design(actual, clean):
    assert actual.names == clean.names
    np.testing.assert_allclose(actual.X, clean.X, rtol=1e-12)
    np.testing.assert_array_equal(actual.y, clean.y)

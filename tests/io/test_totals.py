"""Totals and remarks are skipped on evidence, and observations are kept."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from ogive.io import SourceFormat


def test_level_named_total_is_data(write, read_frame):
    text = "kind,age,y\npartial,50,1\nnone,60,1\nnone,40,0\n"
    assert read_frame(write(text + "Total,150,2\n")).height == 3
    assert read_frame(write(text + "total,70,1\n")).height == 4


def build_regions(label):
    """Grouped counts, and the same with a row of sums after each region and at the end."""
    groups = {name: [[name, dose, 20 + dose, dose + len(name)] for dose in range(5)] for name in ("N", "So")}
    clean, summed = [["region", "dose", "trials", "events"]], [["region", "dose", "trials", "events"]]
    for name, rows in groups.items():
        clean += rows
        summed += [*rows, [label.format(name), "", sum(row[2] for row in rows), sum(row[3] for row in rows)]]
    return clean, [*summed, ["Grand Total", "", 220, 35]]


@pytest.mark.parametrize(
    "label", ["{} Total", "Subtotal", "TOTAL:", "{} Ergebnis", "{}汇总", "Итого {}", "{}", ""]
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_subtotals_are_skipped(write, label, delimiter, read_frame):
    texts = ("".join(delimiter.join(map(str, row)) + "\n" for row in rows) for rows in build_regions(label))
    clean, summed = (read_frame(write(text)) for text in texts)
    assert summed.equals(clean)


def test_subtotals_are_skipped_in_a_workbook(tmp_path, read_frame):
    for name, rows in zip("ab", build_regions("{} Total")):
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    assert read_frame(tmp_path / "b.xlsx").equals(read_frame(tmp_path / "a.xlsx"))


@pytest.mark.parametrize("share", [0.02, 0.3, 0.9])
@pytest.mark.parametrize("width", [1, 2, 12])
def test_frequent_level_ending_in_total_is_data(write, width, share, read_frame):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = pl.DataFrame(rng.normal(size=(200, width)).round(2))
        table.insert_column(0, pl.Series("plan", np.where(rng.random(200) < share, "Care Total", "Care")))
        assert read_frame(write(table.write_csv())).height == 200


def test_unlabelled_total_is_skipped(write, read_frame):
    text = "dose,age,y\n" + "".join(f"{i},{30 + i},{i % 2}\n" for i in range(8))
    assert read_frame(write(text + "28,268,4\n")).height == 8
    assert read_frame(write(text + "900,900,1\n")).height == 9


@pytest.mark.parametrize("last", ["C9,,,", "\nC9,,,", "average,3,,a", "C9,1,2,"])
def test_sparse_last_row_is_data(last, write, read_frame):
    text = "id,x,z,y\n" + "".join(f"C{i},{i},{i},a\n" for i in range(8))
    assert read_frame(write(text + last + "\n")).height == 9


SITES = "site,events,trials\na,12,40\nb,7,35\nc,21,50\nd,9,44\ne,15,38\n"


@pytest.mark.parametrize("label", ["All", "Total général", "合計", "Итого", ""])
@pytest.mark.parametrize("training", [None, SourceFormat(["site", "events", "trials"])], ids=["fit", "score"])
def test_total_is_recognised_by_its_sums(label, training, write, read_frame, read_table):
    expected = read_frame(write(SITES))
    for text in (SITES + f"{label},64,207\n", SITES.replace("\n", f"\n{label},64,207\n", 1)):
        assert read_frame(write(text), training=training).equals(expected)
        assert read_table(write(text), training).notes == ["Skipped 1 line of totals in table.csv."]
    assert read_frame(write(SITES + f"{label},66,211\n"), training=training).height == 6


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        ("exposed,cases,n\nyes,12,40\nno,7,35\nboth,19,75\n", 2),
        ("site,events,trials,rate\na,12,40,0.3\nb,7,35,0.2\nc,21,50,0.42\nall,40,125,0.32\n", 3),
        ("site;sales;y\na;1.200,5;1\nb;950,25;0\nc;2.000;1\nSumme;4.150,75;2\n", 3),
        ("a,b,c\n1,10,100\n2,20,200\n3,30,300\n", 3),
        ("a,b,c\n3,30,300\n2,20,200\n1,10,100\n", 3),
        ("dose,y\n1,0\n1,1\n2,0\n4,1\n8,1\n", 5),
    ],
)
def test_small_tables(text, row_count, write, read_frame):
    assert read_frame(write(text)).height == row_count


@pytest.mark.parametrize("statistics", [["sum"], ["mean"], ["sum", "mean"], ["mean", "sum"]], ids=str)
def test_sum_and_mean_rows_below_observations(statistics, write, read_frame):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "name": [f"n{i}" for i in range(300)],
            "x": rng.normal(size=300).round(3),
            "y": rng.integers(0, 2, 300),
        }
    )
    footer = "".join(
        f"{name},{getattr(frame['x'], name)():.4f},{getattr(frame['y'], name)():.3f}\n" for name in statistics
    )
    assert read_frame(write(frame.write_csv() + footer)).equals(frame)


def test_final_total_of_a_file_read_in_blocks(size, write, read_frame):
    text = SITES + SITES.partition("\n")[2] * 19
    assert read_frame(write(text + "all,1280,4140\n"), size).equals(read_frame(write(text)))


def test_nested_subtotals_and_single_row_groups(write, read_frame):
    data, text = [], "region,city,shop,events,trials\n"
    for region, cities in {"north": {"a": 3, "b": 1}, "south": {"c": 2, "d": 4}}.items():
        for city, shop_count in cities.items():
            for shop in range(shop_count):
                data.append([7 + 3 * len(data) % 11, 40 + 5 * len(data) % 13])
                text += f"{region},{city},s{shop},{data[-1][0]},{data[-1][1]}\n"
            text += "{},{},,{},{}\n".format(region, city, *np.sum(data[-shop_count:], axis=0))
        text += "{},,,{},{}\n".format(region, *np.sum(data[-sum(cities.values()) :], axis=0))
    text += ",,,{},{}\n".format(*np.sum(data, axis=0))
    assert read_frame(write(text))["events", "trials"].to_numpy().tolist() == data


@pytest.mark.parametrize("last", ["Min,0.5,,", "Total,0.2,,1", "Mary Ann Lee,,,"])
def test_doubtful_last_row_is_scored(last, write, read_frame):
    text = "name,x,z,y\n" + "".join(f"name{i},{i % 11 / 4},{i % 7},{i % 2}\n" for i in range(50))
    assert read_frame(write(text + last + "\n"), training=SourceFormat(["name", "x", "z", "y"])).height == 51


def test_random_observations_are_never_totals(write, read_frame):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = rng.integers(6, 60), rng.integers(1, 6)
        frame = pl.DataFrame(rng.poisson(rng.lognormal(rng.normal(size=shape[1]), 1, shape)))
        frame = frame.with_columns(
            name=pl.format("n{}", pl.int_range(pl.len())), y=rng.integers(0, 2, shape[0])
        )
        assert read_frame(write(frame.write_csv())).height == frame.height

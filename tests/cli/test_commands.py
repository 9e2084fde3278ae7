import dataclasses
import gzip
import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import ogive
from ogive.fitting import Options
from ogive.model.display import measure_width

FIT = "fit penguins.csv --target sex"


def test_fit_command_matches_python_api(run, penguin_model):
    assert run(f"{FIT} --out saved.json --json").json == penguin_model.summary().to_dict()
    assert run("summary saved.json").out == f"{penguin_model.summary()}\n"


def test_every_option_is_a_flag_with_help(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    text = run("fit --help").out
    for field in dataclasses.fields(Options):
        assert f"--{field.name.replace('_', '-')} " in text
    assert "The inverse strength of the penalty" in text


@pytest.mark.parametrize(
    "flags, options",
    [
        (
            "--features island,year --categorical year",
            {"features": ["island", "year"], "categorical": ["year"]},
        ),
        ("--exclude year --exclude island", {"exclude": ["year", "island"]}),
        ("--baseline island=Dream,species=Gentoo", {"baseline": {"island": "Dream", "species": "Gentoo"}}),
        ("--class-weight male=2,female=0.5", {"class_weight": {"male": 2, "female": 0.5}}),
        ("--class-weight balanced --level 0.9", {"class_weight": "balanced", "level": 0.9}),
        ("--penalty ridge --C 0.1 --no-standardize", {"penalty": "ridge", "C": 0.1, "standardize": False}),
        ("--penalty lasso --cv 3 --upper year=-0.5", {"penalty": "lasso", "cv": 3, "upper": {"year": -0.5}}),
        ("--validate 3 --costs 1,5", {"validate": 3, "costs": (1, 5)}),
        ("--na-values -999,2007 --header", {"na_values": ["-999", "2007"], "header": True}),
        (
            "--na-values year=2007,body_mass_g=3750,year=2008",
            {"na_values": {"year": ["2007", "2008"], "body_mass_g": ["3750"]}},
        ),
    ],
)
def test_flags_match_keywords(run, flags, options):
    assert (
        run(f"{FIT} --json {flags}").json
        == ogive.fit("penguins.csv", target="sex", **options).summary().to_dict()
    )


def test_flag_values_may_contain_special_characters(run):
    table = pl.DataFrame({"a, b": [1, 2, 3, 4, 5, 6], "[c]": [1, 0, 0, 1, 1, 0], "y": [-1, 1, -1, 1, 1, -1]})
    table.write_csv("t.csv")
    for given, name in [('"a, b"', "a, b"), ("[c]", "[c]")]:
        actual = run("fit t.csv --target y --positive -1 --json --features", given).json
        assert ([term["term"] for term in actual["terms"]], actual["positive"]) == (["intercept", name], -1)


@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
@pytest.mark.parametrize(
    "name, read",
    [
        ("out.csv", pl.read_csv),
        ("out.tsv", lambda path: pl.read_csv(path, separator="\t")),
        ("out.csv.gz", lambda path: pl.read_csv(gzip.decompress(Path(path).read_bytes()))),
        ("out.jsonl", pl.read_ndjson),
        ("out.parquet", pl.read_parquet),
    ],
)
def test_predict_writes_every_row_of_every_file_in_order(run, penguin_model, name, read):
    Path("more.csv").write_bytes(Path("penguins.csv").read_bytes())
    assert run(f"predict model.json penguins.csv more.csv --keep island --out {name}").status == 0
    actual = read(name)
    assert actual.columns == ["island", "prediction", "probability"]
    assert actual["island"].to_list() == 2 * pl.read_csv("penguins.csv")["island"].to_list()
    np.testing.assert_allclose(
        actual["probability"], np.tile(penguin_model.predict_proba("penguins.csv")[:, 1], 2)
    )


def test_predict_prints_csv_and_warns_on_standard_error(run):
    result = run("predict model.json penguins.csv --threshold 0.9 --intervals")
    actual = pl.read_csv(io.StringIO(result.out))
    assert (actual["prediction"] == "male").to_list() == (actual["probability"] > 0.9).to_list()
    assert (actual["low"] < actual["probability"]).all()
    assert "warning: 'body_mass_g' is missing in 2 rows" in result.err


def test_spreadsheet_formulas_are_escaped(run):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "-2+3", "-1.5", "+7", "-", "plain", "a=b"]
    table = pl.DataFrame({"=id": cells, "x": range(11), "y": ["=no", "=yes"] * 5 + ["=no"]})
    table.write_parquet("t.parquet")
    run("fit t.parquet --target y --features x --out m.json")
    actual = pl.read_csv(io.StringIO(run("predict m.json t.parquet --keep =id").out), infer_schema=False)
    assert actual["'=id"].to_list() == [f"'{cell}" for cell in cells[:6]] + cells[6:]
    assert set(actual["prediction"]) <= {"'=no", "'=yes"}


def test_evaluate_chooses_and_stores_a_threshold(run):
    table = pl.read_csv("penguins.csv", null_values="NA").drop_nulls()
    table[::2].write_csv("train.csv")
    table[1::2].write_csv("test.csv")
    run("fit train.csv --target sex --out m.json")
    scores = run("evaluate m.json test.csv --recall 0.99 --out tuned.json --json").json
    predicted = pl.read_csv(io.StringIO(run("predict tuned.json test.csv").out))["prediction"]
    assert scores["confusion"] == metrics.confusion_matrix(table[1::2]["sex"], predicted).tolist()
    assert scores["recall"] >= 0.99 and scores["scored_on"] == "given"
    assert "training rows" in run("evaluate tuned.json train.csv").out


def test_diagnose_and_compare_match_python_api(run, penguin_model):
    actual = run("diagnose model.json penguins.csv --json").json
    assert actual["tests"] == ogive.column_tests(penguin_model, "penguins.csv").to_dicts()
    assert actual["effects"] == ogive.marginal_effects(penguin_model, "penguins.csv").to_dicts()
    run("diagnose model.json penguins.csv --show influence --out rows.csv")
    assert len(pl.read_csv("rows.csv")) == 333
    run(f"{FIT} --exclude island --out small.json")
    island = next(test for test in actual["tests"] if test["column"] == "island")
    assert run("compare small.json model.json penguins.csv --json").json["p"] == pytest.approx(island["p"])


@pytest.mark.parametrize("command", ["summary m.json", "evaluate", "explain", "diagnose"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_output_fits_80_columns_and_holds_no_escape(run, command, class_count):
    rng = np.random.default_rng(0)
    special_name = "\x1b[2J[red]" + "很长的名字" * 12
    labels = [f"{special_name}{k}" for k in range(3)]
    columns = {
        special_name: rng.normal(size=200),
        "g": rng.choice(labels, 200),
        "y": rng.choice(labels[:class_count], 200),
    }
    pl.DataFrame(columns).write_parquet("t.parquet")
    run("fit t.parquet --target y --out m.json")
    result = run(command if " " in command else f"{command} m.json t.parquet")
    assert result.status == 0 and "\x1b" not in result.out
    assert max(map(measure_width, result.out.splitlines())) <= 80


@pytest.mark.parametrize(
    "line, expected",
    [
        ("fit penguins.csv --target sx", "sex"),
        ("fit nothing.csv --target sex", "nothing.csv"),
        ("fit penguins.csv --targt sex", "--target"),
        ("fit --target sex", "DATA"),
        ("fit penguins.csv --target --json", "--target: it needs one"),
        ("fot", "fit"),
        (f"{FIT} --features=", "A,B"),
        ("diagnose model.json penguins.csv --show test", "tests,effects"),
        (f"{FIT} --C much", "--C: it takes NUMBER"),
        (f"{FIT} --penalty l2", "ridge"),
        (f"{FIT} --baseline Dream", "NAME=TEXT"),
        (f"{FIT} --na-values year=2007,-999", "NAME=TEXT"),
        (f"{FIT} --costs 1", "NUMBER,NUMBER"),
        (f"{FIT} --out no/model.json", "directory does not exist"),
        (f"{FIT} --out .", "is a directory"),
        (f"{FIT} --out a --report ./a", "same file"),
        ("summary penguins.csv", "model file"),
        ("summary nothing.json", "nothing.json"),
        ("predict model.json penguins.csv --out scored.xlsx", ".parquet"),
        ("predict model.json penguins.csv --keep iland", "island"),
        ("evaluate model.json penguins.csv --threshold 0.2 --recall 0.9", "either"),
        ("explain model.json penguins.csv --row 0", "from 1"),
        ("explain model.json penguins.csv --row 345", "has 344"),
        ("diagnose model.json penguins.csv --out all.csv", "--show"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(run, working_directory, line, expected):
    result = run(line)
    assert result.status and not result.out
    assert result.err.startswith("error: ") and result.err.count("\n") == 1
    assert expected in result.err and "unexpectedly" not in result.err
    assert sorted(path.name for path in working_directory.iterdir()) == ["model.json", "penguins.csv"]


def test_internal_error_is_one_line(run, monkeypatch):
    monkeypatch.setattr(ogive.Model, "summary", lambda self: 1 / 0)
    assert run("summary model.json").err.startswith("error: Ogive failed unexpectedly (ZeroDivisionError")


@pytest.mark.parametrize(
    "line",
    [
        f"{FIT} --out penguins.csv",
        f"{FIT} --report symbolic.csv",
        f"{FIT} --out hard.csv",
        "fit . --target sex --out penguins.csv",
        "fit p*.csv --target sex --out penguins.csv",
        "fit other.csv --target sex --test penguins.csv --out penguins.csv",
        "predict model.json penguins.csv --out model.json",
        "evaluate model.json penguins.csv --out model.json",
        "summary model.json --report model.json",
    ],
)
def test_an_output_never_replaces_an_input(run, working_directory, line):
    Path("symbolic.csv").symlink_to("penguins.csv")
    Path("hard.csv").hardlink_to("penguins.csv")
    Path("other.csv").write_bytes(Path("penguins.csv").read_bytes())
    before = {path: path.read_bytes() for path in working_directory.iterdir()}
    assert "would replace the input" in run(line).err
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == before


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_late_failure_preserves_existing_output(run, working_directory, name):
    Path("bad.csv").write_text(Path("penguins.csv").read_text().replace("3750", "heavy"))
    Path(name).write_text("earlier")
    assert "heavy" in run(f"predict model.json penguins.csv bad.csv --out {name}").err
    assert Path(name).read_text() == "earlier" and len(list(working_directory.iterdir())) == 4

"""Scorecards and drift, against direct computations on the raw rows."""

import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.cli import run
from ogive.errors import InputError, OgiveWarning


def simulate_loans(row_count=2000, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    debt, age = rng.normal(shift, size=row_count), rng.integers(18, 70, row_count)
    purpose = rng.choice(["car", "home", "boat", "debts"], row_count)
    is_missing = rng.random(row_count) < 0.1
    log_odds = debt - age / 30 + (purpose == "debts") + is_missing
    return pl.DataFrame(
        {
            "debt": pl.Series(np.where(is_missing, np.nan, debt), nan_to_null=True),
            "age": age,
            "purpose": purpose,
            "bad": (rng.logistic(size=row_count) < log_odds).astype(int),
        }
    )


LOANS = simulate_loans()


def find_rows(table, entry):
    """The rows of `table` in one bin of a scorecard, from its printed description alone."""
    column = table[entry["column"]]
    if entry["bin"] == "missing":
        return column.is_null().to_numpy()
    if entry["bin"] == "(unseen)":
        return (column == "new").to_numpy()
    if entry["labels"]:
        return column.is_in(entry["labels"]).to_numpy()
    closed = "right" if entry["bin"].endswith("]") else "left"
    return column.is_between(entry["low"], entry["high"], closed).fill_null(False).to_numpy()


@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"target": "bad", "bins": "auto"},
        {"target": "bad", "bins": ["debt", "age"], "monotone": "auto", "positive": 0},
        {
            "formula": "bad ~ cut(age, c(0, 30, 50, 99), right=FALSE) + cut(debt, 3) + purpose",
            "missing": "indicate",
        },
    ],
)
def test_points_add_up_to_score(options, tmp_path):
    ogive.fit(LOANS, **options).save(tmp_path / "model.json")
    model = ogive.load(tmp_path / "model.json")
    scorecard = model.build_scorecard(points=500, odds=20, pdo=40)
    rows = pl.concat(
        [LOANS, LOANS.head(2).with_columns(purpose=pl.lit("new"), age=None)], how="vertical_relaxed"
    )
    probability = model.predict_proba(rows)[:, 1]
    expected = 500 + 40 * np.log2((1 - probability) / probability / 20)
    assert sum(find_rows(rows, entry) * entry["points"] for entry in scorecard.to_dicts()) == pytest.approx(
        expected
    )
    assert model.compute_scores(rows, points=500, odds=20, pdo=40) == pytest.approx(expected)

    is_event = (LOANS["bad"] == model.positive).to_numpy()
    for entry in scorecard.filter(pl.col("count") > 0).to_dicts():
        in_bin = find_rows(LOANS, entry)
        assert (entry["count"], entry["events"]) == (in_bin.sum(), (in_bin & is_event).sum())
        good_share, bad_share = in_bin[~is_event].mean(), in_bin[is_event].mean()
        assert entry["woe"] == pytest.approx(math.log(good_share / bad_share))
        assert entry["iv"] == pytest.approx((good_share - bad_share) * entry["woe"])
    assert scorecard.group_by("column").agg(pl.sum("count"))["count"].to_list() == [len(LOANS)] * 3


@pytest.mark.parametrize(
    ("options", "scale", "message"),
    [
        ({"bins": "debt"}, {}, "unlike 'age'"),
        ({"features": "purpose"}, {}, "fit with bins=auto"),
        ({"bins": "auto", "target": "purpose"}, {}, "two classes"),
        ({"formula": "bad ~ cut(age, 3)", "link": "probit"}, {}, "logit link"),
        ({"bins": "auto"}, {"pdo": 0}, "pdo must be a finite number above 0"),
    ],
)
def test_unsupported_scorecard_is_rejected(options, scale, message):
    model = ogive.fit(LOANS, **{"target": "bad", **options})
    with pytest.raises(InputError, match=message):
        model.build_scorecard(**scale)


def compute_psi(training, new):
    training, new = np.array(training) / sum(training), np.array(new) / sum(new)
    return np.sum((new - training) * np.log(new / training))


def count_deciles(training, new):
    breaks = np.nanquantile(training, np.arange(1, 10) / 10)
    return [
        np.bincount(np.where(np.isnan(x), 10, np.digitize(x, breaks)).astype(int)) for x in (training, new)
    ]


@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
@pytest.mark.parametrize("missing", ["drop", "indicate"])
def test_drift_matches_direct_computation(missing):
    model, new = (
        ogive.fit(LOANS, target="bad", missing=missing),
        simulate_loans(seed=1, shift=0.7).drop("bad"),
    )
    assert model.compute_drift(LOANS)["psi"].max() == pytest.approx(0, abs=1e-12)
    drift = model.compute_drift(new)
    psi = dict(drift["column", "psi"].rows())
    assert list(psi)[:2] == ["(score)", "debt"] and drift["drift"].to_list()[1:] == [
        "major",
        "stable",
        "stable",
    ]
    assert psi["debt"] == pytest.approx(
        compute_psi(*count_deciles(*(t["debt"].to_numpy() for t in (LOANS, new)))), rel=0.01
    )
    scores = [model.predict_proba(table)[:, 1] for table in (LOANS, new)]
    assert psi["(score)"] == pytest.approx(compute_psi(*count_deciles(*scores)), rel=0.01)
    counts = [table["purpose"].value_counts().sort("purpose")["count"] for table in (LOANS, new)]
    assert psi["purpose"] == pytest.approx(compute_psi(*counts))


def test_drift_counts_unseen_levels_and_new_gaps():
    model = ogive.fit(LOANS, target="bad", bins="auto")
    new = LOANS.with_columns(
        pl.col("purpose").replace("car", "yacht"), pl.when(pl.col("age") < 60).then("age")
    )
    with pytest.warns(OgiveWarning):
        drift = {row["column"]: row for row in model.compute_drift(new).to_dicts()}
    assert (drift["purpose"]["bin"], drift["age"]["bin"]) == ("(unseen levels)", "missing")
    assert drift["age"]["share"] == (LOANS["age"] >= 60).mean() and drift["debt"]["psi"] == pytest.approx(0)


def test_drift_uses_weights_and_scores_each_class():
    table = LOANS.drop_nulls().with_columns(count=1 + 4 * pl.col("bad"))
    model = ogive.fit(table, target="purpose", weights="count")
    repeated = table[np.repeat(np.arange(len(table)), table["count"])].drop("count")
    for rows in (table, repeated):
        drift = model.compute_drift(rows)
        assert drift["column"][0] == "(score[boat])" and drift["psi"].max() == pytest.approx(0, abs=1e-12)


def test_sample_of_large_table_does_not_depend_on_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("ogive.fitting.training_sample.MAX_SAMPLE_ROWS", 500)
    LOANS.write_csv(tmp_path / "loans.csv")
    whole, streamed = (
        ogive.fit(tmp_path / "loans.csv", target="bad", memory=memory).distributions
        for memory in (None, "100kB")
    )
    assert 400 < whole.row_count < 700 and whole.columns == streamed.columns


def test_version_1_model_has_no_drift():
    paths = sorted((Path(__file__).parent / "version-1").glob("*.json"))
    path = next(path for path in paths if "ogive-model" in path.read_text(encoding="utf-8")[:100])
    with pytest.raises(InputError, match="version 1 model file: fit it again"):
        ogive.load(path).compute_drift(LOANS)


def test_commands_match_methods(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOANS.write_csv("loans.csv")
    assert (
        run(
            [
                "fit",
                "loans.csv",
                "--target",
                "bad",
                "--bins",
                "auto",
                "--monotone",
                "age=decreasing,debt=auto",
                "--out",
                "m.json",
            ]
        )
        == 0
    )
    model = ogive.load("m.json")
    assert run(["scorecard", "m.json", "--pdo", "30", "--out", "scorecard.csv"]) == 0
    assert "information value" in capsys.readouterr().out
    assert pl.read_csv("scorecard.csv")["points"].to_list() == pytest.approx(
        model.build_scorecard(pdo=30)["points"]
    )
    assert run(["scorecard", "m.json", "loans.csv", "--keep", "age", "--out", "scores.csv"]) == 0
    assert pl.read_csv("scores.csv")["score"].to_numpy() == pytest.approx(model.compute_scores(LOANS))
    assert run(["drift", "m.json", "loans.csv", "--json", "--report", "report.html"]) == 0
    assert json.loads(capsys.readouterr().out)["drift"] == model.compute_drift(LOANS).to_dicts()
    page = Path("report.html").read_text(encoding="utf-8")
    assert "<h2>Scorecard</h2>" in page and "<h2>Drift</h2>" in page

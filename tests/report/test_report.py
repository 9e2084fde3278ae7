from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import ogive
from ogive import cli, report
from ogive.errors import InputError


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    a, b, group = rng.normal(size=120), rng.normal(50, 10, 120), rng.choice(["p", "q"], 120)
    latent = a - (b - 50) / 10 + (group == "q") + rng.logistic(size=120)
    return pl.DataFrame(
        {"a": a, "b": b, "group": group, "y": latent > 0, "grade": np.digitize(latent, [-1, 1])}
    )


@pytest.fixture(scope="module")
def model(table):
    return ogive.fit(table, target="y", exclude=["grade"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1], []).append(text)


def create_axes():
    return Figure().add_subplot()


EVALUATION_PLOTS = ["ROC curve", "Precision and recall", "Calibration", "Confusion matrix"]


@pytest.mark.parametrize(
    "flags, plots, scored",
    [
        ("y --features a,group --validate 3", ["Odds ratios"], "held out by cross-validation"),
        ("y --features a --solver gd", ["Odds ratios", "Decision boundary", "Loss curve"], "training rows"),
        (
            "grade --features a,b --penalty lasso",
            ["Odds ratios", "Decision boundary", "Penalty path", "Choice of C"],
            "training rows",
        ),
        ("y --features a,group --penalty lasso --C 1e-6", [], "training rows"),
    ],
)
def test_the_page_holds_the_plots_that_apply_and_needs_no_network(table, tmp_path, flags, plots, scored):
    table.write_csv(tmp_path / "t.csv")
    line = ["fit", str(tmp_path / "t.csv"), "--report", str(tmp_path / "r.html"), "--target", *flags.split()]
    assert cli.run(line) == 0
    page = Page(tmp_path / "r.html")
    expected = EVALUATION_PLOTS + ["Decision curve"] * flags.startswith("y") + plots
    assert page.texts["h3"] == expected and page.tags.count("svg") == len(expected)
    assert scored in page.texts["h2"][0]
    assert all(link.startswith(("#", "data:")) for link in page.links)


@pytest.mark.filterwarnings("error")
def test_names_stay_text_in_the_page_and_its_plots(table, tmp_path):
    names = ["<script>alert(1)</script>", r"_$\frac$ 价格 \$"]
    classes = pl.when("y").then(pl.lit("$<b>$")).otherwise(pl.lit("</svg>"))
    special_table = table.select(
        pl.col("a").alias(names[0]), pl.col("b").alias(names[1]), classes.alias("</title><i>")
    )
    report.write_report(
        ogive.fit(special_table, target="</title><i>", penalty="ridge"), tmp_path / "r.html", special_table
    )
    page = Page(tmp_path / "r.html")
    assert not {"script", "b", "i"} & set(page.tags)
    assert set(names) <= set(page.texts["td"])
    assert {*names, "$<b>$", "</svg>"} <= set(page.texts["text"])


def test_the_curves_are_those_of_the_predictions(table, model):
    p = model.predict_proba(table)[:, 1]
    expected = metrics.roc_curve(table["y"], p, drop_intermediate=False)[:2]
    np.testing.assert_allclose(report.plot_roc(model, create_axes()).lines[1].get_data(), expected, atol=1e-6)
    precision, recall, _ = metrics.precision_recall_curve(table["y"], p)
    actual = report.plot_precision_recall(model.evaluate(table), create_axes()).lines[0].get_xydata()
    np.testing.assert_allclose(actual[1:], np.c_[recall, precision][-2::-1], atol=1e-6)


def test_odds_ratios_are_per_standard_deviation_or_per_level(table, model):
    ax = report.plot_odds_ratios(model, create_axes())
    actual = dict(zip((tick.get_text() for tick in ax.get_yticklabels()), ax.collections[1].get_segments()))
    limits = {
        term: np.array(rest) for term, *rest in model.coefficients().select("term", "low", "high").rows()
    }
    np.testing.assert_allclose(actual["b*"][:, 0], limits["b"] * table["b"].std(ddof=0))
    np.testing.assert_allclose(actual["group[q]"][:, 0], limits["group[q]"])
    ticks = [float(tick.get_text()) for tick in ax.get_xticklabels()]
    assert len(ticks) > 2 and np.exp(ax.get_xticks()) == pytest.approx(ticks)


def test_the_boundary_lies_at_the_threshold(table):
    model = ogive.fit(table, target="y", features=["a", "b"], threshold=0.3)
    ax = report.plot_decision_boundary(model, table, create_axes())
    line = pl.DataFrame(ax.collections[1].get_paths()[0].vertices, ["a", "b"])
    np.testing.assert_allclose(model.predict_proba(line)[:, 1], 0.3, atol=1e-3)
    assert len(ax.collections[-1].get_offsets()) == table["y"].sum()


@pytest.mark.parametrize(
    "plot", [report.plot_decision_boundary, report.plot_loss_curve, report.plot_penalty_path]
)
def test_inapplicable_plot_raises_input_error(model, plot):
    with pytest.raises(InputError):
        plot(model, ax=create_axes())


def test_command_line_report_shows_no_training_rows(table, tmp_path):
    table.write_csv(data := tmp_path / "t.csv")
    paths = [str(tmp_path / name) for name in ("m.json", "fit.html", "summary.html")]
    assert (
        cli.run(
            ["fit", str(data), "--target", "y", "--features", "a,b", "--out", paths[0], "--report", paths[1]]
        )
        == 0
    )
    assert cli.run(["summary", paths[0], "--report", paths[2]]) == 0
    assert "Decision boundary" in Page(tmp_path / "fit.html").texts["h3"]
    assert (tmp_path / "fit.html").read_bytes() == (tmp_path / "summary.html").read_bytes()


def test_report_and_model_file_quote_no_identifier(table, tmp_path):
    table = table.select(
        "a", "y", email=pl.Series([f"person{index % 40}@example.com" for index in range(120)])
    )
    model = ogive.fit(table, target="y", test=table[:50])
    model.save(tmp_path / "m.json")
    report.write_report(model, tmp_path / "r.html")
    assert all(b"@example.com" not in path.read_bytes() for path in tmp_path.iterdir())


def test_odds_ratio_plot_omits_basis_terms(table):
    ax = report.plot_odds_ratios(ogive.fit(table, formula="y ~ poly(a, 2) + group"), create_axes())
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["group[q]"]

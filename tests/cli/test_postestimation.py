import pytest

import ogive
from ogive.model.display import convert_to_records


@pytest.mark.parametrize(
    ("line", "compute"),
    [
        (
            "odds-ratios model.json penguins.csv --per body_mass_g=100 --no-crude",
            lambda model: ogive.tabulate_odds_ratios(
                model, "penguins.csv", crude=False, per={"body_mass_g": 100}
            ),
        ),
        ("covariance model.json", lambda model: model.get_covariance()),
        (
            "contrast model.json -2*year year",
            lambda model: ogive.compute_contrast(model, ["-2*year", "year"]),
        ),
        ("contrast model.json island --joint", lambda model: ogive.compute_joint_test(model, "island")),
        (
            "margins model.json penguins.csv --at year=2007,year=2009 --by island",
            lambda model: ogive.compute_margins(
                model, "penguins.csv", at={"year": [2007, 2009]}, by="island"
            ),
        ),
        (
            "effects model.json penguins.csv --columns species,year --scale ratio",
            lambda model: ogive.marginal_effects(
                model, "penguins.csv", columns=["species", "year"], scale="ratio"
            ),
        ),
        ("nonlinearity model.json", ogive.compute_nonlinearity_tests),
        ("pool model.json model.json", lambda model: ogive.pool_models([model, model])),
    ],
)
def test_command_matches_function(run, line, compute):
    expected = compute(ogive.load("model.json"))
    assert run(line, "--json").json["rows"] == convert_to_records(expected)
    result = run(line)
    assert result.status == 0 and len(result.out.splitlines()) > len(expected)


def test_odds_ratios_are_printed_and_written_in_requested_format(run, working_directory):
    result = run("odds-ratios model.json penguins.csv --format latex --out table.tex")
    assert result.out.startswith(r"\begin{tabular}")
    assert result.out == (working_directory / "table.tex").read_text()


def test_plot_is_written_to_image_file(run, working_directory):
    assert (
        run("plot model.json effect --column body_mass_g --by species --at year=2008 --out e.png").status == 0
    )
    assert (working_directory / "e.png").read_bytes().startswith(b"\x89PNG")
    assert "only to an effect plot" in run("plot model.json roc --by species --out r.png").err

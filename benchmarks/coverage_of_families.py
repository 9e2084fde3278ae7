"""How often the 95% intervals of other links, ordinal models and surveys hold the true value, by simulation.

Prints a Markdown table. For an ordinal model it also shows how often the test of proportional odds rejects at
5% when the assumption holds.
"""

import argparse

import numpy as np
import polars as pl
from scipy import stats
from timing import print_header, print_row

import ogive

SLOPES, THRESHOLDS = np.array([0.8, -0.5]), np.array([-1.0, 0.2, 1.5])
NOISE = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def draw_rows(rng, link, row_count, cluster_size=1):
    """Return a table, its linear predictor and noise. A cluster shares `a` and part of the noise."""
    cluster = np.arange(row_count) // cluster_size
    a, b = rng.standard_normal(row_count)[cluster], rng.random(row_count) < 0.4
    shared = 0.5 * (cluster_size > 1)
    normal = shared * rng.standard_normal(row_count)[cluster] + (1 - shared**2) ** 0.5 * rng.standard_normal(
        row_count
    )
    table = pl.DataFrame({"a": a, "b": b * 1.0, "cluster": cluster})
    return table, table.select("a", "b").to_numpy() @ SLOPES, NOISE[link].ppf(stats.norm.cdf(normal))


def draw_binary(rng, link, row_count, cluster_size=1):
    table, predictor, noise = draw_rows(rng, link, row_count, cluster_size)
    return table.with_columns(y=(noise < predictor - 0.4) * 1), np.append(-0.4, SLOPES)


def draw_ordinal(rng, link, row_count, cluster_size=1):
    table, predictor, noise = draw_rows(rng, link, row_count, cluster_size)
    return table.with_columns(y=np.digitize(predictor + noise, THRESHOLDS)), np.append(SLOPES, THRESHOLDS)


def draw_continuous(rng, link, row_count):
    table, predictor, noise = draw_rows(rng, link, row_count)
    return table.with_columns(y=np.exp(predictor + noise)), SLOPES


def draw_survey(rng, link, row_count):
    """30 strata of two clusters, in which events are kept twice as often as other rows."""
    table, truth = draw_binary(rng, link, row_count, row_count // 60)
    table = table.with_columns(stratum=pl.col("cluster") // 2, weight=2.0 - pl.col("y"))
    return table.filter(rng.random(row_count) < 1 / table["weight"].to_numpy()), truth


ORDINAL, SURVEY = (
    {"family": "ordinal"},
    {"survey_strata": "stratum", "cluster": "cluster", "weights": "weight"},
)
SETTINGS = [
    ("Probit, 400 rows", draw_binary, ("probit", 400), {}),
    ("Complementary log-log, 400 rows", draw_binary, ("cloglog", 400), {}),
    ("Probit, 150 clusters of 4", draw_binary, ("probit", 600, 4), {"cluster": "cluster"}),
    ("Ordinal logit, 400 rows", draw_ordinal, ("logit", 400), ORDINAL),
    ("Ordinal probit, 400 rows", draw_ordinal, ("probit", 400), ORDINAL),
    ("Ordinal cloglog, 400 rows", draw_ordinal, ("cloglog", 400), ORDINAL),
    ("Ordinal logit, 150 clusters of 4", draw_ordinal, ("logit", 600, 4), ORDINAL | {"cluster": "cluster"}),
    ("Ordinal logit, 200 distinct outcomes (slopes)", draw_continuous, ("logit", 200), ORDINAL),
    ("Survey, 30 strata of two clusters", draw_survey, ("logit", 1800), SURVEY),
]


def run_trial(table, truth, options):
    """Return the fraction of intervals that hold `truth`, and whether proportional odds is rejected."""
    model = ogive.fit(table, formula="y ~ a + b", **options)
    summary = model.summary().to_dict()
    rows = summary["terms"] + (summary["thresholds"] or [])
    coverage = np.mean([row["low"] <= value <= row["high"] for row, value in zip(rows, truth)])
    if model.thresholds is None:
        return coverage, np.nan
    return coverage, (ogive.compute_proportional_odds_tests(model, table)["p"][:-1] < 0.05).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print_header("Setting", "Coverage", "Its standard error", "Proportional odds rejected")
    for seed, (title, draw, arguments, options) in enumerate(SETTINGS):
        rng, options = np.random.default_rng(seed), options | {"link": arguments[0]}
        coverages, rejections = np.transpose(
            [run_trial(*draw(rng, *arguments), options) for _ in range(runs)]
        )
        rejected = "" if np.isnan(rejections[0]) else f"{rejections.mean():.1%}"
        print_row(title, f"{coverages.mean():.1%}", f"{coverages.std() / np.sqrt(runs):.1%}", rejected)


if __name__ == "__main__":
    main()

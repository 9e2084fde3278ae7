"""How often 95% intervals hold the true coefficient, in simulated data; prints a Markdown table.

The last column shows model-based Wald intervals on the same data, where they ignore how it was drawn.
"""

import argparse

import numpy as np
from scipy.special import expit, ndtr, softmax
from timing import print_header, print_row

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import get_family
from ogive.inference import InferenceOptions, SeparatedDataError, run_inference

TRUTH = np.array([[0.8], [-0.5], [1.0], [-0.7]])  # the intercept is last


def draw_predictors(rng, n):
    X = rng.standard_normal((n, 3))
    X[:, 2] = X[:, 2] > 0.6
    return X


def compute_probability(X, truth=TRUTH):
    return expit(X @ truth[:-1, 0] + truth[-1, 0])


def make_sampler(n, truth=TRUTH):
    def draw(rng):
        X = draw_predictors(rng, n)
        return Partition(as_design_matrix(X), rng.random(n) < compute_probability(X, truth)), truth

    return draw


def draw_grouped(rng):
    X, trials = draw_predictors(rng, 40), rng.integers(5, 40, 40)
    return Partition(
        as_design_matrix(X), rng.binomial(trials, compute_probability(X)) / trials, trials
    ), TRUTH


def draw_survey(rng):
    """Events are sampled eight times as often as the rest."""
    X = draw_predictors(rng, 4000)
    y = rng.random(len(X)) < compute_probability(X)
    fraction = np.where(y, 0.8, 0.1)
    return Partition(as_design_matrix(X), y, 1 / fraction).take(rng.random(len(X)) < fraction), TRUTH


def draw_clustered(rng):
    """Rows of a cluster share predictors and part of their noise, and each still follows the model."""
    cluster = np.arange(200).repeat(6)
    X = draw_predictors(rng, 200)[cluster]
    noise = (rng.standard_normal(200)[cluster] + rng.standard_normal(len(X))) / np.sqrt(2)
    return Partition(
        as_design_matrix(X), ndtr(noise) < compute_probability(X), tags={"cluster": cluster}
    ), TRUTH


def draw_three_classes(rng):
    X, truth = draw_predictors(rng, 600), np.hstack([TRUTH, -TRUTH[::-1]])
    probabilities = softmax(np.insert(X @ truth[:-1] + truth[-1], 0, 0, axis=1), axis=1)
    return Partition(
        as_design_matrix(X),
        (rng.random((len(X), 1)) > probabilities.cumsum(axis=1)).sum(axis=1),
        family=get_family(3),
    ), truth


SETTINGS = [
    ("500 rows, Wald", make_sampler(500), InferenceOptions()),
    ("500 rows, HC1", make_sampler(500), InferenceOptions(se="hc1")),
    ("150 rows, profile", make_sampler(150), InferenceOptions(intervals="profile")),
    ("40 rows and strong effects, Firth", make_sampler(40, 2 * TRUTH), InferenceOptions(method="firth")),
    ("40 rows of grouped counts", draw_grouped, InferenceOptions()),
    ("Three classes", draw_three_classes, InferenceOptions()),
    ("Sampling weights", draw_survey, InferenceOptions(sampling=True)),
    ("200 clusters of 6", draw_clustered, InferenceOptions(clustered=True)),
]


def compute_coverage(rows, truth, options):
    try:
        result = run_inference(rows, options)
    except SeparatedDataError:
        return 0.0
    return np.mean((result.low <= truth) & (truth <= result.high))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    print_header("Setting", "Coverage", "Its standard error", "With naive errors")
    for seed, (title, draw, options) in enumerate(SETTINGS):
        rng = np.random.default_rng(seed)
        option_sets = [options, InferenceOptions()] if options.sandwich_cause else [options]
        coverages = np.array(
            [
                [compute_coverage(*sample, r) for r in option_sets]
                for sample in (draw(rng) for _ in range(runs))
            ]
        )
        coverage, *naive = (f"{fraction:.1%}" for fraction in coverages.mean(axis=0))
        print_row(title, coverage, f"{coverages[:, 0].std() / np.sqrt(runs):.1%}", "".join(naive))


if __name__ == "__main__":
    main()

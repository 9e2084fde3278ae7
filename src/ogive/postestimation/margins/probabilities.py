"""Average predicted probabilities, also known as predictive margins or standardised risks."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ogive.model import Model, warn_caller
from ogive.model.wald import tabulate_estimates
from ogive.postestimation.margins.averagers import Averager, build_probability_averager
from ogive.postestimation.margins.population import Population, Scenario


def compute_margins(
    model: Model,
    data: Any,
    *,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    **reading: Any,
) -> pl.DataFrame:
    """Return the mean `probability` over the rows, with its `se`, `low` and `high` by the delta method.

    `at` sets columns to a value in every row, and gives a result for each combination of its values. `by`
    averages within each group of the named columns. Three or more classes each have a row, named in `class`.
    """
    averager, population = build_probability_averager(model), Population(model, data, at, by, reading)
    means = population.average(averager, [Scenario(setting) for setting in population.settings])
    cells = list(itertools.product(population.settings, means))
    results = [means[group][Scenario(setting)] for setting, group in cells]
    causes = dict.fromkeys(result for result in results if isinstance(result, str))
    warn_caller([f"Some average probabilities are null. For each, {cause}." for cause in causes])
    table = tabulate_results(averager, "probability", results).drop("z", "p")
    return population.add_labels(table.with_columns(pl.col("low", "high").clip(0, 1)), cells)


def tabulate_results(averager: Averager, name: str, results: Sequence[np.ndarray | str]) -> pl.DataFrame:
    """Return a row for each class of each result, which is a value with its gradient, or a cause of null."""
    model, classes = averager.model, averager.classes
    blank = np.full((len(classes), 1 + averager.gradient_size), np.nan)
    stacked = np.vstack([blank if isinstance(result, str) else result for result in results])
    table = tabulate_estimates(model, name, stacked[:, 0], stacked[:, 1:], averager.is_whitened)
    if len(classes) > 1:
        table.insert_column(0, model.class_labels.gather(classes * len(results)).alias("class"))
    return table

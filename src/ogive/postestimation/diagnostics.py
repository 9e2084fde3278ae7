"""Tests and influence measures of a model with standard errors, on the table that it was fitted on."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from ogive.backends import build_design_matrix
from ogive.errors import InputError
from ogive.inference import (
    ChiSquared,
    Estimate,
    compute_influence,
    compute_variance_inflation,
    find_aliases,
    run_nested_model_test,
    run_slope_equality_tests,
)
from ogive.linalg import DesignMatrix
from ogive.model import Model
from ogive.model.wald import TEST_SCHEMA
from ogive.postestimation.refit import load_training_data, recompute_estimate


def column_tests(model: Model, data: Any, **reading: Any) -> pl.DataFrame:
    """Test whether the model needs each column: `column`, `df`, `statistic`, `p` and the kind of `test`.

    A column is dropped with all its levels, transforms and interactions, and each interaction is also tested
    by itself. The test is the likelihood ratio (penalised for Firth), or with sandwich errors Wald's.
    """
    estimate, encoder = recompute_estimate(model, load_training_data(model, data, **reading)), model.encoder
    terms = [(index, encoder.terms[index]) for index in encoder.order.tolist()]
    labels = {frozenset([column]): column for _, term in terms for column in term.columns}
    for _, term in terms:
        labels.setdefault(frozenset(term.columns), term.group)
    nested_models = [
        [index for index, term in terms if not columns.issubset(term.columns)] for columns in labels
    ]
    tests = [run_nested_model_test(estimate, nested, encoder.has_intercept) for nested in nested_models]
    return _tabulate_tests(estimate, tests).insert_column(
        0, pl.Series("column", list(labels.values()), pl.String)
    )


def compare(first: Model, second: Model, data: Any, **reading: Any) -> pl.DataFrame:
    """Test two nested models, in either order, against each other: `df`, `statistic`, `p` and `test`.

    The larger model determines the rows and the kind of test, as in `column_tests`. It must be able to
    express the smaller one, but their terms may differ: `x` is nested in `poly(x, 2)`.
    """
    smaller, larger = sorted([first, second], key=lambda model: len(model.coef) + model.encoder.has_intercept)
    nested, full = (load_training_data(model, data, **reading) for model in (smaller, larger))
    if (nested.family.name, nested.family.link) != (full.family.name, full.family.link):
        raise InputError("Only models of the same family and link can be compared.")
    nested = nested.select_rows(np.isin(nested.tags["row"], full.tags["row"]))
    if not all(
        np.array_equal(getattr(nested, name), getattr(full, name)) for name in ("y", "weights", "offset")
    ):
        raise InputError("Only models with the same rows, outcome, weights and offset can be compared.")
    # The smaller model's intercept is a column like any other, as only one of the two may have it.
    ones = build_design_matrix(np.ones((len(full.y), int(smaller.encoder.has_intercept))))
    X, (full_columns, *others) = _concatenate_columns([full.X, nested.X, ones])
    combined, nested_columns = replace(full, X=X), others[0] + others[1]
    aliases = find_aliases(combined, full_columns + nested_columns, larger.encoder.has_intercept)
    if not set(nested_columns) <= {alias.column for alias in aliases}:
        raise InputError("The models are not nested, as each has a term that the other cannot express.")
    estimate = recompute_estimate(larger, combined, full_columns + nested_columns)
    return _tabulate_tests(
        estimate, [run_nested_model_test(estimate, others[0], smaller.encoder.has_intercept)]
    )


def compute_proportional_odds_tests(model: Model, data: Any, **reading: Any) -> pl.DataFrame:
    """Test whether each column of an ordinal model has the same slope at every threshold.

    The result has the `term`, with "(all)" for the whole model, and a score test's `df`, `statistic` and `p`.
    A small `p` favours separate slopes, which the multinomial model has.
    """
    groups = {name: terms.tolist() for name, terms in model.encoder.groups.items()}
    groups |= {"(all)": model.encoder.order.tolist()} if len(groups) > 1 else {}
    estimate = recompute_estimate(model, load_training_data(model, data, **reading))
    tests = run_slope_equality_tests(estimate, list(groups.values()))
    return (
        _tabulate_tests(estimate, tests)
        .drop("test")
        .insert_column(0, pl.Series("term", list(groups), pl.String))
    )


def variance_inflation(model: Model, data: Any, **reading: Any) -> pl.DataFrame:
    """Return how much the other predictors inflate the variance of each: `term`, `df`, `vif` and `se_factor`.

    A category or basis expansion has one generalised `vif` for its `df` coefficients. `se_factor`, which is
    vif ** (1 / (2 df)), is the factor on a standard error, and can be compared between terms.
    """
    estimate = recompute_estimate(model, load_training_data(model, data, **reading))
    groups = model.encoder.groups
    factors = compute_variance_inflation(estimate, [group.tolist() for group in groups.values()])
    schema = {"term": pl.String, "df": pl.Int64, "vif": pl.Float64}
    table = pl.DataFrame([(name, df, vif) for name, (vif, df) in zip(groups, factors)], schema, orient="row")
    return table.with_columns(se_factor=pl.col("vif") ** (0.5 / pl.col("df")))


def influence(model: Model, data: Any, **reading: Any) -> pl.DataFrame:
    """Return the `leverage` and `cooks_distance` of each row that the fit used; `row` counts from 1.

    The distance is null for a row that alone determines a coefficient.
    """
    partition = load_training_data(model, data, **reading)
    leverage, distance = compute_influence(recompute_estimate(model, partition))
    table = {"row": partition.tags["row"] + 1, "leverage": leverage, "cooks_distance": distance}
    return pl.DataFrame(table, nan_to_null=True)


def _concatenate_columns(matrices: list[DesignMatrix]) -> tuple[DesignMatrix, list[list[int]]]:
    """Return one matrix with all the columns, and the indices that each input's columns have in it."""
    dense, sparse = zip(*(X.to_blocks() for X in matrices))
    widths = [0 if block is None else block.shape[1] for block in dense + sparse]
    source = np.repeat(np.tile(np.arange(len(matrices)), 2), widths)
    dense, sparse = (tuple(block for block in blocks if block is not None) for blocks in (dense, sparse))
    X = build_design_matrix(np.hstack(dense), sp.hstack(sparse) if sparse else None)
    return X, [np.flatnonzero(source == index).tolist() for index in range(len(matrices))]


def _tabulate_tests(estimate: Estimate, tests: list[ChiSquared]) -> pl.DataFrame:
    kind = "Wald" if estimate.options.robust else "penalised " * estimate.is_firth + "likelihood ratio"
    kind += " F" * estimate.options.survey
    table = pl.DataFrame([(t.df, t.statistic, t.p, kind) for t in tests], TEST_SCHEMA, orient="row")
    if estimate.options.survey:  # F is chi-squared over its degrees of freedom.
        table = table.with_columns(pl.col("statistic") / pl.col("df"))
    return table.fill_nan(None)

"""Rubin's rules, which combine the fits to multiply imputed tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.model import Model
from ogive.model.wald import Parameters, add_odds_ratios


def pool_models(models: Iterable[Model]) -> pl.DataFrame:
    """Pool one model, fitted to each of several imputations, by Rubin's rules.

    The result has the columns of the coefficient table, where `z` is referred to Student's t with Barnard and
    Rubin's degrees of freedom, `df`. `fmi` is the fraction of missing information.
    """
    from scipy.special import stdtr, stdtrit

    models = list(models) if isinstance(models, Iterable) else []
    if len(models) < 2 or not all(isinstance(model, Model) for model in models):
        raise InputError("models must be two or more results of ogive.fit, one for each imputation.")
    _check_same_specification(models)
    first, count = Parameters(models[0]), len(models)
    classes, terms, indices = map(list, zip(*first.labels))
    estimates = np.array([Parameters(model).values[indices] for model in models])
    within = np.mean([np.sum(Parameters(model).root[indices] ** 2, axis=1) for model in models], axis=0)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    coef, se = estimates.mean(axis=0), np.sqrt(within + between)
    missing_fraction = between / (within + between)

    observation_count = min(model.estimation.observations for model in models)
    complete_df = first.uncertainty.df or max(observation_count - len(indices), 1)
    observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - missing_fraction)
    df = 1 / (missing_fraction**2 / (count - 1) + 1 / observed_df)
    half_width = -stdtrit(df, (1 - first.uncertainty.level) / 2) * se
    table = {"coef": coef, "se": se, "z": coef / se, "p": 2 * stdtr(df, -np.abs(coef / se))}
    table |= {"low": coef - half_width, "high": coef + half_width}

    summary = models[0].coefficients()  # Its rows are the labels without the thresholds.
    has_odds_ratio = summary["odds_ratio"].is_not_null().extend_constant(False, len(terms) - len(summary))
    is_estimable = summary["coef"].is_not_null().extend_constant(True, len(terms) - len(summary))
    pooled = add_odds_ratios(pl.DataFrame(table), has_odds_ratio)
    pooled = pooled.with_columns(df=df, fmi=missing_fraction + 2 * (1 - missing_fraction) / (df + 3))
    labels = {"class": classes, "term": terms} if "class" in summary.columns else {"term": terms}
    return pl.DataFrame(labels).hstack(pooled.select(pl.when(is_estimable).then(pl.all())))


def _check_same_specification(models: list[Model]) -> None:
    """Raise InputError unless every coefficient has the same meaning in each model."""
    expected = _describe_specification(models[0])
    for number, model in enumerate(models[1:], 2):
        for aspect, value in _describe_specification(model).items():
            if value != expected[aspect]:
                raise InputError(f"Model {number} cannot be pooled with model 1: they differ in {aspect}.")


def _describe_specification(model: Model) -> dict[str, Any]:
    encoder, outcome = model.encoder, model.encoder.outcome
    factors = [factor for layout in encoder.layouts for factor in layout.block.factors]
    return {
        "their outcome": (outcome.target, outcome.comparison_value, outcome.comparison, model.classes),
        "their family or link": (model.family.name, model.family.link.name),
        "their groups": (outcome.group_columns, outcome.grouping, outcome.grouping_factors),
        "their offset or weights": (outcome.offset, outcome.weights),
        "their confidence level": Parameters(model).uncertainty.level,
        "their terms": (Parameters(model).labels, encoder.reference_levels, encoder.empty_cells),
        "the knots, breaks or scale of a transform; give these explicitly in the formula": factors,
    }

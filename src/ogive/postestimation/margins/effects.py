"""Average marginal effects: how a prediction changes with a column, through every term that it enters."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import format_list, quote_value
from ogive.model import Model, warn_caller
from ogive.model.wald import find_predictor, list_predictors
from ogive.postestimation.margins.averagers import LogOddsAverager, build_probability_averager
from ogive.postestimation.margins.population import Population, Scenario, Setting, is_unit_range
from ogive.postestimation.margins.probabilities import tabulate_results
from ogive.preprocessing import CategoricalVariable

EffectScale = Literal["difference", "ratio", "odds_ratio", "conditional_odds_ratio"]


class _Effect(NamedTuple):
    """The change from `reference` to `scenario`, which may be a derivative; or the `cause` of its absence."""

    term: str
    scenario: Scenario
    reference: Scenario
    cause: str | None = None


def marginal_effects(
    model: Model,
    data: Any,
    *,
    columns: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    scale: EffectScale = "difference",
    **reading: Any,
) -> pl.DataFrame:
    """Return the mean effect of `columns` (by default all): `term`, `effect`, `se`, `z`, `p`, `low`, `high`.

    For a number it is the derivative, per unit (a date: per day). For a level it is the change from the
    baseline, and for a 0/1 column that from 0 to 1. `at` and `by` are as in `compute_margins`.

    `scale` gives the difference, ratio or odds ratio of two average probabilities. `conditional_odds_ratio`
    averages log odds instead: with `by`, it is the model's odds ratio in each level of a modifier. For a
    ratio, `se` is that of its logarithm. An effect that cannot be estimated is null, with a warning.
    """
    if scale not in (scales := get_args(EffectScale)):
        raise InputError(f"scale must be one of {format_list(scales)}, not {quote_value(scale)}.")
    if scale == "conditional_odds_ratio" and (link := model.family.link.name) != "logit":
        raise InputError(f"A model with link {link} has no conditional odds ratio: use scale odds_ratio.")
    names = [columns] if isinstance(columns, str) else columns or list_predictors(model.encoder)
    if not (columns := list(dict.fromkeys(find_predictor(model.encoder, name) for name in names))):
        raise InputError("Marginal effects are for number and category columns, and the model has none.")
    is_conditional = scale == "conditional_odds_ratio"
    averager = LogOddsAverager(model) if is_conditional else build_probability_averager(model)
    population = Population(model, data, at, by, reading)

    # Whether a column holds only 0 and 1 is known after the pass, so both kinds of effect are computed.
    candidates = [
        effect
        for setting, fractional_columns in itertools.product(population.settings, (set(columns), set()))
        for effect in _list_effects(model, columns, setting, fractional_columns)
    ]
    scenarios = dict.fromkeys(s for e in candidates if not e.cause for s in (e.reference, e.scenario))
    means = population.average(averager, list(scenarios))
    cells, terms, results = list(itertools.product(population.settings, means)), [], []
    for setting, group in cells:
        for effect in _list_effects(model, columns, setting, population.fractional_columns):
            terms.append(effect.term)
            results.append(effect.cause or _compare_means(effect, means[group], scale))

    causes: dict[str, dict[str, None]] = {}
    for term, result in zip(terms, results):
        if isinstance(result, str):
            causes.setdefault(result, {})[term] = None
    warn_caller([f"No marginal effect for {format_list(names)}: {cause}." for cause, names in causes.items()])
    table = tabulate_results(averager, "effect", results)
    table.insert_column(0, pl.Series("term", np.repeat(terms, len(averager.classes))))
    if scale != "difference":
        table = table.with_columns(pl.col("effect", "low", "high").exp())
    return population.add_labels(table, cells)


def _list_effects(
    model: Model, columns: list[str], setting: Setting, fractional_columns: set[str]
) -> Iterator[_Effect]:
    encoder = model.encoder

    def set_column(column: str, value: Any) -> Scenario:
        return Scenario(tuple((dict(setting) | {column: value}).items()))

    for column in columns:
        variable = encoder.variables[column]
        cause = "it is also part of the offset" if column in encoder.outcome.offset_columns else None
        if isinstance(variable, CategoricalVariable):
            for level, name in zip(variable.levels, variable.names):
                if level != variable.baseline:
                    yield _Effect(name, set_column(column, level), set_column(column, variable.baseline))
        elif is_unit_range(variable) and column not in fractional_columns:
            yield _Effect(column, set_column(column, 1.0), set_column(column, 0.0), cause)
        else:
            if not encoder.is_differentiable(column):
                cause = "it enters through a step function, which has no derivative"
            yield _Effect(column, Scenario(setting, column), Scenario(setting), cause)


def _compare_means(
    effect: _Effect, means: dict[Scenario, np.ndarray | str], scale: EffectScale
) -> np.ndarray | str:
    """Return the effect with its gradient, as a logarithm for a ratio; or the reason why it has none."""
    mean, reference = means[effect.scenario], means[effect.reference]
    if isinstance(mean, str) or isinstance(reference, str):
        return mean if isinstance(mean, str) else reference
    with np.errstate(all="ignore"):
        value, first, second = _transform_mean(reference[:, :1], scale)
        if effect.scenario.derivative_column:
            result = first * mean
            result[:, 1:] += second * mean[:, :1] * reference[:, 1:]
        else:
            other_value, other_first, _ = _transform_mean(mean[:, :1], scale)
            result = np.hstack([other_value - value, other_first * mean[:, 1:] - first * reference[:, 1:]])
    return result if np.isfinite(result).all() else "it is infinite in some rows"


def _transform_mean(mean: np.ndarray, scale: EffectScale) -> tuple[np.ndarray, Any, Any]:
    """Return the function of `mean` whose differences `scale` asks for, and its first two derivatives."""
    if scale == "ratio":
        return np.log(mean), 1 / mean, -1 / mean**2
    if scale == "odds_ratio":
        variance = mean * (1 - mean)
        return np.log(mean) - np.log1p(-mean), 1 / variance, (2 * mean - 1) / variance**2
    return mean, 1.0, 0.0

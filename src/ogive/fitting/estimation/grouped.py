"""Conditional, fixed-effect and random-intercept models."""

from dataclasses import replace

import numpy as np

from ogive.backends import serial_blas
from ogive.data import Partition
from ogive.distributions import compute_critical_value, compute_p_values
from ogive.errors import InputError, SeparationError
from ogive.fitting.problem import Problem
from ogive.inference import InferenceOptions
from ogive.io import format_count, format_list, quote_value
from ogive.mixed import FactorEffects, GroupedFit, fit_conditional, fit_fixed_effects, fit_random_intercepts
from ogive.model import Estimate, Estimation, MetricAccumulator, Model, Uncertainty
from ogive.preprocessing import EffectRows, GroupVariable, LevelEffects, RowGroups, StratumRows
from ogive.progress import report_progress

MIN_LONG_PANEL_OBSERVATIONS = 8
"""With fewer for each level, the bias of order 1 / T**2 that the correction leaves is visible."""
MIN_LAPLACE_OBSERVATIONS = 5
MIN_RELIABLE_LEVEL_COUNT = 5
MIN_RELIABLE_CLUSTER_COUNT = 30


def fit_grouped(problem: Problem) -> Model:
    """The model that the outcome's grouping names."""
    data, encoder, options = _check_problem(problem), problem.encoder, problem.options
    kind, codes = encoder.outcome.grouping, _get_codes(data, problem.encoder.group_variables)
    inference_options = InferenceOptions(
        se=options.se,
        sampling=problem.weight_kind == "sampling",
        clustered=options.cluster is not None,
        level=options.level,
        intercept=encoder.has_intercept,
        order=encoder.order.tolist(),
        names=encoder.names,
    )
    report_progress("Fitting")
    with serial_blas:
        if kind == "strata":
            fit = fit_conditional(data, codes[0], inference_options)
        elif kind == "fixed_effects":
            fit = fit_fixed_effects(data, codes, inference_options, options.bias_correction)
        else:
            _check_random_factors(data, encoder.group_variables, codes)
            fit = fit_random_intercepts(data, codes, inference_options, options.quadrature_points)

    model = problem.build_model(_build_estimate(problem, fit, inference_options))
    encoder = replace(
        encoder,
        has_intercept=encoder.has_intercept and kind == "random_intercepts",
        group_variables=list(map(_store_effects, encoder.group_variables, fit.factors)),
    )
    estimation = replace(
        model.estimation,
        event_count=float(fit.design.weights @ fit.design.y),
        notes=[*_describe_dropped(problem, fit, codes), *_describe_estimate(problem, fit), *fit.notes],
    )
    return replace(model, encoder=encoder, estimation=estimation)


def score_grouped_fit(problem: Problem, model: Model) -> MetricAccumulator:
    """The training metrics of the rows that the fit used."""
    data, unfitted, fitted = problem.data, problem.encoder.group_variables, model.encoder.group_variables
    assert isinstance(data, Partition)
    codes = _get_codes(data, unfitted)
    groups: RowGroups = StratumRows(codes, np.ones(len(unfitted[0].levels)))
    if fitted:
        codes = [
            new.label_encoder.encode(old.levels).take(column)
            for old, new, column in zip(unfitted, fitted, codes)
        ]
        groups = EffectRows(codes, [variable.effects for variable in fitted if variable.effects])
    groups = groups.condition_on(data.y)
    is_used = groups.find_informative_rows()
    log_odds = groups.compute_log_odds(data.compute_linear_predictor(model.coef)[:, 0])[is_used][:, None]
    weights = None if data.weights is None else data.weights[is_used]
    return MetricAccumulator.from_predictor(model.family, log_odds, data.y[is_used], weights, model.threshold)


def _get_codes(data: Partition, variables: list[GroupVariable]) -> list[np.ndarray]:
    return [data.tags[variable.tag] for variable in variables]


def _check_problem(problem: Problem) -> Partition:
    """Reject what depends on the table or on the formula, and return the rows."""
    outcome, options, data = problem.encoder.outcome, problem.options, problem.data
    if not isinstance(data, Partition):
        raise InputError(
            f"A model with {outcome.grouping} needs the table in memory, not streamed or on Dask."
        )
    if len(problem.classes) != 2:
        raise InputError(
            f"A model with {outcome.grouping} needs two classes, and there are {len(problem.classes)}: name "
            "the class to model in positive."
        )
    if options.family == "ordinal" or options.intervals == "profile":
        option = "family ordinal" if options.family == "ordinal" else "intervals profile"
        raise InputError(f"The option {option} cannot be used with {outcome.grouping}.")
    if problem.encoder.has_text:
        raise InputError(f"A model with {outcome.grouping} cannot have free text, which needs a penalty.")
    if outcome.grouping == "strata" and outcome.is_grouped:
        raise InputError("A model with strata cannot have trials: give one row for each observation.")
    if problem.weight_kind == "sampling":
        if outcome.grouping == "random_intercepts":
            raise InputError(
                "A model with random_intercepts cannot have sampling weights; weight_kind=frequency treats "
                "the weights as counts."
            )
        if options.bias_correction:
            raise InputError(
                "The option bias_correction is not defined for sampling weights: set it to false."
            )
    if len(outcome.grouping_factors) > 1 and (options.quadrature_points or 1) > 1:
        raise InputError(
            "The option quadrature_points cannot be above 1 with several random_intercepts, which use "
            "Laplace's approximation."
        )
    return data


def _check_random_factors(data: Partition, variables: list[GroupVariable], codes: list[np.ndarray]) -> None:
    for variable, column in zip(variables, codes):
        name, totals = quote_value(variable.name), np.bincount(column, data.weights)
        if np.count_nonzero(totals) < 2 or totals.max() <= 1:
            raise InputError(
                f"The option random_intercepts needs two or more groups, some with several observations, and "
                f"{name} has {format_count(int(np.count_nonzero(totals)), 'level')} for {len(column):,} rows."
            )
        if not ((np.bincount(column, data.y) > 0) & (np.bincount(column, 1 - data.y) > 0)).any():
            raise SeparationError(
                f"No maximum-likelihood estimate exists, as the classes are completely separated by {name}: "
                "no group has both outcomes. Use cluster in place of random_intercepts."
            )


def _build_estimate(problem: Problem, fit: GroupedFit, options: InferenceOptions) -> Estimate:
    design, kind = fit.design, problem.encoder.outcome.grouping
    coef, root = design.coefficient_map @ fit.theta[:, None], design.coefficient_map @ fit.theta_root
    se = np.linalg.norm(root, axis=1, keepdims=True)
    se[~design.coefficient_map.any(axis=1)] = np.nan
    half_width, p = (
        compute_critical_value(options.level) * se,
        compute_p_values(coef / np.where(se > 0, se, np.nan)),
    )
    uncertainty = Uncertainty(
        se=se, p=p, low=coef - half_width, high=coef + half_width, kind=options.se_kind, level=options.level
    )
    dropped = [*design.absorbed, *(alias.column for alias in design.aliased)]
    estimation = Estimation(
        penalty="none",
        rows=len(design.y),
        observations=float(len(design.y) if options.sampling else design.weights.sum()),
        log_likelihood=float(fit.log_likelihood),
        null_log_likelihood=float(fit.null_log_likelihood),
        parameters=None if options.sampling else fit.parameter_count,
        aliased=[problem.encoder.names[term] for term in dropped],
        bias_correction=problem.options.bias_correction if kind == "fixed_effects" else None,
        quadrature_points=fit.quadrature_points,
    )
    return Estimate(coef=coef, estimation=estimation, uncertainty=uncertainty, root=root)


def _store_effects(variable: GroupVariable, factor: FactorEffects) -> GroupVariable:
    """Keep the levels that have an effect. Any other gets their mean, which is 0 for random intercepts."""

    def append_mean(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, values.mean(axis=0, keepdims=True) * (factor.sd is None)])

    effects = LevelEffects(
        append_mean(factor.effects),
        np.append(factor.variances, 0),
        append_mean(factor.loadings),
        factor.sd,
        factor.sd_loadings,
    )
    return replace(
        variable, levels=[variable.levels[index] for index in factor.levels.tolist()], effects=effects
    )


def _describe_dropped(problem: Problem, fit: GroupedFit, codes: list[np.ndarray]) -> list[str]:
    """Notes on the rows and the terms that the fit left out."""
    design, names, variables, notes = fit.design, problem.encoder.names, problem.encoder.group_variables, []
    is_stratified = problem.encoder.outcome.grouping == "strata"
    if dropped_count := len(codes[0]) - len(design.y):
        counts = []
        for k, levels in sorted(
            zip(design.levels.factor_order, design.levels.source_levels), key=lambda pair: pair[0]
        ):
            if (total := np.count_nonzero(np.bincount(codes[k]))) > len(levels):
                noun = "strata" if is_stratified else "levels"
                counts.append(
                    f"{total - len(levels):,} of {total:,} {noun} of {quote_value(variables[k].name)}"
                )
        cause = f": {' and '.join(counts)} had only one outcome" if counts else ""
        notes.append(
            f"Left out {dropped_count:,} of {len(codes[0]):,} rows whose outcome the groups alone "
            f"determine{cause}."
        )
    if design.absorbed:
        groups = format_list(variable.name for variable in variables)
        cause = (
            f"determined by {groups}"
            if len(codes) > 1
            else f"constant within each {'stratum' if is_stratified else 'level'} of {groups}"
        )
        notes.append(f"Left out {format_list(names[term] for term in design.absorbed)}: {cause}.")
    return notes + [
        f"Left out {quote_value(names[alias.column])}: {alias.describe(names)}." for alias in design.aliased
    ]


def _describe_estimate(problem: Problem, fit: GroupedFit) -> list[str]:
    """Notes on the conditions under which the estimate is unreliable."""
    notes = []
    for variable, factor in zip(problem.encoder.group_variables, fit.factors):
        name, level_count = quote_value(variable.name), len(factor.levels)
        size = (
            len(fit.design.y) if problem.weight_kind == "sampling" else fit.design.weights.sum()
        ) / level_count
        if factor.sd is None and size < MIN_LONG_PANEL_OBSERVATIONS:
            bias = (
                "leaves some bias even after the correction"
                if problem.options.bias_correction
                else "biases the coefficients away from 0"
            )
            notes.append(
                f"The levels of {name} have only {size:.2g} observations on average, which {bias}. The "
                "option strata has no such bias."
            )
        if factor.sd and len(fit.factors) > 1 and size < MIN_LAPLACE_OBSERVATIONS:
            notes.append(
                f"The levels of {name} have only {size:.2g} observations on average, so Laplace's "
                "approximation may bias the estimates."
            )
        if factor.sd == 0:
            notes.append(
                f"The standard deviation of {name} is at its boundary of 0: the groups differ no more than "
                "chance explains, and the coefficients are those of the model without them."
            )
        if factor.sd is not None and level_count < MIN_RELIABLE_LEVEL_COUNT:
            notes.append(
                f"With only {level_count} levels, the standard deviation of {name} is poorly estimated."
            )
    if fit.cluster_count and fit.cluster_count < MIN_RELIABLE_CLUSTER_COUNT:
        notes.append(
            f"With only {fit.cluster_count} clusters, cluster-robust standard errors tend to be too small."
        )
    return notes

"""Maximum likelihood and Firth's estimate, with standard errors; or within bounds or by descent, without."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ogive.data import Partition, get_weights
from ogive.fitting.estimation.solver import run_solver
from ogive.fitting.options.rules import BOUND_OPTIONS, INFERENCE_OPTIONS
from ogive.fitting.problem import Problem
from ogive.inference import InferenceOptions, InferenceResult, SeparatedDataError, run_inference
from ogive.io import format_list, quote_value
from ogive.model import Estimate, Estimation, Model
from ogive.optimize import Penalty, select_columns, solve
from ogive.progress import report_progress

# A term whose standard deviation is this many times the linear predictor's is cancelled by other terms.
MAX_CANCELLATION_RATIO = 100


def fit_unpenalized(problem: Problem, method: Literal["auto", "ml", "firth"]) -> Model:
    """The fit by `method`. Raises `SeparatedDataError` where Firth's estimate is excluded or undefined."""
    bounds = _build_bounds(problem)
    report_progress("Fitting")
    try:
        model, result = _fit_with_inference(problem, method)
    except SeparatedDataError:
        if not problem.options.list_explicit(*BOUND_OPTIONS):
            raise
        return _fit_separated_within_bounds(problem, bounds)
    terms, slopes = _list_estimable_terms(problem, result), model.coef[:-1]
    if problem.options.solver != "auto":
        model = _refit_terms(problem, model, terms, None)
    elif ((slopes < bounds.lower) | (slopes > bounds.upper))[terms].any():
        model = _refit_terms(problem, model, terms, bounds)
    return _record_collinearity(problem, model, result)


def run_inference_on_terms(problem: Problem, terms: np.ndarray) -> InferenceResult:
    """Maximum likelihood on a subset of the terms. Aliases and separation use the full model's indices."""
    names = [problem.encoder.names[term] for term in terms]
    options = InferenceOptions(method="ml", intercept=problem.encoder.has_intercept, names=names)
    try:
        result = run_inference(problem.data.map_partitions(select_columns, terms), options)
    except SeparatedDataError as error:
        raise SeparatedDataError(str(error), error.separation.renumber_columns(terms)) from None
    aliased = (
        replace(
            alias, column=int(terms[alias.column]), depends_on=tuple(terms[list(alias.depends_on)].tolist())
        )
        for alias in result.aliased
    )
    return replace(result, aliased=tuple(aliased))


def _fit_with_inference(
    problem: Problem, method: Literal["auto", "ml", "firth"]
) -> tuple[Model, InferenceResult]:
    options, encoder, baseline = problem.options, problem.encoder, problem.baseline_index
    # Inference takes the first class as the reference, so the labels and their weights are reordered alike.
    class_order = np.r_[baseline, np.delete(np.arange(len(problem.classes)), baseline)]
    data = (
        problem.data.map_partitions(_relabel_classes, np.argsort(class_order)) if baseline else problem.data
    )
    inference_options = InferenceOptions(
        method=method,
        se=options.se,
        sampling=problem.weight_kind == "sampling",
        class_weight=None if problem.class_weight is None else problem.class_weight[class_order].tolist(),
        clustered=bool(options.cluster or options.survey_strata),
        survey=options.survey_strata is not None,
        # Profiling is slow, and these fits discard their intervals.
        intervals="wald" if problem.is_fold or problem.is_auto_imputed or options.bins else options.intervals,
        level=options.level,
        intercept=encoder.has_intercept,
        order=encoder.order.tolist(),
        names=encoder.names,
    )
    result = run_inference(data, inference_options)
    estimate = Estimate.from_inference(
        result,
        row_count=problem.encoding.row_count,
        level=options.level,
        is_reweighted=inference_options.reweighted,
        baseline=baseline,
    )
    if result.separation is not None:
        reason = f"Firth's estimate is used because {result.separation.describe(encoder.names)}."
        if encoder.has_intercept:
            reason += " The intercept is re-estimated to match the observed event rate."
        estimate = replace(estimate, estimation=replace(estimate.estimation, reason=reason))
    return problem.build_model(estimate), result


def _fit_separated_within_bounds(problem: Problem, bounds: Penalty) -> Model:
    """The bounded estimate exists unless the terms with inactive bounds separate the classes."""
    solution = solve(problem.data, bounds, intercept=problem.encoder.has_intercept, precise=True)
    coef, baseline = solution.coef, _get_stored_baseline(problem)
    result = run_inference_on_terms(problem, np.flatnonzero(~_find_active_bounds(coef, bounds, baseline)))
    estimation = Estimation(
        penalty="none",
        rows=problem.encoding.row_count,
        observations=problem.observation_count,
        log_likelihood=-solution.loss,
        null_log_likelihood=result.null_log_likelihood,
    )
    model = problem.build_model(Estimate(coef=coef, estimation=estimation, baseline=baseline))
    model = _refit_terms(problem, model, _list_estimable_terms(problem, result), bounds)
    return _record_collinearity(problem, model, result)


def _refit_terms(problem: Problem, model: Model, terms: np.ndarray, bounds: Penalty | None) -> Model:
    """Fit `terms` again, within `bounds` or by gradient descent. Neither gives standard errors."""
    penalty = Penalty() if bounds is None else Penalty(lower=bounds.lower[terms], upper=bounds.upper[terms])
    coef = np.zeros_like(model.coef)
    coef[[*terms, -1]], fields = run_solver(
        problem, problem.data.map_partitions(select_columns, terms), penalty
    )
    if model.baseline is not None:
        coef -= coef[:, [model.baseline]]
    if bounds is not None:
        problem.reject(INFERENCE_OPTIONS, "when a bound is active")
        active = terms[_find_active_bounds(coef, bounds, model.baseline)[terms]]
        names = format_list(problem.encoder.names[term] for term in active)
        fields["notes"].append(f"A bound is active for {names}, so standard errors do not apply.")
    estimation = replace(model.estimation, parameters=None, **fields)
    return replace(model, coef=coef, estimation=estimation, uncertainty=None, root=None)


def _build_bounds(problem: Problem) -> Penalty:
    """The bounds in the shape of the coefficients, with those of a reference class fixed at zero."""
    sides = {}
    for name, unbounded in (("lower", -np.inf), ("upper", np.inf)):
        values = problem.bounds[name]
        sides[name] = (
            np.full((len(problem.encoder.names), 1), unbounded) if values is None else values[:, None]
        )
        if (baseline := _get_stored_baseline(problem)) is not None:
            sides[name] = np.where(np.arange(len(problem.classes)) == baseline, 0, sides[name])
    return Penalty(**sides)


def _find_active_bounds(coef: np.ndarray, bounds: Penalty, baseline: int | None) -> np.ndarray:
    """Whether each term has a coefficient at its bound, outside the reference class."""
    is_active = (coef[:-1] == bounds.lower) | (coef[:-1] == bounds.upper)
    return np.delete(is_active, [] if baseline is None else [baseline], axis=1).any(axis=1)


def _get_stored_baseline(problem: Problem) -> int | None:
    return problem.baseline_index if problem.family.is_shift_invariant else None


def _list_estimable_terms(problem: Problem, result: InferenceResult) -> np.ndarray:
    return np.setdiff1d(np.arange(len(problem.encoder.names)), [alias.column for alias in result.aliased])


def _record_collinearity(problem: Problem, model: Model, result: InferenceResult) -> Model:
    names = model.encoder.names
    aliased = [names[alias.column] for alias in result.aliased]
    notes = [
        f"Left out {quote_value(names[alias.column])}: {alias.describe(names)}." for alias in result.aliased
    ]
    if len(cancelling := _find_cancelling_terms(problem, model.coef)) > 1:
        notes.append(
            f"The terms {format_list(names[term] for term in cancelling)} are nearly collinear: their "
            "coefficients cancel and cannot be interpreted separately. Exclude one, or use penalty ridge."
        )
    return replace(model, estimation=replace(model.estimation, aliased=aliased, notes=notes + model.notes))


def _find_cancelling_terms(problem: Problem, coef: np.ndarray) -> np.ndarray:
    term_sds = np.abs(coef[:-1]).max(axis=1) * problem.encoder.scales
    if not (term_sds > MAX_CANCELLATION_RATIO).any():
        return np.arange(0)
    weight, sums, squares = problem.data.map_reduce(_sum_predictor_moments, coef)
    predictor_variance = max(1, np.max(squares / weight - (sums / weight) ** 2))
    return np.flatnonzero(term_sds > MAX_CANCELLATION_RATIO * np.sqrt(predictor_variance))


def _sum_predictor_moments(partition: Partition, coef: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    weights, predictor = get_weights(partition), partition.compute_linear_predictor(coef)
    return weights.sum(), weights @ predictor, weights @ predictor**2


def _relabel_classes(partition: Partition, new_indices: np.ndarray) -> Partition:
    return replace(partition, y=new_indices[partition.y.astype(np.intp)])

"""Ridge, the lasso and the elastic net, with C given or cross-validated."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ogive.backends.array_api import resolve_device
from ogive.data import DevicePartition, Partition
from ogive.errors import InputError, SeparationError
from ogive.families import Ordinal
from ogive.fitting.estimation.ordinal import build_ordinal_validator
from ogive.fitting.estimation.smoothing import can_select_smoothing, select_smoothing
from ogive.fitting.estimation.solver import build_estimate, run_solver
from ogive.fitting.estimation.unpenalized import run_inference_on_terms
from ogive.fitting.options import Options
from ogive.fitting.problem import Problem, split_rows
from ogive.inference import SeparatedDataError
from ogive.model import Estimation, Model, Tuning
from ogive.model_selection import CrossValidator, SearchResult, Splitter, build_scorer, search_C
from ogive.optimize import Penalty, compute_null_log_likelihood

DEFAULT_FOLD_COUNT = 5
DEFAULT_L1_RATIO = 0.5
STORED_PATH_COUNT = 8


def fit_penalized(problem: Problem) -> Model:
    """The penalised fit that the options describe; ridge if they name no penalty."""
    options = problem.options
    if problem.baseline_name is not None:
        problem.reject(["baseline"], "for the target of a penalised fit, which has no reference class")
    penalty_name, l1_ratio = _resolve_penalty(options)
    factors = problem.expand_to_terms("penalty_factors", 1.0)
    if factors is not None and not factors.all():
        _check_unpenalized_terms(problem, np.flatnonzero(factors == 0))
    scales = problem.encoder.scales if options.standardize else None
    per_term: dict[str, Any] = {"factors": factors, "scales": scales, **problem.bounds}
    problem = problem if options.device == "cpu" else _upload_problem(problem)

    if can_select_smoothing(problem, l1_ratio):
        splitter, notes = _split_rows(problem)
        C, per_term["factors"], start = select_smoothing(problem, splitter, factors)
        search, reason = (
            None,
            f"C and the smoothness of each spline were {_describe_folds(problem, splitter)}",
        )
    elif options.C is None:
        search, reason, notes = _select_C(problem, l1_ratio, per_term)
        C, start = search.C, search.start
    else:
        C, start, search, reason, notes = options.C, None, None, "", []
    coef, fields = run_solver(problem, problem.data, Penalty.elastic(C, l1_ratio, **per_term), start)
    fields["notes"] = [*notes, *fields["notes"]]
    estimation = Estimation(
        penalty=penalty_name,
        C=float(C),
        l1_ratio=l1_ratio,
        standardize=options.standardize,
        reason=reason,
        rows=problem.encoding.row_count,
        observations=problem.observation_count,
        null_log_likelihood=compute_null_log_likelihood(problem.data, problem.encoder.has_intercept),
        tuning=_summarize_search(problem, search, coef[: len(problem.encoder.names)]) if search else None,
        **fields,
    )
    return problem.build_model(build_estimate(problem, coef, estimation))


def _upload_problem(problem: Problem) -> Problem:
    """The same problem with its design matrix on the GPU that the options name."""
    if problem.encoder.has_text:
        problem.options.reject(["device"], "with text columns, whose terms are sparse")
    data, device = problem.data_without_class_weights, resolve_device(problem.options.device)
    assert isinstance(data, Partition)
    return replace(problem, data_without_class_weights=DevicePartition.upload(data, device))


def _resolve_penalty(options: Options) -> tuple[Literal["ridge", "lasso", "elasticnet"], float]:
    if options.penalty == "elasticnet" or (options.penalty == "auto" and options.l1_ratio is not None):
        return "elasticnet", DEFAULT_L1_RATIO if options.l1_ratio is None else float(options.l1_ratio)
    return ("lasso", 1.0) if options.penalty == "lasso" else ("ridge", 0.0)


def _select_C(
    problem: Problem, l1_ratio: float, per_term: dict[str, Any]
) -> tuple[SearchResult, str, list[str]]:
    """The search's result, a sentence that describes it, and its notes."""
    validator, notes = _build_validator(problem)
    splitter = validator.splitter
    search = search_C(validator, l1_ratio, may_race=problem.options.cv is None, **per_term)
    reason = f"C was {_describe_folds(problem, splitter)}"
    if search.fold_count < splitter.fold_count:
        reason += f" It stopped when {search.fold_count} folds agreed."
    return search, reason, [*notes, *search.notes]


def _build_validator(problem: Problem) -> tuple[CrossValidator, list[str]]:
    if isinstance(problem.family, Ordinal):
        return build_ordinal_validator(problem, problem.options.cv or DEFAULT_FOLD_COUNT)
    splitter, notes = _split_rows(problem)
    validator = CrossValidator(
        problem.data_without_class_weights,
        splitter,
        problem.classes,
        class_weight=problem.class_weight,
        scorer=build_scorer(problem.options.scoring),
        intercept=problem.encoder.has_intercept,
    )
    return validator, notes


def _split_rows(problem: Problem) -> tuple[Splitter, list[str]]:
    cv, seed = problem.options.cv or DEFAULT_FOLD_COUNT, problem.options.seed
    return split_rows(problem.data_without_class_weights, cv, problem.encoder, problem.classes, seed)


def _describe_folds(problem: Problem, splitter: Splitter) -> str:
    options = problem.options
    grouping = f", grouped by {options.cluster}" if options.cluster and options.cv != "loo" else ""
    return f"chosen by {splitter.description}{grouping}."


def _check_unpenalized_terms(problem: Problem, terms: np.ndarray) -> None:
    """Terms with a penalty factor of 0 need a unique maximum-likelihood estimate of their own."""
    names = problem.encoder.names
    try:
        result = run_inference_on_terms(problem, terms)
    except SeparatedDataError as error:
        cause = error.separation.describe(names)
        raise SeparationError(f"The option penalty_factors cannot be 0 here, because {cause}.") from None
    for alias in result.aliased:
        name, cause = names[alias.column], alias.describe(names)
        raise InputError(f"The option penalty_factors cannot be 0 for {name}, which is {cause}.")


def _summarize_search(problem: Problem, search: SearchResult, slopes: np.ndarray) -> Tuning:
    """The score at each C, and the regularisation paths of the largest standardised coefficients."""
    scales, scoring = problem.encoder.scales, problem.options.scoring or "neg_log_loss"
    magnitudes = np.abs(slopes) * scales[:, None]
    largest = np.argsort(-magnitudes, axis=None, kind="stable")[:STORED_PATH_COUNT]
    paths = {}
    for term, class_index in zip(*np.unravel_index(largest, magnitudes.shape)):
        suffix = "" if problem.family.predictor_count == 1 else f", {problem.classes[class_index]}"
        path = [float(fold_mean[term, class_index] * scales[term]) for fold_mean in search.coefs]
        paths[problem.encoder.names[term] + suffix] = path
    name = scoring if isinstance(scoring, str) else "the given scorer"
    return Tuning(Cs=search.Cs.tolist(), scores=search.scores.tolist(), scoring=name, paths=paths)

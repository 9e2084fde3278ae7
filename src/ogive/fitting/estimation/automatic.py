"""Penalty auto: maximum likelihood where it exists, else Firth's estimate, else ridge."""

from dataclasses import replace

from ogive.errors import FitError
from ogive.families import Binomial
from ogive.fitting.estimation.penalized import fit_penalized
from ogive.fitting.estimation.unpenalized import fit_unpenalized
from ogive.fitting.options import rules
from ogive.fitting.problem import Problem
from ogive.inference import MAX_PARAMETERS, ConvergenceError, SeparatedDataError
from ogive.model import Model

# With fewer, even random labels are usually separable (Cover's theorem), and Firth's penalty is too weak.
MIN_OBSERVATIONS_PER_FIRTH_TERM = 2


class PenaltyRequiredError(FitError):
    """Neither maximum likelihood nor Firth's estimate is usable. The message is the cause, as a clause.

    The caller fits ridge with `fit_fallback_ridge`, after encoding again if rows were dropped for inference.
    """


def fit_automatic(problem: Problem) -> Model:
    """Maximum likelihood, or Firth's estimate under separation. Otherwise raises `PenaltyRequiredError`."""
    encoder, row_count = problem.encoder, problem.encoding.row_count
    term_count, sample_size = len(encoder.names), max(row_count, problem.observation_count)
    shape = f"there are {term_count:,} terms for {row_count:,} rows"
    parameter_count = (term_count + encoder.has_intercept) * (
        problem.family.predictor_count - problem.family.is_shift_invariant
    )
    if encoder.has_text:
        raise PenaltyRequiredError("text gives many rare terms")
    if term_count >= sample_size:
        raise PenaltyRequiredError(shape)
    if parameter_count > MAX_PARAMETERS:
        raise PenaltyRequiredError(f"{parameter_count:,} coefficients are too many for a covariance matrix")

    is_wide = MIN_OBSERVATIONS_PER_FIRTH_TERM * term_count > sample_size
    if problem.options.bins:
        return _fit_binned(problem, shape, is_wide)
    excludes_firth = is_wide or problem.options.list_explicit("solver", *rules.BOUND_OPTIONS)
    try:
        model = fit_unpenalized(problem, "ml" if excludes_firth else "auto")
    except SeparatedDataError as error:
        cause = (
            f"{shape}, which separate the classes" if is_wide else error.separation.describe(encoder.names)
        )
        raise PenaltyRequiredError(cause) from None
    except ConvergenceError:
        raise PenaltyRequiredError(
            "the classes are separated and Firth's estimate did not converge"
            if problem.family == Binomial()
            else "maximum likelihood did not converge"
        ) from None
    problem.reject(
        rules.list_unsupported_options(rules.MAXIMUM_LIKELIHOOD),
        "here, where penalty auto selects an unpenalised fit: set penalty to ridge, or use validate for "
        "held-out scores",
    )
    return model


def _fit_binned(problem: Problem, shape: str, is_wide: bool) -> Model:
    """Bins have no standard errors to protect, and cross-validation would reuse the rows that chose them."""
    options = problem.options
    if is_wide:
        raise PenaltyRequiredError(shape)
    if options.list_explicit(*rules.SEARCH_OPTIONS):
        return fit_penalized(problem)
    C = problem.observation_count / problem.class_weight_sums.sum()
    model = fit_penalized(replace(problem, options=replace(options, C=C)))
    reason = "This weak penalty keeps the points of a bin with one class finite."
    return replace(model, estimation=replace(model.estimation, reason=reason))


def fit_fallback_ridge(problem: Problem, cause: str) -> Model:
    """Cross-validated ridge, after `fit_automatic` raised `PenaltyRequiredError(cause)`."""
    problem.reject(
        (*rules.list_unsupported_options(rules.PENALIZED), "survey_strata"),
        f"here: {cause}, so the fit is ridge, which has no standard errors",
    )
    model = fit_penalized(problem)
    reason = f"Ridge is needed because {cause}. {model.estimation.reason}"
    return replace(model, estimation=replace(model.estimation, reason=reason))

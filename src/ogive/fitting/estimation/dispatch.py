"""Calls the estimator that the options select."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ogive.fitting.estimation.automatic import fit_automatic
from ogive.fitting.estimation.penalized import fit_penalized
from ogive.fitting.estimation.unpenalized import fit_unpenalized
from ogive.fitting.options import rules
from ogive.fitting.problem import Problem
from ogive.io import format_list
from ogive.model import Model, Thresholds

FIT_FUNCTIONS: dict[rules.Estimator, Callable[[Problem], Model]] = {
    rules.FIRTH: partial(fit_unpenalized, method="firth"),
    rules.MAXIMUM_LIKELIHOOD: partial(fit_unpenalized, method="ml"),
    rules.PENALIZED: fit_penalized,
    rules.AUTOMATIC: fit_automatic,
}
_IMPUTATION_CAUSE = "complete cases would lose over half the rows or a class"
_IMPUTATION_ADVICE = "exclude the columns with many missing values, or set missing to drop or indicate"
# An imputed confounder is only partly adjusted for, so tests would reject far too often.
_IMPUTATION_NOTE = (
    f"No standard errors are reported: {_IMPUTATION_CAUSE}, and imputation biases tests. "
    f"To get them, {_IMPUTATION_ADVICE}."
)
_BINNING_NOTE = (
    "No standard errors are reported, since they would ignore that the bins were learnt from the target. "
    "Judge the model by validate or test."
)


def estimate_model(problem: Problem) -> Model:
    """Fit the requested estimator. Under penalty auto this may raise `PenaltyRequiredError`."""
    options = problem.options
    if problem.is_auto_imputed:
        reason = f"with imputed values, since {_IMPUTATION_CAUSE}: {_IMPUTATION_ADVICE}"
        problem.reject([*rules.INFERENCE_OPTIONS, "survey_strata"], reason)
    model = _select_fit_function(problem)(problem)
    if options.bins and model.uncertainty is not None:
        # The breaks and the weights of evidence are parameters too, which AIC and BIC would not count.
        model = replace(model, estimation=replace(model.estimation, parameters=None))
        model = _drop_uncertainty(model, _BINNING_NOTE)
    if problem.is_auto_imputed and model.uncertainty is not None:
        model = _drop_uncertainty(model, _IMPUTATION_NOTE)
    if model.encoder.empty_cell_tables:
        model = _resolve_empty_cells(model)
    has_folds = model.estimation.tuning or options.validate or (options.splines and options.C is None)
    if model.uncertainty is None and not has_folds:
        problem.reject(["cluster"], "in a fit with neither standard errors nor folds")
    return model


def _select_fit_function(problem: Problem) -> Callable[[Problem], Model]:
    if rules.GROUPED.is_used(problem.encoder.outcome):
        from ogive.fitting.estimation.grouped import fit_grouped  # Other fits skip this slow import.

        return fit_grouped
    return FIT_FUNCTIONS[rules.select_estimator(problem.options)]


def _resolve_empty_cells(model: Model) -> Model:
    """The likelihood leaves an empty interaction cell undetermined, but a penalty determines it."""
    encoder, consequence = model.encoder, "the probability there is not estimable"
    if model.estimation.C is not None:
        encoder, consequence = (
            replace(encoder, empty_cell_tables=[]),
            "the penalty determines the probability there",
        )
    note = f"No row has {format_list(model.encoder.empty_cells)}, so {consequence}."
    return replace(model, encoder=encoder, estimation=replace(model.estimation, notes=[note, *model.notes]))


def _drop_uncertainty(model: Model, note: str) -> Model:
    estimation = replace(model.estimation, notes=[note, *model.notes])
    thresholds = model.thresholds and Thresholds(coef=model.thresholds.coef)
    return replace(model, estimation=estimation, uncertainty=None, root=None, thresholds=thresholds)

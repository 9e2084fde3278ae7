"""Trains a model on the whole table: encode, estimate, evaluate, and collect the notes."""

from dataclasses import replace

import numpy as np

from ogive.data import Partition
from ogive.families import Family
from ogive.fitting.estimation import PenaltyRequiredError, estimate_model, fit_fallback_ridge
from ogive.fitting.leakage import detect_duplicate_rows, detect_target_leakage
from ogive.fitting.options import Options
from ogive.fitting.problem import Problem
from ogive.fitting.sources import Source
from ogive.fitting.training_sample import TrainingSample
from ogive.io import quote_value
from ogive.model import MetricAccumulator, Model


def train_model(source: Source, options: Options) -> tuple[Model, Options]:
    """The model, and the options with missing and weight_kind resolved, which validation folds inherit."""
    if options.missing == "auto" and (options.is_penalized or options.bins):
        options = replace(options, missing="indicate")
    with source.encode(options) as problem:
        is_provisional = options.missing == "auto" and problem.encoding.missing == "dropped"
        sample = TrainingSample.from_batches(source.batches, problem)
        if not (is_provisional or options.validate):
            source.release()
        try:
            return _complete_model(problem, estimate_model(problem), source, sample)
        except PenaltyRequiredError as error:
            cause = str(error)
        if not is_provisional:
            return _complete_model(problem, fit_fallback_ridge(problem, cause), source, sample)
    # Complete cases serve standard errors. Ridge has none, so it uses every row.
    del problem
    with source.encode(replace(options, missing="indicate")) as problem:
        return _complete_model(
            problem, fit_fallback_ridge(problem, f"{cause} (complete cases)"), source, sample
        )


def _complete_model(
    problem: Problem, model: Model, source: Source, sample: TrainingSample
) -> tuple[Model, Options]:
    options = problem.options
    if model.encoder.outcome.grouping:
        from ogive.fitting.estimation.grouped import score_grouped_fit

        metrics = score_grouped_fit(problem, model)
    else:
        metrics = problem.data_without_class_weights.map_reduce(
            _accumulate_metrics, model.family, model.coef, model.threshold
        )
    has_held_out_rows = options.list_explicit("test", "validate") and options.validate != "bootstrap"
    criterion = None if has_held_out_rows else options.threshold_criterion
    evaluation = metrics.build_evaluation(model.classes, "training", criterion, design=model.sample_design)
    notes = [
        *source.metadata.notes,
        *problem.encoding.notes,
        *_describe_weights(problem),
        *model.notes,
        *detect_target_leakage(problem, model.coef, evaluation),
        *(detect_duplicate_rows(problem) if options.validate or model.estimation.tuning else ()),
    ]
    model = replace(
        model,
        estimation=replace(model.estimation, notes=notes),
        threshold=model.threshold if evaluation.threshold is None else evaluation.threshold,
        evaluations=[evaluation],
    )
    if options.missing == "auto":
        options = replace(options, missing="indicate" if problem.is_auto_imputed else "drop")
    model = sample.describe_model(_drop_aliased_terms(model), problem)
    return model, replace(options, weight_kind=problem.weight_kind)


def _accumulate_metrics(
    partition: Partition, family: Family, coef: np.ndarray, threshold: float
) -> MetricAccumulator:
    predictor = partition.compute_linear_predictor(coef)
    return MetricAccumulator.from_predictor(family, predictor, partition.y, partition.weights, threshold)


def _describe_weights(problem: Problem) -> list[str]:
    notes = []
    if (
        problem.options.weight_kind == "auto"
        and problem.weight_kind == "sampling"
        and not problem.options.survey_strata
    ):
        notes.append(
            f"The weights in {quote_value(problem.encoder.outcome.weights)} are not all integers, so they "
            "are treated as sampling weights; weight_kind=frequency treats them as counts."
        )
    if problem.class_weight is not None:
        factors = ", ".join(
            f"{name}: {value:.4g}" for name, value in zip(problem.classes, problem.class_weight)
        )
        notes.append(
            f"The classes are weighted ({factors}), so probabilities are those of the reweighted population."
        )
    return notes


def _drop_aliased_terms(model: Model) -> Model:
    """Remove the aliased terms, so that prediction does not require their columns."""
    if not (aliased := set(model.estimation.aliased)):
        return model
    # A level and an indicator column may share a name, and only one of the two is aliased.
    keep = np.array([*(name not in aliased for name in model.encoder.names), True]) | model.coef.any(axis=1)
    uncertainty, root = model.uncertainty, model.root
    if uncertainty is not None:
        arrays = {name: getattr(uncertainty, name)[keep] for name in ("se", "p", "low", "high")}
        uncertainty = replace(uncertainty, **arrays)
    return replace(
        model,
        encoder=model.encoder.drop_terms(np.flatnonzero(~keep)),
        coef=model.coef[keep],
        uncertainty=uncertainty,
        root=None if root is None else root[np.repeat(keep, len(root) // len(keep))],
    )

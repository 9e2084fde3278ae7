"""The coefficient table of a fitted estimator."""

from dataclasses import replace
from typing import Any

import numpy as np

from ogive.data import count_weighted_rows, get_weights
from ogive.encoders import encode_labels
from ogive.errors import InputError
from ogive.estimators.inputs import TrainingSet, check_length
from ogive.estimators.parameters import build_penalty_options
from ogive.families import Binomial, Ordinal
from ogive.inference import InferenceOptions, run_inference
from ogive.model import Estimate, Estimation, Summary, Thresholds
from ogive.optimize import compute_loss_gradient, compute_null_log_likelihood

_LOG_LIKELIHOOD_RTOL = 1e-6  # A fit is a hundred times closer to its optimum than this.


def build_summary(
    estimator: Any, training: TrainingSet, target: str, weight_kind: str, cluster: Any, **options: Any
) -> Summary:
    """See `LogisticRegression.summary`. `options` are keywords of `InferenceOptions`."""
    coef, term_order = estimator._get_coefficients(), None
    weights = get_weights(training.data)
    if weight_kind not in ("auto", "frequency", "sampling"):
        raise InputError(f"weight_kind must be 'auto', 'frequency' or 'sampling', not {weight_kind!r}.")
    is_sampling = weight_kind == "sampling" or (weight_kind == "auto" and bool((weights % 1).any()))

    if estimator._strength[0] < np.inf or build_penalty_options(estimator).keys() - {"factors"}:
        if options["se"] or options["intervals"] or options["level"] != 0.95 or cluster is not None:
            raise InputError("Standard errors need a fit without a penalty or bounds: use C=np.inf.")
        estimate = _describe_regularized_fit(estimator, training, coef)
    else:
        options["sampling"] = is_sampling
        estimate, term_order = _estimate_uncertainty(estimator, training, coef, cluster, **options)

    counts = (weights > 0) * 1.0 if is_sampling else weights
    estimation = replace(
        estimate.estimation,
        observations=float(counts.sum()),
        event_count=float(counts @ training.data.y) if isinstance(training.data.family, Binomial) else None,
        weight_kind="sampling" if is_sampling else "frequency",
    )
    return Summary(
        estimate=replace(estimate, estimation=estimation),
        family=training.data.family,
        target=target,
        classes=training.classes.tolist(),
        term_names=estimator.terms_.tolist(),
        has_intercept=estimator.fit_intercept and estimate.thresholds is None,
        term_order=term_order,
        threshold=estimator.threshold,
    )


def _estimate_uncertainty(
    estimator: Any, training: TrainingSet, coef: np.ndarray, cluster: Any, **options: Any
) -> tuple[Estimate, list[int]]:
    """Return the maximum-likelihood estimate with its uncertainty, and the terms that are not aliased."""
    data, names = training.apply_class_weights(), estimator.terms_.tolist()
    if cluster is not None:
        data = replace(data, tags={"cluster": _encode_clusters(cluster, len(data.y))})
    class_weight = None if training.class_weight is None else training.class_weight.tolist()
    options |= {"class_weight": class_weight, "intercept": estimator.fit_intercept, "names": names}
    config = InferenceOptions(method="ml", clustered=cluster is not None, **options)
    result = run_inference(data, config, start=coef)
    if compute_loss_gradient(data, coef)[0] > -result.log_likelihood * (1 + _LOG_LIKELIHOOD_RTOL):
        raise InputError("summary needs the same X, y, sample_weight and offset that were given to fit.")
    estimate = Estimate.from_inference(
        result, row_count=count_weighted_rows(data), level=config.level, is_reweighted=config.reweighted
    )
    notes = [
        f"{names[alias.column]} is {alias.describe(names)}, so this table omits it and differs from coef_."
        for alias in result.aliased
    ]
    estimation = replace(estimate.estimation, notes=[*notes, *estimate.estimation.notes])
    aliased = {alias.column for alias in result.aliased}
    return replace(estimate, estimation=estimation), [j for j in range(len(names)) if j not in aliased]


def _describe_regularized_fit(estimator: Any, training: TrainingSet, coef: np.ndarray) -> Estimate:
    data, (C, l1_ratio) = training.apply_class_weights(), estimator._strength
    fields: dict[str, Any] = {"penalty": "none", "notes": ["A fit with bounds has no standard errors."]}
    if np.inf > C:
        fields = {"C": C, "l1_ratio": l1_ratio, "notes": ["For standard errors, fit with C=np.inf."]}
        fields |= {"penalty": {0: "ridge", 1: "lasso"}.get(l1_ratio, "elasticnet"), "standardize": False}
    estimation = Estimation(
        rows=count_weighted_rows(data),
        observations=len(data.y),
        log_likelihood=-compute_loss_gradient(data, coef)[0],
        null_log_likelihood=compute_null_log_likelihood(data, estimator.fit_intercept),
        **fields,
    )
    thresholds = Thresholds(coef=data.family.thresholds) if isinstance(data.family, Ordinal) else None
    return Estimate(coef=coef, estimation=estimation, thresholds=thresholds)


def _encode_clusters(cluster: Any, row_count: int) -> np.ndarray:
    values = np.asarray(cluster).ravel()
    check_length(values, row_count, "cluster")
    try:
        return encode_labels(values)[1].astype(np.int64)
    except InputError as error:
        raise InputError("cluster must hold integers or text, with no missing values.") from error

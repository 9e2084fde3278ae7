"""Scorers evaluate coefficients on a test set: the log loss natively, and any other through scikit-learn."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ogive.data import Dataset, DevicePartition, Partition, get_weights
from ogive.errors import InputError
from ogive.families import Binomial, get_family
from ogive.linalg import Array
from ogive.optimize import compute_loss_gradient

type Scorer = Callable[[Dataset, Sequence[Array]], Array | list[float]]
"""Scores each of several coefficient arrays on a test set. Higher is better, and NaN is undefined."""

_CHUNK_ROW_COUNT = 4096
_MIN_COST_TO_SELECT_ROWS = 400_000  # multiply-adds; below this, a product over all rows is faster


def score_log_loss(test: Dataset, coefs: Sequence[Array]) -> Array:
    """The `Scorer` of the negative weighted mean log loss. It makes one pass, and works out of core."""
    losses, total_weight = test.map_reduce(_sum_log_losses, coefs)
    return -losses / (total_weight or np.nan)


def _sum_log_losses(partition: Partition, coefs: Sequence[Array]) -> tuple[Array, float]:
    if isinstance(partition, DevicePartition):
        losses = np.array([compute_loss_gradient(partition, coef)[0] for coef in coefs])
        return losses, partition.sum_class_weights().sum()
    X, weights, stacked = partition.X, get_weights(partition), np.hstack(coefs)
    rows, losses = np.flatnonzero(weights), np.zeros(len(coefs))
    product = X.matvec(stacked) if X.pass_cost * stacked.shape[1] < _MIN_COST_TO_SELECT_ROWS else None
    for start in range(0, len(rows), _CHUNK_ROW_COUNT):
        chunk = rows[start : start + _CHUNK_ROW_COUNT]
        predictors = X.select_rows(chunk).matvec(stacked) if product is None else product[chunk]
        predictors = predictors.reshape(len(chunk), len(coefs), -1).swapaxes(0, 1)
        if partition.offset is not None:
            predictors = predictors + partition.offset[chunk].reshape(len(chunk), -1)
        losses += partition.family.compute_loss(predictors, partition.y[chunk]) @ weights[chunk]
    return losses, weights.sum()


def build_scorer(scoring: Any, threshold: float = 0.5) -> Scorer | None:
    """Convert a scikit-learn scorer, or its name, to a `Scorer`. None stays None."""
    if scoring is None:
        return None
    if scoring == "neg_log_loss":
        return score_log_loss

    def score_one(test: Dataset, coef: Array) -> float:
        predictor, y, weights = map(np.concatenate, zip(*test.map_reduce(_predict_observations, coef)))
        params = {} if (weights == 1).all() else {"sample_weight": weights}
        classes = np.arange(max(2, coef.shape[1]))
        return apply_scorer(scoring, predictor, y, classes, threshold, **params) if len(y) else np.nan

    return lambda test, coefs: [score_one(test, coef) for coef in coefs]


def _predict_observations(partition: Partition, coef: Array) -> list[tuple[Array, ...]]:
    rows, classes, weights = expand_observations(partition)
    return [(partition.compute_linear_predictor(coef)[rows], classes, weights)]


def expand_observations(partition: Partition) -> tuple[Array, Array, Array]:
    """Return the row, class and weight of each observation with weight. A proportion gives one per class."""
    weights, y = get_weights(partition), partition.y
    if isinstance(partition.family, Binomial):
        weights = np.array([weights * (1 - y), weights * y])
        classes, rows = np.nonzero(weights)
        return rows, classes, weights[classes, rows]
    rows = np.flatnonzero(weights)
    return rows, y[rows].astype(np.intp), weights[rows]


def apply_scorer(
    scoring: Any, predictor: Array, y: Array, classes: Array, threshold: float, **params: Any
) -> float:
    """Apply a scikit-learn scorer, or its name, to a linear predictor and labels `y` from `classes`."""
    from sklearn import metrics

    scorer = scoring
    if scoring in ("neg_brier_score", "neg_log_loss"):  # These must be told of classes that y lacks.
        metric = metrics.log_loss if scoring == "neg_log_loss" else metrics.brier_score_loss
        scorer = metrics.make_scorer(
            metric, greater_is_better=False, response_method="predict_proba", labels=classes
        )
    elif isinstance(scoring, str):
        if scoring not in metrics.get_scorer_names():
            raise InputError(f"The option scoring must name a scikit-learn scorer, not '{scoring}'.")
        scorer = metrics.get_scorer(scoring)
    try:
        return float(scorer(_define_identity_classifier()(classes, threshold), predictor, y, **params))
    except ValueError as error:
        raise InputError(f"The option scoring={scoring!r} cannot score these rows: {error}") from error


@cache
def _define_identity_classifier() -> type:
    """Define the class on first use, because scikit-learn is slow to import."""
    from sklearn.base import BaseEstimator, ClassifierMixin

    class IdentityClassifier(ClassifierMixin, BaseEstimator):
        """A fitted classifier whose input is the linear predictor itself."""

        def __init__(self, classes_: Array, threshold: float) -> None:
            self.classes_, self.threshold = classes_, threshold

        def decision_function(self, predictor: Array) -> Array:
            return predictor[:, 0] if predictor.shape[1] == 1 else predictor

        def predict_proba(self, predictor: Array) -> Array:
            return get_family(len(self.classes_)).compute_probabilities(predictor)

        def predict_log_proba(self, predictor: Array) -> Array:
            return get_family(len(self.classes_)).compute_log_probabilities(predictor)

        def predict(self, predictor: Array) -> Array:
            if predictor.shape[1] == 1:
                return self.classes_.take(self.predict_proba(predictor)[:, 1] > self.threshold)
            return self.classes_.take(predictor.argmax(axis=1))

    return IdentityClassifier

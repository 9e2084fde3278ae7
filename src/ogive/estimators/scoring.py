"""The adapter from the parameter `scoring` of `LogisticRegressionCV` to a `Scorer`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing as take_rows  # public despite its name: it is in the API reference

from ogive.data import DevicePartition
from ogive.model_selection import Scorer, apply_scorer, build_scorer


def build_fold_scorer(estimator: Any, X: Any, params: dict[str, Any]) -> Scorer | None:
    """Build the scorer of the estimator's folds. `params` are the metadata routed to a callable scorer."""
    scoring, classes, threshold = estimator.scoring or "accuracy", estimator.classes_, estimator.threshold
    if not callable(scoring):
        return build_scorer(scoring, threshold)
    X = X.tocsr() if sp.issparse(X) else X

    def score(test: Any, coefs: Sequence[np.ndarray]) -> list[float]:
        rows = np.arange(len(test.y)).repeat(test.tags.get("multiplicity", 1))
        labels = classes[test.y[rows].astype(np.intp)]
        per_row = {name: take_rows(v, rows) for name, v in params.items() if np.shape(v)[:1] == test.y.shape}
        fold_params = params | per_row
        # The scorer cannot pass an offset on to the estimator, and may be unable to read a device's arrays.
        if test.offset is not None or isinstance(test, DevicePartition):
            predictors = (test.compute_linear_predictor(coef)[rows] for coef in coefs)
            return [apply_scorer(scoring, z, labels, classes, threshold, **fold_params) for z in predictors]
        X_test, copies = take_rows(X, rows), (_copy_with_coefficients(estimator, coef) for coef in coefs)
        return [scoring(fitted, X_test, labels, **fold_params) for fitted in copies]

    return score


def _copy_with_coefficients(estimator: Any, coef: np.ndarray) -> Any:
    fitted = copy.copy(estimator)
    fitted._set_coefficients(coef)
    return fitted

"""The base of all estimators: the fitted coefficients, and predictions from them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ogive.backends import as_design_matrix
from ogive.backends.array_api import copy_to_host
from ogive.errors import InputError
from ogive.estimators.inputs import (
    CategoricalColumn,
    TrainingSet,
    check_finite,
    check_same_namespace,
    copy_estimator_to_host,
    get_input_device,
    get_term_columns,
    is_dask_collection,
    is_device_involved,
    predict_on_device,
    validate_offset,
    validate_prediction_input,
)
from ogive.estimators.parameters import check_parameter
from ogive.families import Binomial, Family, get_family

_MIN_SIZE_FOR_KERNEL = 1 << 20  # entries of a float32 X, which NumPy would copy to float64


def dispatch_input(method: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Make a prediction method return a lazy Dask array for a Dask X, and a device's array for its X."""

    @wraps(method)
    def predict(self: Any, X: Any, offset: Any = None) -> Any:
        if is_device_involved(self, X):
            check_is_fitted(self, "coef_")
            check_same_namespace(self, method.__name__, X)
            if get_input_device(X):
                return predict_on_device(self, method.__name__, X, offset)
            self = copy_estimator_to_host(self)
        if not is_dask_collection(X):
            return method(self, X, offset)
        from ogive.estimators.inputs.dask_arrays import predict_lazily

        return predict_lazily(self, method.__name__, X, offset)

    return predict


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose linear predictor is `X @ coef_.T + intercept_`."""

    threshold: float = 0.5
    _categories: list[CategoricalColumn] = []

    @property
    def _family(self) -> Family:
        return get_family(len(copy_to_host(self.classes_)))

    def _store_training_metadata(self, training: TrainingSet) -> None:
        """Record the classes and levels, and discard any earlier fit."""
        self.__dict__.pop("coef_", None)
        self._check_threshold(len(training.classes))
        self.classes_, self._categories = training.classes, training.categories

    def _set_coefficients(self, coef: np.ndarray) -> None:
        self.coef_, self.intercept_ = coef[:-1].T.copy(), coef[-1].copy()

    def _get_dense_coef(self) -> np.ndarray:
        if "coef_" not in vars(self):
            check_is_fitted(self, "coef_")
        coef: Any = copy_to_host(self.coef_)
        return coef.toarray() if hasattr(coef, "toarray") else np.asarray(coef)

    def _get_coefficients(self) -> np.ndarray:
        """Return the coefficients in the optimiser's layout, with the intercept as the last row."""
        coef = self._get_dense_coef()
        return np.ascontiguousarray(
            np.vstack([coef.T, np.broadcast_to(copy_to_host(self.intercept_), len(coef))]), float
        )

    @property
    def terms_(self) -> np.ndarray:
        """The name of each column of `coef_`: numeric columns first, then each level of each category."""
        check_is_fitted(self, "n_features_in_")
        names = getattr(self, "feature_names_in_", None)
        levels = [name for column in self._categories for name in column.encoder.names[column.drop_first :]]
        columns = get_term_columns(self.n_features_in_, self._categories)
        numeric = [f"x{j}" if names is None else names[j] for j in columns[: len(columns) - len(levels)]]
        return np.array(numeric + levels, object)

    def _compute_linear_predictor(self, X: Any, offset: Any) -> np.ndarray:
        """Return an array of shape (rows, 1) for two classes and (rows, classes) for more."""
        coef = self._get_dense_coef().T
        if hasattr(self, "device") and get_input_device(X):
            predictor = copy_to_host(predict_on_device(self, "decision_function", X, offset))
            return predictor.reshape(len(predictor), -1)
        X, numeric = validate_prediction_input(self, X)
        stop = numeric.shape[1]
        with np.errstate(invalid="ignore", over="ignore"):
            if numeric.size >= _MIN_SIZE_FOR_KERNEL and numeric.dtype == np.float32:
                predictor = as_design_matrix(numeric).matvec(np.pad(coef[:stop], ((0, 1), (0, 0))))
            else:
                predictor = numeric @ coef[:stop]
        if not np.isfinite(predictor).all():
            check_finite(numeric)
            raise InputError("X has values so large that the linear predictor overflows.")
        predictor += copy_to_host(self.intercept_)
        for category in self._categories:
            start, stop = stop, stop + category.term_count
            predictor += category.compute_contribution(X, coef[start:stop])
        if offset is not None:
            predictor += validate_offset(offset, len(predictor), self._family)
        return predictor

    @dispatch_input
    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the log odds of `classes_[1]` or, for more than two classes, a logit for each."""
        predictor = self._compute_linear_predictor(X, offset)
        return predictor[:, 0] if predictor.shape[1] == 1 else predictor

    @dispatch_input
    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the probability of each class, in the order of `classes_`."""
        predictor = self._compute_linear_predictor(X, offset)
        return self._family.compute_probabilities(predictor)

    @dispatch_input
    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the log of each probability, which stays finite where the probability underflows."""
        predictor = self._compute_linear_predictor(X, offset)
        return self._family.compute_log_probabilities(predictor)

    @dispatch_input
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the most probable class; of two, `classes_[1]` where its probability exceeds `threshold`."""
        predictor, family = self._compute_linear_predictor(X, offset), self._family
        self._check_threshold(family.class_count)
        if not isinstance(family, Binomial):
            return self.classes_.take(predictor.argmax(axis=1))
        # The log odds decide, except within rounding error of the threshold.
        threshold = float(self.threshold)
        lower, upper = logit([threshold * (1 - 1e-12), min(threshold * (1 + 1e-12) + 1e-300, 1)])
        is_positive = predictor[:, 0] > upper
        if (is_close := (predictor[:, 0] > lower) ^ is_positive).any():
            is_positive[is_close] = family.compute_probabilities(predictor[is_close])[:, 1] > threshold
        return self.classes_.take(is_positive)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the accuracy on these rows."""
        y, predicted, sample_weight = map(copy_to_host, (y, self.predict(X, offset), sample_weight))
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def _check_threshold(self, class_count: int) -> None:
        check_parameter("threshold", self.threshold)
        if class_count > 2 and self.threshold != 0.5:
            raise InputError(f"A threshold needs two classes, and y has {class_count}.")

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which is smaller after a lasso fit."""
        self.coef_ = sp.csr_matrix(self._get_dense_coef())
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        self.coef_ = self._get_dense_coef()
        return self

    def to_sklearn(self) -> Any:
        """Return a fitted scikit-learn `LogisticRegression` that predicts the same, without Ogive.

        It is in a `Pipeline` if X had categorical columns, and in a `FixedThresholdClassifier` if `threshold`
        is not 0.5.
        """
        from ogive.estimators.conversion import convert_to_sklearn

        return convert_to_sklearn(self)

    def onnx_converter(self) -> Callable[..., None]:
        """Return the converter of this estimator. skl2onnx calls this method."""
        from ogive.estimators.conversion import convert_onnx_operator

        return convert_onnx_operator

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """Return the shape calculator of this estimator. skl2onnx calls this method."""
        from ogive.estimators.conversion import calculate_onnx_shapes

        return calculate_onnx_shapes

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

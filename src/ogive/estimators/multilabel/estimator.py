"""`MultiLabelLogisticRegression`."""

import warnings
from typing import Any, NoReturn, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from ogive.errors import InputError
from ogive.estimators.inputs import check_finite, encode_columns, is_dask_collection, validate_features
from ogive.estimators.linear import LinearClassifier
from ogive.estimators.multilabel.labels import LabelSet
from ogive.estimators.parameters import check_parameter, check_parameters, limit_jobs
from ogive.optimize import Penalty, Solution, solve_labels


class MultiLabelLogisticRegression(LinearClassifier):
    """An independent binary model for each label, in place of scikit-learn's `OneVsRestClassifier`.

    Each model has the optimum of a separate `LogisticRegression`. Under a ridge they share the passes over X.
    `y` is a dense or sparse matrix of 0 and 1 with a column for each label, or a vector of classes, each of
    which is then fitted against the rest.

    Parameters
    ----------
    C : float
        The inverse strength of the penalty. It must be finite, as rare labels are usually separable.
    l1_ratio : float
        0 for ridge, 1 for the lasso, and between them an elastic net.
    fit_intercept : bool
    class_weight : "balanced", dict or None
        Applies within each model, where 1 is the label's presence and 0 its absence.
    threshold : float
        `predict` gives a label where its probability is above this.
    n_jobs : int or None
        The maximum number of threads; by default all, and -2 for all but one.

    Attributes
    ----------
    classes_ : ndarray of shape (labels,)
        The classes of a vector `y`, or the column indices of a matrix.
    multilabel_ : bool
        Whether `y` was a matrix.
    coef_ : ndarray of shape (labels, terms), or (1, terms) for a vector of two classes
    intercept_, n_iter_ : ndarray of shape (labels,) or (1,)
    terms_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: dict | str | None = None,
        threshold: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.threshold = threshold
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a model for each label."""
        check_parameters(self)
        if np.inf == self.C:
            raise InputError(
                "The 'C' parameter of MultiLabelLogisticRegression must be finite. Got inf instead."
            )
        if is_dask_collection(X):
            raise InputError("MultiLabelLogisticRegression needs X in memory: call X.compute() first.")
        self.__dict__.pop("coef_", None)
        X, numeric, self._categories = validate_features(self, X, sample_weight)
        check_finite(numeric)
        labels = LabelSet(y, numeric.shape[0], sample_weight, self.class_weight)
        self.classes_, self.multilabel_ = labels.classes, labels.is_matrix
        self._check_threshold(2 if self.multilabel_ else len(self.classes_))
        design = encode_columns(numeric, X, self._categories)
        penalty = Penalty.elastic(self.C, self.l1_ratio or 0)
        order = np.argsort(labels.positive_weights, kind="stable")
        with limit_jobs(self.n_jobs):
            self._store_fits(solve_labels(design, labels.get_columns, order, penalty, self.fit_intercept))
        return self

    def _store_fits(self, fits: list[Solution]) -> None:
        self._set_coefficients(np.hstack([fit.coef for fit in fits]))
        self.n_iter_ = np.array([max(fit.iterations, 1) for fit in fits], np.int32)
        for index, fit in enumerate(fits):
            if not fit.converged:
                warnings.warn(f"Label {index}: {fit.describe_failure()}", ConvergenceWarning, stacklevel=3)

    def decision_function(self, X: Any) -> np.ndarray:  # type: ignore[override]
        """Return the log odds of each label, or of `classes_[1]` for a vector of two classes."""
        predictor = self._compute_linear_predictor(X, None)
        return predictor if self.multilabel_ or predictor.shape[1] > 1 else predictor[:, 0]

    def predict_log_proba(self, X: Any) -> np.ndarray:  # type: ignore[override]
        """Return the log of `predict_proba`, which stays finite where the probability underflows."""
        predictor = self._compute_linear_predictor(X, None)
        if self.multilabel_:
            return log_expit(predictor)
        return log_softmax(log_expit(predictor * [-1, 1] if predictor.shape[1] == 1 else predictor), axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:  # type: ignore[override]
        """Return each label's probability. If `y` was a vector, each row is normalised to sum to 1."""
        if getattr(self, "multilabel_", False):
            return expit(self._compute_linear_predictor(X, None))
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:  # type: ignore[override]
        """Return a matrix of 0 and 1 or, if `y` was a vector, the most probable class."""
        if not getattr(self, "multilabel_", False):
            return super().predict(X)
        check_parameter("threshold", self.threshold)
        return (self.predict_proba(X) > self.threshold).astype(np.int64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:  # type: ignore[override]
        """Return the accuracy: for a matrix `y`, the share of rows whose labels are all right."""
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def to_sklearn(self) -> NoReturn:
        """Not supported: the converters assume that the classes are exclusive."""
        raise InputError("MultiLabelLogisticRegression cannot be converted: use its coef_ and intercept_.")

    onnx_converter = onnx_shape_calculator = to_sklearn

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

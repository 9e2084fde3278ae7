"""`OrdinalLogisticRegression`."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from ogive.data import Partition, compute_statistics
from ogive.encoders import LabelEncoder
from ogive.errors import InputError, OgiveWarning
from ogive.estimators.exact import ExactClassifier, SeparationWarning
from ogive.estimators.inputs import TrainingSet, build_training_set, is_dask_collection, validate_offset
from ogive.estimators.linear import dispatch_input
from ogive.estimators.parameters import build_penalty_options, check_parameters
from ogive.families import Ordinal, get_link
from ogive.optimize import Penalty
from ogive.optimize.ordinal import solve_ordinal, split_coefficients


class OrdinalLogisticRegression(ExactClassifier):
    """Regression for ordered classes: link(P(y <= classes_[j])) = thresholds_[j] - X @ coef_[0].

    The objective is that of `LogisticRegression`, with thresholds that are never penalised. A fit takes time
    linear in the number of classes, so y may have thousands of distinct values.

    Parameters
    ----------
    C : float
        The inverse strength of the penalty; `np.inf` for none.
    l1_ratio : float
        0 for ridge, 1 for the lasso, and between them an elastic net.
    link : "logit", "probit" or "cloglog"
        With "logit", this is the proportional-odds model.
    class_order : list or None
        The classes from the lowest to the highest. By default they follow the categories of a categorical
        y, and otherwise they are sorted, with a warning for three or more text classes.
    class_weight : dict, "balanced" or None
    penalty_factors : float, array-like of shape (columns,), dict by column, or None
        The penalty multiplier of each column; 0 leaves it unpenalised.
    lower_bounds, upper_bounds : float, array-like of shape (columns,), dict by column, or None
        Box constraints on each column's coefficient.
    n_jobs : int or None
        The maximum number of threads; by default all, and -2 for all but one.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        Sorted, as scikit-learn's metrics assume of the columns of `predict_proba`.
    class_order_ : ndarray
        The classes that have weight, from the lowest to the highest.
    coef_ : ndarray of shape (1, terms)
        A positive coefficient favours the higher classes.
    thresholds_ : ndarray of shape (len(class_order_) - 1,)
    terms_, n_iter_, n_features_in_, feature_names_in_
    """

    fit_intercept = True

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        link: str = "logit",
        class_order: Any = None,
        class_weight: dict | str | None = None,
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.link = link
        self.class_order = class_order
        self.class_weight = class_weight
        self.penalty_factors = penalty_factors
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. `offset` is added to the linear predictor; pass it to the predictions too."""
        check_parameters(self)
        if is_dask_collection(X):
            raise InputError("For an ordinal model of a Dask collection, use ogive.fit with family ordinal.")
        training = build_training_set(self, X, y, sample_weight, drop_first=np.inf == self.C)
        self._store_training_metadata(training)
        self._link = get_link(self.link)
        has_weight = compute_statistics(training.apply_class_weights()).class_weight_sums > 0
        self._class_indices = np.array([k for k in self._order_classes(y) if has_weight[k]])
        self.class_order_ = self.classes_[self._class_indices]
        training = self._rank_classes(training, offset)
        self._strength = C, l1_ratio = float(self.C), float(self.l1_ratio or 0)
        options = build_penalty_options(self)
        with training.locate_non_finite_values(), self._limit_threads():
            data = training.apply_class_weights()
            solution = solve_ordinal(data, Penalty.elastic(C, l1_ratio, **options))
        assert isinstance(data.family, Ordinal)
        coef, self.thresholds_ = split_coefficients(solution.coef, data.family)
        self._set_coefficients(coef)
        self.n_iter_ = np.array([max(solution.iterations, 1)], np.int32)
        if cause := self._describe_separation(data, coef, options):
            message = f"No finite estimate exists, as {cause}. The size of those coefficients is arbitrary."
            warnings.warn(message, SeparationWarning, stacklevel=2)
        elif not solution.converged:
            warnings.warn(solution.describe_failure(), ConvergenceWarning, stacklevel=2)
        return self

    def _order_classes(self, y: Any) -> list[int]:
        """Return the indices into `classes_` from the lowest class to the highest."""
        classes, order = self.classes_.tolist(), self.class_order
        if order is None:
            order = getattr(getattr(y, "dtype", None), "categories", None)
        if not hasattr(order, "__iter__") or isinstance(order, str):
            if self.class_order is not None:
                raise InputError(f"class_order must be a list of classes, not {self.class_order!r}.")
            if len(classes) > 2 and isinstance(classes[0], str):
                message = (
                    f"The classes are text, and were ordered alphabetically as {classes}: set class_order."
                )
                warnings.warn(message, OgiveWarning, stacklevel=3)
            return list(range(len(classes)))
        indices = [k for k in LabelEncoder(classes).encode(list(order)).tolist() if k < len(classes)]
        if sorted(indices) != list(range(len(classes))):
            raise InputError(f"class_order must list each class of y once: {classes}.")
        return indices

    def _rank_classes(self, training: TrainingSet, offset: Any) -> TrainingSet:
        """Return the rows of the classes in `class_order_`, with y as an index into it."""
        data, indices = training.data, self._class_indices
        family, ranks = Ordinal(len(indices), self._link), np.full(len(self.classes_), -1)
        ranks[indices] = np.arange(len(indices))
        offset = validate_offset(offset, len(data.y), family)
        data = replace(data, y=ranks[data.y.astype(np.intp)], offset=offset, family=family)
        if len(indices) < len(ranks):
            data = data.select_rows(data.y >= 0)
        class_weight = None if training.class_weight is None else training.class_weight[indices]
        return TrainingSet(data, self.class_order_, training.categories, class_weight)

    def _rebuild_training_set(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> TrainingSet:
        training = self._rank_classes(super()._rebuild_training_set(X, y, sample_weight, None), offset)
        return replace(training, data=replace(training.data, family=self._family))

    def _describe_separation(self, data: Partition, coef: np.ndarray, options: dict) -> str | None:
        if not len(columns := np.flatnonzero(self._find_free_terms(coef, self._strength[0], options))):
            return None
        from ogive.inference import diagnose_ordinal_separation  # slow to import, and most fits are penalised

        separation = diagnose_ordinal_separation(data, columns)
        return separation.describe(self.terms_.tolist()) if separation else None

    @property
    def _family(self) -> Ordinal:
        return Ordinal(len(self.class_order_), self._link, self.thresholds_)

    @dispatch_input
    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the log of each probability, which stays finite where the probability underflows."""
        predictor = self._compute_linear_predictor(X, offset)
        log_probabilities = np.full((len(predictor), len(self.classes_)), -np.inf)
        log_probabilities[:, self._class_indices] = self._family.compute_log_probabilities(predictor)
        return log_probabilities

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the probability of each class, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X, offset))

    @dispatch_input
    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the log odds of `classes_[1]` or, for more than two classes, each log-probability."""
        scores = self.predict_log_proba(X, offset)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @dispatch_input
    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the most probable class."""
        indices = self.predict_log_proba(X, offset).argmax(axis=1)
        return self.classes_.take(indices)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # The classes of scikit-learn's test data have no order.
        return tags

"""A fitted estimator as scikit-learn's objects, which predict the same without Ogive."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from ogive.errors import InputError
from ogive.estimators.inputs import CategoricalColumn
from ogive.families import get_family

if TYPE_CHECKING:
    from ogive.estimators.linear import LinearClassifier


def convert_to_sklearn(estimator: "LinearClassifier") -> Any:
    """Return a fitted scikit-learn classifier that is equivalent to `estimator`."""
    coef = estimator._get_coefficients()
    if estimator._family != get_family(len(estimator.classes_)):
        raise InputError(
            f"scikit-learn has no equivalent of {type(estimator).__name__}; fit the model with ogive.fit, "
            "and use its to_onnx or to_sql."
        )
    classifier, encoder = _create_classifier(estimator), None
    if estimator._categories:
        encoder, coef = _convert_categories(estimator, coef)
    elif hasattr(estimator, "feature_names_in_"):
        classifier.feature_names_in_ = estimator.feature_names_in_.copy()
    classifier.coef_, classifier.intercept_ = coef[:-1].T.copy(), coef[-1].copy()
    classifier.n_features_in_ = len(coef) - 1
    result = Pipeline([("encoder", encoder), ("classifier", classifier)]) if encoder else classifier
    if estimator.threshold == 0.5:
        return result
    # scikit-learn predicts the positive class at the threshold, and Ogive only above it.
    threshold = float(np.nextafter(estimator.threshold, 2))
    wrapper = FixedThresholdClassifier(
        FrozenEstimator(result), threshold=threshold, response_method="predict_proba"
    )
    return wrapper.fit(None, classifier.classes_)


def _create_classifier(estimator: Any) -> LogisticRegression:
    """Return a classifier with the classes and the penalty of `estimator`, and no coefficients."""
    C, l1_ratio = getattr(estimator, "_strength", None) or (estimator.C, 0.0)
    classifier = LogisticRegression(
        C=C,
        l1_ratio=l1_ratio,
        solver="saga" if l1_ratio else "lbfgs",
        fit_intercept=estimator.fit_intercept,
        class_weight=estimator.class_weight,
    )
    classifier.classes_ = estimator.classes_.copy()
    classifier.n_iter_ = np.array([np.max(estimator.n_iter_)], np.int32)
    return classifier


def _convert_categories(
    estimator: "LinearClassifier", coef: np.ndarray
) -> tuple[ColumnTransformer, np.ndarray]:
    """Return a fitted one-hot encoder, and the coefficients of its output."""
    categories = estimator._categories
    start = estimator.n_features_in_ - len(categories)
    blocks, intercept, levels = [], coef[-1].copy(), []
    numeric_coef = coef[:start]
    for category in categories:
        effects = np.pad(
            coef[start : (start := start + category.term_count)], ((int(category.drop_first), 0), (0, 0))
        )
        # Centred effects make the zero vector, which encodes an unseen level, the mean of the levels.
        mean = category.encoder.level_frequencies @ effects
        values, indices = _order_levels(category)
        levels.append(values)
        blocks.append(effects[indices] - mean)
        intercept += mean
    one_hot = OneHotEncoder(categories=levels, handle_unknown="ignore")
    indices = [category.index for category in categories]
    encoder = ColumnTransformer([("one_hot", one_hot, indices)], remainder="passthrough")
    # Fitting needs only the names and types of the columns.
    sample = np.zeros((1, estimator.n_features_in_), object)
    sample[0, indices] = [values[0] for values in levels]
    names = getattr(estimator, "feature_names_in_", None)
    encoder.fit(sample if names is None else pl.DataFrame(dict(zip(names, sample.T.tolist()))))
    encoder.named_transformers_["one_hot"].categories_ = levels  # The fit converts numbers to objects.
    return encoder, np.vstack([*blocks, numeric_coef, intercept])


def _order_levels(category: CategoricalColumn) -> tuple[np.ndarray, list[int]]:
    """Return the levels as `OneHotEncoder` requires them, and the index of each among those of `category`."""
    levels = category.encoder.levels
    indices = [index for index, level in enumerate(levels) if level is not None]
    is_numeric = all(isinstance(levels[index], int | float | np.number) for index in indices)
    indices.sort(key=levels.__getitem__ if is_numeric else None)
    # Data frames give a missing value as NaN, or among strings as either NaN or None.
    missing = [] if levels[-1] is not None else [np.nan] if is_numeric else [None, np.nan]
    values = np.array([*(levels[index] for index in indices), *missing], None if is_numeric else object)
    return values, indices + [len(levels) - 1] * len(missing)

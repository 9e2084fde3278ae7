import pickle

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import skl2onnx
import sklearn.linear_model
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from skl2onnx.operator_converters.linear_classifier import convert_sklearn_linear_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ogive
from ogive.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")


def generate_data(class_count):
    rng = np.random.default_rng(class_count)
    X = rng.normal(size=(200, 3))
    y = (X @ rng.normal(size=(3, class_count)) + rng.gumbel(size=(200, class_count))).argmax(axis=1)
    return X, np.array(["a", "b", "c"])[y]


def assert_same_predictions(estimator, X):
    serialized = pickle.dumps(estimator.to_sklearn())
    assert b"ogive" not in serialized
    converted = pickle.loads(serialized)
    np.testing.assert_allclose(converted.predict_proba(X), estimator.predict_proba(X), atol=1e-12)
    np.testing.assert_array_equal(converted.predict(X), estimator.predict(X))


def run_onnx(graph, X):
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        ogive.LogisticRegression(C=0.3, l1_ratio=1, fit_intercept=False),
        ogive.LogisticRegressionCV(Cs=3, cv=2),
        ogive.LogisticRegressionSGD(epochs=3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_to_sklearn_predicts_the_same(estimator, class_count):
    X, y = generate_data(class_count)
    estimator.fit(X, y).sparsify()
    assert type(estimator.to_sklearn()) is sklearn.linear_model.LogisticRegression
    assert_same_predictions(estimator, X)


def test_to_sklearn_keeps_penalty_and_column_names():
    X, y = generate_data(2)
    converted = ogive.LogisticRegression(alpha=4).fit(pd.DataFrame(X, columns=[*"uvw"]), y).to_sklearn()
    assert (converted.C, converted.feature_names_in_.tolist()) == (0.25, [*"uvw"])


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_to_sklearn_keeps_levels_missing_values_and_threshold(library, C):
    X, y = generate_data(2)

    def build_frame(labels):
        columns = {"plan": (labels * 50), "x": X[:, 0], "rank": [10, 2, 2, None, 7] * 40}
        if library == "polars":
            return pl.DataFrame(columns).drop("rank").cast({"plan": pl.Categorical})
        return pd.DataFrame(columns).astype({"plan": "category", "rank": pd.CategoricalDtype([10, 7, 2])})

    estimator = ogive.LogisticRegression(C=C, threshold=0.3).fit(build_frame(["u", "v", None, "w"]), y)
    assert_same_predictions(estimator, build_frame(["v", "unseen", "u", None]))


def test_to_sklearn_needs_a_fit():
    with pytest.raises(NotFittedError):
        ogive.LogisticRegression().to_sklearn()


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "dtype, tolerance, options", [(np.float64, 1e-9, {"zipmap": False}), (np.float32, 1e-5, None)]
)
def test_skl2onnx_converts_a_pipeline(class_count, dtype, tolerance, options):
    X, y = generate_data(class_count)
    pipeline = make_pipeline(StandardScaler(), ogive.LogisticRegression()).fit(X := X.astype(dtype), y)
    labels, probabilities = run_onnx(skl2onnx.to_onnx(pipeline, X[:1], options=options), X)
    np.testing.assert_allclose(probabilities, pipeline.predict_proba(X), atol=tolerance)
    np.testing.assert_array_equal(labels, pipeline.predict(X))


def test_registered_stock_converter_does_not_double_logits():
    class RegisteredClassifier(ogive.LogisticRegression):
        pass

    skl2onnx.update_registered_converter(
        RegisteredClassifier,
        "RegisteredClassifier",
        calculate_linear_classifier_output_shapes,
        convert_sklearn_linear_classifier,
        options={"zipmap": [True, False], "nocl": [True, False], "raw_scores": [True, False]},
    )
    X, y = generate_data(2)
    estimator = RegisteredClassifier().fit(X, y)
    _, probabilities = run_onnx(skl2onnx.to_onnx(estimator, X[:1], options={"zipmap": False}), X)
    np.testing.assert_allclose(probabilities, estimator.predict_proba(X), atol=1e-9)
    _, scores = run_onnx(skl2onnx.to_onnx(estimator, X[:1], options={"zipmap": False, "raw_scores": True}), X)
    np.testing.assert_allclose(scores[:, 1], estimator.decision_function(X), atol=1e-9)


def test_skl2onnx_rejects_a_threshold_that_it_would_ignore():
    X, y = generate_data(2)
    with pytest.raises(InputError, match="threshold=0.2"):
        skl2onnx.to_onnx(ogive.LogisticRegression(threshold=0.2).fit(X, y), X[:1])


@pytest.mark.parametrize("class_count", [2, 3])
def test_ordinal_estimator_is_refused_by_name(class_count):
    X, y = generate_data(class_count)
    estimator = ogive.OrdinalLogisticRegression().fit(X, y)
    with pytest.raises(InputError, match="no equivalent of OrdinalLogisticRegression"):
        estimator.to_sklearn()
    with pytest.raises(InputError, match="no equivalent of OrdinalLogisticRegression"):
        skl2onnx.to_onnx(estimator, X[:1])

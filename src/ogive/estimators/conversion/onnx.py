"""The hooks through which skl2onnx converts an estimator.

Its linear converter gives two classes a softmax over (-z, z), which doubles the log odds, unless the
estimator is scikit-learn's own LogisticRegression. skl2onnx prefers these hooks to any registered converter.
"""

import copy
from typing import Any

from ogive.errors import InputError


def calculate_onnx_shapes(operator: Any) -> None:
    """Set the types and shapes of the label and the probabilities of a skl2onnx operator."""
    from skl2onnx._supported_operators import sklearn_operator_name_map
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes

    estimator = operator.raw_operator
    if estimator._categories or estimator.threshold != 0.5:
        cause = "categorical columns" if estimator._categories else f"threshold={estimator.threshold}"
        raise InputError(
            f"skl2onnx cannot convert an estimator with {cause}; fit the model with ogive.fit, and "
            "use its to_onnx."
        )
    # skl2onnx finds the options that an estimator accepts, such as raw_scores, by this name.
    sklearn_operator_name_map.setdefault(type(estimator), "SklearnLinearClassifier")
    calculate_linear_classifier_output_shapes(operator)


def convert_onnx_operator(scope: Any, operator: Any, container: Any) -> None:
    """Add the nodes of a skl2onnx operator to `container`, as those of the equivalent LogisticRegression."""
    from skl2onnx.operator_converters.linear_classifier import convert_sklearn_linear_classifier

    equivalent = copy.copy(operator)
    equivalent.raw_operator = operator.raw_operator.to_sklearn()
    # skl2onnx stores the user's options under the identity of the estimator.
    options = container.get_options(operator.raw_operator)
    for owner in scope, container:
        owner.options = (owner.options or {}) | {id(equivalent.raw_operator): options}
    convert_sklearn_linear_classifier(scope, equivalent, container)

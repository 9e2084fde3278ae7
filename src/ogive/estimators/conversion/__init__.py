"""Conversion of a fitted estimator to scikit-learn's own classes, and through those to ONNX."""

from ogive.estimators.conversion.onnx import calculate_onnx_shapes, convert_onnx_operator
from ogive.estimators.conversion.scikit_learn import convert_to_sklearn

__all__ = ["calculate_onnx_shapes", "convert_onnx_operator", "convert_to_sklearn"]

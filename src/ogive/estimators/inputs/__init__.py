"""Validation and encoding of the estimators' arguments: arrays, data frames and arrays on a device.

`dask_arrays` imports Dask, so it is imported by name where a Dask collection arrives.
"""

from ogive.estimators.inputs.devices import (
    check_same_namespace,
    copy_estimator_to_host,
    get_input_device,
    is_device_involved,
    move_fitted_arrays,
    predict_on_device,
)
from ogive.estimators.inputs.features import (
    check_finite,
    encode_columns,
    get_term_columns,
    is_dask_collection,
    translate_value_errors,
    validate_prediction_input,
)
from ogive.estimators.inputs.frames import CategoricalColumn, convert_record_batch
from ogive.estimators.inputs.targets import (
    check_class_count,
    check_length,
    resolve_class_weight,
    validate_labels,
    validate_offset,
    validate_sample_weight,
)
from ogive.estimators.inputs.training import TrainingSet, build_training_set, validate_features

__all__ = [
    "CategoricalColumn",
    "TrainingSet",
    "build_training_set",
    "check_class_count",
    "check_finite",
    "check_length",
    "check_same_namespace",
    "convert_record_batch",
    "copy_estimator_to_host",
    "encode_columns",
    "get_input_device",
    "get_term_columns",
    "is_dask_collection",
    "is_device_involved",
    "move_fitted_arrays",
    "predict_on_device",
    "resolve_class_weight",
    "translate_value_errors",
    "validate_features",
    "validate_labels",
    "validate_offset",
    "validate_prediction_input",
    "validate_sample_weight",
]

"""Fits and lazy predictions on Dask arrays. Each block of rows is validated as a whole array would be."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import numpy as np

from ogive.backends import as_design_matrix
from ogive.data import Partition, ProgressTracker, get_default_client, persist_tasks
from ogive.encoders import encode_labels
from ogive.errors import InputError
from ogive.estimators.inputs import targets
from ogive.estimators.inputs.features import check_columns, extract_numeric_columns
from ogive.estimators.inputs.training import TrainingSet
from ogive.families import get_family


@contextmanager
def persist_training_set(
    estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any
) -> Iterator[TrainingSet]:
    """`build_training_set` for a Dask X. Its blocks are computed once, and stored until the fit ends."""
    if y is None:
        targets.validate_labels(y, 0)
    X = _validate_array(estimator, X, reset=True)
    X, vectors = _align_chunks(X, y=y, sample_weight=sample_weight, offset=offset)
    # Optimising each array's graph separately would repeat shared work, such as reading a file.
    blocks = [
        [None] * X.numblocks[0] if a is None else a.to_delayed(optimize_graph=False).ravel()
        for a in (X, *vectors)
    ]
    tasks = [dask.delayed(_build_partition)(index, *arrays) for index, arrays in enumerate(zip(*blocks))]
    with persist_tasks(tasks, get_default_client(), tracker := ProgressTracker()) as partitions:
        row_counts, local_classes, local_weight_sums = zip(*partitions.map_reduce(_summarize_partition))
        *row_offsets, tracker.row_count = accumulate(row_counts, initial=0)
        if not tracker.row_count:
            raise InputError("X has no rows.")
        classes, codes = encode_labels(np.concatenate([labels for labels in local_classes if len(labels)]))
        targets.check_class_count(classes)
        weight_sums = np.bincount(codes.astype(np.intp), np.concatenate(local_weight_sums))
        class_weight = targets.resolve_class_weight(estimator.class_weight, classes, weight_sums)
        data: Any = partitions.map_partitions(_apply_global_encoding, row_offsets, classes)
        yield TrainingSet(data, classes, [], class_weight)


def _validate_array(estimator: Any, X: Any, reset: bool) -> da.Array:
    """Check the columns of X, and return it as an array whose blocks hold whole rows."""
    if X.ndim != 2:
        raise InputError(f"Expected 2D array, got {X.ndim}D array instead.")
    if isinstance(X, da.Array):
        check_columns(estimator, np.empty((1, X.shape[1])), reset)
        return X.rechunk({1: -1})
    from dask.dataframe.utils import make_meta, meta_nonempty

    for name, dtype in X.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(f"Column {name!r} of a Dask DataFrame is not numeric: use ogive.fit.")
    check_columns(estimator, meta_nonempty(make_meta(X)), reset)
    return X.astype(np.float64).to_dask_array()


def _align_chunks(X: da.Array, **vectors: Any) -> tuple[da.Array, list[da.Array | None]]:
    """Rechunk the per-row arrays to the row blocks of X."""
    arrays: dict[str, Any] = {name: _convert_to_dask(v) for name, v in vectors.items() if v is not None}
    if not all(_has_unknown_length(a) and a.numblocks[0] == X.numblocks[0] for a in (X, *arrays.values())):
        X = _compute_chunk_sizes(X)
        for name, array in arrays.items():
            array = _compute_chunk_sizes(array) if array.ndim else da.broadcast_to(array, len(X))
            targets.check_length(array, len(X), name)
            arrays[name] = array.rechunk((X.chunks[0], *array.shape[1:]))
    return X, [arrays.get(name) for name in vectors]


def _convert_to_dask(values: Any) -> da.Array:
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array()
    return values if isinstance(values, da.Array) else da.from_array(np.asarray(values), -1, name=False)


def _has_unknown_length(array: da.Array) -> bool:
    return array.ndim > 0 and np.isnan(array.shape[0])  # as for an array from a DataFrame or a filter


def _compute_chunk_sizes(array: da.Array) -> Any:
    return array.copy().compute_chunk_sizes() if _has_unknown_length(array) else array


def _build_partition(index: int, X: Any, y: Any, sample_weight: Any, offset: Any) -> Partition:
    """Encode one block locally: `row_offset` is its index, and y indexes its own tag "classes"."""
    labels = targets.validate_labels(y, X.shape[0])
    if not len(labels):
        return Partition(as_design_matrix(X), np.empty(0), row_offset=index, tags={"classes": labels})
    classes, codes = encode_labels(labels)
    weights = targets.validate_sample_weight(sample_weight, len(labels))
    offset = None if offset is None else targets.validate_floats(offset, "offset")
    X = as_design_matrix(extract_numeric_columns(X, []))
    return Partition(X, codes, weights, offset, row_offset=index, tags={"classes": classes})


def _summarize_partition(partition: Partition) -> list[tuple[int, np.ndarray, np.ndarray]]:
    weight_sums = np.bincount(partition.y.astype(np.intp), partition.weights)
    return [(len(partition.y), partition.tags["classes"], weight_sums)]


def _apply_global_encoding(partition: Partition, row_offsets: list[int], classes: np.ndarray) -> Partition:
    y, local_classes, family = partition.y, partition.tags["classes"], get_family(len(classes))
    if 0 < len(local_classes) < len(classes):
        y = np.searchsorted(classes, local_classes)[y.astype(np.intp)]
    offset = targets.validate_offset(partition.offset, len(y), family)
    row_offset = row_offsets[partition.row_offset]
    return replace(partition, y=y, offset=offset, family=family, row_offset=row_offset, tags={})


def predict_lazily(estimator: Any, method_name: str, X: Any, offset: Any) -> da.Array:
    """Return the Dask array that applies a prediction method to each block of rows."""
    estimator._get_dense_coef()  # Raises if the estimator is not fitted.
    X, (offset,) = _align_chunks(_validate_array(estimator, X, reset=False), offset=offset)
    # A later fit must not change these predictions, and blocks have no column names.
    fitted = copy(estimator)
    vars(fitted).pop("feature_names_in_", None)
    method = getattr(fitted, method_name)
    meta = method(np.zeros((1, X.shape[1])))[:0]
    return da.blockwise(
        partial(_predict_block, method, meta),
        *("ik"[: meta.ndim], X, "ij", offset, None if offset is None else "im"[: offset.ndim]),
        new_axes=dict(zip("k", meta.shape[1:])),
        concatenate=True,
        align_arrays=False,
        meta=meta,
    )


def _predict_block(method: Any, meta: np.ndarray, X: Any, offset: Any) -> np.ndarray:
    return method(X, offset) if X.shape[0] else meta

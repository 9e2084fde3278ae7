"""The model without columns, against which deviance and pseudo R-squared are measured."""

from dataclasses import replace

import numpy as np

from ogive.data.dataset import Dataset, Partition, compute_statistics
from ogive.families import Ordinal
from ogive.optimize.loss import compute_loss_gradient
from ogive.optimize.ordinal import solve_ordinal
from ogive.optimize.solve import solve


def _has_offset(partition: Partition) -> bool:
    return partition.offset is not None


def _drop_columns(partition: Partition) -> Partition:
    return replace(partition, X=partition.X.select_columns([]))


def compute_null_log_likelihood(dataset: Dataset, intercept: bool = True) -> float:
    """Return the maximum log-likelihood of the model with only the offset and, if `intercept`, intercepts."""
    statistics = compute_statistics(dataset)
    if not dataset.map_reduce(_has_offset):
        return -statistics.family.compute_null_loss(statistics.class_weight_sums, intercept)
    null_data = dataset.map_partitions(_drop_columns)
    if isinstance(statistics.family, Ordinal):
        return -float(solve_ordinal(null_data).loss)
    if intercept:
        return -float(solve(null_data, precise=True).loss)
    return -float(compute_loss_gradient(null_data, np.zeros(statistics.family.get_coefficient_shape(0)))[0])

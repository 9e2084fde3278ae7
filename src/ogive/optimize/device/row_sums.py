"""The device's implementations of the functions through which the loss and the duality gap read rows."""

import math
from dataclasses import replace

import numpy as np

from ogive.backends.array_api import copy_to_host
from ogive.data import DevicePartition
from ogive.linalg import Array
from ogive.optimize.convergence import duality_gap
from ogive.optimize.loss import evaluate_partition


def choose_stride(row_fraction: float) -> int:
    """Return a stride that samples at least `row_fraction` of the rows.

    It has no factor of 2, 3 or 5, so it seldom coincides with a period in the rows.
    """
    stride = max(1, int(1 / row_fraction))
    while math.gcd(stride, 30) > 1:
        stride -= 1
    return stride


@evaluate_partition.register
def _evaluate_partition(partition: DevicePartition, coef: Array) -> tuple[float, Array]:
    with partition.X.activate_device():
        loss, gradient = partition.loss.compute_loss_gradient(partition.X.device.upload(coef))
        return loss, copy_to_host(gradient)


@duality_gap.sample_partition.register
def _sample_partition(partition: DevicePartition, coef: Array, row_fraction: float) -> DevicePartition:
    return DevicePartition.from_loss(partition.loss.sample_rows(choose_stride(row_fraction)))


@duality_gap.exclude_unlikely_classes.register
def _exclude_unlikely_classes(partition: DevicePartition, coef: Array, threshold: float) -> DevicePartition:
    return DevicePartition.from_loss(replace(partition.loss, min_probability=float(threshold)))


@duality_gap.compute_block_hessian.register
def _compute_block_hessian(partition: DevicePartition, coef: Array, center: Array, entries: Array) -> Array:
    if not len(entries):
        return np.empty((0, 0))
    upload = partition.X.device.upload
    return copy_to_host(partition.loss.compute_hessian(upload(coef), upload(center), entries))


@duality_gap.multiply_partition_hessian.register
def _multiply_hessian(
    partition: DevicePartition, coef: Array, step: Array, needs_product: bool
) -> tuple[Array, list[float]]:
    upload = partition.X.device.upload
    product, max_decrease = partition.loss.multiply_hessian(upload(coef), upload(step))
    return copy_to_host(product), [max_decrease]

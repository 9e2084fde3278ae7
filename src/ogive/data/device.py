"""Training rows whose design matrix is on a GPU."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from ogive.backends import as_design_matrix
from ogive.backends.array_api import (
    Device,
    DeviceLoss,
    DeviceMatrix,
    copy_to_host,
    get_row_loss,
    is_foreign_array,
    upload_matrix,
)
from ogive.data.dataset import Partition
from ogive.linalg import Array


class DevicePartition(Partition):
    """A partition that the optimiser reads through `loss`, so that no row's value reaches the host.

    `y`, `weights` and `offset` may be float64 arrays on the device. Code that reads them with NumPy, such as
    a splitter, needs `copy_vectors_to_host` first.
    """

    X: DeviceMatrix

    def __post_init__(self) -> None:
        get_row_loss(self.family, self.X.xp)  # Raises for a family without a device path.
        if not any(map(is_foreign_array, self._get_vectors().values())):
            super().__post_init__()

    @classmethod
    def upload(cls, partition: Partition, device: Device) -> DevicePartition:
        """Copy the design matrix of `partition` to `device`."""
        get_row_loss(partition.family, device.xp)
        fields = {name: value for name, value in vars(partition).items() if name != "cache"}
        fields["X"] = upload_matrix(partition.X, device)
        return cls(**fields)

    @classmethod
    def from_loss(cls, loss: DeviceLoss) -> DevicePartition:
        """Return the partition whose `loss` is the given one."""
        weights = None if loss.weights is None else loss.weights[:, 0]
        partition = cls(loss.X, loss.y[:, 0], weights, loss.offset, loss.family)
        partition.loss = loss
        return partition

    @cached_property
    def loss(self) -> DeviceLoss:
        """These rows, with every vector on the device."""

        def upload_columns(values: Any) -> Any:
            array = self.X.device.upload(values, self.X.xp.float64)
            return array if array.ndim == 2 else array[:, None]

        with self.X.activate_device():
            weights, offset = (None if v is None else upload_columns(v) for v in (self.weights, self.offset))
            return DeviceLoss(self.X, upload_columns(self.y), weights, offset, self.family)

    def sum_class_weights(self) -> Array:
        with self.X.activate_device():
            return self.loss.sum_class_weights()

    def copy_to_host(self) -> Partition:
        """Return the same rows for the CPU backend."""
        rows = self.copy_vectors_to_host()
        return Partition(
            as_design_matrix(self.X.to_blocks()[0]), rows.y, rows.weights, rows.offset, self.family
        )

    def copy_vectors_to_host(self) -> DevicePartition:
        """Return the same rows with `y`, `weights` and `offset` as NumPy arrays."""
        return replace(self, **{name: copy_to_host(values) for name, values in self._get_vectors().items()})

"""The array API backend: dense data on a GPU, in the arrays of PyTorch or CuPy."""

from ogive.backends.array_api.devices import (
    Device,
    DeviceArray,
    copy_to_host,
    get_device,
    get_namespace,
    is_foreign_array,
    is_in_host_memory,
    resolve_device,
)
from ogive.backends.array_api.loss import ClassMoments, DeviceLoss
from ogive.backends.array_api.matrix import DeviceMatrix, upload_matrix
from ogive.backends.array_api.row_losses import get_row_loss

__all__ = [
    "ClassMoments",
    "Device",
    "DeviceArray",
    "DeviceLoss",
    "DeviceMatrix",
    "copy_to_host",
    "get_device",
    "get_namespace",
    "get_row_loss",
    "is_foreign_array",
    "is_in_host_memory",
    "resolve_device",
    "upload_matrix",
]

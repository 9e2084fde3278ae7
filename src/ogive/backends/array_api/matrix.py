"""The array API implementation of `DesignMatrix`, whose docstrings specify most of its methods."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np

from ogive.backends.array_api.devices import Device, DeviceArray, copy_to_host, get_device
from ogive.errors import InputError
from ogive.families import Family
from ogive.linalg import Array, DesignMatrix, LossGradient

WORKSPACE_FRACTION = 1 / 4
"""The device memory that a fit may allocate, relative to X. Half is for blocks of rows."""
MIN_WORKSPACE_BYTES = 128 << 20
_UPLOAD_BLOCK_ELEMENTS = 1 << 24


def _get_workspace_bytes(data_bytes: int) -> int:
    return max(MIN_WORKSPACE_BYTES, int(WORKSPACE_FRACTION * data_bytes))


class DeviceMatrix:
    """Dense columns on a device, of any real dtype. They are cast one block of rows at a time.

    The methods of `DesignMatrix` take and return NumPy arrays. The optimiser's passes are in `DeviceLoss`,
    which also keeps each row's values on the device.
    """

    sparse_entry_count = 0

    def __init__(self, values: DeviceArray, workspace_bytes: int | None = None) -> None:
        self.values, self.device = values, get_device(values)
        self.xp = xp = self.device.xp
        self.shape: tuple[int, int] = (int(values.shape[0]), int(values.shape[1]))
        self.dense_column_count = self.shape[1]
        self.pass_cost = self.shape[0] * (self.shape[1] + 1)
        get_info = xp.finfo if xp.isdtype(values.dtype, "real floating") else xp.iinfo
        item_bytes = 1 if values.dtype == xp.bool else get_info(values.dtype).bits // 8
        self.data_bytes = item_bytes * self.shape[0] * self.shape[1]
        self.workspace_bytes = workspace_bytes or _get_workspace_bytes(self.data_bytes)
        self.required_bytes = self.data_bytes + self.workspace_bytes

    def activate_device(self) -> AbstractContextManager:
        """See `Device.activate`."""
        return self.device.activate(self.required_bytes)

    def iter_blocks(self, row_bytes: int, dtype: Any = None) -> Iterator[tuple[slice, DeviceArray]]:
        """Yield ranges of rows and their values in `dtype` (None: float64).

        The caller may allocate `row_bytes` for each row of a block.
        """
        (row_count, column_count), dtype = self.shape, dtype or self.xp.float64
        if dtype != self.values.dtype:  # The caller still holds one block while the next is cast.
            row_bytes += 2 * column_count * self.xp.finfo(dtype).bits // 8
        block_size = max(1, self.workspace_bytes // 2 // (row_bytes + 1))
        for start in range(0, row_count, block_size):
            rows = slice(start, min(start + block_size, row_count))
            yield rows, self.xp.astype(self.values[rows, :], dtype, copy=False)

    def append_ones(self, block: DeviceArray) -> DeviceArray:
        """Return a block of rows followed by the intercept's column."""
        ones = self.xp.ones((block.shape[0], 1), dtype=block.dtype, device=self.device.handle)
        return self.xp.concat([block, ones], axis=1)

    def _upload(self, values: Array) -> DeviceArray:
        return self.device.upload(values, self.xp.float64)

    def _iter_centered_blocks(self, center: Array | None) -> Iterator[tuple[slice, DeviceArray]]:
        shift = 0.0 if center is None else self._upload(center[: self.shape[1]])
        for rows, block in self.iter_blocks(32 * self.shape[1] + 32):
            yield rows, self.append_ones(block - shift)

    # Products

    def matvec(self, coef: Array, offset: Array | None = None) -> Array:
        if len(coef) != self.shape[1] + 1:
            raise InputError(f"X has {self.shape[1]} columns, but there are {len(coef) - 1} coefficients.")
        slopes, predictor = self._upload(coef[:-1]), np.empty((self.shape[0], coef.shape[1]))
        for rows, block in self.iter_blocks(8 * coef.shape[1]):
            predictor[rows] = copy_to_host(block @ slopes) + coef[-1]
        return predictor if offset is None else predictor + offset.reshape(len(offset), -1)

    def rmatvec(self, residuals: Array) -> Array:
        product = self.device.create_zeros(self.shape[1], residuals.shape[1])
        for rows, block in self.iter_blocks(8 * residuals.shape[1]):
            product += block.T @ self._upload(residuals[rows])
        return np.vstack([copy_to_host(product), residuals.sum(axis=0)])

    def compute_loss_gradient(
        self, family: Family, coef: Array, y: Array, weights: Array | None, offset: Array | None
    ) -> LossGradient:
        predictor, weights = self.matvec(coef, offset), np.ones(len(y)) if weights is None else weights
        return LossGradient(
            float(weights @ family.compute_loss(predictor, y)),
            self.rmatvec(weights[:, None] * family.compute_gradient(predictor, y)),
            family.compute_curvature_factors(predictor, y),
        )

    # Second-order sums

    def compute_moments(self, weights: Array, count_entries: bool = False) -> tuple[Array, Array]:
        sums, squares = (self.device.create_zeros(self.shape[1], *weights.shape[1:]) for _ in range(2))
        for rows, block in self.iter_blocks(8 * (self.shape[1] + weights[:1].size)):
            block_weights = self._upload(weights[rows])
            sums += block.T @ block_weights
            squares += (block * block).T @ block_weights
        return copy_to_host(sums), copy_to_host(squares)

    def compute_gram(self, weights: Array, center: Array | None = None) -> Array:
        gram = self.device.create_zeros(self.shape[1] + 1, self.shape[1] + 1)
        for rows, block in self._iter_centered_blocks(center):
            gram += block.T @ (block * self._upload(weights[rows, None]))
        return copy_to_host((gram + gram.T) / 2)

    def compute_sample_gram(
        self, row_indices: Array, root_weights: Array, center: Array, dtype: Any = np.float64
    ) -> Array:
        return self.compute_gram(np.bincount(row_indices, root_weights**2, self.shape[0]), center)

    def compute_block_gram(
        self, row_indices: Array, root_weights: Array, center: Array, retained: Array | None = None
    ) -> tuple[Array, Array, Array]:
        gram = self.compute_sample_gram(row_indices, root_weights, center)
        return gram, np.empty((0, len(gram))), np.empty(0)

    def compute_row_gram(self, row_indices: Array, scale: Array, intercept: bool) -> tuple[Array, Array]:
        values = self._upload(self.select_rows(row_indices).values)
        center = self.xp.mean(values, axis=0) * float(intercept)
        values = (values - center) * self._upload(scale)
        return copy_to_host(values @ values.T), copy_to_host(center)

    def compute_quadratic_forms(self, form: Array, center: Array | None = None) -> Array:
        matrix, result = self._upload(form), np.empty(self.shape[0])
        for rows, block in self._iter_centered_blocks(center):
            result[rows] = copy_to_host(self.xp.sum((block @ matrix) * block, axis=1))
        return result

    def compute_squared_row_norms(self, center: Array, scale: Array) -> Array:
        squared_scale, result = self._upload(np.append(scale**2, 0)), np.empty(self.shape[0])
        for rows, block in self._iter_centered_blocks(center):
            result[rows] = copy_to_host((block * block) @ squared_scale)
        return result

    # Selection and export

    def select_rows(self, selection: Any) -> Self:
        if isinstance(selection, slice):
            return type(self)(self.values[slice(*selection.indices(self.shape[0])), :], self.workspace_bytes)
        return self._take(np.arange(self.shape[0])[selection], axis=0)

    def select_columns(self, column_indices: Any) -> Self:
        return self._take(np.asarray(column_indices, np.int64), axis=1)

    def _take(self, indices: Array, axis: int) -> Self:
        values = self.xp.take(self.values, self.device.upload(indices), axis=axis)
        return type(self)(values, self.workspace_bytes)

    def append_rows(self, others: Sequence[Self]) -> Self:
        return type(self)(self.xp.concat([matrix.values for matrix in (self, *others)]))

    def gather_dense_rows(
        self, row_indices: Array, factors: Array, center: Array, dtype: Any = np.float64
    ) -> Array:
        rows = np.column_stack([self.select_rows(row_indices).to_dense() - center, np.ones(len(factors))])
        return (factors[:, None] * rows).astype(dtype)

    def to_dense(self) -> Array:
        dense = np.empty(self.shape)
        for rows, block in self.iter_blocks(0):
            dense[rows] = copy_to_host(block)
        return dense

    def to_blocks(self) -> tuple[Array | None, Any]:
        is_numpy_float = self.values.dtype in (self.xp.float32, self.xp.float64)
        return copy_to_host(self.values) if is_numpy_float else self.to_dense(), None


def upload_matrix(X: DesignMatrix, device: Device) -> DeviceMatrix:
    """Copy a matrix from the host. Its sparse columns, such as a category's indicators, become dense."""
    (row_count, column_count), (dense, sparse) = X.shape, X.to_blocks()
    dtype = np.result_type(*(block.dtype for block in (dense, sparse) if block is not None))
    data_bytes = dtype.itemsize * row_count * column_count
    block_size = 1 + _UPLOAD_BLOCK_ELEMENTS // (column_count + 1)
    with device.activate(data_bytes + _get_workspace_bytes(data_bytes)):
        values = device.xp.empty(X.shape, dtype=getattr(device.xp, dtype.name), device=device.handle)
        for start in range(0, row_count, block_size):
            rows = slice(start, min(start + block_size, row_count))
            block = X.select_rows(rows).to_dense() if dense is None or sparse is not None else dense[rows]
            values[rows, :] = device.upload(block, values.dtype)
    return DeviceMatrix(values)

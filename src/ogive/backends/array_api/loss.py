"""The weighted loss of rows on a device, and its derivatives, summed over blocks of rows."""

import importlib
import importlib.util
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ogive.backends.array_api.devices import DeviceArray, copy_to_host
from ogive.backends.array_api.matrix import DeviceMatrix
from ogive.backends.array_api.row_losses import LogitLoss, SoftmaxLoss, get_row_loss
from ogive.families import Family
from ogive.linalg import Array

# The temporary arrays that a block holds at once: of shape (rows, predictors), and of shape (rows, 1).
_PREDICTOR_ARRAY_COUNT, _ROW_ARRAY_COUNT = 8, 8


class ClassMoments(NamedTuple):
    """Sums over the rows of Z = X - center, weighted by each class's curvature."""

    totals: DeviceArray
    sums: DeviceArray
    """Of Z, with shape (columns, predictors)."""
    second_moments: DeviceArray
    """Z.T @ Z under the curvature of all classes together, or else the sums of Z**2 for each class."""


@cache
def _import_triton_kernels() -> Any:
    """Return None without Triton, or without the C compiler that it builds its launchers with."""
    has_compiler = any(shutil.which(name) for name in (os.environ.get("CC", "gcc"), "clang"))
    if not (has_compiler and importlib.util.find_spec("triton")):
        return None
    return importlib.import_module("ogive.backends.array_api.triton_kernels")


@dataclass(frozen=True, eq=False)
class DeviceLoss:
    """Rows and their family. `y`, `weights` and `offset` are two-dimensional float64 arrays beside X.

    Coefficients and results are float64 arrays on the device. No result has a value for each row.
    """

    X: DeviceMatrix
    y: DeviceArray
    weights: DeviceArray | None
    offset: DeviceArray | None
    family: Family
    is_reduced: bool = False
    """Whether to compute in float32, and on tensor cores where there are any."""
    min_probability: float = 0.0
    """Unobserved classes with a lower probability are excluded from a row."""

    @cached_property
    def _row_loss(self) -> LogitLoss | SoftmaxLoss:
        return get_row_loss(self.family, self.X.xp)

    @property
    def _dtype(self) -> Any:
        return self.X.xp.float32 if self.is_reduced else self.X.xp.float64

    @cached_property
    def _kernels(self) -> Any:
        """The fused kernels, if they apply to these rows."""
        is_supported = self.X.device.is_torch_cuda and not self.min_probability and 0 not in self.X.shape
        kernels = _import_triton_kernels() if is_supported else None
        width = self.X.shape[1] if self.family.predictor_count == 1 else self.family.predictor_count
        return kernels if kernels and width <= kernels.MAX_WIDTH else None

    def sample_rows(self, stride: int) -> DeviceLoss:
        """Return a view of every `stride`-th row."""
        y, weights, offset = (
            None if values is None else values[::stride, :] for values in (self.y, self.weights, self.offset)
        )
        X = self.X.select_rows(slice(None, None, stride))
        return replace(self, X=X, y=y, weights=weights, offset=offset)

    def sum_class_weights(self) -> Array:
        """Return the total weight of each class, on the host."""
        xp, y, weights = self.X.xp, self.y, self.weights
        if self.family.predictor_count > 1:  # The standard has no weighted count.
            host_weights = None if weights is None else copy_to_host(weights[:, 0])
            return self.family.sum_class_weights(copy_to_host(y[:, 0]), host_weights)
        if weights is None:
            event_count = float(xp.sum(y))
            return np.array([y.shape[0] - event_count, event_count])
        return np.array([float(xp.sum(weights * (1 - y))), float(xp.sum(weights * y))])

    def compute_loss_gradient(self, coef: DeviceArray) -> tuple[float, DeviceArray]:
        """Return the weighted loss and its gradient. NaN or infinity in X propagates to the gradient."""
        if self._kernels and coef.shape[1] == 1:
            return self._kernels.run_logit_pass(self.X.values, self.y, self.weights, self.offset, coef)
        xp, loss, gradient = self.X.xp, self.X.device.create_zeros(), self.X.xp.zeros_like(coef)
        with self.X.device.allow_tensor_float32():
            for block, losses, residuals in self._iter_residuals(coef):
                loss += xp.sum(losses, dtype=xp.float64)
                self._accumulate_product(gradient, block, residuals)
        return float(loss), gradient

    def multiply_hessian(self, coef: DeviceArray, step: DeviceArray) -> tuple[DeviceArray, float]:
        """Return the Hessian at `coef` times `step`, and the largest relative decrease of a curvature."""
        if self._kernels and coef.shape[1] == 1:
            arrays = self.X.values, self.y, self.weights, self.offset
            return self._kernels.run_logit_pass(*arrays, coef, step)[::-1]
        xp, product, max_decrease = self.X.xp, self.X.xp.zeros_like(coef), self.X.device.create_zeros()
        for rows, block, predictor in self._iter_predictors(coef):
            step = xp.astype(step, block.dtype, copy=False)
            change, decrease = self._row_loss.multiply_hessian(predictor, block @ step[:-1, :] + step[-1, :])
            if self.weights is not None:
                decrease = xp.where(self.weights[rows, :] > 0, decrease, 0.0)
            max_decrease = xp.maximum(max_decrease, xp.max(decrease))
            self._accumulate_product(product, block, self._apply_weights(change, rows))
        return product, float(max_decrease)

    def compute_hessian(self, coef: DeviceArray, center: DeviceArray, entries: Array) -> DeviceArray:
        """Return the Hessian for X - center over the flat, increasing `entries` of `coef`."""
        xp, device, (size, predictor_count) = self.X.xp, self.X.device, coef.shape
        if predictor_count == 1 and entries.tolist() == [size - 1]:
            unit_step = device.create_zeros(size, 1)
            unit_step[-1, :] = 1.0
            return self.multiply_hessian(coef, unit_step)[0][-1:, :]
        columns, classes = (device.upload(part) for part in np.divmod(entries, predictor_count))
        hessian, center = device.create_zeros(len(entries), len(entries)), xp.astype(center, self._dtype)
        is_same_class = classes[:, None] == classes[None, :]
        with device.allow_tensor_float32():
            for rows, block, predictor in self._iter_predictors(coef, 2 * size + 4 * len(entries)):
                values = self.X.append_ones(block - center)
                if predictor_count > 1 or len(entries) < size:
                    values = xp.take(values, columns, axis=1)
                curvature = self._apply_weights(self._row_loss.compute_curvature(predictor), rows)
                if predictor_count == 1:
                    values *= xp.sqrt(curvature)
                    hessian += values.T @ values
                    continue
                # Subtracting the outer product from diag(p) would cancel the curvature of a certain class.
                within_class = values.T @ (values * xp.take(curvature, classes, axis=1))
                values *= xp.take(self._row_loss.compute_probabilities(predictor), classes, axis=1)
                hessian += xp.where(
                    is_same_class, within_class, -values.T @ self._apply_weights(values, rows)
                )
        return (hessian + hessian.T) / 2

    def compute_class_moments(self, coef: DeviceArray, center: DeviceArray, needs_gram: bool) -> ClassMoments:
        """Return the sums that a block-diagonal or diagonal preconditioner is built from."""
        xp, device, (size, predictor_count) = self.X.xp, self.X.device, coef.shape
        sums, center = xp.zeros_like(coef), xp.astype(center, self._dtype)
        second_moments = device.create_zeros(size - 1, size - 1 if needs_gram else predictor_count)
        with device.allow_tensor_float32():
            for rows, block, predictor in self._iter_predictors(coef, 2 * size):
                values = block - center
                curvature = self._apply_weights(self._row_loss.compute_curvature(predictor), rows)
                self._accumulate_product(sums, values, curvature)
                values *= xp.sqrt(xp.sum(curvature, axis=1, keepdims=True)) if needs_gram else values
                second_moments += values.T @ (values if needs_gram else curvature)
        return ClassMoments(sums[-1, :], sums[:-1, :], second_moments)

    def _iter_predictors(
        self, coef: DeviceArray, extra_width: int = 0
    ) -> Iterator[tuple[slice, DeviceArray, DeviceArray]]:
        """Yield the range, values and predictors of each block, with room for `extra_width` values a row."""
        xp, dtype, coef = self.X.xp, self._dtype, self.X.xp.astype(coef, self._dtype, copy=False)
        width = _PREDICTOR_ARRAY_COUNT * coef.shape[1] + _ROW_ARRAY_COUNT + extra_width
        for rows, block in self.X.iter_blocks(width * xp.finfo(dtype).bits // 8, dtype):
            predictor = block @ coef[:-1, :]
            predictor += coef[-1, :]
            if self.offset is not None:
                predictor += xp.astype(self.offset[rows, :], dtype, copy=False)
            if self.min_probability:
                predictor = self._row_loss.exclude_classes(predictor, self.y[rows, :], self.min_probability)
            yield rows, block, predictor

    def _iter_residuals(self, coef: DeviceArray) -> Iterator[tuple[DeviceArray, DeviceArray, DeviceArray]]:
        """Yield the values of each block, and the weighted loss and derivatives of each of its rows."""
        xp, dtype = self.X.xp, self._dtype
        if not self._kernels:
            for rows, block, predictor in self._iter_predictors(coef):
                y = xp.astype(self.y[rows, :], dtype, copy=False)
                losses, residuals = self._row_loss.compute_loss_gradient(predictor, y)
                yield block, self._apply_weights(losses, rows), self._apply_weights(residuals, rows)
            return
        coef = xp.astype(coef, dtype, copy=False)
        for rows, block in self.X.iter_blocks((2 * coef.shape[1] + 2) * xp.finfo(dtype).bits // 8, dtype):
            products = block @ coef[:-1, :]
            vectors = (
                None if part is None else part[rows, :] for part in (self.y, self.weights, self.offset)
            )
            yield block, self._kernels.convert_to_softmax_residuals(products, coef[-1, :], *vectors), products

    def _apply_weights(self, values: DeviceArray, rows: slice) -> DeviceArray:
        if self.weights is None:
            return values
        return values * self.X.xp.astype(self.weights[rows, :], values.dtype, copy=False)

    def _accumulate_product(self, total: DeviceArray, block: DeviceArray, residuals: DeviceArray) -> None:
        """Add [block, 1].T @ residuals to `total`."""
        total[:-1, :] += block.T @ residuals
        total[-1, :] += self.X.xp.sum(residuals, axis=0)

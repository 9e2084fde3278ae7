"""The CPU implementation of `DesignMatrix`, whose docstrings specify each public method."""

from functools import reduce
from operator import iadd
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from ogive.backends.cpu.kernels import fused_pass, gram
from ogive.backends.cpu.kernels.multinomial.products import PANEL_DEPTH
from ogive.backends.cpu.kernels.simd import LANES
from ogive.backends.cpu.multinomial import blas_pass
from ogive.backends.cpu.multinomial.alignment import allocate_vectors
from ogive.backends.cpu.row_blocks import MAX_COLUMN_GRAM_WIDTH, compute_column_gram, map_row_blocks
from ogive.backends.cpu.storage import BlockStorage, make_readonly_view
from ogive.backends.cpu.thread_pool import map_ranges_parallel, run_ranges_parallel
from ogive.errors import InputError
from ogive.families import Binomial, Family, Multinomial, Probit
from ogive.linalg import Array, LossGradient

_EMPTY_VECTOR, _EMPTY_MATRIX = make_readonly_view(np.empty(0)), make_readonly_view(np.empty((0, 0)))
_LOGIT_FAMILY = Binomial()

# A block of rows must stay in the CPU cache, but a column-major block needs long runs to stream from memory.
_PASS_BLOCK_ELEMENTS, _MAX_PASS_BLOCK_ROWS = 12_000, 512
_MIN_TILED_BLOCK_ROWS = 32  # Amortises the load and store of each tile of the gradient.
# A dense product skips zero coefficients if there are this many columns and so few non-zero coefficients.
_MIN_COLUMNS_TO_SKIP, _MAX_DENSITY_TO_SKIP = 1000, 1 / 16
_GRAM_BLOCK_ELEMENTS, _MIN_BLAS_BLOCK_SIZE, _QUADRATIC_BLOCK_ROWS = 2**16, 512, 1024
# Algebraic centering loses too many digits where it reduces a sum of squares to this fraction.
_MIN_CENTERED_FRACTION = 1e-4


def _transpose_rows(values: Array, predictor_count: int) -> Array:
    """Convert values of shape (rows,), (rows, 1) or (rows, predictors) to the kernels' (predictors, rows)."""
    by_predictor = np.broadcast_to(values.T, (predictor_count, len(values)))
    return make_readonly_view(np.ascontiguousarray(by_predictor, np.float64))


class CpuMatrix(BlockStorage):
    """Products and second-order sums on the thread pool. Partial sums are added in a fixed order."""

    blas_dtype: Any = np.float64
    """The precision of the products in a loss gradient over many classes."""

    def matvec(self, coef: Array, offset: Array | None = None) -> Array:
        if self._suits_blas(coef.shape):
            return blas_pass.compute_matvec(cast(Array, self._dense), coef, offset)
        predictor = np.empty((coef.shape[1], self.shape[0]))
        self._run_pass(fused_pass.MATVEC, coef, predictor, offset)
        return predictor.T

    def rmatvec(self, residuals: Array) -> Array:
        width, predictor_count = self.shape[1], residuals.shape[1]
        if self._suits_blas((width + 1, predictor_count)):
            return blas_pass.compute_rmatvec(cast(Array, self._dense), residuals)
        coef = np.zeros((width + 1, predictor_count))
        return self._run_pass(fused_pass.RMATVEC, coef, np.empty((0, 0)), residuals)[1]

    def compute_loss_gradient(
        self, family: Family, coef: Array, y: Array, weights: Array | None, offset: Array | None
    ) -> LossGradient:
        if isinstance(family, Multinomial) and self._suits_blas(coef.shape):
            return blas_pass.compute_softmax_loss_gradient(
                cast(Array, self._dense), self.blas_dtype, coef, y, weights, offset
            )
        if family == _LOGIT_FAMILY or (isinstance(family, Multinomial) and family.class_count > 1):
            factors = np.empty((coef.shape[1], self.shape[0]))
            return LossGradient(
                *self._run_pass(fused_pass.LOSS_GRADIENT, coef, factors, offset, y, weights), factors
            )
        if family == Binomial(Probit()):
            factors = np.empty((1, self.shape[0]))
            sums = self._run_pass(fused_pass.PROBIT_LOSS_GRADIENT, coef, factors, offset, y, weights)
            return LossGradient(*sums, factors)
        # A family without a kernel reads X twice.
        predictor, weights = self.matvec(coef, offset), np.ones(len(y)) if weights is None else weights
        predictor[weights == 0] = 0
        if not family.is_shift_invariant:
            loss, gradient, curvature = map_row_blocks(family.evaluate_loss, 3, predictor[:, 0], y)
            gradient *= weights
            return LossGradient(
                float(weights @ loss), self.rmatvec(gradient[:, None]), curvature[None].copy()
            )
        return LossGradient(
            float(weights @ family.compute_loss(predictor, y)),
            self.rmatvec(weights[:, None] * family.compute_gradient(predictor, y)),
            family.compute_curvature_factors(predictor, y),
        )

    def _suits_blas(self, coef_shape: tuple[int, ...]) -> bool:
        has_many_predictors = coef_shape[1] >= blas_pass.MIN_BLAS_PREDICTOR_COUNT
        return has_many_predictors and self.csr is None and coef_shape[0] == self.shape[1] + 1

    def _run_pass(
        self,
        operation: int,
        coef: Array,
        row_output: Array,
        offset: Array | None,
        y: Array = _EMPTY_VECTOR,
        weights: Array | None = None,
    ) -> tuple[float, Array]:
        """Run `run_fused_pass` on the thread pool, and return the summed loss and gradient."""
        (row_count, column_count), dense_count = self.shape, self.dense_column_count
        if len(coef) != column_count + 1:
            raise InputError(f"X has {column_count} columns, but there are {len(coef) - 1} coefficients.")
        coef, predictor_count = make_readonly_view(np.ascontiguousarray(coef, np.float64)), coef.shape[1]
        dense_coef, active_columns = coef[:dense_count].T.copy(), np.empty(0, np.intp)
        if (
            operation == fused_pass.LOSS_GRADIENT
            and dense_count > _MIN_COLUMNS_TO_SKIP
            and np.count_nonzero(dense_coef) < _MAX_DENSITY_TO_SKIP * dense_count
        ):
            # Column 0 is always listed, because an empty list means all columns.
            active_columns = np.flatnonzero(np.append(True, dense_coef[:, 1:].any(axis=0)))
        weights = _EMPTY_VECTOR if weights is None else weights
        offset = _EMPTY_MATRIX if offset is None else _transpose_rows(offset, predictor_count)
        block_size = self._choose_block_size(predictor_count)

        def run_range(start: int, stop: int) -> tuple[float, Array]:
            gradient = np.zeros((len(coef) + LANES, predictor_count))
            dense_gradient = np.zeros((predictor_count, dense_count + LANES))
            loss = fused_pass.run_fused_pass(
                *(self.dense_buffer, self.is_column_major, self.csr, operation, coef, y, weights, offset),
                *(row_output, start, stop, active_columns, dense_coef, dense_gradient, gradient),
                np.zeros((predictor_count, block_size + LANES)),
                np.ones(block_size),
                np.empty((3, block_size)) if predictor_count > 1 else None,
                np.empty(predictor_count + LANES) if predictor_count > 1 else None,
                allocate_vectors(PANEL_DEPTH, LANES) if predictor_count > 1 else None,
            )
            gradient[:dense_count] = dense_gradient[:, :dense_count].T
            return loss, gradient[:-LANES]

        parts = map_ranges_parallel(
            run_range, row_count, self.pass_cost * (1 + predictor_count) / 2, coef.size
        )
        return reduce(lambda total, part: (total[0] + part[0], iadd(total[1], part[1])), parts)

    def _choose_block_size(self, predictor_count: int) -> int:
        if self.is_column_major:
            is_wide = predictor_count > 1 and self.dense_column_count > _MAX_PASS_BLOCK_ROWS // 2
            return _MAX_PASS_BLOCK_ROWS // (4 if is_wide else 1)
        row_size = self.dense_column_count + 1 + 4 * self.sparse_entry_count // (self.shape[0] + 1)
        rounded = _PASS_BLOCK_ELEMENTS // row_size // 16 * 16
        return min(_MAX_PASS_BLOCK_ROWS, max(rounded, 4 if predictor_count == 1 else _MIN_TILED_BLOCK_ROWS))

    def compute_moments(self, weights: Array, count_entries: bool = False) -> tuple[Array, Array]:
        (row_count, column_count), dense_count = self.shape, self.dense_column_count
        class_count = weights.shape[1] if weights.ndim == 2 else 1
        if self._dense is not None:
            weights_by_class = _transpose_rows(weights, class_count)
        if self.csr is not None:
            weights_by_row = np.ascontiguousarray(weights.reshape(row_count, class_count), np.float64)
            weights_by_row = make_readonly_view(weights_by_row)

        def sum_range(start: int, stop: int) -> Array:
            sums = np.zeros((column_count, 2, class_count))
            if self._dense is not None:
                dense_sums = np.zeros((2, class_count, dense_count))
                gram.accumulate_dense_moments(
                    self.dense_buffer, self.is_column_major, weights_by_class, start, stop, dense_sums
                )
                sums[:dense_count] = dense_sums.transpose(2, 0, 1)
            if self.csr is not None:
                gram.accumulate_sparse_moments(
                    self.csr, weights_by_row, count_entries, start, stop, sums[dense_count:]
                )
            return sums

        work, result_size = self.pass_cost * class_count, 2 * column_count * class_count
        sums = reduce(iadd, map_ranges_parallel(sum_range, row_count, work, result_size))
        return (sums[:, 0], sums[:, 1]) if weights.ndim == 2 else (sums[:, 0, 0], sums[:, 1, 0])

    def compute_gram(self, weights: Array, center: Array | None = None) -> Array:
        center = np.zeros(self.shape[1]) if center is None else np.array(center, np.float64)
        is_narrow = self.is_column_major and self.csr is None and self.shape[1] <= MAX_COLUMN_GRAM_WIDTH
        if is_narrow and weights.min(initial=0) == 0 and 2 * np.count_nonzero(weights) > len(weights):
            return compute_column_gram(self.dense_buffer, weights, center)
        rows = np.flatnonzero(weights > 0)
        result = self.compute_sample_gram(rows, np.sqrt(weights[rows], dtype=np.float64), center)
        if len(rows) < len(weights) and len(rows := np.flatnonzero(weights < 0)):
            result -= self.compute_sample_gram(rows, np.sqrt(-weights[rows], dtype=np.float64), center)
        return result

    def compute_sample_gram(
        self, row_indices: Array, root_weights: Array, center: Array, dtype: Any = np.float64
    ) -> Array:
        result = self.compute_block_gram(row_indices, root_weights, center, dtype=dtype)[0]
        if self._sparse is None:
            return result
        dense_count, sparse_count = self.dense_column_count, self._sparse.shape[1]
        if dense_count:
            order = np.r_[sparse_count : sparse_count + dense_count, :sparse_count, -1]
            result = result.take(order, 0).take(order, 1)
        shift = np.r_[np.zeros(dense_count), center[dense_count:], 0]
        if not shift.any():
            return result
        raw_squares = result.diagonal().copy()
        result -= np.outer(shift, result[-1])
        result -= np.outer(result[:, -1], shift)
        # A sparse column that is nearly constant, such as a timestamp, is centered in a dense copy instead.
        cancelled = np.flatnonzero(result.diagonal() < _MIN_CENTERED_FRACTION * raw_squares)
        if not len(cancelled):
            return result
        dense_indices = np.r_[:dense_count, cancelled]
        sparse_indices = np.setdiff1d(np.arange(self.shape[1]), dense_indices)
        densified = CpuMatrix(
            self.select_columns(dense_indices).to_dense(), self._sparse[:, sparse_indices - dense_count]
        )
        order = np.r_[dense_indices, sparse_indices]
        inverse = np.r_[np.argsort(order), -1]
        return densified.compute_sample_gram(row_indices, root_weights, center[order])[
            np.ix_(inverse, inverse)
        ]

    def compute_block_gram(
        self,
        row_indices: Array,
        root_weights: Array,
        center: Array,
        retained: Array | None = None,
        dtype: Any = np.float64,
    ) -> tuple[Array, Array, Array]:
        sparse_count, width = self.shape[1] - self.dense_column_count, self.dense_column_count + 1
        selection = slice(None) if retained is None else retained
        retained_count = sparse_count if retained is None else len(retained)
        column_map = np.full(sparse_count, -1, np.int32)
        column_map[selection] = np.arange(retained_count)
        block_size = max(_MIN_BLAS_BLOCK_SIZE, _GRAM_BLOCK_ELEMENTS // width)
        dtype = dtype if self.csr is None else np.float64

        def sum_range(start: int, stop: int) -> list[Array]:
            dense, sparse = np.zeros((width, width), dtype), np.zeros((sparse_count, retained_count + width))
            squares = np.zeros(sparse_count)
            for block_start in range(start, stop, block_size):
                block = slice(block_start, min(block_start + block_size, stop))
                rows, factors = row_indices[block], root_weights[block]
                values = self.gather_dense_rows(rows, factors, center, dtype)
                dense += values.T @ values
                if self.csr is not None:
                    max_row_length = (self.csr[2][rows + 1] - self.csr[2][rows]).max()
                    scratch = np.empty(max_row_length), np.empty(max_row_length, np.uint32)
                    gram.accumulate_sparse_gram(
                        self.csr, rows, factors, column_map, values, sparse, squares, scratch
                    )
            return [dense, sparse, squares]

        row_cost = width * (1 + width / 32) + 2 * (self.sparse_entry_count / max(1, self.shape[0])) ** 2
        result_size = width**2 + sparse_count * (retained_count + width)
        parts = map_ranges_parallel(sum_range, len(row_indices), len(row_indices) * row_cost, result_size)
        dense, sparse, squares = reduce(lambda total, part: list(map(iadd, total, part)), parts)
        if self.csr is None:
            return dense, sparse, squares
        # One copy of so large a matrix can cost as much as several passes, so it is assembled in place.
        result = np.empty((retained_count + width,) * 2)
        one_sided, cross = np.hsplit(sparse[selection], [retained_count])
        np.add(one_sided, one_sided.T, out=result[:-width, :-width])
        result[:-width, -width:], result[-width:, :-width], result[-width:, -width:] = cross, cross.T, dense
        return result, sparse[column_map < 0], squares[column_map < 0]

    def compute_row_gram(self, row_indices: Array, scale: Array, intercept: bool) -> tuple[Array, Array]:
        count, dense_count, center = len(row_indices), self.dense_column_count, np.zeros(self.shape[1])
        rows = slice(None) if np.array_equal(row_indices, np.arange(self.shape[0])) else row_indices
        dense: Any = self._dense

        def sum_range(start: int, stop: int) -> Array:
            products = np.zeros((count, count))
            for block_start in range(start, stop, _MIN_BLAS_BLOCK_SIZE):
                columns = slice(block_start, min(block_start + _MIN_BLAS_BLOCK_SIZE, stop))
                values = dense[rows, columns]
                center[columns] = values.mean(axis=0, dtype=np.float64) * intercept
                values = values - center[columns]
                values *= scale[columns]
                products += values @ values.T
            return products

        result = reduce(iadd, map_ranges_parallel(sum_range, dense_count, dense_count * count**2 / 16))
        if self._sparse is not None:
            scaled = self._sparse[rows] @ sp.diags_array(scale[dense_count:])
            result += (scaled @ scaled.T).toarray()
        return result, center

    def compute_quadratic_forms(self, form: Array, center: Array | None = None) -> Array:
        (row_count, column_count), dense_count = self.shape, self.dense_column_count
        center = np.zeros(dense_count) if center is None else np.array(center, np.float64)
        dense_indices = np.append(np.arange(dense_count), column_count)
        dense_form = form[dense_indices][:, dense_indices]
        cross_form = np.ascontiguousarray(form[dense_count:-1, dense_indices])
        sparse_form = np.ascontiguousarray(form[dense_count:-1, dense_count:-1])
        out = np.empty(row_count)

        def fill_range(start: int, stop: int) -> None:
            for first in range(start, stop, _QUADRATIC_BLOCK_ROWS):
                rows = np.arange(first, min(first + _QUADRATIC_BLOCK_ROWS, stop))
                values = self.gather_dense_rows(rows, np.ones(len(rows)), center)
                out[first : first + len(rows)] = np.einsum("ij,ij->i", values @ dense_form, values)
                if self.csr is not None:
                    gram.accumulate_sparse_quadratic_forms(
                        self.csr, first, values, cross_form, sparse_form, out
                    )

        pass_count = 1 + dense_count / 8 + self.sparse_entry_count / max(1, row_count)
        run_ranges_parallel(fill_range, row_count, self.pass_cost * pass_count)
        return out

    def compute_squared_row_norms(self, center: Array, scale: Array) -> Array:
        out, dense_count = np.zeros(self.shape[0]), self.dense_column_count

        def fill_range(start: int, stop: int) -> None:
            if self._dense is not None:
                gram.accumulate_dense_row_norms(
                    self.dense_buffer, self.is_column_major, center[:dense_count], scale, start, stop, out
                )
            if self.csr is not None:
                gram.accumulate_sparse_row_norms(self.csr, scale[dense_count:], start, stop, out)

        run_ranges_parallel(fill_range, len(out), self.pass_cost)
        return out

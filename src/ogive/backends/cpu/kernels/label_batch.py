"""Kernels for a batch of independent logit models on one X. Each array has a column for each model.

A row of BATCH_SIZE values is two vectors, so each stored entry of X is read once for the whole batch.
"""

from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, helper, kernel
from ogive.backends.cpu.kernels.loss import evaluate_logit_loss
from ogive.backends.cpu.kernels.simd import (
    LANES,
    broadcast,
    load,
    multiply,
    multiply_add,
    prefer_wide_vectors,
    store,
)
from ogive.backends.cpu.kernels.sparse_rows import get_row_bounds

BATCH_SIZE = 2 * LANES


@helper
def _accumulate_matvec(csr: Csr, start: int, coef: Array, out: Array) -> None:
    """out += csr[start : start + len(out)] @ coef."""
    values, columns, _ = csr
    for i in range(len(out)):
        low, high = load(out, i * BATCH_SIZE), load(out, i * BATCH_SIZE + LANES)
        for entry in range(*get_row_bounds(csr, start + i)):
            factor, offset = broadcast(values[entry]), columns[entry] * BATCH_SIZE
            low = multiply_add(factor, load(coef, offset), low)
            high = multiply_add(factor, load(coef, offset + LANES), high)
        store(out, i * BATCH_SIZE, low)
        store(out, i * BATCH_SIZE + LANES, high)


@helper
def _accumulate_rmatvec(csr: Csr, start: int, is_squared: bool, factors: Array, out: Array) -> None:
    """out += csr[start : start + len(factors)].T @ factors, with the entries squared if `is_squared`."""
    values, columns, _ = csr
    for i in range(len(factors)):
        low, high = load(factors, i * BATCH_SIZE), load(factors, i * BATCH_SIZE + LANES)
        for entry in range(*get_row_bounds(csr, start + i)):
            value, offset = 1.0 * values[entry], columns[entry] * BATCH_SIZE
            factor = broadcast(value * value if is_squared else value)
            store(out, offset, multiply_add(factor, low, load(out, offset)))
            store(out, offset + LANES, multiply_add(factor, high, load(out, offset + LANES)))


@helper
def _add_column_sums(values: Array, out: Array) -> None:
    for lane in range(0, BATCH_SIZE, LANES):
        sums = load(out, lane)
        for i in range(len(values)):
            sums = multiply_add(broadcast(1.0), load(values, i * BATCH_SIZE + lane), sums)
        store(out, lane, sums)


@helper
def _compute_losses(z: Array, y: Array, weights: Array, out: Array) -> None:
    prefer_wide_vectors()
    for i in range(uint64(z.size)):
        out.flat[i] = weights.flat[i] * evaluate_logit_loss(z.flat[i], 1.0 * y.flat[i])[0]


@helper
def _compute_residuals(z: Array, y: Array, weights: Array, curvature: Array) -> None:
    prefer_wide_vectors()
    for i in range(uint64(z.size)):
        _, residual, variance = evaluate_logit_loss(z.flat[i], 1.0 * y.flat[i])
        z.flat[i], curvature.flat[i] = weights.flat[i] * residual, weights.flat[i] * variance


@kernel
def run_batch_rows(
    csr: Csr | None,
    start: int,
    stop: int,
    dense_count: int,
    coef: Array,
    Y: Array,
    weights: Array,
    moment_count: int,
    predictors: Array,
    curvatures: Array,
    loss: Array,
    sums: Array,
) -> None:
    """Add the terms of rows `start` to `stop` to `loss`, and to `sums` for the sparse columns and intercept.

    With dense columns, the rows must fit in `predictors`, which holds those columns' product on entry and
    the weighted residuals on return. `moment_count` is as in `run_batch_pass`.
    """
    intercepts = coef[-1]
    for first in range(start, stop, len(predictors)):
        count = min(len(predictors), stop - first)
        z, curvature = predictors[:count], curvatures[:count]
        y, block_weights = Y[first : first + count], weights[first : first + count]
        for offset in range(0, z.size, LANES):
            product = load(z, offset) if dense_count else broadcast(0.0)
            store(z, offset, multiply_add(broadcast(1.0), load(intercepts, offset & LANES), product))
        if csr is not None:
            _accumulate_matvec(csr, first, coef[dense_count:], z)
        if moment_count:
            _compute_losses(z, y, block_weights, curvature)
            _add_column_sums(curvature, loss)
        _compute_residuals(z, y, block_weights, curvature)
        for moment in range(1 + moment_count):
            factors, out = curvature if moment else z, sums[moment]
            _add_column_sums(factors, out[-1])
            if csr is not None:
                _accumulate_rmatvec(csr, first, moment == 2, factors, out[dense_count:])


@kernel
def run_lbfgs_loop(
    left: Array, right: Array, inverses: Array, order: Array, weights: Array, vector: Array
) -> None:
    """Run one of the two loops of L-BFGS on each column of `vector`, for the pairs at the indices `order`.

    For each pair, t = (left' vector) * inverse and vector += (weight - t) * right, and t replaces the weight.
    """
    for pair in order:
        for lane in range(0, BATCH_SIZE, LANES):
            first, total, index = pair * vector.size, broadcast(0.0), pair * BATCH_SIZE + lane
            for offset in range(lane, vector.size, BATCH_SIZE):
                total = multiply_add(load(left, first + offset), load(vector, offset), total)
            total = multiply(total, load(inverses, index))
            factor = multiply_add(broadcast(-1.0), total, load(weights, index))
            store(weights, index, total)
            for offset in range(lane, vector.size, BATCH_SIZE):
                store(vector, offset, multiply_add(factor, load(right, first + offset), load(vector, offset)))

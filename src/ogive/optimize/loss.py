"""The weighted log loss of a dataset, and its exact derivatives."""

from collections.abc import Callable
from functools import reduce, singledispatch
from operator import iadd

import numpy as np

from ogive.backends import compute_pair_grams, estimate_pair_grams_cost, map_ranges_parallel
from ogive.data.dataset import Dataset, Partition, get_weights
from ogive.linalg import Array, DesignMatrix, LossGradient

_HESSIAN_BLOCK_ROWS = 1024
_PRODUCT_BLOCK_ELEMENTS = 2**16
# Nanoseconds for each row of a Hessian by row blocks: for each coefficient, and for each product of two.
_BLOCK_COST_PER_ENTRY, _BLOCK_COST_PER_PRODUCT = 8, 0.035
# A Hessian over some coefficients of a set of columns may be cut from a whole one of at most this order.
_MAX_WHOLE_ORDER = 2500
# Smaller curvature factors are the kernels' substitute for zero.
_MIN_CURVATURE_FACTOR = 1e-250


def _run_pass(partition: Partition, coef: Array) -> LossGradient:
    return partition.X.compute_loss_gradient(
        partition.family, coef, partition.y, partition.weights, partition.offset
    )


@singledispatch
def evaluate_partition(partition: Partition, coef: Array) -> tuple[float, Array]:
    """Return the loss and gradient of one partition, and cache its rows' curvature."""
    partition.cache.pop("curvature_factors", None)  # Frees them before the pass allocates new ones.
    loss, gradient, factors = _run_pass(partition, coef)
    partition.cache["curvature_factors"] = coef.copy() if coef.flags.writeable else coef, factors
    return loss, gradient


def compute_loss_gradient(dataset: Dataset, coef: Array) -> tuple[float, Array]:
    """Return the weighted sum of the rows' losses, and its gradient in the shape of `coef`."""
    return dataset.map_reduce(evaluate_partition, coef)


def get_curvature_factors(partition: Partition, coef: Array) -> Array:
    """Return the family's unweighted curvature factors, from the last pass if that was at `coef`."""
    cached_coef, factors = partition.cache.get("curvature_factors", (None, None))
    if cached_coef is coef or np.array_equal(cached_coef, coef):
        return factors
    return _run_pass(partition, coef).curvature_factors


def compute_row_curvature(partition: Partition, coef: Array) -> Array:
    """Return the diagonal of each row's weighted Hessian, of shape (predictors, rows)."""
    factors, weights = get_curvature_factors(partition, coef), partition.weights

    def compute_block(rows: slice) -> Array:
        block = partition.family.compute_hessian_diagonal(factors[:, rows])
        return block if weights is None else np.where(weights[rows] > 0, block * weights[rows], 0)

    if len(factors) == 1 or factors.size <= _PRODUCT_BLOCK_ELEMENTS:
        return compute_block(slice(None))
    return fill_row_blocks(np.empty_like(factors, factors.dtype if weights is None else float), compute_block)


def fill_row_blocks(output: Array, compute_block: Callable[[slice], Array]) -> Array:
    """Fill and return `output`, of shape (predictors, rows), on threads, in blocks that stay in the cache."""
    block_size = 1 + _PRODUCT_BLOCK_ELEMENTS // len(output)

    def fill_range(start: int, stop: int) -> None:
        for first in range(start, stop, block_size):
            rows = slice(first, min(first + block_size, stop))
            output[:, rows] = compute_block(rows)

    list(map_ranges_parallel(fill_range, output.shape[1], 4 * output.size))
    return output


def multiply_row_hessians(partition: Partition, coef: Array, predictor_change: Array) -> tuple[Array, float]:
    """Multiply each row's weighted Hessian by its `predictor_change`, of shape (rows, predictors).

    Also return the largest relative decrease of any weighted row's curvature factors, to first order.
    """
    factors, weights = get_curvature_factors(partition, coef), partition.weights
    product, block_size = np.empty(factors.shape), 1 + _PRODUCT_BLOCK_ELEMENTS // len(factors)

    def fill_range(start: int, stop: int) -> float:
        max_decreases = [0.0]
        for first in range(start, stop, block_size):  # Blocks bound the memory of temporary arrays.
            rows = slice(first, min(first + block_size, stop))
            change = predictor_change[rows].T
            if weights is not None:
                change = np.where(weights[rows] > 0, change, 0)
            block, decrease = partition.family.multiply_hessian(factors[:, rows], change)
            max_decreases.append(np.max(decrease * (factors[:, rows] > _MIN_CURVATURE_FACTOR)))
            product[:, rows] = block if weights is None else block * weights[rows]
        return np.max(max_decreases)

    max_decreases = list(map_ranges_parallel(fill_range, factors.shape[1], 8 * factors.size))
    return product.T, float(np.max(max_decreases))


def assemble_pair_grams(grams: Array, class_count: int) -> Array:
    """Return the softmax Hessian over `coef.ravel()`, from the result of `compute_pair_grams`."""
    size, classes = grams.shape[1], np.arange(class_count)
    pair_indices = np.zeros((class_count, class_count), np.intp)
    pair_indices[np.tril_indices(class_count, -1)] = np.arange(len(grams))
    pair_indices = pair_indices + pair_indices.T
    hessian = np.empty((size, class_count) * 2)
    for column in range(size):
        blocks = -grams[pair_indices, column]
        blocks[classes, classes] = 0
        blocks[classes, classes] = -blocks.sum(axis=1)
        hessian[column] = blocks.mT
    return hessian.reshape(size * class_count, -1)


def _compute_intercept_hessian(partition: Partition, coef: Array) -> Array:
    """The softmax Hessian over the intercepts, whose pairs of classes are one matrix product."""
    factors, root_weights = get_curvature_factors(partition, coef), np.sqrt(get_weights(partition))
    block_size = max(_HESSIAN_BLOCK_ROWS, _PRODUCT_BLOCK_ELEMENTS // len(factors))

    def sum_range(start: int, stop: int) -> Array:
        products = np.zeros((len(factors), len(factors)))
        for first in range(start, stop, block_size):
            rows = slice(first, min(first + block_size, stop))
            block = factors[:, rows] * root_weights[rows]
            products += block @ block.T
        return products

    products = reduce(
        iadd, map_ranges_parallel(sum_range, len(root_weights), factors.size * (2 + len(factors) / 16))
    )
    np.fill_diagonal(products, 0)
    return np.diag(products.sum(axis=1)) - products


def _compute_hessian_by_row_blocks(
    partition: Partition, coef: Array, X: DesignMatrix, center: Array, entries: Array
) -> Array:
    """Dense products over blocks of rows, with one column for each of `entries`, which index `X`."""
    predictor_count = coef.shape[1]
    positions, entry_classes = np.divmod(entries, predictor_count)
    curvature, factors = compute_row_curvature(partition, coef), get_curvature_factors(partition, coef)
    weights = get_weights(partition)
    weighted_rows = np.flatnonzero(weights)
    entries_by_class = [np.flatnonzero(entry_classes == k) for k in range(predictor_count)]

    def sum_range(start: int, stop: int) -> Array:
        hessian, diagonal_blocks = np.zeros((len(entries), len(entries))), [0.0] * predictor_count
        for block_start in range(start, stop, _HESSIAN_BLOCK_ROWS):
            rows = weighted_rows[block_start : min(block_start + _HESSIAN_BLOCK_ROWS, stop)]
            block = np.vstack([(X.select_rows(rows).to_dense() - center).T, np.ones(len(rows))])[positions]
            for k, indices in enumerate(entries_by_class):
                scaled = block[indices] * np.sqrt(curvature[k, rows])
                diagonal_blocks[k] += scaled @ scaled.T
            if predictor_count > 1:
                block *= (factors[:, rows] * np.sqrt(weights[rows]))[entry_classes]
                hessian -= block @ block.T
        for indices, diagonal_block in zip(entries_by_class, diagonal_blocks):
            hessian[indices[:, None], indices] = diagonal_block
        return hessian

    work = len(weighted_rows) * len(entries) * (4 + len(entries) / 16)
    return reduce(iadd, map_ranges_parallel(sum_range, len(weighted_rows), work))


def _compute_partition_hessian(
    partition: Partition, coef: Array, center: Array, entries: Array | None
) -> Array:
    X, (size, predictor_count) = partition.X, coef.shape
    if entries is None and predictor_count == 1:
        return X.compute_gram(compute_row_curvature(partition, coef)[0], center)
    entry_columns, classes = np.divmod(np.arange(coef.size) if entries is None else entries, predictor_count)
    columns, positions = np.unique(np.append(entry_columns, size - 1), return_inverse=True)
    entries, order = positions[:-1] * predictor_count + classes, len(columns) * predictor_count
    if predictor_count > 1 and len(columns) == 1:
        return _compute_intercept_hessian(partition, coef)[np.ix_(entries, entries)]
    if len(columns) < size:
        X, center = X.select_columns(columns[:-1]), center[columns[:-1]]
    block_cost = len(entries) * (_BLOCK_COST_PER_ENTRY + _BLOCK_COST_PER_PRODUCT * len(entries))
    if (
        predictor_count == 1
        or order > max(_MAX_WHOLE_ORDER, 2 * len(entries))
        or estimate_pair_grams_cost(X, predictor_count) > block_cost
    ):
        return _compute_hessian_by_row_blocks(partition, coef, X, center, entries)
    grams = compute_pair_grams(X, get_curvature_factors(partition, coef), get_weights(partition), center)
    hessian = assemble_pair_grams(grams, predictor_count)
    return hessian if np.array_equal(entries, np.arange(order)) else hessian[np.ix_(entries, entries)]


def compute_hessian(
    dataset: Dataset, coef: Array, center: Array | None = None, entries: Array | None = None
) -> Array:
    """Return the Hessian of the loss over `coef.ravel()`, or over its listed `entries`.

    With `center`, it is the Hessian of the same model parametrised for X - center, which avoids
    cancellation in columns whose mean is large.
    """
    center = np.zeros(len(coef) - 1) if center is None else center
    return dataset.map_reduce(_compute_partition_hessian, coef, center, entries)

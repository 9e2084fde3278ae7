"""One Gram matrix for each pair of classes, in the order of `np.tril_indices`.

A row's softmax Hessian is the sum over the pairs (k, m) of p[k] * p[m] * outer(e[k] - e[m], e[k] - e[m]).
Each term is positive semi-definite, so any sample of the terms is too, and their sum cancels no digits.
"""

import math
from functools import reduce
from itertools import pairwise
from operator import iadd

import numpy as np

from ogive.backends.cpu.kernels.multinomial import class_pairs as kernels
from ogive.backends.cpu.kernels.simd import LANES
from ogive.backends.cpu.matrix import CpuMatrix
from ogive.backends.cpu.multinomial.alignment import allocate_vectors
from ogive.backends.cpu.storage import make_readonly_view
from ogive.backends.cpu.thread_pool import map_parallel, map_ranges_parallel
from ogive.linalg import Array, DesignMatrix

_PROBE_ROW_COUNT = 33
_BLOCK_ROWS = 512
_SAMPLE_CAPACITY, _WORK_PER_PROBABILITY = 1.5, 4
_MAX_JOINT_ELEMENTS = 4_000_000  # Each thread has an accumulator of this size.
# Algebraic centering loses too many digits where it reduces a sum of squares to this fraction.
_MIN_CENTERED_FRACTION = 1e-4
# Nanoseconds for each row: of the joint kernel, and of one separate Gram matrix.
_JOINT_PER_COLUMN, _JOINT_PER_PAIR, _JOINT_PER_VECTOR = 3, 1, 2
_SEPARATE_OVERHEAD, _SEPARATE_PER_ENTRY, _SEPARATE_PER_DENSE_PRODUCT = 25, 2, 0.032


def estimate_pair_grams_cost(X: DesignMatrix, class_count: int) -> float:
    """Return the nanoseconds for each row that `compute_pair_grams` takes."""
    return min(_estimate_costs(X, class_count, _find_modes(X)))


def compute_pair_grams(X: DesignMatrix, probabilities: Array, weights: Array, center: Array) -> Array:
    """Return X.compute_gram(weights * p[k] * p[m], center) for each pair. p has a row for each class."""
    modes = _find_modes(X)
    joint_cost, separate_cost = _estimate_costs(X, len(probabilities), modes)
    if joint_cost < separate_cost:
        assert isinstance(X, CpuMatrix)
        origin = np.zeros(len(center))
        origin[: len(modes)] = np.where(np.isnan(modes), center[: len(modes)], modes)
        grams = _compute_joint_grams(X, probabilities, weights, origin, joint_cost)
        shift, raw_squares = np.append(center - origin, 0), np.einsum("pjj->j", grams)
        if shift.any():
            grams -= shift[:, None] * grams[:, -1:]
            grams -= grams[:, :, -1:] * shift
        if not (np.einsum("pjj->j", grams) < _MIN_CENTERED_FRACTION * raw_squares).any():
            return grams
    pairs = list(zip(*np.tril_indices(len(probabilities), -1)))
    grams = np.empty((len(pairs), len(center) + 1, len(center) + 1))
    for gram, (k, m) in zip(grams, pairs):
        gram[:] = X.compute_gram(weights * probabilities[k] * probabilities[m], center)
    return grams


def sample_pair_grams(
    X: DesignMatrix, probabilities: Array, weights: Array, center: Array, leverage: Array | None, size: float
) -> Array:
    """Estimate `compute_pair_grams` for a dense X from at most about `size` (row, pair) terms.

    Each class has an equal part of the sample, and a row is drawn in proportion to curvature * `leverage`.
    """
    class_count, probabilities = len(probabilities), make_readonly_view(probabilities)

    def sample_range(start: int, stop: int) -> list[Array]:
        range_size = size * (stop - start) / max(len(weights), 1)
        capacity = int(_SAMPLE_CAPACITY * range_size) + class_count
        out = np.empty(capacity, np.intp), np.empty(capacity, np.uint32), np.empty(capacity)
        importance = weights[start:stop] * (1.0 if leverage is None else leverage[start:stop])
        count = kernels.draw_pair_sample(
            probabilities, importance, start, range_size, np.empty(class_count), out
        )
        return [part[:count] for part in out]

    parts = map_ranges_parallel(sample_range, len(weights), _WORK_PER_PROBABILITY * probabilities.size)
    rows, pairs, scales = map(np.concatenate, zip(*parts))
    grams = np.zeros((math.comb(class_count, 2), len(center) + 1, len(center) + 1))
    order = np.argsort(pairs.astype(np.min_scalar_type(len(grams))), kind="stable")  # A radix sort.
    rows, pairs = rows[order], pairs[order]
    root_weights = np.sqrt(scales[order] * weights[rows])
    bounds = np.searchsorted(pairs, np.arange(len(grams) + 1))

    def fill_grams(terms: tuple[int, int]) -> None:
        for first in range(*terms, _BLOCK_ROWS):
            last = min(first + _BLOCK_ROWS, terms[1])
            values = X.gather_dense_rows(rows[first:last], root_weights[first:last], center)
            for pair in range(pairs[first], pairs[last - 1] + 1):
                part = values[max(bounds[pair] - first, 0) : bounds[pair + 1] - first]
                grams[pair] += part.T @ part

    # Each task has whole pairs, and the work of one pair must justify a thread.
    cuts = np.unique(np.append(bounds[pairs[::_BLOCK_ROWS]], len(rows))).tolist()
    pair_work = len(rows) / len(grams) * len(center) * (1 + len(center) / 16)
    list(map_parallel(fill_grams, list(pairwise(cuts)), pair_work))
    return grams


def _find_modes(X: DesignMatrix) -> Array:
    """Return the value that each dense column has in most of a few rows, or NaN if it has none."""
    if not X.shape[0]:
        return np.full(X.dense_column_count, np.nan)
    rows = np.linspace(0, X.shape[0] - 1, _PROBE_ROW_COUNT).astype(np.intp)
    sample = X.gather_dense_rows(rows, np.ones(len(rows)), np.zeros(X.dense_column_count))[:, :-1]
    medians = np.sort(sample, axis=0)[len(rows) // 2]
    return np.where((sample == medians).mean(axis=0) > 0.5, medians, np.nan)


def _estimate_costs(X: DesignMatrix, class_count: int, modes: Array) -> tuple[float, float]:
    """Return the nanoseconds for each row of the joint kernel, and of one Gram matrix for each pair."""
    pair_count, dense, sparse = (
        math.comb(class_count, 2),
        len(modes),
        X.sparse_entry_count / max(X.shape[0], 1),
    )
    separate = _SEPARATE_OVERHEAD + _SEPARATE_PER_ENTRY * (dense + sparse)
    separate += _SEPARATE_PER_DENSE_PRODUCT * dense**2 + sparse * (sparse + dense)
    chunk_count = math.ceil(pair_count / LANES)
    if not isinstance(X, CpuMatrix) or chunk_count * LANES * (X.shape[1] + 1) ** 2 > _MAX_JOINT_ELEMENTS:
        return math.inf, pair_count * separate
    entry_count = 1 + sparse + np.isnan(modes).sum() + 0.1 * np.isfinite(modes).sum()
    joint = _JOINT_PER_COLUMN * dense + _JOINT_PER_PAIR * pair_count
    return joint + _JOINT_PER_VECTOR * chunk_count * entry_count * (
        entry_count + 3
    ) / 2, pair_count * separate


def _compute_joint_grams(
    X: CpuMatrix, probabilities: Array, weights: Array, origin: Array, row_cost: float
) -> Array:
    """Compute all pairs in one sweep. Centered on its mode, even a scaled indicator is mostly zero."""
    size, pair_count = X.shape[1] + 1, math.comb(len(probabilities), 2)
    chunk_count, weighted_rows = math.ceil(pair_count / LANES), np.flatnonzero(weights)
    max_length = X.dense_column_count + 2 + (0 if X.csr is None else int(np.diff(X.csr[2]).max(initial=0)))
    probabilities = make_readonly_view(np.ascontiguousarray(probabilities))

    def sum_range(start: int, stop: int) -> Array:
        out = allocate_vectors(chunk_count * size**2, LANES).reshape(chunk_count, size, size, LANES)
        entries = np.empty(max_length), np.empty(max_length, np.intp)
        scratch = (*entries, np.empty(len(probabilities)), np.zeros(chunk_count * LANES))
        for first in range(start, stop, _BLOCK_ROWS):
            rows = weighted_rows[first : min(first + _BLOCK_ROWS, stop)]
            dense_rows = X.gather_dense_rows(rows, np.sqrt(weights[rows]), origin)
            kernels.accumulate_pair_grams(dense_rows, X.csr, rows, probabilities, out, scratch)
        return out

    work, result_size = len(weighted_rows) * row_cost, chunk_count * LANES * size**2
    one_sided = reduce(iadd, map_ranges_parallel(sum_range, len(weighted_rows), work, result_size))
    one_sided = one_sided.transpose(0, 3, 1, 2).reshape(-1, size, size)[:pair_count]
    return one_sided + one_sided.mT

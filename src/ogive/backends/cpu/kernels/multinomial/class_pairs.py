"""Kernels over the pairs of classes (k, m) with m < k, in the order of `np.tril_indices`."""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, inlined, kernel
from ogive.backends.cpu.kernels.simd import LANES, broadcast, load, multiply, multiply_add, store
from ogive.backends.cpu.kernels.sparse_rows import get_row_bounds

_MIN_PROBABILITY = 1e-140  # Products of smaller ones would be subnormal, which is slow.
_GOLDEN_RATIO = 0.6180339887498949


@kernel
def accumulate_pair_grams(
    dense_rows: Array,
    csr: Csr | None,
    rows: Array,
    probabilities: Array,
    out: Array,
    scratch: tuple[Array, Array, Array, Array],
) -> None:
    """Add p[k] * p[m] * outer(x, x) over `rows` for all pairs at once, skipping the zeros of x.

    `dense_rows` comes from `gather_dense_rows`, so its last column is the root of the weight. `out` has the
    shape (pairs / LANES, columns + 1, columns + 1, LANES). Each product is added on one side of the diagonal
    and each square is halved, so the caller adds the transpose. `scratch` holds a row's values, its indices,
    its probabilities and its padded pair weights.
    """
    values, indices, row_probabilities, pair_weights = scratch
    size, dense_count = out.shape[1], dense_rows.shape[1] - 1
    for i in range(uint64(len(rows))):
        row, count, root_weight = uint64(rows[i]), uint64(1), dense_rows[i, uint64(dense_count)]
        values[0], indices[0] = root_weight, (size - 1) * LANES
        for j in range(uint64(dense_count)):
            values[count], indices[count] = dense_rows[i, j], j * uint64(LANES)
            count += uint64(dense_rows[i, j] != 0)
        if csr is not None:
            for entry in range(*get_row_bounds(csr, row)):
                values[count] = root_weight * csr[0][entry]
                indices[count] = (dense_count + np.int64(csr[1][entry])) * LANES
                count += uint64(1)
        pair = uint64(0)
        for k in range(uint64(len(probabilities))):
            probability = probabilities[k, row] if probabilities[k, row] > _MIN_PROBABILITY else 0.0
            row_probabilities[k] = probability
            for m in range(k):
                pair_weights[pair + m] = probability * row_probabilities[m]
            pair += k
        for chunk in range(len(out)):
            weights = load(pair_weights, chunk * LANES)
            for a in range(count):
                scaled, base = (
                    multiply(weights, broadcast(values[a])),
                    (chunk * size * LANES + indices[a]) * size,
                )
                for b in range(a):
                    offset = base + indices[b]
                    store(out, offset, multiply_add(scaled, broadcast(values[b]), load(out, offset)))
                offset = base + indices[a]
                store(out, offset, multiply_add(scaled, broadcast(0.5 * values[a]), load(out, offset)))


@inlined
def _get_uniform(index: int) -> float:
    """Return an element of a low-discrepancy sequence in [0, 1)."""
    value = index * _GOLDEN_RATIO
    return value - np.floor(value)


@kernel
def draw_pair_sample(
    probabilities: Array,
    importance: Array,
    start: int,
    size: float,
    class_rates: Array,
    out: tuple[Array, Array, Array],
) -> int:
    """Draw about `size` (row, pair) terms into `out` (rows, pairs, weights), and return their count.

    `importance` is for the rows from `start`. Each class k has an equal part of the sample, in which rows are
    drawn in proportion to importance * p[k] * (1 - p[k]), and each draw takes another class m in proportion
    to p[m]. Both draws are systematic. A term's weight is p[k] * p[m] over its probability, times the share
    of k in the two classes' sampling rates. `class_rates` is scratch space.
    """
    rows, pairs, weights = out
    count, draw_count, remaining, class_count = 0, 0, 0.5, len(probabilities)
    for k in range(uint64(class_count)):
        total = 1e-100
        for i in range(uint64(len(importance))):
            probability = probabilities[k, uint64(start) + i]
            total += importance[i] * probability * (1.0 - probability)
        class_rates[k] = size / class_count / total
    for k in range(class_count):
        class_rate = class_rates[k]
        for i in range(uint64(len(importance))):
            probability = probabilities[uint64(k), uint64(start) + i]
            rate = importance[i] * class_rate * probability * (1.0 - probability)
            if rate < 1:
                remaining -= rate
                if remaining >= 0:
                    continue
                remaining += 1.0
            elif not rate >= 1:
                continue
            draw_count += 1
            position, scale = _get_uniform(draw_count), max(rate, 1.0) / (1.0 - probability)
            for m in range(class_count):
                other = probabilities[uint64(m), uint64(start) + i] if m != k else 0.0
                inclusion = min(other * scale, 1.0)
                position -= inclusion
                if position < 0 and count < len(rows):
                    position += 1.0
                    high, low = max(k, m), min(k, m)
                    share = class_rate / (class_rate + class_rates[m])
                    rows[count], pairs[count] = start + np.int64(i), high * (high - 1) // 2 + low
                    weights[count] = share * probability * other / (min(rate, 1.0) * inclusion)
                    count += 1
    return count

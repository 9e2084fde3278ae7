"""Kernels for a quadratic with a sparse matrix, an L1 term and bounds.

The matrix is M = H - coupling @ coupling.T + diag(ridge), and H has one of two forms:

- A Gram matrix in CSR form. The *image* of a vector v is then [H @ v, -coupling.T @ v].
- P @ P.T - N @ N.T, where CSR rows 2j and 2j + 1 are row j of P and of N. Their columns are called terms,
  and those of P come first. The image is then [P.T @ v, -N.T @ v, -coupling.T @ v].

Either way, it takes time in proportion to row j to read (M @ v)[j] from the image, or to change v[j].
The slope of coefficient j is gradient[j], which includes the ridge term, plus that read of the whole step.
"""

from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, inlined, kernel
from ogive.backends.cpu.kernels.sparse_rows import PREFETCH_DISTANCE, add_scaled_row, dot_row
from ogive.backends.cpu.kernels.steps import minimize_coordinate

type Matrix = tuple[Csr, bool, Array, Array, Array]
"""The CSR rows, whether they are factors, `coupling`, `ridge`, and the diagonal of M."""

RELAXATION = 0.8
"""Shorter steps than the exact ones make a better preconditioner for correlated columns."""


@inlined
def _read_product(matrix: Matrix, j: int, image: Array) -> float:
    """Return (M @ v)[j] without the ridge term, from the image of v."""
    rows, is_factored, coupling, _, _ = matrix
    total = 0.0 if is_factored else image[j]
    for row in range(2 * j, 2 * j + 2 * is_factored):
        total += dot_row(rows, row, image, PREFETCH_DISTANCE)
    for k in range(uint64(coupling.shape[1])):
        total += coupling[uint64(j), k] * image[uint64(len(image) - coupling.shape[1]) + k]
    return total


@inlined
def _update_image(matrix: Matrix, j: int, step: float, image: Array) -> None:
    """Update the image of v for adding `step` to v[j]."""
    rows, is_factored, coupling, _, _ = matrix
    for side in range(1 + is_factored):
        add_scaled_row(rows, (1 + is_factored) * j + side, -step if side else step, image, None)
    for k in range(uint64(coupling.shape[1])):
        image[uint64(len(image) - coupling.shape[1]) + k] -= step * coupling[uint64(j), k]


@kernel
def add_image(matrix: Matrix, indices: Array, steps: Array, image: Array) -> None:
    """Add the image of the vector that has `steps` at `indices`."""
    for position in range(len(indices)):
        _update_image(matrix, indices[position], steps[position], image)


@kernel
def run_symmetric_sweep(
    matrix: Matrix,
    gradient: Array,
    coef: Array,
    penalty: tuple[Array, Array, Array],
    visits_all: bool,
    is_free: Array,
    steps: Array,
    image: Array,
) -> float:
    """Run coordinate descent forward and then backward, and return a lower bound on the decrease.

    `penalty` is the L1 weights and the bounds. The moves are added to `steps`. A coefficient that is not free
    (at zero or at a bound) is visited only on the way forward, and only if `visits_all`.
    """
    (l1, lower, upper), ridge, diagonal, count, gain = penalty, matrix[3], matrix[4], len(coef), 0.0
    for position in range(2 * count):
        j = min(position, 2 * count - 1 - position)
        if is_free[j] or (visits_all and position < count):
            slope = gradient[j] + _read_product(matrix, j, image)
            value = minimize_coordinate(coef[j], slope, diagonal[j] / RELAXATION, l1[j], lower[j], upper[j])
            is_free[j] = (value != 0 or l1[j] == 0) and lower[j] < value < upper[j]
            step = value - coef[j]
            if abs(step) > 1e-15 * abs(value):
                gain += (1 / RELAXATION - 0.5) * diagonal[j] * step * step
                coef[j] = value
                steps[j] += step
                gradient[j] += ridge[j] * step
                _update_image(matrix, j, step, image)
    return gain


@kernel
def search_projected_path(
    matrix: Matrix,
    subgradient: Array,
    image: Array,
    direction: Array,
    direction_image: Array,
    order: Array,
    breakpoints: Array,
    slope: float,
    curvature: float,
) -> tuple[int, float, float]:
    """Find the first minimum along `direction`, where each coefficient stops at its breakpoint.

    `order` lists the coefficients of the ascending `breakpoints`. `slope` and `curvature` are at the start.
    A coefficient that stops moves from `direction_image` to `image`. Return their number, the step size of
    the others (at most 1), and the decrease.
    """
    ridge, diagonal, step_size, gain, count = matrix[3], matrix[4], 0.0, 0.0, 0
    while slope < 0 and curvature > 0:
        end = breakpoints[count] if count < len(order) else 1.0
        length = min(-slope / curvature, end - step_size)
        gain -= length * (slope + 0.5 * length * curvature)
        if count == len(order) or length < end - step_size:
            return count, step_size + length, gain
        j, step_size = order[count], end
        product = _read_product(matrix, j, direction_image) + ridge[j] * direction[j]
        own_slope = subgradient[j] + _read_product(matrix, j, image) + step_size * product
        slope += length * curvature - direction[j] * own_slope
        curvature += direction[j] * (direction[j] * diagonal[j] - 2 * product)
        _update_image(matrix, j, step_size * direction[j], image)
        _update_image(matrix, j, -direction[j], direction_image)
        count += 1
    return count, step_size, gain

"""Accelerated coordinate descent on a sparse quadratic, with an L1 term and bounds.

An iteration is a symmetric sweep, then a projected step in the span of that sweep and the previous
iteration's move. The sweeps find which coefficients are zero. Once those settle, the iterations are
conjugate gradients with an SSOR preconditioner.
"""

import math

import numpy as np

from ogive.backends import SparseQuadratic
from ogive.backends.cpu.kernels import coordinate_descent as kernels
from ogive.linalg import Array

MIN_ITERATIONS, MAX_ITERATIONS = 2, 200
FULL_SWEEP_PERIOD = 4
"""After the first period, only one sweep in each visits the coefficients at zero or at a bound."""
MIN_RTOL, MAX_RTOL = 1e-4, 0.3
"""The fraction of the decrease that may remain. Between these limits it is sqrt(decrease / objective)."""
FACTOR_JITTER = 1e-3
"""Factors do not square the condition number, so they need only this fraction of a Gram matrix's jitter."""
MIN_SQUARED_SINE = 1e-10
"""Two directions with a smaller angle between them count as one."""


class CoordinateDescent:
    """Minimises over `coef` in place. The kernels' module defines the matrix and the image of a vector."""

    def __init__(
        self,
        hessian: SparseQuadratic,
        coupling: Array,
        ridge: Array,
        gradient: Array,
        coef: Array,
        penalty: tuple[Array, Array, Array],
    ) -> None:
        """`gradient` is that of the quadratic at `coef`. `penalty` is the L1 weights and the bounds."""
        count, self._gradient, self._coef, self._penalty = len(coef), gradient, coef, penalty
        self._is_factored, jitter = any(hessian.term_counts), hessian.jitter[:count]
        self._ridge = ridge + jitter * (FACTOR_JITTER if self._is_factored else 1)
        diagonal = np.maximum(hessian.diagonal[:count] - np.vecdot(coupling, coupling), 0) + ridge + jitter
        self._matrix = hessian.rows, self._is_factored, np.ascontiguousarray(coupling), self._ridge, diagonal
        self._positive_count = hessian.term_counts[0] or len(hessian.diagonal)
        self._is_free = np.ones(count, bool)
        self._directions = np.zeros((2, count))
        """The last sweep, and the move of the iteration before it."""
        self._images = np.zeros((3, self._positive_count + hessian.term_counts[1] + coupling.shape[1]))
        """Of the directions, and of the whole step so far."""

    def minimize(self, objective: float, min_gain: float) -> int:
        """Stop by Nash and Sofer's rule, or when a sweep gains at most `min_gain`. Return the iterations."""
        sweep, (sweep_image, _, image), decrease = self._directions[0], self._images, 0.0
        for iteration in range(1, MAX_ITERATIONS + 1):
            sweep[:], sweep_image[:] = 0, image
            visits_all = iteration < FULL_SWEEP_PERIOD or iteration % FULL_SWEEP_PERIOD == 0
            problem = self._matrix, self._gradient, self._coef, self._penalty
            gain = kernels.run_symmetric_sweep(*problem, visits_all, self._is_free, sweep, image)
            if iteration >= MIN_ITERATIONS and gain <= min_gain:
                break
            np.subtract(image, sweep_image, out=sweep_image)
            gain += self._take_subspace_step()
            decrease += gain
            rtol = min(max(math.sqrt(decrease / objective), MIN_RTOL), MAX_RTOL)
            if not iteration * gain > rtol * decrease:
                break
        return iteration

    def _take_subspace_step(self) -> float:
        """Move the free coefficients towards the minimum in the span of the directions. Return the gain."""
        coef, directions, images, (l1, lower, upper) = (
            self._coef,
            self._directions,
            self._images,
            self._penalty,
        )
        for direction, image in zip(directions, images):
            if len(fixed := np.flatnonzero((direction != 0) > self._is_free)):
                kernels.add_image(self._matrix, fixed, -direction[fixed], image)
                direction[fixed] = 0
        subgradient = self._gradient + np.copysign(l1, coef)
        weights, curvature = self._solve_subspace(subgradient)
        direction, direction_image = weights @ directions, weights @ images[:2]

        limits = np.where(direction < 0, lower, upper)
        limits[(l1 > 0) & ((coef < 0) != (limits < 0))] = 0  # The L1 term is not differentiable at zero.
        order = np.flatnonzero(np.abs(limits - coef) < np.abs(direction))
        breakpoints = (limits[order] - coef[order]) / direction[order]
        order, path = order[breakpoints.argsort()], (direction, direction_image)
        stopped_count, step_size, gain = kernels.search_projected_path(
            self._matrix, subgradient, images[2], *path, order, np.sort(breakpoints), -curvature, curvature
        )
        stopped = order[:stopped_count]
        direction *= step_size
        direction_image *= step_size
        direction[stopped] = limits[stopped] - coef[stopped]
        coef += direction
        self._gradient += self._ridge * direction
        coef[stopped], direction[stopped], self._is_free[stopped] = limits[stopped], 0, False
        images[2] += direction_image
        np.add(directions[0], direction, out=directions[1])
        np.add(images[0], direction_image, out=images[1])
        return gain

    def _solve_subspace(self, subgradient: Array) -> tuple[Array, float]:
        """Return the weights of the directions at the minimum, and the curvature of that combination."""
        directions, (positive, negative) = self._directions, np.hsplit(self._images, [self._positive_count])
        left = positive[:2] if self._is_factored else directions
        products = np.vecdot(left[:, None], positive[:, : left.shape[1]]) - np.vecdot(
            negative[:2, None], negative
        )
        matrix = products[:, :2] + (directions * self._ridge) @ directions.T
        (first, cross), (_, second) = matrix.tolist()
        slopes = (products[:, 2] + directions @ subgradient).tolist()
        weights = [-slopes[0] / first if first > 0 else 0.0, 0.0]
        if first > 0 and second > 0 and (sine := 1 - cross / first * cross / second) > MIN_SQUARED_SINE:
            weights[1] = -(slopes[1] + cross * weights[0]) / second / sine
            weights[0] -= cross / first * weights[1]
        return np.array(weights), -(weights[0] * slopes[0] + weights[1] * slopes[1])

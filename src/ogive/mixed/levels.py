"""The indicator matrix D of some factors, and its weighted normal equations."""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import combinations, cycle, pairwise

import numpy as np
import scipy.sparse as sp

from ogive.backends import grouped_kernels, map_ranges_parallel
from ogive.inference import ConvergenceError

CG_RTOL = 1e-11
MAX_CG_ITERATIONS = 20_000
JITTER = 1e-14
"""Added to the scaled Schur complement, which is singular because the factors share an intercept."""


class Levels:
    """The levels of each row. A vector of effects has the levels of all factors, one factor after another.

    The factor with the most levels is first, and the rows are sorted by it. Unused levels are removed.
    """

    def __init__(self, codes: Sequence[np.ndarray], is_kept: np.ndarray | None = None) -> None:
        kept = slice(None) if is_kept is None or is_kept.all() else np.flatnonzero(is_kept)
        kept_codes = [column[kept] for column in codes]
        is_used = [np.bincount(column) > 0 for column in kept_codes]
        self.factor_order = sorted(range(len(codes)), key=lambda k: -is_used[k].sum())
        """The caller's index of each factor."""
        self.source_levels = [np.flatnonzero(is_used[k]) for k in self.factor_order]
        """For each factor, the caller's code of each level."""
        bounds = np.cumsum([0, *map(len, self.source_levels)]).tolist()
        self.spans, self.count = [slice(*pair) for pair in pairwise(bounds)], bounds[-1]

        first = kept_codes[self.factor_order[0]].astype(np.int32, copy=False)
        # Transposing a sparse matrix is a counting sort.
        sorter = sp.csc_array(
            (np.ones(len(first), bool), first, np.arange(len(first) + 1, dtype=np.int32))
        ).tocsr()
        order, indptr = sorter.indices, sorter.indptr
        self.row_indices = order if isinstance(kept, slice) else kept.astype(np.int32).take(order)
        self.starts = np.append(indptr[self.source_levels[0]], len(order)).astype(np.intp)
        self.codes = np.empty((len(codes), len(order)), np.uint32)
        self.codes[0] = np.arange(bounds[1], dtype=np.uint32).repeat(np.diff(self.starts))
        for row, k, start in zip(self.codes[1:], self.factor_order[1:], bounds[1:]):
            row[:] = (np.cumsum(is_used[k]) + start - 1).astype(np.uint32).take(kept_codes[k].take(order))

    @cached_property
    def other_codes(self) -> tuple[np.ndarray, ...]:
        """The codes of the factors after the first, numbered from 0."""
        return tuple(self.codes[1:] - np.uint32(self.spans[0].stop))

    def add_effects(
        self, effects: np.ndarray, predictor: np.ndarray, rows: slice = slice(None)
    ) -> np.ndarray:
        """Add D[rows] @ effects to `predictor` in place, and return it."""
        grouped_kernels.add_level_effects(
            tuple(self.codes[:, rows]), np.ascontiguousarray(effects), predictor
        )
        return predictor

    def sum_rows(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return D.T @ (weights * values)."""
        sums = np.zeros(self.count)
        weights = np.broadcast_to(1.0, len(values)) if weights is None else weights
        grouped_kernels.sum_by_level(tuple(self.codes), values, weights, sums)
        return sums

    def sum_columns(self, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return `sum_rows` for each column of `X`, as the rows of a matrix."""
        sums = np.zeros((X.shape[1], self.count))

        def sum_range(start: int, stop: int) -> None:
            for column in range(start, stop):
                grouped_kernels.sum_by_level(tuple(self.codes), X[:, column], weights, sums[column])

        list(map_ranges_parallel(sum_range, X.shape[1], 4 * X.size))
        return sums

    def repeat_by_factor(self, values: np.ndarray) -> np.ndarray:
        """Return each factor's value for each of its levels."""
        return np.repeat(values, [len(levels) for levels in self.source_levels])

    def is_nested_in(self, factor: int, groups: np.ndarray) -> bool:
        """Whether all the rows of each level of `factor` have the same value in `groups`."""
        by_level = np.empty(self.count, groups.dtype)
        by_level[self.codes[factor]] = groups
        return np.array_equal(by_level[self.codes[factor]], groups)

    def label_components(self, first: int, others: Sequence[int]) -> np.ndarray:
        """Return each level's connected component, where a row joins its level of `first` to its `others`."""
        labels = np.arange(self.count)
        for other in others:
            grouped_kernels.join_components(self.codes[first], self.codes[other], labels)
        return labels


class NormalEquations:
    """The matrix D.T @ diag(weights) @ D + diag(precision).

    The first factor's block is diagonal and is eliminated exactly. Conjugate gradients solve the Schur
    complement, which is never formed, so that every factor may have any number of levels.
    """

    def __init__(self, levels: Levels, weights: np.ndarray, precision: np.ndarray | float = 0.0) -> None:
        self.levels, self.weights = levels, weights
        self.precision = np.broadcast_to(precision, levels.count)
        self.diagonal = levels.sum_rows(weights) + precision

    def solve(
        self, right_sides: np.ndarray, scales: np.ndarray | float = 0.0, rtol: float = CG_RTOL
    ) -> np.ndarray:
        """Solve for a vector, or for each row of a matrix.

        Each residual is within `rtol` of its right side, or of its entry in `scales` if that is larger.
        """
        if len(self.levels.spans) == 1:
            return right_sides / self.diagonal
        rows, lane_count = np.atleast_2d(right_sides), grouped_kernels.LANES
        norms = np.maximum(scales, np.sqrt(np.vecdot(rows, rows / self.diagonal)))
        solutions = np.empty(rows.shape)
        for start in range(0, len(rows), lane_count):
            # Each right side is scaled to a norm of 1, and a zero one fills the unused lanes.
            span = slice(start, start + lane_count)
            lanes, factors = np.zeros((self.levels.count, lane_count)), norms[span, None]
            lanes[:, : len(factors)] = (rows[span] / np.where(factors > 0, factors, 1)).T
            solutions[span] = self._run_conjugate_gradients(lanes, rtol).T[: len(factors)] * factors
        return solutions.reshape(right_sides.shape)

    def _run_conjugate_gradients(self, right_sides: np.ndarray, rtol: float) -> np.ndarray:
        """Solve for each column, with Jacobi's preconditioner. One pass over the rows serves them all."""
        split, effects = self.levels.spans[0].stop, np.zeros(right_sides.shape)
        first, solution = effects[:split], effects[split:]
        diagonal, zeros = self.diagonal[split:, None], np.zeros(first.shape)
        residual = right_sides[split:] - self._eliminate(right_sides[:split], first, solution)
        direction, previous_norms = np.zeros(solution.shape), np.ones(solution.shape[1])
        for _ in range(MAX_CG_ITERATIONS):
            preconditioned = residual / diagonal
            norms = np.einsum("ij,ij->j", residual, preconditioned)
            if not (is_active := norms > rtol**2).any():
                self._eliminate(right_sides[:split], first, solution)
                return effects
            direction = (preconditioned + norms / previous_norms * direction) * is_active
            product = self._eliminate(zeros, first, direction)
            product += (self.precision[split:, None] + JITTER * diagonal) * direction
            step_sizes = norms / np.where(is_active, np.einsum("ij,ij->j", direction, product), np.inf)
            solution += step_sizes * direction
            residual -= step_sizes * product
            previous_norms = np.where(is_active, norms, 1)
        raise ConvergenceError(
            f"The group effects did not converge in {MAX_CG_ITERATIONS:,} conjugate-gradient iterations."
        )

    def _eliminate(self, right_sides: np.ndarray, first: np.ndarray, others: np.ndarray) -> np.ndarray:
        """See `eliminate_first_factor`, whose sums this returns."""

        def eliminate_range(start: int, stop: int) -> np.ndarray:
            sums, span = np.zeros(others.shape), slice(start, stop)
            grouped_kernels.eliminate_first_factor(
                self.levels.starts[start : stop + 1],
                self.levels.other_codes,
                self.weights,
                self.diagonal[span],
                right_sides[span],
                first[span],
                others,
                sums,
            )
            return sums

        work = grouped_kernels.LANES * self.levels.codes.size
        return reduce(np.add, map_ranges_parallel(eliminate_range, len(first), work, others.size))


def find_informative_rows(
    y: np.ndarray, codes: Sequence[np.ndarray], is_kept: np.ndarray | None = None
) -> np.ndarray:
    """Return those of `is_kept` (default: all rows) that the effects of no one or two factors fit exactly."""
    is_kept = np.ones(len(y), bool) if is_kept is None else is_kept.copy()
    if len(codes) == 1:
        events, non_events = (np.bincount(codes[0], is_kept & mask) > 0 for mask in (y > 0, y < 1))
        return is_kept & (events & non_events).take(codes[0])
    pairs, unchanged_count = list(combinations(codes, 2)), 0
    for first, second in cycle(pairs):
        if (is_separated := is_kept & _find_separated_rows(y, is_kept, first, second)).any():
            is_kept, unchanged_count = is_kept & ~is_separated, 0
        if (unchanged_count := unchanged_count + 1) == len(pairs):
            break
    return is_kept


def _find_separated_rows(
    y: np.ndarray, is_kept: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """An event is an edge from a row's `first` level to its `second`, and a non-event is the reverse edge.

    The effects are finite exactly within the strongly connected components.
    """
    from scipy.sparse.csgraph import connected_components  # Slow to import, and most fits do not need it.

    second = second + (first.max() + 1)
    events, non_events = np.flatnonzero(is_kept & (y > 0)), np.flatnonzero(is_kept & (y < 1))
    sources = np.concatenate([first.take(events), second.take(non_events)])
    targets = np.concatenate([second.take(events), first.take(non_events)])
    graph = sp.coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(second.max() + 1,) * 2)
    labels = connected_components(graph.tocsr(), connection="strong")[1]
    return labels.take(first) != labels.take(second)

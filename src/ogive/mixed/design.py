"""The rows of a grouped model, sorted by group, with their columns in an orthonormal basis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.linalg import qr, solve_triangular

from ogive.backends import as_design_matrix, map_parallel, map_ranges_parallel
from ogive.data import Partition, combine_results
from ogive.errors import InputError
from ogive.inference import MAX_PARAMETERS, Alias, InferenceOptions, format_columns
from ogive.mixed.levels import Levels, NormalEquations
from ogive.optimize import compute_null_log_likelihood

MAX_CELLS = 2**29
"""The limit on rows times terms: a column with its group means removed is dense."""
COLLINEARITY_RTOL = 1e-8
"""A column is aliased if its residual is below this fraction of its spread, or below its rounding error."""
ROUNDING_RTOL = 1e-14
REFINEMENT_RATIO = 1e-3
"""A column that the groups reduce to this fraction of its norm is projected twice."""
BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class GroupedDesign:
    """Rows in the order of `levels`. With theta the parameters, the linear predictor is Z @ theta."""

    levels: Levels
    Z: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray | None
    coefficient_map: np.ndarray
    """Maps theta to the coefficients of the caller's [X, 1]."""
    effect_map: np.ndarray
    """Maps theta to the level effects that were removed from X to give Z."""
    spreads: np.ndarray
    """The root mean square of each of the caller's columns, without those effects."""
    absorbed: list[int]
    """The caller's columns that the groups determine."""
    aliased: list[Alias]

    def compute_predictor(self, theta: np.ndarray) -> np.ndarray:
        """Return Z @ theta plus the offset, as a new array."""
        predictor = self.Z @ theta
        if self.offset is not None:
            predictor += self.offset
        return predictor

    def compute_gram(self, weights: np.ndarray) -> np.ndarray:
        """Return Z.T @ diag(weights) @ Z."""
        return reduce_blocks(lambda span: self.Z[span].T * weights[span] @ self.Z[span], self.Z)

    def fix_parameters(self, theta: np.ndarray) -> GroupedDesign:
        """Return the design without columns whose offset is the predictor at `theta`."""
        return replace(self, Z=self.Z[:, :0], offset=self.compute_predictor(theta))

    def compute_null_log_likelihood(self, intercept: bool) -> float:
        """Return the log-likelihood of these rows without columns or groups."""
        rows = Partition(as_design_matrix(self.Z[:, :0]), self.y, self.weights, self.offset)
        return compute_null_log_likelihood(rows, intercept)


def build_absorbed_design(
    data: Partition, codes: Sequence[np.ndarray], is_kept: np.ndarray, options: InferenceOptions
) -> GroupedDesign:
    """Build the design of the variation within groups. Raises `InputError` if the kept rows have none."""
    if not is_kept.any():
        raise InputError("No group has both outcomes, so there is nothing to compare within groups.")
    design = build_design(data, Levels(codes, is_kept), options, absorb=True)
    if not design.Z.shape[1]:
        names = format_columns(design.absorbed, options.names)
        cause = names and f", and the groups determine {names}"
        raise InputError(
            f"The model needs a term that varies within groups{cause}. "
            "The option random_intercepts also uses the variation between groups."
        )
    return design


def build_design(data: Partition, levels: Levels, options: InferenceOptions, absorb: bool) -> GroupedDesign:
    """Build the design. With `absorb`, the columns are residuals from the levels, with no intercept.

    Of a collinear set, the last column in `options.order` is dropped.
    """
    rows, column_count = levels.row_indices, data.X.shape[1]
    if column_count > MAX_PARAMETERS or len(rows) * column_count > MAX_CELLS:
        raise InputError(
            f"A grouped model is limited to {MAX_PARAMETERS:,} terms and {MAX_CELLS:,} cells, and this one "
            f"has {column_count:,} terms for {len(rows):,} rows. Name a category with many levels as a group."
        )
    intercept = options.intercept and not absorb
    ranked = [*[column_count] * intercept, *(options.order or range(column_count))]
    X = np.empty((len(rows), len(ranked)), order="F")
    X[:, :intercept] = 1
    dense, sparse = data.X.to_blocks()
    sparse = None if sparse is None else sparse.tocsc()
    means, norms = np.zeros((2, len(ranked)))

    def fill_column(position: int) -> None:
        values, index = X[:, position], ranked[position] - data.X.dense_column_count
        values[:] = (dense[:, index] if index < 0 else sparse[:, [index]].toarray()[:, 0]).take(rows)  # type: ignore[index]
        means[position] = values.mean() if absorb or intercept else 0
        values -= means[position]
        norms[position] = np.linalg.norm(values)

    list(map_parallel(fill_column, range(intercept, len(ranked)), 10 * X.size))
    effects = _remove_effects(X, levels, norms) if absorb else np.zeros((len(ranked), 0))
    tolerances = COLLINEARITY_RTOL * norms + ROUNDING_RTOL * np.abs(means) * np.sqrt(len(rows))
    transform, residual_norms, dependencies = _orthonormalize(X, tolerances)

    coefficient_map, spreads = np.zeros((column_count + 1, transform.shape[1])), np.zeros(column_count + 1)
    coefficient_map[ranked], spreads[ranked] = transform, residual_norms / np.sqrt(len(rows))
    if absorb:
        effects[:, levels.spans[0]] += means[:, None]
    else:
        coefficient_map[-1] -= means @ transform
    aliased = [
        Alias(ranked[position], tuple(ranked[source] for source in sources if source >= intercept))
        for position, sources in dependencies.items()
    ]
    return GroupedDesign(
        levels=levels,
        Z=X[:, : transform.shape[1]],
        y=data.y[rows],
        weights=np.ones(len(rows)) if data.weights is None else data.weights[rows],
        offset=None if data.offset is None else data.offset.ravel()[rows],
        coefficient_map=coefficient_map,
        effect_map=effects.T @ transform,
        spreads=spreads[:-1],
        absorbed=[alias.column for alias in aliased if absorb and not alias.depends_on],
        aliased=[alias for alias in aliased if alias.depends_on or not absorb],
    )


def reduce_blocks[T](function: Callable[[slice], T], X: np.ndarray) -> T:
    """Combine `function(rows)` in parallel over blocks of `X` that stay in the CPU cache and are tall."""
    height = max(BLOCK_CELLS // (X.shape[1] + 1), 8 * X.shape[1])

    def reduce_range(start: int, stop: int) -> T:
        spans = (slice(first, min(first + height, stop)) for first in range(start, stop, height))
        return reduce(combine_results, map(function, spans))

    return reduce(combine_results, map_ranges_parallel(reduce_range, len(X), len(X) * (X.shape[1] + 3) ** 2))


def _remove_effects(X: np.ndarray, levels: Levels, norms: np.ndarray) -> np.ndarray:
    """Replace each column by its residual from the levels, and return its effects as a row."""
    equations, effects = NormalEquations(levels, np.ones(len(X))), np.zeros((X.shape[1], levels.count))
    for _ in range(2):
        solutions = equations.solve(levels.sum_columns(X, equations.weights), norms)
        effects += solutions
        residual_norms = [
            np.linalg.norm(levels.add_effects(-row, column)) for row, column in zip(solutions, X.T)
        ]
        if (residual_norms >= REFINEMENT_RATIO * norms).all():
            break
        norms = np.array(residual_norms)
    return effects


def _orthonormalize(
    X: np.ndarray, tolerances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[int, list[int]]]:
    """Overwrite the first columns of `X` with an orthogonal basis whose columns have a mean square of 1.

    Returns the T for which that basis is X @ T, the norms of the columns of `X`, and for each column that is
    within its tolerance of the span of earlier ones, those that it depends on.
    """
    column_count = X.shape[1]
    if not column_count:
        return np.zeros((0, 0)), np.zeros(0), {}

    def factorize(matrix: np.ndarray) -> np.ndarray:
        return qr(matrix, mode="raw", check_finite=False)[1]

    # R has the inner products of X. Unlike a Gram matrix, it tells exact from near dependence.
    R = factorize(np.vstack(reduce_blocks(lambda span: [factorize(X[span])], X)))
    norms, Q = np.linalg.norm(R, axis=0), np.zeros((len(R), column_count))
    upper, kept, dependencies = np.zeros((column_count, column_count)), list[int](), {}
    for column, residual in enumerate(R.T.copy()):
        rank, projection = len(kept), np.zeros(len(kept))
        for _ in range(2):  # Gram-Schmidt needs one repetition to be orthogonal.
            projection += (step := residual @ Q[:, :rank])
            residual -= Q[:, :rank] @ step
        if (norm := np.linalg.norm(residual)) > tolerances[column]:
            upper[: rank + 1, rank], Q[:, rank] = [*projection, norm], residual / norm
            kept.append(column)
        else:
            parts = np.abs(solve_triangular(upper[:rank, :rank], projection)) * norms[kept]
            dependencies[column] = [
                source for source, part in zip(kept, parts) if part > 10 * tolerances[column]
            ]
    rank = len(kept)
    transform = np.zeros((column_count, rank))
    transform[kept] = solve_triangular(upper[:rank, :rank], np.sqrt(len(X)) * np.eye(rank))

    def transform_block(span: slice) -> tuple[()]:
        X[span, :rank] = (transform.T @ X[span].T).T
        return ()

    reduce_blocks(transform_block, X)
    return transform, norms, dependencies

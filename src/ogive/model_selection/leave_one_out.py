"""Approximate leave-one-out: each row's linear predictor after one Newton step without that row."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from ogive.backends import as_design_matrix
from ogive.data import Partition, get_weights
from ogive.errors import InputError
from ogive.linalg import Array, DesignMatrix, RowSpace, factorize_pivoted
from ogive.model_selection.scorers import expand_observations
from ogive.optimize import ElasticNetPenalty, Penalty, compute_hessian

MAX_HESSIAN_SIZE = 6000


@dataclass(frozen=True)
class LeaveOneOutSplitter:
    """One fold that trains and tests on all rows, which `CrossValidator` scores by the approximation."""

    repeated_rows: bool
    fold_count = 1
    description = "approximate leave-one-out cross-validation"

    def select_rows(self, partition: Partition, fold_index: int, held_out: bool) -> Partition:
        """See `Splitter`. Repeated rows are split by class, and the tag "frequency" holds their counts."""
        if not self.repeated_rows:
            return partition
        rows, classes, weights = expand_observations(partition)
        tags = {"frequency": np.rint(weights)}
        return replace(partition.select_rows(rows), y=classes, weights=weights, tags=tags)


def compute_leave_one_out_predictor(
    data: Partition, penalty: Penalty, coef: Array, intercept: bool = True
) -> Array:
    """Approximate the linear predictor that each row would get from a fit without one of its observations.

    `coef` is the optimum on all rows. The active set of a lasso or of bounds is assumed not to change.
    """
    predictor, row_count = data.compute_linear_predictor(coef), len(data.y)
    elastic_net = ElasticNetPenalty(penalty, len(coef))
    is_free = np.ones(coef.shape, bool) if elastic_net.is_smooth else elastic_net.find_free(coef)
    is_free[-1] = intercept
    active = np.append(np.flatnonzero(is_free[:-1].any(axis=1)), -1)
    X = data.X if len(active) == len(coef) else data.X.select_columns(active[:-1])
    is_free, ridge = is_free[active], elastic_net.l2[active, 0]

    is_wide = np.count_nonzero(ridge) > row_count and is_free[:-1].all()
    size = (row_count + np.count_nonzero(ridge == 0)) * coef.shape[1] if is_wide else is_free.sum()
    if size > MAX_HESSIAN_SIZE:
        raise InputError(
            f"Leave-one-out would need a matrix of {size:,} rows and columns, and the limit is "
            f"{MAX_HESSIAN_SIZE:,}: use folds instead."
        )
    if is_wide:
        X, ridge = _reduce_to_row_space(X, ridge, intercept)
        is_free = np.vstack([np.ones((X.shape[1], coef.shape[1]), bool), is_free[-1]])
    fitted = replace(data, X=X, offset=predictor)
    covariances = _compute_predictor_covariances(fitted, ridge, is_free, intercept)
    covariances *= (get_weights(data) / data.tags.get("frequency", 1))[:, None, None]

    # By the Woodbury identity, the step is V (I - H V)^-1 g for a row's gradient g and Hessian H.
    gradients = data.family.compute_gradient(predictor, data.y)[:, :, None]
    hessians = data.family.compute_hessian(predictor, data.y)
    if data.family.predictor_count == 1:  # A batched solver is slow on scalars.
        return predictor + (covariances * gradients / np.maximum(1 - hessians * covariances, 1e-12))[:, 0]
    systems = (1 + 1e-12) * np.eye(coef.shape[1]) - hessians @ covariances
    return predictor + (covariances @ np.linalg.solve(systems, gradients))[:, :, 0]


def _compute_predictor_covariances(data: Partition, ridge: Array, is_free: Array, intercept: bool) -> Array:
    """Compute x' H^-1 x for each row, of shape (rows, K, K). `data.offset` is the fitted linear predictor."""
    X, (size, predictor_count) = data.X, is_free.shape
    covariances = np.zeros((X.shape[0], predictor_count, predictor_count))
    free_indices = np.flatnonzero(is_free)
    if not len(free_indices):
        return covariances
    center = X.compute_moments(np.full(X.shape[0], intercept / X.shape[0]))[0]
    center[X.dense_column_count :] = 0
    hessian = compute_hessian(data, np.zeros(is_free.shape), center, None if is_free.all() else free_indices)
    hessian[np.diag_indices_from(hessian)] += ridge[free_indices // predictor_count]

    # Redundant parameters, such as the intercept of one class, stay fixed.
    factor, pivots = factorize_pivoted(hessian)
    inverse = np.tril(lapack.dpotri(factor[pivots], lower=True)[0])
    inverse += np.tril(inverse, -1).T
    columns, classes = np.divmod(free_indices[pivots], predictor_count)
    for k, m in zip(*np.tril_indices(predictor_count)):
        block = np.zeros((size, size))
        block[np.ix_(columns[classes == k], columns[classes == m])] = inverse[classes == k][:, classes == m]
        covariances[:, k, m] = covariances[:, m, k] = X.compute_quadratic_forms((block + block.T) / 2, center)
    return covariances


def _reduce_to_row_space(X: DesignMatrix, ridge: Array, intercept: bool) -> tuple[DesignMatrix, Array]:
    """Replace the penalised columns by at most one per row, which give the same fit under a unit ridge."""
    reduced = RowSpace(X.select_columns(np.flatnonzero(ridge[:-1])), ridge[ridge > 0], intercept).coordinates
    unpenalized = X.select_columns(np.flatnonzero(ridge[:-1] == 0)).to_dense()
    ridge = np.append(np.ones(reduced.shape[1]), ridge[ridge == 0])
    return as_design_matrix(np.hstack([reduced, unpenalized])), ridge

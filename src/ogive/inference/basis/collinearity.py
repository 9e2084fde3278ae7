"""Detection of columns that depend on earlier ones, exactly or nearly.

A Gram matrix squares the condition number, so it cannot distinguish exact from near dependence. An
ill-conditioned column is therefore replaced by its residual, computed from the data: that is either rounding
error, or a well-conditioned column that spans the same model.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ogive.backends import build_design_matrix
from ogive.data import Dataset, Partition
from ogive.errors import FitError, InputError
from ogive.inference.basis.standardization import Standardization
from ogive.inference.results import Alias
from ogive.linalg import DesignMatrix

MAX_VARIANCE_INFLATION = 1e7
"""A Gram matrix multiplies rounding errors by the variance inflation; above this a column is recomputed."""
COLLINEARITY_RTOL = 1e-10
"""A column is aliased if its residual is below this fraction of its spread, or below its rounding error."""
MAX_DENSE_MEDIAN, MAX_SPARSE_MEDIAN = 1e4, 10
"""A column whose median exceeds this many spreads is centred in a copy, to avoid cancellation."""
MAX_PASSES = 20


def _transform_columns(partition: Partition, unchanged: np.ndarray, transform: np.ndarray) -> Partition:
    """Return the dense columns [X, 1] @ transform, followed by the `unchanged` columns."""
    X = partition.X if len(unchanged) == partition.X.shape[1] else partition.X.select_columns(unchanged)
    if transform.shape[1]:
        transformed, (dense, sparse) = partition.X.matvec(transform), X.to_blocks()
        X = build_design_matrix(transformed if dense is None else np.hstack([transformed, dense]), sparse)
    return replace(partition, X=X)


def _compute_unweighted_gram(partition: Partition, center: np.ndarray) -> tuple[np.ndarray, int]:
    return partition.X.compute_gram(np.ones(len(partition.y)), center), len(partition.y)


def _compute_median_and_spread(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median, and the median of its nonzero absolute deviations."""
    median = np.sort(X, axis=0)[len(X) // 2]
    deviations = np.sort(np.abs(X - median), axis=0)
    return median, deviations[len(X) - 1 - np.count_nonzero(deviations, axis=0) // 2, np.arange(X.shape[1])]


def _is_well_conditioned(gram: np.ndarray, tolerances: np.ndarray) -> bool:
    """Test, with one factorisation, whether `_screen_columns` would accept every column."""
    norms = np.sqrt(gram.diagonal())
    if not len(norms) or not (norms > tolerances).all():
        return not len(norms)
    upper, failed = dpotrf(gram / norms / norms[:, None])
    if failed or not (upper.diagonal() * norms > tolerances).all():
        return False
    return bool((np.square(dtrtri(upper)[0]).sum(axis=0) < MAX_VARIANCE_INFLATION).all())


def _screen_columns(gram: np.ndarray, tolerances: np.ndarray) -> tuple[list[int], list[int], np.ndarray]:
    """Regress each column on the accepted columns before it.

    Returns the aliased columns, those too ill-conditioned to classify, and the coefficients that give the
    residual of each of these.
    """
    norms = np.sqrt(gram.diagonal())
    scale = np.where(norms > 0, norms, 1)
    correlation = gram / scale / scale[:, None]
    whitening, rank = np.zeros(gram.shape), 0
    aliased, ill_conditioned, residual_transform = [], [], np.eye(len(gram))
    for j in range(len(gram)):
        projection = whitening[:rank, :j] @ correlation[j, :j]
        slopes, residual_variance = projection @ whitening[:rank, :j], 1 - projection @ projection
        is_accurate = residual_variance * MAX_VARIANCE_INFLATION > 1 + slopes @ slopes
        if norms[j] * (np.sqrt(residual_variance) if is_accurate else 1) <= tolerances[j]:
            aliased.append(j)
        elif not is_accurate:
            ill_conditioned.append(j)
        else:
            whitening[rank, : j + 1] = np.append(-slopes, 1) / np.sqrt(residual_variance)
            rank += 1
            continue
        residual_transform[:j, j] = -slopes * norms[j] / scale[:j]
    return aliased, ill_conditioned, residual_transform


class BasisBuilder:
    """The state of the search for basis columns. Arrays are indexed by the caller's columns."""

    def __init__(self, sample: DesignMatrix, order: np.ndarray, intercept: bool) -> None:
        column_count = sample.shape[1]
        self.order, self.intercept = order, intercept
        self.aliased: dict[int, Alias] = {}
        self.transform = np.eye(column_count + 1)
        self.is_kept = np.isin(np.arange(column_count), order)
        is_dense = np.arange(column_count) < sample.dense_column_count
        epsilons = [0 if block is None else np.finfo(block.dtype).eps for block in sample.to_blocks()]
        self.rounding_error = 2 * np.append(np.where(is_dense, *epsilons), np.finfo(np.float64).eps)

        self.median, spread = _compute_median_and_spread(sample.to_dense())
        if not intercept:
            self.median, spread = np.zeros(column_count), np.abs(self.median) + spread
        self.spread = np.append(spread, 1)
        self.rms, self.scale = np.ones((2, column_count + 1))
        self.is_residual = np.zeros(column_count + 1, bool)
        max_median = np.where(is_dense, MAX_DENSE_MEDIAN, MAX_SPARSE_MEDIAN) * spread
        self.is_copied = self.is_kept & (np.abs(self.median) > max_median)
        self.transform[-1, :-1] -= self.median * self.is_copied
        self.center = self.median * (is_dense & ~self.is_copied)

    def _split_columns(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.is_kept & mask) for mask in (self.is_copied, ~self.is_copied)]

    def _rank_columns(self) -> np.ndarray:
        """Return the kept columns in order of precedence, the intercept first."""
        kept = self.order[self.is_kept[self.order]]
        return np.append(len(self.is_kept), kept) if self.intercept else kept

    def get_columns(self) -> np.ndarray:
        """Return the caller's column for each basis column."""
        return np.concatenate(self._split_columns())

    def get_standardization(self) -> Standardization:
        """Return the centre and scale of the basis columns."""
        columns = self.get_columns()
        scale = self.scale[np.append(columns, -1) if self.intercept else columns]
        return Standardization(self.center[columns], scale)

    def transform_data(self, data: Dataset) -> Dataset:
        """Return `data` with the basis columns."""
        copied, unchanged = self._split_columns()
        return data.map_partitions(_transform_columns, unchanged, self.transform[:, copied])

    def _measure_columns(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Update the scales. Return the mean Gram matrix of the ranked columns, and their tolerances."""
        columns, ranked = self.get_columns(), self._rank_columns()
        gram, row_count = self.transform_data(data).map_reduce(_compute_unweighted_gram, self.center[columns])
        if not np.isfinite(gram).all():
            raise InputError("X contains NaN, infinity, or a number too large to square.")
        index = np.full(len(self.transform), len(columns))
        index[columns] = np.arange(len(columns))
        gram = gram[index[ranked, None], index[ranked]] / max(row_count, 1)
        rms, is_original = np.sqrt(gram.diagonal()), ~self.is_residual[ranked]
        self.rms[ranked[is_original]] = rms[is_original]
        self.scale[ranked] = np.where(is_original & (self.spread[ranked] > 0), self.spread[ranked], rms)
        magnitude = self.rms + np.append(np.abs(self.median), 0)
        rounding_error = (self.rounding_error * magnitude) @ np.abs(self.transform)
        spread = np.where(self.spread > 0, np.minimum(self.spread, self.rms), self.rms)
        return gram, (rounding_error + COLLINEARITY_RTOL * spread)[ranked]

    def is_full_rank_on(self, data: Dataset) -> bool:
        """Test whether the basis columns are clearly independent on these rows."""
        return _is_well_conditioned(*self._measure_columns(data))

    def orthogonalize_columns(self, data: Dataset) -> None:
        """Drop aliased columns, and replace ill-conditioned ones by their residuals."""
        for _ in range(MAX_PASSES):
            ranked = self._rank_columns()
            gram, tolerances = self._measure_columns(data)
            if _is_well_conditioned(gram, tolerances):
                return
            aliased, ill_conditioned, residual_transform = _screen_columns(gram, tolerances)
            centered, changed = self.transform[:, ranked], aliased + ill_conditioned
            centered[-1] -= np.append(self.center, 0)[ranked]
            self.transform[:, ranked[changed]] = centered @ residual_transform[:, changed]
            for j, tolerance in zip(ranked[aliased].tolist(), tolerances[aliased]):
                contributes = np.abs(self.transform[:, j]) * self.rms > 10 * tolerance
                self.aliased[j] = Alias(j, tuple(int(k) for k in self.order if contributes[k] and k != j))
                self.is_kept[j] = False
            if not ill_conditioned:
                return
            residuals = ranked[ill_conditioned]
            self.is_copied[residuals], self.is_residual[residuals], self.center[residuals] = True, True, 0
        raise FitError(f"The rank of the columns is still undetermined after {MAX_PASSES} passes.")

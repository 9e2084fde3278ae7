"""The caller's columns, recast as a full-rank and well-conditioned basis.

Constant and collinear columns are dropped, the others are implicitly centred and scaled, and a nearly
dependent column is replaced by its residual. Inference works on the parameters `theta` of this basis, so
units, offsets and conditioning cost no digits.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.backends import serial_blas
from ogive.data import Dataset, DatasetStatistics, Partition, compute_statistics
from ogive.errors import InputError
from ogive.inference.basis.collinearity import BasisBuilder
from ogive.inference.basis.standardization import Standardization
from ogive.inference.results import Alias

MAX_PARAMETERS = 2000
"""The largest number of coefficients for which a covariance matrix is formed."""
SAMPLE_ROW_COUNT = 512
MIN_RANK_CHECK_ROWS = 2048
MIN_THREADED_PASS_COST = 5000


@dataclass(frozen=True, eq=False)
class ModelBasis:
    """A data set in a basis of full rank, and the map back to the caller's columns."""

    data: Dataset
    """The rows of positive weight, with the columns that `standardization` applies to."""
    standardization: Standardization
    columns: np.ndarray
    """The caller's column for each column of `data`."""
    order: list[int]
    """The same columns in the caller's order."""
    transform: np.ndarray
    """Column j expresses the basis version of the caller's column j in the caller's [X, 1]."""
    aliased: tuple[Alias, ...]
    statistics: DatasetStatistics
    sample: Partition
    """Evenly spaced rows, with the caller's columns."""

    @property
    def intercept(self) -> bool:
        """Whether the last column of the basis is the intercept."""
        return len(self.standardization.scale) > len(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of theta as a matrix: basis columns by identified linear predictors."""
        family = self.statistics.family
        return len(self.standardization.scale), family.predictor_count - family.is_shift_invariant

    @cached_property
    def coefficient_map(self) -> np.ndarray:
        """The matrix that maps theta, as a matrix, to coefficients of the caller's [X, 1]."""
        identity = np.eye(self.shape[0])
        return self.transform[:, [*self.columns, -1]] @ self.standardization.to_coefficients(identity)

    def to_theta(self, coef: np.ndarray) -> np.ndarray:
        """Return the matrix theta with the same linear predictors as the caller's `coef`."""
        if np.count_nonzero(self.transform) > len(self.transform):
            coef = np.linalg.solve(self.transform, coef)
        return self.standardization.to_theta(coef[np.append(self.columns, -1)])

    def find_source_columns(self, basis_columns: Sequence[int]) -> list[int]:
        """Return the caller's columns that enter any of `basis_columns`, in the caller's order."""
        is_used = self.transform[:, self.columns[list(basis_columns)]].any(axis=1)
        return [column for column in self.order if is_used[column]]


def drop_zero_weight_rows(partition: Partition) -> Partition:
    """Return the rows of positive weight."""
    weights = partition.weights
    return partition if weights is None or weights.all() else partition.select_rows(weights > 0)


def limit_blas_threads(data: Dataset) -> AbstractContextManager:
    """Keep BLAS threads from competing with the thread pool. A tiny table would start neither."""
    is_tiny = isinstance(data, Partition) and data.X.pass_cost < MIN_THREADED_PASS_COST
    return nullcontext() if is_tiny else serial_blas


def _select_strided_rows(partition: Partition, stride: int) -> Partition:
    return partition.select_rows(slice(-partition.row_offset % stride, None, stride))


def subsample_rows(data: Dataset, row_count: int, sample_size: int) -> Dataset:
    """Return between `sample_size` and twice as many evenly spaced rows, or `data` if it has no more."""
    stride = row_count // sample_size
    return data if stride < 2 else data.map_partitions(_select_strided_rows, stride)


def _wrap_in_list(partition: Partition) -> list[Partition]:
    return [partition]


def build_basis(data: Dataset, order: Sequence[int] | None = None, intercept: bool = True) -> ModelBasis:
    """Build the basis for the columns in `order` (default: all). The last of a collinear set is dropped."""
    data = data.map_partitions(drop_zero_weight_rows)
    statistics = compute_statistics(data)
    row_count, column_count, family = statistics.row_count, statistics.column_count, statistics.family
    if not row_count:
        raise InputError("There are no rows with a positive weight.")
    parameter_count = (column_count + 1) * (family.predictor_count - family.is_shift_invariant)
    if parameter_count > MAX_PARAMETERS:
        raise InputError(
            f"Standard errors need a model of at most {MAX_PARAMETERS:,} coefficients, "
            f"and this one has {parameter_count:,}."
        )
    sample = Partition.concatenate(
        subsample_rows(data, row_count, SAMPLE_ROW_COUNT).map_reduce(_wrap_in_list)
    )
    if not len(sample.y):  # The stride can miss every partition once rows of zero weight are dropped.
        sample = Partition.concatenate(data.map_reduce(_wrap_in_list))
    columns = np.arange(column_count) if order is None else np.asarray(order, np.intp)
    builder = BasisBuilder(sample.X, columns, intercept)
    # Columns that are independent on a subset of the rows are independent on all, which saves a full pass.
    subset = subsample_rows(data, row_count, max(4 * column_count, MIN_RANK_CHECK_ROWS))
    if subset is data or not builder.is_full_rank_on(subset):
        builder.orthogonalize_columns(data)
    return ModelBasis(
        data=builder.transform_data(data),
        standardization=builder.get_standardization(),
        columns=builder.get_columns(),
        order=[j for j in columns.tolist() if j not in builder.aliased],
        transform=builder.transform,
        aliased=tuple(builder.aliased[j] for j in columns.tolist() if j in builder.aliased),
        statistics=statistics,
        sample=sample,
    )


def find_aliases(
    data: Dataset, order: Sequence[int] | None = None, intercept: bool = True
) -> tuple[Alias, ...]:
    """Find the columns that are constant, or collinear with earlier ones in `order`, on weighted rows."""
    return build_basis(data, order, intercept).aliased

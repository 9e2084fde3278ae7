"""Training data as the optimiser sees it: partitions of rows, accessed only by map and reduce."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from ogive.backends import make_readonly_view
from ogive.errors import InputError
from ogive.families import Binomial, Family
from ogive.linalg import Array, DesignMatrix


class Dataset(Protocol):
    """Rows in one or more partitions, wherever they are stored. Functions must be importable by name."""

    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(partition, *args)` on each partition, and reduce in order by `combine_results`."""

    def map_partitions(self, function: Callable[..., Partition], *args: Any) -> Dataset:
        """Return the dataset with each partition replaced by `function(partition, *args)`."""


def combine_results(first: Any, second: Any) -> Any:
    """Combine two partitions' results: tuples element by element, anything else (lists too) by `+`."""
    if not isinstance(first, tuple):
        return first + second
    elements = map(combine_results, first, second)
    return first._make(elements) if hasattr(first, "_make") else tuple(elements)


@dataclass(eq=False)
class Partition:
    """Rows of training data in memory. It is also the `Dataset` that consists of this one partition."""

    X: DesignMatrix
    y: Array
    """The targets, coded as `family` specifies."""
    weights: Array | None = None
    offset: Array | None = None
    """Added to the linear predictor, of shape (rows,) or (rows, predictors)."""
    family: Family = Binomial()
    row_offset: int = 0
    """The index of the first row in the whole dataset."""
    tags: dict[str, Array] = field(default_factory=dict)
    """Further values for each row, such as its fold or cluster."""
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    """Intermediate results that later passes may reuse. It can be cleared at any time."""

    def __post_init__(self) -> None:
        row_count = self.X.shape[0]
        for name, values in self._get_vectors().items():
            if len(values) != row_count:
                raise InputError(f"X has {row_count} rows, but {name} has {len(values)}.")
            setattr(self, name, make_readonly_view(np.asarray(values, np.float64, "F")))

    def __reduce__(self) -> tuple[Any, ...]:
        return Partition, (self.X, self.y, self.weights, self.offset, self.family, self.row_offset, self.tags)

    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """Return `function(self, *args)`."""
        return function(self, *args)

    def map_partitions(self, function: Callable[..., Partition], *args: Any) -> Partition:
        """Return `function(self, *args)`."""
        return function(self, *args)

    def select_rows(self, selection: Any) -> Partition:
        """Return the rows selected by indices, a boolean mask or a slice."""
        vectors = {name: values[selection] for name, values in self._get_vectors().items()}
        tags = {name: values[selection] for name, values in self.tags.items()}
        return replace(self, X=self.X.select_rows(selection), tags=tags, **vectors)

    @staticmethod
    def concatenate(partitions: Sequence[Partition]) -> Partition:
        """Return the rows of all `partitions` as one."""
        first, *others = partitions
        if not others:
            return first
        vectors: Any = {
            name: np.concatenate([getattr(part, name) for part in partitions])
            for name in first._get_vectors()
        }
        tags = {name: np.concatenate([part.tags[name] for part in partitions]) for name in first.tags}
        return replace(first, X=first.X.append_rows([part.X for part in others]), tags=tags, **vectors)

    def compute_linear_predictor(self, coef: Array) -> Array:
        """Return the linear predictor, offset included, of shape (rows, predictors)."""
        return self.X.matvec(coef, self.offset)

    def compute_probabilities(self, coef: Array) -> Array:
        """Return the probability of each class, of shape (rows, classes)."""
        return self.family.compute_probabilities(self.compute_linear_predictor(coef))

    def sum_class_weights(self) -> Array:
        """Return the total weight of each class."""
        return self.family.sum_class_weights(self.y, self.weights)

    def _get_vectors(self) -> dict[str, Any]:
        vectors = {"y": self.y, "weights": self.weights, "offset": self.offset}
        return {name: values for name, values in vectors.items() if values is not None}


def get_weights(partition: Partition) -> Array:
    """Return each row's weight, which is 1 if the partition has no weights."""
    return np.ones(len(partition.y)) if partition.weights is None else partition.weights


def move_predictor_to_offset(partition: Partition, coef: Array) -> Partition:
    """Return the rows without columns, and with their one linear predictor at `coef` as the offset."""
    offset = partition.compute_linear_predictor(coef)[:, 0]
    return replace(partition, X=partition.X.select_columns([]), offset=offset)


def count_weighted_rows(partition: Partition) -> int:
    """Return the number of rows with a non-zero weight."""
    return len(partition.y) if partition.weights is None else int(np.count_nonzero(partition.weights))


class DatasetStatistics(NamedTuple):
    """The shape of a dataset, and the total weight of each class."""

    row_count: int
    column_count: int
    family: Family
    class_weight_sums: Array
    dense_column_count: int
    sparse_entry_count: int


def _describe_partition(partition: Partition) -> list[DatasetStatistics]:
    X, family = partition.X, partition.family
    weight_sums = partition.sum_class_weights()
    return [DatasetStatistics(*X.shape, family, weight_sums, X.dense_column_count, X.sparse_entry_count)]


def compute_statistics(dataset: Dataset) -> DatasetStatistics:
    """Count the rows, the columns and the weight of each class."""
    parts = dataset.map_reduce(_describe_partition)
    return parts[0]._replace(
        row_count=sum(part.row_count for part in parts),
        class_weight_sums=np.sum([part.class_weight_sums for part in parts], axis=0),
        sparse_entry_count=sum(part.sparse_entry_count for part in parts),
    )

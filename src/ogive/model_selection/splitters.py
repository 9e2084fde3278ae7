"""Splitters assign rows to folds. A fold is a vector of weights, so X is never copied for one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ogive.data import Dataset, Partition, get_weights
from ogive.errors import InputError
from ogive.model_selection.leave_one_out import LeaveOneOutSplitter
from ogive.model_selection.scorers import expand_observations
from ogive.model_selection.stratified import StratifiedSplitter


class Splitter(Protocol):
    """A resampling scheme. It must be picklable, and treat a row alike in whichever partition it lies."""

    @property
    def fold_count(self) -> int:
        """The number of pairs of training and test sets."""

    @property
    def description(self) -> str:
        """The name of the scheme, for a summary."""

    def select_rows(self, partition: Partition, fold_index: int, held_out: bool) -> Partition:
        """Reweight the rows to form a fold's test set or, unless `held_out`, its training set."""


@dataclass(frozen=True)
class GroupSplitter:
    """Stratified folds that keep together the rows that share a value of the tag `tag`."""

    fold_count: int
    tag: str
    groups: np.ndarray  # sorted
    group_folds: np.ndarray

    @classmethod
    def from_data(cls, data: Dataset, fold_count: int, seed: int, tag: str = "cluster") -> GroupSplitter:
        """Assign the groups round-robin, sorted by their class proportions, rarest class first."""
        groups, class_weights = map(np.concatenate, zip(*data.map_reduce(_sum_weights_by_group, tag)))
        groups, group_indices = np.unique(groups, return_inverse=True)
        if len(groups) < fold_count:
            raise InputError(f"There are only {len(groups)} clusters, too few for {fold_count} folds.")
        sums = np.array([np.bincount(group_indices, weights) for weights in class_weights.T])
        # Rounding keeps ties independent of the order of summation.
        proportions = (sums / sums.sum(axis=0)).round(10)
        rarest_last = np.argsort(-np.count_nonzero(sums, axis=1), kind="stable")
        order = np.lexsort([np.random.default_rng(seed).random(len(groups)), *proportions[rarest_last]])
        return cls(fold_count, tag, groups, np.argsort(order) % fold_count)

    @property
    def description(self) -> str:
        """See `Splitter`."""
        return f"{self.fold_count}-fold cross-validation"

    def get_fold_indices(self, partition: Partition) -> np.ndarray:
        """Return the fold that holds out each row. It is arbitrary for a group without weight."""
        return self.group_folds.take(np.searchsorted(self.groups, partition.tags[self.tag]), mode="clip")

    def select_rows(self, partition: Partition, fold_index: int, held_out: bool) -> Partition:
        """See `Splitter`."""
        is_selected = (self.get_fold_indices(partition) == fold_index) == held_out
        return replace(partition, weights=get_weights(partition) * is_selected)


def _sum_weights_by_group(partition: Partition, tag: str) -> list[tuple[np.ndarray, np.ndarray]]:
    rows, classes, weights = expand_observations(partition)
    groups, group_indices = np.unique(partition.tags[tag][rows], return_inverse=True)
    sums = np.zeros((len(groups), partition.family.class_count))
    np.add.at(sums, (group_indices, classes), weights)
    return [(groups, sums)]


class IndexSplitter:
    """Explicit (train, test) pairs of indices or masks, for data in memory. An index may repeat."""

    def __init__(self, folds: Iterable[Any], row_count: int, description: str = "cross-validation") -> None:
        rows = np.arange(row_count)
        try:
            self.folds = [(rows[train], rows[test]) for train, test in folds]
        except IndexError as error:
            raise InputError(f"cv gave a fold that is not a subset of the {row_count:,} rows.") from error
        if not self.folds:
            raise InputError("cv gave no folds; a generator of folds is exhausted after one fit.")
        self.fold_count, self.description = len(self.folds), description

    def select_rows(self, partition: Partition, fold_index: int, held_out: bool) -> Partition:
        """See `Splitter`. The tag "multiplicity" says how often the fold lists each row."""
        counts = np.bincount(self.folds[fold_index][held_out], minlength=len(partition.y))
        weights = counts if partition.weights is None else counts * partition.weights
        return replace(partition, weights=weights, tags={**partition.tags, "multiplicity": counts})


def build_splitter(
    data: Dataset,
    cv: Any,
    classes: Sequence[object],
    *,
    seed: int = 0,
    repeated_rows: bool = False,
    grouped: bool = False,
) -> tuple[Splitter, list[str]]:
    """Build the splitter for `cv`: a fold count, "loo" or a scikit-learn splitter. Also return notes.

    `data` has no class weights. With `grouped`, the folds keep each value of the tag "cluster" together.
    """
    if isinstance(cv, int):
        if grouped:
            return GroupSplitter.from_data(data, cv, seed), []
        notes = check_class_counts(data.map_reduce(_count_classes, repeated_rows), cv, classes)
        return StratifiedSplitter.from_data(data, cv, seed, repeated_rows), notes
    if not isinstance(data, Partition):
        raise InputError("The option cv must be a number of folds unless the data is in memory.")
    if cv == "loo":
        check_class_counts(_count_classes(data, repeated_rows), 1, classes)
        return LeaveOneOutSplitter(repeated_rows), []
    try:
        folds = list(cv.split(np.empty((len(data.y), 0)), np.rint(data.y), data.tags.get("cluster")))
    except ValueError as error:
        raise InputError(
            f"The option cv cannot split these rows (its groups are `cluster`): {error}"
        ) from None
    return IndexSplitter(folds, len(data.y), f"cross-validation with {type(cv).__name__}"), []


def _count_classes(partition: Partition, repeated_rows: bool) -> np.ndarray:
    _, classes, weights = expand_observations(partition)
    return np.bincount(classes, np.rint(weights) if repeated_rows else None, partition.family.class_count)


def check_class_counts(counts: np.ndarray, fold_count: int, classes: Sequence[object]) -> list[str]:
    """Raise if a training set would lack a class, and return a note if a test set will."""
    rarest = int(np.argmin(counts))
    name, count = classes[rarest], int(counts[rarest])
    if count < 2:
        raise InputError(
            f"Class '{name}' has {'only one row' if count else 'no rows'}, too rare for cross-validation "
            "folds: set C yourself, or merge it with another class."
        )
    if count < fold_count:
        return [f"Class '{name}' has only {count} rows for {fold_count} folds, so the chosen C is noisy."]
    return []

"""Encoded rows as plain arrays: a dense block, sparse blocks and columns of category codes."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ogive.io import format_count, format_list, quote_value

if TYPE_CHECKING:
    from ogive.preprocessing.groups import RowGroups

_MIN_ROW_PRODUCT_SIZE = 500  # From this many multiplications in a row, a NumPy call for each row is faster.

UnseenCounts = Counter[tuple[str, str, str]]
"""Rows with what training lacked, by type ("missing", "level", "cell" or "range"), column and label."""


class CsrMatrix(NamedTuple):
    """A compressed sparse row matrix that needs no SciPy."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    column_count: int

    @classmethod
    def from_entries(
        cls, rows: np.ndarray, indices: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> CsrMatrix:
        """Build from entries sorted by row. Entries whose column index is -1 are dropped."""
        if len(indices) and indices.min() < 0:
            kept = np.flatnonzero(indices >= 0)
            rows, indices, values = rows[kept], indices[kept], values[kept]
        indptr = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=rows.dtype))
        return cls(indptr, indices.astype(np.int32, copy=False), values, shape[1])

    @property
    def rows(self) -> np.ndarray:
        """The row index of each entry."""
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), np.diff(self.indptr))

    def map_columns(self, new_indices: np.ndarray, column_count: int) -> CsrMatrix:
        """Move column j to `new_indices[j]`, or drop it if that is -1."""
        indices = new_indices[self.indices]
        is_kept = indices >= 0
        indptr = self.indptr - np.searchsorted(np.flatnonzero(~is_kept), self.indptr)
        return CsrMatrix(indptr, indices[is_kept], self.values[is_kept], column_count)

    def add_product(self, coef: np.ndarray, out: np.ndarray) -> None:
        """Add the product of this matrix and `coef` to `out`."""
        if coef.shape[1] > 1 and len(self.values) * coef.shape[1] > _MIN_ROW_PRODUCT_SIZE * len(out):
            for row, (start, stop) in zip(out, itertools.pairwise(self.indptr.tolist())):
                row += self.values[start:stop] @ coef.take(self.indices[start:stop], axis=0)
        else:
            for column, total in zip(coef.T, out.T):
                total += self.sum_rows(self.values * column[self.indices])

    def sum_rows(self, entries: np.ndarray) -> np.ndarray:
        """The row sums of the matrix that has `entries` in place of `values`."""
        sums, nonempty = np.zeros(len(self.indptr) - 1), np.flatnonzero(np.diff(self.indptr))
        sums[nonempty] = np.add.reduceat(entries, self.indptr[nonempty])
        return sums


class UnseenLevelEncoding(NamedTuple):
    """Rows with an unseen level. They hold `scale * frequencies` in `terms`: the mean of the known levels."""

    rows: np.ndarray
    scale: np.ndarray
    terms: np.ndarray
    frequencies: np.ndarray


@dataclass
class Design:
    """The design matrix of some rows. Its columns are dense, then sparse, then one-hot."""

    row_count: int
    dense: np.ndarray | None = None
    sparse_blocks: list[CsrMatrix] = field(default_factory=list)
    codes: np.ndarray | None = None
    """int32, with a column for each one-hot block, and -1 where a row has none of its terms."""
    level_counts: tuple[int, ...] = ()
    """The number of terms of each column of `codes`."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """The columns that were set to one value in every row."""
    unseen_encodings: list[UnseenLevelEncoding] = field(default_factory=list)
    """Added to the blocks above. Training rows have none."""
    offset: np.ndarray | None = None
    intercept: bool = True
    unseen_counts: UnseenCounts = field(default_factory=Counter)
    inestimable_rows: np.ndarray = field(default_factory=lambda: np.arange(0))
    """The indices of the rows in an empty interaction cell, whose linear predictor is arbitrary."""
    groups: "RowGroups | None" = None
    """With these, the linear predictor is the log odds that the groups make of it, and need not be linear."""

    @classmethod
    def from_zeros(
        cls, row_count: int, dense_count: int, sparse_counts: list[int], level_counts: list[int]
    ) -> Design:
        """A design of zeros, given the number of dense terms and that of each other block."""
        dense = np.zeros((row_count, dense_count), order="F") if dense_count else None
        sparse_blocks = [
            CsrMatrix(np.zeros(row_count + 1, np.intp), np.zeros(0, np.int32), np.zeros(0), count)
            for count in sparse_counts
        ]
        codes = np.full((row_count, len(level_counts)), -1, np.int32, order="F") if level_counts else None
        return cls(row_count, dense, sparse_blocks, codes, tuple(level_counts))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows by terms, without the intercept."""
        return self.row_count, self._starts[-1]

    @cached_property
    def _starts(self) -> list[int]:
        """The first term of each sparse block and each code column, and then the number of terms."""
        dense_count = 0 if self.dense is None else self.dense.shape[1]
        sparse_counts = [block.column_count for block in self.sparse_blocks]
        return np.cumsum([dense_count, *sparse_counts, *self.level_counts]).tolist()

    def _get_code_columns(self) -> list[tuple[np.ndarray, int, int]]:
        starts = self._starts[len(self.sparse_blocks) :]
        return [] if self.codes is None else list(zip(self.codes.T, starts, starts[1:]))

    @cached_property
    def sparse(self) -> Any:
        """The sparse blocks as one SciPy CSR array, or None."""
        if not self.sparse_blocks:
            return None
        from scipy import sparse

        dtype = np.int32 if sum(len(block.values) for block in self.sparse_blocks) < 2**31 else np.int64
        arrays = [
            sparse.csr_array((values, indices, indptr.astype(dtype)), (self.row_count, column_count))
            for indptr, indices, values, column_count in self.sparse_blocks
        ]
        return arrays[0] if len(arrays) == 1 else sparse.hstack(arrays, format="csr")

    @property
    def warnings(self) -> list[str]:
        """What these rows have that training lacked."""
        return describe_unseen_values(self.unseen_counts)

    @property
    def has_empty_cell(self) -> bool:
        """Whether a row has a combination of levels that training lacked, and so is not estimable."""
        return len(self.inestimable_rows) > 0

    def compute_linear_predictor(self, coef: np.ndarray) -> np.ndarray:
        """The (rows, K) linear predictor for (terms + 1, K) coefficients, whose last row is the intercept."""
        predictor = np.zeros((self.row_count, coef.shape[1]))
        if self.dense is not None:
            np.matmul(self.dense, coef[: self.dense.shape[1]], out=predictor)
        for block, start in zip(self.sparse_blocks, self._starts):
            block.add_product(coef[start : start + block.column_count], predictor)
        for codes, start, stop in self._get_code_columns():
            predictor += np.concatenate([coef[start:stop], np.zeros_like(coef[:1])]).take(codes, axis=0)
        for rows, scale, terms, frequencies in self.unseen_encodings:
            predictor[rows] += np.outer(scale, frequencies @ coef[terms])
        if self.intercept:
            predictor += coef[-1]
        if self.offset is not None:
            predictor += self.offset[:, None]
        if self.groups is not None:
            predictor[:, 0] = self.groups.compute_log_odds(predictor[:, 0])
        return predictor

    def get_row(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The term indices and values of one row: every dense term, and the other non-zero ones."""
        dense = np.zeros(0) if self.dense is None else self.dense[index]
        entries = [(np.arange(len(dense)), dense)]
        for block, start in zip(self.sparse_blocks, self._starts):
            span = slice(block.indptr[index], block.indptr[index + 1])
            entries.append((start + block.indices[span], block.values[span]))
        for codes, start, _ in self._get_code_columns():
            if codes[index] >= 0:
                entries.append((np.array([start + codes[index]]), np.ones(1)))
        for rows, scales, terms, frequencies in self.unseen_encodings:
            entries += [(terms, scale * frequencies) for scale in scales[rows == index]]
        indices, values = zip(*entries)
        return np.concatenate(indices), np.concatenate(values)

    def toarray(self) -> np.ndarray:
        """The whole matrix as a dense array."""
        array = np.zeros(self.shape)
        if self.dense is not None:
            array[:, : self.dense.shape[1]] = self.dense
        for block, start in zip(self.sparse_blocks, self._starts):
            array[block.rows, start + block.indices] = block.values
        for codes, start, _ in self._get_code_columns():
            array[codes >= 0, start + codes[codes >= 0]] = 1
        for rows, scale, terms, frequencies in self.unseen_encodings:
            array[np.ix_(rows, terms)] += np.outer(scale, frequencies)
        return array

    def compute_weighted_sums(self, weights: np.ndarray, center: np.ndarray | None = None) -> np.ndarray:
        """Each term's weighted sum, or its weighted sum of squared deviations from `center`.

        `unseen_encodings` are not included.
        """
        sums: list[np.ndarray] = [np.zeros(0)]
        if (dense := self.dense) is not None:
            sums.append(weights @ (dense if center is None else (dense - center[: dense.shape[1]]) ** 2))
        for block, start, stop in zip(self.sparse_blocks, self._starts, self._starts[1:]):
            entry_weights, (_, indices, values, count) = weights[block.rows], block
            if center is None:
                sums.append(np.bincount(indices, entry_weights * values, count))
            else:
                means = center[start:stop]
                zero_weights = np.maximum(weights.sum() - np.bincount(indices, entry_weights, count), 0)
                squares = np.bincount(indices, entry_weights * (values - means[indices]) ** 2, count)
                sums.append(squares + zero_weights * means**2)
        for codes, start, stop in self._get_code_columns():
            totals = np.bincount(np.add(codes, 1, dtype=np.intp), weights, stop - start + 1)[1:]
            if center is not None:
                means = center[start:stop]
                totals = totals * (1 - means) ** 2 + np.maximum(weights.sum() - totals, 0) * means**2
            sums.append(totals)
        return np.concatenate(sums)


def describe_unseen_values(unseen_counts: UnseenCounts) -> list[str]:
    """A warning for each column or interaction that held something not seen in training."""
    groups: dict[tuple[str, str], Counter[str]] = {}
    for (kind, name, label), row_count in unseen_counts.items():
        groups.setdefault((kind, name), Counter())[label] = row_count
    templates = {
        "fixed_effects": "{name} has a level without an estimated effect in {rows}, scored as the average "
        "level.",
        "random_intercepts": "{name} has a level not seen in training in {rows}, scored by averaging over "
        "its random intercept.",
        "missing": "{name} is missing in {rows}, scored at its training mean.",
        "level": "{name} has a level not seen in training in {rows} ({labels}), scored as the average level.",
        "range": "{name} is far outside its training range ({labels}) in {rows}; check its units.",
        "cell": "{name} has a combination of levels not seen in training in {rows} ({labels}), "
        "where the probability is not estimable; such rows get no prediction.",
    }
    return [
        templates[kind].format(
            name=quote_value(name),
            rows=format_count(counts.total(), "row"),
            labels=format_list([label for label, _ in counts.most_common(3)]) + "..." * (len(counts) > 3),
        )
        for (kind, name), counts in groups.items()
    ]

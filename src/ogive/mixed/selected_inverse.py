"""The log-determinant of the posterior precision of several factors' effects, and part of its inverse.

The precision is I + A.T @ diag(curvature) @ A, where row i of A holds each factor's standard deviation at the
row's level. Eliminating the first factor leaves a Schur complement with a dense block for each connected
component: one large block for crossed factors, and many small ones for nested factors.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from ogive.backends import grouped_kernels
from ogive.errors import InputError
from ogive.mixed.levels import Levels

MAX_BLOCK_ENTRIES = 10**8
"""The limit on the Schur complement, which is one block of 10,000 levels."""
MIN_IN_PLACE_SIZE = 200
"""Smaller blocks are inverted together, in a copy."""


class SelectedInverse:
    """The sparsity pattern, which is analysed once. The blocks are packed into one vector, by size."""

    def __init__(self, levels: Levels) -> None:
        self.levels, split = levels, levels.spans[0].stop
        self.codes = levels.codes[1:].astype(np.intp) - split
        components = levels.label_components(0, range(1, len(levels.codes)))[split:]
        sizes = np.bincount(components)[components]
        if sizes.sum() > MAX_BLOCK_ENTRIES:
            raise InputError(
                f"The option random_intercepts has {sizes.max():,} crossed levels outside its largest "
                f"column, and the limit is about {MAX_BLOCK_ENTRIES**0.5:,.0f}: use fixed_effects."
            )
        # Entry (a, b) of a block is at row_offsets[a] + column_offsets[b].
        order = np.lexsort((components, sizes))
        self.row_offsets, self.column_offsets = np.empty((2, len(order)), np.intp)
        self.row_offsets[order] = np.cumsum(sizes[order]) - sizes[order]
        self.column_offsets[order] = (
            np.arange(len(order)) - np.searchsorted(sizes[order], sizes[order])
        ) % sizes[order]
        self.block_sizes, level_counts = np.unique(sizes, return_counts=True)
        self.block_bounds = np.cumsum(self.block_sizes * level_counts)

        # The pairs of a level of the first factor and another level that share a row.
        keys, self.pair_index = np.unique(
            levels.codes[0].astype(np.intp) * len(order) + self.codes, return_inverse=True
        )
        self.pair_first, pair_other = np.divmod(keys, len(order))
        self.indptr = np.searchsorted(self.pair_first, np.arange(split + 1))
        self.pair_offsets = self.row_offsets[pair_other], self.column_offsets[pair_other]

    def compute(self, curvature: np.ndarray, sds: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log-determinant, and the posterior covariances of each row's predictor.

        Entry (k, i) is the covariance of row i's predictor with its standardised effect in factor k.
        """
        first_codes, first_sd, other_sds = self.levels.codes[0], sds[0], sds[1:]
        diagonal = 1 + first_sd**2 * np.bincount(first_codes, curvature)
        coupling = first_sd * np.bincount(self.pair_index.ravel(), np.outer(other_sds, curvature).ravel())
        slopes = coupling / diagonal[self.pair_first]

        entries = self.row_offsets[self.codes][:, None] + self.column_offsets[self.codes]
        products = np.multiply.outer(np.outer(other_sds, other_sds), curvature)
        matrix = np.bincount(entries.ravel(), products.ravel(), self.block_bounds[-1])
        matrix[self.row_offsets + self.column_offsets] += 1
        grouped_kernels.subtract_outer_products(self.indptr, coupling, slopes, *self.pair_offsets, matrix)

        log_determinant = np.log(diagonal).sum()
        for size, packed in zip(self.block_sizes, np.split(matrix, self.block_bounds[:-1])):
            log_determinant += _invert_in_place(packed.reshape(-1, size, size))

        # Takahashi's equations give the first factor's entries of the inverse from those of the blocks.
        product = np.empty(len(slopes))
        grouped_kernels.multiply_on_pattern(self.indptr, slopes, *self.pair_offsets, matrix, product)
        variances = 1 / diagonal + np.bincount(self.pair_first, product * slopes)
        cross = -product[self.pair_index]
        first = first_sd * variances[first_codes] + other_sds @ cross
        return float(log_determinant), np.vstack([first, first_sd * cross + other_sds @ matrix[entries]])


def _invert_in_place(blocks: np.ndarray) -> float:
    """Invert a stack of positive definite matrices, and return the sum of their log-determinants."""
    if blocks.shape[1] < MIN_IN_PLACE_SIZE:
        log_determinant = np.linalg.slogdet(blocks)[1].sum()
        blocks[:] = np.linalg.inv(blocks)
        return log_determinant
    log_determinant = 0.0
    for block in blocks:
        factor = dpotrf(block.T, clean=False, overwrite_a=True)[0]
        log_determinant += 2 * np.log(factor.diagonal()).sum()
        dpotri(factor, overwrite_c=True)
        for index, row in enumerate(block):
            row[index:] = block[index:, index]
    return log_determinant

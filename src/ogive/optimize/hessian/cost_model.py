"""Estimated costs, in nanoseconds. They come from sizes and are never measured, so a fit is reproducible."""

import math

from ogive.data.dataset import DatasetStatistics

MAX_MATRIX_ORDER = 5000
"""No dense matrix holds more than the square of this many numbers."""

# A pass costs a fixed part, and (a constant, a constant for each linear predictor) for each item.
PASS_OVERHEAD = 1e5
PASS_PER_DENSE_ENTRY = (0.59, 0.06)
PASS_PER_SPARSE_ENTRY = (1.6, 0.6)
PASS_PER_ROW = (0, 8)
PASS_PER_COLUMN = (0, 15)

# A Gram matrix, for each row that enters it.
GRAM_OVERHEAD = 20
GRAM_PER_DENSE_ENTRY = 1.5
GRAM_PER_SPARSE_ENTRY = 2
GRAM_PER_SPARSE_PRODUCT = 1
GRAM_PER_DENSE_PRODUCT = 0.016  # In float32; float64 costs twice this.

# A sample of the softmax Hessian's terms.
SAMPLE_PER_CLASS_PAIR, SAMPLE_PER_PROBABILITY = 12_000, 4
SAMPLE_PER_TERM = (60, 5)

# Dense float64 linear algebra.
BLOCK_OVERHEAD = 3e5
PER_COPIED_ENTRY = 8
PER_MULTIPLY_ADD = 0.035
PER_CHOLESKY_CUBE = 0.02
PER_COORDINATE_DESCENT_ENTRY = 20


class CostModel:
    """What the operations of a fit cost on one data set."""

    def __init__(self, statistics: DatasetStatistics, pair_grams_cost: float = math.inf) -> None:
        """`pair_grams_cost` is that of one row in the whole softmax Hessian by pairs of classes."""
        self._pair_grams_cost = pair_grams_cost
        self._row_count, self._dense_count = statistics.row_count, statistics.dense_column_count
        self._predictor_count = statistics.family.predictor_count
        items = (
            (statistics.row_count * statistics.dense_column_count, PASS_PER_DENSE_ENTRY),
            (statistics.sparse_entry_count, PASS_PER_SPARSE_ENTRY),
            (statistics.row_count, PASS_PER_ROW),
            (statistics.column_count, PASS_PER_COLUMN),
        )
        self.pass_cost = PASS_OVERHEAD + sum(
            count * (fixed + each * self._predictor_count) for count, (fixed, each) in items
        )
        """Of one evaluation of the loss and its gradient."""
        dense, sparse = self._dense_count, statistics.sparse_entry_count / max(statistics.row_count, 1)
        self.gram_row_cost = (
            GRAM_OVERHEAD
            + dense * (GRAM_PER_DENSE_ENTRY + GRAM_PER_DENSE_PRODUCT * dense)
            + sparse * (GRAM_PER_SPARSE_ENTRY + GRAM_PER_SPARSE_PRODUCT * (sparse + dense))
        )
        """Of one row in a float32 Gram matrix of all columns."""
        self.term_cost = self.gram_row_cost + GRAM_PER_DENSE_PRODUCT * dense**2
        self.term_cost += SAMPLE_PER_TERM[0] + SAMPLE_PER_TERM[1] * self._predictor_count
        """Of one (row, class pair) term in a sample of the softmax Hessian."""

    def estimate_cholesky(self, order: int) -> float:
        """Return the cost of factorising a float64 matrix."""
        return order**2 * (PER_COPIED_ENTRY + PER_CHOLESKY_CUBE * order)

    def estimate_exact_hessian(self, order: int, row_fraction: float = 1.0) -> float:
        """Return the cost of computing and factorising the Hessian over `order` coefficients."""
        row_cost, overhead = order * (PER_COPIED_ENTRY + PER_MULTIPLY_ADD * order), BLOCK_OVERHEAD
        if self._predictor_count == 1:  # A single Gram matrix, which keeps sparse columns sparse.
            all_columns = self.gram_row_cost + GRAM_PER_DENSE_PRODUCT * self._dense_count**2
            row_cost, overhead = min(GRAM_OVERHEAD + row_cost, all_columns), 0
        row_cost = min(row_cost, self._pair_grams_cost)
        return overhead + row_fraction * self._row_count * row_cost + self.estimate_cholesky(order)

    def estimate_joint_sample(self, order: int, term_count: float) -> float:
        """Return the cost of sampling and factorising the whole softmax Hessian of dense columns."""
        class_count = self._predictor_count
        overhead = SAMPLE_PER_CLASS_PAIR * math.comb(class_count, 2) + PER_COPIED_ENTRY * order**2
        drawing = SAMPLE_PER_PROBABILITY * self._row_count * class_count
        return overhead + drawing + term_count * self.term_cost + self.estimate_cholesky(order)

    def estimate_schur_hessian(self, order: int, retained_count: int) -> float:
        """Return the cost of a Schur complement of size `retained_count` for each linear predictor."""
        elimination = order * retained_count * (PER_COPIED_ENTRY + PER_MULTIPLY_ADD * retained_count)
        gram = self._row_count * self.gram_row_cost
        return self._predictor_count * (gram + elimination + self.estimate_cholesky(retained_count))

    def estimate_proximal_step(self, order: int) -> float:
        """Return the cost of coordinate descent on a dense matrix."""
        return PER_COORDINATE_DESCENT_ENTRY * order**2

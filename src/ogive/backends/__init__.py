"""Implementations of `DesignMatrix`, and the threads that they run on."""

from ogive.backends.cpu.adaptive_dual_ascent import AdaptiveDualAscent
from ogive.backends.cpu.batched_logit import (
    BatchFactor,
    BatchLayout,
    BatchRows,
    LogitSums,
    find_column_adjacency,
)
from ogive.backends.cpu.construction import as_design_matrix, as_single_precision, build_design_matrix
from ogive.backends.cpu.dual_ascent import DualAscent, create_dual_ascent
from ogive.backends.cpu.kernels import grouped as grouped_kernels
from ogive.backends.cpu.label_batch import BATCH_SIZE, BatchHistory, BatchSums, run_batch_pass
from ogive.backends.cpu.multinomial.class_pairs import (
    compute_pair_grams,
    estimate_pair_grams_cost,
    sample_pair_grams,
)
from ogive.backends.cpu.row_blocks import (
    compute_expected_information,
    evaluate_intervals,
    multiply_sparse_left,
)
from ogive.backends.cpu.sampling import sample_rows
from ogive.backends.cpu.small_newton import run_small_newton
from ogive.backends.cpu.sparse_gram import (
    SparseFactorBuilder,
    SparseGramBuilder,
    SparseQuadratic,
    count_row_products,
    wrap_gram,
)
from ogive.backends.cpu.storage import cast_to_float, make_readonly_view
from ogive.backends.cpu.thread_pool import (
    map_parallel,
    map_ranges_parallel,
    serial_blas,
)
from ogive.parallel import MIN_WORK_PER_THREAD, get_thread_count, limit_threads

__all__ = [
    "BATCH_SIZE",
    "BatchFactor",
    "BatchLayout",
    "BatchRows",
    "LogitSums",
    "find_column_adjacency",
    "BatchHistory",
    "BatchSums",
    "run_batch_pass",
    "grouped_kernels",
    "MIN_WORK_PER_THREAD",
    "DualAscent",
    "AdaptiveDualAscent",
    "SparseFactorBuilder",
    "SparseGramBuilder",
    "SparseQuadratic",
    "as_design_matrix",
    "as_single_precision",
    "build_design_matrix",
    "cast_to_float",
    "compute_pair_grams",
    "count_row_products",
    "create_dual_ascent",
    "estimate_pair_grams_cost",
    "get_thread_count",
    "limit_threads",
    "make_readonly_view",
    "map_parallel",
    "map_ranges_parallel",
    "compute_expected_information",
    "evaluate_intervals",
    "multiply_sparse_left",
    "run_small_newton",
    "sample_pair_grams",
    "sample_rows",
    "serial_blas",
    "wrap_gram",
]

"""A full-rank, well-conditioned basis for the columns of a model."""

from ogive.inference.basis.duplicates import merge_duplicate_rows
from ogive.inference.basis.model_basis import (
    MAX_PARAMETERS,
    ModelBasis,
    build_basis,
    drop_zero_weight_rows,
    find_aliases,
    limit_blas_threads,
    subsample_rows,
)
from ogive.inference.basis.standardization import Standardization

__all__ = [
    "MAX_PARAMETERS",
    "ModelBasis",
    "Standardization",
    "build_basis",
    "drop_zero_weight_rows",
    "find_aliases",
    "limit_blas_threads",
    "merge_duplicate_rows",
    "subsample_rows",
]

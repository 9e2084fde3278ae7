"""The design matrix interface, and the factorisations that do not depend on a backend."""

from ogive.linalg.bordered import BorderedFactor, BorderedTridiagonal
from ogive.linalg.cholesky import Cholesky, factorize_pivoted
from ogive.linalg.design_matrix import Array, DesignMatrix, LossGradient
from ogive.linalg.row_space import RowSpace

__all__ = [
    "Array",
    "BorderedFactor",
    "BorderedTridiagonal",
    "Cholesky",
    "DesignMatrix",
    "LossGradient",
    "RowSpace",
    "factorize_pivoted",
]

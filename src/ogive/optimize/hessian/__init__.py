"""Approximations of the loss's Hessian. They decide how many passes a fit takes, never where it ends."""

from ogive.optimize.hessian.base import ColumnMoments, HessianApproximation, center_gradient, uncenter_step
from ogive.optimize.hessian.cost_model import MAX_MATRIX_ORDER, CostModel
from ogive.optimize.hessian.exact import DenseHessian
from ogive.optimize.hessian.selection import HessianSelector
from ogive.optimize.hessian.sparse import SparseHessian

__all__ = [
    "MAX_MATRIX_ORDER",
    "ColumnMoments",
    "CostModel",
    "DenseHessian",
    "HessianApproximation",
    "HessianSelector",
    "SparseHessian",
    "center_gradient",
    "uncenter_step",
]

"""Local models for an objective with an L1 term or bounds."""

from ogive.optimize.nonsmooth.orthantwise import OrthantwiseModel, compute_orthantwise_step
from ogive.optimize.nonsmooth.proximal import DenseProximalModel
from ogive.optimize.nonsmooth.sparse import SparseProximalModel

__all__ = ["DenseProximalModel", "OrthantwiseModel", "SparseProximalModel", "compute_orthantwise_step"]

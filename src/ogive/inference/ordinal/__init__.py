"""Inference for the ordinal family. With the thresholds profiled out, the slopes are like any others."""

from ogive.inference.ordinal.covariance import OrdinalCovariance, compute_ordinal_covariance
from ogive.inference.ordinal.likelihood import ProfiledLikelihood
from ogive.inference.ordinal.separation import diagnose_ordinal_separation, fit_ordinal_mle

__all__ = [
    "OrdinalCovariance",
    "ProfiledLikelihood",
    "compute_ordinal_covariance",
    "diagnose_ordinal_separation",
    "fit_ordinal_mle",
]

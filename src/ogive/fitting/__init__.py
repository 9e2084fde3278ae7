"""`ogive.fit`: from a table to a `Model`. Importing this package does not import Numba."""

from ogive.fitting.api import fit, fit_with
from ogive.fitting.options import Options

__all__ = ["Options", "fit", "fit_with"]

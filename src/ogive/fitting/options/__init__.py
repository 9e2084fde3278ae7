"""The options of a fit: their definitions, valid values and compatibility rules."""

from ogive.fitting.options import rules
from ogive.fitting.options.definitions import Options

__all__ = ["Options", "rules"]

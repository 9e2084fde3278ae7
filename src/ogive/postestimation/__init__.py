"""Tests, contrasts, margins, tables and influence measures of a fitted model.

`data` is whatever `ogive.fit` accepts, with its reading options. Results are polars tables.
"""

from typing import TYPE_CHECKING, Any

from ogive.model.wald import compute_nonlinearity_tests
from ogive.postestimation.contrasts import compute_contrast, compute_joint_test
from ogive.postestimation.margins import EffectScale, compute_margins, marginal_effects
from ogive.postestimation.odds_ratios import (
    TableFormat,
    format_odds_ratios,
    tabulate_odds_ratios,
    write_odds_ratios,
)
from ogive.postestimation.pooling import pool_models

if TYPE_CHECKING:
    from ogive.postestimation.diagnostics import (
        column_tests,
        compare,
        compute_proportional_odds_tests,
        influence,
        variance_inflation,
    )

__all__ = [
    "EffectScale",
    "TableFormat",
    "column_tests",
    "compare",
    "compute_contrast",
    "compute_joint_test",
    "compute_margins",
    "compute_nonlinearity_tests",
    "compute_proportional_odds_tests",
    "format_odds_ratios",
    "influence",
    "marginal_effects",
    "pool_models",
    "tabulate_odds_ratios",
    "variance_inflation",
    "write_odds_ratios",
]


def __getattr__(name: str) -> Any:
    """The diagnostics are imported on first use: they refit the model, which needs Numba and SciPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ogive.postestimation import diagnostics

    return getattr(diagnostics, name)

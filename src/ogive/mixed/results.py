"""The result of a grouped fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ogive.mixed.design import GroupedDesign


class FactorEffects(NamedTuple):
    """The estimated intercepts of one factor."""

    levels: np.ndarray
    """The caller's code of each level that has an estimate."""
    effects: np.ndarray
    variances: np.ndarray
    """The variance of each effect given the coefficients and the other factors' effects."""
    loadings: np.ndarray
    """The rows that the effects add to the root of the coefficients' covariance."""
    sd: float | None = None
    """The standard deviation of random intercepts."""
    sd_loadings: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupedFit:
    """A conditional, fixed-effect or random-intercept fit."""

    design: GroupedDesign
    theta: np.ndarray
    theta_root: np.ndarray
    """`theta_root @ theta_root.T` is the covariance of `theta`."""
    log_likelihood: float
    null_log_likelihood: float
    parameter_count: int
    cluster_count: int | None
    factors: list[FactorEffects] = field(default_factory=list)
    """In the caller's order. Strata have none."""
    quadrature_points: int | None = None
    notes: list[str] = field(default_factory=list)


def split_effects(
    design: GroupedDesign,
    effects: np.ndarray,
    variances: np.ndarray,
    loadings: np.ndarray,
    sds: Sequence[tuple] = (),
) -> list[FactorEffects]:
    """Divide arrays over all levels among the factors, in the caller's order. `sds` has (sd, loadings)."""
    levels = design.levels
    factors = [
        FactorEffects(source, effects[span], variances[span], loadings[span], *sd)
        for source, span, sd in zip(levels.source_levels, levels.spans, sds or [()] * len(levels.spans))
    ]
    return [factors[k] for k in np.argsort(levels.factor_order)]

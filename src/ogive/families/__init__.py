"""Response distributions and link functions. They need no Numba, so that a fitted model can import them."""

from ogive.families.base import Family
from ogive.families.binomial import Binomial
from ogive.families.conditional import StratumBatch, build_stratum_batches
from ogive.families.links import LINKS, CLogLog, Link, LinkName, Logit, Probit, compute_sigmoid, get_link
from ogive.families.multinomial import Multinomial
from ogive.families.ordinal import (
    MAX_REPORTED_CLASSES,
    IntervalLoss,
    Ordinal,
    group_adjacent_classes,
    name_reported_classes,
)

__all__ = [
    "StratumBatch",
    "build_stratum_batches",
    "LINKS",
    "MAX_REPORTED_CLASSES",
    "Binomial",
    "CLogLog",
    "Family",
    "IntervalLoss",
    "Link",
    "LinkName",
    "Logit",
    "Multinomial",
    "Ordinal",
    "Probit",
    "compute_sigmoid",
    "get_family",
    "get_link",
    "group_adjacent_classes",
    "name_reported_classes",
]


def get_family(class_count: int) -> Family:
    """Return the default family for `class_count` unordered classes."""
    return Binomial() if class_count == 2 else Multinomial(int(class_count))

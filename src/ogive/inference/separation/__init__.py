"""Whether the maximum-likelihood estimate exists and, if not, which columns separate the classes.

It exists unless some direction raises every row's own class against each other class (Albert and Anderson,
1984). Cheap proofs come first: a column that occurs in one class only shows that it does not exist, and a fit
with a short Newton step shows that it does. Linear programs decide the remaining cases.
"""

from ogive.inference.separation.diagnosis import (
    classify_separation,
    diagnose_separation,
    find_separating_columns,
)
from ogive.inference.separation.existence import MLE_EXISTENCE_BOUND, fit_trial_mle

__all__ = [
    "MLE_EXISTENCE_BOUND",
    "classify_separation",
    "diagnose_separation",
    "find_separating_columns",
    "fit_trial_mle",
]

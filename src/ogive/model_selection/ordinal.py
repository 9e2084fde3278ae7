"""Cross-validation of the ordinal family, whose fits hold thresholds in place of the intercept."""

from collections.abc import Sequence

import numpy as np

from ogive.data import Dataset, apply_class_weights, compute_statistics
from ogive.families import Ordinal
from ogive.linalg import Array
from ogive.model_selection.cross_validator import CrossValidator, Fold
from ogive.model_selection.scorers import score_log_loss
from ogive.optimize import Penalty, Solution
from ogive.optimize.ordinal import set_thresholds, solve_ordinal, split_coefficients


class OrdinalCrossValidator(CrossValidator):
    """A `CrossValidator` by log loss. Coefficients have the layout of `solve_ordinal`."""

    def solve_fold(self, fold: Fold, penalty: Penalty, start: Solution | Array | None) -> Solution:
        """See `CrossValidator`."""
        guess = start.coef if isinstance(start, Solution) else start
        return solve_ordinal(fold.train, penalty, start=guess, rough=True)

    def score_objective(self, test: Dataset, coefs: Sequence[Array]) -> Array:
        """See `CrossValidator`."""
        test, family = (
            test.map_partitions(apply_class_weights, self.class_weight),
            compute_statistics(test).family,
        )
        assert isinstance(family, Ordinal)
        fits = (split_coefficients(coef, family) for coef in coefs)
        return np.concatenate(
            [
                score_log_loss(test.map_partitions(set_thresholds, thresholds), [coef])
                for coef, thresholds in fits
            ]
        )

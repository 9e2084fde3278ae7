"""Held-out losses on a geometric grid of C, which grows until it brackets the best value."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ogive.data import compute_statistics
from ogive.errors import InputError
from ogive.linalg import Array
from ogive.model_selection.cross_validator import CrossValidator, find_defined_folds
from ogive.optimize import Penalty, Solution
from ogive.progress import report_progress

LOSS_RTOL = 1e-5
"""A relative decrease in held-out loss below this does not justify a weaker penalty."""
MIN_BRACKET_RATIO = 2.5
"""An end of the grid is at least this factor away from the best C."""
MIN_PLATEAU_STEPS = 2

type WarmStarts = list[Solution | Array | None]
"""A start for each fold of a curve."""


class Grid(NamedTuple):
    """The candidates `initial_C * ratio**index`, for whole indices of either sign."""

    build_penalty: Callable[[float], Penalty]
    initial_C: float
    ratio: float
    min_C: float
    max_C: float
    inactive_C: float
    """Below this, the penalty still shrinks some column to zero, so a plateau is inconclusive."""
    fluctuation: float
    """A relative increase in held-out loss above this is not noise."""

    def get_C(self, index: int) -> float:
        """Return the candidate at `index`."""
        return self.initial_C * self.ratio**index

    def has_index(self, index: int) -> bool:
        """Return whether the candidate at `index` is within the limits."""
        return self.min_C <= self.get_C(index) <= self.max_C


class Trial(NamedTuple):
    """The means over a curve's folds at one C. The coefficients are in float32."""

    loss: float
    score: float
    coef: Array


def select_best_index(trials: dict[int, Trial]) -> int:
    """Break a tie in the score by the loss, and a near tie in the loss in favour of the smaller C."""
    best, *others = sorted(trials)
    for index in others:
        trial, incumbent = trials[index], trials[best]
        if trial.score != -trial.loss and trial.score != incumbent.score:
            best = index if trial.score > incumbent.score else best
        elif trial.loss < incumbent.loss * (1 - LOSS_RTOL):
            best = index
    return best


class ValidationCurve:
    """The trials of some of a validator's folds, by index in the grid."""

    def __init__(self, validator: CrossValidator, fold_indices: Iterable[int], grid: Grid) -> None:
        self.validator, self.grid = validator, grid
        self.scorers = [validator.score_objective, *filter(None, [validator.scorer])]
        self.folds = [validator.build_fold(index) for index in fold_indices]
        self.trials: dict[int, Trial] = {}
        self.undefined_fold_count = 0
        for fold in self.folds:
            if not (class_weight_sums := compute_statistics(fold.train).class_weight_sums).all():
                name = validator.classes[int(np.argmin(class_weight_sums))]
                raise InputError(f"Class '{name}' is too rare for these folds: one trains without it. Set C.")

    def evaluate_index(self, index: int, starts: WarmStarts) -> None:
        """Fit and score each fold at one C, and replace its entry of `starts` by the fit."""
        C, validator = self.grid.get_C(index), self.validator
        report_progress(f"Cross-validating C = {C:.3g}")
        penalty, scores, total = self.grid.build_penalty(C), [], np.zeros((), np.float32)
        for number, fold in enumerate(self.folds):
            fit = validator.solve_fold(fold, penalty, starts[number])
            starts[number], total = fit, total + fit.coef.astype(np.float32)
            scores.append(validator.score_fold(fold, [penalty], [fit.coef], self.scorers)[:, 0])
        is_defined = find_defined_folds(np.array(scores))
        self.undefined_fold_count = max(self.undefined_fold_count, int(np.count_nonzero(~is_defined)))
        means = np.mean(scores, axis=0, where=is_defined[:, None])
        self.trials[index] = Trial(-means[0], means[-1], total / len(self.folds))

    def extend_until_bracketed(self, stride: int = 1) -> None:
        """Evaluate every `stride`-th candidate from the initial one, upward and then downward."""
        starts: WarmStarts = [None] * len(self.folds)
        self.evaluate_index(0, starts)
        initial_starts: WarmStarts = [fit.coef for fit in starts if isinstance(fit, Solution)]
        for step, fits in (stride, starts), (-stride, initial_starts):
            end = 0
            while self.grid.has_index(end + step) and not self._is_bracketed(end, step > 0):
                end += step
                self.evaluate_index(end, fits)

    def _is_bracketed(self, end: int, is_upper_end: bool) -> bool:
        """Test whether the index `end` lies far enough beyond the best one."""
        distance = abs(end - select_best_index(self.trials))
        if not distance:
            return False
        loss = self.trials[end].loss
        min_loss = min(trial.loss for index, trial in self.trials.items() if index != end)
        if loss > (1 + self.grid.fluctuation) * min_loss:
            return self.grid.ratio**distance >= MIN_BRACKET_RATIO
        is_plateau = distance >= MIN_PLATEAU_STEPS and loss >= min_loss * (1 - LOSS_RTOL)
        return is_plateau and (not is_upper_end or self.grid.get_C(end) >= self.grid.inactive_C)

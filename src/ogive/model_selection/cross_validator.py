"""The weighting and scoring of folds, which every search shares."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ogive.data import Dataset, apply_class_weights
from ogive.errors import InputError
from ogive.linalg import Array
from ogive.model_selection.leave_one_out import LeaveOneOutSplitter, compute_leave_one_out_predictor
from ogive.model_selection.scorers import Scorer, score_log_loss
from ogive.model_selection.splitters import Splitter
from ogive.optimize import Penalty, Solution, solve


class Fold(NamedTuple):
    """A training set, with class weights, and a test set, without them."""

    train: Dataset
    test: Dataset


@dataclass(frozen=True)
class CrossValidator:
    """A dataset without class weights, its folds, and the criterion that compares fits.

    As in scikit-learn, `scorer` sees sample weights and never class weights. Without a scorer, the criterion
    is `score_objective`.
    """

    data: Dataset
    splitter: Splitter
    classes: Sequence[object]
    class_weight: Array | None = None
    scorer: Scorer | None = None
    intercept: bool = True

    @property
    def is_leave_one_out(self) -> bool:
        """Whether held-out predictions are approximated from one fit on all rows."""
        return isinstance(self.splitter, LeaveOneOutSplitter)

    def build_fold(self, fold_index: int) -> Fold:
        """Select the training and test sets of one fold."""
        train = self.data.map_partitions(self.splitter.select_rows, fold_index, False)
        test = self.data.map_partitions(self.splitter.select_rows, fold_index, True)
        return Fold(train.map_partitions(apply_class_weights, self.class_weight), test)

    def solve_fold(self, fold: Fold, penalty: Penalty, start: Array | Solution | None) -> Solution:
        """Fit a training set, accurately enough to rank penalties."""
        # Leave-one-out's Newton step assumes the optimum.
        return solve(
            fold.train, penalty, intercept=self.intercept, start=start, rough=not self.is_leave_one_out
        )

    def score_objective(self, test: Dataset, coefs: Sequence[Array]) -> Array:
        """The `Scorer` of the loss that the fit minimises: the negative log loss under class weights."""
        return score_log_loss(test.map_partitions(apply_class_weights, self.class_weight), coefs)

    def score_fold(
        self, fold: Fold, penalties: Iterable[Penalty], coefs: Sequence[Array], scorers: Sequence[Scorer]
    ) -> Array:
        """Score the fits to `fold.train` under each penalty. The result has shape (scorers, penalties)."""
        if not self.is_leave_one_out:
            return np.array([scorer(fold.test, coefs) for scorer in scorers])
        train: Any = fold.train  # in memory
        test: Any = fold.test
        scores = []
        for penalty, coef in zip(penalties, coefs):
            # Under zero coefficients, a scorer takes the offset as the linear predictor.
            test = replace(test, offset=compute_leave_one_out_predictor(train, penalty, coef, self.intercept))
            scores.append([scorer(test, [np.zeros_like(coef)])[0] for scorer in scorers])
        return np.transpose(scores)


def find_defined_folds(scores: Array) -> Array:
    """Return a mask of the folds (the first axis) whose scores are all defined. Only these are averaged."""
    is_defined = ~np.isnan(scores).reshape(len(scores), -1).any(axis=1)
    if not is_defined.any():
        raise InputError("The option scoring is undefined on every fold, which may lack a class: lower cv.")
    return is_defined

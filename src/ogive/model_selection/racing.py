"""Racing (Maron and Moore, 1994): further folds fit only the leading values of C, until they agree.

The first fold traces the whole validation curve. Folds differ far more in their level of loss than in the
shape of their curves, so each curve is shifted to the level of the others before they are averaged.
"""

import numpy as np

from ogive.data import DatasetStatistics
from ogive.model_selection.cross_validator import CrossValidator
from ogive.model_selection.validation_curve import Grid, Trial, ValidationCurve, WarmStarts, select_best_index

MIN_PASS_WORK = 1_000_000
"""Stored values times linear predictors. A smaller problem can afford every fold at every C."""
MIN_MINORITY_ROWS = 1000
"""With fewer rows outside the largest class, folds could agree by chance."""
MAX_REGRET = 2e-3
"""Folds agree if, on average, the pooled choice loses at most this fraction against each one's own best."""


def is_worth_racing(statistics: DatasetStatistics) -> bool:
    """Return whether fits are slow, and a fold has enough held-out rows to locate the best C."""
    entry_count = statistics.row_count * statistics.dense_column_count + statistics.sparse_entry_count
    minority_share = 1 - statistics.class_weight_sums.max() / statistics.class_weight_sums.sum()
    return (
        entry_count * statistics.family.predictor_count >= MIN_PASS_WORK
        and statistics.row_count * minority_share >= MIN_MINORITY_ROWS
    )


def race_folds(validator: CrossValidator, grid: Grid, stride: int) -> tuple[dict[int, Trial], int]:
    """Return the pooled trials and the number of folds used. The first fold skips by `stride` at first."""
    curves = [ValidationCurve(validator, [0], grid)]
    curves[0].extend_until_bracketed(stride)
    pooled = curves[0].trials
    while True:
        leader = select_best_index(pooled)
        indices = [index for index in range(leader - 1, leader + 2) if grid.has_index(index)]
        if behind := [curve for curve in curves if not curve.trials.keys() >= set(indices)]:
            _evaluate_missing(behind[0], indices, pooled)
            pooled = _pool_curves([curve.trials for curve in curves])
        elif len(curves) == validator.splitter.fold_count or _have_agreed(curves, leader):
            return pooled, len(curves)
        else:
            curves.append(ValidationCurve(validator, [len(curves)], grid))


def _evaluate_missing(curve: ValidationCurve, indices: list[int], pooled: dict[int, Trial]) -> None:
    """Evaluate those of the ascending `indices` that `curve` lacks, each from the nearest fit."""
    starts: WarmStarts = []
    for index in indices:
        if index in curve.trials:
            starts = []
            continue
        # Another fold has trained on this one's test rows, so its fit is used only for want of any other.
        known = curve.trials or pooled
        starts = starts or [known[min(known, key=lambda other: (abs(other - index), other))].coef]
        curve.evaluate_index(index, starts)


def _pool_curves(curves: list[dict[int, Trial]]) -> dict[int, Trial]:
    """Average the folds' losses, with each fold's level removed where only some of them have a trial."""
    pooled: dict[int, list[float]] = {index: [trial.loss] for index, trial in curves[0].items()}
    levels = [0.0]
    for curve in curves[1:]:
        shared = curve.keys() & pooled.keys()
        levels.append(float(np.mean([curve[index].loss - np.mean(pooled[index]) for index in shared])))
        for index, trial in curve.items():
            pooled.setdefault(index, []).append(trial.loss - levels[-1])
    coefs = {index: trial.coef for curve in reversed(curves) for index, trial in curve.items()}
    losses = {index: float(np.mean(values) + np.mean(levels)) for index, values in pooled.items()}
    return {index: Trial(loss, -loss, coefs[index]) for index, loss in losses.items()}


def _have_agreed(curves: list[ValidationCurve], leader: int) -> bool:
    ratios = [each.trials[leader].loss / min(trial.loss for trial in each.trials.values()) for each in curves]
    return len(curves) > 1 and bool(np.mean(ratios) <= 1 + MAX_REGRET)

"""Efron's correction of training scores for their optimism."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.model.metrics.accumulator import MetricAccumulator
from ogive.model.metrics.evaluation import METRIC_LABELS, TWO_CLASS_LABELS, Calibration, Evaluation

_METRICS = (*METRIC_LABELS, *TWO_CLASS_LABELS)
_CLASS_METRICS = ("precision", "recall", "f1", "roc_auc", "average_precision")
_RANGES = {
    "log_loss": (0, np.inf),
    "brier": (0, 2),
    "gini": (-1, 1),
    "calibration_intercept": (-np.inf, np.inf),
    "calibration_slope": (-np.inf, np.inf),
}
"""The range of each metric that is not a proportion."""


class Scores(NamedTuple):
    """The numbers of an evaluation that are corrected, with NaN where one is undefined."""

    metrics: np.ndarray
    class_metrics: np.ndarray
    confusion: np.ndarray
    """As proportions of the total weight."""

    @classmethod
    def from_accumulator(cls, accumulator: MetricAccumulator) -> Scores:
        """Compute the scores, without the curves that a whole `Evaluation` has."""
        confusion = accumulator.confusion
        metrics, per_class = accumulator.compute_metrics([""] * len(confusion), confusion)
        return cls(
            np.array([metrics.get(name) for name in _METRICS], float),
            np.array([[getattr(scores, name) for name in _CLASS_METRICS] for scores in per_class], float),
            confusion / confusion.sum(),
        )


def correct_optimism(
    training: Evaluation, pairs: Sequence[tuple[Scores, Scores]], notes: list[str]
) -> Evaluation:
    """Subtract from `training` the mean optimism of `pairs`, each a model's scores on its resample and on
    the table. The result has no curves, limits or tests.
    """
    differences = zip(*(map(np.subtract, resample, table) for resample, table in pairs))
    # A metric is averaged over the resamples in which it is defined.
    mean = Scores(*(np.ma.masked_invalid(values).mean(axis=0).filled(np.nan) for values in differences))

    def correct_metric(source: object, name: str, optimism: float) -> float | None:
        if (value := getattr(source, name)) is None or np.isnan(optimism):
            return None
        return float(np.clip(value - optimism, *_RANGES.get(name, (0, 1))))

    per_class = [
        replace(scores, curves=None, **{n: correct_metric(scores, n, x) for n, x in zip(_CLASS_METRICS, row)})  # type: ignore[arg-type]
        for scores, row in zip(training.per_class, mean.class_metrics)
    ]
    confusion = np.array(training.confusion)
    return Evaluation(
        scored_on="bootstrap",
        rows=training.rows,
        classes=training.classes,
        threshold=training.threshold,
        confusion=(confusion - mean.confusion * confusion.sum()).clip(0).tolist(),
        calibration=Calibration([], [], []),
        per_class=per_class,
        notes=notes,
        optimism={name: x for name, x in zip(_METRICS, mean.metrics.tolist()) if not np.isnan(x)},
        **{name: correct_metric(training, name, x) for name, x in zip(_METRICS, mean.metrics)},  # type: ignore[arg-type]
    )

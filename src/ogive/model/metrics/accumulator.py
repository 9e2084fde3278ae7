"""The sufficient statistics of the metrics, summed over batches of scored rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.errors import InputError
from ogive.families import Binomial, Family, name_reported_classes
from ogive.model.metrics.calibration import ScoredPoints
from ogive.model.metrics.evaluation import Calibration, ClassScores, Curves, Evaluation, ScoredOn
from ogive.model.metrics.histogram import ScoreHistogram
from ogive.model.metrics.threshold import ThresholdCriterion
from ogive.model.metrics.validation import (
    SampleDesign,
    compute_dispersion,
    compute_two_class_details,
    compute_two_class_metrics,
)
from ogive.parallel import map_columns

MAX_BIN_COUNT = 500_000
"""The number of histogram bins over all classes, which bounds an accumulator's memory."""
MIN_BINS_PER_CLASS = 5_000
_BLOCK_CELL_COUNT = 1 << 16  # Rows times classes to score at a time, within the CPU cache.
CURVE_POINT_COUNT = 160
CALIBRATION_GROUP_COUNT = 10


@dataclass(frozen=True)
class MetricAccumulator:
    """Sums over scored rows. Accumulators of batches, folds or partitions merge with `+`."""

    row_count: int
    loss: float
    squared_error: float
    confusion: np.ndarray
    threshold: float | None
    histograms: list[ScoreHistogram]
    """For two classes, the positive one. Otherwise each class against the rest, then the predicted class."""
    pearson_statistic: float = 0.0
    """For two classes, the sum of squared Pearson residuals."""

    @classmethod
    def from_predictor(
        cls,
        family: Family,
        predictor: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        threshold: float = 0.5,
    ) -> MetricAccumulator:
        """Accumulate one batch, given its linear predictor of shape (rows, `family.predictor_count`).

        `y` is the proportion of the positive class for two classes, and otherwise the class index.
        """
        predictor, y = np.asarray(predictor, dtype=float), np.asarray(y, dtype=float)
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
        if not weights.all():
            predictor, y, weights = (values[weights > 0] for values in (predictor, y, weights))
        if family.class_count > 2:
            return cls._from_multiclass(family, predictor, y, weights)
        if family != Binomial():  # Evaluating the link once suffices.
            family, predictor = Binomial(), family.compute_class_log_odds(predictor)[:, None]
        loss = float(np.sum(weights * family.compute_loss(predictor, y)))
        complement, probability = family.compute_probabilities(predictor).T
        positives, negatives, predicted = weights * y, weights * (1 - y), probability > threshold
        with np.errstate(all="ignore"):
            pearson_statistic = float(np.sum(weights * (y - probability) ** 2 / (probability * complement)))
        return cls(
            pearson_statistic=pearson_statistic,
            row_count=len(y),
            loss=loss,
            squared_error=float(np.sum(positives * (1 - probability) ** 2 + negatives * probability**2)),
            confusion=np.array([np.bincount(predicted, side, 2) for side in (negatives, positives)], float),
            threshold=threshold,
            histograms=[ScoreHistogram.from_scores(predictor[:, 0], positives, negatives, MAX_BIN_COUNT)],
        )

    @classmethod
    def _from_multiclass(
        cls, family: Family, predictor: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> MetricAccumulator:
        reported, groups = family.merge_for_reporting()
        classes, class_count, rows = groups[y.astype(np.intp)], reported.class_count, np.arange(len(y))
        log_odds, predicted = np.empty((len(y), class_count), order="F"), np.empty(len(y), np.intp)

        def score_block(block: slice) -> tuple[float, float]:
            log_probabilities = reported.compute_log_probabilities(predictor[block])
            indices, probabilities = rows[: len(log_probabilities)], np.exp(log_probabilities)
            predicted[block] = top = log_probabilities.argmax(axis=1)
            # 1 - p cancels for a nearly certain class, so its complement is the sum of the other classes.
            complements, others = 1 - probabilities, probabilities.copy("K")
            others[indices, top] = 0
            complements[indices, top] = others.sum(axis=1).clip(np.finfo(float).tiny)
            log_odds[block] = log_probabilities - np.log(complements)
            losses = -log_probabilities[indices, classes[block]]
            if class_count < family.class_count:
                losses = family.compute_loss(predictor[block], y[block])
            residuals = probabilities
            residuals[indices, classes[block]] -= 1
            return np.sum(weights[block] * losses), np.einsum(
                "i,ik,ik->", weights[block], residuals, residuals
            )

        block_size = 1 + _BLOCK_CELL_COUNT // class_count
        blocks = [slice(start, start + block_size) for start in range(0, max(len(y), 1), block_size)]
        loss, squared_error = np.sum(map_columns(score_block, blocks, len(y)), axis=0).tolist()
        max_bin_count = max(MAX_BIN_COUNT // (class_count + 1), MIN_BINS_PER_CLASS)

        def build_histogram(positive: int | np.ndarray) -> ScoreHistogram:
            scores, is_positive = log_odds[rows, positive], classes == positive
            return ScoreHistogram.from_scores(
                scores, weights * is_positive, weights * ~is_positive, max_bin_count
            )

        confusion = np.bincount(classes * class_count + predicted, weights, minlength=class_count**2)
        return cls(
            row_count=len(y),
            loss=loss,
            squared_error=squared_error,
            confusion=confusion.reshape(class_count, class_count).astype(float),
            threshold=None,
            histograms=map_columns(build_histogram, [*range(class_count), predicted], len(y)),
        )

    def __add__(self, other: MetricAccumulator) -> MetricAccumulator:
        return MetricAccumulator(
            self.row_count + other.row_count,
            self.loss + other.loss,
            self.squared_error + other.squared_error,
            self.confusion + other.confusion,
            self.threshold,
            [left + right for left, right in zip(self.histograms, other.histograms)],
            self.pearson_statistic + other.pearson_statistic,
        )

    @cached_property
    def _points(self) -> ScoredPoints:
        return ScoredPoints.from_histogram(self.histograms[0])

    @cached_property
    def _calibration_groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.histograms[-1].compute_calibration(CALIBRATION_GROUP_COUNT)

    def build_evaluation(
        self,
        classes: Sequence[object],
        scored_on: ScoredOn,
        criterion: ThresholdCriterion | None = None,
        notes: Sequence[str] = (),
        design: SampleDesign = SampleDesign(),  # noqa: B008
    ) -> Evaluation:
        """Compute the metrics. For two classes, `classes` has the positive one second.

        With a `criterion`, the threshold is chosen on these rows and the metrics are computed at it.
        """
        if not self.row_count:
            raise InputError("There is no row with a known outcome to score.")
        names, notes = name_reported_classes(classes, len(self.confusion)), list(notes)
        threshold, confusion = self.threshold, self.confusion
        if len(confusion) < len(classes):
            notes.append(f"All metrics but the log loss are for the classes merged into {len(names)} ranges.")
        if criterion:
            criterion.validate(len(names))
            threshold, cut = criterion.choose_threshold(self.histograms[0])
            confusion = self.histograms[0].compute_confusion(cut)
            notes.append(
                f"The threshold was chosen on the scored rows for {criterion}, so accuracy, precision, "
                "recall and F1 may be a little worse on new rows."
            )
        if absent_classes := [name for name, row in zip(names, confusion) if not row.any()]:
            notes.append(f"No scored row is of class {', '.join(map(repr, absent_classes))}.")
        metrics, per_class = self.compute_metrics(names, confusion)
        if len(names) == 2:
            is_fitted = scored_on == "training"
            metrics |= compute_two_class_details(self.histograms[0], self._points, design.level, is_fitted)
            if scored_on == "cross-validation":  # The statistic is chi-squared only for a single model.
                metrics["hosmer_lemeshow"] = None
            metrics["dispersion"] = compute_dispersion(
                self.pearson_statistic, self.row_count, design, is_fitted
            )
        return Evaluation(
            scored_on=scored_on,
            rows=self.row_count,
            classes=names,
            threshold=threshold,
            confusion=confusion.tolist(),
            calibration=Calibration(*(values.tolist() for values in self._calibration_groups)),
            per_class=list(map(_add_curves, per_class, self.histograms)),
            notes=notes,
            **metrics,
        )

    def compute_metrics(
        self, names: list[str], confusion: np.ndarray
    ) -> tuple[dict[str, Any], list[ClassScores]]:
        """Return the scalar fields of an `Evaluation`, and the scores of each class without their curves."""
        per_class = [
            _compute_class_scores(names[index], index, confusion, histogram)
            for index, histogram in zip([1] if len(names) == 2 else range(len(names)), self.histograms)
        ]
        total_weight, roc_auc = float(confusion.sum()), _average_defined([c.roc_auc for c in per_class])
        group_weights, predicted, observed = self._calibration_groups
        metrics = {
            "log_loss": self.loss / total_weight,
            "brier": self.squared_error / total_weight,
            "roc_auc": roc_auc,
            "average_precision": _average_defined([scores.average_precision for scores in per_class]),
            "accuracy": float(confusion.trace()) / total_weight,
            "precision": _compute_macro_precision(per_class),
            "recall": _average_defined([scores.recall for scores in per_class]),
            "f1": _average_defined([scores.f1 for scores in per_class]),
            "calibration_error": float(np.sum(group_weights * np.abs(predicted - observed))) / total_weight,
            "gini": None if roc_auc is None else 2 * roc_auc - 1,
            "ks": _average_defined(
                [histogram.compute_ks() for histogram in self.histograms[: len(per_class)]]
            ),
        }
        if len(names) == 2:
            metrics |= compute_two_class_metrics(self._points, confusion)
        return metrics, per_class


def _compute_class_scores(
    name: str, index: int, confusion: np.ndarray, histogram: ScoreHistogram
) -> ClassScores:
    actual, predicted, correct = confusion[index].sum(), confusion[:, index].sum(), confusion[index, index]
    return ClassScores(
        name=name,
        weight=float(actual),
        precision=_divide_or_none(correct, predicted),
        recall=_divide_or_none(correct, actual),
        f1=_divide_or_none(2 * correct, actual + predicted),
        roc_auc=histogram.compute_roc_auc(),
        average_precision=histogram.compute_average_precision(),
        curves=None,
    )


def _add_curves(scores: ClassScores, histogram: ScoreHistogram) -> ClassScores:
    if not histogram.has_both_classes:
        return scores
    coordinates = (values.round(6).tolist() for values in histogram.compute_curves(CURVE_POINT_COUNT))
    return replace(scores, curves=Curves(*coordinates))


def _compute_macro_precision(per_class: list[ClassScores]) -> float | None:
    if len(per_class) == 1:
        return per_class[0].precision
    # A class that occurs but is never predicted counts as 0; omitting it would bias the mean upwards.
    return _average_defined([scores.precision or 0.0 for scores in per_class if scores.f1 is not None])


def _divide_or_none(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None


def _average_defined(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return _divide_or_none(sum(defined), len(defined))

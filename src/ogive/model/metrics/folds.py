"""The scores of each period of a validation in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ogive.model.display import Paragraph, Section, TextTable

if TYPE_CHECKING:
    from ogive.model.metrics.evaluation import Evaluation


@dataclass(frozen=True)
class FoldScores:
    """One period, scored by a model of all the earlier rows. The rates are None for three or more classes."""

    period: str
    training_rows: int
    rows: int
    log_loss: float
    roc_auc: float | None
    ks: float | None
    predicted_rate: float | None
    observed_rate: float | None

    @classmethod
    def from_evaluation(cls, period: str, training_rows: int, evaluation: "Evaluation") -> FoldScores:
        """The main scores of `evaluation`."""
        calibration = evaluation.calibration
        predicted, observed = (
            sum(weight * rate for weight, rate in zip(calibration.weight, rates)) / sum(calibration.weight)
            if len(evaluation.classes) == 2
            else None
            for rates in (calibration.predicted, calibration.observed)
        )
        scores = evaluation.log_loss, evaluation.roc_auc, evaluation.ks, predicted, observed
        return cls(period, training_rows, evaluation.rows, *scores)


def format_folds(folds: Sequence[FoldScores]) -> Section:
    """A caption and a table, or nothing if there are no folds."""
    if not folds:
        return []
    header = ["period", "trained on", "rows", "log loss", "AUC", "KS", "predicted", "observed"]
    column_count = len(header) - 2 * (folds[0].observed_rate is None)
    rows = []
    for fold in folds:
        scores = fold.log_loss, fold.roc_auc, fold.ks, fold.predicted_rate, fold.observed_rate
        cells = ["-" if value is None else f"{value:.4f}" for value in scores]
        rows.append([fold.period, f"{fold.training_rows:,}", f"{fold.rows:,}", *cells][:column_count])
    caption = "Each period, scored by a model of all the earlier rows:"
    return [Paragraph(caption), TextTable(header[:column_count], rows)]

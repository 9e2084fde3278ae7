"""The metrics of a model on a set of rows, as plain data. `MetricAccumulator` computes them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ogive.model.display import (
    TERMINAL_WIDTH,
    Displayable,
    Paragraph,
    Section,
    TextTable,
    escape_controls,
    format_number,
    format_weight,
    truncate_text,
)
from ogive.model.metrics.calibration import CalibrationCurve, ChiSquaredTest, DecisionCurve
from ogive.model.metrics.folds import FoldScores, format_folds

ScoredOn = Literal["training", "cross-validation", "test", "given", "bootstrap"]
_ROW_DESCRIPTIONS = {
    "training": "{} training rows",
    "cross-validation": "{} rows held out by cross-validation",
    "test": "{} test rows",
    "given": "{} rows",
    "bootstrap": "{} training rows, corrected for optimism by the bootstrap",
}
METRIC_LABELS = {
    "log_loss": "log loss",
    "brier": "Brier score",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "calibration_error": "calibration error",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
}
"""The fields of an `Evaluation` that are scalar metrics, with their display labels."""
TWO_CLASS_LABELS = {
    "gini": "Gini coefficient",
    "ks": "Kolmogorov-Smirnov",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "calibration_intercept": "calibration intercept",
    "calibration_slope": "calibration slope",
}
"""Further scalar metrics. With three or more classes, only the first two are defined."""
MAX_LISTED_ERRORS = 10


@dataclass(frozen=True)
class Curves:
    """Points of the ROC and precision-recall curves, from the highest threshold down."""

    false_positive_rate: list[float]
    recall: list[float]
    precision: list[float]


@dataclass(frozen=True)
class Calibration:
    """Predicted probabilities and observed rates, in groups of about equal weight.

    They are those of the positive class, or of each row's predicted class where there are more than two.
    """

    weight: list[float]
    predicted: list[float]
    observed: list[float]


@dataclass(frozen=True)
class ClassScores:
    """One class against the rest. A metric that would divide by zero is None."""

    name: str
    weight: float
    precision: float | None
    recall: float | None
    f1: float | None
    roc_auc: float | None
    average_precision: float | None
    curves: Curves | None


@dataclass(frozen=True, repr=False)
class Evaluation(Displayable):
    """The scores of a model on some rows, each row counted by its weight.

    For two classes, precision, recall, F1, ROC AUC and average precision are those of the positive class,
    `classes[1]`, which is the only entry of `per_class`. For more they are macro averages over `per_class`.
    `confusion[i][j]` is the weight of rows of class i that were predicted as class j.
    """

    scored_on: ScoredOn
    rows: int
    classes: list[str]
    threshold: float | None
    log_loss: float
    brier: float
    roc_auc: float | None
    average_precision: float | None
    calibration_error: float
    accuracy: float
    precision: float | None
    recall: float | None
    f1: float | None
    confusion: list[list[float]]
    calibration: Calibration
    per_class: list[ClassScores]
    notes: list[str]
    folds: list[FoldScores] = field(default_factory=list)
    """The periods of a validation in time."""
    gini: float | None = None
    ks: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    ppv: float | None = None
    npv: float | None = None
    calibration_intercept: float | None = None
    """The shift of the log odds that matches the event rate, with the slope fixed at 1."""
    calibration_slope: float | None = None
    level: float | None = None
    """The confidence level of the limits, which like the test below need independent rows."""
    roc_auc_low: float | None = None
    roc_auc_high: float | None = None
    hosmer_lemeshow: ChiSquaredTest | None = None
    dispersion: float | None = None
    """For grouped counts, Pearson's chi-squared over its degrees of freedom."""
    calibration_curve: CalibrationCurve | None = None
    decision_curve: DecisionCurve | None = None
    optimism: dict[str, float] | None = None
    """For a bootstrap, what was subtracted from each training metric."""

    def check_loaded(self) -> None:
        """Raise ValueError if the fields of a loaded evaluation are inconsistent."""
        class_count = len(self.classes)
        if class_count < 2 or {len(self.confusion), *map(len, self.confusion)} != {class_count}:
            raise ValueError("a confusion matrix does not match its classes")
        if len(self.per_class) != (1 if class_count == 2 else class_count) or (self.threshold is None) == (
            class_count == 2
        ):
            raise ValueError("some scores do not match their classes")
        for points in [self.calibration, *(scores.curves for scores in self.per_class if scores.curves)]:
            if len({len(values) for values in vars(points).values()}) > 1:
                raise ValueError("the coordinates of a curve differ in length")
        for curve in filter(None, [self.calibration_curve, self.decision_curve]):
            if len({len(values) for values in vars(curve).values() if values}) != 1:
                raise ValueError("the coordinates of a curve differ in length")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON data."""
        return asdict(self)

    def get_statistics(self) -> dict[str, Any]:
        """Return the scalar metrics, limits and tests as JSON data."""
        names = (*METRIC_LABELS, *TWO_CLASS_LABELS, "roc_auc_low", "roc_auc_high", "dispersion", "optimism")
        test = self.hosmer_lemeshow and asdict(self.hosmer_lemeshow)
        return {name: getattr(self, name) for name in names} | {"hosmer_lemeshow": test}

    def describe_rows(self) -> str:
        """Return a phrase that says which rows were scored."""
        if self.folds:
            return f"{self.rows:,} rows held out in time"
        return _ROW_DESCRIPTIONS[self.scored_on].format(f"{self.rows:,}")

    def format_title(self) -> str:
        """Return a heading, which marks training scores as optimistic."""
        return f"Scores on {self.describe_rows()}{' (optimistic)' * (self.scored_on == 'training')}"

    def describe_decision_rule(self) -> str:
        """Return a sentence that says how probabilities become a predicted class."""
        if self.threshold is None:
            return "The most probable class is predicted; per-class metrics are macro averages."
        return f"{self.classes[1]!r} is predicted where its probability is above {self.threshold:.6g}."

    def format_metrics(self) -> dict[str, str]:
        """Return each metric's label and formatted value."""
        return {label: _format_metric(getattr(self, name)) for name, label in METRIC_LABELS.items()}

    def build_sections(self) -> Iterator[Section]:
        """Yield the paragraphs and tables in reading order."""
        yield [Paragraph(f"{self.format_title()}. {self.describe_decision_rule()}")]
        yield [TextTable(["metric", "value"], list(self.format_metrics().items()))]
        if (validation_table := self.build_validation_table()).rows:
            yield [validation_table]
        yield format_folds(self.folds)
        yield [self._build_confusion_table()]
        if len(self.per_class) > 1:
            yield [self.build_class_table()]
        groups = zip(self.calibration.predicted, self.calibration.observed, self.calibration.weight)
        rows = [(*map(_format_metric, rates), format_weight(weight)) for *rates, weight in groups]
        subject = "the predicted class" if self.threshold is None else repr(self.classes[1])
        if rows:
            yield [
                Paragraph(f"Calibration of {subject}:"),
                TextTable(["predicted", "observed", "rows"], rows),
            ]
        yield [Paragraph(note, is_list_item=True) for note in self.notes]

    def build_validation_table(self) -> TextTable:
        """Return the further metrics, limits and tests that are defined for these rows."""
        labels = TWO_CLASS_LABELS | {"dispersion": "dispersion"}
        rows = [
            (label, _format_metric(x))
            for name, label in labels.items()
            if (x := getattr(self, name)) is not None
        ]
        if self.level and self.roc_auc_low is not None:
            limits = f"{_format_metric(self.roc_auc_low)} to {_format_metric(self.roc_auc_high)}"
            rows.insert(0, (f"ROC AUC, {100 * self.level:g}% DeLong limits", limits))
        if test := self.hosmer_lemeshow:
            label = f"Hosmer-Lemeshow p ({format_number(test.statistic)} on {test.df} df)"
            rows.append((label, format_number(test.p, 3)))
        return TextTable(["statistic", "value"], rows)

    def build_class_table(self) -> TextTable:
        """Return the one-vs-rest metrics of each class."""
        rows = [
            (c.name, format_weight(c.weight), *map(_format_metric, (c.precision, c.recall, c.f1, c.roc_auc)))
            for c in self.per_class
        ]
        return TextTable(("class", "rows", "precision", "recall", "F1", "ROC AUC"), rows)

    def _build_confusion_table(self) -> TextTable:
        """Return the confusion matrix, or its largest off-diagonal entries if it is too wide to print."""
        corner = "actual \\ predicted"
        cells = [[format_weight(weight) for weight in row] for row in self.confusion]
        column_width = (TERMINAL_WIDTH - len(corner)) // len(self.classes) - 2
        if column_width >= max(3, *(len(cell) for row in cells for cell in row)):
            header = [corner, *(truncate_text(escape_controls(name), column_width) for name in self.classes)]
            return TextTable(header, [[name, *row] for name, row in zip(self.classes, cells)])
        errors = sorted(
            (-weight, f"{self.classes[i]} predicted as {self.classes[j]}", cells[i][j])
            for i, row in enumerate(self.confusion)
            for j, weight in enumerate(row)
            if weight and i != j
        )
        return TextTable(
            ["most frequent errors", "rows"], [error[1:] for error in errors[:MAX_LISTED_ERRORS]]
        )


def _format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:z.4f}"

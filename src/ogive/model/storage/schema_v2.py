"""Version 2 of the model file. The encoder's part is in `encoder_schema_v2`.

Each struct has the name and the fields of a dataclass that a `Model` holds. A new field needs a default that
keeps the behaviour of the files written without it.
"""

from typing import Literal

from ogive.model.storage.encoder_schema_v2 import Encoder
from ogive.model.storage.records import Matrix, PackedMatrix, Record, Vector


class Tuning(Record):
    Cs: list[float]
    scores: list[float]
    scoring: str
    paths: dict[str, list[float]]


class Estimation(Record):
    penalty: Literal["none", "firth", "ridge", "lasso", "elasticnet"]
    rows: int
    observations: float
    log_likelihood: float
    null_log_likelihood: float
    parameters: int | None
    C: float | None
    l1_ratio: float | None
    standardize: bool | None
    class_weight: list[float] | None
    weight_kind: Literal["frequency", "sampling"]
    aliased: list[str]
    reason: str
    solver: Literal["auto", "gd", "sgd"]
    converged: bool
    notes: list[str]
    tuning: Tuning | None
    loss_curve: list[float] | None
    event_count: float | None = None
    bias_correction: bool | None = None
    quadrature_points: int | None = None


class Uncertainty(Record):
    se: Matrix
    p: Matrix
    low: Matrix
    high: Matrix
    kind: Literal["model", "hc0", "hc1", "cluster", "cluster-hc1", "survey"]
    intervals: Literal["wald", "profile", "mixed"]
    level: float
    df: int | None = None


class Thresholds(Record):
    coef: Vector
    uncertainty: Uncertainty | None
    root: PackedMatrix | None


class Curves(Record):
    false_positive_rate: list[float]
    recall: list[float]
    precision: list[float]


class Calibration(Record):
    weight: list[float]
    predicted: list[float]
    observed: list[float]


class ClassScores(Record):
    name: str
    weight: float
    precision: float | None
    recall: float | None
    f1: float | None
    roc_auc: float | None
    average_precision: float | None
    curves: Curves | None


class FoldScores(Record):
    period: str
    training_rows: int
    rows: int
    log_loss: float
    roc_auc: float | None
    ks: float | None
    predicted_rate: float | None
    observed_rate: float | None


class CalibrationCurve(Record):
    predicted: list[float]
    observed: list[float]
    low: list[float]
    high: list[float]


class DecisionCurve(Record):
    threshold: list[float]
    net_benefit: list[float]


class ChiSquaredTest(Record):
    statistic: float
    df: int
    p: float


class Evaluation(Record):
    scored_on: Literal["training", "cross-validation", "test", "given", "bootstrap"]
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
    folds: list[FoldScores] = []
    gini: float | None = None
    ks: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    ppv: float | None = None
    npv: float | None = None
    calibration_intercept: float | None = None
    calibration_slope: float | None = None
    level: float | None = None
    roc_auc_low: float | None = None
    roc_auc_high: float | None = None
    hosmer_lemeshow: ChiSquaredTest | None = None
    dispersion: float | None = None
    calibration_curve: CalibrationCurve | None = None
    decision_curve: DecisionCurve | None = None
    optimism: dict[str, float] | None = None


class Histogram(Record):
    fractions: list[float]
    breaks: list[float] | None
    levels: list[str] | None


class TrainingDistributions(Record):
    row_count: int
    columns: dict[str, Histogram]
    scores: list[Histogram]
    class_counts: dict[str, list[list[float]]]


class Model(Record):
    encoder: Encoder
    coef: Matrix
    estimation: Estimation
    threshold: float
    baseline: int | None
    uncertainty: Uncertainty | None
    evaluations: list[Evaluation]
    root: PackedMatrix | None
    thresholds: Thresholds | None = None
    distributions: TrainingDistributions | None = None

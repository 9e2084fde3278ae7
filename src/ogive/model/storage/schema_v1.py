"""Version 1 of the model file. Frozen: released files have exactly these fields, so never edit them."""

from typing import Any, Literal

import msgspec

type Matrix = list[list[float | Literal["inf", "-inf"] | None]]


class Record(msgspec.Struct, tag=True, forbid_unknown_fields=True):
    """An object that names its class under `type`."""


class Outcome(Record):
    target: str
    comparison: str | None
    bound: float
    trials: str | None
    each_trials: float | None
    weights: str | None
    frequency: bool
    offset: str | None
    cluster: str | None
    required: dict[str, Literal["number", "date", "text"]]
    classes: list[str]
    positive: str | None
    against_rest: bool
    grouped: bool
    label_type: Literal["text", "integer", "number", "boolean"]


class Number(Record):
    column: str
    fill: float
    low: float
    high: float
    date: bool
    indicated: bool


class Category(Record):
    column: str
    levels: list[str]
    shares: list[float]
    baseline: str


class Text(Record):
    column: str
    vocabulary: list[str]
    idf: list[float]


class Features(Record):
    column: str
    indices: list[int]


class Curve(Record):
    label: str
    expression: list[Any]
    basis: Literal["plain", "center", "scale", "powers", "poly", "bs"]
    width: int
    degree: int
    parameters: list[float]


class Indicators(Record):
    column: str
    full: bool


class Bag(Record):
    column: str


class Block(Record):
    label: str
    factors: list[Curve | Indicators | Bag]
    means: list[float]
    sds: list[float]
    dropped: list[int]


class Habits(Record):
    columns: list[str]
    header: bool
    decimal: str | None
    day_first: bool | None
    na_values: list[str]
    units: dict[str, str]
    target: str | None


class Encoder(Record):
    outcome: Outcome
    variables: dict[str, Number | Category | Text | Features]
    blocks: list[Block]
    habits: Habits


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


class Uncertainty(Record):
    se: Matrix
    p: Matrix
    low: Matrix
    high: Matrix
    kind: Literal["model", "hc0", "hc1", "cluster", "cluster-hc1"]
    intervals: Literal["wald", "profile", "mixed"]
    level: float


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


class Evaluation(Record):
    scored_on: Literal["training", "cross-validation", "test", "given"]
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


class PackedMatrix(Record, tag=False):
    rows: int
    float64: bytes


class Model(Record):
    encoder: Encoder
    coef: Matrix
    estimation: Estimation
    threshold: float
    baseline: int | None
    uncertainty: Uncertainty | None
    evaluations: list[Evaluation]
    root: PackedMatrix | None

"""Version 2 of the model file: the encoder. `schema_v2` gives the rules for changing it."""

from typing import Any, Literal

from ogive.model.storage.records import PackedMatrix, Record, Vector


class OutcomeSpec(Record):
    target: str
    comparison: str | None
    comparison_value: float
    trials: str | None
    constant_trial_count: float | None
    weights: str | None
    frequency: bool
    offset: str | None
    offset_expression: list[Any] | None
    cluster: str | None
    required: dict[str, Literal["number", "date", "text"]]
    classes: list[str]
    positive: str | None
    one_vs_rest: bool
    is_grouped: bool
    label_type: Literal["text", "integer", "number", "boolean"]
    failures: str | None = None
    na_level_columns: list[str] = []
    family: Literal["auto", "ordinal"] = "auto"
    link: Literal["logit", "probit", "cloglog"] = "logit"
    survey_strata: str | None = None
    grouping: Literal["strata", "fixed_effects", "random_intercepts"] | None = None
    grouping_factors: list[list[str]] = []


class NumericVariable(Record, tag="numeric"):
    column: str
    imputation_value: float
    minimum: float
    maximum: float
    is_date: bool
    has_missing_indicator: bool


class ArrayVariable(Record, tag="array"):
    column: str
    imputation_value: list[float]
    has_missing_indicator: bool


class CategoricalVariable(Record, tag="categorical"):
    column: str
    levels: list[str]
    level_frequencies: list[float]
    baseline: str
    missing_aliases: dict[str, str]
    pooled_labels: dict[str, str] = {}


class TextVariable(Record, tag="text"):
    column: str
    vocabulary: list[str]
    idf: list[float]


class LibsvmVariable(Record, tag="libsvm"):
    column: str
    indices: list[int]


class BasisExpansion(Record, tag="basis"):
    label: str
    expression: list[Any]
    basis: Literal[
        "identity",
        "elements",
        "center",
        "scale",
        "powers",
        "poly",
        "bs",
        "ns",
        "rcs",
        "cut",
        "pspline",
        "woe",
    ]
    column_count: int
    degree: int
    parameters: list[float]
    interval_names: list[str] = []
    is_right_closed: bool = True
    interval_values: list[float] = []


class OneHotFactor(Record, tag="one_hot"):
    column: str
    include_reference_level: bool


class SparseFeatureFactor(Record, tag="sparse"):
    column: str


class Block(Record):
    label: str
    factors: list[BasisExpansion | OneHotFactor | SparseFeatureFactor]
    means: list[float]
    sds: list[float]
    dropped: list[int]


class EmptyCells(Record):
    columns: list[str]
    cells: list[int]


class SourceFormat(Record):
    columns: list[str]
    header: bool
    decimal: str | None
    day_first: bool | None
    na_values: list[str]
    units: dict[str, str]
    target: str | None
    column_na_values: dict[str, list[str]] = {}
    time_zones: dict[str, str] = {}
    century_starts: dict[str, int] = {}
    string_columns: list[str] = []


class LevelEffects(Record):
    values: Vector
    variances: Vector
    loadings: PackedMatrix
    sd: float | None
    sd_loadings: Vector | None


class GroupVariable(Record):
    columns: list[str]
    levels: list[str]
    effects: LevelEffects | None


class Encoder(Record):
    outcome: OutcomeSpec
    variables: dict[
        str, NumericVariable | ArrayVariable | CategoricalVariable | TextVariable | LibsvmVariable
    ]
    blocks: list[Block]
    source_format: SourceFormat
    has_intercept: bool = True
    empty_cell_tables: list[EmptyCells] = []
    group_variables: list[GroupVariable] = []

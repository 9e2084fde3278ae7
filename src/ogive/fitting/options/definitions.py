"""Every option of a fit, defined once for `ogive.fit` and the command line.

A new option is a field here, with its range in `values` and its compatibility in `rules`.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ogive.errors import InputError
from ogive.fitting.options.rules import check_compatibility
from ogive.fitting.options.values import convert_option
from ogive.io import ReadOptions
from ogive.model import ThresholdCriterion
from ogive.preprocessing import Spec

DEFAULT_PERIOD_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class OutcomeOptions:
    """The target."""

    target: str | None = None
    """The column to predict. A formula or a LIBSVM file names it already."""
    positive: str | None = None
    """The class whose probability is modelled; by default the last in declared or sorted order.
    Among three or more classes, it is modelled against all the others together."""
    trials: str | None = None
    """The column (or one number) of trials out of which the target counts events."""
    family: Literal["auto", "binomial", "multinomial", "ordinal", "conditional"] = "auto"
    """The distribution of the target; by default binomial for two classes and multinomial for more."""
    link: Literal["logit", "probit", "cloglog"] = "logit"
    """The link function of a binomial or ordinal model. Only logit gives odds ratios."""
    class_order: list[str] | None = None
    """The classes from the lowest to the highest, which implies family ordinal."""


@dataclass(frozen=True, kw_only=True)
class PredictorOptions:
    """The predictors."""

    features: list[str] | None = None
    """The columns to use; by default all that have no other role."""
    exclude: list[str] | None = None
    """Columns to leave out."""
    categorical: list[str] | None = None
    """Columns whose values are levels, even if they look like numbers."""
    text: list[str] | None = None
    """Columns of free text, which become TF-IDF n-grams."""
    baseline: dict[str, str] | None = None
    """The reference level of each named column; by default the first in declared or sorted order.
    For a target of three or more classes, the reference class."""
    formula: str | None = None
    """The model as a formula, such as "y ~ age * smoker + C(rank) + log(income)"."""
    offset: str | None = None
    """A column added to the log odds with its coefficient fixed at 1."""
    missing: Literal["auto", "indicate", "drop", "error"] = "auto"
    """Missing predictors: indicate imputes them and adds an indicator term, drop uses complete cases, and
    error raises. By default drop where standard errors are reported, and otherwise indicate."""


@dataclass(frozen=True, kw_only=True)
class ShapeOptions:
    """Non-linear terms without a formula."""

    splines: Literal["auto"] | list[str] | None = None
    """The numeric columns that get a penalised spline with cross-validated smoothness, or auto for all."""
    bins: Literal["auto"] | list[str] | None = None
    """The columns that are cut into supervised bins, as for a scorecard, or auto for all."""
    monotone: Literal["auto"] | list[str] | dict[str, str] | None = None
    """The direction of the probability in each named column: increasing, decreasing, or auto to find it.
    By itself, auto makes every spline and every binned number monotone."""
    min_level_count: int | None = None
    """Pool the levels of a category that have fewer rows than this."""


@dataclass(frozen=True, kw_only=True)
class GroupOptions:
    """An intercept for each group. Columns combine as in a:b, and a/b is a with b nested in it."""

    strata: str | None = None
    """The column that names each row's matched set or choice set, which implies family conditional."""
    fixed_effects: list[str] | None = None
    """Columns whose levels each get an estimated intercept, such as the units and periods of a panel."""
    bias_correction: bool = True
    """Correct the coefficients for the incidental-parameter bias of fixed effects."""
    random_intercepts: list[str] | None = None
    """Columns whose levels each get a normally distributed intercept, nested or crossed."""
    quadrature_points: int | None = None
    """The points of the adaptive quadrature over one random intercept; 1 is Laplace's approximation.
    By default enough that the estimate has settled."""


@dataclass(frozen=True, kw_only=True)
class WeightOptions:
    """Row and class weights."""

    weights: str | None = None
    """The column of row weights."""
    weight_kind: Literal["auto", "frequency", "sampling"] = "auto"
    """Frequency weights count repeated rows; sampling weights get sandwich standard errors.
    By default integers, and the weights of a target of proportions, are frequencies."""
    class_weight: Literal["balanced"] | dict[str, float] | None = None
    """A weight for each class, or "balanced" to give every class the same total."""


@dataclass(frozen=True, kw_only=True)
class PenaltyOptions:
    """Regularisation and bounds."""

    penalty: Literal["auto", "none", "firth", "ridge", "lasso", "elasticnet"] = "auto"
    """By default maximum likelihood, Firth's estimate for two separated classes, and otherwise ridge."""
    C: float | None = None
    """The inverse strength of the penalty. By default it is cross-validated."""
    l1_ratio: float | None = None
    """The L1 fraction of an elastic net, from 0 to 1; by default 0.5."""
    standardize: bool = True
    """Penalise numeric columns as if each had standard deviation 1, so that units do not matter."""
    penalty_factors: dict[str, float] | None = None
    """A multiple of the penalty for each named column or term; 0 leaves it unpenalised."""
    lower: dict[str, float] | None = None
    """The lower bound on the coefficient of each named column or term; 0 makes it non-negative."""
    upper: dict[str, float] | None = None
    """The upper bound on the coefficient of each named column or term."""
    cv: int | Literal["loo"] | None = None
    """The number of stratified folds that choose C (by default 5), or "loo" for approximate leave-one-out."""
    scoring: str | None = None
    """The score that chooses C, by its scikit-learn name; by default neg_log_loss."""


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """Standard errors and confidence intervals."""

    se: Literal["model", "hc0", "hc1"] | None = None
    """The kind of standard error; by default model-based, unless weights or clusters need a sandwich."""
    cluster: str | None = None
    """The column that names each row's cluster, for cluster-robust errors and grouped folds."""
    survey_strata: str | None = None
    """The column that names each row's stratum in a survey design. The clusters are nested in the strata,
    the weights are sampling weights, and tests use the design's degrees of freedom."""
    intervals: Literal["wald", "profile"] | None = None
    """The kind of confidence interval; by default Wald, and profile for Firth's estimate."""
    level: float = 0.95
    """The confidence level of the intervals."""


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The solver and the decision threshold."""

    solver: Literal["auto", "gd", "sgd"] = "auto"
    """The exact optimiser, full-batch gradient descent, or mini-batch descent."""
    learning_rate: float | None = None
    """The step size of gd or sgd; by default it comes from the data."""
    epochs: int | None = None
    """The passes over the data that gd or sgd makes."""
    batch_size: int | None = None
    """The rows in each step of sgd."""
    momentum: float | None = None
    """The momentum coefficient of gd or sgd."""
    threshold: float | None = None
    """The probability above which the positive class is predicted; by default 0.5."""
    seed: int = 0
    """The seed for folds and shuffling."""


@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """Evaluation on held-out rows."""

    test: Path | None = None
    """A table to score the fitted model on."""
    validate: int | Literal["bootstrap"] | None = None
    """Score by cross-validation in this many folds, with the encoding and C learnt inside each.
    With "bootstrap", correct the training scores for optimism, repeating the whole fit in each resample."""
    resamples: int | None = None
    """The number of bootstrap resamples; by default 200."""
    validate_by: str | None = None
    """A time column: each fold trains on earlier rows and scores the next period; by default in 5 folds."""
    costs: tuple[float, float] | None = None
    """Choose the threshold from the costs of a false positive and a false negative, such as 1,5."""
    precision: float | None = None
    """Choose the threshold that gives at least this precision."""
    recall: float | None = None
    """Choose the threshold that gives at least this recall."""

    @property
    def threshold_criterion(self) -> ThresholdCriterion:
        """The criterion that selects the threshold, on the held-out rows if there are any."""
        return ThresholdCriterion(self.costs, self.precision, self.recall)


@dataclass(frozen=True, kw_only=True)
class MachineOptions:
    """Compute resources."""

    threads: int | None = None
    """The maximum number of solver threads; by default one for each core."""
    device: str = "cpu"
    """Where to run a penalised fit: cpu, or a GPU as cuda or cuda:N."""
    memory: str | None = None
    """Stream the data from disk within this much memory, such as 500MB."""
    scheduler: str | None = None
    """The address of a Dask scheduler, or "local" to start a local cluster."""


@dataclass(frozen=True, kw_only=True)
class Options(
    MachineOptions,
    ScoringOptions,
    TrainingOptions,
    InferenceOptions,
    PenaltyOptions,
    WeightOptions,
    GroupOptions,
    ShapeOptions,
    PredictorOptions,
    OutcomeOptions,
    ReadOptions,
):
    """The options of a fit. Construction checks everything that does not depend on the data."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.name not in ReadOptions.__dataclass_fields__:
                object.__setattr__(self, field.name, convert_option(field, getattr(self, field.name)))
        check_compatibility(self)
        if self.validate_by is not None and self.validate is None:
            object.__setattr__(self, "validate", DEFAULT_PERIOD_COUNT)

    @property
    def reading(self) -> ReadOptions:
        """The options of the file reader."""
        return ReadOptions(**self._get_shared_fields(ReadOptions))

    @property
    def spec(self) -> Spec:
        """The options that assign roles to columns."""
        frequency = None if self.weight_kind == "auto" else self.weight_kind == "frequency"
        return Spec(**self._get_shared_fields(Spec), frequency=False if self.survey_strata else frequency)

    def _get_shared_fields(self, other: type) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(other) if hasattr(self, f.name)}

    @property
    def is_penalized(self) -> bool:
        """Whether ridge, lasso or an elastic net is requested, by name or by an option that needs it."""
        is_implied = bool(self.list_explicit("C", "l1_ratio", "splines"))
        return is_implied or self.penalty in ("ridge", "lasso", "elasticnet")

    def list_explicit(self, *names: str) -> list[str]:
        """Those of the named options that differ from their defaults."""
        defaults = {name: self.__dataclass_fields__[name].default for name in names}
        return [
            name
            for name, default in defaults.items()
            if (getattr(self, name) is not None if default is None else getattr(self, name) != default)
        ]

    def reject(self, names: Iterable[str], reason: str) -> None:
        """Raise InputError if one of the named options differs from its default."""
        for name in self.list_explicit(*names):
            raise InputError(f"The option {name} cannot be used {reason}.")

"""The result of a fit, for both front ends: coefficients, how they were estimated, and their uncertainty."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ogive.distributions import compute_critical_value, compute_p_values
from ogive.errors import InputError

type Label = str | int | float | bool
"""A class, as the target column holds it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Uncertainty:
    """Standard errors, p-values and limits, shaped like the coefficients, with NaN where there is none."""

    se: np.ndarray
    p: np.ndarray
    low: np.ndarray
    high: np.ndarray
    kind: Literal["model", "hc0", "hc1", "cluster", "cluster-hc1", "survey"] = "model"
    intervals: Literal["wald", "profile", "mixed"] = "wald"
    """A large Firth fit is mixed: it profiles only the separating terms."""
    level: float = 0.95
    df: int | None = None
    """The degrees of freedom of t tests and intervals; None where they are normal."""

    def compute_critical_value(self) -> float:
        """Return the half-width, in standard errors, of a Wald interval at `level`."""
        return compute_critical_value(self.level, self.df)

    def compute_p_values(self, z: np.ndarray) -> np.ndarray:
        """Return the two-sided p-values of the Wald statistics `z`."""
        return compute_p_values(z, self.df)

    def validate(self, shape: tuple[int, ...]) -> None:
        """Raise InputError unless this describes coefficients of the given `shape`."""
        if {getattr(self, name).shape for name in ("se", "p", "low", "high")} != {shape}:
            raise InputError("The standard errors and limits must be shaped like the coefficients.")
        if not 0 < self.level < 1:
            raise InputError("The confidence level must lie between 0 and 1.")
        if self.df is not None and not 0 < self.df < 2**63:
            raise InputError("The degrees of freedom must be positive.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Thresholds:
    """The thresholds of an ordinal model, in which link(P(Y <= j)) = coef[j] - linear predictor."""

    coef: np.ndarray
    uncertainty: Uncertainty | None = None
    """Its arrays have one column."""
    root: np.ndarray | None = None
    """The rows that extend `Estimate.root` to the joint covariance; None if there are too many to store."""

    def validate(self, class_count: int, coef_root: np.ndarray | None) -> None:
        """Raise InputError unless these fit a model with `class_count` classes and that covariance root."""
        coef, root = self.coef, self.root
        if coef.shape != (class_count - 1,) or not (np.isfinite(coef).all() and (np.diff(coef) > 0).all()):
            raise InputError(f"The thresholds must be {class_count - 1} increasing finite numbers.")
        if self.uncertainty is not None:
            self.uncertainty.validate((len(coef), 1))
        if root is not None and (
            coef_root is None or root.shape != (len(coef), coef_root.shape[1]) or not np.isfinite(root).all()
        ):
            raise InputError("The covariance must have a row of finite numbers for each threshold.")


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The values of C that cross-validation tried, and the mean held-out score of each (higher is better)."""

    Cs: list[float]
    scores: list[float]
    scoring: str
    paths: dict[str, list[float]]
    """For the strongest terms, the coefficient times the term's scale at each C, averaged over the folds."""

    def check_loaded(self) -> None:
        """Raise ValueError if the lists of a loaded path differ in length."""
        if any(len(values) != len(self.Cs) for values in (self.scores, *self.paths.values())):
            raise ValueError("the lists of the penalty path differ in length")


@dataclass(frozen=True, kw_only=True)
class Estimation:
    """How the coefficients were estimated, and how well they fit the training rows.

    Likelihoods count a weighted or grouped row as that many single trials, with no binomial constant.
    """

    penalty: Literal["none", "firth", "ridge", "lasso", "elasticnet"]
    rows: int
    """The number of rows used."""
    observations: float
    """The number of single trials in those rows: the sample size of BIC."""
    log_likelihood: float
    null_log_likelihood: float
    """That of the model with only the intercept (and the offset)."""
    parameters: int | None = None
    """The number of free coefficients; None where AIC and BIC have no meaning, as under a penalty."""
    C: float | None = None
    l1_ratio: float | None = None
    standardize: bool | None = None
    class_weight: list[float] | None = None
    """The factor by which each class's rows were weighted."""
    weight_kind: Literal["frequency", "sampling"] = "frequency"
    aliased: list[str] = field(default_factory=list)
    """The terms left out as constant or collinear."""
    reason: str = ""
    """Why this estimator was selected automatically, if it is not maximum likelihood."""
    solver: Literal["auto", "gd", "sgd"] = "auto"
    converged: bool = True
    notes: list[str] = field(default_factory=list)
    tuning: Tuning | None = None
    loss_curve: list[float] | None = None
    """The training loss after each epoch of gradient descent."""
    event_count: float | None = None
    """For two classes, the weighted number of positive observations, before class weights."""
    bias_correction: bool | None = None
    """With fixed effects, whether the coefficients are corrected for incidental-parameter bias."""
    quadrature_points: int | None = None
    """With random intercepts, the number of points of the quadrature; 1 is Laplace's approximation."""

    def check_loaded(self) -> None:
        """Raise ValueError if the fields of a loaded estimation are inconsistent."""
        if self.rows < 1 or self.observations <= 0 or not 0 <= (self.parameters or 0) < 2**63:
            raise ValueError("the counts of rows and parameters are not valid")
        if (self.penalty in ("none", "firth")) != (self.C is None or self.l1_ratio is None):
            raise ValueError("the penalty and its strength do not agree")

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood."""
        return -2 * self.log_likelihood

    @property
    def null_deviance(self) -> float:
        """Minus twice the log-likelihood of the model without predictors."""
        return -2 * self.null_log_likelihood

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion."""
        return None if self.parameters is None else self.deviance + 2 * self.parameters

    @property
    def bic(self) -> float | None:
        """The Bayesian information criterion."""
        if self.parameters is None:
            return None
        return self.deviance + self.parameters * math.log(self.observations)

    @property
    def pseudo_r2(self) -> float | None:
        """McFadden's R squared."""
        return 1 - self.log_likelihood / self.null_log_likelihood if self.null_log_likelihood else None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Estimate:
    """Fitted coefficients, with what is known about them."""

    coef: np.ndarray
    """A row for each term and a last one for the intercept; a column for each linear predictor."""
    estimation: Estimation
    uncertainty: Uncertainty | None = None
    baseline: int | None = None
    """In an unpenalised multinomial model, the index of the class whose coefficients are fixed at zero."""
    root: np.ndarray | None = None
    """`root @ root.T` is the covariance of `coef` in row-major order, without the baseline's column."""
    thresholds: Thresholds | None = None
    """In an ordinal model, they replace the intercept, whose coefficient is zero."""

    @staticmethod
    def from_inference(
        result: Any, *, row_count: int, level: float, is_reweighted: bool, baseline: int = 0
    ) -> Estimate:
        """Convert an `ogive.inference.InferenceResult`, whose coefficients are contrasts with `baseline`.

        If `is_reweighted`, the likelihood is a pseudo-likelihood, which has no AIC or BIC.
        """
        has_baseline = result.coef.shape[1] > 1

        def insert_baseline(values: np.ndarray, fill_value: float = np.nan) -> np.ndarray:
            return np.insert(values, baseline, fill_value, axis=1) if has_baseline else values

        estimation = Estimation(
            penalty="firth" if result.method == "firth" else "none",
            rows=row_count,
            observations=float(result.observations),
            log_likelihood=float(result.log_likelihood),
            null_log_likelihood=float(result.null_log_likelihood),
            parameters=None if is_reweighted else int(result.parameters),
            notes=list(result.notes),
        )
        is_all_profiled = np.isnan(result.se[~result.profiled]).all()
        uncertainty = Uncertainty(
            se=insert_baseline(result.se),
            p=insert_baseline(result.p),
            low=insert_baseline(result.low),
            high=insert_baseline(result.high),
            kind=result.se_kind,
            intervals="profile" if is_all_profiled else "mixed" if result.profiled.any() else "wald",
            level=level,
            df=result.df,
        )
        thresholds = None
        if found := result.thresholds:
            limits = replace(
                uncertainty, se=found.se, p=found.p, low=found.low, high=found.high, intervals="wald"
            )
            thresholds = Thresholds(coef=found.coef[:, 0], uncertainty=limits, root=found.root)
        return Estimate(
            coef=insert_baseline(result.coef, 0.0),
            estimation=estimation,
            uncertainty=uncertainty,
            baseline=baseline if has_baseline else None,
            root=result.root,
            thresholds=thresholds,
        )

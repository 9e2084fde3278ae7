"""The results and errors of inference, as plain data. A column is an index into the caller's matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ogive.errors import FitError, SeparationError

MAX_LISTED_NAMES = 12


def format_columns(columns: Sequence[int], names: Sequence[str] | None) -> str:
    """Return the columns' names as a phrase: "a, b and c"."""
    words = [f"x{j}" if names is None else str(names[j]) for j in columns[:MAX_LISTED_NAMES]]
    if len(columns) > MAX_LISTED_NAMES:
        words.append(f"{len(columns) - MAX_LISTED_NAMES} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


@dataclass(frozen=True)
class Alias:
    """A column in the span of earlier ones. It is constant if it depends on no other."""

    column: int
    depends_on: tuple[int, ...]

    def describe(self, names: Sequence[str] | None = None) -> str:
        """Return "constant", or "exactly collinear with a and b"."""
        sources = format_columns(self.depends_on, names)
        return f"exactly collinear with {sources}" if self.depends_on else "constant"


@dataclass(frozen=True)
class Separation:
    """The reason why no maximum-likelihood estimate exists."""

    is_complete: bool
    """Whether all rows are classified perfectly, or only some."""
    single_columns: tuple[int, ...]
    """Columns that each separate by themselves, such as a level that occurs in one class only."""
    joint_columns: tuple[int, ...]
    """Columns whose combination separates the remaining separable rows."""
    row_count: int
    """The number of rows in which the fitted probability of some class tends to zero; 0 if uncounted."""

    @property
    def columns(self) -> tuple[int, ...]:
        """All the separating columns."""
        return self.single_columns + self.joint_columns

    def renumber_columns(self, indices: np.ndarray) -> Separation:
        """Return this separation with each column j replaced by `indices[j]`."""
        single, joint = (
            tuple(indices[list(part)].tolist()) for part in (self.single_columns, self.joint_columns)
        )
        return replace(self, single_columns=single, joint_columns=joint)

    def describe(self, names: Sequence[str] | None = None) -> str:
        """Return a clause such as "the classes are completely separated by a and b together"."""
        joint = format_columns(self.joint_columns, names) + " together" * (len(self.joint_columns) > 1)
        cause = ", and by ".join(filter(None, [format_columns(self.single_columns, names), joint]))
        cause = cause or "the intercept, as a class has no weight"
        if self.is_complete:
            return f"the classes are completely separated by {cause}"
        rows = "1 row" if self.row_count == 1 else f"{self.row_count:,} rows"
        return (
            f"the classes are quasi-completely separated{f', in {rows},' * bool(self.row_count)} by {cause}"
        )


class SeparatedDataError(SeparationError):
    """A `SeparationError` that carries its diagnosis."""

    def __init__(self, message: str, separation: Separation) -> None:
        super().__init__(message)
        self.separation = separation

    def __reduce__(self) -> tuple:
        return SeparatedDataError, (str(self), self.separation)


class ConvergenceError(FitError):
    """An estimate exists, but could not be computed."""


@dataclass(frozen=True)
class ChiSquared:
    """A test statistic with its degrees of freedom."""

    statistic: float
    df: int
    residual_df: int | None = None
    """For a survey, `statistic / df` is referred to the F distribution with this denominator."""

    @property
    def p(self) -> float:
        """The p-value, or NaN where nothing is tested."""
        from scipy.special import chdtrc, fdtrc

        if self.df and self.residual_df:
            return float(fdtrc(self.df, self.residual_df, max(self.statistic, 0.0) / self.df))
        return float(chdtrc(self.df, max(self.statistic, 0.0))) if self.df else np.nan


@dataclass(frozen=True, kw_only=True)
class ThresholdResult:
    """The thresholds of an ordinal model, with Wald tests and limits. `coef` to `high` have one column."""

    coef: np.ndarray
    se: np.ndarray
    p: np.ndarray
    low: np.ndarray
    high: np.ndarray
    root: np.ndarray | None
    """The rows that extend `InferenceResult.root`; None if there are too many thresholds."""


@dataclass(frozen=True, kw_only=True)
class InferenceResult:
    """An unpenalised or Firth fit, with its uncertainty.

    The arrays `coef` to `high` have shape (columns + 1, classes - 1): the intercept is in the last row, and
    each class is compared with the first. An aliased term has coefficient 0 and NaN elsewhere.
    """

    method: Literal["ml", "firth"]
    coef: np.ndarray
    se: np.ndarray
    z: np.ndarray
    p: np.ndarray
    """From the Wald test; from the penalised likelihood ratio for the profiled terms of a Firth fit."""
    low: np.ndarray
    high: np.ndarray
    profiled: np.ndarray
    """For each term, whether `low` and `high` are profile limits rather than Wald's."""
    root: np.ndarray
    """F with F @ F.T the covariance of `coef.ravel()`. The variance of a @ coef.ravel() is |a @ F|^2, which
    keeps its digits on columns such as timestamps, where a @ covariance @ a loses them."""
    se_kind: Literal["model", "hc0", "hc1", "cluster", "cluster-hc1", "survey"]
    df: int | None = None
    """For a survey, the degrees of freedom of the t distribution behind `p`, `low` and `high`."""
    clusters: int | None
    aliased: tuple[Alias, ...]
    separation: Separation | None
    """None under method "firth", which does not test for separation."""
    log_likelihood: float
    """Weighted, of one row per trial (no binomial constant), and without Firth's penalty."""
    null_log_likelihood: float
    """That of the model with only the offset and the intercept, if there is one."""
    observations: float
    """Rows under sampling weights; otherwise the sum of the frequencies and trials."""
    parameters: int
    notes: tuple[str, ...]
    """Sentences for the user on the standard errors and intervals."""
    thresholds: ThresholdResult | None = None
    """Those of an ordinal model, whose `coef` has one column and an intercept of zero."""

    @property
    def covariance(self) -> np.ndarray:
        """The covariance of `coef.ravel()`; zero in the rows and columns of an aliased term."""
        return self.root @ self.root.T

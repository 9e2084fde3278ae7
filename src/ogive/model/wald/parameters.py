"""A model's free parameters as one vector, and Wald inference on functions of that vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import make_unique_names
from ogive.model.estimate import Uncertainty
from ogive.model.state import ModelState

RANK_RTOL = 1e-9
"""Singular values of row-normalised constraints below this fraction of the largest count as zero."""


@dataclass(frozen=True)
class Parameters:
    """The coefficients in row-major order, without the baseline class, followed by any thresholds."""

    model: ModelState

    @cached_property
    def free_columns(self) -> list[int]:
        """The columns of `coef` that were estimated."""
        return [k for k in range(self.model.coef.shape[1]) if k != self.model.baseline]

    @cached_property
    def values(self) -> np.ndarray:
        """The parameter vector."""
        coef, thresholds = self.model.coef[:, self.free_columns].ravel(), self.model.thresholds
        return coef if thresholds is None else np.r_[coef, thresholds.coef]

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """The model's uncertainty. Raises InputError if it has none."""
        if self.model.uncertainty is None:
            raise InputError(
                "This needs a model with standard errors: fit with penalty none or firth, without bins, "
                "bounds or solver, and if values are missing, with missing=drop or missing=indicate."
            )
        return self.model.uncertainty

    @cached_property
    def root(self) -> np.ndarray:
        """`root @ root.T` is the covariance of `values`. Raises InputError if the model has none."""
        root, thresholds = self.model.root, self.model.thresholds
        assert self.uncertainty and root is not None
        if thresholds is None:
            return root
        if thresholds.root is None:
            raise InputError("This model has too many thresholds to store the covariance that this needs.")
        return np.vstack([root, thresholds.root])

    def propagate_root(self, jacobian: np.ndarray) -> np.ndarray:
        """Return `jacobian @ root`. Functions of the coefficients alone need no covariance of thresholds."""
        root = self.model.root
        if root is not None and not jacobian[:, len(root) :].any():
            return jacobian[:, : len(root)] @ root
        return jacobian @ self.root

    @cached_property
    def labels(self) -> list[tuple[Any, str, int]]:
        """The class (or None), term and vector index of each parameter, in the summary's order."""
        model, width = self.model, len(self.free_columns)
        names, classes = [*model.encoder.names, "intercept"], model.classes
        has_intercept = model.encoder.has_intercept and model.thresholds is None
        rows = [len(names) - 1] * has_intercept + model.encoder.order.tolist()
        labels = [
            (classes[k] if model.coef.shape[1] > 1 else None, names[row], row * width + position)
            for position, k in enumerate(self.free_columns)
            for row in rows
        ]
        if model.thresholds is not None:
            labels += [
                (None, f"{classes[j]}|{classes[j + 1]}", len(names) + j) for j in range(len(classes) - 1)
            ]
        return labels

    def tabulate_covariance(self) -> pl.DataFrame:
        """Return the covariance matrix, with the label of each row in the column `term`."""
        names = [term if label is None else f"{label}:{term}" for label, term, _ in self.labels]
        root = self.root[[index for *_, index in self.labels]]
        _, *names = make_unique_names(["term", *names])
        return pl.DataFrame({"term": names, **dict(zip(names, root @ root.T))})

    def expand_constraints(self, constraints: np.ndarray) -> np.ndarray:
        """Repeat constraints on the terms for each free column of `coef`, as constraints on `values`."""
        expanded = np.kron(constraints, np.eye(len(self.free_columns)))
        return np.pad(expanded, [(0, 0), (0, len(self.values) - expanded.shape[1])])

    def run_wald_test(self, constraints: np.ndarray, constants: np.ndarray | float = 0.0) -> dict[str, Any]:
        """Test `constraints @ values + constants = 0`. Returns `df`, `statistic`, `p` and `test`.

        Redundant constraints count once. For a survey the statistic is F, and otherwise chi-squared.
        """
        from scipy.special import chdtrc, fdtrc

        root, used = self.propagate_root(constraints), np.flatnonzero(constraints.any(axis=0))
        # Scaling by standard errors makes the ranks independent of the units of the columns.
        selection = np.arange(len(self.values)) == used[:, None]
        scaled = constraints[:, used] * np.linalg.norm(self.propagate_root(selection), axis=1)
        norms = np.linalg.norm(scaled, axis=1, keepdims=True).clip(np.finfo(float).tiny)
        df = int(np.linalg.matrix_rank(scaled / norms, rtol=RANK_RTOL)) if len(used) else 0
        differences = (constraints @ self.values + constants)[:, None] / norms
        whitened, _, root_rank, _ = np.linalg.lstsq(root / norms, differences, rcond=RANK_RTOL)
        # With few clusters, the rank of the covariance can be below the number of constraints.
        if not df or root_rank < df:
            return {"df": df, "statistic": None, "p": None, "test": "Wald"}
        if not np.allclose(root / norms @ whitened, differences, atol=1e-6 * np.abs(differences).max()):
            raise InputError("The hypotheses contradict each other.")
        statistic = float(np.sum(whitened**2))
        if (residual_df := self.uncertainty.df) is None:
            return {"df": df, "statistic": statistic, "p": float(chdtrc(df, statistic)), "test": "Wald"}
        p = float(fdtrc(df, residual_df, statistic / df))
        return {"df": df, "statistic": statistic / df, "p": p, "test": "Wald F"}


TEST_SCHEMA = {"df": pl.Int64, "statistic": pl.Float64, "p": pl.Float64, "test": pl.String}


def tabulate_estimates(
    model: ModelState, name: str, estimates: np.ndarray, jacobian: np.ndarray, is_whitened: bool = False
) -> pl.DataFrame:
    """Return `estimates` under `name`, with `se`, `z`, `p`, `low` and `high` by the delta method.

    `jacobian` has a column for each of `Parameters.values`, or if `is_whitened` for each of some independent
    standard normal errors. A model without standard errors gives nulls.
    """
    se = z = p = half_width = np.full(len(estimates), np.nan)
    if (uncertainty := model.uncertainty) is not None:
        se = np.linalg.norm(jacobian if is_whitened else Parameters(model).propagate_root(jacobian), axis=1)
        z = estimates / np.where(se > 0, se, np.nan)
        p, half_width = uncertainty.compute_p_values(z), uncertainty.compute_critical_value() * se
    limits = {"low": estimates - half_width, "high": estimates + half_width}
    return pl.DataFrame({name: estimates, "se": se, "z": z, "p": p, **limits}, nan_to_null=True)


def add_odds_ratios(table: pl.DataFrame, has_odds_ratio: pl.Series | bool) -> pl.DataFrame:
    """Add the exponentials of `coef`, `low` and `high`, in their positions in the coefficient table."""
    names = {"odds_ratio": "coef", "odds_ratio_low": "low", "odds_ratio_high": "high"}
    ratios = table.select(**{k: pl.when(has_odds_ratio).then(pl.col(v).exp()) for k, v in names.items()})
    table = table.hstack(ratios.drop("odds_ratio"))
    return table.insert_column(table.get_column_index("coef") + 1, ratios["odds_ratio"])

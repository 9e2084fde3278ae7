"""One grouping factor: its levels, and their estimated intercepts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from ogive.encoders import LabelEncoder
from ogive.io import Batch, get_label_codes, normalize_label, parse_float


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """The intercept of each level, and in a last entry that of any other level."""

    values: np.ndarray
    variances: np.ndarray
    """Given the coefficients and the other factors' intercepts."""
    loadings: np.ndarray
    """The rows that extend the model's covariance root to the intercepts."""
    sd: float | None = None
    """The standard deviation of random intercepts."""
    sd_loadings: np.ndarray | None = None
    """The row that extends the covariance root to `sd`."""

    def perturb(self, component: int, step: float) -> LevelEffects:
        """Return these when the estimate moves by `step` times a column of the covariance root."""
        sd = (
            self.sd
            if self.sd is None or self.sd_loadings is None
            else self.sd + step * self.sd_loadings[component]
        )
        return replace(self, values=self.values + step * self.loadings[:, component], sd=sd)


@dataclass(frozen=True)
class GroupVariable:
    """The groups that one column, or the combination of several, defines."""

    columns: list[str]
    levels: list[str]
    effects: LevelEffects | None = None
    """None until the model is fitted."""

    def check_loaded(self) -> None:
        """Raise ValueError if the fields are inconsistent."""
        effects, size = self.effects, len(set(self.levels)) + 1
        if (
            effects is None
            or not size - 1 == len(self.levels)
            or not effects.values.shape == effects.variances.shape == (len(effects.loadings),) == (size,)
            or not all(
                np.isfinite(part).all() for part in (effects.values, effects.variances, effects.loadings)
            )
            or (effects.sd_loadings is not None and effects.sd_loadings.shape != effects.loadings.shape[1:])
            or not 0 <= (effects.sd or 0) < 1000
        ):
            raise ValueError("the effects of a grouping column are not valid")

    @property
    def name(self) -> str:
        """The column, or the columns joined by colons."""
        return ":".join(self.columns)

    @property
    def tag(self) -> str:
        """The name under which training examples carry their level indices."""
        return f"group {self.columns}"

    @cached_property
    def label_encoder(self) -> LabelEncoder:
        """Maps labels to indices into `levels`."""
        return LabelEncoder(self.levels)

    def encode(self, batch: Batch) -> np.ndarray:
        """Each row's index into `levels`, or the number of levels if it has another."""
        labels, codes = read_group_labels(batch, self.columns)
        return self.label_encoder.encode(labels).take(codes)


def read_group_labels(batch: Batch, columns: list[str]) -> tuple[list[str], np.ndarray]:
    """The labels of the groups, which may repeat or be unused, and each row's index into them."""
    labels, codes = _read_labels(batch, columns[0])
    for column in columns[1:]:
        inner_labels, inner_codes = _read_labels(batch, column)
        pairs, codes = np.unique(
            codes.astype(np.int64) * len(inner_labels) + inner_codes, return_inverse=True
        )
        # Escaping keeps the label of each combination distinct.
        escaped = [label.replace("\\", "\\\\").replace(":", "\\:") for label in inner_labels]
        labels = [
            f"{labels[outer]}:{escaped[inner]}" for outer, inner in zip(*np.divmod(pairs, len(escaped)))
        ]
    return labels, codes


def _read_labels(batch: Batch, column: str) -> tuple[list[str], np.ndarray]:
    """As for clusters, identifiers that differ in case are different, and 7.0 is 7."""
    labels = get_label_codes(batch, column)
    if labels.distinct.dtype.is_integer():
        return labels.distinct.cast(pl.String).fill_null("").to_list(), labels.codes
    texts = labels.format_values()
    return [normalize_label(x) if "." in x and parse_float(x) is not None else x for x in texts], labels.codes

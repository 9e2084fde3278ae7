"""The target and the columns that weight, offset and cluster the rows."""

import hashlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.families import MAX_REPORTED_CLASSES, Binomial, Family, LinkName, Multinomial, Ordinal, get_link
from ogive.io import (
    Batch,
    ValueKind,
    cast_to_floats,
    format_list,
    format_value,
    get_finite_floats,
    get_floats,
    get_label_codes,
    normalize_label,
    parse_float,
    quote_value,
)
from ogive.preprocessing.columns.levels import SpellingEncoder, is_missing_label
from ogive.preprocessing.columns.variables import read_array_column
from ogive.preprocessing.formula.expressions import COMPARISONS, evaluate_finite, get_columns


class RowSelection(NamedTuple):
    """The rows of a batch that a fit or an evaluation uses."""

    batch: Batch
    row_indices: np.ndarray
    """Their indices in the original batch."""
    weights: np.ndarray | None
    """Weights times trials."""
    dropped_counts: Counter[str]
    """Dropped rows by reason: "weight", "target" or "incomplete"."""
    missing_counts: Counter[str]
    """Incomplete rows by column."""


@dataclass(frozen=True)
class OutcomeSpec:
    """What a model predicts. `classes` is empty until `fit_classes` has run."""

    target: str
    comparison: str | None = None
    """With `comparison_value`, makes the target a test of its column, such as `> 15`."""
    comparison_value: float = 0.0
    trials: str | None = None
    constant_trial_count: float | None = None
    failures: str | None = None
    """The column of non-events, if the trials are given as `cbind(events, failures)`."""
    weights: str | None = None
    frequency: bool = True
    """Whether the weights are frequency weights."""
    offset: str | None = None
    """The label of `offset_expression`."""
    offset_expression: list[Any] | None = None
    cluster: str | None = None
    required: dict[str, ValueKind] = field(default_factory=dict)
    """The columns in which a missing value excludes a row from training."""
    na_level_columns: list[str] = field(default_factory=list)
    """The label columns in which `NA` is a level."""
    classes: list[str] = field(default_factory=list)
    positive: str | None = None
    one_vs_rest: bool = False
    """Whether the first class stands for every label but the second."""
    is_grouped: bool = False
    """Whether the target holds counts or proportions of events, and not labels."""
    label_type: Literal["text", "integer", "number", "boolean"] = "text"
    family: Literal["auto", "ordinal"] = "auto"
    """With "auto", the family is binomial for two classes and multinomial for more."""
    link: LinkName = "logit"
    survey_strata: str | None = None
    grouping: Literal["strata", "fixed_effects", "random_intercepts"] | None = None
    """How the model treats an intercept for each group."""
    grouping_factors: list[list[str]] = field(default_factory=list)
    """The columns whose combined labels define each set of groups."""

    def check_loaded(self) -> None:
        """Raise ValueError if the fields are inconsistent."""
        classes = self.classes
        if not 2 <= len(set(classes)) == len(classes) or self.comparison not in (None, *COMPARISONS):
            raise ValueError("the classes are not valid")
        if not self.target or self.target in (self.weights, self.trials, self.failures):
            raise ValueError("the target is not valid")
        if self.positive not in (classes if len(classes) == 2 else [None]):
            raise ValueError("the positive class is not valid")
        if self.label_type != "text" and self.labels.has_nulls():
            raise ValueError("the classes are not of their stated type")
        if bool(self.offset) != bool(self.offset_columns):
            raise ValueError("the offset is not valid")
        if self.build_family().link.name != self.link:
            raise ValueError("the link is not valid")
        if bool(self.grouping) != bool(self.grouping_factors and all(self.grouping_factors)):
            raise ValueError("the groups are not valid")

    def build_family(self) -> Family:
        """The distribution of the target."""
        if self.family == "ordinal":
            return Ordinal(len(self.classes), get_link(self.link))
        return Binomial(get_link(self.link)) if len(self.classes) == 2 else Multinomial(len(self.classes))

    @property
    def group_columns(self) -> dict[str, str]:
        """The columns whose labels group the rows, by the name of their tag in a partition."""
        columns = {"cluster": self.cluster, "survey_stratum": self.survey_strata}
        return {tag: column for tag, column in columns.items() if column}

    @property
    def grouping_columns(self) -> list[str]:
        """The columns of `grouping_factors`."""
        return list(dict.fromkeys(column for columns in self.grouping_factors for column in columns))

    @property
    def labels(self) -> pl.Series:
        """The classes in the target's data type."""
        classes = pl.Series(self.target, self.classes)
        if self.label_type == "boolean":
            return classes == "True"
        dtype = {"text": pl.String, "integer": pl.Int64, "number": pl.Float64}[self.label_type]
        return classes.cast(dtype, strict=False)

    @property
    def offset_columns(self) -> list[str]:
        """The columns that the offset is computed from."""
        return get_columns(self.offset_expression) if self.offset_expression else []

    @property
    def value_kinds(self) -> dict[str, ValueKind | None]:
        """The columns that have a role here, and how each is parsed."""
        # With weights, a text target may turn out to hold proportions such as "25%".
        is_verbatim = self.label_type == "text" and (self.classes or not self.weights)
        kinds: list[tuple[str | None, ValueKind | None]] = [
            *((column, "text") for column in (*self.group_columns.values(), *self.grouping_columns)),
            (
                self.target,
                "number" if self.comparison or self.is_grouped else "text" if is_verbatim else None,
            ),
        ]
        kinds += [(c, "number") for c in (self.trials, self.failures, self.weights, *self.offset_columns)]
        return {column: kind for column, kind in kinds if column}

    def restrict_to(self, columns: Collection[str]) -> OutcomeSpec:
        """This outcome without the weights, trials and required columns that a table lacks."""
        return replace(
            self,
            weights=self.weights if self.weights in columns else None,
            trials=self.trials if self.trials in columns else None,
            failures=self.failures if self.failures in columns and self.target in columns else None,
            required={column: kind for column, kind in self.required.items() if column in columns},
        )

    def select_rows(self, batch: Batch, training: bool = True) -> RowSelection:
        """The rows that have a target and a positive weight, and in `training` every required column."""
        is_kept, dropped_counts, missing_counts = np.ones(len(batch), bool), Counter[str](), Counter[str]()

        def drop_rows(reason: str, mask: np.ndarray) -> None:
            dropped_counts[reason] += int(np.count_nonzero(mask & is_kept))
            is_kept[mask] = False

        for column in filter(None, (self.weights, self.trials)):
            drop_rows("weight", get_floats(batch, column) == 0)
        for column in self.required:  # Where the fit left out rows without a weight, so does scoring.
            if not training and column in (self.weights, self.trials, self.failures):
                drop_rows("weight", np.isnan(get_floats(batch, column)))
        if self.failures:
            drop_rows(
                "weight", (get_floats(batch, self.target) == 0) & (get_floats(batch, self.failures) == 0)
            )
        if self.target in batch.columns:
            target_kind = self.value_kinds[self.target] or "text"
            drop_rows("target", self.find_missing(batch, self.target, target_kind))
        if training and self.required:
            masks = {column: self.find_missing(batch, column, kind) for column, kind in self.required.items()}
            missing_counts.update({column: int((mask & is_kept).sum()) for column, mask in masks.items()})
            drop_rows("incomplete", np.any(list(masks.values()), axis=0))
        batch = batch.take(is_kept)
        weights = self._get_trial_counts(batch)
        if self.weights:
            row_weights = _get_nonnegative(batch, self.weights, "weight")
            weights = row_weights if weights is None else weights * row_weights
        return RowSelection(batch, np.flatnonzero(is_kept), weights, +dropped_counts, +missing_counts)

    def find_missing(self, batch: Batch, column: str, kind: ValueKind) -> np.ndarray:
        """Which rows have no value in `column`, when it is read as `kind`."""
        dtype = batch.get_dtype(column)
        if isinstance(dtype, pl.Array) and column != self.target:
            return np.isnan(read_array_column(batch, column, dtype.size)).any(axis=1)
        if dtype.is_nested() and column != self.target:
            return batch.get_column(column).is_null().to_numpy()
        if kind == "text" and not dtype.is_numeric():
            labels, is_na_level = get_label_codes(batch, column), column in self.na_level_columns
            return np.array([is_missing_label(x, is_na_level) for x in labels.format_values()], bool)[
                labels.codes
            ]
        is_missing = np.isnan(get_floats(batch, column, kind == "date"))
        if is_missing.any() and not dtype.is_numeric():
            get_finite_floats(batch.take(is_missing), column, kind == "date")  # Raises for a stray word.
        return is_missing

    def _get_trial_counts(self, batch: Batch) -> np.ndarray | None:
        if self.failures:
            events = _get_nonnegative(batch, self.target, "number of events")
            return events + _get_nonnegative(batch, self.failures, "number of failures")
        if self.trials:
            return _get_nonnegative(batch, self.trials, "number of trials")
        return None if self.constant_trial_count is None else np.full(len(batch), self.constant_trial_count)

    def get_observation_counts(self, selection: RowSelection) -> np.ndarray:
        """The number of observations that each selected row stands for."""
        if selection.weights is None or not self.frequency:
            return np.ones(len(selection.batch))
        return np.maximum(selection.weights, 1)

    @cached_property
    def label_encoder(self) -> SpellingEncoder:
        """Maps labels to indices into `classes`."""
        return SpellingEncoder(self.classes)

    def encode_target(self, batch: Batch) -> np.ndarray:
        """For selected rows: the proportion of the positive class, or the class index among three or more."""
        if self.comparison:
            values = get_finite_floats(batch, self.target)
            y = COMPARISONS[self.comparison](values, self.comparison_value).astype(float)
        elif self.is_grouped:
            trial_counts = self._get_trial_counts(batch)
            y = get_finite_floats(batch, self.target) / (1 if trial_counts is None else trial_counts)
            limit = format_value(self.constant_trial_count or 1)
            limit = f"its trials in {quote_value(self.trials)}" if self.trials else limit
            _reject_rows(batch, self.target, (y < 0) | (y > 1), f"the target must lie between 0 and {limit}")
        else:
            labels = get_label_codes(batch, self.target)
            indices = self.label_encoder.encode(labels.format_values())
            if self._is_continuous and (is_new := indices == len(self.classes)).any():
                indices[is_new] = self._find_next_classes(cast_to_floats(labels.distinct.filter(is_new)))
            y = (indices == 1 if self.one_vs_rest else indices).astype(float)[labels.codes]
            rule = f"the classes are {format_list(self.classes)}"
            _reject_rows(batch, self.target, y == len(self.classes), rule)
        return 1 - y if self.classes and self.positive == self.classes[0] else y

    @cached_property
    def _is_continuous(self) -> bool:
        """Whether the classes are so many increasing numbers that new rows will have values between them."""
        is_ordinal = self.family == "ordinal" and len(self.classes) > MAX_REPORTED_CLASSES
        return is_ordinal and self.label_type != "text" and self.labels.is_sorted()

    def _find_next_classes(self, values: np.ndarray) -> np.ndarray:
        """The index of the lowest class that is at least each value, or of the highest. NaN has no class."""
        indices = np.searchsorted(self.labels.to_numpy()[:-1], values)
        return np.where(np.isfinite(values), indices, len(self.classes))

    def compute_offset(self, batch: Batch) -> np.ndarray | None:
        """The offset of each row, if the model has one."""
        if not (self.offset and self.offset_expression):
            return None
        return evaluate_finite(
            self.offset_expression,
            lambda _, column: _get_complete(batch, column, "offset"),
            self.offset,
            batch,
        )

    def find_ungrouped_rows(self, batch: Batch) -> np.ndarray:
        """The mask of rows that lack a value in one of `group_columns`."""
        return np.any([self.find_missing(batch, c, "text") for c in self.group_columns.values()], axis=0)

    def hash_clusters(self, batch: Batch, column: str) -> np.ndarray:
        """An int64 for each row's group in `column`, which is the same in every batch and process."""
        labels = get_label_codes(batch, column)
        keys = [
            text if parse_float(text) is None else normalize_label(text) for text in labels.format_values()
        ]
        is_missing = self.find_missing(batch, column, "text")
        _reject_rows(
            batch, column, is_missing, "every row needs a group; --missing drop leaves such rows out"
        )
        digests = b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys)
        return np.frombuffer(digests, dtype=np.int64)[labels.codes]


def _get_complete(batch: Batch, column: str, role: str) -> np.ndarray:
    """A numeric column whose missing values cannot be imputed."""
    values = get_finite_floats(batch, column)
    _reject_rows(batch, column, np.isnan(values), f"every row needs its {role}")
    return values


def _get_nonnegative(batch: Batch, column: str, role: str) -> np.ndarray:
    values = _get_complete(batch, column, role)
    _reject_rows(batch, column, values < 0, f"a {role} cannot be negative")
    return values


def _reject_rows(batch: Batch, column: str, is_invalid: np.ndarray, rule: str) -> None:
    """Raise an error that cites the first invalid row, if there is one."""
    if is_invalid.any():
        row = int(is_invalid.argmax())
        value = format_value(batch.take(np.array([row])).get_column(column)[0])
        raise InputError(
            f"Column {quote_value(column)} has {quote_value(value) if value else 'no value'} in "
            f"{batch.format_row_location(row)}, but {rule}."
        )

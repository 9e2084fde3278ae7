"""The input of every estimator: the encoded rows and the options, resolved against them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ogive.backends import build_design_matrix
from ogive.data import Dataset, Partition, apply_class_weights, compute_statistics
from ogive.errors import InputError
from ogive.families import Binomial, Family, Ordinal
from ogive.fitting.options import Options, rules
from ogive.io import ColumnIndex, format_suggestion, quote_value
from ogive.model import Estimate, Model
from ogive.model_selection import Splitter, build_splitter, has_repeated_rows
from ogive.preprocessing import Encoder, EncoderFitResult, Examples


@dataclass(frozen=True)
class Problem:
    """A fitted encoder, the rows that it encoded, and the options.

    The rows are accessed only through `Dataset`, so they may be in memory, on disk or on a cluster.
    """

    encoding: EncoderFitResult
    data_without_class_weights: Dataset
    options: Options
    is_fold: bool = False
    """Whether the fit only scores a fold, so that the options were already checked on the whole table."""

    def __post_init__(self) -> None:
        options, class_count = self.options, len(self.classes)
        rules.check_model_types(options, self.encoder.outcome)
        self._check_family()
        options.threshold_criterion.validate(class_count)
        for name in ("cv", "validate"):
            fold_count = getattr(options, name)
            exceeds_rows = isinstance(fold_count, int) and fold_count > self.encoding.row_count
            if exceeds_rows and (fold_count > self.observation_count or not self.has_repeated_rows):
                self.reject([name], f"with more folds than the {self.encoding.row_count:,} rows")
        if isinstance(self.family, Binomial):
            if self.baseline_name is not None:
                raise InputError("The option baseline cannot name a target of two classes: use positive.")
            return
        if class_count > 2:
            options.reject(["threshold"], f"with {class_count} classes, since it needs two")
        if self.encoder.offset is not None and self.family.predictor_count > 1:
            raise InputError(f"An offset needs two classes, and the target has {class_count}.")
        if options.penalty == "firth":
            raise InputError(f"The penalty firth needs two classes, and there are {class_count}: use ridge.")

    def _check_family(self) -> None:
        options, outcome, class_count = self.options, self.encoder.outcome, len(self.classes)
        if self.family.link.name != outcome.link:
            raise InputError(
                f"The link {outcome.link} needs two classes or family ordinal, and there are {class_count}."
            )
        if options.family in ("binomial", "multinomial") and options.family != self.family.name:
            advice = "name the class to model in positive" if class_count > 2 else "use binomial"
            raise InputError(f"The family {options.family} cannot have {class_count} classes: {advice}.")
        if isinstance(self.family, Ordinal):
            if outcome.comparison or outcome.is_grouped or outcome.one_vs_rest:
                raise InputError("The family ordinal needs a target of classes, not a comparison or counts.")
            if not self.encoder.has_intercept:
                raise InputError(
                    "The family ordinal has thresholds, so its formula cannot omit the intercept."
                )
            if self.baseline_name is not None:
                raise InputError("The option baseline cannot name an ordinal target: use class_order.")

    @property
    def encoder(self) -> Encoder:
        """The encoder that produced the rows."""
        return self.encoding.encoder

    @property
    def classes(self) -> list[str]:
        """The class names, by class index."""
        outcome = self.encoder.outcome
        return outcome.classes[::-1] if outcome.positive == outcome.classes[0] else outcome.classes

    @cached_property
    def family(self) -> Family:
        """The distribution of the target."""
        return self.encoder.outcome.build_family()

    @cached_property
    def class_weight_sums(self) -> np.ndarray:
        """The sum of the row weights in each class."""
        if self.is_fold:  # A fold may hold only part of a row's frequency weight.
            return compute_statistics(self.data_without_class_weights).class_weight_sums
        return np.asarray(self.encoding.class_weight_sums)

    @cached_property
    def class_weight(self) -> np.ndarray | None:
        """The option class_weight as a factor for each class."""
        requested = self.options.class_weight
        if requested is None:
            return None
        if requested == "balanced":
            return self.class_weight_sums.mean() / self.class_weight_sums
        factors = np.ones(len(self.classes))
        for name, factor in requested.items():
            factors[self.find_class(name, "class_weight")] = factor
        return factors

    @cached_property
    def data(self) -> Dataset:
        """The rows, weighted as in the objective."""
        return self.weight_classes(self.data_without_class_weights)

    def weight_classes(self, data: Dataset) -> Dataset:
        """`data` under the option class_weight."""
        return (
            data if self.class_weight is None else data.map_partitions(apply_class_weights, self.class_weight)
        )

    @property
    def weight_kind(self) -> Literal["frequency", "sampling"]:
        """The option weight_kind, with auto resolved."""
        return "frequency" if self.encoder.outcome.frequency else "sampling"

    @property
    def observation_count(self) -> float:
        """The number of independent trials that the rows represent."""
        return float(
            self.encoding.row_count if self.weight_kind == "sampling" else self.class_weight_sums.sum()
        )

    @property
    def has_repeated_rows(self) -> bool:
        """Whether rows have integer frequencies, which folds split into single observations."""
        return is_frequency_weighted(self.encoder) and has_repeated_rows(self.data_without_class_weights)

    @property
    def is_auto_imputed(self) -> bool:
        """Whether missing="auto" imputed values, which invalidates standard errors."""
        return self.options.missing == "auto" and self.encoding.missing == "filled"

    @property
    def baseline_name(self) -> str | None:
        """The class that the option baseline names for the target, if any."""
        requested = self.options.baseline or {}
        return requested.get(ColumnIndex(requested).get(self.encoder.outcome.target) or "")

    @property
    def baseline_index(self) -> int:
        """The index of the reference class."""
        return 0 if self.baseline_name is None else self.find_class(self.baseline_name, "baseline")

    @cached_property
    def bounds(self) -> dict[str, np.ndarray | None]:
        """The options lower, upper and monotone, with a value for each term."""
        lower, upper = self.expand_to_terms("lower", -np.inf), self.expand_to_terms("upper", np.inf)
        if (signs := self._compute_monotone_signs()).any():
            lower = np.maximum(np.where(signs > 0, 0, -np.inf), -np.inf if lower is None else lower)
            upper = np.minimum(np.where(signs < 0, 0, np.inf), np.inf if upper is None else upper)
        if lower is not None and upper is not None and (lower > upper).any():
            name = self.encoder.names[np.argmax(lower > upper)]
            source = ", or against monotone," if signs.any() else ""
            raise InputError(f"The option lower is above the option upper{source} for {quote_value(name)}.")
        return {"lower": lower, "upper": upper}

    def _compute_monotone_signs(self) -> np.ndarray:
        """The sign that the option monotone requires of each coefficient, or 0."""
        signs, directions = np.zeros(len(self.encoder.means)), self.encoding.directions
        for basis in ("identity", "pspline", "woe") if directions else ():
            for column, (_, terms) in self.encoder.find_expansions(basis).items():
                if direction := directions.get(column):
                    # A weight of evidence already has the direction, and falls as the event rate rises.
                    signs[terms] = -1 if basis == "woe" else direction
        return signs

    def reject(self, names: Iterable[str], reason: str) -> None:
        """Raise InputError for an explicit option that has no effect on this data."""
        if not self.is_fold:
            self.options.reject(names, reason)

    def find_class(self, name: str, option: str) -> int:
        """The index of the class that an option names."""
        if (found := ColumnIndex(self.classes).get(name)) is None:
            hint = format_suggestion(name, self.classes)
            raise InputError(f"The option {option} names {quote_value(name)}, which is not a class; {hint}")
        return self.classes.index(found)

    def expand_to_terms(self, option: str, default: float) -> np.ndarray | None:
        """An option that maps columns or terms to numbers, as an array. A term overrides its column."""
        requested: Mapping[str, float] | None = getattr(self.options, option)
        if requested is None:
            return None
        encoder = self.encoder
        columns, terms = ColumnIndex(encoder.groups), ColumnIndex(encoder.names)
        values = np.full(len(encoder.names), default)
        for name in sorted(requested, key=lambda name: columns.get(name) is None):
            # A bound on a numeric column applies to its slope, and not to its missing indicator.
            if (term := terms.get(name)) and (option != "penalty_factors" or not columns.get(name)):
                values[encoder.names.index(term)] = requested[name]
            elif column := columns.get(name):
                values[encoder.groups[column]] = requested[name]
            elif not self.is_fold:
                hint = format_suggestion(name, [*dict.fromkeys([*encoder.groups, *encoder.names])])
                raise InputError(
                    f"The option {option} names {quote_value(name)}, which is not a term; {hint}"
                )
        return values

    def build_model(self, estimate: Estimate) -> Model:
        """The `Model` that applies `estimate` to tables like this one."""
        estimation = replace(
            estimate.estimation,
            class_weight=None if self.class_weight is None else self.class_weight.tolist(),
            weight_kind=self.weight_kind,
            event_count=float(self.class_weight_sums[1]) if isinstance(self.family, Binomial) else None,
        )
        threshold = 0.5 if self.options.threshold is None else float(self.options.threshold)
        return Model(
            encoder=self.encoder, threshold=threshold, **vars(replace(estimate, estimation=estimation))
        )


def build_partition(examples: Examples, encoder: Encoder, row_offset: int = 0) -> Partition:
    """Encoded examples as the optimiser's input."""
    design = examples.design
    dense = np.empty((len(examples.y), 0)) if design.dense is None else design.dense
    X = build_design_matrix(dense, design.sparse, design.codes, design.level_counts)
    family = encoder.outcome.build_family()
    return Partition(X, examples.y, examples.weights, design.offset, family, row_offset, examples.tags)


def is_frequency_weighted(encoder: Encoder) -> bool:
    """Whether a row can represent several observations."""
    outcome = encoder.outcome
    return outcome.frequency and bool(outcome.weights or outcome.is_grouped)


def split_rows(
    data: Dataset, cv: Any, encoder: Encoder, classes: list, seed: int
) -> tuple[Splitter, list[str]]:
    """The folds for the option cv or validate, and notes on rare classes. `data` has no class weights."""
    repeated_rows = is_frequency_weighted(encoder) and has_repeated_rows(data)
    grouped = encoder.outcome.cluster is not None or encoder.outcome.grouping == "strata"
    return build_splitter(data, cv, classes, seed=seed, repeated_rows=repeated_rows, grouped=grouped)

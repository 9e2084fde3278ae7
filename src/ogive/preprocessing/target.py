"""Finds the classes of the target, their order and the positive one."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ogive.errors import InputError
from ogive.io import (
    MAX_CLASSES,
    MAX_LEVELS,
    ZERO_PADDED_PATTERN,
    cast_to_floats,
    format_list,
    format_suggestion,
    format_value,
    get_label_codes,
    parse_float,
    quote_value,
)
from ogive.preprocessing.columns.levels import SpellingEncoder, merge_spellings, sort_levels
from ogive.preprocessing.columns.profile import get_declared_levels
from ogive.preprocessing.outcome import OutcomeSpec, RowSelection

_MAX_SPELLINGS_PER_CLASS = 3
_MAX_FRACTIONAL_CLASSES = 20
_MAX_STRAY_FRACTION = 0.02


@dataclass
class TargetProfile:
    """The weight of each spelling of the target. The profiles of batches add up."""

    weights: Counter[str]
    binomial_weights: np.ndarray | None = None
    """The weights of non-events and events, if every value lies between 0 and 1."""
    value_types: set[type] = field(default_factory=set)
    declared_levels: list[str] = field(default_factory=list)
    max_spelling_count: int = _MAX_SPELLINGS_PER_CLASS * MAX_CLASSES

    @classmethod
    def from_rows(cls, outcome: OutcomeSpec, selection: RowSelection) -> TargetProfile:
        """The profile of the selected rows of one batch."""
        batch = selection.batch
        weights = np.ones(len(batch)) if selection.weights is None else selection.weights
        if outcome.comparison or outcome.is_grouped:
            y = outcome.encode_target(batch)
            return cls(+Counter({"0": float(weights @ (1 - y)), "1": float(weights @ y)}))
        labels = get_label_codes(batch, outcome.target)
        totals = np.bincount(labels.codes, weights, len(labels.distinct))
        distinct, totals = labels.distinct.filter(totals > 0), totals[totals > 0]
        profile = cls(
            Counter(), None, set(map(type, distinct.head(1))), get_declared_levels(batch, outcome.target)
        )
        profile.max_spelling_count = _MAX_SPELLINGS_PER_CLASS * _get_class_limit(outcome)
        for value, total in zip(distinct.head(profile.max_spelling_count), totals.tolist()):
            profile.weights[format_value(value)] += total  # type: ignore[assignment]
        values = cast_to_floats(distinct)
        if np.all((values >= 0) & (values <= 1)):
            profile.binomial_weights = np.array([totals @ (1 - values), totals @ values])
        return profile

    def __add__(self, other: TargetProfile) -> TargetProfile:
        first, second = self.binomial_weights, other.binomial_weights
        return TargetProfile(
            self.weights if len(self.weights) >= self.max_spelling_count else self.weights + other.weights,
            None if first is None or second is None else first + second,
            self.value_types | other.value_types,
            list(dict.fromkeys(self.declared_levels + other.declared_levels)),
            self.max_spelling_count,
        )


def _get_class_limit(outcome: OutcomeSpec) -> int:
    return MAX_LEVELS if outcome.family == "ordinal" else MAX_CLASSES


def count_classes(outcome: OutcomeSpec, profile: TargetProfile) -> tuple[dict[str, float], bool, list[str]]:
    """The weight of each class, whether the target holds counts or proportions, and notes."""
    name = quote_value(outcome.target)
    weights, notes = merge_spellings(outcome.target, profile.weights)
    values = list(map(parse_float, weights))
    # The classes of an ordinal model may be any numbers.
    has_fractions = outcome.family != "ordinal" and None not in values and any(v and v % 1 for v in values)
    if has_fractions and profile.binomial_weights is not None and (outcome.weights or len(weights) > 2):
        if not outcome.weights:
            raise InputError(
                f"The target {name} holds fractions; name the column with the number of trials behind "
                "each in --weights."
            )
        return dict(zip("01", profile.binomial_weights.tolist())), True, notes
    if len(weights) > (_MAX_FRACTIONAL_CLASSES if has_fractions else _get_class_limit(outcome)):
        hint = "" if None in values else f', or a test such as "{outcome.target} > 0"'
        hint += ", or family ordinal" * (None not in values and outcome.family != "ordinal")
        raise InputError(
            f"The target {name} has too many distinct values to be classes "
            f"(the limit is {_get_class_limit(outcome):,} labels); choose a column of labels{hint}."
        )
    if has_fractions and outcome.label_type != "text" and str not in profile.value_types:
        example = next(label for label, value in zip(weights, values) if value and value % 1)
        notes.append(
            f"The classes of {name} were read as numbers, so {example} and {example}0 are one class; "
            "--categorical reads them as text."
        )
    if outcome.comparison:
        weights = {str(label == "1"): weight for label, weight in weights.items()}
    return weights, outcome.is_grouped, notes


def fit_classes(
    outcome: OutcomeSpec,
    profile: TargetProfile,
    named_class: Any,
    is_negated: bool,
    class_order: Sequence[str] | None = None,
) -> tuple[OutcomeSpec, list[float], list[str]]:
    """`outcome` with its classes, the weight of each in the order of the encoded target, and notes.

    `named_class`, if given, is the positive class, or with `is_negated` the negative one.
    """
    name = quote_value(outcome.target)
    weights, is_grouped, notes = count_classes(outcome, profile)
    words = [label for label in weights if parse_float(label) is None]
    is_rare = sum(weights[word] for word in words) <= _MAX_STRAY_FRACTION * sum(weights.values())
    if words and is_rare and named_class is None and class_order is None and len(weights) - len(words) >= 2:
        raise InputError(
            f"The target {name} holds numbers but also {format_list(words)}; correct that, or list it in "
            "--na-values."
        )
    if len(weights) < 2:
        raise InputError(f"The target {name} has only one class, {format_list(weights)}; a model needs two.")
    classes = sort_levels(weights, [] if is_grouped else profile.declared_levels, ignore_case=True)
    if outcome.family == "ordinal":
        classes = _order_classes(name, classes, class_order, bool(profile.declared_levels), notes)
    elif named_class is None and _has_evident_order(classes, profile):
        notes.append(
            f"If the classes of {name} are ordered, family=ordinal fits one coefficient for each term."
        )
    outcome = _set_label_type(
        replace(outcome, classes=classes, is_grouped=is_grouped), bool in profile.value_types
    )
    if named_class is None and len(classes) > 2:
        return outcome, [weights[label] for label in classes], notes

    index = 1 if named_class is None else outcome.label_encoder.encode([format_value(named_class)])[0]
    if index == len(classes):
        suggestion = format_suggestion(str(named_class), classes)
        raise InputError(f"{name} has no class {quote_value(named_class)}; {suggestion}")
    chosen = classes[index]
    rest = [label for label in classes if label != chosen]
    other = rest[0] if len(rest) == 1 else f"not {chosen}"
    if len(rest) > 1:
        outcome = replace(outcome, classes=[other, chosen], one_vs_rest=True, label_type="text")
        notes.append(f"The class {quote_value(chosen)} is set against the rest: {format_list(rest)}.")
    class_weights = [sum(weights[label] for label in rest), weights[chosen]]
    if is_negated:
        return replace(outcome, positive=other), class_weights[::-1], notes
    return replace(outcome, positive=chosen), class_weights, notes


def _has_evident_order(classes: list[str], profile: TargetProfile) -> bool:
    return len(classes) > 2 and (bool(profile.declared_levels) or None not in map(parse_float, classes))


def _order_classes(
    name: str, classes: list[str], order: Sequence[str] | None, is_declared: bool, notes: list[str]
) -> list[str]:
    """The sorted `classes` of the ordinal target `name` in `order`, from the lowest to the highest."""
    if order is None:
        if len(classes) > 2 and not is_declared and None in map(parse_float, classes):
            raise InputError(
                f"The classes of {name} are text, so an ordinal model needs class_order: list "
                f"{format_list(classes)} from the lowest to the highest."
            )
        return classes
    indices = SpellingEncoder(classes).encode(list(order)).tolist()
    ordered = [classes[index] for index in indices if index < len(classes)]
    if repeated := [label for label, count in Counter(ordered).items() if count > 1]:
        raise InputError(f"The option class_order lists {format_list(repeated)} more than once.")
    if unlisted := sorted(set(classes) - set(ordered), key=classes.index):
        raise InputError(
            f"The option class_order must list every class of {name}, but lacks {format_list(unlisted)}."
        )
    if absent := [label for label, index in zip(order, indices) if index == len(classes)]:
        notes.append(f"No row has {format_list(absent)} of class_order, so the model has no such class.")
    return ordered


def _set_label_type(outcome: OutcomeSpec, is_boolean: bool) -> OutcomeSpec:
    """Numeric classes are predicted as numbers, unless the source or their spelling marks them as text."""
    classes = outcome.classes
    if outcome.comparison or (is_boolean and classes == ["False", "True"]):
        return replace(outcome, label_type="boolean")
    is_padded = any(re.fullmatch(ZERO_PADDED_PATTERN, label) for label in classes)
    if outcome.is_grouped or not (outcome.label_type == "text" or is_padded):
        for typed in (replace(outcome, label_type="integer"), replace(outcome, label_type="number")):
            if None not in map(parse_float, classes) and typed.labels.drop_nulls().n_unique() == len(classes):
                return typed
    return replace(outcome, label_type="text")

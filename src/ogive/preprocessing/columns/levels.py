"""Levels of a label column: merging spellings, ordering, and lookup in new data."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from ogive.encoders import LabelEncoder
from ogive.io import (
    MISSING_LABELS,
    format_list,
    normalize_label,
    parse_float,
    parse_number_candidates,
    quote_value,
)

BOOLEAN_SPELLINGS = dict.fromkeys(["0", "false", "no", "n"], False) | dict.fromkeys(
    ["1", "true", "yes", "y"], True
)
_MAX_EXACT_DIGITS = 15  # A longer number may equal a different one in float64.


def is_missing_label(label: str, is_na_level: bool = False) -> bool:
    """Whether `label` marks a missing value, in a column where `NA` is or is not a level."""
    return label.lower() in MISSING_LABELS and not (is_na_level and label.lower() == "na")


def has_na_level(labels: Collection[str]) -> bool:
    """Whether `NA` occurs among two-letter upper-case codes, where it is North America or Namibia."""
    others = [label for label in labels if not is_missing_label(label)]
    return (
        "NA" in labels and bool(others) and all(len(x) == 2 and x.isalpha() and x.isupper() for x in others)
    )


def _get_boolean_spellings(labels: Iterable[str]) -> Mapping[str, bool]:
    """`BOOLEAN_SPELLINGS` if the labels spell true, false and nothing else; otherwise an empty mapping."""
    keys = set()
    for key in map(normalize_label, labels):
        if key in BOOLEAN_SPELLINGS:
            keys.add(key)
        elif key not in MISSING_LABELS:
            return {}
    # A single word beside 0 and 1 may be a third level, so digits and words must each come in pairs.
    groups = (keys & {"0", "1"}, keys - {"0", "1"})
    is_paired = all(len({BOOLEAN_SPELLINGS[key] for key in group}) != 1 for group in groups)
    return BOOLEAN_SPELLINGS if keys and is_paired else {}


def merge_spellings(column: str, weights: Mapping[str, float]) -> tuple[dict[str, float], list[str]]:
    """The weight of each level under its most frequent spelling, and a note on what was merged."""
    groups: dict[str | bool, list[str]] = {}
    booleans = _get_boolean_spellings(weights)
    # Rounding makes ties independent of the order of summation.
    for spelling in sorted(weights, key=lambda text: (-float(f"{weights[text]:.9g}"), text)):
        key = normalize_label(spelling)
        groups.setdefault(booleans.get(key, key), []).append(spelling)
    levels = {group[0]: sum(weights[spelling] for spelling in group) for group in groups.values()}
    merged = [group for group in groups.values() if len(group) > 1]
    if not merged:
        return levels, []
    others = f", and likewise for {len(merged) - 1:,} more" if len(merged) > 1 else ""
    return levels, [f"In {quote_value(column)}, {format_list(merged[0])} were read as one label{others}."]


def sort_levels(levels: Collection[str], declared: Sequence[str], ignore_case: bool = False) -> list[str]:
    """Sort in the `declared` order, or else numbers by value and text by code point. Missing is last."""
    values = {level: parse_float(level) for level in levels if level}
    if None in values.values():
        ordered = sorted(values, key=lambda level: level.casefold() if ignore_case else level)
    else:
        ordered = sorted(values, key=lambda level: (values[level], level))
    if declared:
        ranks = dict(zip(ordered, SpellingEncoder(declared).encode(ordered)))
        ordered.sort(key=ranks.__getitem__)
    return [*ordered, ""] if "" in levels else ordered


class SpellingEncoder(LabelEncoder):
    """A label encoder that also matches other spellings of a level.

    `aliases` maps further spellings, in lower case, to levels. Each of `pooled_labels` is matched like a
    level, and has the index of the level that it maps to.
    """

    def __init__(
        self,
        levels: Iterable[str],
        aliases: Mapping[str, str] | None = None,
        pooled_labels: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(levels)
        self._aliases = aliases or {}
        self.indices |= {label: self.indices[level] for label, level in (pooled_labels or {}).items()}

    def encode(self, labels: Sequence[str]) -> np.ndarray:
        """The index of each label, or the number of levels if it matches none."""
        indices, unknown_index = super().encode(labels), self.unknown_index
        if positions := np.flatnonzero(indices == unknown_index).tolist():
            unmatched, lookup = [labels[position] for position in positions], self.indices_by_key
            # In a mostly numeric training column, the reader has rewritten "$5" as 5.
            has_numbers = any(isinstance(key, float) for key in lookup)
            parsed = parse_number_candidates(pl.Series(unmatched)).rows() if has_numbers else None
            for rank, (position, label) in enumerate(zip(positions, unmatched)):
                numbers = [x for x in parsed[rank] if x is not None] if parsed else []
                keys = [*_get_keys(label), *(x for x in numbers if abs(x) < 10**_MAX_EXACT_DIGITS)]
                fallback = self.indices.get(self._aliases.get(label.lower()), unknown_index)
                indices[position] = next((lookup[key] for key in keys if key in lookup), fallback)
        return indices

    @cached_property
    def indices_by_key(self) -> dict[object, int]:
        """The level index of each normalised label, and of the value of each label that is a number."""
        lookup = {key: index for level, index in reversed(self.indices.items()) for key in _get_keys(level)}
        if booleans := _get_boolean_spellings(self.indices):
            by_value = {value: lookup[key] for key, value in booleans.items() if key in lookup}
            lookup = {key: by_value[value] for key, value in booleans.items()} | lookup
        return lookup


def _get_keys(label: str) -> list[object]:
    """The keys that other spellings of `label` share with it, the most specific first."""
    keys: list[object] = [normalize_label(label)]
    if (number := parse_float(label)) is None:
        return keys
    if len(label) <= _MAX_EXACT_DIGITS:
        keys.append(number)  # Other programs drop leading zeros.
    elif not number.is_integer() and float(single := np.float32(number)) == number:
        keys.append(float(str(single)))  # 0.10000000149011612 is 0.1 in float32.
    return keys

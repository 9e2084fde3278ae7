"""Merges the levels of a categorical variable: the rare ones, or those with similar event rates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ogive.io import clean_text
from ogive.preprocessing.columns.profile import ColumnProfile
from ogive.preprocessing.columns.variables import CategoricalVariable
from ogive.preprocessing.shaping.binning import MIN_BIN_SIZE, merge_bins

POOLED_LEVEL = "(other)"
MIN_RANKED_FRACTION = 0.005
"""A smaller level's event rate is too noisy to rank, so such levels are ranked together."""
_MAX_NAMED_LABELS = 4


def pool_rare_levels(
    variable: CategoricalVariable, profile: ColumnProfile, min_count: int
) -> CategoricalVariable:
    """`variable` with one level for all those with under `min_count` observations. Missing stays apart."""
    assert profile.value_counts is not None
    indices = variable.label_encoder.encode(list(map(clean_text, profile.value_counts["value"])))
    counts = np.bincount(indices, profile.value_counts["count"].to_numpy(), len(variable.levels))
    rare = [level for level, count in zip(variable.levels, counts) if level and count < min_count]
    return _merge_levels(variable, {POOLED_LEVEL: rare}) if rare else variable


def group_levels(variable: CategoricalVariable, counts: np.ndarray) -> CategoricalVariable:
    """`variable` with its levels binned in order of event rate. `counts` has a row for each level."""
    sizes = counts.sum(axis=1)
    is_ranked = sizes >= max(MIN_RANKED_FRACTION * sizes.sum(), MIN_BIN_SIZE)
    present = [index for index, level in enumerate(variable.levels) if level]
    rare = [index for index in present if not is_ranked[index]]
    members = [[index] for index in present if is_ranked[index]] + [rare] * bool(rare)
    if len(members) < 2:
        return variable
    members.sort(key=lambda group: round(counts[group, 1].sum() / sizes[group].sum(), 12))
    starts = merge_bins(np.array([counts[group].sum(axis=0) for group in members]))
    groups = {}
    for start, stop in zip(starts, [*starts[1:], len(members)]):
        labels = [variable.levels[i] for i in sorted(i for group in members[start:stop] for i in group)]
        if len(labels) > 1:
            omitted_count = len(labels) - _MAX_NAMED_LABELS
            suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
            groups[", ".join(labels[:_MAX_NAMED_LABELS]) + suffix] = labels
    return _merge_levels(variable, groups)


def _merge_levels(variable: CategoricalVariable, groups: Mapping[str, list[str]]) -> CategoricalVariable:
    """Replace each group of levels by one with its name. The new levels follow the others but for missing."""
    renames, taken = dict[str, str](), set(variable.label_encoder.indices)
    for name, levels in groups.items():
        while name in taken:
            name = f"({name})"
        taken.add(name)
        renames |= dict.fromkeys(levels, name)
    frequencies: dict[str, float] = {}
    pairs = zip(variable.levels, variable.level_frequencies)
    for level, frequency in sorted(pairs, key=lambda pair: (not pair[0], pair[0] in renames)):
        name = renames.get(level, level)
        frequencies[name] = frequencies.get(name, 0.0) + frequency
    earlier = {label: renames.get(level, level) for label, level in variable.pooled_labels.items()}
    return replace(
        variable,
        levels=list(frequencies),
        level_frequencies=list(frequencies.values()),
        baseline=next(iter(frequencies)),
        pooled_labels=earlier | renames,
    )

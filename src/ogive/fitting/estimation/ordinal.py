"""The folds that choose C for a penalised ordinal model."""

import numpy as np

from ogive.families import Ordinal, group_adjacent_classes
from ogive.fitting.problem import Problem, split_rows
from ogive.model_selection import OrdinalCrossValidator
from ogive.optimize.ordinal import merge_classes, set_thresholds

MAX_VALIDATED_CLASSES = 20
"""Every fold needs every class, so more are merged. That leaves the true slopes unchanged."""


def build_ordinal_validator(problem: Problem, cv: object) -> tuple[OrdinalCrossValidator, list[str]]:
    """The validator for the option `cv`, and its notes."""
    if cv == "loo":
        problem.options.reject(["cv"], "as loo with family ordinal: give a number of folds")
    sums = problem.class_weight_sums
    groups = group_adjacent_classes(sums, MAX_VALIDATED_CLASSES)
    group_sums, class_weight = np.bincount(groups, sums), problem.class_weight
    if class_weight is not None:
        class_weight = np.bincount(groups, sums * class_weight) / group_sums
    classes = [problem.classes[index] for index in np.unique(groups, return_index=True)[1]]
    # The search finds the C at which a lasso leaves the null model by `solve`, which needs its thresholds.
    weighted_sums = group_sums * (1 if class_weight is None else class_weight)
    thresholds = Ordinal(len(classes), problem.family.link).compute_null_thresholds(weighted_sums)
    data = problem.data_without_class_weights.map_partitions(merge_classes, groups)
    data = data.map_partitions(set_thresholds, thresholds)
    splitter, notes = split_rows(data, cv, problem.encoder, classes, problem.options.seed)
    if len(classes) < len(sums):
        notes.append(f"To choose C, the classes were merged into {len(classes)} groups of similar size.")
    return OrdinalCrossValidator(data, splitter, classes, class_weight), notes

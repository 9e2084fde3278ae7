"""Class weights as a transform of partitions."""

from dataclasses import replace

import numpy as np

from ogive.data.dataset import Partition


def apply_class_weights(partition: Partition, class_weight: np.ndarray | None) -> Partition:
    """Multiply the weight of each observation by that of its class. This shifts a binomial proportion."""
    if class_weight is None:
        return partition
    y, factors = partition.family.apply_class_weights(partition.y, class_weight)
    return replace(
        partition, y=y, weights=factors if partition.weights is None else factors * partition.weights
    )

"""Datasets and their partitions: in memory, on disk or on Dask workers."""

from ogive.data.class_weights import apply_class_weights
from ogive.data.dataset import (
    Dataset,
    DatasetStatistics,
    Partition,
    combine_results,
    compute_statistics,
    count_weighted_rows,
    get_weights,
    move_predictor_to_offset,
)
from ogive.data.device import DevicePartition
from ogive.data.disk import DiskDataset
from ogive.data.memory import compute_partition_size, get_available_memory
from ogive.data.partitioned import PartitionedDataset, ProgressTracker
from ogive.data.scheduler import connect_scheduler, get_default_client, persist_tasks, start_local_cluster

__all__ = [
    "Dataset",
    "DatasetStatistics",
    "DevicePartition",
    "DiskDataset",
    "Partition",
    "PartitionedDataset",
    "ProgressTracker",
    "apply_class_weights",
    "combine_results",
    "compute_partition_size",
    "compute_statistics",
    "connect_scheduler",
    "count_weighted_rows",
    "get_available_memory",
    "get_default_client",
    "get_weights",
    "move_predictor_to_offset",
    "persist_tasks",
    "start_local_cluster",
]

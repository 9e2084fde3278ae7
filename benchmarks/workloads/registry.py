"""The problem type, and the registry of the functions that make problems."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp


class Problem(NamedTuple):
    X: np.ndarray | sp.csr_matrix
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0

    def describe(self):
        class_count = self.y.max() + 1
        parts = [
            "{:,} x {:,}".format(*self.X.shape),
            sp.issparse(self.X) and "sparse",
            class_count > 2 and f"{class_count:,} classes",
            self.l1_ratio and ("lasso" if self.l1_ratio == 1 else "elastic net"),
        ]
        return ", ".join(filter(None, parts))


class Workload(NamedTuple):
    make: Callable[[np.random.Generator], Problem]
    group: str  # "tuned" or "held out" for real data, else "generated"


WORKLOADS: dict[str, Workload] = {}


def register(group):
    """Register `load_NAME` or `make_NAME` as the problem NAME."""

    def add_workload(make):
        WORKLOADS[make.__name__.partition("_")[2]] = Workload(make, group)
        return make

    return add_workload


def list_available():
    """The names of the problems that can be made here. Real ones need OGIVE_DATA."""
    has_data = os.environ.get("OGIVE_DATA")
    return [name for name, workload in WORKLOADS.items() if has_data or workload.group == "generated"]


def load(name):
    return WORKLOADS[name].make(np.random.default_rng(0))


def get_data_path(name):
    return Path(os.environ["OGIVE_DATA"], "files", name)

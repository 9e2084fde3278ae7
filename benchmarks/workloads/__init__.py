"""The benchmark's problems: real data first, then one generated problem for each further kind."""

# ruff: noqa: F401, I001

from . import real, generated
from .registry import WORKLOADS, Problem, get_data_path, list_available, load

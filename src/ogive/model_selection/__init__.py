"""Cross-validation for both front ends: splitters, scorers and the search for C."""

from ogive.model_selection.cross_validator import CrossValidator, find_defined_folds
from ogive.model_selection.grid import GridResult, fit_path, search_grid
from ogive.model_selection.ordinal import OrdinalCrossValidator
from ogive.model_selection.scorers import Scorer, apply_scorer, build_scorer, score_log_loss
from ogive.model_selection.search import SearchResult, search_C
from ogive.model_selection.splitters import (
    GroupSplitter,
    IndexSplitter,
    Splitter,
    build_splitter,
    check_class_counts,
)
from ogive.model_selection.stratified import has_repeated_rows

__all__ = [
    "OrdinalCrossValidator",
    "CrossValidator",
    "GridResult",
    "GroupSplitter",
    "IndexSplitter",
    "Scorer",
    "SearchResult",
    "Splitter",
    "apply_scorer",
    "build_scorer",
    "build_splitter",
    "check_class_counts",
    "find_defined_folds",
    "fit_path",
    "has_repeated_rows",
    "score_log_loss",
    "search_C",
    "search_grid",
]

"""The options that reshape a column without a formula: splines, bins, monotone and min_level_count."""

from ogive.preprocessing.shaping.binning import compute_weight_of_evidence
from ogive.preprocessing.shaping.class_counts import count_classes_by_bin
from ogive.preprocessing.shaping.fitting import ShapedTerms, shape_terms

__all__ = ["ShapedTerms", "compute_weight_of_evidence", "count_classes_by_bin", "shape_terms"]

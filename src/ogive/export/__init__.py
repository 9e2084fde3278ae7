"""Scoring outside the batch pipeline: a model as an expression graph, and its SQL, ONNX and Python forms."""

from ogive.export.onnx import build_onnx_model
from ogive.export.row import RowScorer
from ogive.export.sql import build_sql_query

__all__ = ["RowScorer", "build_onnx_model", "build_sql_query"]

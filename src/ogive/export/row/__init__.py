"""The expression graph as a Python scorer of single rows."""

from ogive.export.row.scorer import RowScorer

__all__ = ["RowScorer"]

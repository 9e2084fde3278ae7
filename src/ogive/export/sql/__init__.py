"""The expression graph as a SQL query."""

from ogive.export.sql.query import build_sql_query

__all__ = ["build_sql_query"]

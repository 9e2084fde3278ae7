"""A query as a chain of common table expressions, each of which computes values from the previous one's.

Users' names and labels enter only as sqlglot identifiers and literals, never as part of a template.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ogive.errors import import_optional
from ogive.export.sql.dialects import Dialect
from ogive.io import unquote_name

type Sql = Any
"""A sqlglot expression."""

_SOURCE_ALIAS = "source"
_MAX_LINE_WIDTH = 400
_MAX_ROW_COUNT = 2**63 - 1


class QueryBuilder:
    """Builds expressions, and assigns each named value to the first step that can compute it."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.sqlglot = import_optional("sqlglot", "sql")
        self.exp = self.sqlglot.exp
        self._definitions: dict[str, Sql] = {}
        self._first_steps: dict[str, int] = {}
        self._last_steps: dict[str, int] = {}
        self._parse_template = functools.cache(functools.partial(self.sqlglot.parse_one, read=dialect.name))

    def build_literal(self, value: str | float | None) -> Sql:
        """Return a string, an integer or a float64. NaN is NULL."""
        if isinstance(value, float) and not math.isfinite(value):
            text = None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
            return self.cast_double(self.exp.convert(text))
        if isinstance(value, float):
            # Without an exponent, a literal would be a decimal type.
            text = repr(float(value))
            return self.exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
        return self.exp.convert(value)

    def cast_double(self, value: Sql) -> Sql:
        """Return `value` as a float64."""
        return self.exp.cast(value, self.exp.DataType.Type.DOUBLE, copy=False)

    def cast_text(self, value: Sql) -> Sql:
        """Return `value` as a string."""
        return self.exp.cast(value, self.exp.DataType.Type.TEXT, copy=False)

    def fill_template(self, template: str, **arguments: Sql) -> Sql:
        """Return `template` with each of its column names replaced by that argument."""

        def substitute_argument(node: Sql) -> Sql:
            if not isinstance(node, self.exp.Column):
                return node
            argument = arguments[node.name]
            argument = (
                argument.copy() if isinstance(argument, self.exp.Expr) else self.build_literal(argument)
            )
            is_nested = isinstance(argument, self.exp.Binary) and isinstance(node.parent, self.exp.Binary)
            return self.exp.Paren(this=argument) if is_nested and not argument.is_leaf() else argument

        return self._parse_template(template).transform(substitute_argument)

    def build_lookup(self, key: Sql, table: Mapping[Any, Any]) -> Sql:
        """Return the entry of `table` for `key`, or NULL."""
        branches = [
            self.exp.If(this=self.build_literal(entry), true=self.build_literal(value))
            for entry, value in table.items()
        ]
        return self.exp.Case(this=key.copy(), ifs=branches)

    def build_case(self, branches: Sequence[tuple[Sql, Sql]], default: Sql = None) -> Sql:
        """Return the value of the first (condition, value) pair whose condition holds, or else `default`."""
        return self.exp.Case(
            ifs=[self.exp.If(this=test, true=value) for test, value in branches], default=default
        )

    def build_source_column(self, name: str) -> Sql:
        """Return a column of the scored table. Only a value of the first step can use it."""
        # Unqualified, a name that matches no column would be a string literal in SQLite.
        return self.exp.column(self.exp.to_identifier(unquote_name(name), quoted=True), table=_SOURCE_ALIAS)

    def define_value(self, prefix: str, value: Sql) -> Sql:
        """Return a column that holds `value`, so that using it repeatedly does not repeat its computation."""
        if isinstance(value, self.exp.Literal) or (isinstance(value, self.exp.Column) and not value.table):
            return value
        name, inputs = f"{prefix}_{len(self._definitions) + 1}", self._find_inputs(value)
        step = max((self._first_steps[column] + 1 for column in inputs), default=0)
        self._definitions[name], self._first_steps[name], self._last_steps[name] = value, step, step
        self._last_steps |= {column: max(self._last_steps[column], step - 1) for column in inputs}
        return self.exp.column(name)

    def _find_inputs(self, value: Sql) -> set[str]:
        return {column.name for column in value.find_all(self.exp.Column) if not column.table}

    def generate_query(self, table_path: Sequence[str], outputs: Mapping[str, Sql]) -> str:
        """Return the text of a query that selects `outputs`, by name, from the table at `table_path`."""
        exp, last_step = self.exp, max(self._first_steps.values())
        self._last_steps |= {
            name: last_step for value in outputs.values() for name in self._find_inputs(value)
        }
        parts = [exp.to_identifier(part, quoted=True) for part in reversed(table_path)]
        source, steps = exp.table_(*parts, alias=_SOURCE_ALIAS), []
        for step in range(last_step + 1):
            columns = [
                exp.alias_(value, name, copy=False) if self._first_steps[name] == step else exp.column(name)
                for name, value in self._definitions.items()
                if self._first_steps[name] <= step <= self._last_steps[name]
            ]
            select = exp.select(*columns, copy=False).from_(source, copy=False)
            if self.dialect.needs_fence:
                select = select.limit(_MAX_ROW_COUNT, copy=False).offset(0, copy=False)
            steps.append((f"ogive_step_{step + 1}", select))
            source = exp.table_(steps[-1][0])
        columns = [exp.alias_(value, name, quoted=True, copy=False) for name, value in outputs.items()]
        query = exp.select(*columns, copy=False).from_(source, copy=False)
        for name, select in steps:
            query = query.with_(name, select, copy=False)
        return query.sql(
            self.dialect.name,
            copy=False,
            pretty=True,
            max_text_width=_MAX_LINE_WIDTH,
            unsupported_level=self.sqlglot.ErrorLevel.RAISE,
        )

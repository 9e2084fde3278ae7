"""The SQL of each node, and the query that selects the columns of `predict`."""

import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ogive.errors import InputError
from ogive.export.graph import (
    Constant,
    LabelInput,
    LinearPredictor,
    Lookup,
    MissingInput,
    Node,
    NumberInput,
    Operation,
    Search,
    Select,
    lower_predictor,
    lower_probabilities,
    sort_topologically,
)
from ogive.export.sql.builder import QueryBuilder, Sql
from ogive.export.sql.dialects import get_dialect
from ogive.export.sql.inputs import MAX_NESTING, read_label, read_number
from ogive.io import quote_value

if TYPE_CHECKING:
    from ogive.model import Model

# Outside its domain a function gives NULL, where some databases would abort the whole query.
# PostgreSQL also aborts on underflow, so EXP gives 0 well before a product with it could underflow.
_TEMPLATES = {
    "+": "x + y",
    "-": "x - y",
    "*": "x * y",
    "/": "x / NULLIF(y, 0)",
    "**": "CASE WHEN x > 0 OR (x = 0 AND y >= 0) OR (x < 0 AND y = FLOOR(y)) THEN POWER(x, y) END",
    "log": "CASE WHEN x > 0 THEN LN(x) END",
    "exp": "CASE WHEN x < -600 THEN 0 WHEN x < 709.78 THEN EXP(x) END",
    "sqrt": "CASE WHEN x >= 0 THEN SQRT(x) END",
    "sin": "SIN(x)",
    "cos": "COS(x)",
    "abs": "ABS(x)",
    "floor": "FLOOR(x)",
}
_COMPARISONS = {"<": "x < y", "<=": "x <= y", ">": "x > y", ">=": "x >= y", "==": "x = y", "!=": "x <> y"}
MAX_CLASS_COUNT = 500
MAX_CONSTANT_COUNT = 250_000
_MAX_OPERAND_COUNT = 50  # Databases limit the depth of an expression and the arguments of a function.


def build_sql_query(model: "Model", table: str | Sequence[str], dialect: str, keep: Sequence[str]) -> str:
    """Return a query that scores the rows of `table`. See `Model.to_sql`."""
    table_path = table.split(".") if isinstance(table, str) else list(table)
    if not 1 <= len(table_path) <= 3 or not all(table_path):
        raise InputError(
            f"table must be a name, schema.name or catalog.schema.name, not {quote_value(table)}."
        )
    predictor = lower_predictor(model.encoder, model.coef)
    constant_count, class_count = sum(term.table.size for term in predictor.terms), model.family.class_count
    if constant_count > MAX_CONSTANT_COUNT or class_count > MAX_CLASS_COUNT:
        raise InputError(
            f"The query would have {constant_count:,} coefficients and {class_count:,} classes, and the "
            f"limits are {MAX_CONSTANT_COUNT:,} and {MAX_CLASS_COUNT:,}."
        )
    builder = QueryBuilder(get_dialect(dialect))
    emitter = _NodeEmitter(builder, model.encoder.source_format.time_zones)
    predictors = emitter.emit_predictors(predictor)
    if len(predictors) > 1:
        probabilities = emitter.emit_softmax(predictors)
    else:
        emitter.values[source := Node()] = predictors[0]
        nodes = lower_probabilities(model.family, source)
        indices = model.class_suffixes
        emitter.emit_nodes([nodes[index] for index in indices])
        probabilities = [builder.define_value("probability", emitter.values[nodes[i]]) for i in indices]

    names = [f"probability{suffix}" for suffix in model.class_suffixes.values()]
    if not builder.dialect.allows_brackets:
        names = [re.sub(r"\W", "_", name.removesuffix("]")) for name in names]
    kept = [builder.define_value("kept", builder.build_source_column(name)) for name in keep]
    outputs = [*keep, "prediction", *names]
    if duplicates := [name for name, count in Counter(outputs).items() if count > 1]:
        raise InputError(f"The query would have two columns named {quote_value(duplicates[0])}.")
    prediction = _emit_prediction(builder, model, probabilities)
    return builder.generate_query(table_path, dict(zip(outputs, [*kept, prediction, *probabilities])))


def _emit_prediction(builder: QueryBuilder, model: "Model", probabilities: list[Sql]) -> Sql:
    if len(probabilities) == 1:
        template = "CASE WHEN p > threshold THEN positive WHEN p <= threshold THEN negative END"
        negative, positive = model.classes
        return builder.fill_template(
            template,
            p=probabilities[0],
            threshold=float(model.threshold),
            positive=positive,
            negative=negative,
        )
    largest = _emit_maximum(builder, probabilities)
    branches = [
        (value.eq(largest), builder.build_literal(label))
        for value, label in zip(probabilities, model.classes)
    ]
    return builder.build_case(branches)


def _reduce_in_groups(values: list[Sql], combine: Callable[[Sequence[Sql]], Sql]) -> Sql:
    """Combine `values` as a tree in which each node has a bounded number of operands."""
    while len(values) > 1:
        groups = itertools.batched(values, _MAX_OPERAND_COUNT, strict=False)
        values = [combine(group) if len(group) > 1 else group[0] for group in groups]
    return values[0]


def _emit_sum(builder: QueryBuilder, values: list[Sql]) -> Sql:
    def add_values(group: Sequence[Sql]) -> Sql:
        total = group[0].copy()
        for value in group[1:]:
            total = builder.exp.Add(this=total, expression=value.copy())
        return builder.exp.Paren(this=total)

    return _reduce_in_groups(values, add_values)


def _emit_maximum(builder: QueryBuilder, values: list[Sql]) -> Sql:
    def select_largest(group: Sequence[Sql]) -> Sql:
        names = [f"x{index}" for index in range(len(group))]
        function = "MAX" if builder.dialect.name == "sqlite" else "GREATEST"
        return builder.fill_template(f"{function}({', '.join(names)})", **dict(zip(names, group)))

    return builder.define_value("maximum", _reduce_in_groups(values, select_largest))


class _NodeEmitter:
    """Holds the SQL of each node. A node that is used once is inlined, and any other is a column."""

    def __init__(self, builder: QueryBuilder, time_zones: dict[str, str]) -> None:
        self.values: dict[Node, Sql] = {}
        self._builder, self._time_zones = builder, time_zones

    def emit_predictors(self, predictor: LinearPredictor) -> list[Sql]:
        """Return each linear predictor, which is NULL where it is not finite."""
        builder, predictors = self._builder, []
        self.emit_nodes(predictor.nodes * len(predictor.intercept))
        for column, intercept in enumerate(predictor.intercept):
            terms = [builder.build_literal(intercept)]
            for table, index, weight in predictor.terms:
                values = table[:, column]
                term = (
                    self._emit_lookup(self.values[index], values)
                    if index
                    else builder.build_literal(values[0])
                )
                terms.append(
                    builder.fill_template("x * y", x=term, y=self.values[weight]) if weight else term
                )
            total = builder.define_value("sum", builder.cast_double(_emit_sum(builder, terms)))
            finite = builder.fill_template("CASE WHEN ABS(x) <= y THEN x END", x=total, y=sys.float_info.max)
            predictors.append(builder.define_value("predictor", finite))
        return predictors

    def emit_softmax(self, predictors: list[Sql]) -> list[Sql]:
        """Return the probability of each class of a multinomial model."""
        builder, largest = self._builder, _emit_maximum(self._builder, predictors)
        shifted = [builder.fill_template("x - y", x=value, y=largest) for value in predictors]
        odds = [builder.define_value("odds", builder.fill_template(_TEMPLATES["exp"], x=x)) for x in shifted]
        total = builder.define_value("sum", _emit_sum(builder, odds))
        return [
            builder.define_value("probability", builder.fill_template("x / y", x=x, y=total)) for x in odds
        ]

    def emit_nodes(self, outputs: list[Node]) -> None:
        """Add `outputs`, which has an entry for each use, and their dependencies to `values`."""
        nodes = [node for node in sort_topologically(outputs) if node not in self.values]
        use_counts = Counter(outputs + [argument for node in nodes for argument in node.arguments])
        depths: Counter[Node] = Counter()
        for node in nodes:
            value = self._emit_node(node, [self.values[argument] for argument in node.arguments])
            depths[node] = 1 + max((depths[argument] for argument in node.arguments), default=0)
            if use_counts[node] > 1 or depths[node] >= MAX_NESTING:
                value, depths[node] = self._builder.define_value("value", value), 0
            self.values[node] = value

    def _emit_node(self, node: Node, arguments: list[Sql]) -> Sql:
        builder = self._builder
        match node:
            case Constant(value):
                return builder.build_literal(value)
            case NumberInput() | MissingInput():
                return read_number(builder, node, self._time_zones)
            case LabelInput():
                return read_label(builder, node)
            case Lookup():
                return self._emit_lookup(arguments[0], node.table)
            case Search():
                x, comparison = (
                    builder.define_value("value", arguments[0]),
                    "<=" if node.is_right_closed else "<",
                )
                tests = [
                    builder.fill_template(_COMPARISONS[comparison], x=x, y=y) for y in node.breaks.tolist()
                ]
                tests.append(builder.fill_template("x IS NOT NULL", x=x))
                branches = [(test, builder.build_literal(index)) for index, test in enumerate(tests)]
                return builder.define_value("interval", builder.build_case(branches))
            case Select():
                x, y = (builder.define_value("value", argument) for argument in arguments[:2])
                test = _COMPARISONS[node.comparison]
                template = f"CASE WHEN {test} THEN a WHEN NOT ({test}) THEN b END"
                return builder.cast_double(
                    builder.fill_template(template, x=x, y=y, a=arguments[2], b=arguments[3])
                )
        assert isinstance(node, Operation)
        if (template := _TEMPLATES[node.operator]).startswith("CASE"):
            arguments = [builder.define_value("value", argument) for argument in arguments]
        return builder.fill_template(template, **dict(zip("xy", arguments)))

    def _emit_lookup(self, index: Sql, table: np.ndarray) -> Sql:
        entries = {key: value for key, value in enumerate(table.tolist()) if not math.isnan(value)}
        return self._builder.cast_double(self._builder.build_lookup(index, entries))

"""Lowering of columns, and of a formula's expressions, to nodes."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ogive.export.graph.nodes import (
    Constant,
    LabelInput,
    Lookup,
    MissingInput,
    MissingMarkers,
    Node,
    NumberInput,
    apply_operator,
    select_value,
)
from ogive.io import parse_float
from ogive.preprocessing import (
    COMPARISONS,
    CategoricalVariable,
    Encoder,
    Expression,
    NumericVariable,
    evaluate_expression,
    get_columns,
)


class ExpressionLowering:
    """Builds the nodes of an encoder's expressions. Equal expressions share one node."""

    def __init__(self, encoder: Encoder) -> None:
        self.variables: dict[str, Any] = encoder.variables
        self._source_format = encoder.source_format
        self._nodes: dict[tuple[str, bool], Node] = {}
        self._labels: dict[tuple[str, bool], Node] = {}

    def lower_expression(self, expression: Expression, is_imputed: bool = True) -> Node:
        """Return the node of `expression`. Unless `is_imputed`, a missing value makes the row invalid."""
        key = repr(expression), is_imputed
        if key not in self._nodes:
            self._nodes[key] = self._build_node(expression, is_imputed)
        return self._nodes[key]

    def lower_label(self, column: str, separates_missing: bool = False) -> Node:
        """Return the node of a categorical column's level index."""
        node = LabelInput(self.variables[column], self._get_markers(column), separates_missing)
        return self._labels.setdefault((column, separates_missing), node)

    def lower_elements(self, column: str) -> list[Node]:
        """Return a node for each element of an array column."""
        variable, markers = self.variables[column], MissingMarkers([], [])
        return [NumberInput(variable, markers, mean, i) for i, mean in enumerate(variable.imputation_value)]

    def _build_node(self, expression: Expression, is_imputed: bool) -> Node:
        head, *arguments = expression
        if not get_columns(expression):
            with np.errstate(all="ignore"):
                return Constant(float(evaluate_expression(expression, np.array)))
        if head in ("column", "missing", "level"):
            return self._build_leaf(head, arguments[0], arguments[1:], is_imputed)
        nodes = [self.lower_expression(argument, is_imputed) for argument in arguments]
        match head, nodes:
            case _, [left, right] if head in COMPARISONS:
                return select_value(left, head, right, 1, 0)
            case "&" | "|", [left, right]:
                return select_value(left, "<" if head == "&" else ">", right, left, right)
            case "log2" | "log10", [x]:
                return _lower_logarithm(x, int(head.removeprefix("log")))
            case "log1p", [x]:
                total = x + 1  # The second term below corrects the rounding error of this sum.
                return apply_operator("log", total) - (total - 1 - x) / total
        return apply_operator(head, *nodes)

    def _build_leaf(self, head: str, column: str, labels: list[str], is_imputed: bool) -> Node:
        variable: Any = self.variables.get(column)
        if not is_imputed:
            variable = NumericVariable(column, math.nan, -math.inf, math.inf)
        if isinstance(variable, CategoricalVariable):
            labels = [""] if head == "missing" else labels or ["true"]
            indicator = np.zeros(len(variable.levels) + 2)
            indicator[[variable.find_level(label) for label in labels]] = 1
            indicator[-1] = indicator[:-2] @ variable.level_frequencies
            return Lookup(indicator, (self.lower_label(column, separates_missing=True),))
        if head == "missing":
            return MissingInput(variable, self._get_markers(column))
        return NumberInput(variable, self._get_markers(column), variable.imputation_value)

    def _get_markers(self, column: str) -> MissingMarkers:
        texts = self._source_format.na_values + self._source_format.column_na_values.get(column, [])
        parse = _parse_days if getattr(self.variables.get(column), "is_date", False) else parse_float
        return MissingMarkers(texts, [number for number in map(parse, texts) if number is not None])


def _parse_days(text: str) -> float | None:
    with suppress(ValueError):
        if not np.isnat(time := np.datetime64(text, "us")):
            return time.astype(np.int64).item() / 86_400e6
    return None


def _lower_logarithm(x: Node, base: int) -> Node:
    """Return the logarithm of `x`. It is exact at powers of `base`, which are common breaks of `cut`."""
    logarithm = apply_operator("log", x) / math.log(base)
    exponent = apply_operator("floor", logarithm + 0.5)
    return select_value(apply_operator("**", base, exponent), "==", x, exponent, logarithm)

"""The node types. A node is one float64 for each row.

A row that the model rejects, such as one with log(0), is invalid: NULL in SQL and NaN in ONNX. Every node
propagates that.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ogive.preprocessing import ArrayVariable, CategoricalVariable, NumericVariable

type Operator = Literal["+", "-", "*", "/", "**", "log", "exp", "sqrt", "sin", "cos", "abs", "floor"]


class MissingMarkers(NamedTuple):
    """The `na_values` of a column: as text, and as numbers (for dates, days since 1970)."""

    texts: list[str]
    numbers: list[float]


class Node:
    """The base of all nodes, which compare by identity. Python's arithmetic operators build operations."""

    arguments: tuple[Node, ...] = ()

    def __add__(self, other: Node | float) -> Node:
        return apply_operator("+", self, other)

    def __sub__(self, other: Node | float) -> Node:
        return apply_operator("-", self, other)

    def __rsub__(self, other: float) -> Node:
        return apply_operator("-", other, self)

    def __mul__(self, other: Node | float) -> Node:
        return apply_operator("*", self, other)

    def __truediv__(self, other: Node | float) -> Node:
        return apply_operator("/", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return apply_operator("/", other, self)

    def __pow__(self, other: Node | float) -> Node:
        return apply_operator("**", self, other)

    __radd__, __rmul__ = __add__, __mul__


@dataclass(eq=False)
class Constant(Node):
    """The same number in every row."""

    value: float


@dataclass(eq=False)
class NumberInput(Node):
    """A numeric or date column, or one `element` of an array column."""

    variable: NumericVariable | ArrayVariable
    markers: MissingMarkers
    imputation_value: float
    """Replaces a missing value. It is NaN for an offset, which cannot be imputed."""
    element: int = 0


@dataclass(eq=False)
class MissingInput(Node):
    """1 where a numeric, date or array column is missing, and otherwise 0."""

    variable: NumericVariable | ArrayVariable
    markers: MissingMarkers


@dataclass(eq=False)
class LabelInput(Node):
    """The level index of a categorical column, which is the number of levels for an unseen label."""

    variable: CategoricalVariable
    markers: MissingMarkers
    separates_missing: bool
    """Whether a missing value that has no level gets the index after that of an unseen label."""


@dataclass(eq=False)
class Operation(Node):
    """An arithmetic operator or a function, applied to `arguments`."""

    operator: Operator
    arguments: tuple[Node, ...]


@dataclass(eq=False)
class Select(Node):
    """Of the arguments (left, right, if_true, if_false), the one that comparing the first two selects."""

    comparison: str
    arguments: tuple[Node, ...]


@dataclass(eq=False)
class Search(Node):
    """The number of `breaks` below the argument, which includes equal ones unless `is_right_closed`."""

    breaks: np.ndarray
    is_right_closed: bool
    arguments: tuple[Node, ...]


@dataclass(eq=False)
class Lookup(Node):
    """The entry of `table` at the index that the argument gives."""

    table: np.ndarray
    arguments: tuple[Node, ...]


class Term(NamedTuple):
    """`weight * table[selector]`. The table has a column for each linear predictor."""

    table: np.ndarray
    selector: Node | None
    """The row index. None selects the only row."""
    weight: Node | None
    """None is 1."""


class LinearPredictor(NamedTuple):
    """`intercept` plus the sum of `terms`."""

    terms: list[Term]
    intercept: np.ndarray

    @property
    def nodes(self) -> list[Node]:
        """The selectors and weights of the terms."""
        return [node for term in self.terms for node in (term.selector, term.weight) if node]


def apply_operator(operator: Operator, *arguments: Node | float) -> Node:
    """Build an `Operation`, in which a number stands for a `Constant`."""
    return Operation(operator, _convert_to_nodes(arguments))


def select_value(
    left: Node, comparison: str, right: Node | float, if_true: Node | float, if_false: Node | float
) -> Node:
    """Build a `Select`, in which a number stands for a `Constant`."""
    return Select(comparison, _convert_to_nodes([left, right, if_true, if_false]))


def _convert_to_nodes(values: Iterable[Node | float]) -> tuple[Node, ...]:
    return tuple(value if isinstance(value, Node) else Constant(float(value)) for value in values)


def sort_topologically(outputs: Iterable[Node]) -> list[Node]:
    """Return `outputs` and the nodes that they depend on, each once and after its arguments."""
    visited: dict[Node, None] = {}

    def visit_node(node: Node) -> None:
        if node not in visited:
            for argument in node.arguments:
                visit_node(argument)
            visited[node] = None

    for output in outputs:
        visit_node(output)
    return list(visited)

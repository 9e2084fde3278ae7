"""Arithmetic on columns, stored as nested lists such as ["log", ["column", "income"]].

The operators here are all that a formula or a model file can evaluate. They accept complex values, for
complex-step differentiation. The leaves are ["number", value], ["column", name], ["missing", name] (the
missing indicator) and ["level", name, *labels] (1 where the column has one of the labels).
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ogive.errors import InputError
from ogive.io import MAX_NESTING, Batch, quote_value

Expression = list[Any]
LeafEvaluator = Callable[..., np.ndarray]

COMPARISONS: dict[str, Callable[..., Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "abs": lambda x: x * np.sign(np.real(x)),
}
_BINARY_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "&": np.minimum,  # The parser makes the operands of & and | indicators.
    "|": np.maximum,
}
_COLUMN_LEAVES = ("column", "missing", "level")


def evaluate_expression(expression: Expression, evaluate_leaf: LeafEvaluator) -> Any:
    """The value in each row. `evaluate_leaf(*leaf)` gives the values of a leaf that names a column."""
    head, *arguments = expression
    if head == "number":
        return np.float64(arguments[0])
    if head in _COLUMN_LEAVES:
        return evaluate_leaf(*expression)
    values = [evaluate_expression(argument, evaluate_leaf) for argument in arguments]
    if head in COMPARISONS:
        left, right = map(np.real, values)
        return np.where(np.isnan(left) | np.isnan(right), np.nan, COMPARISONS[head](left, right))
    result = (FUNCTIONS.get(head) or _BINARY_OPERATORS[head])(*values)
    if head in ("sqrt", "**") and np.iscomplexobj(base := values[0]):
        # A root has no finite derivative at zero.
        exponent = np.real(values[1]) if head == "**" else 0.5
        return np.where((base.real == 0) & (base.imag != 0) & (exponent < 1), complex(np.nan, np.nan), result)
    return result


def evaluate_finite(
    expression: Expression, evaluate_leaf: LeafEvaluator, label: str, batch: Batch
) -> np.ndarray:
    """`evaluate_expression`, with an error that cites the first row whose value is not finite."""
    if expression[0] in _COLUMN_LEAVES:
        return evaluate_leaf(*expression)
    with np.errstate(all="ignore"):
        values = evaluate_expression(expression, evaluate_leaf)
    check_finite(values, expression, evaluate_leaf, f"{quote_value(label)} has no finite value", batch)
    return values


def check_finite(
    values: np.ndarray, expression: Expression, evaluate_leaf: LeafEvaluator, message: str, batch: Batch
) -> None:
    """Raise `message` with the first row where `values` is not finite, and the expression's inputs there.

    A derivative that does not exist stays NaN.
    """
    if not np.iscomplexobj(values) and not (is_finite := np.isfinite(values)).all():
        row = int(is_finite.argmin())
        columns = dict.fromkeys(node[1] for node in walk_expression(expression) if node[0] == "column")
        cells = ", ".join(f"{name} is {evaluate_leaf('column', name)[row].real:g}" for name in columns)
        raise InputError(f"{message} in {batch.format_row_location(row)}{cells and ': '}{cells}.")


def walk_expression(expression: Any, depth: int = 0) -> Iterator[Expression]:
    """Every node of an expression. Raises ValueError if it is not valid."""
    arguments: list[Any] = []
    match expression:
        case _ if depth > MAX_NESTING:
            raise ValueError("an expression is nested too deeply")
        case ["number", float()] | ["column" | "missing", str()]:
            pass
        case ["level", str(), *labels] if labels and all(isinstance(label, str) for label in labels):
            pass
        case [str(head), _] if head in FUNCTIONS:
            arguments = expression[1:]
        case [str(head), _, _] if head in _BINARY_OPERATORS or head in COMPARISONS:
            arguments = expression[1:]
        case _:
            raise ValueError("an expression is not valid")
    yield expression
    for argument in arguments:
        yield from walk_expression(argument, depth + 1)


def get_columns(expression: Expression) -> list[str]:
    """The columns that an expression uses."""
    return list(dict.fromkeys(node[1] for node in walk_expression(expression) if node[0] in _COLUMN_LEAVES))

"""The expression graph as Python closures, which score one row in microseconds."""

import bisect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ogive.errors import InputError
from ogive.export.graph import (
    Constant,
    LabelInput,
    Lookup,
    MissingInput,
    Node,
    NumberInput,
    Operation,
    Search,
    Select,
    Term,
    lower_predictor,
    lower_probabilities,
    sort_topologically,
)
from ogive.export.row.inputs import Step, UnseenValue, compile_label, compile_number, reject_row
from ogive.families import Family
from ogive.preprocessing import COMPARISONS, Encoder

_FUNCTIONS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": math.pow,
    "abs": math.fabs,
}


class RowScorer:
    """Computes the probabilities of one row. Calls share no mutable state, so threads can share it.

    A call keeps the value of each node in a list of its own, at the node's position.
    """

    def __init__(self, encoder: Encoder, coef: np.ndarray, family: Family, classes: list[Any]) -> None:
        if encoder.outcome.grouping == "strata":
            raise InputError("A model with strata scores a row against its stratum, so use predict_proba.")
        self._arguments, self._classes = (encoder, coef, family, classes), classes
        self._steps: list[tuple[int, Step]] | None = None
        zero, one, source = Constant(0.0), Constant(1.0), Node()
        try:
            predictor = lower_predictor(encoder, coef)
            outputs = lower_probabilities(family, source) if family.predictor_count == 1 else []
        except InputError:
            return  # The model has no graph, so every row needs the batch pipeline.
        terms = [Term(predictor.intercept[None], None, None), *predictor.terms]
        indices, weights = [term.selector or zero for term in terms], [term.weight or one for term in terms]
        term_nodes, link_nodes = sort_topologically(indices + weights), sort_topologically(outputs)
        positions = {
            node: position for position, node in enumerate(dict.fromkeys([source, *term_nodes, *link_nodes]))
        }
        self._constants = [_get_initial_value(node) for node in positions]
        self._steps = _compile_nodes(term_nodes, positions, encoder)
        self._link_steps = _compile_nodes(
            [node for node in link_nodes if node is not source], positions, encoder
        )
        self._get_indices, self._get_weights, self._get_outputs = (
            _build_getter([positions[node] for node in nodes]) for nodes in (indices, weights, outputs)
        )
        # Python's own lists and floats are faster than NumPy, unless each table has a column for each class.
        self._columns = [term.table[:, 0].tolist() for term in terms] if outputs else []
        self._table = np.vstack([term.table for term in terms])
        self._starts = np.cumsum([0, *(len(term.table) for term in terms[:-1])])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments  # Closures cannot be pickled.

    def score_row(self, row: Mapping[str, Any], unseen_values: list[UnseenValue]) -> dict[Any, float] | None:
        """Return the probability of each class, or None if the row needs the batch pipeline.

        What the row has that training lacked is appended to `unseen_values`.
        """
        if self._steps is None:
            return None
        values = self._constants.copy()
        try:
            for position, step in self._steps:
                values[position] = step(row, values, unseen_values)
            return dict(zip(self._classes, self._compute_probabilities(values)))
        except KeyError, ValueError, ArithmeticError:
            return None

    def _compute_probabilities(self, values: list[Any]) -> Sequence[float]:
        indices, weights = self._get_indices(values), self._get_weights(values)
        if self._columns:
            values[0] = _require_finite(math.sumprod(map(operator.getitem, self._columns, indices), weights))
            for position, step in self._link_steps:
                values[position] = step({}, values, [])
            return list(map(float, self._get_outputs(values)))
        _require_finite(sum(weights))
        predictors = np.dot(weights, self._table.take(self._starts + indices, axis=0)).tolist()
        largest = max(predictors)
        odds = [math.exp(predictor - largest) for predictor in predictors]
        total = _require_finite(sum(odds))
        return [value / total for value in odds]


def _build_getter(positions: list[int]) -> Callable[[list[Any]], tuple[Any, ...]]:
    """Return a function that gives the tuple of the values at `positions`."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return lambda values: tuple(values[position] for position in positions)


def _get_initial_value(node: Node) -> float | None:
    """Return a constant's value. A whole number is an int, so that arithmetic on indices gives indices."""
    if not isinstance(node, Constant):
        return None
    return int(node.value) if node.value.is_integer() else node.value


def _compile_nodes(nodes: list[Node], positions: dict[Node, int], encoder: Encoder) -> list[tuple[int, Step]]:
    return [
        (positions[node], _compile_node(node, [positions[argument] for argument in node.arguments], encoder))
        for node in nodes
        if not isinstance(node, Constant)
    ]


def _compile_node(node: Node, positions: list[int], encoder: Encoder) -> Step:
    """Return the step of `node`, given the `positions` of its arguments among the values."""
    match node, positions:
        case NumberInput() | MissingInput() as source, _:
            return compile_number(source, encoder.source_format)
        case LabelInput() as source, _:
            return compile_label(source)
        case Lookup(table), [index]:
            entries = table.tolist()
            return lambda row, values, unseen: entries[values[index]]
        case Search(breaks, is_right_closed), [x]:
            search, edges = bisect.bisect_left if is_right_closed else bisect.bisect_right, breaks.tolist()
            return lambda row, values, unseen: (
                search(edges, values[x]) if values[x] == values[x] else reject_row()
            )
        case Select(comparison), [left, right, if_true, if_false]:
            compare = COMPARISONS[comparison]

            def select_value(row: Mapping[str, Any], values: list[Any], unseen: list[UnseenValue]) -> float:
                a, b = values[left], values[right]
                return values[if_true if compare(a, b) else if_false] if a == a and b == b else reject_row()

            return select_value
        case Operation(name), [left, right]:
            combine = _FUNCTIONS[name]
            return lambda row, values, unseen: combine(values[left], values[right])
    assert isinstance(node, Operation)
    function, (x,) = _FUNCTIONS.get(node.operator) or getattr(math, node.operator), positions
    return lambda row, values, unseen: function(values[x])


def _require_finite(value: float) -> float:
    return value if math.isfinite(value) else reject_row()

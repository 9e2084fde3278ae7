"""The expression graph that maps the raw columns of a row to its probabilities."""

from ogive.export.graph.labels import INTEGER_PATTERN, INVISIBLE_CHARACTERS, WHITESPACE_CHARACTERS, LabelRules
from ogive.export.graph.links import lower_probabilities
from ogive.export.graph.nodes import (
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
    Term,
    sort_topologically,
)
from ogive.export.graph.predictor import lower_predictor

__all__ = [
    "INTEGER_PATTERN",
    "INVISIBLE_CHARACTERS",
    "WHITESPACE_CHARACTERS",
    "Constant",
    "LabelInput",
    "LabelRules",
    "LinearPredictor",
    "Lookup",
    "MissingInput",
    "Node",
    "NumberInput",
    "Operation",
    "Search",
    "Select",
    "Term",
    "lower_predictor",
    "lower_probabilities",
    "sort_topologically",
]

"""The operators of each node, and the model that maps raw columns to `probabilities`."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.errors import InputError
from ogive.export.graph import (
    Constant,
    LabelInput,
    LabelRules,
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
from ogive.export.onnx.builder import GraphBuilder, Tensor
from ogive.export.onnx.labels import read_label
from ogive.io import quote_value
from ogive.preprocessing import ArrayVariable, CategoricalVariable

if TYPE_CHECKING:
    from onnx import ModelProto

    from ogive.model import Model

OUTPUT_NAME = "probabilities"
_OPSET_VERSIONS = {"": 20, "ai.onnx.ml": 4}  # Version 20 is the first to have RegexFullMatch.
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow"}
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual", "==": "Equal"}
_SECOND_AXIS = np.array([1], np.int64)


def build_onnx_model(model: "Model") -> "ModelProto":
    """Return the model as an ONNX graph. See `Model.to_onnx`."""
    encoder = model.encoder
    predictor = lower_predictor(encoder, model.coef)
    if not encoder.columns:
        raise InputError("The model uses no column, so an ONNX graph of it would have no input.")
    if OUTPUT_NAME in encoder.columns:
        raise InputError(f"The column {quote_value(OUTPUT_NAME)} has the name of the ONNX output; rename it.")
    for column in encoder.outcome.offset_columns:
        if isinstance(encoder.variables.get(column), CategoricalVariable):
            raise InputError(
                f"The column {quote_value(column)} is both a category and an offset, and an ONNX input has "
                "one type; fit with a copy of it."
            )
    builder = GraphBuilder(encoder.columns)
    emitter, add, helper = _NodeEmitter(builder), builder.add_operator, builder.onnx.helper
    predictors = emitter.emit_predictors(predictor)
    if model.family.predictor_count > 1:
        add("Softmax", predictors, axis=1)
    else:
        emitter.values[source := Node()] = add("Squeeze", predictors, _SECOND_AXIS)
        emitter.stack_columns(lower_probabilities(model.family, source))
    builder.nodes[-1].output[0] = OUTPUT_NAME

    inputs = [_declare_input(builder, column, encoder.variables.get(column)) for column in encoder.columns]
    output = helper.make_tensor_value_info(
        OUTPUT_NAME, builder.onnx.TensorProto.DOUBLE, ["rows", model.family.class_count]
    )
    graph = helper.make_graph(builder.nodes, "ogive", inputs, [output], builder.initializers)
    opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSET_VERSIONS.items()]
    result = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="ogive")
    properties = {"classes": model.classes} | (
        {"threshold": model.threshold} if len(model.classes) == 2 else {}
    )
    helper.set_model_props(result, {name: json.dumps(value) for name, value in properties.items()})
    return result


def _declare_input(builder: GraphBuilder, column: str, variable: Any) -> Any:
    declare, types = builder.onnx.helper.make_tensor_value_info, builder.onnx.TensorProto
    if isinstance(variable, CategoricalVariable):
        return declare(column, types.STRING, ["rows"], "Labels. The empty string is missing.")
    if isinstance(variable, ArrayVariable):
        return declare(
            column, types.DOUBLE, ["rows", len(variable.imputation_value)], "Arrays. NaN is missing."
        )
    unit = "Days since 1970-01-01 (UTC)" if getattr(variable, "is_date", False) else "Numbers"
    return declare(column, types.DOUBLE, ["rows"], f"{unit}. NaN is missing.")


class _NodeEmitter:
    """Holds the tensor of each node, of shape (rows,)."""

    def __init__(self, builder: GraphBuilder) -> None:
        self.values: dict[Node, Tensor] = {}
        self._builder, self._add = builder, builder.add_operator
        self._missing_masks: dict[str, Tensor] = {}

    def emit_predictors(self, predictor: LinearPredictor) -> Tensor:
        """Return the linear predictors, of shape (rows, predictors). They are NaN where not finite."""
        add, parts = self._add, []
        self._emit_nodes(predictor.nodes)
        if plain := [(table, weight) for table, index, weight in predictor.terms if weight and not index]:
            tables, weights = zip(*plain)
            parts.append(add("MatMul", self.stack_columns(list(weights)), np.vstack(tables)))
        for table, index, weight in predictor.terms:
            if index:
                rows = self._emit_lookup(self.values[index], table)
                parts.append(
                    add("Mul", rows, add("Unsqueeze", self.values[weight], _SECOND_AXIS)) if weight else rows
                )
        total = add("Sum", *parts, predictor.intercept)
        return add("Add", total, add("Mul", total, 0.0))

    def stack_columns(self, nodes: list[Node]) -> Tensor:
        """Return a matrix with a column for each of `nodes`."""
        self._emit_nodes(nodes)
        columns = [self._add("Unsqueeze", self.values[node], _SECOND_AXIS) for node in nodes]
        return self._add("Concat", *columns, axis=1)

    def _emit_nodes(self, outputs: list[Node]) -> None:
        for node in sort_topologically(outputs):
            if node not in self.values:
                self.values[node] = self._emit_node(
                    node, [self.values[argument] for argument in node.arguments]
                )

    def _emit_node(self, node: Node, arguments: list[Tensor]) -> Tensor:
        add, cast = self._add, self._builder.cast_tensor
        match node:
            case Constant(value):
                return add("Identity", value)
            case NumberInput(variable):
                values = variable.column
                if isinstance(variable, ArrayVariable):
                    values = add("Gather", values, np.int64(node.element), axis=1)
                return add("Where", self._get_missing_mask(node), node.imputation_value, values)
            case MissingInput():
                return cast(self._get_missing_mask(node), np.float64)
            case LabelInput(variable):
                return read_label(self._builder, variable.column, LabelRules.from_input(node))
            case Lookup():
                return self._emit_lookup(arguments[0], node.table)
            case Search():
                comparison = "Less" if node.is_right_closed else "LessOrEqual"
                is_below = add(comparison, node.breaks, add("Unsqueeze", arguments[0], _SECOND_AXIS))
                count = add("ReduceSum", cast(is_below, np.float64), _SECOND_AXIS, keepdims=0)
                return add("Where", add("IsNaN", arguments[0]), np.nan, count)
            case Select():
                left, right, *choices = arguments
                is_true = add(_COMPARISONS.get(node.comparison, "Equal"), left, right)
                selected = add("Where", is_true, *(choices[::-1] if node.comparison == "!=" else choices))
                return add("Where", add("Or", add("IsNaN", left), add("IsNaN", right)), np.nan, selected)
        assert isinstance(node, Operation)
        return add(_OPERATORS.get(node.operator, node.operator.title()), *arguments)

    def _get_missing_mask(self, node: NumberInput | MissingInput) -> Tensor:
        add, column = self._add, node.variable.column
        if column not in self._missing_masks:
            if isinstance(node.variable, ArrayVariable):
                mask = add("IsNaN", add("ReduceSum", column, _SECOND_AXIS, keepdims=0))
            else:
                mask = add("IsNaN", column)
                for marker in node.markers.numbers:
                    mask = add("Or", mask, add("Equal", column, marker))
            self._missing_masks[column] = mask
        return self._missing_masks[column]

    def _emit_lookup(self, index: Tensor, table: np.ndarray) -> Tensor:
        """Return the rows of `table` at `index`. An index that is NaN selects an added row of NaN."""
        valid_index = self._add("Where", self._add("IsNaN", index), float(len(table)), index)
        padded = np.concatenate([table, np.full_like(table[:1], np.nan)])
        return self._add("Gather", padded, self._builder.cast_tensor(valid_index, np.int64))

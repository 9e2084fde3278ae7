"""The operators and constants of an ONNX graph under construction."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ogive.errors import import_optional

type Tensor = str
"""The name of a value in the graph."""


class GraphBuilder:
    """Appends operators to a graph, and gives their outputs names that differ from `reserved_names`."""

    def __init__(self, reserved_names: Collection[str]) -> None:
        self.onnx = import_optional("onnx", "onnx")
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self._reserved_names = set(reserved_names)

    def add_operator(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Apply `operator` to `inputs`, each a tensor, or a number or array that becomes a constant."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = self._create_name(operator)
        self.nodes.append(self.onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def cast_tensor(self, value: Tensor, dtype: type) -> Tensor:
        """Convert `value` to the NumPy type `dtype`."""
        return self.add_operator("Cast", value, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _add_constant(self, value: Any) -> Tensor:
        name = self._create_name("constant")
        self.initializers.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _create_name(self, prefix: str) -> Tensor:
        name = f"{prefix}_{len(self.nodes) + len(self.initializers)}"
        while name in self._reserved_names:
            name += "_"
        return name

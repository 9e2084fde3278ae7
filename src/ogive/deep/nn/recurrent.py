"""Recurrent layers, and their single steps as cells."""

import math
from typing import Any

from ..core.tensor import Tensor
from ..ops.arguments import same_dtype, unsupported
from ..ops.shapes import cat, stack
from . import functional as F
from . import init
from .functional.fused_recurrent import FUSED_STEPS, run_fused
from .functional.recurrent import State, Step, gru_step, lstm_step, relu_step, run, tanh_step
from .layers import blank
from .module import Module
from .utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_GATES = {tanh_step: 1, relu_step: 1, gru_step: 3, lstm_step: 4}


def _plain_step(nonlinearity: str) -> Step:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}.")
    return tanh_step if nonlinearity == "tanh" else relu_step


class _Recurrent(Module):
    _step: Any

    def _add_weights(self, suffix: str, inputs: int, factory: dict[str, Any]) -> None:
        rows = _GATES[self._step] * self.hidden_size
        shapes = [(rows, inputs), (rows, self.hidden_size), (rows,), (rows,)]
        for name, shape in zip(_WEIGHTS, shapes if self.bias else shapes[:2]):
            self.register_parameter(name + suffix, blank(*shape, **factory))

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix, None) for name in _WEIGHTS]

    def reset_parameters(self) -> None:
        """Draw new starting values, uniform within 1 / sqrt(hidden_size)."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _start(self, input: Tensor, hx: Any, shape: tuple[int, ...]) -> State:
        """The first state, once it and the input are known to fit."""
        if input.shape[-1] != self.input_size:
            raise RuntimeError(f"Expected {self.input_size} input features, not {input.shape[-1]}.")
        count = 2 if self._step is lstm_step else 1
        state = (
            (input.new_zeros(shape),) * count
            if hx is None
            else (hx,)
            if isinstance(hx, Tensor)
            else tuple(hx)
        )
        if [part.shape for part in state] != [shape] * count:
            raise RuntimeError(
                f"Expected hidden size {[shape] * count}, not {[tuple(s.shape) for s in state]}."
            )
        same_dtype(type(self).__name__, input, *state, *self._parameters.values())
        return state


class _Cell(_Recurrent):
    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, **factory: Any) -> None:
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_weights("", input_size, factory)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.ndim not in (1, 2):
            raise ValueError(f"Expected 1D or 2D input, not {input.ndim}D.")
        state = self._start(input, hx, (*input.shape[:-1], self.hidden_size))
        x, *rows = (part if input.ndim == 2 else part[None] for part in (input, *state))
        weight_ih, weight_hh, bias_ih, bias_hh = self._weights("")
        state = self._step(F.linear(x, weight_ih, bias_ih), F.linear(rows[0], weight_hh, bias_hh), rows)
        state = state if input.ndim == 2 else tuple(part[0] for part in state)
        return state if len(state) > 1 else state[0]


class RNNCell(_Cell):
    """One step of `RNN`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh", **factory: Any
    ) -> None:
        self.nonlinearity, self._step = nonlinearity, _plain_step(nonlinearity)
        super().__init__(input_size, hidden_size, bias, **factory)


class GRUCell(_Cell):
    """One step of `GRU`."""

    _step = staticmethod(gru_step)


class LSTMCell(_Cell):
    """One step of `LSTM`."""

    _step = staticmethod(lstm_step)


class _Layers(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        **factory: Any,
    ) -> None:
        unsupported(proj_size=proj_size)
        if min(hidden_size, num_layers) < 1 or not 0 <= dropout <= 1:
            raise ValueError("hidden_size and num_layers must be positive, and dropout a probability.")
        self.input_size, self.hidden_size, self.num_layers, self.bias = (
            input_size,
            hidden_size,
            num_layers,
            bias,
        )
        self.batch_first, self.dropout, self.bidirectional = batch_first, dropout, bidirectional
        self._directions = ["", "_reverse"] if bidirectional else [""]
        for layer in range(num_layers):
            for direction in self._directions:
                inputs = hidden_size * len(self._directions) if layer else input_size
                self._add_weights(f"_l{layer}{direction}", inputs, factory)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Do nothing, as PyTorch does on the CPU."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The top layer's h at every time, and the last state of each layer and direction."""
        depth = self.num_layers * len(self._directions)
        if isinstance(input, PackedSequence):
            rows, batch_sizes, order, unorder = input
            state = self._start(rows, hx, (depth, int(batch_sizes[0]), self.hidden_size))
            state = state if order is None else tuple(part[:, order] for part in state)
            rows, state = self._run(rows, batch_sizes.tolist(), state)
            state = state if unorder is None else tuple(part[:, unorder] for part in state)
            output: Any = input._replace(data=rows)
        elif input.ndim == 2:
            state = tuple(part[:, None] for part in self._start(input, hx, (depth, self.hidden_size)))
            output, state = self._run(input, [1] * len(input), state)
            state = tuple(part[:, 0] for part in state)
        elif input.ndim == 3:
            x = input.transpose(0, 1) if self.batch_first else input
            steps, batch, _ = x.shape
            rows, state = self._run(
                x.flatten(0, 1), [batch] * steps, self._start(x, hx, (depth, batch, self.hidden_size))
            )
            output = rows.unflatten(0, (steps, batch))
            output = output.transpose(0, 1) if self.batch_first else output
        else:
            raise ValueError(f"Expected 2D or 3D input, not {input.ndim}D.")
        return output, state if len(state) > 1 else state[0]

    def _run(self, rows: Tensor, batch_sizes: list[int], starts: State) -> tuple[Tensor, State]:
        if not batch_sizes:
            raise RuntimeError("A sequence must have at least one step.")
        run_layer = run_fused if self._step in FUSED_STEPS and batch_sizes[0] == batch_sizes[-1] else run
        ends: list[State] = []
        for layer in range(self.num_layers):
            rows = F.dropout(rows, self.dropout, self.training and layer > 0)
            outputs = []
            for direction in self._directions:
                start, weights = (
                    tuple(part[len(ends)] for part in starts),
                    self._weights(f"_l{layer}{direction}"),
                )
                output, end = run_layer(self._step, rows, batch_sizes, start, weights, bool(direction))
                outputs.append(output)
                ends.append(end)
            rows = cat(outputs, 1) if self.bidirectional else output
        return rows, tuple(stack(parts) for parts in zip(*ends))


class RNN(_Layers):
    """Layers of h = tanh(W x + b + U h + c), over input of (time, batch, feature)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        self.nonlinearity, self._step = nonlinearity, _plain_step(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **options)


class GRU(_Layers):
    """Layers of gated recurrent units, over input of (time, batch, feature)."""

    _step = staticmethod(gru_step)


class LSTM(_Layers):
    """Layers of long short-term memory, over input of (time, batch, feature). The state is (h, c)."""

    _step = staticmethod(lstm_step)

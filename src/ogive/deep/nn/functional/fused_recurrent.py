"""A whole LSTM or GRU sequence as one node of the graph, with its gradient derived by hand.

It computes what `recurrent.run` does, several times faster, and delegates higher derivatives to it. Arrays
are (time, feature, batch), so that each gate of a step is one block of memory. One matrix product for each
step maps (h, x, 1) to four blocks of pre-activations.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...autograd import Function, grad
from ...core.graph import is_grad_enabled
from ...core.recording import quietly
from ...core.tensor import Tensor, wrap
from ...ops.shapes import cat, column_stack
from .recurrent import State, Step, gru_step, lstm_step, run

_BLOCK_BYTES = 2**18  # The backward pass vectorises over as many steps as stay in the cache.


def _stack_inputs(x: Tensor, h0: Tensor) -> np.ndarray:
    """(h, x, 1) for each step and one more. Only the first h is filled in."""
    (step_count, batch_size, input_size), n = x.shape, h0.shape[1]
    inputs = np.empty((step_count + 1, n + input_size + 1, batch_size), x._array.dtype)
    inputs[0, :n], inputs[:-1, n:-1], inputs[:, -1] = h0._array.T, x._array.transpose(0, 2, 1), 1
    return inputs


def _scale_gates(weight: Tensor, factors: Sequence[int]) -> np.ndarray:
    return weight._array * np.repeat(np.array(factors, weight._array.dtype), len(weight) // 4)[:, None]


class _Backpropagation:
    """The linear part of backpropagation through time, which the LSTM and the GRU share."""

    def __init__(self, ctx: Any, weight: np.ndarray, inputs: np.ndarray) -> None:
        n = len(weight) // 4
        self.inputs, self.input_weight, self.recurrent = inputs, weight[:, n:-1], weight[:, :n].T.copy()
        step_count, batch_size = len(inputs) - 1, inputs.shape[2]
        needs_x, needs_weight = ctx.needs_input_grad[:2]
        x_shape = step_count, batch_size, self.input_weight.shape[1]
        self.dx = np.empty(x_shape, weight.dtype) if needs_x else None
        self.d_weight = np.zeros_like(weight) if needs_weight else None
        length = 1 + _BLOCK_BYTES // (len(weight) * batch_size * weight.itemsize + 1)
        self.blocks = [slice(max(stop - length, 0), stop) for stop in range(step_count, 0, -length)]

    def accumulate(self, block: slice, d_gates: np.ndarray) -> None:
        """Add the part of the gradients of x and the weight that comes from a block of steps."""
        step_count, _, n, batch_size = d_gates.shape
        flat = d_gates.reshape(step_count, 4 * n, batch_size).swapaxes(0, 1).reshape(4 * n, -1)
        if self.dx is not None:
            self.dx[block] = flat.T.dot(self.input_weight).reshape(self.dx[block].shape)
        if self.d_weight is not None:
            self.d_weight += flat.dot(self.inputs[block].swapaxes(0, 1).reshape(self.inputs.shape[1], -1).T)

    def get_gradients(self, *d_state: np.ndarray) -> tuple[Tensor | None, ...]:
        arrays = self.dx, self.d_weight, *(part.T for part in d_state)
        return tuple(None if array is None else wrap(array) for array in arrays)


class _LSTMSequence(Function):
    """The blocks of `weight` are the input, forget, candidate and output gates."""

    @staticmethod
    @quietly
    def forward(ctx: Any, x: Tensor, weight: Tensor, h0: Tensor, c0: Tensor) -> tuple[Tensor, Tensor]:
        (step_count, batch_size, _), n, dtype = x.shape, h0.shape[1], x._array.dtype
        inputs = _stack_inputs(x, h0)
        gates = np.empty((step_count, 4, n, batch_size), dtype)
        cells, tanh_cells = np.empty((2, step_count + 1, n, batch_size), dtype)
        cells[0] = c0._array.T
        # With tanh(z) = 2 sigmoid(2 z) - 1, one exponential serves all four gates.
        scaled = _scale_gates(weight, [-1, -1, -2, -1])
        one = np.ones((), dtype)  # NumPy would convert a Python number anew in every call.
        for t, z in enumerate(gates):
            scaled.dot(inputs[t], z.reshape(4 * n, batch_size))
            np.exp(z, z)
            z += one
            np.divide(one, z, z)
            input_gate, forget, candidate, output = z[0], z[1], z[2], z[3]
            candidate += candidate
            candidate -= one
            c = np.multiply(forget, cells[t], cells[t + 1])
            c += input_gate * candidate
            np.multiply(output, np.tanh(c, tanh_cells[t]), inputs[t + 1, :n])
        ctx.save_for_backward(x, weight, h0, c0, *map(wrap, (inputs, gates, cells, tanh_cells)))
        return wrap(inputs[1:, :n].transpose(0, 2, 1).copy()), wrap(cells[-1].T.copy())

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor, d_cell: Tensor) -> Any:
        saved = ctx.saved_tensors
        if is_grad_enabled():
            return _differentiate_unfused(lstm_step, saved[:4], [d_outputs.flatten(0, 1), d_cell])
        inputs, gates, cells, tanh_cells = (tensor._array for tensor in saved[4:])
        linear, (n, batch_size) = _Backpropagation(ctx, saved[1]._array, inputs), gates.shape[2:]
        dh, dc = np.zeros((n, batch_size), gates.dtype), d_cell._array.T.copy()
        for block in linear.blocks:
            input_gate, forget, candidate, output = gates[block].swapaxes(0, 1)
            # The derivative of c for the first three gates, and that of h for the last one and for c.
            slopes = np.subtract(1, gates[block])
            slopes *= gates[block]
            slopes[:, 0] *= candidate
            slopes[:, 1] *= cells[block]
            np.multiply(input_gate, 1 - candidate * candidate, slopes[:, 2])
            slopes[:, 3] *= tanh_cells[block]
            cell_slopes = output - inputs[1:, :n][block] * tanh_cells[block]
            d_hidden = d_outputs._array[block].transpose(0, 2, 1)
            for t in reversed(range(len(slopes))):
                dh += d_hidden[t]
                dc += dh * cell_slopes[t]
                dz = slopes[t]
                dz[:3] *= dc
                dz[3] *= dh
                dc *= forget[t]
                dh = linear.recurrent.dot(dz.reshape(4 * n, batch_size))
            linear.accumulate(block, slopes)
        return linear.get_gradients(dh, dc)


class _GRUSequence(Function):
    """The blocks of `weight` are the reset and update gates, then the candidate's terms in h and in x."""

    @staticmethod
    @quietly
    def forward(ctx: Any, x: Tensor, weight: Tensor, h0: Tensor) -> tuple[Tensor]:
        (step_count, batch_size, _), n, dtype = x.shape, h0.shape[1], x._array.dtype
        inputs = _stack_inputs(x, h0)
        gates = np.empty((step_count, 4, n, batch_size), dtype)
        scaled, one = _scale_gates(weight, [-1, -1, 1, 1]), np.ones((), dtype)
        for t, z in enumerate(gates):
            scaled.dot(inputs[t], z.reshape(4 * n, batch_size))
            sigmoids, candidate = z[:2], z[3]
            np.exp(sigmoids, sigmoids)
            sigmoids += one
            np.divide(one, sigmoids, sigmoids)
            candidate += z[0] * z[2]
            np.tanh(candidate, candidate)
            h = np.subtract(inputs[t, :n], candidate, inputs[t + 1, :n])
            h *= z[1]
            h += candidate
        ctx.save_for_backward(x, weight, h0, wrap(inputs), wrap(gates))
        return (wrap(inputs[1:, :n].transpose(0, 2, 1).copy()),)

    @staticmethod
    def backward(ctx: Any, d_outputs: Tensor) -> Any:
        saved = ctx.saved_tensors
        if is_grad_enabled():
            return _differentiate_unfused(gru_step, saved[:3], [d_outputs.flatten(0, 1)])
        inputs, gates = saved[3]._array, saved[4]._array
        linear, (n, batch_size) = _Backpropagation(ctx, saved[1]._array, inputs), gates.shape[2:]
        dh = np.zeros((n, batch_size), gates.dtype)
        for block in linear.blocks:
            reset, update, from_hidden, candidate = gates[block].swapaxes(0, 1)
            slopes = np.empty_like(gates[block])  # The derivative of the next h for each pre-activation.
            np.multiply(1 - update, 1 - candidate * candidate, slopes[:, 3])
            np.multiply(slopes[:, 3], reset, slopes[:, 2])
            np.multiply(slopes[:, 2], from_hidden * (1 - reset), slopes[:, 0])
            np.multiply(inputs[block, :n] - candidate, update * (1 - update), slopes[:, 1])
            d_hidden = d_outputs._array[block].transpose(0, 2, 1)
            for t in reversed(range(len(slopes))):
                dh += d_hidden[t]
                dz = slopes[t]
                dz *= dh
                dh *= update[t]
                dh += linear.recurrent.dot(dz.reshape(4 * n, batch_size))
            linear.accumulate(block, slopes)
        return linear.get_gradients(dh)


def _pack_weights(step: Step, weights: Sequence[Any]) -> Tensor:
    """A layer's weights and biases as one matrix that multiplies (h, x, 1)."""
    weight_ih, weight_hh, bias_ih, bias_hh = weights
    if bias_ih is None:
        bias_ih = bias_hh = weight_ih.new_zeros(len(weight_ih))
    if step is gru_step:
        n = weight_hh.shape[1]
        weight_hh, bias_hh = (cat([p, p.new_zeros((n, *p.shape[1:]))]) for p in (weight_hh, bias_hh))
        weight_ih, bias_ih = (
            cat([p[: 2 * n], p.new_zeros((n, *p.shape[1:])), p[2 * n :]]) for p in (weight_ih, bias_ih)
        )
    return column_stack([weight_hh, weight_ih, bias_ih + bias_hh])


def _unpack_weights(step: Step, weight: Tensor) -> list[Any]:
    """Weights for `recurrent.run` that compute the same function as the packed `weight`."""
    n = len(weight) // 4
    if step is lstm_step:
        return [weight[:, n:-1], weight[:, :n], weight[:, -1], None]
    input_rows = cat([weight[: 2 * n], weight[3 * n :]])
    bias_hh = cat([weight.new_zeros(2 * n), weight[2 * n : 3 * n, -1]])
    return [input_rows[:, n:-1], weight[: 3 * n, :n], input_rows[:, -1], bias_hh]


def _differentiate_unfused(
    step: Step, inputs: Sequence[Tensor], d_outputs: list[Tensor]
) -> list[Tensor | None]:
    # Clones, so that each input gets only its own gradient, even if one was computed from another.
    x, weight, *state = inputs = [tensor.clone() for tensor in inputs]
    batch_sizes = [x.shape[1]] * len(x)
    outputs, end = run(step, x.flatten(0, 1), batch_sizes, tuple(state), _unpack_weights(step, weight), False)
    sources = [tensor for tensor in inputs if tensor.requires_grad]
    gradients = dict(zip(sources, grad((outputs, *end[1:]), sources, d_outputs, create_graph=True)))
    return [gradients.get(tensor) for tensor in inputs]


FUSED_STEPS: dict[Step, type[Function]] = {lstm_step: _LSTMSequence, gru_step: _GRUSequence}


def run_fused(
    step: Step, rows: Tensor, batch_sizes: list[int], state: State, weights: Sequence[Any], reverse: bool
) -> tuple[Tensor, State]:
    """`recurrent.run` for one of the `FUSED_STEPS`, on sequences of equal length."""
    x = rows.reshape(len(batch_sizes), batch_sizes[0], rows.shape[1])
    weight = _pack_weights(step, weights)
    outputs, *cell = FUSED_STEPS[step].apply(x.flip(0) if reverse else x, weight, *state)
    return (outputs.flip(0) if reverse else outputs).flatten(0, 1), (outputs[-1], *cell)

"""Recurrences: the equations of one step, and the loop that runs them over a sequence."""

from collections.abc import Callable, Sequence

from ...core.tensor import Tensor
from ...ops.shapes import cat
from .layers import linear

State = tuple[Tensor, ...]  # (h,), or (h, c) for an LSTM.
# A step takes the linear maps of the input and of h, and the state; it gives the next state.
Step = Callable[[Tensor, Tensor, State], State]


def tanh_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """One step of a plain recurrent network."""
    return ((from_input + from_hidden).tanh(),)


def relu_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """One step of a plain recurrent network with ReLU."""
    return ((from_input + from_hidden).relu(),)


def gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """One step of a gated recurrent unit."""
    n = state[0].shape[1]
    gates = (from_input[:, : 2 * n] + from_hidden[:, : 2 * n]).sigmoid()
    reset, update = gates[:, :n], gates[:, n:]
    candidate = (from_input[:, 2 * n :] + reset * from_hidden[:, 2 * n :]).tanh()
    return (candidate + update * (state[0] - candidate),)


def lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    """One step of a long short-term memory."""
    input_gate, forget, candidate, output = (from_input + from_hidden).chunk(4, 1)
    c = forget.sigmoid() * state[1] + input_gate.sigmoid() * candidate.tanh()
    return output.sigmoid() * c.tanh(), c


def run(
    step: Step, rows: Tensor, batch_sizes: list[int], state: State, weights: Sequence[Tensor], reverse: bool
) -> tuple[Tensor, State]:
    """Every h, and the last state, of one layer in one direction.

    `rows` holds the inputs of one time after another. At time t only the first `batch_sizes[t]` sequences
    are running; the others keep their state.
    """
    weight_ih, weight_hh, bias_ih, bias_hh = weights
    inputs = linear(rows, weight_ih, bias_ih).split(batch_sizes)
    outputs = []
    for from_input in reversed(inputs) if reverse else inputs:
        running, all_running = len(from_input), len(from_input) == batch_sizes[0]
        before = state if all_running else tuple(part[:running] for part in state)
        after = step(from_input, linear(before[0], weight_hh, bias_hh), before)
        state = after if all_running else tuple(cat([new, old[running:]]) for new, old in zip(after, state))
        outputs.append(after[0])
    return cat(outputs[::-1] if reverse else outputs), state

"""Every operation against finite differences, to second order."""

import numpy as np
import pytest

import ogive.deep as torch
from ogive.deep import nn
from ogive.deep.autograd import grad
from ogive.deep.core import primitives

from .expressions import SMOOTH, as_function, lines


def assert_derivatives(function, arrays, order=2):
    """Compare derivatives along random directions with central differences of the order below."""
    random = np.random.default_rng(1)

    def projected(function):
        seed = random.integers(2**32)

        def scalar(*points):
            outputs, weights = function(*points), np.random.default_rng(seed)
            outputs = outputs if isinstance(outputs, tuple) else (outputs,)
            floats = [out for out in outputs if out.is_floating_point()]
            return sum((out * torch.tensor(weights.standard_normal(out.shape))).sum() for out in floats)

        return scalar

    def gradient(scalar, create_graph):
        def evaluate(*points):
            value = scalar(*points) + 0 * points[0].sum()  # A constant too must have a graph.
            return grad(value, points, create_graph=create_graph, materialize_grads=True)

        return evaluate

    def at(values):
        return [torch.tensor(np.asarray(value), requires_grad=True) for value in values]

    for _ in range(order):
        scalar = projected(function)
        for create_graph in (
            False,
            True,
        ):  # The rules run on arrays in one case, and on tensors in the other.
            for i, found in enumerate(gradient(scalar, create_graph)(*at(arrays))):
                assert found.shape == arrays[i].shape
                direction = random.standard_normal(found.shape)
                above, below = (
                    scalar(*at([*arrays[:i], arrays[i] + step * direction, *arrays[i + 1 :]])).item()
                    for step in (1e-6, -1e-6)
                )
                expected = pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-7)
                assert (found.detach().numpy() * direction).sum() == expected
        function = gradient(scalar, True)


@pytest.mark.parametrize("source", lines(SMOOTH))
def test_operation(source):
    assert_derivatives(*as_function(source, torch))


@pytest.mark.parametrize("source", ["(x @ m).tanh().logsumexp(1)", "F.cross_entropy(x * y, labels)"])
def test_fourth_order(source):
    assert_derivatives(*as_function(source, torch), order=4)


def test_convolution_a_row_of_windows_at_a_time(monkeypatch):
    function, arrays = as_function("F.conv2d(image, halves, row, 2, 1, groups=2) ** 2", torch)
    whole = function(*map(torch.tensor, arrays))
    monkeypatch.setattr("ogive.deep.nn.functional.windows._BAND_BYTES", 0)
    assert torch.allclose(function(*map(torch.tensor, arrays)), whole)
    assert_derivatives(function, arrays, order=3)


def test_a_wrong_rule_is_caught():
    wrong = primitives.elementwise("Wrong", np.sin, lambda g, a: g * primitives.cos(a) * 1.001)
    right_once = primitives.elementwise("Once", np.sin, lambda g, a: g * np.cos(primitives.raw(a)))
    assert_derivatives(right_once, [np.ones(3)], order=1)
    for operation in (wrong, right_once):
        with pytest.raises(AssertionError):
            assert_derivatives(operation, [np.ones(3)])


def test_writes_through_views():
    def function(x, row):
        z = x * x
        column, corner = z[:, 1], z.t()[1:, :2]
        z[0] = row
        column *= z[:, 2].clone()
        corner.sigmoid_()
        z[[2], [3]] += row[0]
        return z, column, corner

    assert_derivatives(function, as_function("x + row", torch)[1])


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_recurrent_layers(kind, packed):
    torch.manual_seed(0)
    layer = kind(2, 2, num_layers=2, bidirectional=True, dtype=torch.float64)
    names = ["weight_hh_l0", "weight_ih_l1_reverse", "bias_ih_l0_reverse"]
    weights = [getattr(layer, name).detach().numpy() for name in names]

    def function(x, h, *weights):
        vars(layer).update(zip(names, weights))
        x = nn.utils.rnn.pack_padded_sequence(x, [2, 3], enforce_sorted=False) if packed else x
        output, state = layer(x, (h, h * h) if kind is nn.LSTM else h)
        return output.data if packed else output, *state

    random = np.random.default_rng(0)
    assert_derivatives(function, [random.standard_normal((n, 2, 2)) for n in (3, 4)] + weights)

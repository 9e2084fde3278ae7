"""A tensor whose row-major copy is deferred cannot be told from one that is row-major already."""

import copy

import numpy as np
import pytest

import ogive.deep as torch
import ogive.deep.nn.functional as F
from ogive.deep import nn
from ogive.deep.core import kernels
from ogive.deep.core.recording import primitive

from .expressions import SMOOTH, as_function, lines

defer_copy = primitive("Defer", lambda a: np.array(a, order="F"), lambda g: g, layout="deferred")


def convolve_images():
    torch.manual_seed(0)
    return F.conv2d(torch.randn(3, 2, 5, 4), torch.randn(4, 2, 2, 2))


@pytest.mark.parametrize("source", lines(SMOOTH))
def test_operation_ignores_the_memory_order(source):
    function, arrays = as_function(source, torch)

    def evaluate(prepare):
        leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
        outputs = function(*map(prepare, leaves))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        (sum(out.sin().sum() for out in outputs) + 0 * leaves[0].sum()).backward()
        return outputs, [leaf.grad for leaf in leaves if leaf.grad is not None]

    (actual, actual_gradients), (expected, expected_gradients) = map(evaluate, (defer_copy, torch.clone))
    for out, reference in zip(actual, expected, strict=True):
        assert out.is_contiguous() >= reference.is_contiguous()
        assert out.is_contiguous() == out.detach().numpy().flags.c_contiguous
    for value, reference in zip([*actual, *actual_gradients], [*expected, *expected_gradients], strict=True):
        np.testing.assert_allclose(value.detach().numpy(), reference.detach().numpy(), atol=1e-12)


@pytest.mark.parametrize(
    "make_alias",
    [
        lambda x: x[0],
        lambda x: x.detach(),
        lambda x: x.data,
        lambda x: x.numpy(),
        lambda x: nn.Parameter(x, requires_grad=False),
        torch.Tensor,
        copy.copy,
    ],
)
def test_alias_made_before_a_view_shares_its_memory(make_alias):
    out = convolve_images()
    alias = make_alias(out)
    out.view(3, -1).fill_(7)
    assert (out == 7).all()
    assert (alias == 7).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: x > 0,
        lambda x: x.relu_().double(),
        lambda x: x * torch.ones(3, 1, 4, 3),
        lambda x: x + torch.ones(2, 1, 1, 1, 1),
        lambda x: x.any(1),
        lambda x: F.avg_pool2d(x, 2, 1),
    ],
)
def test_result_has_row_major_strides(function):
    out = function(convolve_images())
    assert out.stride() == torch.zeros(out.shape).stride()


def test_write_to_a_saved_signal_is_detected():
    signals = F.conv1d(torch.randn(3, 2, 5), torch.randn(2, 2, 2))
    out = F.conv1d(signals, torch.randn(2, 2, 2, requires_grad=True))
    signals.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.parametrize(
    ("convolution", "pooling", "shape"),
    [(nn.Conv2d, nn.MaxPool2d, (5, 2, 8, 8)), (nn.Conv1d, nn.MaxPool1d, (5, 2, 8))],
)
def test_only_the_input_of_consecutive_layers_is_transposed(monkeypatch, convolution, pooling, shape):
    copied_sizes = []
    monkeypatch.setattr(kernels, "copy_in_tiles", lambda a: copied_sizes.append(a.size) or a.copy())
    layers = convolution(2, 3, 3), nn.ReLU(inplace=True), pooling(2), convolution(3, 4, 2), nn.Tanh()
    images = torch.randn(shape)
    nn.Sequential(*layers)(images)
    assert copied_sizes == [images.numel()]

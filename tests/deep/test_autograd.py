"""What the backward pass promises, and what small engines tend to get wrong."""

import gc
import math
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import ogive.deep as torch
import ogive.deep.nn.functional as F
from ogive.deep.autograd import Function, grad, gradcheck, gradgradcheck
from ogive.deep.autograd.functional import hessian, jacobian

pytestmark = pytest.mark.filterwarnings("error")


def leaf(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def test_the_gradient_at_a_logit_of_zero():
    for loss in (F.binary_cross_entropy_with_logits, lambda z, y: F.binary_cross_entropy(z.sigmoid(), y)):
        z = leaf([0.0, 0.0])
        (2 * loss(z, z.new_tensor([1, 0]))).backward()
        assert z.grad.tolist() == [-0.5, 0.5]


def test_a_factor_on_the_loss_reaches_the_gradient():
    z = leaf([[0.0, 0.0]])
    (3 * F.cross_entropy(z, torch.tensor([1]))).backward()
    assert z.grad.tolist() == [[1.5, -1.5]]


def test_adding_in_place_keeps_the_gradient():
    x, y = leaf([1.0, 2.0]), torch.zeros(2)
    y += x
    y += x
    y.sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_losses_are_finite_and_exact_at_the_edges():
    z = leaf([-800.0, -40, 40, 800])
    expected = [-800, -40, -math.exp(-40), 0]
    np.testing.assert_allclose(F.logsigmoid(z).tolist(), expected, rtol=1e-15)
    losses = F.binary_cross_entropy_with_logits(z, torch.ones_like(z), reduction="none")
    np.testing.assert_allclose((-losses).tolist(), expected, rtol=1e-15)
    assert grad(losses.sum(), z)[0].tolist() == [-1, -1, 0, 0]
    assert F.cross_entropy(z[None], torch.tensor([0])).item() == 1600
    assert F.binary_cross_entropy(torch.tensor([0.0, 1]), torch.tensor([1.0, 0])).item() == 100


def test_erf_is_right_to_rounding():
    x = np.random.default_rng(0).uniform(-7, 7, 2000) * 10.0 ** np.arange(-9, 1).repeat(200)
    np.testing.assert_allclose(torch.tensor(x).erf().numpy(), [math.erf(v) for v in x], rtol=1e-15)


def test_long_float32_sums_do_not_drift():
    assert torch.full((1_000_000, 2), 0.1).mean(0).tolist() == pytest.approx([0.1, 0.1], rel=1e-6)


def test_broadcasts_and_repeated_indices_add_up():
    x = torch.ones(3, 1, requires_grad=True)
    ((x * torch.ones(2, 1, 4, dtype=torch.float64)).sum() + x[[0, 0, 2]].sum()).backward()
    assert x.grad.tolist() == [[10], [8], [9]]
    assert x.grad.dtype is torch.float32


def test_ties():
    x = leaf([2.0, 2, 1])
    assert grad(x.max(), x)[0].tolist() == [0.5, 0.5, 0]
    assert grad(x.max(0).values, x)[0].tolist() == [1, 0, 0]


def test_a_branch_not_taken_gets_no_nan():
    x = leaf([-1.0, 4])
    assert grad(x.relu().sqrt().sum(), x)[0].tolist() == [0, 0.25]


def test_gradients_never_share_memory():
    a, b, seed = leaf([1.0]), leaf([2.0]), torch.ones(1, dtype=torch.float64)
    for factor in (None, 2):
        a.grad = b.grad = None
        (a + b if factor is None else (a + b) * 1).backward(seed)
        a.grad += 1
        assert (a.grad.item(), b.grad.item(), seed.item()) == (2, 1, 1)


def test_writes_through_views_reach_the_base_and_its_other_views():
    x, table = leaf([1.0, 2]), torch.zeros(2, 2)
    column = table[:, 1]
    table[0].copy_(x * x)
    assert column.tolist() == [4, 0]
    assert grad(column.sum(), x)[0].tolist() == [0, 4]


@pytest.mark.parametrize(
    "change", [lambda y: y.add_(1), lambda y: y[0].zero_(), lambda y: y.detach().fill_(0)]
)
@pytest.mark.parametrize("saves", ["input", "output"])
def test_changing_a_saved_value_is_an_error(change, saves):
    x = leaf([1.0, 2]) * 1
    y = x.sin() if saves == "input" else x.exp()
    loss = y.sum()
    change(x if saves == "input" else y)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_changing_a_value_that_no_rule_needs_is_fine():
    x = leaf([1.0, 2])
    y = x * 1
    loss = (y * 3).sum()
    y.zero_()
    assert grad(loss, x)[0].tolist() == [3, 3]


def test_an_optimiser_step_counts_as_a_change():
    w = leaf([1.0])
    loss = (w * w).sum()
    loss.backward(retain_graph=True)
    torch.optim.SGD([w], lr=0.1).step()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_leaves_are_written_only_under_no_grad():
    x = leaf([1.0, 2])
    for target in (x, x[:1]):
        with pytest.raises(RuntimeError, match="leaf"):
            target.add_(1)
    with torch.no_grad():
        x[0] -= 1
    assert x.is_leaf and x.requires_grad and x.tolist() == [0, 2]


def test_a_second_backward_needs_retain_graph():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_grad_leaves_the_rest_of_the_graph_alone():
    x, unused = leaf(3.0), leaf(1.0)
    middle = x * x
    assert grad(middle.exp(), [middle, unused], allow_unused=True)[1] is None
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(middle * 2, unused)
    assert x.grad is None
    (middle * unused).backward(inputs=[x])
    assert (x.grad.item(), unused.grad) == (6, None)


def test_hooks_and_retained_gradients():
    x = leaf(3.0)
    y = x * 2
    y.retain_grad()
    y.register_hook(lambda g: g * 10)
    x.register_hook(lambda g: g * 0).remove()
    (y * y).backward()
    assert (y.grad.item(), x.grad.item()) == (120, 240)


def test_jacobian_and_hessian():
    x = torch.tensor([1.0, 2])
    assert jacobian(lambda v: v * v[0], x).tolist() == [[2, 0], [2, 1]]
    assert hessian(lambda v: v[0] ** 2 * v[1], x).tolist() == [[4, 2], [2, 0]]
    assert hessian(lambda a, b: (a * b * b).sum(), (x, x))[0][1].tolist() == [[2, 0], [0, 4]]


def test_a_graph_fifty_thousand_deep():
    y = x = leaf(1.0)
    for _ in range(50_000):
        y = y * 1.0001
    y.backward()
    assert x.grad.item() == pytest.approx(1.0001**50_000)
    del y  # Freeing it must not overflow the stack either.


class Exp(Function):
    @staticmethod
    def forward(ctx, x, factor):
        out = (x * factor).exp()
        ctx.save_for_backward(out)
        ctx.factor = factor
        return out, out * 2, out.argmax()

    @staticmethod
    def backward(ctx, first, second, position):
        (out,) = ctx.saved_tensors
        return (first + 2 * second) * out * ctx.factor, None


@pytest.mark.parametrize("function", [torch.exp, torch.sin, torch.Tensor.tanh_, lambda y: Exp.apply(y, 2)[0]])
def test_memory_is_freed_without_the_garbage_collector(function):
    gc.disable()
    try:
        y = function(leaf([1.0, 2]) * 2)
        y.retain_grad()
        loss = y[0] * y.sum()
        watched = [weakref.ref(thing) for thing in (y, y.grad_fn, y._array, loss.grad_fn)]
        del y, loss
        assert [reference() for reference in watched] == [None] * 4
    finally:
        gc.enable()


def test_backward_frees_what_was_saved():
    x = torch.ones(100_000, requires_grad=True)
    tracemalloc.start()
    loss = x.exp().sin().tanh().sum()
    loss.backward()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.2 * x.grad.numpy().nbytes


def test_no_grad_belongs_to_one_thread():
    x, seen = leaf(1.0), []
    with torch.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((x * 2).requires_grad)
        with torch.enable_grad():
            seen.append((x * 2).requires_grad)
    assert seen == [True, False, True]


def test_no_grad_decorates_functions_and_generators():
    @torch.no_grad()
    def generate():
        yield torch.is_grad_enabled()

    assert [(inside, torch.is_grad_enabled()) for inside in generate()] == [(False, True)]
    assert torch.no_grad(torch.is_grad_enabled)() is False
    with pytest.raises(ZeroDivisionError), torch.set_grad_enabled(False):
        _ = 1 / torch.is_grad_enabled()
    assert torch.is_grad_enabled()


def test_a_custom_function_to_second_order():
    x = leaf([0.1, 0.5])
    for function in (lambda x: Exp.apply(x, 3), lambda x: Exp.apply(x, 3)[1]):
        assert gradcheck(function, x) and gradgradcheck(function, x)
    out = Exp.apply(x, 1)[0]
    out += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        out.sum().backward()


def test_custom_functions_that_return_their_input():
    class Reverse(Function):
        forward = staticmethod(lambda ctx, x: x.view_as(x))
        backward = staticmethod(lambda ctx, g: -g)

    class Double(Function):
        forward = staticmethod(lambda x: x.mul_(2))
        setup_context = staticmethod(lambda ctx, inputs, output: ctx.mark_dirty(*inputs))
        backward = staticmethod(lambda ctx, g: g * 2)

    x = leaf([1.0])
    y = x * 3
    with pytest.raises(RuntimeError, match="clone"):
        Reverse.apply(y).add_(1)
    assert Double.apply(y) is y
    assert grad(Reverse.apply(y), x)[0].item() == -6


def test_gradcheck_catches_a_wrong_backward():
    class Wrong(Function):
        forward = staticmethod(lambda ctx, x: x * x)
        backward = staticmethod(lambda ctx, g: g * 2)

    assert gradcheck(Wrong.apply, leaf([1.0]))
    assert not gradgradcheck(lambda x: x * x.detach(), leaf([1.0]), raise_exception=False)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        gradcheck(Wrong.apply, leaf([2.0]))


def test_cross_entropy_follows_a_view_and_outlives_its_inputs():
    x, labels = leaf([[0.0, 1, 2], [3, 1, 1], [9, 9, 9]]), torch.tensor([2, 1])
    scores = x * 1
    view = scores[:2]
    scores.mul_(2)
    loss = F.cross_entropy(view, labels, reduction="sum")
    scores.zero_(), labels.zero_()
    loss.backward()
    expected = 2 * ((2 * x.detach()[:2]).softmax(1).numpy() - np.eye(3)[[2, 1]])
    np.testing.assert_allclose(x.grad.numpy(), [*expected, [0, 0, 0]])


def test_writes_that_pytorch_refuses_have_the_right_gradient():
    def program(x):
        y = x * 1
        y.mul_(y).exp_().add_(1)
        y[0] *= y[1]
        return y

    assert gradcheck(program, leaf([0.3, -0.7])) and gradgradcheck(program, leaf([0.3, -0.7]))


def test_a_tensor_made_from_a_tensor_is_another_name_for_it():
    x = leaf([1.0, 2])
    y = x * 1
    torch.DoubleTensor(y).mul_(3)
    torch.Tensor(y).mul_(2)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([6, 12], [6, 6])

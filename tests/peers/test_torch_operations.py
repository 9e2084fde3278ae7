"""Values, dtypes, gradients and errors of single operations, against PyTorch."""

import itertools
import operator

import numpy as np
import pytest

from ..deep.expressions import CONSTANTS, SMOOTH, VARIABLES, as_function, lines
from .torch_twins import ENGINES, agree, with_gradients

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

ARRAYS = VARIABLES | CONSTANTS
ARRAYS |= {
    "ties": np.array([[1.0, 1, 0, 0], [-1, 2, 2, 2], [0, 0, 0, 0]]),
    "odd": np.array([0.0, -1, np.inf, -np.inf, np.nan, 1e-30, 800, -800]),
    "far": np.array([-800.0, -40, -1, 0, 1, 40, 800]),
    "ends": np.array([0.0, 1, 0, 1, 0.5]),
}

EDGES = """
torch.full((70000,), 2.0).half().mean(); x[[labels[0], labels[1]]]; F.max_pool2d(x[None], 2).mul_(2)
(x.detach() / 100).half() * 1e5; (x.detach() * 1e4).half() / 1e5; torch.Tensor(x); torch.DoubleTensor(x)
(x.detach() / 100).half() * torch.tensor(1e5); torch.Tensor(labels); (x.detach() * 999).half().std()
torch.full((70000,), 2.0).half().var(); torch.full((5000,), 8.0).half().norm()
F.mse_loss(torch.ones(70000).half(), torch.zeros(70000).half())
F.l1_loss(torch.ones(70000).half(), torch.zeros(70000).half())
F.binary_cross_entropy_with_logits(torch.zeros(100000).half(), torch.zeros(100000).half())
F.cross_entropy(x, labels, ignore_index=1)
ties.max(); ties.min(); ties.max(1); ties.min(0); ties.amax(1); ties.maximum(ties.flip(1)); ties.median()
ties.minimum(ties.new_zeros(())); ties.sort(dim=1, descending=True, stable=True); ties.relu(); ties.abs()
ties.clamp(0, 1); ties.clamp(min=0); ties.clamp(ties.flip(1), ties.flip(0)); ties.clamp(2, 1)
F.hardtanh(ties); F.relu6(ties * 3); ties.clamp_min(ties.flip(1)); F.leaky_relu(ties); F.elu(ties, 2.0)
ties.prod(1); ties.prod(); ties.cumprod(1); ties.norm(dim=1); ties.norm(1, 1); ties.norm(3, 1); ties.std(1)
ties.norm(float("inf"), 1); ties.abs() ** ties.flip(1).abs(); ties.mode(); index.mode(0).values; ties.sqrt()
ties.relu().sqrt(); 0 ** ties.abs(); F.max_pool2d(ties[None], 2, 1); F.normalize(ties)
F.l1_loss(ties, ties.flip(1)); F.cosine_similarity(ties, x); torch.cdist(ties, ties)
F.kl_div(x, ties.detach().abs(), reduction="sum"); odd.exp(); odd.log(); 1 / odd; odd.sigmoid(); odd.tanh()
odd.relu(); odd.sign(); odd.erf(); odd.max(); odd.max(0); odd.sort(); odd.sort(descending=True)
odd.clamp(min=0); odd.clamp(max=0)
odd.nan_to_num(); odd.clamp(-1, 1); odd.median(0); odd * 0; odd.maximum(odd.flip(0))
torch.where(odd > 0, odd, 0); odd.argmax(); odd.isnan(); odd.isinf(); odd.isfinite(); far.softmax(0)
far.log_softmax(0); far.logsumexp(0); F.logsigmoid(far); F.softplus(far); F.silu(far); F.mish(far)
F.elu(far); F.gelu(far); F.gelu(far, approximate="tanh"); far.logaddexp(far.flip(0))
x.masked_fill(mask, -torch.inf).softmax(1); x.masked_fill(mask, -torch.inf).logsumexp(0)
(x - torch.inf).logsumexp(1); F.binary_cross_entropy_with_logits(far, torch.ones_like(far), reduction="none")
F.binary_cross_entropy_with_logits(far, torch.zeros_like(far), pos_weight=far.new_tensor(3))
F.binary_cross_entropy(ends, ends.new_tensor([0, 1, 1, 0, 1]), reduction="none")
F.cross_entropy(far[None], labels[:1]); F.cross_entropy(x, labels * 0 - 100)
F.embedding(index, m, padding_idx=2)
F.cross_entropy(x.index_fill(1, labels[:1] * 0, -torch.inf), labels * torch.tensor([1, 1, 0]), ignore_index=0)
F.cross_entropy(x, labels.byte()); F.binary_cross_entropy_with_logits(x.float(), q)
F.mse_loss(x, mask.long()); x[:0].sum(0); x[:0].mean(); x[:0].softmax(1); x[:0] @ m; x[:, :0].prod(1)
x[:1].var(0); torch.cat([x.new_zeros(0), x]); x.float() * y; x.float() * s; s.float() * s; x.half() + 1
x.to(torch.float32).sum(dtype=torch.float64); x * mask; x.long(); torch.cat([x.float(), y])
x * np.float32(2); np.float64(2) * x; x.detach() * np.ones(4); x.type_as(labels); x.bool(); torch.tensor(1)
torch.tensor([1, 2.0]); torch.tensor([True]); torch.tensor([]); torch.tensor([[1, 2]], dtype=torch.float64)
torch.tensor([np.float64(1), 2]); torch.tensor([np.ones(2), np.ones(2)]); torch.tensor([s, s])
torch.tensor(range(3)); torch.tensor([labels[:1], labels[1:2]])
torch.as_tensor(np.arange(3, dtype=np.int32)); torch.Tensor([1, 2]); torch.Tensor(); torch.LongTensor([1, 2])
torch.FloatTensor(np.eye(2)); torch.FloatTensor(2, 3).zero_(); torch.zeros(2, 3); torch.ones((2,), dtype=int)
torch.zeros(size=(2,)); torch.ones(()); torch.full((2,), 3); torch.full((2,), 3.0); torch.full([2], True)
torch.eye(2, 3); torch.ones_like(labels); torch.full_like(x, 2); torch.zeros_like(x, dtype=torch.bool)
labels.new_ones(2); torch.arange(4); torch.arange(0, 1, 0.1); torch.arange(5, 0, -2)
torch.arange(3, dtype=torch.float); torch.arange(end=3); torch.arange(2.0); torch.linspace(0, 1, 5)
torch.logspace(-1, 1, 3); torch.tensor([1e40]); torch.arange(labels[1]); torch.zeros(labels[1], 2)
x.detach() // p.detach(); 3 % labels; odd.detach().median(); x > 0; x <= row; x == x; x != 0; ~mask
mask & (x > 0); mask | False; mask ^ mask; torch.logical_and(x, labels[0]); x == None; x.isclose(x + 1e-9)
torch.allclose(x, y); torch.equal(x, x); torch.isin(index, labels); 3 in labels; mask.any(1); mask.all()
mask.sum(); mask.cumsum(0); labels.int().sum(); labels.prod(); labels.sigmoid(); labels.floor()
labels.clamp(0.5, 2); labels.clamp(max=2); labels ** 2; labels ** 0.5; 2 ** labels; -labels // 2; -labels % 2
(-labels).div(2, rounding_mode="trunc"); labels @ index; labels.sign(); x.argmax(); x.argmin(1, True)
x.argsort(0, True); mask.nonzero(); torch.where(mask); mask.count_nonzero(0); index.unique()
index.unique(return_inverse=True, return_counts=True); labels.bincount(minlength=5)
labels.bincount(trio.detach()); F.one_hot(index); F.one_hot(labels, 5); mask.tril(); mask.max(1)
labels.byte() * -1; labels.masked_fill(labels > 1, 0.5); torch.where(mask, 1, 0.5); x.size(); x.size(-1)
x.shape[1:].numel(); x.t().stride(); x.t().is_contiguous(); x.numel(); len(x); x.tolist(); f"{s:.2f}"
int(labels[1]); repr(x.detach()); repr(index); repr(mask); repr(torch.ones(2, requires_grad=True))
repr(x.shape); repr(torch.tensor([1e-6, 1])); repr(x.dtype)
"""

ERRORS = """
x + trio; x @ x; x.float() @ m; x.view(5); x.t().view(-1); x.sum(2); x.softmax(2); x[3]; x[:, :, 0]; x[::-1]
x[labels]; x[p]; x.item(); bool(x); x.numpy(); x.backward(); x.detach().sum().backward(); labels.mean()
labels.requires_grad_(); x.add_(1); x[0].zero_(); labels.div_(2); labels.add_(0.5); row.clone().add_(x)
mask - mask; labels // 0; torch.cat([x, m]); torch.stack([x, m]); x.expand(2, 4); x.gather(1, index - 1)
x.gather(1, labels); x.masked_fill(x, 0); x.topk(5); x.split([1, 1]); x.permute(0, 0); x.mm(row); cube.t()
row.detach().expand(3, 4).add_(1); torch.zeros(-1); torch.tensor([[1], [1, 2]]); x + "a"; x.clamp()
x.sum((0, 0)); F.cross_entropy(x, labels + 1); F.cross_entropy(x, -labels); F.cross_entropy(x, labels[:2])
F.cross_entropy(x, trio); F.cross_entropy(x, labels[:, None]); F.binary_cross_entropy(x, p)
F.binary_cross_entropy(p, x); F.binary_cross_entropy(p, p[0]); F.binary_cross_entropy_with_logits(col, trio)
F.binary_cross_entropy_with_logits(x, mask.long()); F.mse_loss(x, y, reduction="most")
F.embedding(index + 1, m); F.embedding(-index, m); F.linear(x, m); F.linear(x.float(), y)
F.conv2d(image, halves); F.conv2d(image, filters, dilation=5); F.max_pool2d(image, 2, padding=2)
F.dropout(x, 1.5); F.one_hot(labels, 2); F.layer_norm(x, (3,))
F.batch_norm(x[:1], None, None, training=True); x.to("tpu"); torch.linalg.solve(square * 0, x)
torch.multinomial(x, 1); torch.bernoulli(x); torch.rand(2, dtype=torch.long); (x * 1).requires_grad_(False)
"""


def evaluated(engine, source, dtype=np.float64):
    function, arrays = as_function(source, engine, ARRAYS)
    inputs = [engine.tensor(np.asarray(array, dtype), requires_grad=True) for array in arrays]
    return function(*inputs), inputs


def outcome(engine, source, dtype=np.float64):
    outputs, inputs = evaluated(engine, source, dtype)
    return with_gradients(engine, outputs, inputs) if inputs else outputs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("source", lines(SMOOTH))
def test_values_and_gradients(source, dtype):
    agree(lambda engine: outcome(engine, source, dtype))


@pytest.mark.parametrize("source", lines(EDGES))
def test_ties_infinities_types_and_creation(source):
    agree(lambda engine: outcome(engine, source), 1e-6)


@pytest.mark.parametrize("source", lines(ERRORS))
def test_mistakes_raise_the_same_kind_of_error(source):
    kinds = (IndexError, RuntimeError, TypeError, ValueError)
    caught = []
    for engine in ENGINES:
        with pytest.raises(kinds) as raised:
            evaluated(engine, source)
        caught.append({kind for kind in kinds if isinstance(raised.value, kind)})
    assert caught[0] >= caught[1]


@pytest.mark.parametrize("combine", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_type_promotion(combine):
    def program(engine):
        names = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
        tensors = [
            engine.full(shape, 3, dtype=getattr(engine, name)) for name in names for shape in ((), (2,))
        ]
        pairs = itertools.product(tensors, [*tensors, True, 2, 2.5])
        return [(combine(a, b), combine(b, a)) for a, b in pairs]

    agree(program)

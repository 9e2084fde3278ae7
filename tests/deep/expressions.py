"""Every operation as a line of PyTorch, for finite differences here and for PyTorch itself in tests/peers."""

import numpy as np

_random = np.random.default_rng(0)
_SHAPES = {
    "s": (), "row": (4,), "vec": (4,), "trio": (3,), "col": (3, 1), "x": (3, 4), "y": (3, 4), "m": (4, 2),
    "square": (3, 3), "cube": (2, 3, 4), "batch": (2, 4, 2), "image": (2, 2, 4, 3), "filters": (4, 2, 2, 2),
    "halves": (4, 1, 2, 2), "signal": (2, 2, 5), "taps": (3, 2, 2), "two": (2,),
}  # fmt: skip
VARIABLES = {name: _random.standard_normal(shape) for name, shape in _SHAPES.items()}
VARIABLES |= {name: _random.uniform(0.1, 0.9, (3, 4)) for name in ("p", "q")}
CONSTANTS = {
    "mask": _random.random((3, 4)) < 0.5,
    "labels": np.array([1, 3, 1]),
    "index": np.array([[0, 0], [3, 1], [2, 2]]),
    "distinct": np.array([[0, 2], [3, 1], [2, 1]]),
    "grid": _random.integers(3, size=(2, 4)),
}

SMOOTH = """
x + y; x + row; col + row; s + x; x + 2; 2 + x; x.add(y, alpha=3); x - row; 2 - x
torch.sub(col, x, alpha=0.5); x * y; x * col; x * x; 2.5 * x; x / p; row / p; 2 / p; x / 4; -x; +x; x % p
x.fmod(p); x.div(p, rounding_mode="floor"); x.div(p, rounding_mode="trunc"); torch.true_divide(x, p); x ** 0
x ** 1; x ** 2; x ** 3; x ** 4; p ** 0.5; p ** -0.5; p ** -1.5; p ** y; 2 ** x; p ** row; x.square(); x.exp()
x.expm1(); p.log(); p.log2(); p.log10(); p.log1p(); p.sqrt(); p.rsqrt(); p.reciprocal(); x.erf(); x.sin()
x.cos(); p.tan(); p.asin(); p.acos(); x.atan(); x.atan2(row); x.sinh(); x.cosh(); x.tanh(); x.sigmoid()
p.logit(); p.logit(0.3); x.logaddexp(row); x.abs(); abs(x); x.sign(); x.floor(); x.ceil(); x.trunc()
x.round(); x.round(decimals=1); x.relu(); x.lerp(y, 0.3); x.lerp(y, p); x.addcmul(y, row, value=2)
x.addcdiv(y, p, value=2); x.clamp(-0.5, 0.5); x.clamp(min=0); x.clip(max=0.2); x.clamp(y, p)
x.clamp_min(row); x.clamp_max(0.1); x.maximum(row); x.minimum(col); torch.max(x, y); torch.min(x, y)
x.nan_to_num(); s.exp(); s * s; s.relu(); torch.where(mask, x, row); torch.where(mask, 1.5, x)
x.where(mask, y); x.masked_fill(mask, 2); x.masked_fill(mask, s); x.sum(); x.sum(0); x.sum(-1, True)
cube.sum((0, 2)); cube.sum(axis=1, keepdims=True); s.sum(); s.sum(0); x.mean(); x.mean(1)
cube.mean([0, -1], keepdim=True); x.nansum(0); x.nanmean(); x.prod(); x.prod(0); x.prod(1, True); x.var()
x.var(0); x.var(1, False, True); x.var(unbiased=False); cube.var((0, 1), correction=2); x.std(); x.std(1)
torch.var_mean(x, 0); torch.std_mean(x); x.logsumexp(1); cube.logsumexp((0, 2), True); x.cumsum(1)
x.cumprod(0); x.cumprod(-1); x.diff(); x.diff(2, 0); x.softmax(0); x.softmax(-1); cube.log_softmax(1)
s.softmax(0); x.norm(); x.norm(1); x.norm(3, 0); x.norm(2, 1, True); x.norm(float("inf")); x.norm(0.5, 1)
p.norm(-1, 0); torch.linalg.norm(x); torch.linalg.norm(x, 1, 0); torch.linalg.vector_norm(cube, dim=(0, 1))
x.max(); x.min(); x.max(0); x.min(1, keepdim=True); cube.amax((0, 1)); x.amin(0, True); s.max(0); x.median()
x.median(1); x.mode(0); x.sort(); x.sort(0, True); x.topk(2); x.topk(2, 0, False); x.quantile(0.3)
x.quantile(x.new_tensor([0.2, 0.6]), 1, True); x @ m; row @ m; x @ row; row @ vec; cube @ m; cube @ batch
x @ batch; cube @ row; row @ batch; x.mm(m); x.mv(row); cube.bmm(batch); row.dot(vec); row.outer(trio)
torch.addmm(two, x, m, beta=2, alpha=3); square.trace(); cube.inner(x); x.clone().t_()
torch.linalg.solve(square, x); torch.linalg.solve(square, trio); square.inverse(); torch.cdist(x, y)
torch.einsum("ij,jk->ik", x, m); torch.einsum("bij,bjk", cube, batch); torch.einsum("ii", square)
torch.einsum("ii->i", square); torch.einsum("...j,j->...", cube, row); torch.einsum("ij,ij,j->i", x, y, row)
torch.einsum("i,j", row, trio); torch.einsum("...ij,...jk->...ki", cube, m); torch.einsum("ij,ij->", x, col)
x.reshape(2, -1); x.view(6, 2); x.t().reshape(-1); x.T; cube.mT; cube.flatten(1); x.ravel()
x.unflatten(1, (2, 2)); col.squeeze(); col.squeeze(0); x.unsqueeze(-1); cube.permute(2, 0, 1)
cube.transpose(0, 2); cube.movedim(0, -1); col.expand(2, -1, 4); row.expand_as(x); x.t().contiguous()
x.clone(); x.repeat(2, 1, 2); x.tile((2,)); x.flip(0, 1); x.repeat_interleave(2, 1)
trio.repeat_interleave(labels); x.roll(1); x.roll((1, -1), (0, 1)); x.view_as(y) * y; torch.cat([x, y])
torch.cat([x, col, x], -1); torch.stack([x, y], 1); torch.stack([s, s]); torch.vstack([x, row])
torch.hstack([x, col]); torch.column_stack([trio, x]); x.split(3, 1); x.split([1, 2]); x.chunk(2)
x.unbind(1); x.narrow(1, -3, 2); x.select(1, -1); x.diagonal(1); cube.diagonal(-1, 2, 0); x.diag()
trio.diag(-1); x.tril(); cube.triu(1); torch.meshgrid(row, trio, indexing="xy")
torch.broadcast_tensors(col, row); tuple(x); reversed(x); x[1]; x[1, -1]; x[:, ::2]; x[None, ..., 1:]
x[1:1].sum(); x[mask]; x[[0, 0, 2]]; x[:, labels]; x[:, index]; s[None]; x[[0, 0, 1], labels]; cube[:, mask]
cube[0, :, labels]; cube[[0, 1], :, [1, 1]]; cube[1, None, ..., labels]; x[labels[0]]; x[mask[:, 0], 1]
x[range(3), labels]; x[[-1, 2]]; x[0] * x[1] + x[0] + x; x[True]; x[[]].sum(); x.gather(1, index)
x.take_along_dim(index, 1); x.take(index); x.index_select(1, labels); x.masked_select(mask)
x.scatter(1, distinct, y[:, :2]); x.scatter(1, index, 2.0); x.scatter_add(1, index, y[:, 2:])
x.index_add(1, labels, square, alpha=2); x.index_fill(1, labels, 3); x.clone().mul_(y)
x.clone().add_(row).tanh_(); x.clone().copy_(row); x.clone().fill_(s); p.clone().pow_(2).div_(q)
x.clone().masked_fill_(mask, 0); x.clone().relu_(); x.clone().unsqueeze_(0); x.clone().zero_(); F.relu(x)
F.relu(x * 1, True); F.leaky_relu(x, 0.2); F.leaky_relu(x * 1, inplace=True); F.prelu(cube, trio)
F.elu(x, 2.0); F.selu(x); F.gelu(x); F.gelu(x, approximate="tanh"); F.silu(x); F.mish(x); F.softplus(x)
F.softplus(x, 2, 1); F.logsigmoid(x); F.softsign(x); F.hardtanh(x); F.relu6(x * 5); F.softmax(x, dim=1)
F.log_softmax(x, dim=0); F.linear(x, y); F.linear(x, y, trio); F.linear(cube, x, trio)
F.linear(row, x, trio); F.linear(x, row); F.embedding(index, m); F.dropout(x, 0.5, False); F.dropout(x, 1.0)
F.normalize(x); F.cosine_similarity(x, y); F.layer_norm(x, (4,), row, vec); F.layer_norm(cube, (3, 4))
F.group_norm(batch, 2, row, vec); F.batch_norm(x, None, None, row, vec, True)
F.batch_norm(image, None, None, two, None, True)
F.batch_norm(x, x.new_ones(4), x.new_full((4,), 2), row, vec); F.pad(x, (1, 2))
F.pad(x, (-1, 2, 1, 0), value=3); F.pad(cube, (2, 1), "reflect"); F.pad(cube, (1, 2, 1, 0), "replicate")
F.pad(cube, (1, 1), "circular"); F.scaled_dot_product_attention(cube, x[None], y[None], is_causal=True)
F.scaled_dot_product_attention(x, y, p, mask[:, :3], scale=0.3); F.conv2d(image, filters, row)
F.conv2d(image, filters, None, (2, 1), (1, 2)); F.conv2d(image[0], filters, dilation=2)
F.conv2d(image, halves, row, groups=2); F.conv2d(image, filters, padding="same")
F.conv1d(signal, taps, trio, 2, 1); F.conv_transpose2d(image, filters[:2], two, 2, 1, 1)
F.conv_transpose2d(image[0], filters[:2], groups=2, dilation=2); F.max_pool2d(image, 2)
F.max_pool2d(image, 3, 1, 1); F.max_pool2d(image[0], 2, ceil_mode=True); F.max_pool1d(signal, 2)
F.max_pool2d(image, 2, 1, dilation=(2, 1)); F.avg_pool2d(image, 2); F.avg_pool2d(image, 3, 2, 1, True)
F.avg_pool1d(signal, 3, 1); F.avg_pool2d(image, 2, 1, 1, count_include_pad=False)
F.avg_pool2d(image, 2, divisor_override=3); F.adaptive_avg_pool2d(image, (3, 2))
F.adaptive_avg_pool2d(image, (2, 1)); F.max_pool1d(F.conv1d(signal, taps).tanh(), 2)
F.adaptive_max_pool2d(image, 1); F.adaptive_avg_pool1d(signal, 2); F.adaptive_max_pool1d(signal, 3)
F.binary_cross_entropy(p, q)
F.binary_cross_entropy(p, q, row.detach().new_tensor([1, 2, 3, 4]), reduction="sum")
F.binary_cross_entropy_with_logits(x, q); F.binary_cross_entropy_with_logits(x, q, reduction="none")
F.binary_cross_entropy_with_logits(x, q, mask.to(x), pos_weight=x.new_tensor([1, 2, 3, 0.5]))
F.cross_entropy(x, labels); F.cross_entropy(x, labels, reduction="none"); F.cross_entropy(row, labels[0])
F.cross_entropy(x, labels, x.new_tensor([1, 2, 3, 4])); F.cross_entropy(x, labels, ignore_index=3)
F.cross_entropy(x, labels, x.new_tensor([1, 2, 3, 4]), ignore_index=3, label_smoothing=0.2)
F.cross_entropy(cube, grid, label_smoothing=0.1, reduction="none"); F.cross_entropy(x, p)
F.cross_entropy(row, vec); F.cross_entropy(x, p, x.new_tensor([1, 2, 3, 4]), label_smoothing=0.3)
F.nll_loss(x, labels, reduction="sum"); F.nll_loss(cube, grid, cube.new_tensor([1, 2, 3]), ignore_index=0)
F.mse_loss(x, y); F.mse_loss(x, y, weight=p); F.l1_loss(x, y, reduction="none"); F.l1_loss(x, y, weight=p)
F.huber_loss(x, y, delta=0.7); F.smooth_l1_loss(x, y, beta=0.5); F.kl_div(x, p, reduction="batchmean")
x.kthvalue(2, 1); x.index_put((labels - 1,), row, True); x.index_put((mask,), s); torch.tensordot(cube, x)
torch.tensordot(cube, batch, ([0, 2], [2, 1])); x[[[0, 1], [1, 2]]]
F.kl_div(x, y, reduction="sum", log_target=True)
"""


def lines(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


def as_function(source, torch, arrays=VARIABLES | CONSTANTS):
    """An expression as a function of the float tensors that it names, and arrays to call it with."""
    code = compile(source, "<expression>", "eval")
    used = {name: arrays[name] for name in code.co_names if name in arrays}
    variables = {name: array for name, array in used.items() if array.dtype.kind == "f"}

    def function(*tensors):
        scope = {name: torch.tensor(array) for name, array in used.items()} | dict(zip(variables, tensors))
        return eval(code, {"torch": torch, "F": torch.nn.functional, "np": np} | scope)

    return function, list(variables.values())

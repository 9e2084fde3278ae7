"""Products of vectors and matrices."""

import math
from typing import Any

from ..core import primitives as prim
from ..core.tensor import Tensor, sizes
from .arguments import operand, same_dtype

__all__ = [
    "addmm", "bmm", "cdist", "dot", "einsum", "inner", "inverse", "matmul", "mm", "mv", "outer", "tensordot",
    "trace",
]  # fmt: skip


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, over any leading batch dimensions. A vector serves as a row or as a column."""
    a: Any = input if isinstance(input, Tensor) else operand(input)
    b: Any = other if isinstance(other, Tensor) else operand(other)
    left, right = a.shape, b.shape
    same_dtype("matmul", a, b)
    if not (left and right) or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise RuntimeError(f"The shapes {list(left)} and {list(right)} cannot be multiplied.")
    if len(right) > 2:
        return prim.matmul(a, b) if len(left) > 1 else prim.matmul(a.unsqueeze(0), b).squeeze(-2)
    product = prim.dot if len(right) == 2 else prim.matvec
    if len(left) == 2:
        return product(a, b)
    # One large product is much faster than a batch of small ones.
    return product(a.reshape(math.prod(left[:-1]), left[-1]), b).reshape(left[:-1] + right[1:])


def _strict(name: str, a: Tensor, b: Tensor, *ndims: int) -> Tensor:
    if (a.ndim, b.ndim) != ndims or a.shape[:-2] != b.shape[:-2]:
        raise RuntimeError(f"{name} cannot take shapes {list(a.shape)} and {list(b.shape)}: use matmul.")
    return matmul(a, b)


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    return _strict("mm", input, mat2, 2, 2)


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    return _strict("bmm", input, mat2, 3, 3)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    return _strict("mv", input, vec, 2, 1)


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    return _strict("dot", input, tensor, 1, 1)


def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sum of products over the last dimension of each tensor."""
    rows = other.reshape(-1, other.shape[-1])
    return matmul(input, rows.T).reshape(input.shape[:-1] + other.shape[:-1])


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The outer product of two vectors."""
    if (input.ndim, vec2.ndim) != (1, 1):
        raise RuntimeError("outer takes two vectors.")
    return input[:, None] * vec2


def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mat1 @ mat2."""
    return (input * beta if beta else prim.keep(input, False)).add(mm(mat1, mat2), alpha=alpha)


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise RuntimeError("trace takes a matrix.")
    return input.diagonal().sum()


def solve(A: Tensor, B: Tensor) -> Tensor:
    """The X for which A @ X = B."""
    same_dtype("solve", A, B)
    if B.ndim == 1 or B.shape == A.shape[:-1]:
        return prim.solve(A, B.unsqueeze(-1)).squeeze(-1)
    return prim.solve(A, B)


def inverse(input: Tensor) -> Tensor:
    """The inverse of a matrix, or of each in a batch."""
    return prim.solve(input, input.new_ones(input.shape[-1]).diag())


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`."""
    return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1)


Labelled = tuple[Tensor, list[Any]]  # A tensor, and a label for each of its dimensions.


def einsum(equation: str, *operands: Any) -> Tensor:
    """A sum of products in Einstein's notation, such as "bij,bjk->bik", contracted from left to right."""
    tensors = sizes(operands)
    left, arrow, right = equation.replace(" ", "").replace("...", ".").partition("->")
    if left.count(",") + 1 != len(tensors):
        raise RuntimeError(f"The equation {equation!r} does not have {len(tensors)} operands.")
    terms = [_labelled(x, _labels(term, x.ndim - len(term) + 1)) for x, term in zip(tensors, left.split(","))]
    present = {label for _, labels in terms for label in labels}
    right = right if arrow else "." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = _labels(right, sum(isinstance(label, int) for label in present))
    if not present.issuperset(output) or len(set(output)) < len(output):
        raise RuntimeError(f"The output of {equation!r} must name dimensions of the operands, once each.")

    result, *others = terms
    while others:
        term, *others = others
        result = _contracted(result, term, {*output, *(label for _, labels in others for label in labels)})
    return _arranged(result, output)


def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of them."""
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for i, j in zip(*((range(-dims, 0), range(dims)) if isinstance(dims, int) else dims), strict=True):
        right[j] = left[i]
    return _contracted((a, left), (b, right), set(left) ^ set(right))[0]


def _labels(term: str, unnamed: int) -> list[Any]:
    """A label for each dimension. Those under the ellipsis are numbered from the right, as they broadcast."""
    return [label for letter in term for label in (range(-unnamed, 0) if letter == "." else letter)]


def _labelled(x: Tensor, labels: list[Any]) -> Labelled:
    """Take the diagonal for each label that is repeated."""
    if len(labels) != x.ndim:
        raise RuntimeError(f"einsum has {len(labels)} subscripts for a tensor of {x.ndim} dimensions.")
    for second, label in enumerate(labels):
        if (first := labels.index(label)) < second:
            if x.shape[first] != x.shape[second]:
                raise RuntimeError(f"The subscript {label} is repeated for dimensions of different sizes.")
            rest = [other for axis, other in enumerate(labels) if axis not in (first, second)]
            return _labelled(x.diagonal(0, first, second), [*rest, label])
    return x, labels


def _arranged(term: Labelled, kept: list[Any]) -> Tensor:
    """The dimensions `kept`, in that order, summed over the others."""
    x, labels = term
    if dropped := [axis for axis, label in enumerate(labels) if label not in kept]:
        x, labels = x.sum(dropped), [label for label in labels if label in kept]
    return x.permute([labels.index(label) for label in kept])


def _contracted(left: Labelled, right: Labelled, needed: set[Any]) -> Labelled:
    """The product of two terms, summed over the labels that are not `needed`, as one batched `matmul`."""
    shared = [label for label in left[1] if label in right[1]]
    batch, inner = ([label for label in shared if (label in needed) is kept] for kept in (True, False))
    rows, columns = ([i for i in term[1] if i in needed and i not in shared] for term in (left, right))
    a, b = _arranged(left, batch + rows + inner), _arranged(right, batch + columns + inner)
    start = len(batch)
    outer_a, outer_b = a.shape[start : start + len(rows)], b.shape[start : start + len(columns)]
    depth = [
        m if n == 1 else n for n, m in zip(a.shape[start + len(rows) :], b.shape[start + len(columns) :])
    ]
    a, b = (
        x.expand((*x.shape[:start], *own, *depth)).reshape(*x.shape[:start], math.prod(own), math.prod(depth))
        for x, own in ((a, outer_a), (b, outer_b))
    )
    product = matmul(a, b.mT)
    return product.reshape((*product.shape[:start], *outer_a, *outer_b)), batch + rows + columns

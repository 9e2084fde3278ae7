"""Loss functions. `reduction` is "mean", "sum", or "none" for a loss per element."""

import warnings
from typing import Any

import numpy as np

from ...core import kernels
from ...core import primitives as prim
from ...core.recording import Function, primitive, quietly
from ...core.tensor import Tensor, raw, wrap
from ...ops.arguments import converted, pair, same_dtype
from ...ops.elementwise import where
from ...ops.indexing import checked_positions

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "huber_loss", "kl_div",
    "l1_loss", "mse_loss", "nll_loss", "smooth_l1_loss",
]  # fmt: skip


def _divisor(reduction: str, count: int) -> int | None:
    """What the sum of `count` losses is to be divided by; None if they are not to be summed."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    return count if reduction == "mean" else 1 if reduction == "sum" else None


def _reduced(losses: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    if weight is not None:
        losses = losses * weight.to(losses).expand(losses.shape)
    divisor = _divisor(reduction, losses.numel())
    return losses if divisor is None else losses.sum() if divisor == 1 else losses.mean()


def _summed(losses: Any, divisor: int | None) -> Any:
    if divisor is None:
        return losses
    if losses.itemsize == 2:  # A float16 sum, or count, soon overflows.
        return (np.add.reduce(losses, None, np.float32) / divisor).astype(losses.dtype)
    return np.add.reduce(losses, None) / divisor


def _loss(label: str, loss: Function, by_input: Function, by_target: Function) -> Function:
    """A loss and its reduction as one node, from the loss of each element and its two slopes."""
    operation = primitive(
        label,
        lambda a, b, divisor: _summed(loss(a, b), divisor),
        lambda g, a, b, divisor: by_input(a, b) * (g * (1 / (divisor or 1))),
        lambda g, a, b, divisor: by_target(a, b) * (g * (1 / (divisor or 1))),
    )

    def apply(input: Tensor, target: Tensor, reduction: str, weight: Tensor | None) -> Tensor:
        if weight is None:
            return operation(input, target, _divisor(reduction, input._array.size))
        return _reduced(operation(input, target, None), reduction, weight)

    return apply


def _check_binary(input: Tensor, target: Tensor) -> None:
    if input._array.shape != target._array.shape:
        raise ValueError(f"Target size ({target.shape}) must be the same as input size ({input.shape}).")
    if target._array.dtype.kind != "f":
        raise RuntimeError(f"The target must hold floats, not {target.dtype}: call .float().")


def _logistic_loss(z: Any, y: Any) -> Any:
    # For a label of 0 or 1 the first two terms are exact, so a tiny loss is not lost beside a large logit.
    return np.maximum(z, 0) - z * y + np.log1p(np.exp(-np.abs(z)))


_with_logits = _loss(
    "BinaryCrossEntropyWithLogits", _logistic_loss, lambda z, y: prim.sigmoid(z) - y, lambda z, y: -z
)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The loss of logistic regression, from scores. `pos_weight` multiplies the positive class's part."""
    _check_binary(input, target)
    z, y = pair(input, target)
    if pos_weight is None:
        loss = _with_logits(z, y, reduction, weight)
    else:
        losses = (1 - y) * prim.softplus(z) + pos_weight.expand(y.shape) * y * prim.softplus(-z)
        loss = _reduced(losses, reduction, weight)
    return converted(loss, target._array.dtype)


def _log_loss(p: Any, y: Any) -> Any:
    not_y = 1 - y
    log_p, log_q = np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)
    # A probability out of range makes one logarithm NaN, and a target out of range the root.
    if np.isnan(np.add.reduce(log_p + log_q + np.sqrt(y * not_y), None)):
        raise ValueError("all elements of input and target should be between 0 and 1.")
    return -(y * log_p + not_y * log_q)


_from_probabilities = _loss(
    "BinaryCrossEntropy",
    _log_loss,
    lambda p, y: (p - y) / prim.maximum(p * (1 - p), 1e-12),
    lambda p, y: prim.maximum(prim.log1p(-p), -100) - prim.maximum(prim.log(p), -100),
)


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The loss of logistic regression, from probabilities. Logarithms stop at -100, so it stays finite."""
    _check_binary(input, target)
    same_dtype("binary_cross_entropy", input, target)
    return _from_probabilities(input, target, reduction, weight)


def _at_labels(g: Any, index: tuple[Any, ...], divisor: int | None, shape: tuple[int, ...]) -> Any:
    return prim.put_in_place(np.zeros(shape, raw(g).dtype), g * (-1 / (divisor or 1)), index)


_negated_pick = primitive("NllLoss", lambda a, index, divisor: _summed(-a[index], divisor), _at_labels)


def _compute_logit_gradient(g: Any, logs: Any, index: tuple[Any, ...], divisor: int) -> Any:
    if isinstance(logs, Tensor):
        return (prim.softmax(logs, 1) - wrap(kernels.assign(np.zeros_like(raw(logs)), 1, index))) * (
            g * (1 / divisor)
        )
    slopes = np.exp(logs)
    slopes[index] -= 1
    slopes *= g * (1 / divisor)
    return slopes


_log_softmax = quietly(kernels.log_softmax)
_softmax_loss = primitive(
    "CrossEntropy", lambda logs, index, divisor: -_summed(logs[index], divisor), _compute_logit_gradient
)


def _plain_cross_entropy(input: Tensor, target: Tensor, ignore_index: int, reduction: str) -> Tensor | None:
    """The usual case as one node: a table of scores, and for each row a class that counts. Otherwise None."""
    scores, labels = input._array, target._array
    if scores.ndim != 2 or labels.shape != scores.shape[:1] or labels.dtype != np.int64:
        return None
    rows, classes = scores.shape
    divisor = _divisor(reduction, rows)
    if not (rows and divisor) or 0 <= ignore_index < classes:
        return None
    if np.count_nonzero(labels.view(np.uint64) >= classes):  # Unsigned, a negative is huge.
        return None
    # NumPy is slow on many short rows.
    logs = _log_softmax(scores.T.copy(), 0).T if classes <= 16 else _log_softmax(scores, 1)
    # Log-probabilities are the scores less a number for each row, which the loss and its slopes do not
    # depend on. So they can stand in for the scores, with the scores' history.
    return _softmax_loss(wrap(logs, input._history()), (np.arange(rows), labels.copy()), divisor)


def _class_weights(input: Tensor, weight: Tensor | None) -> Tensor:
    """A weight for each class, shaped to multiply `input`."""
    count = input.shape[1]
    if weight is not None and weight.shape != (count,):
        raise RuntimeError(f"weight must have one element for each of the {count} classes.")
    same_dtype("A weighted loss", input, weight)
    return (input.new_ones(count) if weight is None else weight).reshape(count, *[1] * (input.ndim - 2))


def _against_labels(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    """The negative log-likelihood of class numbers under the log-probabilities `input`."""
    shape = input._array.shape
    if len(shape) == 1:
        batch = _against_labels(input[None], target.reshape(1), weight, ignore_index, reduction, smoothing)
        return batch.reshape(())
    if target._array.shape != (shape[0], *shape[2:]):
        error = RuntimeError if target.shape[:1] == shape[:1] else ValueError
        raise error(
            f"An input of {list(shape)} needs a target of {[shape[0], *shape[2:]]}, not {target.shape}."
        )
    counted = target._array != ignore_index
    all_counted = np.count_nonzero(counted) == counted.size
    labels = checked_positions(target if all_counted else wrap(target._array * counted), shape[1])
    grid: Any = np.indices(labels.shape, sparse=True) if labels.ndim > 1 else [np.arange(len(labels))]
    index = (grid[0], labels, *grid[1:])
    if all_counted and weight is None and not smoothing:
        return _negated_pick(input, index, _divisor(reduction, labels.size))

    weights = _class_weights(input, weight)
    own = prim.keep(prim.take(weights.flatten(), (labels,)), counted)
    losses = _negated_pick(input, index, None) * own
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * (input * weights).mean(1)
    losses = prim.keep(losses, counted)
    return losses.sum() / own.sum() if reduction == "mean" else _reduced(losses, reduction)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each target class. The mean is weighted by the classes' `weight`."""
    return _against_labels(input, target, weight, ignore_index, reduction, 0)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of softmax regression, from scores. Targets are class numbers, or probabilities."""
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must lie between 0 and 1, not {label_smoothing}.")
    plain = weight is None and not label_smoothing
    if plain and (loss := _plain_cross_entropy(input, target, ignore_index, reduction)) is not None:
        return loss
    logs = prim.log_softmax(input, 1 if input.ndim > 1 else 0)
    if input._array.shape != target._array.shape:
        return _against_labels(logs, target, weight, ignore_index, reduction, label_smoothing)
    if not target.is_floating_point() or ignore_index >= 0:
        raise RuntimeError("A target in the shape of the input must hold floats, and takes no ignore_index.")
    batch = logs if input.ndim > 1 else logs[None]
    shares = target * (1 - label_smoothing) + label_smoothing / batch.shape[1]
    losses = -(batch * shares * _class_weights(batch, weight)).sum(1)
    return _reduced(losses if input.ndim > 1 else losses[0], reduction)


def kl_div(input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """The divergence of the log-probabilities `input` from `target`. "batchmean" divides by the rows."""
    shares, logs = (target.exp(), target) if log_target else (target, where(target == 0, 1, target).log())
    losses = shares * (logs - input)
    return losses.sum() / len(input) if reduction == "batchmean" else _reduced(losses, reduction)


def _errors(input: Tensor, target: Tensor) -> Tensor:
    if input._array.shape != target._array.shape:
        message = f"The target size ({target.shape}) is not the input size ({input.shape}): they broadcast."
        warnings.warn(message, stacklevel=3)
    return input - target


def _weighted_mean(losses: Tensor, reduction: str, weight: Tensor | None) -> Tensor:
    if weight is None or reduction != "mean":
        return _reduced(losses, reduction, weight)
    return _reduced(losses, "sum", weight) / weight.expand(losses.shape).sum()


_squared_error = _loss(
    "MseLoss", lambda a, b: np.square(a - b), lambda a, b: 2 * (a - b), lambda a, b: 2 * (b - a)
)


def mse_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    """The squared error. With `weight`, the mean is a weighted one."""
    if weight is None and input._array.shape == target._array.shape:
        return _squared_error(*pair(input, target, True), reduction, None)
    return _weighted_mean(_errors(input, target) ** 2, reduction, weight)


def l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    """The absolute error. With `weight`, the mean is a weighted one."""
    return _weighted_mean(_errors(input, target).abs(), reduction, weight)


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    if delta <= 0:
        raise RuntimeError(f"delta must be positive, not {delta}.")
    errors = _errors(input, target)
    return _reduced(where(errors.abs() < delta, errors**2 / 2, delta * (errors.abs() - delta / 2)), reduction)


def smooth_l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """`huber_loss` over `beta`: the absolute error, with its corner rounded."""
    return (
        huber_loss(input, target, reduction, beta) / beta
        if beta
        else l1_loss(input, target, reduction=reduction)
    )

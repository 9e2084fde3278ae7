"""Starting values for parameters. Each function fills its tensor in place, unrecorded, and returns it."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from ..core.tensor import Tensor, raw, wrap
from ..ops.random import Generator, stream


def _filled(tensor: Tensor, values: Any) -> Tensor:
    tensor.detach().copy_(wrap(np.asarray(raw(values))))
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return _filled(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return _filled(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return _filled(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    rows, columns = tensor.shape
    return _filled(tensor, np.eye(rows, columns))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw uniformly from [a, b)."""
    tensor.detach().uniform_(a, b, generator=generator)
    return tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    tensor.detach().normal_(mean, std, generator=generator)
    return tensor


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies in [a, b]."""
    normal = NormalDist(mean, std)
    levels = stream(generator).uniform(normal.cdf(a), normal.cdf(b), tensor.shape)
    return _filled(tensor, np.vectorize(normal.inv_cdf, [float])(levels).clip(a, b))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a layer's weights that makes up for what its activation does to the variance."""
    slope = 0.01 if param is None else param
    gains = {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2)), "selu": 0.75}
    if nonlinearity not in (*gains, "linear", "sigmoid") and not nonlinearity.startswith("conv"):
        raise ValueError(f"Unsupported nonlinearity {nonlinearity!r}.")
    return gains.get(nonlinearity, 1)


def _fans(tensor: Tensor) -> dict[str, int]:
    """How many inputs feed one output, and how many outputs one input feeds."""
    if tensor.ndim < 2:
        raise ValueError("Fan in and fan out need a tensor with at least two dimensions.")
    outputs, inputs, *window = tensor.shape
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _xavier(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}.")
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(tensor)[mode] or 1)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with variance gain**2 * 2 / (fan_in + fan_out)."""
    return normal_(tensor, 0, _xavier(tensor, gain), generator)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Uniform, with the variance of `xavier_normal_`."""
    bound = math.sqrt(3) * _xavier(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with variance gain**2 / fan. `a` is the slope of a leaky ReLU."""
    return normal_(tensor, 0, _kaiming(tensor, a, mode, nonlinearity), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with the variance of `kaiming_normal_`."""
    bound = math.sqrt(3) * _kaiming(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """A random matrix whose rows, or columns if they are fewer, are orthogonal and of length `gain`."""
    rows, columns = len(tensor), _fans(tensor)["fan_in"]
    q, r = np.linalg.qr(stream(generator).standard_normal((max(rows, columns), min(rows, columns))))
    q *= gain * np.sign(r.diagonal())  # Without the signs, the draw would not be uniform.
    return _filled(tensor, (q.T if rows < columns else q).reshape(tensor.shape))

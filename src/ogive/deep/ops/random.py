"""Random tensors. A seed gives the same draws every time, though not the ones that PyTorch's would."""

import json
import secrets
from typing import Any, Self

import numpy as np

from ..core import dtypes
from ..core.dtypes import check_device, numpy_dtype
from ..core.recording import quietly
from ..core.tensor import Tensor, raw, wrap
from ..core.writes import write
from .creation import like, made, shape_from

__all__ = [
    "Generator", "bernoulli", "default_generator", "get_rng_state", "initial_seed", "manual_seed",
    "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "randperm", "seed", "set_rng_state",
]  # fmt: skip


class Generator:
    """A stream of random numbers."""

    def __init__(self, device: Any = "cpu") -> None:
        check_device(device)
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from `seed`."""
        self._seed = int(seed) % 2**64
        self._stream = np.random.default_rng(self._seed)
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return it."""
        return self.manual_seed(secrets.randbits(64))._seed

    def initial_seed(self) -> int:
        """The seed from which the stream last started."""
        return self._seed

    def get_state(self) -> Tensor:
        """Where the stream has got to, as a tensor of bytes."""
        state = json.dumps(self._stream.bit_generator.state).encode()
        return wrap(np.frombuffer(state, np.uint8).copy())

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to where `get_state` was called."""
        self._stream.bit_generator.state = json.loads(new_state._array.tobytes())
        return self


default_generator = Generator()
manual_seed, initial_seed = default_generator.manual_seed, default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state
seed = default_generator.seed
seed()


def stream(generator: Generator | None = None) -> np.random.Generator:
    """NumPy's side of `generator`, or of the default one."""
    return (generator or default_generator)._stream


def _drawn_as(options: dict[str, Any]) -> Any:
    """The type in which NumPy is to draw floats for the dtype in `options`."""
    dtype = numpy_dtype(options.get("dtype"))
    if dtype.kind != "f":
        raise RuntimeError(f"Random floats cannot be drawn as {dtype}.")
    return np.promote_types(dtype, np.float32)


def rand(*size: Any, generator: Generator | None = None, **options: Any) -> Tensor:
    """Draws from the uniform distribution on [0, 1)."""
    out = made(stream(generator).random(shape_from(size, options), _drawn_as(options)), **options)
    if out.dtype is dtypes.float16:
        out._array %= 1  # Rounding can reach 1.
    return out


def randn(*size: Any, generator: Generator | None = None, **options: Any) -> Tensor:
    """Draws from the standard normal distribution."""
    return made(stream(generator).standard_normal(shape_from(size, options), _drawn_as(options)), **options)


rand_like, randn_like = like(rand), like(randn)


def randint(*args: Any, generator: Generator | None = None, **options: Any) -> Tensor:
    """`randint([low], high, size)`: integers from `low` (0 if left out) up to but without `high`."""
    *bounds, size = *args, *(options.pop(name) for name in ("low", "high", "size") if name in options)
    low, high = bounds if len(bounds) == 2 else (0, *bounds)
    if low >= high:
        raise RuntimeError(f"randint needs low < high, but got {low} and {high}.")
    return made(stream(generator).integers(int(low), int(high), tuple(size)), np.int64, **options)


def randint_like(input: Tensor, *bounds: int, dtype: Any = None, **options: Any) -> Tensor:
    """`randint` in the shape and dtype of `input`."""
    return randint(*bounds, size=input.shape, dtype=dtype or input.dtype, **options)


def randperm(n: int, *, generator: Generator | None = None, **options: Any) -> Tensor:
    """The integers below `n` in random order."""
    return made(stream(generator).permutation(int(n)), np.int64, **options)


def normal(
    mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Generator | None = None, **options: Any
) -> Tensor:
    """Normal draws, whose means and standard deviations are numbers or tensors."""
    if np.any(raw(std) < 0):
        raise RuntimeError("A standard deviation cannot be negative.")
    dtype = next((x._array.dtype for x in (mean, std) if isinstance(x, Tensor)), None)
    return made(stream(generator).normal(raw(mean), raw(std), size), dtype, **options)


def bernoulli(input: Tensor, p: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities in `input`, or with probability `p`, and zeros otherwise."""
    probability = raw(input if p is None else p)
    if not np.all((probability >= 0) & (probability <= 1)):
        raise RuntimeError("Probabilities must lie between 0 and 1.")
    return made(stream(generator).random(input.shape) < probability, input._array.dtype)


@quietly
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    weights = input._array.astype(float)
    if input.ndim not in (1, 2):
        raise RuntimeError("multinomial takes a vector or a matrix of weights.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(-1).all()):
        raise RuntimeError("Weights must be finite and not negative, and have a positive sum.")
    random = stream(generator)
    if replacement:
        rows = [random.choice(len(row), num_samples, p=row / row.sum()) for row in np.atleast_2d(weights)]
        return wrap(np.array(rows).reshape(*input.shape[:-1], num_samples))
    if num_samples > weights.shape[-1]:
        raise RuntimeError(f"Cannot draw {num_samples} of {weights.shape[-1]} without replacement.")
    # Each category's clock rings after an exponential time, at a rate equal to its weight.
    return made((random.exponential(size=weights.shape) / weights).argsort(-1)[..., :num_samples], np.int64)


def uniform_(input: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from the uniform distribution on [a, b)."""
    return write(input, rand_like(input, generator=generator) * (b - a) + a)


def normal_(
    input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with draws from a normal distribution."""
    _drawn_as({"dtype": input.dtype})
    return write(input, normal(mean, std, input.shape, generator=generator, dtype=input.dtype))


def bernoulli_(input: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones with probability `p`, and zeros otherwise."""
    return write(input, bernoulli(input, p, generator=generator))


def random_(input: Tensor, *bounds: int, generator: Generator | None = None) -> Tensor:
    """`random_([low], high)`: fill with integers from `low` up to but without `high`."""
    return write(input, randint_like(input, *bounds, generator=generator))


METHODS = {f.__name__: f for f in (bernoulli, multinomial, uniform_, normal_, bernoulli_, random_)}  # type: ignore

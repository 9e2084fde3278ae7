"""Tensors, automatic differentiation and neural networks on NumPy, under PyTorch's names.

`import ogive.deep as torch` runs an ordinary small PyTorch program.
"""

# ruff: noqa: F401, F403, I001

from math import e, inf, nan, pi

from . import autograd, linalg, nn, optim, special, testing, utils
from .accelerators import accelerator, backends, cuda
from .core.dtypes import (
    device, dtype, finfo, float16, float32, float64, get_default_dtype, iinfo, int8, int16, int32, int64,
    set_default_dtype, uint8,
)  # fmt: skip
from .core.dtypes import bool_ as bool
from .core.graph import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from .core.tensor import Size, Tensor
from .ops import random
from .ops.creation import *
from .ops.elementwise import *
from .ops.indexing import *
from .ops.products import *
from .ops.random import *
from .ops.reductions import *
from .ops.shapes import *
from .serialization import load, save

half, float, double = float16, float32, float64
short, int, long = int16, int32, int64


def __getattr__(name: str) -> str:
    if name != "__version__":  # Looked up on demand, since reading the package metadata is slow.
        raise AttributeError(f"module 'ogive.deep' has no attribute {name!r}")
    from importlib.metadata import version

    return version("ogive")

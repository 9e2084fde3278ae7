"""Element types, the rule that combines them, and the one device."""

from typing import Any

import numpy as np


class dtype:
    """The type of a tensor's elements."""

    def __init__(self, name: str) -> None:
        self.numpy = np.dtype(name)
        self.itemsize = self.numpy.itemsize
        self.is_floating_point = self.numpy.kind == "f"

    def __repr__(self) -> str:
        return f"torch.{self.numpy.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_of, (self.numpy,)  # Copies are the same object, so that `is` and `==` agree.


_NAMES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
_DTYPES = {np.dtype(name): dtype(name) for name in _NAMES}
bool_, uint8, int8, int16, int32, int64, float16, float32, float64 = _DTYPES.values()
_default = float32

# Types combine by category first: any float outranks any integer, whatever their widths.
CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2}


def dtype_of(numpy_dtype: np.dtype) -> dtype:
    """The element type that stands for a NumPy one."""
    if numpy_dtype not in _DTYPES:
        raise TypeError(f"A tensor cannot hold {numpy_dtype}: its types are {', '.join(_NAMES)}.")
    return _DTYPES[numpy_dtype]


def numpy_dtype(requested: Any, otherwise: Any = None) -> np.dtype:
    """The NumPy type for a `dtype=` argument; None means `otherwise`, or else the default float."""
    if isinstance(requested, dtype):
        return requested.numpy
    if requested is None:
        return _default.numpy if otherwise is None else np.dtype(otherwise)
    if requested in (bool, int, float):
        return np.dtype(requested)
    raise TypeError(f"dtype must be a tensor type such as torch.float32, not {requested!r}.")


def get_default_dtype() -> dtype:
    """The type given to Python floats and to new parameters."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Set the type given to Python floats and to new parameters."""
    global _default
    if not (isinstance(d, dtype) and d.is_floating_point):
        raise TypeError("The default dtype must be a floating-point tensor type.")
    _default = d


def common_dtype(*values: Any) -> np.dtype:
    """The type in which arrays and Python numbers are combined.

    The highest category wins. Within it, arrays with dimensions choose the width if there are any,
    then arrays without, and numbers only as a last resort.
    """
    ranked = []
    for value in values:
        if isinstance(value, np.ndarray):
            kind, say = value.dtype, 2 if value.ndim else 1
        else:
            kind, say = _default.numpy if isinstance(value, float) else np.dtype(type(value)), 0
        ranked.append(((CATEGORY[kind.kind], say), kind))
    top = max(rank for rank, _ in ranked)
    return np.result_type(*(kind for rank, kind in ranked if rank == top))


class finfo:
    """The limits of a floating-point type."""

    def __init__(self, type: dtype | None = None) -> None:
        info = np.finfo(numpy_dtype(type))
        self.bits, self.eps, self.tiny = info.bits, float(info.eps), float(info.tiny)
        self.min, self.max = float(info.min), float(info.max)


def iinfo(type: dtype) -> np.iinfo:
    """The limits of an integer type."""
    return np.iinfo(numpy_dtype(type))


class device:
    """Where a tensor lives, which is always the CPU."""

    type = "cpu"
    index = None

    def __init__(self, type: str | device = "cpu") -> None:
        check_device(type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device)

    def __hash__(self) -> int:
        return hash("cpu")

    def __str__(self) -> str:
        return "cpu"

    def __repr__(self) -> str:
        return "device(type='cpu')"


def check_device(requested: Any) -> None:
    """Refuse any device but the CPU."""
    if requested is not None and str(requested) != "cpu":
        raise RuntimeError(f"ogive.deep runs on the CPU only, not on {requested!r}.")

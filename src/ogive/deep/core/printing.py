"""How a tensor prints."""

from typing import Any

import numpy as np

from . import dtypes
from .graph import Node


def describe(array: np.ndarray, node: Node | None) -> str:
    """The elements in one common format, then whatever they do not show."""
    shown = array[np.isfinite(array)]
    magnitudes = np.abs(shown[shown != 0].astype(float))
    least, most = (magnitudes.min(), magnitudes.max()) if magnitudes.size else (1, 1)
    if array.dtype.kind != "f":
        style = ""
    elif most > 1e8 or least < 1e-4 or most > 1000 * least:
        style = ".4e"
    else:
        style = "#.0f" if (shown == np.round(shown)).all() else ".4f"
    extremes = [shown.min(), shown.max()] if shown.size else []
    width = max((len(format(value.item(), style)) for value in extremes), default=0)
    formatter: Any = {"all": lambda value: format(value.item(), style).rjust(width)}
    parts = [np.array2string(array, 80, separator=", ", prefix="tensor(", formatter=formatter)]
    if array.size == 0 and array.ndim != 1:
        parts.append(f"size={array.shape}")
    if (kind := dtypes.dtype_of(array.dtype)) not in (dtypes.get_default_dtype(), dtypes.int64, dtypes.bool_):
        parts.append(f"dtype={kind}")
    if node is not None:
        parts.append(f"grad_fn={node}" if node.edges else "requires_grad=True")
    return f"tensor({', '.join(parts)})"

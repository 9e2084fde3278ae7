"""Comparing tensors in tests."""

from typing import Any

import numpy as np

from .ops.creation import as_tensor

_TOLERANCES = {"float16": (1e-3, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
) -> None:
    """Assert that two tensors have one shape and dtype, and agree up to that type's rounding."""
    if (rtol is None) != (atol is None):
        raise ValueError("Give both rtol and atol, or neither.")
    found, reference = (as_tensor(value)._array for value in (actual, expected))
    if rtol is None or atol is None:
        rtol, atol = _TOLERANCES.get(reference.dtype.name, (0, 0))
    np.testing.assert_allclose(found, reference, rtol, atol, equal_nan, strict=True)

"""Running one program in both engines."""

import numpy as np
import pytest

import ogive.deep

torch = pytest.importorskip("torch")
ENGINES = (ogive.deep, torch)


def plain(value):
    """A result with its tensors, from either engine, as arrays."""
    if hasattr(value, "detach"):
        return value.detach().numpy().copy()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def assert_same(ours, theirs, tolerance=None):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()), tolerance)
    elif isinstance(theirs, list):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other, tolerance)
    elif isinstance(theirs, np.ndarray | float):
        tolerance = tolerance or {2: 1e-2, 4: 2e-4}.get(np.asarray(theirs).itemsize, 1e-9)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance / 10, strict=True)
    else:
        assert ours == theirs


def agree(program, tolerance=None):
    """`program(torch)` gives the same values, shapes and dtypes in both engines."""
    assert_same(*(plain(program(engine)) for engine in ENGINES), tolerance)


def seeded(engine, module):
    """`module`, in float64, with parameters that are the same in both engines."""
    random = np.random.default_rng(0)
    with engine.no_grad():
        for parameter in module.double().parameters():
            parameter.copy_(engine.tensor(random.uniform(-0.5, 0.5, parameter.shape)))
    return module


def normal(engine, *shape, seed=1):
    return engine.tensor(np.random.default_rng(seed).standard_normal(shape))


def with_gradients(engine, outputs, inputs):
    """The outputs, and the gradient of a fixed random projection of them for each input."""
    outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
    live = [out for out in outputs if getattr(out, "requires_grad", False)]
    if not live:
        return outputs
    weights = [normal(engine, *out.shape, seed=i).to(out.dtype) for i, out in enumerate(live)]
    return outputs, engine.autograd.grad(live, inputs, weights, materialize_grads=True)

"""Devices of array API libraries, and transfers between them and the host."""

import importlib
import importlib.util
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ogive.errors import FitError, InputError, import_optional

type DeviceArray = Any
"""An array of PyTorch, CuPy or another library that follows the array API standard."""


@cache
def _import_compat() -> Any:
    return import_optional("array_api_compat", "gpu")


def get_namespace(array: DeviceArray) -> Any:
    """Return the array API namespace of `array`. NumPy's own needs no optional dependency."""
    return np if isinstance(array, np.ndarray) else _import_compat().array_namespace(array)


def is_foreign_array(value: Any) -> bool:
    """Return whether `value` is an array of a library other than NumPy, on any device."""
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__") and hasattr(value, "device")


def is_in_host_memory(array: DeviceArray) -> bool:
    """Return whether the device of `array` is the CPU. The standard gives devices only a printed name."""
    return "cpu" in str(array.device).lower()


def copy_to_host(value: Any) -> Any:
    """Return a foreign array as a NumPy array, and any other value unchanged."""
    if not is_foreign_array(value):
        return value
    return np.from_dlpack(_detach(value), device="cpu")


def _detach(array: DeviceArray) -> DeviceArray:
    """Drop PyTorch's autograd graph, which would otherwise record and keep every intermediate block."""
    return array.detach() if getattr(array, "requires_grad", False) else array


class Device(NamedTuple):
    """An array API namespace, and one of its devices."""

    xp: Any
    handle: Any

    @property
    def is_torch_cuda(self) -> bool:
        """Whether its arrays are PyTorch tensors on a GPU."""
        return getattr(self.handle, "type", None) == "cuda"

    def upload(self, values: Any, dtype: Any = None) -> DeviceArray:
        """Return `values` as an array on this device. It is copied only to move it or to cast it."""
        if is_foreign_array(values) and get_device(values).xp is self.xp:
            array = self.xp.asarray(_detach(values), device=self.handle)
        else:
            array = self.xp.asarray(
                np.require(copy_to_host(values), requirements=("C", "W")), device=self.handle
            )
        return array if dtype is None else self.xp.astype(array, dtype, copy=False)

    def create_zeros(self, *shape: int) -> DeviceArray:
        """Return float64 zeros."""
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.handle)

    @contextmanager
    def activate(self, required_bytes: int) -> Iterator[None]:
        """Make this the current GPU, and report an allocation failure as a need for `required_bytes`."""
        # Overflow is detected in the results. Only a library built on NumPy would warn of it.
        with ExitStack() as stack, np.errstate(over="ignore", invalid="ignore"):
            if self.is_torch_cuda:
                stack.enter_context(importlib.import_module("torch").cuda.device(self.handle))
            elif _import_compat().is_cupy_namespace(self.xp):
                stack.enter_context(type(self.handle)(self.handle.id))
            try:
                yield
            except (MemoryError, RuntimeError) as error:
                if type(error).__name__ != "OutOfMemoryError":  # The name in both PyTorch and CuPy.
                    raise
                raise FitError(
                    f"The device {self.handle} is out of memory: X and the workspace need about "
                    f"{required_bytes / 2**30:,.2f} GiB. Free some memory, store X in a narrower dtype, or "
                    'set device="cpu".'
                ) from None

    @contextmanager
    def allow_tensor_float32(self) -> Iterator[None]:
        """Let PyTorch multiply float32 matrices on tensor cores, which round operands to 11 bits."""
        if not self.is_torch_cuda:
            yield
            return
        settings = importlib.import_module("torch").backends.cuda.matmul
        previous, settings.fp32_precision = settings.fp32_precision, "tf32"
        try:
            yield
        finally:
            settings.fp32_precision = previous


def get_device(array: DeviceArray) -> Device:
    """Return the device that holds `array`."""
    return Device(get_namespace(array), array.device)


def resolve_device(name: str, array: Any = None) -> Device:
    """Return the GPU that `name` ("cuda" or "cuda:N") denotes, in the library of `array` if possible."""
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    if is_foreign_array(array) and not is_in_host_memory(array) and match[1] is None:
        return get_device(array)
    libraries = ("cupy", "torch") if type(array).__module__.startswith("cupy") else ("torch", "cupy")
    installed = [library for library in libraries if importlib.util.find_spec(library)]
    for library in installed:
        module, index = importlib.import_module(library), int(match[1] or 0)
        if not module.cuda.is_available():
            continue
        if library == "torch" and index < module.cuda.device_count():
            return get_device(module.empty(0, device=name))
        if library == "cupy" and index < module.cuda.runtime.getDeviceCount():
            return Device(get_namespace(module.empty(0)), module.cuda.Device(match[1] and index))
    cause = f"{' and '.join(installed)} found no such GPU" if installed else "neither is installed"
    raise InputError(f"device={name!r} needs a CUDA GPU and PyTorch or CuPy, but {cause}.")

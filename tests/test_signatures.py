import importlib
import inspect
import pkgutil
from importlib.util import find_spec

import ogive


def test_every_signature_can_be_inspected():
    """Notebooks and scikit-learn do this, and it evaluates annotations whose names may not be imported."""
    broken = []
    for found in pkgutil.walk_packages(ogive.__path__, "ogive."):
        # Triton's kernels are imported only where PyTorch has brought it.
        if found.name.endswith("__main__") or (
            found.name.endswith("triton_kernels") and not find_spec("triton")
        ):
            continue
        members = list(vars(importlib.import_module(found.name)).values())
        members += [method for kind in members if inspect.isclass(kind) for method in vars(kind).values()]
        for function in filter(inspect.isfunction, members):
            if function.__module__ == found.name:
                try:
                    inspect.signature(function)
                except NameError, TypeError:
                    broken.append(f"{found.name}.{function.__qualname__}")
    assert not broken, broken

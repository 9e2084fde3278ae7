"""The array API backend's tests on PyTorch and CuPy. Those that need a GPU are skipped without one."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose

from ogive import LogisticRegression, LogisticRegressionCV
from ogive.backends.array_api import get_device, resolve_device
from ogive.errors import FitError, InputError

from ..backends import test_array_api as shared
from ..backends.test_array_api import enable_dispatch, generate_data  # noqa: F401

globals().update({name: test for name, test in vars(shared).items() if name.startswith("test_")})
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(
    params=["torch", pytest.param("cuda", marks=requires_gpu), pytest.param("cupy", marks=requires_gpu)]
)
def device(request):
    if request.param == "cupy":
        return get_device(pytest.importorskip("cupy").empty(0))
    return resolve_device("cuda") if request.param == "cuda" else get_device(torch.empty(0))


@pytest.mark.parametrize("estimator", [LogisticRegression(), LogisticRegressionCV(Cs=2, cv=2)])
def test_scikit_learn_checks_pass(estimator):
    shared.run_array_api_checks(estimator, "torch", torch.cuda.is_available())


def test_cpu_tensors_are_numpy_input_without_dispatch():
    X, y = map(torch.asarray, generate_data(2)[:2])
    with sklearn.config_context(array_api_dispatch=False):
        assert isinstance(LogisticRegression().fit(X, y).predict_proba(X), np.ndarray)


@pytest.mark.parametrize("name", ["cpu", pytest.param("cuda", marks=requires_gpu)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int8])
@pytest.mark.parametrize("class_count", [2, 3])
def test_narrow_dtypes_and_autograd_inputs_fit_exactly(name, dtype, class_count):
    X, y, _, _ = generate_data(class_count)
    tensor = torch.asarray(X).to(name, dtype).requires_grad_(dtype.is_floating_point)
    expected = LogisticRegression().fit(tensor.detach().double().cpu().numpy(), y)
    model = LogisticRegression().fit(tensor, y)
    assert_allclose(model.coef_.cpu(), expected.coef_, atol=1e-7)
    assert not model.predict_proba(tensor).requires_grad


def test_sparse_tensor_is_refused():
    X, y = map(torch.asarray, generate_data(2)[:2])
    with pytest.raises(InputError, match="Sparse X"):
        LogisticRegression().fit(X.to_sparse(), y)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the kernels are compiled for the GPU instead")
@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_triton_kernels_match_the_cpu_backend_in_the_interpreter():
    script = """
import runpy, sys, torch
from ogive.backends.array_api import DeviceLoss, get_device, triton_kernels

DeviceLoss._kernels = triton_kernels
check_row_sums = runpy.run_path(sys.argv[1])["test_row_sums_match_the_cpu_backend"]
for class_count in (2, 4):
    check_row_sums(get_device(torch.empty(0)), class_count, "F")
"""
    environment = os.environ | {"TRITON_INTERPRET": "1"}  # Triton reads it on import.
    subprocess.run([sys.executable, "-c", script, shared.__file__], env=environment, check=True)


@requires_gpu
def test_real_allocation_failure_gives_the_size_needed():
    X, y, _, _ = generate_data(2, 200_000, 100)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-4)  # A limit on this process's allocator only.
    try:
        with pytest.raises(FitError, match=r"out of memory.* about 0\.27 GiB"):
            LogisticRegression(device="cuda").fit(X, y)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

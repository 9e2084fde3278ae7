"""The option device, with array-api-strict's extra device in place of a GPU."""

import array_api_strict
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive.backends import array_api
from ogive.errors import InputError
from ogive.fitting.estimation import penalized


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=200), rng.integers(4, size=200)
    grade = np.digitize(x + level / 2 + rng.logistic(size=200), [0, 1.5])
    columns = {"x": x, "level": np.array(list("abcd"))[level], "exposure": rng.random(200), "grade": grade}
    return pl.DataFrame(columns | {"y": grade > 0, "note": rng.choice(["very good", "not good"], 200)})


@pytest.fixture
def passes(monkeypatch):
    """Replace the GPU, and return the list of the passes that run on it."""
    device = array_api.get_device(array_api_strict.empty(0, device=array_api_strict.Device("device1")))
    for module in (array_api, penalized):
        monkeypatch.setattr(module, "resolve_device", lambda name: device)
    calls, compute = [], array_api.DeviceLoss.compute_loss_gradient
    monkeypatch.setattr(
        array_api.DeviceLoss, "compute_loss_gradient", lambda *args: calls.append(args) or compute(*args)
    )
    return calls


@pytest.mark.parametrize(
    "options",
    [
        {"C": 1.0, "offset": "exposure", "class_weight": "balanced"},
        {"penalty": "ridge", "weights": "exposure", "cv": 2},
        {"penalty": "lasso", "cv": 2},
        {"C": 1.0, "target": "grade", "validate": 2},
        {"penalty": "ridge", "splines": ["x"], "cv": 2},
    ],
    ids=str,
)
def test_encoded_table_gives_the_cpu_model(table, passes, options):
    options = {"target": "y", "features": ["x", "level"]} | options
    expected = ogive.fit(table, **options)
    assert not passes
    assert_allclose(ogive.fit(table, device="cuda", **options).coef, expected.coef, atol=1e-5)
    assert passes


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "unpenalised"),
        ({"penalty": "firth"}, "Firth"),
        ({"C": 1.0, "link": "probit"}, "probit"),
        ({"C": 1.0, "family": "ordinal", "target": "grade"}, "ordinal"),
        ({"fixed_effects": ["level"]}, "fixed_effects"),
        ({"C": 1.0, "text": ["note"], "features": ["x", "note"]}, "text"),
        ({"C": 1.0, "memory": "1GB"}, "memory"),
    ],
)
def test_fit_without_a_device_path_is_refused_by_name(table, passes, options, name):
    with pytest.raises(InputError, match=f"device.*{name}|{name}.*device"):
        ogive.fit(table, **{"target": "y", "features": ["x"], "device": "cuda"} | options)


def test_missing_gpu_is_reported_before_the_table_is_read():
    with pytest.raises(InputError, match="needs a CUDA GPU"):
        ogive.fit("absent.csv", target="y", device="cuda:99")

"""Separation in multinomial models with too many parameters for quick linear programs."""

import numpy as np
import pytest

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import Multinomial
from ogive.inference import InferenceOptions, SeparatedDataError, run_inference


def diagnose(X, y):
    with pytest.raises(SeparatedDataError) as caught:
        run_inference(Partition(as_design_matrix(X), y, family=Multinomial(5)), InferenceOptions(method="ml"))
    return caught.value.separation


def test_level_that_a_class_lacks_is_named_with_its_rows():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((3000, 32)), rng.integers(5, size=3000)
    X[:, 7] = (rng.random(3000) < 0.1) & (y != 2)
    separation = diagnose(X, y)
    assert (separation.is_complete, separation.columns) == (False, (7,))
    assert separation.row_count == X[:, 7].sum()


def test_complete_separation_is_found_despite_a_single_column():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 32)), rng.integers(5, size=300)
    X[:, 0], X[:, 7] = y + 0.1 * rng.random(300), (rng.random(300) < 0.1) & (y != 2)
    assert diagnose(X, y).is_complete

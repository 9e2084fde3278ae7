import numpy as np
import pytest
import scipy.sparse as sp

from ogive.backends import as_design_matrix
from ogive.backends.cpu.sgd import EpochSampler


@pytest.mark.parametrize(("row_count", "density"), [(1, 0.5), (50, 0.002), (20_003, 0.11)])
def test_each_epoch_visits_every_scaled_row_once(row_count, density):
    rng = np.random.default_rng(row_count)
    X = sp.random_array((row_count, 500), density=density, format="csr", rng=rng)
    inverse_scale = rng.random(500)
    sampler = EpochSampler(as_design_matrix(X), inverse_scale, rng)
    scaled, epochs = sp.csr_array(sampler.csr, X.shape), [sampler.generate_permutation() for _ in range(2)]
    for rows, indices in epochs:
        np.testing.assert_array_equal(np.sort(rows), np.arange(row_count))
        np.testing.assert_allclose(scaled[indices].toarray(), X[rows].toarray() * inverse_scale, rtol=1e-6)
    assert row_count == 1 or not np.array_equal(epochs[0][0], epochs[1][0])

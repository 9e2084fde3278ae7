import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.errors import InputError
from ogive.inference import Alias, find_aliases, run_inference


def get_aliases(columns, weights=None, store=np.asarray, **options):
    X = store(np.column_stack(columns))
    result = find_aliases(Partition(as_design_matrix(X), np.arange(X.shape[0]) % 2, weights), **options)
    return {alias.column: alias.depends_on for alias in result}


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n", [40, 9000])
def test_each_dependent_column_is_named_with_its_sources(store, n):
    a, b, c = np.random.default_rng(0).standard_normal((3, n))
    level = np.arange(n) % 3
    columns = [a, 1e-9 * b, np.full(n, 0.1), c + 1e9, 0.1 * a + 0.7 * b + 5, *(level == k for k in range(3))]
    columns += [(c + 1e9) / 3, np.zeros(n), (a + 0.3) - a + 1e3]
    assert get_aliases(columns, store=store) == {2: (), 4: (0, 1), 7: (5, 6), 8: (3,), 9: (), 10: ()}


def test_last_collinear_column_in_order_is_aliased():
    a, b = np.random.default_rng(1).standard_normal((2, 50))
    assert get_aliases([a, b, a - b], order=[2, 1, 0]) == {0: (2, 1)}


def test_first_constant_is_kept_without_intercept():
    a = np.random.default_rng(2).standard_normal(50)
    assert get_aliases([np.full(50, 2.0), a, np.full(50, 3.0)], intercept=False) == {2: (0,)}


def test_zero_weight_rows_are_ignored():
    a, b = np.random.default_rng(3).standard_normal((2, 50))
    late = np.arange(50) >= 40
    assert get_aliases([a, np.where(late, b, a)], 1.0 * ~late) == {1: (0,)}
    assert get_aliases([a, np.where(late, b, a)], np.where(late, 1e-30, 1)) == {}


def test_sum_rounded_to_float32_is_collinear():
    a, b = np.random.default_rng(4).standard_normal((2, 500), np.float32)
    assert get_aliases([a, b, a + b, a + np.float32(1e-3) * b**2]) == {2: (0, 1)}


def test_difference_in_one_row_prevents_aliasing():
    a = np.random.default_rng(5).standard_normal(50_000)
    assert get_aliases([a, a + 1e-3 * (np.arange(len(a)) == 7)]) == {}


def test_shared_outlier_is_not_collinearity():
    a, b = np.random.default_rng(6).standard_normal((2, 200))
    a[0] = b[0] = 999_999_999
    assert get_aliases([a, b]) == {}


def test_dependence_through_a_nearly_collinear_pair():
    a, b, c = np.random.default_rng(7).standard_normal((3, 200))
    assert len(get_aliases([a, a + 1e-6 * b, b, c])) == 1


def test_more_columns_than_rows():
    assert list(get_aliases(np.random.default_rng(8).standard_normal((14, 10)))) == [9, 10, 11, 12, 13]


def test_raw_powers_of_the_year_give_the_fit_of_centred_ones():
    rng = np.random.default_rng(9)
    year, y = rng.integers(1990, 2021, (800, 1)).astype(float), rng.random(800) < 0.4
    raw, centered = (
        run_inference(Partition(as_design_matrix(t ** [1, 2, 3]), y)) for t in (year, year - 2005)
    )
    assert not raw.aliased
    assert raw.log_likelihood == pytest.approx(centered.log_likelihood, rel=1e-9)
    assert_allclose([raw.coef[2], raw.se[2]], [centered.coef[2], centered.se[2]], rtol=1e-6)
    at_2005 = np.array([2005.0, 2005**2, 2005**3, 1])
    assert np.linalg.norm(at_2005 @ raw.root) == pytest.approx(centered.se[-1, 0], rel=1e-6)


def test_aliased_column_has_no_estimate(simulate_data):
    X, y = simulate_data(10)
    full, plain = (
        run_inference(Partition(as_design_matrix(Z), y)) for Z in (np.insert(X, 2, X[:, 0] * 3, axis=1), X)
    )
    assert full.aliased == (Alias(2, (0,)),)
    assert full.aliased[0].describe("abcde") == "exactly collinear with a"
    assert_allclose(full.coef, np.insert(plain.coef, 2, 0, axis=0), rtol=1e-8)
    assert_allclose(full.se, np.insert(plain.se, 2, np.nan, axis=0), rtol=1e-7)


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="at most 2,000"):
        run_inference(Partition(as_design_matrix(sp.eye_array(5000)), np.arange(5000) % 2))

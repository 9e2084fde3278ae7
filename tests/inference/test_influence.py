import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import get_family
from ogive.inference import (
    InferenceOptions,
    compute_estimate,
    compute_influence,
    compute_variance_inflation,
    run_inference,
)


def test_leverage_and_distance_match_statsmodels(simulate_data, split_partitions):
    X, y = simulate_data(0)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13).get_influence()
    result = compute_influence(
        compute_estimate(split_partitions(Partition(as_design_matrix(X + 1e3), y)), InferenceOptions())
    )
    assert_allclose(result, [peer.hat_matrix_diag, peer.cooks_distance[0]], rtol=1e-6)


def test_distance_approximates_deleting_the_row_for_many_classes(simulate_data):
    X, y = simulate_data(1, n=600, classes=3)
    rows = Partition(as_design_matrix(X), y, family=get_family(3))
    leverage, distance = compute_influence(compute_estimate(rows, InferenceOptions()))
    full = run_inference(rows)
    assert leverage.sum() == pytest.approx(full.parameters)
    for row in range(3):
        shift = (run_inference(rows.select_rows(np.arange(600) != row)).coef - full.coef).ravel()
        assert distance[row] == pytest.approx(shift @ np.linalg.solve(full.covariance, shift) / 10, rel=0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_variance_inflation_is_a_ratio_of_determinants(simulate_data, classes):
    X, y = simulate_data(2, classes=classes)
    X[:, 1] += 3 * X[:, 0] + 50
    rows, others = (
        Partition(as_design_matrix(np.column_stack([X, X[:, 0]])), y, family=get_family(classes)),
        classes - 1,
    )
    covariance = run_inference(rows).covariance[: 4 * others, : 4 * others]
    groups, expected = [[0], [1, 3], [2]], []
    for group in groups:
        inside = np.isin(np.arange(4), group).repeat(others)
        parts = [np.linalg.det(covariance[side][:, side]) for side in (inside, ~inside)]
        expected.append((np.prod(parts) / np.linalg.det(covariance), inside.sum()))
    assert_allclose(
        compute_variance_inflation(compute_estimate(rows, InferenceOptions()), [*groups, [4]]),
        [*expected, (np.inf, 0)],
    )

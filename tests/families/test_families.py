"""Each family agrees with SciPy, with finite differences, and with closed forms in the tails."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

from ogive.families import Binomial, Multinomial, compute_sigmoid, get_family

ROW_COUNT = 40


@pytest.fixture(params=[2, 3, 9])
def problem(request):
    """A family, a predictor, targets, and each class's logit and proportion."""
    rng, family = np.random.default_rng(request.param), get_family(request.param)
    predictor = 3 * rng.standard_normal((ROW_COUNT, family.predictor_count))
    predictor.setflags(write=False)
    if request.param == 2:
        y = rng.choice([0, 0.25, 1], ROW_COUNT)
        return family, predictor, y, np.c_[np.zeros(ROW_COUNT), predictor], np.c_[1 - y, y]
    y = np.arange(ROW_COUNT) % request.param
    return family, predictor, y.astype(float), predictor, np.eye(request.param)[y]


def test_probabilities_and_loss_match_scipy(problem):
    family, predictor, y, logits, proportions = problem
    assert_allclose(family.compute_probabilities(predictor), softmax(logits, axis=1), rtol=1e-13)
    assert_allclose(family.compute_log_probabilities(predictor), log_softmax(logits, axis=1), atol=1e-13)
    assert_allclose(family.expand_targets(y), proportions)
    expected = [-(proportions * log_softmax(scale * logits, axis=1)).sum(axis=1) for scale in (1, 2)]
    assert_allclose(family.compute_loss(np.array([predictor, 2 * predictor]), y), expected, atol=1e-13)


def test_derivatives_match_finite_differences(problem):
    family, predictor, y, *_ = problem
    gradient, hessian = family.compute_gradient(predictor, y), family.compute_hessian(predictor, y)
    for k, step in enumerate(1e-5 * np.eye(family.predictor_count)):
        for function, derivative in (family.compute_loss, gradient), (family.compute_gradient, hessian):
            difference = (function(predictor + step, y) - function(predictor - step, y)) / 2e-5
            assert_allclose(derivative[:, k], difference, atol=1e-8)


def test_curvature_factors_reproduce_the_hessian(problem):
    family, predictor, y, *_ = problem
    factors, hessian = family.compute_curvature_factors(predictor, y), family.compute_hessian(predictor, y)
    assert_allclose(family.compute_hessian_diagonal(factors), np.einsum("ikk->ki", hessian))
    step = np.random.default_rng(0).standard_normal(factors.shape)
    product, decrease = family.multiply_hessian(factors, step)
    assert_allclose(product, np.einsum("ikm,mi->ki", hessian, step), atol=1e-14)
    moved = family.compute_curvature_factors(predictor + 1e-7 * step.T, y)
    assert ((1 - moved / factors) / 1e-7 <= decrease + 1e-5).all()


@pytest.mark.parametrize("intercept", [True, False])
def test_null_model_has_the_null_loss(problem, intercept):
    family, _, y, _, proportions = problem
    weights = np.linspace(0, 2, ROW_COUNT)
    weight_sums = family.sum_class_weights(y, weights)
    assert_allclose(weight_sums, weights @ proportions)
    coef = family.build_null_coefficients(4, weight_sums, intercept)
    assert coef.shape == (5, family.predictor_count) and not coef[:-1].any()
    expected = weight_sums / weight_sums.sum() if intercept else 1 / family.class_count
    assert_allclose(family.compute_probabilities(coef[-1:])[0], expected)
    loss = weights @ family.compute_loss(np.tile(coef[-1], (ROW_COUNT, 1)), y)
    assert family.compute_null_loss(weight_sums, intercept) == pytest.approx(loss, rel=1e-13)


def test_class_weights_scale_the_weight_of_each_class(problem):
    family, _, y, _, proportions = problem
    factors = np.arange(family.class_count) * 1.5
    assert_allclose(
        family.sum_class_weights(*family.apply_class_weights(y, factors)), factors * proportions.sum(0)
    )


def test_contrasts_preserve_probabilities(problem):
    family, predictor, *_ = problem
    contrasts = family.to_contrasts(predictor, baseline=1)
    assert contrasts.shape == (ROW_COUNT, family.class_count - 1)
    restored = family.from_contrasts(contrasts, baseline=1)
    assert_allclose(family.compute_probabilities(restored), family.compute_probabilities(predictor))


@pytest.mark.parametrize(("family", "direction"), [(Binomial(), [1.0]), (Multinomial(3), [0, 1.0, -30])])
def test_tails_keep_relative_precision(family, direction):
    predictor, y, tiny = np.outer([50, -1000], direction), np.ones(2), np.exp(-50)
    assert_allclose(family.compute_loss(predictor, y)[0], tiny, rtol=1e-13)
    assert_allclose(family.compute_gradient(predictor, y)[:, -1 if len(direction) == 1 else 1], [-tiny, -1])
    assert_allclose(family.compute_probabilities(predictor)[0, 0], tiny, rtol=1e-13)
    assert family.compute_log_probabilities(predictor)[1, 1] == -1000 - max(0, -1000 * direction[-1])


def test_empty_class_has_finite_null_intercepts():
    family, weight_sums = Multinomial(3), np.array([2.0, 0, 2])
    assert np.isfinite(family.build_null_coefficients(0, weight_sums, True)).all()
    assert family.compute_null_loss(weight_sums) == pytest.approx(4 * np.log(2))


def test_sigmoid_handles_infinity_and_nan():
    assert_allclose(compute_sigmoid(np.array([-np.inf, 0, np.inf, np.nan])), [0, 0.5, 1, np.nan])


def test_package_imports_only_numpy():
    code = "import sys, ogive.families; sys.exit(bool({'numba', 'scipy', 'polars'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

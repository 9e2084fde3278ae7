"""The derivation, the solver's kernels and the engine describe one and the same model."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ogive
import ogive.deep as torch
import ogive.deep.nn.functional as F
from ogive import optimize
from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.deep.autograd.functional import hessian, jacobian
from ogive.families import get_family

random = np.random.default_rng(0)
X = random.standard_normal((200, 3))
DESIGN = np.column_stack([X, np.ones(len(X))])  # The intercept is the last coefficient.
LABELS = {k: (X @ random.standard_normal((3, k)) + random.gumbel(size=(len(X), k))).argmax(1) for k in (2, 3)}


def derived(coef, y):
    """The gradient and Hessian of the summed cross-entropy, by the formulas."""
    scores = DESIGN @ coef
    if coef.shape[1] == 1:
        p = 1 / (1 + np.exp(-scores))
        return DESIGN.T @ (p - y[:, None]), DESIGN.T @ (p * (1 - p) * DESIGN)
    p = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    curvatures = (np.kron(np.outer(x, x), np.diag(q) - np.outer(q, q)) for x, q in zip(DESIGN, p))
    return DESIGN.T @ (p - np.eye(coef.shape[1])[y]), sum(curvatures)


def loss_of(scores, y):
    if scores.shape[1] == 1:
        return F.binary_cross_entropy_with_logits(scores[:, 0], torch.tensor(y).double(), reduction="sum")
    return F.cross_entropy(scores, torch.tensor(y), reduction="sum")


def automatic(coef, y):
    def loss(coef):
        return loss_of(F.linear(torch.tensor(X), coef[:-1].T, coef[-1]), y)

    point = torch.tensor(coef)
    return jacobian(loss, point).numpy(), hessian(loss, point).reshape(coef.size, -1).numpy()


def compiled(coef, y):
    rows = Partition(as_design_matrix(X), y.astype(float), family=get_family(y.max() + 1))
    return optimize.compute_loss_gradient(rows, coef)[1], optimize.compute_hessian(rows, coef)


@pytest.mark.parametrize("way", [automatic, compiled])
@pytest.mark.parametrize(("classes", "columns"), [(2, 1), (3, 3)])
def test_the_same_gradient_and_hessian(way, classes, columns):
    coef = np.random.default_rng(1).standard_normal((4, columns))
    for found, expected in zip(way(coef, LABELS[classes]), derived(coef, LABELS[classes])):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("way", [derived, automatic, compiled])
def test_newtons_method_reaches_the_solvers_optimum(way):
    coef = np.zeros((4, 1))
    for _ in range(12):
        gradient, curvature = way(coef, LABELS[2])
        coef = coef - np.linalg.solve(curvature, gradient)
    model = ogive.LogisticRegression(C=np.inf).fit(X, LABELS[2])
    assert_allclose(coef[:, 0], np.append(model.coef_, model.intercept_), atol=1e-8)


def test_descent_takes_the_same_steps_in_the_kernels_and_the_engine():
    y, layer = LABELS[2], torch.nn.Linear(3, 1).double()
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)
    optimizer, coef = torch.optim.SGD(layer.parameters(), lr=0.5), np.zeros((4, 1))
    for _ in range(20):
        optimizer.zero_grad()
        (loss_of(layer(torch.tensor(X)), y) / len(y)).backward()
        optimizer.step()
        coef -= 0.5 * derived(coef, y)[0] / len(y)
    model = ogive.LogisticRegressionSGD(0.5, 20, batch_size=None, C=np.inf, standardize=False).fit(X, y)
    assert_allclose(np.append(model.coef_, model.intercept_), coef[:, 0], rtol=1e-10)
    assert_allclose(torch.nn.utils.parameters_to_vector(layer.parameters()).tolist(), coef[:, 0], rtol=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_fitted_model_becomes_a_network_that_is_already_at_its_optimum(classes):
    y = LABELS[classes]
    table = pl.DataFrame({"kind": np.where(X[:, 0] > 0, "up", "down"), "u": X[:, 1], "v": X[:, 2], "y": y})
    model = ogive.fit(table, target="y", penalty="none")
    layer = model.to_network()
    scores = layer(torch.as_tensor(model.inputs(table)))
    loss_of(scores, y).backward()
    probabilities = scores.sigmoid() if classes == 2 else scores.softmax(1)
    assert_allclose(probabilities[:, -1].tolist(), np.asarray(model.predict_proba(table))[:, -1], rtol=1e-10)
    assert max(parameter.grad.abs().max() for parameter in layer.parameters()) < 1e-6

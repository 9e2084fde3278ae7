"""Ogive and each peer behind one call, and an objective function that shares no code with them."""

import importlib.util
import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp
from sklearn import linear_model
from workloads import Problem

MANY = 100_000  # iterations: only the tolerance is to stop a peer
LARGEST_HESSIAN = 5_000  # coefficients; past this a peer's dense Hessian costs minutes or all memory


def objective(problem, coef, intercept):
    """scikit-learn's objective, in float64, for `coef` of shape (K, p)."""
    X, y, C, l1_ratio = problem
    coef = np.atleast_2d(coef).astype(np.float64)
    loss = 0.0
    for begin in range(0, len(y), 50_000):
        labels = y[begin : begin + 50_000]
        z = X[begin : begin + 50_000] @ coef.T + np.ravel(intercept)
        if len(coef) == 1:
            loss += np.logaddexp(0, np.where(labels == 1, -z[:, 0], z[:, 0])).sum()
        else:
            loss += (logsumexp(z, axis=1) - z[np.arange(len(z)), labels]).sum()
    return float(C * loss + l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * (coef**2).sum())


def _fitted(estimator, problem):
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(problem.X, problem.y)
    return estimator.coef_, estimator.intercept_


def fit_ogive(problem):
    from ogive import LogisticRegression

    estimator = LogisticRegression(C=problem.C, l1_ratio=problem.l1_ratio).fit(problem.X, problem.y)
    return estimator.coef_, estimator.intercept_


def fit_scikit_learn_default(problem):
    """The call that people compare with: default solver, tolerance and iteration limit."""
    options = {"l1_ratio": problem.l1_ratio, "solver": "saga"} if problem.l1_ratio else {}
    return _fitted(linear_model.LogisticRegression(alpha=1 / problem.C, **options), problem)


def _scikit_learn(problem, tol, **options):
    options.update(alpha=1 / problem.C, l1_ratio=problem.l1_ratio, tol=tol, max_iter=MANY, random_state=0)
    return _fitted(linear_model.LogisticRegression(**options), problem)


def _intelex(problem, tol):
    """The function behind its estimator, which in release 2026.2 does not work with scikit-learn 1.10."""
    from daal4py.sklearn.linear_model import logistic_path

    logistic_path._check_solver = lambda solver, *_: solver
    with warnings.catch_warnings(action="ignore"):
        path = logistic_path.logistic_regression_path_d4p(
            *problem[:2], Cs=[problem.C], tol=tol, max_iter=MANY
        )
    weights = np.atleast_2d(path[0][0])
    return weights[:, :-1], weights[:, -1]


def _alpha(problem):
    return 1 / (problem.C * len(problem.y))


def _glum(problem, tol):
    from glum import GeneralizedLinearRegressor

    options = {"alpha": _alpha(problem), "l1_ratio": problem.l1_ratio, "gradient_tol": tol, "max_iter": 500}
    return _fitted(GeneralizedLinearRegressor(family="binomial", **options), problem)


def _skglm(problem, tol):
    from skglm import SparseLogisticRegression

    return _fitted(SparseLogisticRegression(_alpha(problem), problem.l1_ratio, tol, max_iter=500), problem)


def _liblinear_multicore(problem, tol):
    from liblinear.liblinearutil import train

    threads = os.environ.get("OMP_NUM_THREADS", os.cpu_count())
    options = f"-q -s {6 if problem.l1_ratio else 0} -c {problem.C} -e {tol} -B 1 -R -m {threads}"
    model = train(problem.y, sp.csr_matrix(problem.X), options)
    weights = np.ctypeslib.as_array(model.w, (problem.X.shape[1] + 1,)) * (1 if model.label[0] == 1 else -1)
    return weights[:-1], weights[-1]


def _binary(problem):
    return problem.y.max() == 1


def _ridge(problem):
    return problem.l1_ratio == 0


def _has_l1(problem):
    return problem.l1_ratio > 0


def _unmixed(problem):
    return problem.l1_ratio in (0, 1)


def _dense(problem):
    return not sp.issparse(problem.X)


def _narrow(problem):
    return problem.X.shape[1] * (1 if _binary(problem) else problem.y.max() + 1) <= LARGEST_HESSIAN


class Peer(NamedTuple):
    module: str
    fit: Callable[[Problem, float], tuple[np.ndarray, np.ndarray]]
    needs: list[Callable[[Problem], bool]]


def _solver(name, needs, **options):
    return Peer("sklearn", partial(_scikit_learn, solver=name, **options), needs)


# scikit-learn's liblinear penalises the intercept; a large constant column makes that negligible.
PEERS = {
    "newton-cholesky": _solver("newton-cholesky", [_ridge, _narrow]),
    "newton-cg": _solver("newton-cg", [_ridge]),
    "skglm": Peer("skglm", _skglm, [_binary, _has_l1]),
    "scikit-learn-intelex": Peer("sklearnex", _intelex, [_ridge, _dense]),
    "lbfgs": _solver("lbfgs", [_ridge]),
    "liblinear-multicore": Peer("liblinear", _liblinear_multicore, [_binary, _unmixed]),
    "liblinear": _solver("liblinear", [_binary, _unmixed], intercept_scaling=30),
    "glum": Peer("glum", _glum, [_binary, _narrow]),
    "newton-cd-gram": _solver("newton-cd-gram", [_narrow]),
    "newton-cd": _solver("newton-cd", []),
    "sag": _solver("sag", [_ridge]),
    "saga": _solver("saga", []),
}


def entrants(problem):
    """The names of the installed peers that can fit `problem`."""
    return [
        name
        for name, peer in PEERS.items()
        if importlib.util.find_spec(peer.module) and all(need(problem) for need in peer.needs)
    ]


def sample(problem, rows=300, columns=40):
    """A small problem of the same types, to get imports and compilation out of the way."""
    X, y = problem.X, problem.y
    class_count = y.max() + 1
    chosen = np.concatenate([np.flatnonzero(y == k)[: 2 + rows // class_count] for k in range(class_count)])
    X = X[chosen][:, :columns]
    if _dense(problem):
        X = np.asarray(X, order="F" if problem.X.flags.f_contiguous else "C")
    return problem._replace(X=X, y=y[chosen])

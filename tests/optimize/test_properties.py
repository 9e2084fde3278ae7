"""Default fits to random problems with defective columns, at a size for each Hessian and initialiser.

The reference is plain NumPy, and trusts no decrement: it tries to lower the objective further.
"""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import log_softmax

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import get_family
from ogive.optimize import Penalty, solve

MAX_ITERATIONS = 400


def make_one_hot(rng, row_count, level_counts):
    codes = [(count * rng.random(row_count) ** 2).astype(int) for count in level_counts]
    return sp.hstack([sp.eye_array(count, format="csr")[code] for count, code in zip(level_counts, codes)])


MANY_CLASS_DESIGNS = {
    "narrow": lambda rng: rng.standard_normal((5000, 10)),
    "embeddings": lambda rng: rng.standard_normal((800, 130)) / np.arange(1, 131),
    "short documents": lambda rng: sp.random_array((1200, 4000), density=0.025, rng=rng),
}
DESIGNS = {
    "small": lambda rng: rng.standard_normal((500, 4)),
    "tall": lambda rng: rng.standard_normal((40_000, 16)) + rng.standard_normal((40_000, 1)),
    "uncorrelated": lambda rng: rng.standard_normal((4000, 300)),
    "wide": lambda rng: rng.standard_normal((150, 1500)),
    "one-hot": lambda rng: make_one_hot(rng, 20_000, [3, 12, 600]),
    "documents": lambda rng: sp.random_array((6000, 6000), density=0.004, rng=rng),
}


def make_sentinel(rng, signal, noise, y):
    signal[rng.integers(len(y))] = rng.choice([-1, 1]) * 10.0 ** rng.integers(5, 14) - 1
    return signal, noise


def make_correct_sentinel(rng, signal, noise, y):
    signal[rng.choice(np.flatnonzero(y == y.max()))] = 10.0 ** rng.integers(7, 21) - 1
    return signal, noise


def make_timestamps(rng, signal, noise, y):
    start = np.round(1.7e9 + 1e7 * noise)
    return start, start + np.round(10 ** rng.uniform(1, 4) * (signal + 5))


def make_near_duplicates(rng, signal, noise, y):
    unit = 10.0 ** rng.integers(0, 9)
    return unit * noise, unit * (noise + 10.0 ** rng.integers(-7, -3) * signal)


def make_rare_columns(rng, signal, noise, y):
    return [10 ** rng.uniform(0, 6) * (values >= np.sort(values)[-3]) for values in (signal, noise)]


DEFECTS = [make_sentinel, make_correct_sentinel, make_timestamps, make_near_duplicates, make_rare_columns]


def compute_log_probabilities(predictor):
    return log_softmax(predictor if predictor.shape[1] > 1 else predictor * [0, 1], axis=1)


def compute_further_decrease(X, y, coef, l1, l2, columns):
    """Return the relative decrease that Newton steps on `columns` and the intercept achieve, class by class.

    The steps come from least squares, which does not square the condition number. Step sizes up to 4096
    are tried, to pass a row that dominates the curvature.
    """
    A = X[:, columns].toarray() if sp.issparse(X) else X[:, columns]
    A = np.column_stack([A - np.median(A, axis=0), np.ones(len(y))])
    predictor, w = X @ coef[:-1] + coef[-1], coef[np.append(columns, -1)]
    is_penalized = np.append(np.ones(len(columns)), 0)

    def evaluate(predictor, w):
        loss = -compute_log_probabilities(predictor)[np.arange(len(y)), y].sum()
        return loss + (l1 * np.abs(w[:-1]) + l2 * w[:-1] ** 2 / 2).sum()

    start = value = evaluate(predictor, w)
    for k in 3 * list(range(-coef.shape[1], 0)):
        log_p = compute_log_probabilities(predictor)[:, k]
        p, q = np.exp(log_p), -np.expm1(log_p)
        gradient = A.T @ np.where(y == y.max() + 1 + k, -q, p) + l2 * is_penalized * w[:, k]
        signs = np.where(w[:, k], np.sign(w[:, k]), -np.sign(gradient)) * is_penalized
        is_free = (w[:, k] != 0) | (np.abs(gradient) > l1 * is_penalized)
        root = np.vstack([A * np.sqrt(p * q)[:, None], np.diag(np.sqrt(l2 * is_penalized))])[:, is_free]
        scale = np.linalg.norm(root, axis=0) + 1e-100
        inverse = np.linalg.pinv(np.linalg.qr(root / scale, mode="r"), rtol=1e-11) / scale[:, None]
        step = np.zeros(w.shape)
        step[is_free, k] = -inverse @ (inverse.T @ (gradient + l1 * signs)[is_free])
        trials = [
            (predictor + size * (A @ step), w + size * step) for size in (4096, 64, 1, 1 / 8, 1 / 512, 0)
        ]
        values = [evaluate(*trial) for trial in trials]
        # A long step is taken even if rounding hides its gain, as the next one then sees past that row.
        index = next(i for i, value in enumerate(values) if value <= np.nanmin(values) * (1 + 1e-13))
        (predictor, w), value = trials[index], values[index]
    return (start - value) / evaluate(X @ coef[:-1] + coef[-1], coef)


def check_random_problem(design, defect, seed, many_class_count=None, max_iterations=MAX_ITERATIONS):
    designs = DESIGNS | MANY_CLASS_DESIGNS
    rng = np.random.default_rng([seed, list(designs).index(design), DEFECTS.index(defect)])
    X, class_count = designs[design](rng), rng.choice([2, 2, 3])
    signal, noise = rng.standard_normal((2, X.shape[0]))
    score = X @ rng.standard_normal(X.shape[1])
    score = (score - score.mean()) / score.std() + signal
    y = (score[:, None] * np.arange(class_count) + rng.gumbel(size=(len(score), class_count))).argmax(axis=1)
    if many_class_count:
        class_count, scores = many_class_count, X @ rng.standard_normal((X.shape[1], many_class_count))
        scores = 2 * (scores - scores.mean(axis=0)) / scores.std(axis=0) + np.outer(
            signal, np.linspace(-1, 1, class_count)
        )
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        y[:class_count] = np.arange(class_count)
    defective = np.column_stack(defect(rng, signal, noise, y))
    X = sp.hstack([defective, X], format="csr") if sp.issparse(X) else np.hstack([defective, X])
    penalties = [(0, 1), (0, 1), (1, 0), (0.5, 0.5)] + [(0, 0)] * (X.shape[0] > 50 * X.shape[1])
    l1, l2 = (0, 1) if many_class_count else penalties[rng.integers(len(penalties))]

    fit = solve(Partition(as_design_matrix(X), y, family=get_family(class_count)), Penalty(l1, l2))
    description = f"{class_count} classes, l1={l1}, l2={l2}: {fit.iterations} iterations, {fit.passes} passes"
    assert fit.converged, description
    assert max(fit.iterations, fit.passes) <= max_iterations, description
    assert compute_further_decrease(X, y, fit.coef, l1, l2, np.arange(min(X.shape[1], 20))) < 1e-8, (
        description
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("defect", DEFECTS)
@pytest.mark.parametrize("design", DESIGNS)
def test_default_fit_reaches_optimum_in_bounded_work(design, defect, seed):
    check_random_problem(design, defect, seed)


@pytest.mark.parametrize(
    "design, class_count, defect",
    [("narrow", 12, defect) for defect in DEFECTS]
    + [(*case, defect) for case in [("embeddings", 40), ("short documents", 6)] for defect in DEFECTS[2:]],
)
def test_many_class_fit_reaches_optimum_in_bounded_work(design, class_count, defect):
    """The designs select the sampled joint Hessian, the Kronecker Hessian and dual ascent."""
    check_random_problem(design, defect, 0, class_count)


@pytest.mark.parametrize("design, class_count", [("embeddings", 40), ("short documents", 6)])
def test_sentinel_without_joint_hessian_reaches_optimum(design, class_count):
    """The sentinel acts as a constraint on each class, and a line search finds one at a time."""
    check_random_problem(design, make_sentinel, 2, class_count, max_iterations=4 * MAX_ITERATIONS)

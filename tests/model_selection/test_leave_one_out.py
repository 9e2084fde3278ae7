from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss, roc_auc_score

from ogive import LogisticRegressionCV
from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import get_family
from ogive.model_selection.leave_one_out import compute_leave_one_out_predictor
from ogive.optimize import Penalty, solve

X, y = make_classification(200, 10, n_informative=4, flip_y=0.1, random_state=0)
Cs = [10, 0.01, 0.3]


def refit_without_each_row(data, penalty, intercept):
    predictor = []
    for row in range(len(data.y)):
        training = replace(data, weights=data.weights * (np.arange(len(data.y)) != row))
        predictor.append(
            data.compute_linear_predictor(solve(training, penalty, intercept=intercept).coef)[row]
        )
    return np.array(predictor)


@pytest.mark.parametrize(
    ("shape", "class_count", "penalty", "storage", "intercept"),
    [
        ((90, 6), 2, Penalty.elastic(1), lambda X: X + 1e6, True),
        ((90, 6), 2, Penalty(), sp.csr_array, False),
        ((90, 8), 2, Penalty.elastic(0.3, 0.7), np.array, True),
        ((90, 4), 3, Penalty.elastic(1), np.array, True),
        ((90, 4), 3, Penalty.elastic(0.5, 0.5), sp.csr_array, True),
        ((40, 90), 2, Penalty.elastic(0.01, factors=np.arange(90) > 0), sp.csr_array, True),
        ((40, 60), 3, Penalty.elastic(0.01), np.array, True),
    ],
)
def test_leave_one_out_is_close_to_exact_refits(shape, class_count, penalty, storage, intercept):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape)
    labels = np.argmax(values[:, :class_count] + rng.gumbel(size=(shape[0], class_count)), axis=1)
    offset = rng.standard_normal(shape[0]) / 3 if class_count == 2 else None
    data = Partition(
        as_design_matrix(storage(values)),
        labels,
        rng.uniform(0.5, 1.5, shape[0]),
        offset,
        get_family(class_count),
    )
    coef = solve(data, penalty, intercept=intercept).coef
    fitted, approximate, exact = (
        data.family.compute_loss(predictor, data.y)
        for predictor in (
            data.compute_linear_predictor(coef),
            compute_leave_one_out_predictor(data, penalty, coef, intercept),
            refit_without_each_row(data, penalty, intercept),
        )
    )
    assert (
        np.abs(approximate - exact).sum()
        < (0.2 if np.any(penalty.l1) else 0.1) * np.abs(fitted - exact).sum()
    )


def test_estimator_scores_match_exact_refits():
    data = Partition(as_design_matrix(X), y, np.ones(200))
    exact = [expit(refit_without_each_row(data, Penalty.elastic(C), True)) for C in Cs]
    model = LogisticRegressionCV(Cs=Cs, cv="loo").fit(X, y)
    assert_allclose(-model.scores_[0, 0], [log_loss(y, probability) for probability in exact], rtol=2e-3)
    model.set_params(scoring="roc_auc").fit(X, y)
    assert_allclose(model.scores_[0, 0], [roc_auc_score(y, probability) for probability in exact], rtol=2e-3)

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, log_expit


@pytest.fixture
def gap():
    """Compute the exact Newton decrement of a binary ridge fit, relative to the objective."""

    def compute_relative_decrement(X, y, coef, ridge, weights=1.0, offset=0.0, intercept=True):
        X = X.toarray() if sp.issparse(X) else X.astype(float)
        z, w = X @ coef[:-1, 0] + coef[-1, 0] + offset, coef[:-1, 0]
        A = np.column_stack([X - X.mean(axis=0), np.ones(len(X))]) if intercept else X
        free = [0] * intercept
        gradient = A.T @ (weights * np.where(y, -expit(-z), expit(z))) + np.append(ridge * w, free)
        hessian = (A.T * (weights * expit(z) * expit(-z))) @ A + np.diag(np.append([ridge] * len(w), free))
        scale = np.sqrt(hessian.diagonal())
        decrement = gradient / scale @ np.linalg.solve(hessian / scale / scale[:, None], gradient / scale)
        return decrement / 2 / (ridge * w @ w / 2 - (weights * log_expit(np.where(y, z, -z))).sum())

    return compute_relative_decrement

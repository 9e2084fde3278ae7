"""The scikit-learn interface: estimators for arrays and data frames, and the regularisation path."""

from ogive.estimators.cross_validated import LogisticRegressionCV
from ogive.estimators.exact import SeparationWarning
from ogive.estimators.logistic import LogisticRegression
from ogive.estimators.multilabel import MultiLabelLogisticRegression
from ogive.estimators.ordinal import OrdinalLogisticRegression
from ogive.estimators.path import Path, logistic_path
from ogive.estimators.sgd import LogisticRegressionSGD

__all__ = [
    "LogisticRegression",
    "LogisticRegressionCV",
    "LogisticRegressionSGD",
    "MultiLabelLogisticRegression",
    "OrdinalLogisticRegression",
    "Path",
    "SeparationWarning",
    "logistic_path",
]

"""Logistic regression that is fast, exact and right by default."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ogive.errors import OgiveError as OgiveError
    from ogive.errors import OgiveWarning as OgiveWarning
    from ogive.estimators import LogisticRegression as LogisticRegression
    from ogive.estimators import LogisticRegressionCV as LogisticRegressionCV
    from ogive.estimators import LogisticRegressionSGD as LogisticRegressionSGD
    from ogive.estimators import MultiLabelLogisticRegression as MultiLabelLogisticRegression
    from ogive.estimators import OrdinalLogisticRegression as OrdinalLogisticRegression
    from ogive.estimators import logistic_path as logistic_path
    from ogive.fitting import fit as fit
    from ogive.model import Model as Model
    from ogive.model import load as load
    from ogive.postestimation import column_tests as column_tests
    from ogive.postestimation import compare as compare
    from ogive.postestimation import compute_contrast as compute_contrast
    from ogive.postestimation import compute_joint_test as compute_joint_test
    from ogive.postestimation import compute_margins as compute_margins
    from ogive.postestimation import compute_nonlinearity_tests as compute_nonlinearity_tests
    from ogive.postestimation import compute_proportional_odds_tests as compute_proportional_odds_tests
    from ogive.postestimation import format_odds_ratios as format_odds_ratios
    from ogive.postestimation import influence as influence
    from ogive.postestimation import marginal_effects as marginal_effects
    from ogive.postestimation import pool_models as pool_models
    from ogive.postestimation import tabulate_odds_ratios as tabulate_odds_ratios
    from ogive.postestimation import variance_inflation as variance_inflation
    from ogive.postestimation import write_odds_ratios as write_odds_ratios

# Each name is imported on first use, so that predicting imports neither Numba nor scikit-learn.
_MODULE_NAMES = {
    "fit": "fitting",
    "load": "model",
    "Model": "model",
    "column_tests": "postestimation",
    "compare": "postestimation",
    "influence": "postestimation",
    "compute_proportional_odds_tests": "postestimation",
    "variance_inflation": "postestimation",
    "marginal_effects": "postestimation",
    "compute_contrast": "postestimation",
    "compute_joint_test": "postestimation",
    "compute_margins": "postestimation",
    "compute_nonlinearity_tests": "postestimation",
    "tabulate_odds_ratios": "postestimation",
    "format_odds_ratios": "postestimation",
    "write_odds_ratios": "postestimation",
    "pool_models": "postestimation",
    "LogisticRegression": "estimators",
    "LogisticRegressionCV": "estimators",
    "LogisticRegressionSGD": "estimators",
    "MultiLabelLogisticRegression": "estimators",
    "OrdinalLogisticRegression": "estimators",
    "logistic_path": "estimators",
    "OgiveError": "errors",
    "OgiveWarning": "errors",
}
__all__ = list(_MODULE_NAMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("ogive")
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module 'ogive' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"ogive.{_MODULE_NAMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

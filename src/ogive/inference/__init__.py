"""Standard errors, intervals, tests and diagnostics of an unpenalised fit to a `Dataset`.

`run_inference` gives a coefficient table. `compute_estimate` gives the fit behind it, for tests and influence
measures. Both depend on the model through `Likelihood`.
"""

from ogive.distributions import compute_critical_value, compute_p_values
from ogive.inference.analysis import run_inference
from ogive.inference.basis import MAX_PARAMETERS, find_aliases
from ogive.inference.covariance import compute_inverse_root, compute_sandwich
from ogive.inference.estimation import Estimate, compute_estimate
from ogive.inference.hypotheses import run_nested_model_test
from ogive.inference.influence import compute_influence, compute_variance_inflation
from ogive.inference.likelihood import ClusterScores, Evaluation
from ogive.inference.maximization import maximize_likelihood
from ogive.inference.options import InferenceOptions
from ogive.inference.ordinal import diagnose_ordinal_separation
from ogive.inference.ordinal.proportional_odds import run_slope_equality_tests
from ogive.inference.results import (
    Alias,
    ChiSquared,
    ConvergenceError,
    InferenceResult,
    SeparatedDataError,
    Separation,
    format_columns,
)
from ogive.inference.separation import diagnose_separation
from ogive.inference.survey import SurveyDesign

__all__ = [
    "format_columns",
    "SurveyDesign",
    "diagnose_ordinal_separation",
    "run_slope_equality_tests",
    "ClusterScores",
    "Evaluation",
    "compute_inverse_root",
    "compute_sandwich",
    "maximize_likelihood",
    "MAX_PARAMETERS",
    "Alias",
    "ChiSquared",
    "ConvergenceError",
    "Estimate",
    "InferenceOptions",
    "InferenceResult",
    "SeparatedDataError",
    "Separation",
    "compute_critical_value",
    "compute_estimate",
    "compute_influence",
    "compute_p_values",
    "compute_variance_inflation",
    "diagnose_separation",
    "find_aliases",
    "run_inference",
    "run_nested_model_test",
]

"""Minimises a penalised loss over a `Dataset`, by a Newton loop that also serves other objectives."""

from ogive.optimize.exact_newton import NewtonDirection, SelfConcordanceTest, minimize_exact
from ogive.optimize.initializers.small_newton import fit_small_problem
from ogive.optimize.iterate import Iterate, Step
from ogive.optimize.loss import compute_hessian, compute_loss_gradient, compute_row_curvature
from ogive.optimize.multilabel import solve_labels
from ogive.optimize.newton import Assessment, OptimizeResult, minimize
from ogive.optimize.null_model import compute_null_log_likelihood
from ogive.optimize.path import compute_smallest_C, path
from ogive.optimize.penalty import ElasticNetPenalty, Penalty
from ogive.optimize.solve import Solution, solve
from ogive.optimize.working_set import select_columns

__all__ = [
    "Assessment",
    "ElasticNetPenalty",
    "Iterate",
    "NewtonDirection",
    "OptimizeResult",
    "Penalty",
    "SelfConcordanceTest",
    "Solution",
    "Step",
    "compute_hessian",
    "compute_loss_gradient",
    "compute_null_log_likelihood",
    "compute_row_curvature",
    "compute_smallest_C",
    "fit_small_problem",
    "minimize",
    "minimize_exact",
    "path",
    "select_columns",
    "solve",
    "solve_labels",
]

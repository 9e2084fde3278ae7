"""Logistic regression with fixed effects, and the analytic correction of its incidental-parameter bias."""

from collections.abc import Sequence

import numpy as np

from ogive.data import Partition
from ogive.inference import InferenceOptions
from ogive.mixed.covariance import compute_covariance_root, index_clusters, sum_scores
from ogive.mixed.design import GroupedDesign, build_absorbed_design
from ogive.mixed.joint import JointHessian, JointLikelihood
from ogive.mixed.levels import Levels, NormalEquations, find_informative_rows
from ogive.mixed.newton import SeparatingDirectionError, find_maximum
from ogive.mixed.results import GroupedFit, split_effects

MAX_BIAS_FRACTION = 0.5
"""The fraction of the estimate that is bias with two rows a level, where it is largest. The first-order
correction overshoots in such short panels, and would even reverse the sign, so it removes at most this."""


def fit_fixed_effects(
    data: Partition, codes: Sequence[np.ndarray], options: InferenceOptions, correct_bias: bool
) -> GroupedFit:
    """Fit with an effect for each level of each factor in `codes`.

    Rows that the effects alone fit exactly say nothing about the coefficients, and are dropped.
    """
    is_kept = None
    while True:
        is_kept = find_informative_rows(data.y, codes, is_kept)
        design = build_absorbed_design(data, codes, is_kept, options)
        levels, size, likelihood = design.levels, design.Z.shape[1], JointLikelihood(design)
        try:
            coef, optimum = find_maximum(likelihood, _build_start(design))
            break
        except SeparatingDirectionError as error:
            if error.find_columns(design):
                raise error.diagnose(data, design, options) from None
            is_kept[levels.row_indices[error.is_separated]] = False

    if correct_bias:
        coef = coef + _compute_bias_correction(likelihood, coef, optimum.hessian)
        profile = JointLikelihood(design.fix_parameters(coef[:size]))
        coef[size:] = find_maximum(profile, coef[size:], may_be_separated=False)[0]
        optimum = likelihood.evaluate_at(coef)
    theta, hessian = coef[:size], optimum.hessian

    clusters = index_clusters(data, levels) if options.clustered else None
    parameter_count = counted_parameters = size + _count_free_effects(levels, range(len(codes)))
    if clusters is not None and options.se == "hc1":
        # Effects that are nested in the clusters cost the cluster sums no degrees of freedom.
        crossing = [k for k in range(len(codes)) if not levels.is_nested_in(k, clusters)]
        counted_parameters = size + max(1, _count_free_effects(levels, crossing))
    root, cluster_count = compute_covariance_root(
        hessian.information,
        lambda: _compute_scores(likelihood, coef, hessian, clusters, options.sampling),
        options,
        len(design.y) if options.sampling else design.weights.sum(),
        counted_parameters,
    )
    # Sampling weights have no scale, and the variance of an effect needs one.
    weight_scale = design.weights.mean() if options.sampling else 1
    return GroupedFit(
        design=design,
        theta=theta,
        theta_root=root,
        log_likelihood=-optimum.value,
        null_log_likelihood=design.compute_null_log_likelihood(intercept=True),
        parameter_count=parameter_count,
        cluster_count=cluster_count,
        factors=split_effects(
            design,
            coef[size:] - design.effect_map @ theta,
            weight_scale / hessian.equations.diagonal,
            -(design.effect_map + hessian.projections.T) @ root,
        ),
    )


def _build_start(design: GroupedDesign) -> np.ndarray:
    """Zero coefficients, with effects that fit the first factor's event rates and cancel the offset."""
    levels, effects = design.levels, np.zeros(design.levels.count)
    events, non_events = (
        np.add.reduceat(design.weights * y, levels.starts[:-1]) for y in (design.y, 1 - design.y)
    )
    effects[levels.spans[0]] = np.log(events / non_events)
    if design.offset is not None:
        effects -= NormalEquations(levels, design.weights).solve(
            levels.sum_rows(design.offset, design.weights)
        )
    return np.concatenate([np.zeros(design.Z.shape[1]), effects])


def _count_free_effects(levels: Levels, factors: Sequence[int]) -> int:
    """The rank of the indicators. It is exact for two factors, and otherwise an upper bound."""
    rank = 0
    for position, factor in enumerate(factors):
        span = levels.spans[factor]
        redundant = [
            len(np.unique(levels.label_components(other, [factor])[span])) for other in factors[:position]
        ]
        rank += span.stop - span.start - max(redundant, default=0)
    return rank


def _compute_residual_column(design: GroupedDesign, hessian: JointHessian, column: int) -> np.ndarray:
    """A column of Z without its projection on the levels, weighted by the curvature."""
    return design.levels.add_effects(-hessian.projections[column], design.Z[:, column].copy())


def _compute_bias_correction(
    likelihood: JointLikelihood, coef: np.ndarray, hessian: JointHessian
) -> np.ndarray:
    """The change in theta that removes the bias of order 1 / (rows per level) of each factor.

    This is the correction of Fernandez-Val and Weidner (2016) for strictly exogenous columns. The effects
    change with theta, to first order.
    """
    design, levels = likelihood.design, likelihood.design.levels
    *_, residuals, curvature = likelihood.evaluate_rows(coef)
    inverse_information = 1 / hessian.equations.diagonal
    for k, span in enumerate(levels.spans):
        if any(levels.is_nested_in(finer, levels.codes[k]) for finer in range(k)):
            inverse_information[span] = 0  # A factor that contains a finer one adds no parameters.
    row_terms = levels.add_effects(inverse_information, np.zeros(len(curvature)))
    row_terms *= curvature * (0.5 - residuals - design.y)
    bias = [row_terms @ _compute_residual_column(design, hessian, j) for j in range(design.Z.shape[1])]
    correction = hessian.solve_theta(np.array(bias))
    theta = coef[: len(bias)]
    removed, limit = -theta @ bias, MAX_BIAS_FRACTION * theta @ hessian.information @ theta
    return correction * (limit / removed if removed > limit else 1)


def _compute_scores(
    likelihood: JointLikelihood,
    coef: np.ndarray,
    hessian: JointHessian,
    clusters: np.ndarray | None,
    sampling: bool,
) -> np.ndarray:
    """The scores of theta with the effects profiled out, for each cluster or each row."""
    design, residuals = likelihood.design, likelihood.evaluate_rows(coef).residuals
    Z = np.array([_compute_residual_column(design, hessian, j) for j in range(design.Z.shape[1])]).T
    if clusters is not None:
        return sum_scores(Z, design.weights * residuals, clusters)
    if sampling:
        return Z * (design.weights * residuals)[:, None]
    # A row stands for its weight in single trials, of which the proportion y are events.
    return Z * np.sqrt(design.weights * (residuals**2 + design.y * (1 - design.y)))[:, None]

"""Logistic regression with normal random intercepts, by maximum marginal likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.linalg import block_diag

from ogive.data import Partition
from ogive.errors import InputError, SeparationError
from ogive.inference import ConvergenceError, InferenceOptions, SeparatedDataError, compute_estimate
from ogive.linalg import Cholesky
from ogive.mixed.covariance import compute_covariance_root, index_independent_units, sum_scores
from ogive.mixed.design import GroupedDesign, build_design
from ogive.mixed.joint import JointHessian
from ogive.mixed.levels import Levels
from ogive.mixed.marginal import (
    MAX_SD,
    LaplaceLikelihood,
    MarginalIterate,
    MarginalLikelihood,
    QuadratureLikelihood,
)
from ogive.mixed.results import GroupedFit, split_effects
from ogive.optimize import minimize_exact
from ogive.progress import report_progress

QUADRATURE_POINT_COUNTS = (7, 15, 31, 63, 127)
"""The default takes each in turn until the next would move the estimate by less than `SETTLED_SHIFT`."""
SETTLED_SHIFT, NOTED_SHIFT = 1e-4, 0.02
"""In standard errors."""
ATOL = 1e-9
"""On the log-likelihood. One step with the exact Hessian follows."""
HISTORY_SIZE = 20
DIFFERENCE_STEP = 1e-6
BOUNDARY_SD = 1e-4
"""An estimate below this is 0."""


@dataclass(frozen=True)
class _PreconditionedLikelihood:
    """A marginal likelihood with a fixed approximate Hessian, which L-BFGS corrects."""

    evaluate_at: Callable[[np.ndarray], MarginalIterate]
    factor: Cholesky

    def factorize_hessian(self, iterate: MarginalIterate) -> Callable[[np.ndarray], np.ndarray]:
        return self.factor.solve

    def compute_max_predictor_change(self, iterate: MarginalIterate, displacement: np.ndarray) -> float:
        return float(np.abs(displacement).max())  # The columns and the standardised effects have unit scale.


def fit_random_intercepts(
    data: Partition, codes: Sequence[np.ndarray], options: InferenceOptions, point_count: int | None = None
) -> GroupedFit:
    """Fit a random intercept for each factor in `codes`. A `point_count` above 1 needs a single factor."""
    levels = Levels(codes)
    for finer, coarser in combinations(range(len(codes)), 2):
        sizes = {len(levels.source_levels[k]) for k in (finer, coarser)}
        if len(sizes) == 1 and levels.is_nested_in(finer, levels.codes[coarser]):
            raise InputError("Two of the random_intercepts define the same groups: name only one.")
    units = index_independent_units(data, levels, options) if options.robust else np.zeros(0, np.intp)
    pooled_coef = _fit_pooled(data, options)
    design = build_design(data, levels, options, absorb=False)
    size, notes = design.Z.shape[1], list[str]()
    theta = data.X.matvec(pooled_coef)[levels.row_indices, 0] @ design.Z / len(design.y)
    coef = np.r_[theta, np.ones(len(codes))]

    likelihood: MarginalLikelihood
    if len(codes) > 1 or point_count:
        point_count = point_count or 1
        likelihood = (
            LaplaceLikelihood(design) if len(codes) > 1 else QuadratureLikelihood(design, point_count)
        )
        optimum = _maximize(likelihood, likelihood.evaluate_at(coef))
    else:
        likelihood, optimum, shift = _maximize_until_settled(design, coef)
        point_count = len(likelihood.nodes)
        if shift > NOTED_SHIFT:
            notes.append(
                f"The quadrature has not settled: its last refinement moved the estimate by {shift:.2g} "
                "standard errors, as the groups differ very widely. The option strata needs no quadrature."
            )

    report_progress("Computing standard errors")
    information = _differentiate_gradient(likelihood, optimum)
    coef = optimum.coef - Cholesky(information).solve(optimum.gradient)
    # At the boundary the likelihood is even in the deviation, which is then independent of the rest.
    is_free = np.r_[np.ones(size, bool), np.abs(coef[size:]) >= BOUNDARY_SD]
    optimum = likelihood.evaluate_at(coef * is_free)

    def compute_scores() -> np.ndarray:
        level_units = np.empty(levels.count, np.intp)
        level_units[levels.codes] = units
        sd_scores = [np.bincount(level_units[span], optimum.level_gradient[span]) for span in levels.spans]
        return np.column_stack([sum_scores(design.Z, optimum.row_gradient, units), *sd_scores])[:, is_free]

    root, cluster_count = compute_covariance_root(
        information[np.ix_(is_free, is_free)], compute_scores, options, design.weights.sum(), len(coef)
    )
    sds, hessian = np.abs(optimum.coef[size:]), _build_joint_hessian(design, optimum)
    is_varying = levels.repeat_by_factor(sds > 0)
    loadings, sd_root = -hessian.projections.T @ root[:size], np.zeros((len(sds), root.shape[1]))
    sd_root[sds > 0] = root[size:] * np.sign(optimum.coef[size:])[sds > 0, None]
    for k in np.flatnonzero(sds):  # A larger deviation shrinks the modes less.
        prior_change = 2 * optimum.effects * levels.repeat_by_factor(np.arange(len(sds)) == k) / sds[k] ** 3
        loadings += np.outer(hessian.equations.solve(prior_change), sd_root[k])
    return GroupedFit(
        design=design,
        theta=optimum.coef[:size],
        theta_root=root[:size],
        log_likelihood=-optimum.value,
        null_log_likelihood=design.compute_null_log_likelihood(options.intercept),
        parameter_count=len(coef),
        cluster_count=cluster_count,
        factors=split_effects(
            design,
            optimum.effects * is_varying,
            is_varying / hessian.equations.diagonal,
            loadings * is_varying[:, None],
            list(zip(sds.tolist(), sd_root)),
        ),
        quadrature_points=point_count,
        notes=notes,
    )


def _fit_pooled(data: Partition, options: InferenceOptions) -> np.ndarray:
    """The coefficients without groups. Columns that separate the classes there do so with groups too."""
    try:
        estimate = compute_estimate(data, replace(options, method="ml"))
    except SeparatedDataError as error:
        raise SeparationError(
            f"No maximum-likelihood estimate exists, as {error.separation.describe(options.names)}; "
            "exclude a separating column, or merge its levels."
        ) from None
    return estimate.basis.coefficient_map @ estimate.optimum.coef[:, None]


def _build_joint_hessian(design: GroupedDesign, iterate: MarginalIterate) -> JointHessian:
    sds = np.abs(iterate.coef[design.Z.shape[1] :]).clip(BOUNDARY_SD)
    return JointHessian(design, iterate.curvature, design.levels.repeat_by_factor(sds**-2))


def _approximate_hessian(design: GroupedDesign, iterate: MarginalIterate) -> Cholesky:
    """The Fisher information of the normal model that matches the likelihood at the modes."""
    hessian, levels = _build_joint_hessian(design, iterate), design.levels
    precision = hessian.equations.precision
    sd_information = 2 * precision * (1 - precision / hessian.equations.diagonal) ** 2
    return Cholesky(
        block_diag(hessian.information, *(1 + sd_information[span].sum() for span in levels.spans))
    )


def _maximize(likelihood: MarginalLikelihood, start: MarginalIterate) -> MarginalIterate:
    report_progress("Maximising the marginal likelihood")
    objective = _PreconditionedLikelihood(
        likelihood.evaluate_at, _approximate_hessian(likelihood.design, start)
    )
    result = minimize_exact(objective, start, ATOL, history_size=HISTORY_SIZE)
    if np.abs(result.iterate.coef[likelihood.design.Z.shape[1] :]).max() > MAX_SD / 2:
        raise SeparationError(
            "No maximum-likelihood estimate exists, as the classes are separated within groups, so that the "
            "standard deviation of the random intercepts grows without limit."
        )
    if not result.converged:
        raise ConvergenceError(
            f"The marginal likelihood did not converge in {result.iteration_count:,} iterations."
        )
    return result.iterate


def _maximize_until_settled(
    design: GroupedDesign, coef: np.ndarray
) -> tuple[QuadratureLikelihood, MarginalIterate, float]:
    """Refine the quadrature. Also return the shift that the last refinement caused, in standard errors."""
    for point_count in QUADRATURE_POINT_COUNTS:
        likelihood = QuadratureLikelihood(design, point_count)
        start = likelihood.evaluate_at(coef)
        optimum = _maximize(likelihood, start)
        coef, shift = optimum.coef, np.sqrt(abs(start.gradient @ (start.coef - optimum.coef)))
        if shift < SETTLED_SHIFT and point_count > QUADRATURE_POINT_COUNTS[0]:
            break
    return likelihood, optimum, float(shift)


def _differentiate_gradient(likelihood: MarginalLikelihood, iterate: MarginalIterate) -> np.ndarray:
    """The observed information, by forward differences of the exact gradient."""
    steps = DIFFERENCE_STEP * np.eye(len(iterate.coef))
    changes = np.array(
        [likelihood.evaluate_at(iterate.coef + step).gradient - iterate.gradient for step in steps]
    )
    return (changes + changes.T) / (2 * DIFFERENCE_STEP)

"""The maximum-likelihood or Firth estimate, in the parameters of a `ModelBasis`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.data import Dataset, Partition, compute_statistics, count_weighted_rows, get_weights
from ogive.errors import InputError
from ogive.families import Binomial, Ordinal
from ogive.inference.basis import ModelBasis, build_basis, drop_zero_weight_rows
from ogive.inference.covariance import Covariance, compute_inverse_root, compute_sandwich
from ogive.inference.firth import FirthLikelihood
from ogive.inference.likelihood import Evaluation, RowLikelihood
from ogive.inference.maximization import maximize_likelihood
from ogive.inference.options import InferenceOptions
from ogive.inference.ordinal import (
    OrdinalCovariance,
    ProfiledLikelihood,
    compute_ordinal_covariance,
    fit_ordinal_mle,
)
from ogive.inference.results import ConvergenceError, SeparatedDataError, Separation
from ogive.inference.separation import (
    MLE_EXISTENCE_BOUND,
    classify_separation,
    find_separating_columns,
    fit_trial_mle,
)
from ogive.optimize import Penalty, solve
from ogive.progress import report_progress

RTOL = 1e-19
"""Relative tolerance on the log-likelihood, which gives coefficients to about 1e-9."""
NEGLIGIBLE_PREDICTOR_CHANGE = 3e-8
"""If a Newton step changes no linear predictor by more, the information need not be evaluated again."""
START_RIDGE = 0.1
"""The ridge penalty, on robustly scaled columns, of the fit that starts Firth's."""
MODE_ATOL = 1e-4
"""Tolerance on the penalised log-likelihood that suffices to compare two of its modes."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A fit with its data, from which covariances, tests and influence measures are computed."""

    options: InferenceOptions
    data: Dataset
    """The caller's columns, with the weights of the fit."""
    basis: ModelBasis
    likelihood: RowLikelihood
    optimum: Evaluation
    separation: Separation | None
    observation_count: float
    weight_scale: float
    """The caller's weights were divided by this."""

    @property
    def is_firth(self) -> bool:
        """Whether the likelihood has Firth's penalty."""
        return isinstance(self.likelihood, FirthLikelihood)

    @cached_property
    def bread_root(self) -> np.ndarray:
        """The root of the inverse information."""
        return compute_inverse_root(self.optimum.information)

    @cached_property
    def covariance(self) -> Covariance:
        """The covariance of theta, of the kind that the options ask for."""
        if self.ordinal_covariance is not None:
            return self.ordinal_covariance.slopes
        if not self.options.robust:
            return Covariance(self.bread_root)
        sums, theta = self.basis.statistics.class_weight_sums, self.optimum.coef
        return compute_sandwich(
            self.likelihood, theta, self.bread_root, self.options, sums, self.observation_count
        )

    @cached_property
    def ordinal_covariance(self) -> OrdinalCovariance | None:
        """For the ordinal family, `covariance` together with that of the thresholds."""
        if not isinstance(self.likelihood, ProfiledLikelihood):
            return None
        return compute_ordinal_covariance(self.likelihood, self.basis, self.options, self.observation_count)

    @property
    def residual_df(self) -> int | None:
        """A survey's degrees of freedom less those of the slopes, as in R's svyglm, if any then remain."""
        if (design_df := self.covariance.design_df) is None:
            return None
        slope_count = self.optimum.coef.size - 1
        return design_df - slope_count if design_df > slope_count else design_df

    def restart_from(self, theta: np.ndarray) -> Estimate:
        """Return the estimate at the mode that is reached from `theta`."""
        return replace(self, optimum=_refine(self.likelihood, self.likelihood.evaluate_at(theta)))


def compute_estimate(data: Dataset, options: InferenceOptions, start: np.ndarray | None = None) -> Estimate:
    """Fit as `options` ask. `start` holds coefficients near the estimate, as `solve` returns them."""
    statistics = compute_statistics(data)
    family, weight_sums = statistics.family, statistics.class_weight_sums
    if not weight_sums.all():
        raise InputError("Every class needs at least one row with a positive weight.")
    if options.method == "firth" and family != Binomial():
        raise InputError("Firth's estimate is for two classes and the logit link; use a ridge penalty.")
    observation_count = float(
        data.map_reduce(count_weighted_rows)
        if options.sampling
        else (weight_sums / options.class_factors).sum()
    )
    weight_scale = float(weight_sums.sum() / observation_count)
    if options.reweighted:
        # Firth's penalty is worth a fixed number of observations, so their weights must average 1.
        data = data.map_partitions(_divide_weights, weight_scale)
    data = data.map_partitions(drop_zero_weight_rows)
    basis = build_basis(data, options.order, options.intercept)
    if not basis.shape[0]:
        raise InputError("The model has no intercept, and all its columns are zero.")

    likelihood = RowLikelihood(basis.data, basis.standardization, family)
    theta = None if start is None else basis.to_theta(family.to_contrasts(start)).ravel()
    outcome: Evaluation | Separation | None = None
    if isinstance(family, Ordinal):
        if isinstance(joint := fit_ordinal_mle(data, basis), Separation):
            outcome = joint
        else:
            likelihood = ProfiledLikelihood(basis.data, basis.standardization, family, joint)
            outcome = likelihood.eliminate_thresholds(joint)
    elif options.method != "firth":
        outcome = _fit_mle(data, basis, likelihood, theta)
    if isinstance(outcome, Evaluation):
        return Estimate(options, data, basis, likelihood, outcome, None, observation_count, weight_scale)
    if outcome and (options.method == "ml" or family != Binomial()):
        remedy = "Firth's estimate or a penalty" if family == Binomial() else "a penalty"
        message = (
            f"No maximum-likelihood estimate exists, as {outcome.describe(options.names)}; use {remedy}."
        )
        raise SeparatedDataError(message, outcome)
    likelihood = FirthLikelihood(basis.data, basis.standardization, family)
    report_progress("Fitting Firth's estimate")
    first = (
        _find_highest_mode(basis, likelihood) if outcome or theta is None else likelihood.evaluate_at(theta)
    )
    optimum = _refine(likelihood, first)
    return Estimate(options, data, basis, likelihood, optimum, outcome, observation_count, weight_scale)


def _divide_weights(partition: Partition, divisor: float) -> Partition:
    return replace(partition, weights=get_weights(partition) / divisor)


def _refine(likelihood: RowLikelihood, start: Evaluation) -> Evaluation:
    magnitude = abs(start.log_likelihood) + isinstance(likelihood, FirthLikelihood)
    return _take_last_step(maximize_likelihood(likelihood, start, RTOL * magnitude))


def _take_last_step(iterate: Evaluation) -> Evaluation:
    """Apply a Newton step that is too short to change the value or the information."""
    return replace(iterate, coef=iterate.coef - iterate.hessian_factor.solve(iterate.gradient))


def _fit_mle(
    data: Dataset, basis: ModelBasis, likelihood: RowLikelihood, start: np.ndarray | None
) -> Evaluation | Separation:
    """Return the maximum of the likelihood, or the reason why it has none."""
    single_columns = find_separating_columns(data, basis)
    trial = None
    if not single_columns:
        trial, predictor_change = fit_trial_mle(basis, start, precise=True)
        # The change was scaled by the link's decay rate, which is largest in rows without information.
        decay_rate = likelihood.family.link.bound_curvature_decay(np.array(NEGLIGIBLE_PREDICTOR_CHANGE))
        if predictor_change < NEGLIGIBLE_PREDICTOR_CHANGE * decay_rate:
            return _take_last_step(trial)
        if predictor_change < MLE_EXISTENCE_BOUND:
            return _refine(likelihood, trial)
    separation = classify_separation(data, basis, single_columns, None if trial is None else trial.coef)
    return separation or _refine(likelihood, trial or fit_trial_mle(basis, start, precise=True)[0])


def _find_highest_mode(basis: ModelBasis, likelihood: FirthLikelihood) -> Evaluation:
    """Locate the higher of the modes that are reached from a weak ridge fit and from the null model.

    An outlying row supplies much information while its coefficient is near zero and none elsewhere, so the
    penalty has a mode at zero that competes with the one near the maximum of the likelihood.
    """
    ridge = Penalty(l2=START_RIDGE * basis.standardization.scale[: len(basis.columns)] ** 2)
    weight_sums = basis.statistics.class_weight_sums + 0.5
    starts = [
        solve(likelihood.batched.data, ridge, intercept=basis.intercept).coef,
        likelihood.family.build_null_coefficients(len(basis.columns), weight_sums, basis.intercept),
    ]
    modes = []
    for coef in starts:
        with suppress(ConvergenceError):
            modes.append(
                maximize_likelihood(likelihood, likelihood.evaluate_at(likelihood.to_theta(coef)), MODE_ATOL)
            )
    if not modes:
        raise ConvergenceError("Firth's estimate did not converge; a ridge penalty gives a stable fit.")
    return min(modes, key=lambda mode: mode.value)

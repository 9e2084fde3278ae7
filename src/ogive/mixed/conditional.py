"""Conditional logistic regression, by the exact likelihood of each stratum given its number of events."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from ogive.backends import map_parallel
from ogive.data import Partition, combine_results
from ogive.families import StratumBatch, build_stratum_batches
from ogive.inference import Evaluation, InferenceOptions
from ogive.mixed.covariance import compute_covariance_root, index_independent_units, sum_scores
from ogive.mixed.design import GroupedDesign, build_absorbed_design
from ogive.mixed.levels import find_informative_rows
from ogive.mixed.newton import SeparatingDirectionError, compute_stratified_margins, find_maximum
from ogive.mixed.results import GroupedFit


class ConditionalLikelihood:
    """The negative conditional log-likelihood in theta."""

    def __init__(self, design: GroupedDesign) -> None:
        self.design = design
        self.batches = build_stratum_batches(design.levels.codes[0], design.levels.sum_rows(design.y))

    def compute_derivatives(self, theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the value, its derivative by each row's predictor, and the information."""
        design, Z, predictor = self.design, self.design.Z, self.design.compute_predictor(theta)
        # The padding of a batch goes to the last entry of each.
        residuals, softmax = np.zeros((2, len(predictor) + 1))

        def evaluate_batch(batch: StratumBatch) -> tuple[float, np.ndarray | float]:
            moments = batch.compute_moments(predictor, None if batch.is_softmax else Z)
            event, non_event = moments.event_probability, moments.non_event_probability
            residuals[batch.rows] = np.where(design.y[batch.rows] > 0, -non_event, event)
            if not batch.is_softmax:
                return moments.log_normalizer, moments.covariance
            softmax[batch.rows] = np.where(batch.signs > 0, event, non_event)
            return moments.log_normalizer, 0.0

        log_normalizer, information = reduce(
            combine_results, map_parallel(evaluate_batch, self.batches, 10 * Z.size)
        )
        # The covariance under a softmax needs no recursion, and is summed over all such strata at once.
        means = design.levels.sum_columns(Z, softmax[:-1])
        information += design.compute_gram(softmax[:-1]) - means @ means.T
        return float(log_normalizer - predictor @ design.y), residuals[:-1], information

    def evaluate_at(self, coef: np.ndarray) -> Evaluation:
        """See `GroupedLikelihood`."""
        value, residuals, information = self.compute_derivatives(coef)
        return Evaluation(coef, value, residuals @ self.design.Z, information, information, -value)

    def factorize_hessian(self, iterate: Evaluation) -> Callable[[np.ndarray], np.ndarray]:
        """See `GroupedLikelihood`."""
        return iterate.hessian_factor.solve

    def compute_max_predictor_change(self, iterate: Evaluation, displacement: np.ndarray) -> float:
        """See `GroupedLikelihood`. Only differences within a stratum matter, and the range bounds them."""
        return float(np.ptp(self.design.Z @ displacement))

    def compute_margins(self, displacement: np.ndarray) -> np.ndarray:
        """See `GroupedLikelihood`."""
        return compute_stratified_margins(self.design, self.design.Z @ displacement)


def fit_conditional(data: Partition, codes: np.ndarray, options: InferenceOptions) -> GroupedFit:
    """Fit unweighted 0/1 outcomes in the strata `codes`. Strata with one outcome are dropped."""
    design = build_absorbed_design(data, [codes], find_informative_rows(data.y, [codes]), options)
    design = replace(design, effect_map=np.zeros((0, 0)))  # No effects are estimated, and there are many.
    likelihood = ConditionalLikelihood(design)
    null = likelihood.evaluate_at(np.zeros(design.Z.shape[1]))
    try:
        theta, optimum = find_maximum(likelihood, null)
    except SeparatingDirectionError as error:
        raise error.diagnose(data, design, options) from None

    def compute_scores() -> np.ndarray:
        units = index_independent_units(data, design.levels, options)
        return sum_scores(design.Z, likelihood.compute_derivatives(theta)[1], units)

    root, cluster_count = compute_covariance_root(
        optimum.information, compute_scores, options, len(design.y), len(theta)
    )
    return GroupedFit(
        design=design,
        theta=theta,
        theta_root=root,
        log_likelihood=optimum.log_likelihood,
        null_log_likelihood=null.log_likelihood,
        parameter_count=len(theta),
        cluster_count=cluster_count,
    )

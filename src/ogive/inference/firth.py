"""Firth's penalised likelihood for the logit.

The penalty is half the log-determinant of the information. Its gradient is that of adding to each row half
an event and half a non-event, weighted by the row's leverage (Heinze and Schemper, 2002).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from ogive.data import Partition, get_weights
from ogive.inference.basis import Standardization
from ogive.inference.likelihood import Evaluation, RowLikelihood
from ogive.inference.logit_batch import MIN_HESSIAN_LEVERAGE, BatchedLogit


@dataclass(frozen=True, eq=False)
class FirthLikelihood(RowLikelihood):
    """The binomial likelihood times Jeffreys' prior. Its Hessian holds the leverages fixed."""

    @cached_property
    def batched(self) -> BatchedLogit:
        """The same objective, for many parameter vectors at once."""
        return BatchedLogit(self, is_firth=True)

    def evaluate_at(self, coef: np.ndarray) -> Evaluation:
        """See `Likelihood`."""
        if self.batched.is_cost_effective(1):
            return self.batched.evaluate_at(coef)
        unpenalized = RowLikelihood(self.batched.data, self.standardization, self.family).evaluate_at(coef)
        factor, failed = dpotrf(unpenalized.information)
        if failed:
            return replace(unpenalized, value=np.inf)
        inverse = dpotri(factor)[0]
        gradient, hessian = self.batched.data.map_reduce(
            _sum_penalty_terms,
            self.standardization,
            self.to_coefficients(coef),
            inverse + np.triu(inverse, 1).T,
        )
        return replace(
            unpenalized,
            value=unpenalized.value - np.log(factor.diagonal()).sum(),
            gradient=unpenalized.gradient + gradient,
            hessian=unpenalized.information + hessian,
        )

    def sum_pseudo_score_products(self, theta: np.ndarray, inverse_information: np.ndarray) -> np.ndarray:
        """Return `sum_score_products` for the pseudo-observations that the penalty adds.

        A separated level has almost no residuals, so without these its sandwich error would be near zero.
        """
        coef = self.to_coefficients(theta)
        return self.data.map_reduce(_sum_pseudo_scores, self.standardization, coef, inverse_information)


def _compute_leverages(
    partition: Partition, standardization: Standardization, coef: np.ndarray, inverse_information: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class probabilities, and the leverage of one observation in it."""
    probabilities = partition.compute_probabilities(coef)
    forms = standardization.compute_quadratic_forms(partition.X, inverse_information)
    return probabilities, probabilities[:, 0] * probabilities[:, 1] * forms


def _sum_penalty_terms(
    partition: Partition, standardization: Standardization, coef: np.ndarray, inverse_information: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient of the negative penalty, and its Hessian at fixed leverages."""
    probabilities, leverages = _compute_leverages(partition, standardization, coef, inverse_information)
    weights = get_weights(partition) * leverages
    gradient = standardization.transform_sums(
        partition.X.rmatvec(weights[:, None] * (probabilities[:, 1:] - 0.5))
    )
    weights *= (leverages > MIN_HESSIAN_LEVERAGE) * probabilities[:, 0] * probabilities[:, 1]
    return gradient.ravel(), standardization.compute_gram(partition.X, weights)


def _sum_pseudo_scores(
    partition: Partition, standardization: Standardization, coef: np.ndarray, inverse_information: np.ndarray
) -> np.ndarray:
    probabilities, leverages = _compute_leverages(partition, standardization, coef, inverse_information)
    weights = get_weights(partition) * leverages * np.square(probabilities).mean(axis=1)
    return standardization.compute_gram(partition.X, weights)

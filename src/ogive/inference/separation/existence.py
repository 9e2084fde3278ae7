"""Proof that the maximum-likelihood estimate exists, from the length of a Newton step.

If the step changes no log-probability by as much as 1, it leaves every probability positive in the linearised
model, where the score equations hold exactly. Such probabilities rule out a separating direction.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf

from ogive.data import Dataset, DatasetStatistics, Partition, compute_statistics, get_weights
from ogive.inference.basis import ModelBasis, Standardization, subsample_rows
from ogive.inference.likelihood import Evaluation, Likelihood, RowLikelihood
from ogive.optimize import solve

MLE_EXISTENCE_BOUND = 0.5
"""A predictor change that proves existence, with a margin for rounding."""
TRIAL_MAX_ITER = 200
SAMPLE_MAX_ITER = 12
INFORMATION_RTOL = 1e-12


def measure_newton_step(
    likelihood: Likelihood, iterate: Evaluation, square_sums: np.ndarray | float
) -> float:
    """Return the largest predictor change in a Newton step from `iterate`.

    It is infinite if the information in some direction is within the rounding error of `square_sums`, the
    weighted sum of squares of each parameter's column.
    """
    information = iterate.information
    if dpotrf(information - np.diag(INFORMATION_RTOL * (square_sums + information.diagonal())))[1]:
        return np.inf
    return likelihood.compute_max_predictor_change(iterate, np.linalg.solve(information, iterate.gradient))


def evaluate_trial(basis: ModelBasis, coef: np.ndarray) -> tuple[Evaluation, float]:
    """Return the likelihood at coefficients of the basis's data, and `measure_newton_step` there."""
    likelihood = RowLikelihood(basis.data, basis.standardization, basis.statistics.family)
    trial = likelihood.evaluate_at(likelihood.to_theta(coef))
    # The basis is scaled to entries of about 1.
    return trial, measure_newton_step(likelihood, trial, basis.statistics.class_weight_sums.sum())


def fit_trial_mle(
    basis: ModelBasis, start: np.ndarray | None = None, precise: bool = False
) -> tuple[Evaluation, float]:
    """Maximise the likelihood from the parameters `start` as if it had a maximum; see `evaluate_trial`."""
    if start is not None:
        start = basis.statistics.family.from_contrasts(
            basis.standardization.to_coefficients(start.reshape(basis.shape))
        )
    solution = solve(
        basis.data, intercept=basis.intercept, start=start, precise=precise, max_iter=TRIAL_MAX_ITER
    )
    return evaluate_trial(basis, solution.coef)


def is_existence_proven(
    data: Dataset, statistics: DatasetStatistics, coef: np.ndarray, intercept: bool
) -> bool:
    """Attempt the proof in the caller's columns, which saves building a basis for ordinary data.

    A sample of the rows is tried first, since adding rows cannot create separation.
    """
    row_count = statistics.row_count
    sample_size = max(16 * statistics.family.to_contrasts(coef).size, 4096, row_count // 64)
    sample = subsample_rows(data, row_count, sample_size)
    if sample is not data and compute_statistics(sample).class_weight_sums.all():
        # A rare level is likely to separate a sample by chance, so all its rows are added.
        if (is_rare := ~sample.map_reduce(_sum_squares_by_class).all(axis=1)).any():
            sample = data.map_partitions(_select_sample_and_rare_rows, row_count // sample_size, is_rare)
        if not is_rare.any() or compute_statistics(sample).row_count <= row_count / 3:
            sample_coef = solve(sample, intercept=intercept, start=coef, max_iter=SAMPLE_MAX_ITER).coef
            if _is_newton_step_short(sample, statistics, sample_coef, intercept):
                return True
    return _is_newton_step_short(data, statistics, coef, intercept)


def _is_newton_step_short(
    data: Dataset, statistics: DatasetStatistics, coef: np.ndarray, intercept: bool
) -> bool:
    sums, square_sums = data.map_reduce(_compute_moments)
    size = len(coef) - (not intercept)
    standardization = Standardization(sums[:-1] / (sums[-1] or 1) * intercept, np.ones(size))
    likelihood = RowLikelihood(data, standardization, statistics.family)
    iterate = likelihood.evaluate_at(likelihood.to_theta(coef))
    square_sums = square_sums[:size].repeat(len(iterate.coef) // size)
    return measure_newton_step(likelihood, iterate, square_sums) < MLE_EXISTENCE_BOUND


def _compute_moments(partition: Partition) -> np.ndarray:
    weights = get_weights(partition)
    return np.column_stack([np.array(partition.X.compute_moments(weights)), np.full(2, weights.sum())])


def _sum_squares_by_class(partition: Partition) -> np.ndarray:
    class_weights = partition.family.expand_targets(partition.y) * get_weights(partition)[:, None]
    return partition.X.compute_moments(class_weights)[1]


def _select_sample_and_rare_rows(partition: Partition, stride: int, is_rare: np.ndarray) -> Partition:
    is_selected = partition.X.matvec(np.append(is_rare, 0)[:, None])[:, 0] != 0
    is_selected[-partition.row_offset % stride :: stride] = True
    return partition.select_rows(np.flatnonzero(is_selected))

"""Classification of separation, and the columns that cause it."""

from dataclasses import replace

import numpy as np

from ogive.data import Dataset, Partition, compute_statistics
from ogive.inference.basis import (
    MAX_PARAMETERS,
    ModelBasis,
    build_basis,
    drop_zero_weight_rows,
    limit_blas_threads,
    merge_duplicate_rows,
    subsample_rows,
)
from ogive.inference.results import Separation
from ogive.inference.separation.existence import (
    MLE_EXISTENCE_BOUND,
    TRIAL_MAX_ITER,
    evaluate_trial,
    fit_trial_mle,
    is_existence_proven,
)
from ogive.inference.separation.linear_programs import (
    MAX_CANDIDATE_PARAMETERS,
    compute_margins,
    find_separating_direction,
)
from ogive.optimize import solve

SAMPLE_ROWS_PER_PARAMETER = 8


def diagnose_separation(data: Dataset, coef: np.ndarray, intercept: bool = True) -> Separation | None:
    """Return the reason why the unpenalised `coef` is not a maximum of the likelihood, or None if one exists.

    With more coefficients than rows, or than `MAX_PARAMETERS`, only complete separation and single
    separating columns are found.
    """
    statistics = compute_statistics(data)
    contrasts = statistics.family.to_contrasts(coef)
    if contrasts.size > min(MAX_PARAMETERS, max(statistics.row_count, 50)):
        return _find_evident_separation(data.map_partitions(drop_zero_weight_rows), contrasts)
    with limit_blas_threads(data):
        if is_existence_proven(data, statistics, coef, intercept):
            return None
        data = data.map_partitions(drop_zero_weight_rows)
        basis = build_basis(data, None, intercept)
        if not basis.shape[0]:
            return None
        trial, predictor_change = evaluate_trial(
            basis, basis.standardization.to_coefficients(basis.to_theta(coef))
        )
        if predictor_change < MLE_EXISTENCE_BOUND:
            return None
        return classify_separation(data, basis, find_separating_columns(data, basis), trial.coef)


def find_separating_columns(data: Dataset, basis: ModelBasis) -> list[int]:
    """Return the caller's columns that have one sign and are zero throughout some class."""
    sample = basis.sample
    occurs = (sample.X.to_dense() != 0).T @ (sample.family.expand_targets(sample.y) > 0)
    separating = _filter_separating_columns(data, np.sort(basis.columns[~occurs.all(axis=1)[basis.columns]]))
    return [column for column in basis.order if column in separating]


def classify_separation(
    data: Dataset, basis: ModelBasis, single_columns: list[int], theta: np.ndarray | None
) -> Separation | None:
    """Decide a case that the proof of existence left open. `theta` is a trial fit, if one was made."""
    separation = None
    if single_columns and basis.shape[1] == 1:
        separation = _classify_remaining_rows(data, basis, single_columns)
        if not separation.is_complete or len(separation.columns) == 1:
            return separation
    elif single_columns and _is_large_and_overlapping(basis):
        row_count = data.map_reduce(_count_nonzero_rows, single_columns)
        return Separation(False, tuple(single_columns), (), row_count)
    # Under complete separation one column may suffice, so that the single columns are incidental.
    joint = find_separating_direction(basis, fit_trial_mle(basis)[0].coef if theta is None else theta)
    if joint is None or (
        separation and not (joint.is_complete and len(joint.columns) < len(separation.columns))
    ):
        return separation
    single = tuple(j for j in joint.columns if j in single_columns or len(joint.columns) == 1)
    return replace(
        joint, single_columns=single, joint_columns=tuple(j for j in joint.columns if j not in single)
    )


def _is_large_and_overlapping(basis: ModelBasis) -> bool:
    """Whether the linear programs would be slow, and a sample proves that separation is not complete.

    They could then only add columns to those that already separate. Under complete separation the loss of any
    sample tends to zero, and its fit does not converge.
    """
    parameter_count = basis.shape[0] * basis.shape[1]
    if parameter_count <= MAX_CANDIDATE_PARAMETERS:
        return False
    sample = subsample_rows(
        basis.data, basis.statistics.row_count, SAMPLE_ROWS_PER_PARAMETER * parameter_count
    )
    has_classes = np.count_nonzero(compute_statistics(sample).class_weight_sums) > 1
    return bool(has_classes) and solve(sample, intercept=basis.intercept, max_iter=TRIAL_MAX_ITER).converged


def _classify_remaining_rows(data: Dataset, basis: ModelBasis, single_columns: list[int]) -> Separation:
    """A single column fits its own rows perfectly and affects no others, so only those others need a test."""
    remaining = data.map_partitions(merge_duplicate_rows).map_partitions(_select_zero_rows, single_columns)
    statistics = compute_statistics(remaining)
    if not statistics.row_count or (basis.intercept and not statistics.class_weight_sums.all()):
        return Separation(True, tuple(single_columns), (), basis.statistics.row_count)
    separation = Separation(
        False, tuple(single_columns), (), data.map_reduce(_count_nonzero_rows, single_columns)
    )
    basis = build_basis(remaining, [j for j in basis.order if j not in single_columns], basis.intercept)
    if not basis.shape[0]:
        return separation
    trial, predictor_change = fit_trial_mle(basis)
    if predictor_change < MLE_EXISTENCE_BOUND or not (joint := find_separating_direction(basis, trial.coef)):
        return separation
    return replace(
        joint, single_columns=separation.single_columns, row_count=separation.row_count + joint.row_count
    )


def _find_evident_separation(data: Dataset, contrasts: np.ndarray) -> Separation | None:
    """Return the separation that the fit itself or a single column shows."""
    statistics = compute_statistics(data)
    if min(data.map_reduce(_compute_min_margin, contrasts)) > 0:
        magnitude = np.abs(contrasts[:-1]).max(axis=1)
        columns = np.argsort(-magnitude)[: np.count_nonzero(magnitude)]
        return Separation(True, (), tuple(columns.tolist()), statistics.row_count)
    if not (single_columns := _filter_separating_columns(data, np.arange(statistics.column_count))):
        return None
    remaining = compute_statistics(data.map_partitions(_select_zero_rows, single_columns))
    return Separation(False, tuple(single_columns), (), statistics.row_count - remaining.row_count)


def _filter_separating_columns(data: Dataset, candidates: np.ndarray) -> list[int]:
    if not len(candidates):
        return []
    occurs = np.asarray(data.map_reduce(_count_signs, candidates) > 0)
    has_one_sign = occurs.any(axis=2).sum(axis=0) == 1
    return candidates[has_one_sign & ~occurs.any(axis=0).all(axis=1)].tolist()


def _count_signs(partition: Partition, columns: np.ndarray) -> np.ndarray:
    """Count the rows for each sign, column and class. `columns` must be sorted."""
    has_class = (partition.family.expand_targets(partition.y) > 0).astype(np.float32)
    blocks = [block for block in partition.X.select_columns(columns).to_blocks() if block is not None]
    return np.array([np.vstack([(sign * block > 0).T @ has_class for block in blocks]) for sign in (1, -1)])


def _find_nonzero_rows(partition: Partition, columns: list[int]) -> np.ndarray:
    blocks = partition.X.select_columns(sorted(columns)).to_blocks()
    return np.any([(block != 0).sum(axis=1) for block in blocks if block is not None], axis=0)


def _count_nonzero_rows(partition: Partition, columns: list[int]) -> int:
    return int(np.count_nonzero(_find_nonzero_rows(partition, columns)))


def _select_zero_rows(partition: Partition, columns: list[int]) -> Partition:
    return partition.select_rows(~_find_nonzero_rows(partition, columns))


def _compute_min_margin(partition: Partition, contrasts: np.ndarray) -> list[float]:
    return [float(np.nanmin(compute_margins(partition, contrasts), initial=np.inf))]

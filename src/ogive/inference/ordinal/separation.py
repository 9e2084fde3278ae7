"""The ordinal maximum-likelihood estimate, or the separation that rules it out."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf

from ogive.backends import build_design_matrix
from ogive.data import Dataset, Partition, compute_statistics
from ogive.families import group_adjacent_classes
from ogive.inference.basis import ModelBasis, build_basis, drop_zero_weight_rows
from ogive.inference.results import ConvergenceError, Separation
from ogive.inference.separation import classify_separation, find_separating_columns
from ogive.inference.separation.existence import INFORMATION_RTOL
from ogive.optimize import select_columns
from ogive.optimize.ordinal import OrdinalIterate, OrdinalLoss, merge_classes, minimize_ordinal

RTOL = 1e-19
"""Relative tolerance on the log-likelihood, which gives coefficients to about 1e-9."""
TRIAL_MAX_ITER = 30
MAX_DIAGNOSED_CLASSES = 60
"""More are merged first. That keeps any separation, and it is tested only once a fit has failed."""


def fit_ordinal_mle(data: Dataset, basis: ModelBasis) -> OrdinalIterate | Separation:
    """Return the maximum of the likelihood of `basis.data`, or the reason why it has none."""
    objective = OrdinalLoss(basis.data, basis.standardization.center)
    result = minimize_ordinal(objective, None, RTOL, TRIAL_MAX_ITER)
    # Convergence has shown a feasible dual point, which is a proof unless the Hessian is rounding error.
    if result.converged and _is_information_resolved(result.iterate, basis):
        return result.iterate
    if separation := _classify_limits(data, basis.order):
        return separation
    result = minimize_ordinal(objective, result.iterate.coef, RTOL)
    if not result.converged:
        raise ConvergenceError("The ordinal likelihood did not converge; a ridge penalty gives a stable fit.")
    return result.iterate


def diagnose_ordinal_separation(data: Dataset, columns: np.ndarray) -> Separation | None:
    """Return the reason, if any, why the increasing `columns` have no maximum-likelihood estimate."""
    data = data.map_partitions(select_columns, columns).map_partitions(drop_zero_weight_rows)
    outcome = fit_ordinal_mle(data, build_basis(data))
    return outcome.renumber_columns(columns) if isinstance(outcome, Separation) else None


def _classify_limits(data: Dataset, columns: list[int]) -> Separation | None:
    """Decide whether `columns` separate the ordered classes. `data` has no row of zero weight.

    They do exactly if they and the thresholds separate the two classes of `_expand_limits`.
    """
    groups = group_adjacent_classes(compute_statistics(data).class_weight_sums, MAX_DIAGNOSED_CLASSES)
    indices = np.sort(np.asarray(columns, np.intp))
    expanded = data.map_partitions(select_columns, indices).map_partitions(merge_classes, groups)
    basis = build_basis(expanded := expanded.map_partitions(_expand_limits))
    if not (found := classify_separation(expanded, basis, find_separating_columns(expanded, basis), None)):
        return None
    single, joint = (
        tuple(j for j in part if j < len(indices)) for part in (found.single_columns, found.joint_columns)
    )
    if len(single) + len(joint) == 1:
        single, joint = single + joint, ()
    # Its rows are limits, of which a row of the table has one or two.
    return replace(found, single_columns=single, joint_columns=joint, row_count=0).renumber_columns(indices)


def _is_information_resolved(iterate: OrdinalIterate, basis: ModelBasis) -> bool:
    scale, factor = basis.standardization.scale[:-1], iterate.factor
    information = factor.schur_complement / scale / scale[:, None]
    floor = INFORMATION_RTOL * basis.statistics.class_weight_sums.sum()
    dense_diagonal = iterate.hessian.dense.diagonal() / scale**2
    margin = information - np.diag(floor + INFORMATION_RTOL * dense_diagonal)
    return factor.pivots.min() > floor and not (margin.size and dpotrf(margin)[1])


def _expand_limits(partition: Partition) -> Partition:
    """Return a row for each finite limit: an event above its lower threshold, a non-event below its upper.

    Indicators of the thresholds follow the columns of X, and the intercept stands for the first threshold.
    """
    classes, threshold_count = partition.y.astype(np.intp), partition.family.class_count - 1
    above, below = np.flatnonzero(classes > 0), np.flatnonzero(classes < threshold_count)
    rows, thresholds = np.append(above, below), np.append(classes[above] - 1, classes[below])
    dense, sparse = partition.X.select_rows(rows).to_blocks()
    indicators = sp.eye_array(threshold_count, format="csr")[thresholds][:, 1:]
    blocks = sp.hstack([indicators] if sparse is None else [sparse, indicators], format="csr")
    X = build_design_matrix(
        np.empty((len(rows), 0)) if dense is None else dense, blocks if blocks.shape[1] else None
    )
    return Partition(X, np.arange(len(rows)) < len(above), row_offset=2 * partition.row_offset)

"""Score tests of proportional odds: whether columns have the same slope at every threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive.data import Partition
from ogive.errors import InputError
from ogive.families import IntervalLoss, Ordinal, group_adjacent_classes
from ogive.inference.basis import Standardization
from ogive.inference.covariance import compute_meat
from ogive.inference.estimation import Estimate, compute_estimate
from ogive.inference.likelihood import ClusterScores, sum_residuals_by_cluster
from ogive.inference.ordinal.likelihood import ProfiledLikelihood, compute_product_weights
from ogive.inference.results import ChiSquared
from ogive.optimize.ordinal import evaluate_rows, merge_classes

MAX_TESTED_CLASSES, MIN_MERGED_CLASS_SIZE = 12, 50
"""More classes are merged, since the test rejects too often with few observations for each threshold."""
MAX_PARAMETERS = 4000
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class _NonparallelModel:
    """The model with coefficients of shape (basis columns, thresholds), at the proportional-odds estimate."""

    data: Partition
    standardization: Standardization
    rows: IntervalLoss

    @property
    def residuals(self) -> np.ndarray:
        """The derivative of each row's weighted loss by each threshold."""
        residuals = np.zeros((len(self.data.y), self.data.family.class_count + 1))
        indices, classes = np.arange(len(self.data.y)), self.data.y.astype(np.intp)
        residuals[indices, classes] = self.rows.lower_gradient
        residuals[indices, classes + 1] = self.rows.upper_gradient
        return residuals[:, 1:-1]

    def sum_matrices(self, lower: np.ndarray, upper: np.ndarray, mixed: np.ndarray) -> np.ndarray:
        """Sum the rows' 2 by 2 matrices over their limits into a matrix over all coefficients."""
        X, y, count = self.data.X, self.data.y, self.data.family.class_count - 1
        size = len(self.standardization.scale)
        sums = np.zeros((size, count) * 2)
        for j in range(count):
            sums[:, j, :, j] = self.standardization.compute_gram(X, upper * (y == j) + lower * (y == j + 1))
            if j:
                sums[:, j, :, j - 1] = sums[:, j - 1, :, j] = self.standardization.compute_gram(
                    X, mixed * (y == j)
                )
        return sums.reshape(size * count, -1)

    def sum_score_products(self, theta: np.ndarray, class_factors: np.ndarray | None) -> np.ndarray:
        """See `Scores`."""
        _, lower, upper, *_ = self.rows
        weights = compute_product_weights(self.data, class_factors)
        return self.sum_matrices(weights * lower**2, weights * upper**2, weights * lower * upper)

    def sum_cluster_scores(self, theta: np.ndarray) -> ClusterScores:
        """See `Scores`."""
        return sum_residuals_by_cluster(self.data, self.standardization, self.residuals)


def run_slope_equality_tests(estimate: Estimate, groups: Sequence[Sequence[int]]) -> list[ChiSquared]:
    """Test each group of columns against the model in which their slopes differ by threshold.

    The data must be in memory. With sandwich errors, this is the generalised score test (Boos, 1992).
    """
    family = estimate.basis.statistics.family
    if not isinstance(family, Ordinal) or family.class_count < 3:
        raise InputError("A test of proportional odds needs an ordinal model of three or more classes.")
    options = estimate.options
    if family.class_count > MAX_TESTED_CLASSES:
        if options.class_weight is not None:
            raise InputError(f"With class_weight, this test allows at most {MAX_TESTED_CLASSES} classes.")
        # A dominant class spans several groups, which can leave fewer than the three that the test needs.
        min_count = min(int(estimate.observation_count // MIN_MERGED_CLASS_SIZE), MAX_TESTED_CLASSES)
        for max_count in range(min_count, MAX_TESTED_CLASSES + 1):
            if (merged := group_adjacent_classes(estimate.basis.statistics.class_weight_sums, max_count))[
                -1
            ] >= 2:
                break
        estimate = compute_estimate(estimate.data.map_partitions(merge_classes, merged), options)
    basis, likelihood, data = estimate.basis, estimate.likelihood, estimate.basis.data
    assert isinstance(likelihood, ProfiledLikelihood) and isinstance(data, Partition)
    size, count, coef = basis.shape[0], data.family.class_count - 1, likelihood.joint_optimum.coef
    if size * count > MAX_PARAMETERS:
        raise InputError(
            f"A test of proportional odds allows at most {MAX_PARAMETERS:,} terms times thresholds."
        )

    rows = evaluate_rows(data, coef, basis.standardization.center)
    model, width = _NonparallelModel(data, basis.standardization, rows), rows.width_curvature
    gradient = basis.standardization.transform_sums(data.X.rmatvec(model.residuals)).ravel()
    hessian = model.sum_matrices(rows.lower_curvature + width, rows.upper_curvature + width, -width)
    meat = None
    if options.robust:
        meat = compute_meat(
            model, coef, options, basis.statistics.class_weight_sums, estimate.observation_count
        )
    # The null model spans one slope for each column, and an intercept for each threshold.
    identity = np.eye(size)
    null = np.hstack(
        [np.kron(identity[:, :-1], np.ones((count, 1))), np.kron(identity[:, -1:], np.eye(count))]
    )
    projection = np.linalg.solve(null.T @ hessian @ null, null.T @ hessian)

    tests = []
    for group in groups:
        columns = basis.to_theta(np.eye(len(basis.transform))[:, list(group)])[:-1]
        columns = np.pad(np.linalg.qr(columns).Q, [(0, 1), (0, 0)])
        extension = np.kron(columns, np.eye(count)[:, 1:])
        extension -= null @ (projection @ extension)
        # A level that is absent from adjacent classes leaves directions without information.
        eigenvalues, vectors = np.linalg.eigh(extension.T @ hessian @ extension)
        is_estimable = eigenvalues > _RANK_TOLERANCE * eigenvalues.max(initial=0)
        extension = extension @ (vectors[:, is_estimable] / np.sqrt(eigenvalues[is_estimable]))
        score, df = gradient @ extension, int(is_estimable.sum())
        variance = np.eye(df) if meat is None else meat.correction * extension.T @ (meat.matrix @ extension)
        solved, _, rank, _ = np.linalg.lstsq(variance, score, rcond=_RANK_TOLERANCE)
        tests.append(ChiSquared(float(score @ solved) if rank == df else np.nan, df, estimate.residual_df))
    return tests

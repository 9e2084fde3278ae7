"""Separating directions, by linear programming with constraint generation.

Each row requires its own class to have a linear predictor at least as high as each other class. A program
starts without these constraints, and adds those that its last solution violates most until it violates none.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ogive.data import Partition
from ogive.inference.basis import ModelBasis, Standardization
from ogive.inference.results import ConvergenceError, Separation
from ogive.progress import report_progress

VIOLATED_MARGIN, STRICT_MARGIN = -1e-11, 1e-8
"""A margin between these is a tie. Margins are those of unit rows along a direction of unit size."""
CONSTRAINT_SCALE = 1e3
"""Puts the solver's feasibility tolerance below a tie."""
CANDIDATE_COUNTS, MAX_CANDIDATE_PARAMETERS = (1, 3, 8, 24), 120
"""The sizes of the column sets that are searched for a minimal separating set."""
MAX_ROUNDS = 500


def compute_margins(partition: Partition, contrasts: np.ndarray) -> np.ndarray:
    """Return the lead of each row's own class over each class, without offsets; NaN for the own class."""
    predictor, y = partition.X.matvec(contrasts), partition.y
    if predictor.shape[1] == 1:
        return np.where(np.column_stack([y > 0, y < 1]), predictor * [1, -1], np.nan)
    predictor, is_own = np.insert(predictor, 0, 0, axis=1), partition.family.expand_targets(y) > 0
    return np.where(is_own, np.nan, predictor[is_own][:, None] - predictor)


def _tag_row_norms(partition: Partition, standardization: Standardization) -> Partition:
    norms = np.sqrt(standardization.compute_quadratic_forms(partition.X, np.eye(len(standardization.scale))))
    row_counts = partition.tags.get("row_count", np.ones(len(norms), np.intp))
    return replace(partition, tags={"norm": np.where(norms > 0, norms, 1), "row_count": row_counts})


def _compute_unit_margins(
    partition: Partition, standardization: Standardization, direction: np.ndarray
) -> np.ndarray:
    return (
        compute_margins(partition, standardization.to_coefficients(direction))
        / partition.tags["norm"][:, None]
    )


def _build_class_contrasts(partition: Partition, rows: np.ndarray, other_classes: np.ndarray) -> np.ndarray:
    """For each constraint: +1 for the row's class and -1 for the other class, over the row's norm."""
    indicators = np.eye(partition.family.class_count)[:, 1:]
    own_classes = 1 - other_classes if len(indicators) == 2 else partition.y[rows].astype(np.intp)
    return (indicators[own_classes] - indicators[other_classes]) / partition.tags["norm"][rows, None]


def _summarize_ties(
    partition: Partition, standardization: Standardization, direction: np.ndarray
) -> tuple[np.ndarray, int, int]:
    """Return the sum and count of the tied constraints, and the count of rows with a strict one."""
    margins = _compute_unit_margins(partition, standardization, direction)
    rows, classes = np.nonzero(margins <= STRICT_MARGIN)
    sums = [
        np.bincount(rows, part, len(margins)) for part in _build_class_contrasts(partition, rows, classes).T
    ]
    tie_sum = standardization.transform_sums(partition.X.rmatvec(np.column_stack(sums)))
    return tie_sum, len(rows), int(partition.tags["row_count"] @ (margins > STRICT_MARGIN).any(axis=1))


def _find_violations(
    partition: Partition,
    standardization: Standardization,
    direction: np.ndarray,
    reference: np.ndarray | None,
    max_count: int,
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return the slack, coefficients and required margin of the most violated constraints.

    The required margin is 1 where that of the direction `reference` is strict, and otherwise 0.
    """
    margins = _compute_unit_margins(partition, standardization, direction)
    required = np.zeros(margins.shape)
    if reference is not None:
        required[_compute_unit_margins(partition, standardization, reference) > STRICT_MARGIN] = 1
    slack = (margins - 0.99 * required).ravel()
    violated = np.flatnonzero(slack < VIOLATED_MARGIN * max(1, np.abs(direction).max()))
    if direction.any():  # Duplicate rows have equal slack, and one of them is enough.
        selected = violated[np.unique(slack[violated], return_index=True)[1][:max_count]]
    else:
        selected = violated[:: 1 + len(violated) // max_count]
    rows, classes = np.divmod(selected, margins.shape[1])
    Z = standardization.to_dense(partition.X.select_rows(rows))
    constraints = Z[:, :, None] * _build_class_contrasts(partition, rows, classes)[:, None]
    return [(slack[selected], constraints.reshape(len(rows), direction.size), required[rows, classes])]


class _SeparationProgram:
    """Linear programs over a direction, which share the constraints generated so far."""

    def __init__(self, basis: ModelBasis, reference: np.ndarray | None = None) -> None:
        self.basis, self.reference = basis, reference
        self.size = basis.shape[0] * basis.shape[1]
        self.constraints, self.required = sp.csr_array((0, self.size)), np.empty(0)

    def add_violated_constraints(self, direction: np.ndarray) -> bool:
        """Add the constraints that `direction` violates most, and return whether there were any."""
        basis, max_count = self.basis, max(50, 2 * self.size)
        parts = basis.data.map_reduce(
            _find_violations, basis.standardization, direction.reshape(basis.shape), self.reference, max_count
        )
        slack, constraints, required = map(np.concatenate, zip(*parts))
        worst = np.argsort(slack)[:max_count]
        self.constraints = sp.vstack([self.constraints, sp.csr_array(constraints[worst])], format="csr")
        self.required = np.append(self.required, required[worst])
        return bool(len(worst))

    def _solve(
        self, cost: np.ndarray, axes: sp.csr_array, bounds: tuple[float, float | None]
    ) -> np.ndarray | None:
        """Return the feasible direction `axes @ x` that minimises `cost @ x`, if there is one."""
        from scipy.optimize import linprog

        previous, options = None, {"primal_feasibility_tolerance": 1e-9}
        for _ in range(MAX_ROUNDS):
            report_progress(f"Testing for separation with {len(self.required):,} constraints")
            matrix, limits = -CONSTRAINT_SCALE * self.constraints @ axes, -CONSTRAINT_SCALE * self.required
            result = linprog(cost, matrix, limits, bounds=bounds, options=options)
            if not result.success:
                return None
            direction = axes @ result.x
            # A solution that new constraints do not move violates them only by rounding.
            is_unchanged = previous is not None and np.allclose(direction, previous, 1e-13, 0)
            if is_unchanged or not self.add_violated_constraints(direction):
                return direction
            previous = direction
        return None

    def maximize_margins(self, constraint_sum: np.ndarray) -> np.ndarray:
        """Return the feasible direction in the unit box with the largest product with `constraint_sum`."""
        cost = -constraint_sum.ravel() / (np.abs(constraint_sum).max() or 1)
        direction = self._solve(CONSTRAINT_SCALE * cost, sp.eye_array(self.size, format="csr"), (-1, 1))
        if direction is None:
            raise ConvergenceError(
                "The linear program that tests for separation failed; use a ridge penalty."
            )
        return direction.reshape(self.basis.shape)

    def find_sparsest_support(self, columns: list[int]) -> list[int] | None:
        """Return the support of the feasible direction of least L1 norm on `columns` and the intercept."""
        size, predictor_count = self.basis.shape
        allowed = np.array(columns + [size - 1] * self.basis.intercept, np.intp)
        if not len(allowed):
            return None
        parameters = (allowed[:, None] * predictor_count + np.arange(predictor_count)).ravel()
        axes = sp.eye_array(self.size, format="csc")[:, parameters]
        cost = np.repeat(allowed < len(self.basis.columns), predictor_count)
        direction = self._solve(np.tile(cost, 2), sp.hstack([axes, -axes], format="csr"), (0, None))
        return None if direction is None else _get_support(self.basis, direction)


def _get_support(basis: ModelBasis, direction: np.ndarray) -> list[int]:
    """Return the basis columns that `direction` uses, by decreasing magnitude."""
    magnitude = np.abs(direction.reshape(basis.shape)).max(axis=1)[: len(basis.columns)]
    return [j for j in np.argsort(-magnitude).tolist() if magnitude[j] > 1e-12 * magnitude.max()]


def _find_minimal_columns(basis: ModelBasis, direction: np.ndarray, theta: np.ndarray) -> list[int]:
    """Return a minimal set of columns that separates the same rows as `direction`.

    The trial fit `theta` diverges along the separating columns, so its largest entries are tried first.
    """
    program, support = _SeparationProgram(basis, direction), _get_support(basis, direction)
    ranked = list(dict.fromkeys(_get_support(basis, theta) + support))
    candidates = [ranked[:count] for count in CANDIDATE_COUNTS if count < len(support)]
    if len(support) * basis.shape[1] <= MAX_CANDIDATE_PARAMETERS:
        candidates.append(support)
    columns = next(
        (found for found in map(program.find_sparsest_support, candidates) if found is not None), support
    )
    for column in columns[::-1] if len(columns) <= CANDIDATE_COUNTS[-1] else []:
        if column in columns:
            reduced = program.find_sparsest_support([j for j in columns if j != column])
            columns = columns if reduced is None else reduced
    return columns


def find_separating_direction(basis: ModelBasis, theta: np.ndarray) -> Separation | None:
    """Decide whether the data is separated. The trial fit `theta` may itself be a separating direction."""
    standardization = basis.standardization
    basis = replace(basis, data=basis.data.map_partitions(_tag_row_norms, standardization))
    program = _SeparationProgram(basis)
    direction = theta.reshape(basis.shape) / (np.abs(theta).max() or 1)
    if program.add_violated_constraints(direction):
        direction = np.zeros(basis.shape)
    tie_sum, tie_count, row_count = basis.data.map_reduce(_summarize_ties, standardization, direction)
    while tie_count:  # A sum of separating directions separates every row that one of them does.
        combined = direction + program.maximize_margins(tie_sum)
        tie_sum, *counts = basis.data.map_reduce(_summarize_ties, standardization, combined)
        if counts[0] >= tie_count:
            break
        direction, (tie_count, row_count) = combined, counts
    if not row_count:
        return None
    columns = basis.find_source_columns(_find_minimal_columns(basis, direction, theta))
    return Separation(not tie_count, (), tuple(columns), row_count)

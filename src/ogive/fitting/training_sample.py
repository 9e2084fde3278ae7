"""What a fit learns from a sample of the unencoded rows: their distributions, and which are not linear."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ogive.data import Partition
from ogive.errors import InputError
from ogive.fitting.options.rules import BOUND_OPTIONS
from ogive.fitting.problem import Problem
from ogive.io import Batch, BatchSource, format_list
from ogive.model import (
    Model,
    build_training_distributions,
    compute_monitored_probabilities,
    count_scorecard_bins,
)
from ogive.preprocessing import MAX_SAMPLE_ROWS, NumericVariable, assign_bins, sample_rows

MAX_SAMPLE_CELLS, MIN_SAMPLE_ROWS = 1_000_000, 2_000
PARTIAL_SAMPLE_ROWS = 20_000
"""A table too large to use whole gives at most this many rows, whose noise adds about 0.0005 to a PSI."""
MAX_TESTED_CELLS, MIN_TESTED_ROWS = 100_000, 500
"""The test of linearity reads at most this many values, and is skipped if that leaves too few rows."""
MIN_LINEARITY_STATISTIC = 45.0
"""A chi-squared statistic on ten bins exceeds this with probability 1e-6."""
MIN_LOSS_REDUCTION = 0.01
"""A column is plainly not linear only if its bins would also remove this fraction of the log loss."""


class _ScoredRows(NamedTuple):
    batch: Batch
    probabilities: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class TrainingSample:
    """What must be taken from the table before its unencoded rows are released."""

    rows: Batch
    is_whole: bool
    """Whether `rows` are exactly the training rows."""
    class_counts: dict[str, list[list[float]]]

    @classmethod
    def from_batches(cls, batches: BatchSource, problem: Problem) -> TrainingSample:
        """Sample the rows, including those that a complete-case fit drops: new rows will have gaps too."""
        encoder, outcome = problem.encoder, problem.encoder.outcome
        size = MAX_SAMPLE_CELLS // (len(encoder.variables) + len(outcome.classes))
        size = MIN_SAMPLE_ROWS if encoder.has_text else np.clip(size, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
        row_count = problem.encoding.row_count
        fraction = 1 if row_count <= size else min(size, PARTIAL_SAMPLE_ROWS) / row_count
        required = {c: kind for c, kind in outcome.required.items() if c in outcome.value_kinds}
        rows = sample_rows(batches, replace(outcome, required=required), fraction)
        is_binned = problem.options.bins or encoder.find_expansions("cut")
        is_whole = fraction == 1 and len(rows) == row_count
        return cls(rows, is_whole, count_scorecard_bins(encoder, batches) if is_binned else {})

    def describe_model(self, model: Model, problem: Problem) -> Model:
        """`model` with its training distributions, and a note on the columns that are plainly not linear."""
        scored = self._score_rows(model, problem)
        distributions = build_training_distributions(model, self.rows, scored.batch, scored.probabilities)
        model = replace(model, distributions=replace(distributions, class_counts=self.class_counts))
        columns = _find_nonlinear_columns(model, scored) if _is_linearity_testable(model, problem) else []
        if not columns:
            return model
        note = (
            f"The effect of {format_list(columns)} is plainly not linear: set splines to auto, or use a "
            "formula with a term such as ns(x, 4)."
        )
        return replace(model, estimation=replace(model.estimation, notes=[*model.notes, note]))

    def _score_rows(self, model: Model, problem: Problem) -> _ScoredRows:
        data, encoder = problem.data_without_class_weights, model.encoder
        is_encoded = self.is_whole and encoder is problem.encoder and encoder.outcome.grouping is None
        if is_encoded and isinstance(data, Partition):
            family = model.family.merge_for_reporting()[0]
            probabilities = family.compute_probabilities(data.compute_linear_predictor(model.coef))
            return _ScoredRows(self.rows, probabilities, data.y, data.weights)
        try:
            design, y, weights, _, row_indices = encoder.encode_examples(self.rows, training=False)
        except InputError:  # A transform may be undefined in a row that the fit dropped.
            design, y, weights, _, row_indices = encoder.encode_examples(self.rows)
        probabilities = compute_monitored_probabilities(model, design)
        return _ScoredRows(self.rows.take(row_indices), probabilities, y, weights)


def _is_linearity_testable(model: Model, problem: Problem) -> bool:
    """Whether the residuals are independent, and have no trend that a penalty or a bound put there."""
    is_constrained = problem.options.list_explicit("solver", "class_weight", *BOUND_OPTIONS)
    return (
        model.estimation.C is None
        and model.thresholds is None
        and model.encoder.outcome.grouping is None
        and not (is_constrained or model.encoder.outcome.group_columns)
    )


def _find_nonlinear_columns(model: Model, scored: _ScoredRows) -> list[str]:
    """The linear columns whose deciles explain the residuals, by a score test, the strongest first."""
    encoder, histograms = model.encoder, model.distributions.columns if model.distributions else {}
    columns = [column for column, histogram in histograms.items() if len(histogram.breaks or ()) > 1]
    max_row_count = MAX_TESTED_CELLS // max(1, len(columns) * (len(model.classes) - 1))
    if not columns or max_row_count < MIN_TESTED_ROWS:
        return []
    linear = encoder.find_expansions("identity")
    transformed = {c for block in encoder.blocks if block.label not in linear for c in block.columns}
    columns = [column for column in columns if column in linear and column not in transformed]

    rows = np.sort(np.random.default_rng(0).permutation(len(scored.y))[:max_row_count])
    probabilities, targets = scored.probabilities[rows], model.family.expand_targets(scored.y[rows])
    weights = variance_weights = np.ones(len(rows)) if scored.weights is None else scored.weights[rows]
    if not encoder.outcome.frequency:
        weights = weights * weights.sum() / (weights @ weights)  # They sum to the effective sample size.
        variance_weights = weights**2
    loss = -weights @ (targets * np.log(probabilities.clip(1e-300))).sum(axis=1)
    # The first class adds nothing, since the residuals of a row sum to zero.
    residuals = weights * (targets - probabilities).T[1:]
    variances = variance_weights * (probabilities * (1 - probabilities)).T[1:]
    statistics = {}
    for column in columns:
        variable, breaks = encoder.variables[column], np.array(histograms[column].breaks)
        assert isinstance(variable, NumericVariable)
        bins = assign_bins(variable.read_values(scored.batch)[rows], breaks).astype(np.intp)
        # The added 1 tempers a bin that expects almost no events. The last bin holds the missing values.
        statistics[column] = max(
            (np.bincount(bins, residual) ** 2 / (np.bincount(bins, variance) + 1))[: len(breaks) + 1].sum()
            for residual, variance in zip(residuals, variances)
        )
    minimum = max(MIN_LINEARITY_STATISTIC, 2 * MIN_LOSS_REDUCTION * loss)
    return sorted((c for c in columns if statistics[c] > minimum), key=lambda column: -statistics[column])

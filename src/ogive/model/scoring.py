"""Evaluation of a model on a table with known outcomes, a batch at a time."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.io import Batch, ReadOptions, quote_value
from ogive.model.metrics import Evaluation, MetricAccumulator, ScoredOn, ThresholdCriterion
from ogive.model.prediction import collect_scoring_notes
from ogive.model.state import ModelState
from ogive.progress import report_progress


def evaluate_model(
    model: ModelState,
    data: Any,
    read_options: ReadOptions,
    criterion: ThresholdCriterion,
    scored_on: ScoredOn,
) -> Evaluation:
    """Score the rows of `data` that have an outcome. The training table is labelled as such."""
    criterion.validate(model.family.class_count)
    table = model.encoder.open_table(data, read_options, outcome=True)
    family, total, unseen_counts = model.family, None, Counter[Any]()
    read_count, complete_count, complete_loss = 0, 0, 0.0
    for batch in model.encoder.iter_batches(table):
        design, y, weights, _, row_indices = model.encoder.encode_examples(batch, training=False)
        predictor = design.compute_linear_predictor(model.coef)
        metrics = MetricAccumulator.from_predictor(family, predictor, y, weights, model.threshold)
        total = metrics if total is None else total + metrics
        is_complete = np.isin(row_indices, _find_training_rows(model, batch))
        losses = family.compute_loss(predictor, y) * (1 if weights is None else weights)
        complete_count += int(is_complete.sum())
        complete_loss += losses[is_complete].sum()
        unseen_counts += design.unseen_counts
        read_count += len(batch)
        report_progress(f"Scored {read_count:,} rows")
    assert total is not None  # An empty table has one empty batch.

    notes = collect_scoring_notes(model, table, unseen_counts)
    if (column := model.encoder.outcome.weights) and not table.column_index.get(column):
        notes.append(f"The table has no column {quote_value(column)} of weights, so its rows count equally.")
    if skipped_count := read_count - total.row_count:
        is_conditional = model.encoder.outcome.grouping == "strata"
        reasons = ["no outcome", "no stratum with both outcomes" if is_conditional else "no weight"]
        reasons += ["no prediction"] * any(kind == "cell" for kind, _, _ in unseen_counts)
        notes.append(
            f"{skipped_count:,} of {read_count:,} rows have {' or '.join(reasons)} and were not scored."
        )
    for stored in model.evaluations:
        # The count and the loss of the rows that a fit would use identify the training table.
        is_same_loss = math.isclose(stored.log_loss * np.sum(stored.confusion), complete_loss, rel_tol=1e-8)
        if (stored.scored_on, stored.rows) == ("training", complete_count) and is_same_loss:
            scored_on = "training"
    return total.build_evaluation(model.classes, scored_on, criterion, notes, model.sample_design)


def _find_training_rows(model: ModelState, batch: Batch) -> np.ndarray:
    """Return the indices of the rows that a fit would keep; a complete-case fit drops some scored rows."""
    outcome = replace(model.encoder.outcome, cluster=None, survey_strata=None)
    return replace(model.encoder, blocks=[], outcome=outcome).encode_examples(batch).row_indices

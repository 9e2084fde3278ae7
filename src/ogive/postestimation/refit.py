"""The training data and the estimate behind a model, recovered from the table that it was fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.data import Partition, apply_class_weights
from ogive.errors import InputError, validate_keywords
from ogive.fitting.problem import build_partition
from ogive.fitting.survey import find_survey_design
from ogive.inference import Estimate, InferenceOptions, compute_estimate
from ogive.io import Batch, ReadOptions
from ogive.model import Model
from ogive.model.wald import Parameters
from ogive.optimize import compute_loss_gradient
from ogive.preprocessing import Encoder


def read_table(model: Model, data: Any, reading: dict[str, Any]) -> Batch:
    """Read the model's columns of `data`, with the outcome. `reading` holds keywords of `ReadOptions`."""
    validate_keywords(reading, ReadOptions)
    return model.encoder.open_table(data, ReadOptions(**reading), outcome=True).read()


def encode_partition(encoder: Encoder, batch: Batch) -> Partition:
    """Return the rows that a fit uses, with any survey design. The tag "row" is each one's index."""
    examples = encoder.encode_examples(batch)
    partition = build_partition(examples, encoder)
    if design := find_survey_design(batch, encoder.outcome):
        partition = design.tag_units(partition)
    return replace(partition, tags={**partition.tags, "row": examples.row_indices})


def load_training_data(model: Model, data: Any, **reading: Any) -> Partition:
    """Return the rows of the fit, with its terms and weights. The tag "row" is each one's index in `data`."""
    encoder, estimation = model.encoder, model.estimation
    if grouping := encoder.outcome.grouping:
        raise InputError(
            "Likelihood-ratio tests, variance inflation and influence measures are not available with "
            f"{grouping}. For a Wald test, use compute_joint_test (ogive contrast --joint)."
        )
    _ = Parameters(model).uncertainty  # A model without one is refused before the table is read.
    batch = data if isinstance(data, Batch) else read_table(model, data, reading)
    for column in encoder.outcome.group_columns.values():
        if column not in batch.columns:
            raise InputError(f"The table lacks the column '{column}', which groups the rows of this model.")
    partition = replace(encode_partition(encoder, batch), family=model.family)
    if estimation.class_weight is not None:
        partition = apply_class_weights(partition, np.array(estimation.class_weight))
    log_likelihood = -compute_loss_gradient(partition, model.coef)[0]
    if not np.isclose(log_likelihood, estimation.log_likelihood, rtol=1e-7, atol=0):
        raise InputError("This needs the table that the model was fitted on, and this one differs from it.")
    return partition


def recompute_estimate(model: Model, partition: Partition, order: Sequence[int] | None = None) -> Estimate:
    """Return the model's estimate on `partition`. Any extra columns come last in `order`."""
    estimation, uncertainty = model.estimation, Parameters(model).uncertainty
    options = InferenceOptions(
        method="firth" if estimation.penalty == "firth" else "ml",
        se="model" if uncertainty.kind == "model" else "hc1" if uncertainty.kind.endswith("hc1") else "hc0",
        sampling=estimation.weight_kind == "sampling",
        class_weight=estimation.class_weight,
        clustered=uncertainty.kind.startswith(("cluster", "survey")),
        survey=uncertainty.kind == "survey",
        intercept=model.encoder.has_intercept,
        order=order,
    )
    start = np.zeros((partition.X.shape[1] + 1, model.coef.shape[1]))
    start[slice(None) if order is None else [*order[: len(model.coef) - 1], -1]] = model.coef
    return compute_estimate(partition, options, start)

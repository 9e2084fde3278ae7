"""Cross-validation of the whole procedure: the encoder, the estimator and C are fitted inside each fold."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from ogive.data import Partition
from ogive.errors import InputError
from ogive.fitting.estimation import PenaltyRequiredError, estimate_model, fit_fallback_ridge
from ogive.fitting.options import Options
from ogive.fitting.problem import build_partition, split_rows
from ogive.fitting.sources import Source, TrainingRows
from ogive.io import Batch
from ogive.model import Evaluation, MetricAccumulator, Model
from ogive.model_selection import Splitter
from ogive.preprocessing import Encoder, Examples, StratumRows
from ogive.progress import report_progress


@dataclass(frozen=True)
class Fold(ABC):
    """Divides each batch of the table into one fold's training and held-out rows."""

    index: int
    fold_count: int
    table_encoder: Encoder
    """Fitted to the whole table. It only identifies the usable rows and their classes."""

    def select_training_batch(self, batch: Batch) -> Batch:
        """The rows to fit the fold's encoder to."""
        return batch.take(self.select_rows(batch, held_out=False).tags["row"])

    def encode_training_rows(self, batch: Batch, encoder: Encoder) -> Partition:
        """The rows to fit the fold's coefficients to."""
        examples = self._encode_rows(batch, encoder, held_out=False)
        return build_partition(examples, encoder, batch.row_offset)

    def score_held_out_rows(self, batch: Batch, model: Model) -> MetricAccumulator:
        """The metrics of the fold's model on the held-out rows."""
        examples = self._encode_rows(batch, model.encoder, held_out=True)
        predictor = examples.design.compute_linear_predictor(model.coef)
        return MetricAccumulator.from_predictor(
            model.family, predictor, examples.y, examples.weights, model.threshold
        )

    @abstractmethod
    def select_rows(self, batch: Batch, held_out: bool) -> Partition:
        """The part of `encode_targets` that the fold holds out or, unless `held_out`, trains on."""

    def _encode_rows(self, batch: Batch, encoder: Encoder, held_out: bool) -> Examples:
        targets = self.select_rows(batch, held_out)
        examples = encoder.encode_examples(batch.take(targets.tags["row"]), training=not held_out)
        if examples.weights is None or targets.weights is None:
            return examples
        return examples._replace(
            y=targets.y[examples.row_indices], weights=targets.weights[examples.row_indices]
        )


@dataclass(frozen=True)
class SplitterFold(Fold):
    """A fold of a cross-validation."""

    splitter: Splitter

    def select_rows(self, batch: Batch, held_out: bool) -> Partition:
        """See `Fold`."""
        targets = self.splitter.select_rows(encode_targets(batch, self.table_encoder), self.index, held_out)
        return targets if targets.weights is None else targets.select_rows(np.flatnonzero(targets.weights))


def cross_validate(model: Model, source: Source, options: Options) -> Evaluation:
    """The pooled metrics of each row under a model that was fitted without its fold."""
    targets = source.map_batches(encode_targets, model.encoder)
    splitter, _ = split_rows(targets, options.validate, model.encoder, model.classes, options.seed)
    folds = (
        SplitterFold(i, splitter.fold_count, model.encoder, splitter) for i in range(splitter.fold_count)
    )
    metrics = [score_fold(source, fold, options)[1] for fold in folds]
    pooled = sum(metrics[1:], metrics[0])
    # A row with a frequency weight may be counted in every fold.
    pooled = replace(pooled, row_count=min(pooled.row_count, model.estimation.rows))
    design = model.sample_design._replace(is_grouped=False)  # The folds split each row's trials.
    return pooled.build_evaluation(
        model.classes, "cross-validation", options.threshold_criterion, design=design
    )


def score_fold(source: Source, fold: Fold, options: Options) -> tuple[Model, MetricAccumulator]:
    """The model of a fold's training rows, and its metrics on the held-out rows."""
    label = f"fold {fold.index + 1} of {fold.fold_count}"
    report_progress(f"Scoring {label}")
    try:
        model = fit_fold(source, fold, options)
        return model, source.batches.map_reduce(fold.score_held_out_rows, model)
    except InputError as error:
        option = "validate_by" if options.validate_by else "validate"
        raise InputError(f"The option {option} fails in {label}. {error}") from None


def fit_fold(source: Source, fold: TrainingRows, options: Options) -> Model:
    """The model that the whole procedure gives on some of the rows."""
    with source.encode(options, fold) as problem:
        if len(problem.classes) != len(fold.table_encoder.outcome.classes):
            raise InputError("A class has no training rows.")
        try:
            return estimate_model(problem)
        except PenaltyRequiredError as error:
            return fit_fallback_ridge(problem, str(error))


def encode_targets(batch: Batch, encoder: Encoder) -> Partition:
    """The targets, weights and clusters without predictors. The tag "row" is the index in the batch."""
    examples = replace(encoder, blocks=[]).encode_examples(batch)
    partition = build_partition(examples, encoder, batch.row_offset)
    if isinstance(groups := examples.design.groups, StratumRows):  # A fold holds whole strata.
        partition.tags.setdefault("cluster", groups.codes[0].astype(np.int64))
    return replace(partition, tags={**partition.tags, "row": examples.row_indices})

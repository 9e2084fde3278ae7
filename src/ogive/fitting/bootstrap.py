"""The optimism bootstrap: the whole procedure is repeated on each resample, then scored on the table too."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ogive.backends import build_design_matrix, serial_blas
from ogive.data import Partition, get_weights
from ogive.errors import FitError, InputError
from ogive.families import Binomial, Family
from ogive.fitting.options import Options, rules
from ogive.fitting.problem import build_partition, is_frequency_weighted
from ogive.fitting.sources import Source
from ogive.fitting.validation import encode_targets, fit_fold
from ogive.io import Batch
from ogive.model import Evaluation, MetricAccumulator, Model
from ogive.model.metrics import Scores, correct_optimism
from ogive.model_selection import has_repeated_rows
from ogive.optimize import Penalty, fit_small_problem
from ogive.preprocessing import BasisExpansion, Encoder
from ogive.progress import report_progress

DEFAULT_RESAMPLE_COUNT = 200
MAX_DENSE_ENTRIES = 1_000_000
"""The size of the largest design matrix that is made dense for the compiled Newton loop."""


@dataclass(frozen=True)
class Resample:
    """A bootstrap sample, as a weight for each row that the fit used. It can be fitted as a `Fold` is.

    A row that is drawn twice has twice the weight, so the search for C keeps its copies in one fold.
    """

    row_indices: np.ndarray
    """The rows' indices in the table."""
    y: np.ndarray
    weights: np.ndarray
    copy_counts: np.ndarray
    table_encoder: Encoder

    def select_training_batch(self, batch: Batch) -> Batch:
        """The rows to fit the resample's encoder to."""
        return batch.take(np.repeat(self.row_indices, self.copy_counts))

    def encode_training_rows(self, batch: Batch, encoder: Encoder) -> Partition:
        """The rows to fit the resample's coefficients to."""
        drawn = np.flatnonzero(self.weights)
        examples = encoder.encode_examples(batch.take(self.row_indices[drawn]))
        drawn = drawn[examples.row_indices]
        return build_partition(examples._replace(y=self.y[drawn], weights=self.weights[drawn]), encoder)


def run_bootstrap(model: Model, source: Source, options: Options) -> Evaluation:
    """The model's training scores, less their mean optimism over the resamples."""
    if not isinstance(batch := source.batches, Batch):
        raise InputError("The option validate cannot be bootstrap unless the table is in memory: use folds.")
    if grouping := model.encoder.outcome.grouping:
        raise InputError(f"The option validate cannot be bootstrap with {grouping}.")
    targets, count = encode_targets(batch, model.encoder), options.resamples or DEFAULT_RESAMPLE_COUNT
    rows = batch.take(targets.tags["row"])
    refit_coefficients = _prepare_coefficient_refit(model, rows, options)
    pairs, errors = [], []
    with serial_blas:
        for index, resample in enumerate(draw_resamples(targets, model.encoder, count, options.seed)):
            report_progress(f"Scoring resample {index + 1} of {count}")
            try:
                if (predictor := refit_coefficients(resample)) is not None:
                    family = model.family
                else:
                    refitted = fit_fold(source, resample, options)
                    family = refitted.family
                    predictor = refitted.encoder.encode(rows).compute_linear_predictor(refitted.coef)
                pairs.append(_score_resample(family, predictor, resample, targets, options))
            except (InputError, FitError) as error:
                errors.append(error)
                if 2 * len(errors) > count:
                    message = f"The option validate fails in over half the bootstrap resamples. {errors[0]}"
                    raise InputError(message) from None
    unit = "clusters" if "cluster" in targets.tags else "observations"
    notes = [f"The optimism is the mean over {len(pairs):,} bootstrap resamples of the {unit}."]
    if errors:
        notes.append(
            f"{len(errors):,} of {count:,} resamples could not be fitted and were left out. {errors[0]}"
        )
    return correct_optimism(model.evaluations[0], pairs, notes)


def draw_resamples(targets: Partition, encoder: Encoder, count: int, seed: int) -> Iterator[Resample]:
    """Yield `count` resamples of the independent units: clusters, counted observations, or else rows."""
    rng, rows, weights = np.random.default_rng(seed), targets.tags["row"], get_weights(targets)
    if "cluster" not in targets.tags and is_frequency_weighted(encoder) and has_repeated_rows(targets):
        is_binomial = isinstance(targets.family, Binomial)
        cells = weights[:, None] * (targets.family.expand_targets(targets.y) if is_binomial else 1)
        for _ in range(count):
            drawn = rng.multinomial(round(cells.sum()), cells.ravel() / cells.sum()).reshape(cells.shape)
            totals = drawn.sum(axis=1).astype(float)
            y = drawn[:, 1] / totals.clip(1) if is_binomial else targets.y
            yield Resample(rows, y, totals, (totals > 0).astype(np.intp), encoder)
        return
    units, unit_indices = np.unique(targets.tags.get("cluster", rows), return_inverse=True)
    for _ in range(count):
        copy_counts = np.bincount(rng.integers(len(units), size=len(units)), minlength=len(units))[
            unit_indices
        ]
        yield Resample(rows, targets.y, weights * copy_counts, copy_counts, encoder)


def _score_resample(
    family: Family, predictor: np.ndarray, resample: Resample, targets: Partition, options: Options
) -> tuple[Scores, Scores]:
    """The scores of a resample's model on the resample and on the table, at the threshold that it chooses."""
    threshold = 0.5 if options.threshold is None else options.threshold
    own = MetricAccumulator.from_predictor(family, predictor, resample.y, resample.weights, threshold)
    if criterion := options.threshold_criterion:
        threshold, cut = criterion.choose_threshold(own.histograms[0])
        own = replace(own, confusion=own.histograms[0].compute_confusion(cut))
    table = MetricAccumulator.from_predictor(family, predictor, targets.y, targets.weights, threshold)
    return Scores.from_accumulator(own), Scores.from_accumulator(table)


def _prepare_coefficient_refit(
    model: Model, rows: Batch, options: Options
) -> Callable[[Resample], np.ndarray | None]:
    """Return a function from a resample to its fit's linear predictor, or None if it needs the procedure.

    Where nothing but the coefficients depends on the sample, the encoded rows are reused. The compiled loop
    declines a resample with separated classes or an absent level.
    """
    if not _has_fixed_specification(model, options) or len(rows) * len(model.coef) > MAX_DENSE_ENTRIES:
        return lambda _: None
    design = model.encoder.encode(rows)
    X = np.ascontiguousarray(design.toarray())

    def refit_coefficients(resample: Resample) -> np.ndarray | None:
        drawn = np.flatnonzero(resample.weights)
        offset = None if design.offset is None else design.offset[drawn]
        data = Partition(build_design_matrix(X[drawn]), resample.y[drawn], resample.weights[drawn], offset)
        fit = fit_small_problem(data, Penalty(), model.coef)
        return None if fit is None else design.compute_linear_predictor(fit[0])

    return refit_coefficients


def _has_fixed_specification(model: Model, options: Options) -> bool:
    """Whether the fit is plain logistic maximum likelihood, on terms that learn nothing from the sample."""
    encoder = model.encoder
    factors = [f for layout in encoder.layouts for f in layout.block.factors if isinstance(f, BasisExpansion)]
    return (
        (model.family, model.estimation.penalty, encoder.has_intercept) == (Binomial(), "none", True)
        and not options.list_explicit(
            "class_weight", "solver", "bins", "min_level_count", *rules.BOUND_OPTIONS
        )
        and not any(factor.needs_fit or factor.expression[0] == "missing" for factor in factors)
    )

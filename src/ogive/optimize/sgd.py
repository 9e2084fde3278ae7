"""Gradient descent on the mean objective: full-batch, mini-batch or one row at a time."""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any

import numpy as np

from ogive.backends import map_parallel, serial_blas
from ogive.backends.cpu.sgd import ColumnScaling, EpochRunner
from ogive.data import Partition, get_weights
from ogive.errors import FitError, InputError
from ogive.linalg import Array, DesignMatrix
from ogive.optimize.loss import compute_loss_gradient
from ogive.optimize.penalty import ElasticNetPenalty, Penalty
from ogive.progress import report_progress

DEFAULT_BATCH_SIZE = 64
DEFAULT_ROW_VISITS, MIN_EPOCHS, MAX_EPOCHS = 2_000_000, 10, 2000
MAX_RATE_MULTIPLIER = 8  # The gradient is bounded, so a decaying rate may start above 1 / curvature.
MAX_LOSS_RATIO, MAX_FINAL_LOSS_RATIO = 100, 3  # multiples of the initial loss that count as divergence
SAMPLE_ROW_COUNT = 2000


@dataclass
class _RunningMoments:
    """The mean and variance of each column over the rows so far. A sparse column's mean is taken as zero."""

    weight: float = 0.0
    mean: Any = 0.0
    variance: Any = 0.0
    entry_square: Any = 0.0  # the mean square of the stored entries of each sparse column

    def update(self, X: DesignMatrix, weights: Array) -> None:
        weight, dense_count = weights.sum(), X.dense_column_count
        mean, square = (total / weight for total in X.compute_moments(weights, count_entries=True))
        if not np.isfinite(square).all():
            raise InputError("Input X contains NaN or infinity.")
        density, mean[dense_count:] = mean[dense_count:].copy(), 0
        self.entry_square = np.maximum(self.entry_square, square[dense_count:] / np.maximum(density, 1e-300))
        variance = np.maximum(square - mean**2, 0)
        for j in np.flatnonzero((variance < 1e-6 * square)[:dense_count]):  # cancellation, as in timestamps
            variance[j] = weights @ (X.select_columns([j]).to_dense()[:, 0] - mean[j]) ** 2 / weight
        self.weight += weight
        fraction, shift = weight / self.weight, mean - self.mean
        self.variance = (1 - fraction) * (self.variance + fraction * shift**2) + fraction * variance
        self.mean = self.mean + fraction * shift


@dataclass(kw_only=True)
class GradientDescent:
    """Gradient descent from zero coefficients, which `partial_fit` can continue on further rows.

    Standardisation is a preconditioner: it changes the iterates and not the objective. With
    `learning_rate=None`, the rate is derived from an estimate of the curvature.
    """

    learning_rate: float | None = None
    batch_size: int | None = None
    momentum: float = 0.0
    standardize: bool = True
    intercept: bool = True
    shuffle: bool = True
    seed: Any = 0
    losses: list[float] = field(default_factory=list, init=False)
    """The mean objective in each epoch, with each row evaluated just before its step."""
    has_increased_loss: bool = field(default=False, init=False)
    """Whether the final objective exceeds the initial one, by too little to count as divergence."""

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        self._moments, self._step_count = _RunningMoments(), 0
        self._state: Array = np.empty(0)  # the standardised coefficients, then their velocity

    @property
    @serial_blas
    def coef(self) -> Array:
        """The coefficients in the units of X."""
        return self._unstandardize(self._state[0])

    @serial_blas
    def fit(self, data: Partition, penalty: Penalty, epochs: int | None = None) -> None:
        """Run on the whole data. By default, the number of epochs falls as the number of rows grows."""
        self._update_scaling(data, penalty)
        row_count, batch_size = len(data.y), self._get_batch_size(data)
        null_loss = np.log(data.family.class_count)
        initial_loss = null_loss if data.offset is None else self._evaluate(data, self._state[0])[0]
        if batch_size == row_count:
            self._run_full_batch(data, epochs or MAX_EPOCHS, initial_loss, stop_early=epochs is None)
        else:
            epochs = epochs or int(np.clip(DEFAULT_ROW_VISITS // row_count, MIN_EPOCHS, MAX_EPOCHS))
            if self.learning_rate:
                rates = np.full(epochs + 1, float(self.learning_rate))
            else:
                multiplier = np.clip(np.sqrt(epochs * row_count / batch_size) / 8, 1, MAX_RATE_MULTIPLIER)
                rates = np.linspace(self._estimate_stable_rate(data, multiplier), 0, epochs + 1)
            self._run_mini_batches(data, rates, initial_loss)
        final_loss = self._evaluate(_sample_rows(data), self._state[0])[0]
        if not final_loss < 0.8 * initial_loss:  # A sample can confirm only a large decrease.
            final_loss = self._evaluate(data, self._state[0])[0]
        self._check_divergence(final_loss, MAX_FINAL_LOSS_RATIO * initial_loss)
        self.has_increased_loss = final_loss > 1.01 * initial_loss

    @serial_blas
    def partial_fit(self, data: Partition, penalty: Penalty) -> None:
        """Run one epoch on further rows. The penalty is divided among all the rows so far."""
        self._update_scaling(data, penalty)
        decay = np.sqrt(1 + self._step_count / 100)
        rate = self.learning_rate or 2 * self._estimate_stable_rate(data) / decay
        # One row can have a large loss in a stable run, so the bound is looser for few rows.
        offset_size = 0 if data.offset is None else np.abs(data.offset).mean()
        initial_loss = np.log(data.family.class_count) + offset_size
        self._run_mini_batches(data, np.full(2, float(rate)), initial_loss * (1 + 100 / len(data.y)))

    def _get_batch_size(self, data: Partition) -> int:
        return min(self.batch_size or len(data.y), len(data.y))

    def _update_scaling(self, data: Partition, penalty: Penalty) -> None:
        """Add the rows to the moments, and derive the standardisation from them."""
        column_count, dense_count, moments = data.X.shape[1], data.X.dense_column_count, self._moments
        elastic_net = ElasticNetPenalty(penalty, column_count + 1)
        if not elastic_net.is_smooth:
            raise InputError("Gradient descent takes a ridge penalty or none, and no bounds.")
        moments.update(data.X, get_weights(data))
        if not self._state.size:
            self._state = np.zeros((2, column_count + 1, data.family.predictor_count))
        ridge = elastic_net.l2[:-1, 0] / moments.weight
        center, inverse_scale = np.zeros(column_count), np.ones(column_count)
        if self.standardize:
            center[:dense_count] = moments.mean[:dense_count] * self.intercept
            variance = moments.variance + (moments.mean - center) ** 2
            # Scaled by its variance alone, a rare sparse entry would dominate its batch.
            min_variance = moments.entry_square / self._get_batch_size(data)
            variance[dense_count:] = np.maximum(variance[dense_count:], min_variance)
            is_varying = variance > 1e-24 * moments.mean**2
            inverse_scale = 1 / np.sqrt(np.where(is_varying, variance + 4 * ridge, np.inf))
        self._scaling = ColumnScaling(center, inverse_scale, ridge * inverse_scale**2, self.intercept)

    def _unstandardize(self, coef: Array) -> Array:
        slopes = coef[:-1] * self._scaling.inverse_scale[:, None]
        return np.vstack([slopes, coef[-1] - self._scaling.center @ slopes])

    def _standardize_gradient(self, gradient: Array) -> Array:
        center, inverse_scale, *_ = self._scaling
        columns = (gradient[:-1] - center[:, None] * gradient[-1]) * inverse_scale[:, None]
        return np.vstack([columns, gradient[-1] * self.intercept])

    def _evaluate(self, data: Partition, coef: Array) -> tuple[float, Array]:
        """Return the mean objective and its gradient at standardised coefficients."""
        loss, gradient = compute_loss_gradient(data, self._unstandardize(coef))
        weight, ridge = len(data.y) if data.weights is None else data.weights.sum(), self._scaling.ridge
        gradient = self._standardize_gradient(gradient) / weight
        gradient[:-1] += ridge[:, None] * coef[:-1]
        with np.errstate(over="ignore", invalid="ignore"):
            return loss / weight + float(np.einsum("j,jk,jk", ridge, coef[:-1], coef[:-1])) / 2, gradient

    def _estimate_stable_rate(self, data: Partition, multiplier: float = 1.0) -> float:
        """Return the inverse of the expected smoothness constant of a batch, estimated on a sample."""
        sample, moments = _sample_rows(data), self._moments
        center, inverse_scale, ridge, intercept = self._scaling
        weights = get_weights(sample) / get_weights(sample).sum()
        vector, eigenvalue = np.random.default_rng(0).random((data.X.shape[1] + 1, 1)), 0.0
        for _ in range(5):  # power iteration
            product = sample.X.matvec(self._unstandardize(vector / (np.linalg.norm(vector) or 1)))
            vector = self._standardize_gradient(sample.X.rmatvec(weights[:, None] * product))
            eigenvalue = float(np.linalg.norm(vector))
        squared_row_norm = intercept + (moments.variance + (moments.mean - center) ** 2) @ inverse_scale**2
        design_effect = 1 if data.weights is None else np.mean(data.weights**2) / data.weights.mean() ** 2
        # The multiplier applies neither to the sampling noise nor to the ridge, whose gradient is unbounded.
        noise = design_effect * squared_row_norm / self._get_batch_size(data)
        curvature = (eigenvalue / multiplier + noise) * (0.25 if data.family.predictor_count == 1 else 0.5)
        curvature += MAX_RATE_MULTIPLIER / multiplier * ridge.max(initial=0)
        return (1 - self.momentum) / (curvature or 1)

    def _run_full_batch(self, data: Partition, epochs: int, initial_loss: float, stop_early: bool) -> None:
        coef, velocity = self._state[0], self._state[1]
        rate = self.learning_rate or self._estimate_stable_rate(data) / (1 - self.momentum)
        is_adaptive = not (self.learning_rate or self.momentum)
        loss, gradient = self._evaluate(data, coef)
        for _ in range(epochs):
            self._record_loss(loss, initial_loss, rate)
            velocity[:] = self.momentum * velocity - rate * gradient
            new_loss, new_gradient = self._evaluate(data, coef + velocity)
            increase = new_loss - loss
            if abs(increase) < 1e-12 * loss:  # The difference is rounding error, so use the trapezoid rule.
                increase = np.vdot(velocity, gradient + new_gradient) / 2
            if stop_early and np.abs(gradient).max() < 1e-12:
                break
            if is_adaptive and not increase < 0:
                rate /= 4
                continue
            if is_adaptive and (curvature := np.vdot(velocity, change := new_gradient - gradient)) > 0:
                rate = curvature / np.vdot(change, change)  # the Barzilai-Borwein step size
            coef += velocity
            loss, gradient = new_loss, new_gradient

    def _run_mini_batches(self, data: Partition, rates: Array, initial_loss: float) -> None:
        """Run one epoch for each consecutive pair of `rates`, interpolating linearly between them."""
        batch_size, row_count = self._get_batch_size(data), len(data.y)
        rng = self._rng if self.shuffle and batch_size < row_count else None
        runner = EpochRunner(data, self._scaling, batch_size, self._state, rng)
        generate_order = runner.sampler.generate_permutation
        order: Any = generate_order()
        for epoch, epoch_rates in enumerate(pairwise(rates), 1):
            run_epoch = partial(runner.run_epoch, order, epoch_rates, float(self.momentum))
            if epoch == len(rates) - 1:
                loss: Any = run_epoch()
            else:  # Steps are sequential, but a second thread can shuffle for the next epoch.
                loss, order = map_parallel(call, [run_epoch, generate_order], 40 * row_count)
            self._record_loss(loss, initial_loss, rates[0])
            self._step_count += -(-row_count // batch_size)
        self._state = runner.get_state()

    def _record_loss(self, loss: float, initial_loss: float, rate: float) -> None:
        self._rate = rate
        self.losses.append(loss)
        self._check_divergence(loss, MAX_LOSS_RATIO * initial_loss)
        report_progress(f"Epoch {len(self.losses)}: loss {loss:.6g}")

    def _check_divergence(self, loss: float, max_loss: float) -> None:
        if not loss <= max_loss:
            advice = "lower it, or leave it out" if self.learning_rate else "set a lower one"
            advice += "" if self.standardize else ", or standardize the columns"
            raise FitError(
                f"Gradient descent diverged by epoch {len(self.losses)} (loss {loss:.3g}): the learning rate "
                f"is too high at learning_rate={self._rate:g}; {advice}."
            )


def _sample_rows(data: Partition) -> Partition:
    """Take a systematic sample of the rows that have weight."""
    rows = np.arange(len(data.y)) if data.weights is None else np.flatnonzero(data.weights)
    return data.select_rows(rows[:: 1 + len(rows) // SAMPLE_ROW_COUNT])

"""The distribution of a stratum's binary outcomes given its number of events, in which its intercept cancels.

Strata of similar size form a batch, whose arrays have a row for each position and a column for each stratum.
"""

import math
from typing import NamedTuple

import numpy as np

from ogive.errors import InputError
from ogive.families.links import compute_sigmoid

MAX_RECURSION_STATES = 2**27
"""The limit on a stratum's rows times its count of the rarer outcome. Each state takes a float64."""
_STATES_PER_BATCH = 2**16
_MAX_PADDING_RATIO = 1.3


class ConditionalMoments(NamedTuple):
    """The conditional distribution of a batch's outcomes y."""

    log_normalizer: float
    """The log of the sum of exp(predictor @ y) over the possible y."""
    event_probability: np.ndarray
    non_event_probability: np.ndarray
    covariance: np.ndarray
    """That of X.T @ y."""


class StratumBatch(NamedTuple):
    """Strata that are padded to one size."""

    rows: np.ndarray
    """The row indices, with -1 as padding."""
    signs: np.ndarray
    """-1 for a stratum whose events are the majority, where counting the non-events takes fewer states."""
    counts: np.ndarray
    """The count of the rarer outcome."""

    @property
    def is_softmax(self) -> bool:
        """Whether each stratum has one row of its rarer outcome, whose probabilities are then a softmax."""
        return bool(self.counts.max() == 1)

    def compute_moments(self, predictor: np.ndarray, X: np.ndarray | None = None) -> ConditionalMoments:
        """Return the moments of these strata, given the `predictor` and the columns `X` of all rows."""
        is_row, is_flipped = self.rows >= 0, self.signs < 0
        values = np.where(is_row, predictor[self.rows] * self.signs, -np.inf)
        columns = np.empty((0, *self.rows.shape)) if X is None else X.T.take(self.rows, axis=1)
        log_normalizer, rarer, other, covariance = (
            _compute_softmax(values)
            if self.is_softmax and X is None
            else _run_recursion(values, self.counts, columns)
        )
        return ConditionalMoments(
            log_normalizer - values.sum(where=is_row & is_flipped),
            np.where(is_flipped, other, rarer),
            np.where(is_flipped, rarer, other),
            covariance,
        )


def build_stratum_batches(codes: np.ndarray, event_counts: np.ndarray) -> list[StratumBatch]:
    """Batch the strata that have both outcomes. `codes` holds each row's index into `event_counts`."""
    sizes = np.bincount(codes, minlength=len(event_counts))
    order, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    counts = np.minimum(event_counts, sizes - event_counts).astype(np.intp)
    if (is_too_large := sizes * counts > MAX_RECURSION_STATES).any():
        index = is_too_large.argmax()
        raise InputError(
            f"A stratum has {sizes[index]:,} rows and {event_counts[index]:,.0f} events, which is too many "
            "for the exact conditional likelihood. Use fixed_effects, whose bias is negligible at this size."
        )
    size_classes = np.floor(np.log(sizes.clip(1)) / math.log(_MAX_PADDING_RATIO))
    keys, batches = 2 * size_classes + (counts > 1), []
    for key in np.unique(keys[counts > 0]):
        members = np.flatnonzero((keys == key) & (counts > 0))
        members = members[np.argsort(counts[members], kind="stable")]
        # The floor amortises the interpreter's cost for each position of a long stratum.
        size = sizes[members].max()
        width = max(1, _STATES_PER_BATCH * math.ceil(size / 16) // (size * (counts[members[-1]] + 1)))
        for strata in np.split(members, range(width, len(members), width)):
            positions = np.arange(sizes[strata].max())[:, None]
            rows = np.where(
                positions < sizes[strata], order.take(starts[strata] + positions, mode="clip"), -1
            )
            batches.append(
                StratumBatch(rows, np.where(counts[strata] < event_counts[strata], -1, 1), counts[strata])
            )
    return batches


def _compute_softmax(values: np.ndarray) -> ConditionalMoments:
    """The closed form for one event in each stratum."""
    maximum = values.max(axis=0)
    odds, is_maximum = np.exp(values - maximum), values == maximum
    # Summing the others separately keeps the digits of a complement that is close to 0.
    others = np.where(is_maximum, 0, odds).sum(axis=0) + (is_maximum.sum(axis=0) - 1)
    probability = odds / (1 + others)
    complement = np.where(is_maximum, others / (1 + others), 1 - probability)
    return ConditionalMoments((maximum + np.log1p(others)).sum(), probability, complement, np.zeros((0, 0)))


def _find_intercepts(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return, by bisection, intercepts at which each stratum expects its count of events to within 1/2."""
    ranked, strata = np.sort(values, axis=0)[::-1], np.arange(len(counts))
    intercepts = -(ranked[counts - 1, strata] + ranked[counts, strata]) / 2
    radius = math.log(len(values)) + 1
    while radius * len(values) > 2:
        radius /= 2
        intercepts += np.where(compute_sigmoid(values + intercepts).sum(axis=0) < counts, radius, -radius)
    return intercepts


def _run_recursion(values: np.ndarray, counts: np.ndarray, columns: np.ndarray) -> ConditionalMoments:
    """The forward-backward recursion over positions, whose state is the number of events so far.

    It runs on probabilities, under intercepts that make the observed count typical, so nothing overflows and
    the normaliser does not underflow. The cost is rows * count * columns.
    """
    (size, stratum_count), state_count = values.shape, counts.max() + 1
    intercepts = _find_intercepts(values, counts)
    event, non_event = compute_sigmoid(values + intercepts), compute_sigmoid(-values - intercepts)

    # backward[i, j]: the probability that positions i onwards complete j events to the stratum's count.
    backward = np.zeros((size + 1, state_count + 1, stratum_count))
    backward[size, counts, np.arange(stratum_count)] = 1
    for i in reversed(range(size)):
        backward[i, :-1] = non_event[i] * backward[i + 1, :-1] + event[i] * backward[i + 1, 1:]
    total = backward[0, 0]

    # forward[0, j]: the probability of j events so far. forward[1:, j]: that times the mean of X.T @ y.
    forward = np.zeros((1 + len(columns), state_count, stratum_count))
    forward[0, 0] = 1
    joint, complement = np.empty((1 + len(columns), *values.shape)), np.empty(values.shape)
    for i in range(size):
        joint[:, i] = np.einsum("cjs,js->cs", forward, backward[i + 1, 1:])
        complement[i] = np.einsum("js,js->s", forward[0], backward[i + 1, :-1])
        advanced = event[i] * forward[:, :-1]
        advanced[1:] += columns[:, i, None] * advanced[0]
        forward *= non_event[i]
        forward[:, 1:] += advanced
    joint *= event / total

    probability, flat_shape = joint[0], (len(columns), values.size)
    half = columns.reshape(flat_shape) @ (joint[1:] + columns * (probability / 2)).reshape(flat_shape).T
    means = np.einsum("cis,is->cs", columns, probability)
    log_normalizer = np.logaddexp(0, values + intercepts).sum() + (np.log(total) - counts * intercepts).sum()
    return ConditionalMoments(
        log_normalizer, probability, complement * non_event / total, half + half.T - means @ means.T
    )

"""Detects data leakage: predictors that reveal the target, and duplicate rows that span folds."""

import numpy as np

from ogive.data import Partition, get_weights
from ogive.fitting.problem import Problem
from ogive.io import quote_value
from ogive.model import Evaluation

MIN_LEAKING_AUC = 0.97  # A column that determines the target gives the whole model at least this ROC AUC.
MAX_CANDIDATE_COUNT = 20
SAMPLE_SIZE_PER_CLASS = 2000
MAX_DISAGREEMENT_RATIO = 0.05  # Observed over expected: of class disagreements, or of binomial variance.
MIN_EXPECTED_DISAGREEMENTS = 6  # Below this, observing none is plausible by chance.
UNDERDISPERSION_P_VALUE = 1e-5
DUPLICATE_SAMPLE_SIZE = 50_000
MIN_DUPLICATE_FRACTION = 0.05
ROW_KEY_BITS = 40  # Equal rows may differ in the remaining bits, since summation order depends on position.

_ADVICE = "This may be target leakage: exclude the column if it is not known at prediction time."


def detect_target_leakage(problem: Problem, coef: np.ndarray, evaluation: Evaluation) -> list[str]:
    """A note for each column that nearly determines the target, by its values or by being present."""
    if problem.encoder.outcome.is_grouped:
        findings = dict.fromkeys(_find_rate_columns(problem, coef), "reproduces the observed event rates")
    else:
        findings = {
            name: f"is filled almost only for the class {quote_value(label)}"
            for name, label in _find_single_class_columns(problem)
        }
        if (evaluation.roc_auc or 0) >= MIN_LEAKING_AUC:
            for name in _find_determining_columns(problem, coef):
                findings.setdefault(name, "by itself nearly determines the target")
    return [f"{quote_value(name)} {finding}. {_ADVICE}" for name, finding in findings.items()]


def detect_duplicate_rows(problem: Problem) -> list[str]:
    """A note if rows repeat with the same target far more often than discrete predictors would explain."""
    encoder = problem.encoder
    if encoder.outcome.cluster or encoder.outcome.is_grouped:
        return []
    slopes = np.random.default_rng(0).normal(size=len(encoder.scales)) / encoder.scales
    projection = np.append(slopes, -slopes @ encoder.means)[:, None]
    stride = 1 + problem.encoding.row_count // DUPLICATE_SAMPLE_SIZE
    keys, y = map(np.concatenate, zip(*problem.data.map_reduce(_sample_row_keys, projection, stride)))
    fraction = 1 - len(np.unique(keys)) / max(len(keys), 1)
    if fraction < MIN_DUPLICATE_FRACTION or not _neighbors_agree(keys, y, is_ordered=False, min_coverage=0):
        return []
    return [
        f"About {fraction:.0%} of the rows duplicate another row. Copies fall in different folds, which "
        "makes cross-validation optimistic: remove them, or identify them with the option cluster."
    ]


def _find_determining_columns(problem: Problem, coef: np.ndarray) -> list[str]:
    encoder, kinds = problem.encoder, problem.encoder.kinds
    candidates = _select_candidates(problem, coef)
    # One key for each row and column, equal in two rows only if they have the same value or level.
    projection = np.zeros((len(coef), len(candidates)))
    for index, terms in enumerate(candidates.values()):
        projection[terms, index] = np.where(
            kinds[terms] == "number", 1 / encoder.scales[terms], 1e3 * (terms + 1)
        )
    keys, y, _ = _sample_rows(problem, np.arange(len(kinds)), projection)
    return [
        name
        for (name, terms), column in zip(candidates.items(), keys.T)
        if _neighbors_agree(column, y, is_ordered="number" in kinds[terms])
    ]


def _find_single_class_columns(problem: Problem) -> list[tuple[str, str]]:
    """Each column whose values are present for one class alone, with that class."""
    encoder = problem.encoder
    # The value that marks a missing value, in each term that has one.
    markers = dict.fromkeys(np.flatnonzero(encoder.kinds == "missing"), 1.0)
    for name, (bins, (term,)) in encoder.find_expansions("woe").items():
        if getattr(encoder.variables[name], "has_missing_indicator", False):
            markers[term] = bins.interval_values[-1]
    if not markers:
        return []
    terms = np.sort(list(markers))
    values, y, _ = _sample_rows(problem, terms, np.eye(len(terms) + 1, len(terms)))
    labels = y.astype(np.intp)
    class_frequencies, found = np.bincount(labels) / len(labels), []
    for term, column in zip(terms, values.T):
        counts = np.bincount(labels[column != markers[term]], minlength=1)
        expected = counts.sum() * (1 - class_frequencies[counts.argmax()])
        # Every column with missing values is tested, so twice the usual evidence is required.
        if (
            _is_far_below(counts.sum() - counts.max(), expected)
            and expected >= 2 * MIN_EXPECTED_DISAGREEMENTS
        ):
            name = next(name for name, group in encoder.groups.items() if term in group)
            found.append((name, problem.classes[counts.argmax()]))
    return found


def _find_rate_columns(problem: Problem, coef: np.ndarray) -> list[str]:
    """Columns derived from grouped counts. A real predictor cannot explain their binomial noise."""
    from scipy.special import chdtr

    encoder = problem.encoder
    candidates = {name: terms[0] for name, terms in _select_candidates(problem, coef).items()}
    candidates = {name: term for name, term in candidates.items() if encoder.kinds[term] == "number"}
    terms = np.sort(np.fromiter(candidates.values(), np.intp))
    values, rates, trials = _sample_rows(problem, terms, np.eye(len(terms) + 1, len(terms)))
    variance, degrees_of_freedom = np.mean(rates * (1 - rates)), len(rates) - 2
    if not (variance and degrees_of_freedom > 0):
        return []

    def is_underdispersed(x: np.ndarray) -> bool:
        design = np.sqrt(trials)[:, None] * np.c_[np.ones(len(x)), x - x.mean()]
        response = np.sqrt(trials) * rates
        statistic = np.sum((response - design @ np.linalg.lstsq(design, response)[0]) ** 2) / variance
        return (
            statistic <= MAX_DISAGREEMENT_RATIO * degrees_of_freedom
            and chdtr(degrees_of_freedom, statistic) < UNDERDISPERSION_P_VALUE
        )

    columns = dict(zip(terms, values.T))
    # A column may be a rate, or a count of events or of failures.
    return [
        name
        for name, term in candidates.items()
        if is_underdispersed(columns[term]) or is_underdispersed(columns[term] / trials)
    ]


def _select_candidates(problem: Problem, coef: np.ndarray) -> dict[str, np.ndarray]:
    """The terms of the columns with the largest standardised coefficients, text excepted."""
    encoder = problem.encoder
    magnitudes = np.abs(coef[:-1]).max(axis=1) * encoder.scales
    groups = [(name, terms) for name, terms in encoder.groups.items() if encoder.kinds[terms[0]] != "word"]
    return dict(sorted(groups, key=lambda group: -magnitudes[group[1]].max())[:MAX_CANDIDATE_COUNT])


def _sample_rows(problem: Problem, terms: np.ndarray, projection: np.ndarray) -> tuple[np.ndarray, ...]:
    """The projected `terms`, targets and weights of a sample that is stratified by class."""
    class_frequencies = problem.class_weight_sums / problem.class_weight_sums.sum()
    rates = SAMPLE_SIZE_PER_CLASS / (problem.encoding.row_count * class_frequencies)
    samples = problem.data_without_class_weights.map_reduce(_sample_partition, terms, projection, rates)
    return tuple(map(np.concatenate, zip(*samples)))


def _sample_partition(
    partition: Partition, terms: np.ndarray, projection: np.ndarray, rates: np.ndarray
) -> list[tuple[np.ndarray, ...]]:
    draws = np.random.default_rng(partition.row_offset).random(len(partition.y))
    sample = partition.select_rows(np.flatnonzero(draws < rates[np.rint(partition.y).astype(np.intp)]))
    if not (len(sample.y) and projection.size):
        return [(np.empty((len(sample.y), projection.shape[1])), sample.y, get_weights(sample))]
    return [(sample.X.select_columns(terms).matvec(projection), sample.y, get_weights(sample))]


def _sample_row_keys(
    partition: Partition, projection: np.ndarray, stride: int
) -> list[tuple[np.ndarray, ...]]:
    """Hash the rows, and sample by hash so that duplicates are kept together."""
    keys = np.ascontiguousarray(partition.X.matvec(projection)[:, 0]).view(np.int64) >> (52 - ROW_KEY_BITS)
    is_sampled = keys % stride == 0
    return [(keys[is_sampled], partition.y[is_sampled])]


def _neighbors_agree(keys: np.ndarray, y: np.ndarray, is_ordered: bool, min_coverage: float = 0.5) -> bool:
    """Whether rows with equal keys, or adjacent keys if `is_ordered`, nearly always have the same class.

    Such pairs must number at least `min_coverage` times the rows.
    """
    order = np.lexsort((np.random.default_rng(0).random(len(y)), keys))
    keys, labels = keys[order], y[order].astype(np.intp)
    is_pair = np.ones(len(labels) - 1, bool) if is_ordered else keys[1:] == keys[:-1]
    class_frequencies = np.bincount(labels) / len(labels)
    expected = is_pair.sum() * (1 - class_frequencies @ class_frequencies)
    # Along a numeric column, the class must change once for each class after the first.
    observed = np.count_nonzero((labels[1:] != labels[:-1])[is_pair]) - is_ordered * (
        len(class_frequencies) - 1
    )
    return is_pair.sum() >= min_coverage * len(labels) and _is_far_below(observed, expected)


def _is_far_below(observed: float | np.integer, expected: float) -> bool:
    return expected >= MIN_EXPECTED_DISAGREEMENTS and float(observed) <= MAX_DISAGREEMENT_RATIO * expected

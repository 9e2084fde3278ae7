import functools
import json
import operator

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from ogive.errors import InputError
from ogive.families import get_family
from ogive.model import MetricAccumulator, ThresholdCriterion
from ogive.model.display import measure_width
from ogive.model.metrics import METRIC_LABELS, accumulator

CLASSES = ["no", "yes"]


def accumulate(scores, y, weights=None, threshold=0.5):
    predictor = scores[:, None] if scores.ndim == 1 else scores
    family = get_family(max(predictor.shape[1], 2))
    return MetricAccumulator.from_predictor(family, predictor, y, weights, threshold)


def simulate_rows(seed, row_count=400, decimals=1):
    rng = np.random.default_rng(seed)
    scores = rng.normal(-0.5, 2, row_count).round(decimals)
    return (
        scores,
        (rng.random(row_count) < expit(0.7 * scores)).astype(float),
        rng.integers(0, 4, row_count).astype(float),
    )


def get_metrics(evaluation):
    return {name: getattr(evaluation, name) for name in METRIC_LABELS}


@pytest.mark.parametrize("seed", range(4))
def test_two_classes_match_scikit_learn(seed):
    scores, y, weights = simulate_rows(seed)
    weights = weights if seed % 2 else None
    actual = accumulate(scores, y, weights, threshold=0.3).build_evaluation(CLASSES, "test")
    p, predicted = expit(scores), expit(scores) > 0.3
    for name, function, prediction in [
        ("log_loss", metrics.log_loss, p),
        ("brier", metrics.brier_score_loss, p),
        ("roc_auc", metrics.roc_auc_score, p),
        ("average_precision", metrics.average_precision_score, p),
        ("accuracy", metrics.accuracy_score, predicted),
        ("precision", metrics.precision_score, predicted),
        ("recall", metrics.recall_score, predicted),
        ("f1", metrics.f1_score, predicted),
    ]:
        assert getattr(actual, name) == pytest.approx(
            function(y, prediction, sample_weight=weights), rel=1e-12
        ), name
    np.testing.assert_allclose(
        actual.confusion, metrics.confusion_matrix(y, predicted, sample_weight=weights)
    )


def test_many_classes_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, weights = rng.integers(0, 4, 500), rng.random(500)
    scores = rng.normal(size=(500, 4)) + np.eye(4)[y] - [0, 0, 0, 30]  # The last class is never predicted.
    actual = accumulate(scores, y, weights).build_evaluation("abcd", "test")
    p, predicted, weighted = softmax(scores, axis=1), scores.argmax(axis=1), {"sample_weight": weights}
    assert actual.log_loss == pytest.approx(metrics.log_loss(y, p, **weighted), rel=1e-4)
    assert actual.brier == pytest.approx(metrics.brier_score_loss(y, p, **weighted))
    assert actual.roc_auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr", **weighted))
    assert actual.average_precision == pytest.approx(metrics.average_precision_score(y, p, **weighted))
    expected = metrics.precision_recall_fscore_support(
        y, predicted, average="macro", zero_division=0, **weighted
    )
    assert (actual.precision, actual.recall, actual.f1) == pytest.approx(expected[:3])
    np.testing.assert_allclose(actual.confusion, metrics.confusion_matrix(y, predicted, **weighted))


def test_calibration_bins_hold_equal_numbers_of_rows():
    scores, y, _ = simulate_rows(1, decimals=12)
    actual = accumulate(scores, y).build_evaluation(CLASSES, "test").calibration
    order = np.argsort(scores).reshape(10, -1)
    np.testing.assert_allclose(actual.predicted, expit(scores)[order].mean(axis=1))
    np.testing.assert_allclose(actual.observed, y[order].mean(axis=1))


def test_weights_and_proportions_equal_repeated_rows():
    scores, y, weights = simulate_rows(2)
    repeated = accumulate(scores.repeat(weights.astype(int)), y.repeat(weights.astype(int)))
    levels, level = np.unique(scores[weights > 0], return_inverse=True)
    trials = np.bincount(level, weights[weights > 0])
    grouped = accumulate(levels, np.bincount(level, (weights * y)[weights > 0]) / trials, trials)
    expected = get_metrics(repeated.build_evaluation(CLASSES, "test"))
    assert get_metrics(accumulate(scores, y, weights).build_evaluation(CLASSES, "test")) == pytest.approx(
        expected
    )
    assert get_metrics(grouped.build_evaluation(CLASSES, "test")) == pytest.approx(expected)


def accumulate_in_batches(scores, y, weights):
    parts = [[], *np.array_split(np.arange(len(y)), 9)]
    return functools.reduce(
        operator.add, (accumulate(scores[part], y[part], weights[part]) for part in parts)
    )


def test_merged_batches_equal_single_batch():
    rows = simulate_rows(3)
    total = accumulate(*rows).build_evaluation(CLASSES, "test")
    assert get_metrics(accumulate_in_batches(*rows).build_evaluation(CLASSES, "test")) == pytest.approx(
        get_metrics(total), rel=1e-12
    )


def test_memory_is_bounded_and_a_chosen_threshold_stays_exact(monkeypatch):
    scores, y, weights = simulate_rows(4, row_count=50_000, decimals=12)
    exact = accumulate(scores, y, weights).build_evaluation(CLASSES, "test")
    monkeypatch.setattr(accumulator, "MAX_BIN_COUNT", 5_000)
    bounded = accumulate_in_batches(scores, y, weights)
    assert len(bounded.histograms[0].low) <= 5_000
    actual = bounded.build_evaluation(CLASSES, "test", ThresholdCriterion(recall=0.9))
    assert actual.roc_auc == pytest.approx(exact.roc_auc, abs=1e-5)
    assert actual.average_precision == pytest.approx(exact.average_precision, abs=5e-5)
    assert actual.confusion == accumulate(scores, y, weights, actual.threshold).confusion.tolist()


def test_extreme_scores_keep_their_loss_and_order():
    actual = accumulate(np.array([-800.0, 700, 800]), np.array([1, 0, 1])).build_evaluation(CLASSES, "test")
    assert (actual.log_loss, actual.roc_auc) == (500, 0.5)
    actual = accumulate(np.array([[900.0, 0, 0], [0, 900, 0]]), np.array([0, 2])).build_evaluation(
        "abc", "test"
    )
    assert (actual.log_loss, actual.brier) == (450, 1)
    json.dumps(actual.to_dict(), allow_nan=False)


def test_a_probability_at_the_threshold_is_negative():
    assert accumulate(np.zeros(1), np.ones(1)).confusion.tolist() == [[0, 0], [1, 0]]


def test_undefined_metrics_are_none_for_one_class():
    actual = accumulate(np.array([-1.0, -2]), np.zeros(2)).build_evaluation(CLASSES, "test")
    assert (actual.accuracy, actual.roc_auc, actual.recall, actual.precision) == (1, None, None, None)
    assert "No scored row is of class 'yes'" in str(actual)


@pytest.mark.parametrize("seed", range(6))
def test_thresholds_are_the_best_of_all_cuts(seed):
    scores, y, weights = simulate_rows(seed)
    total = accumulate(scores, y, weights)

    def evaluate_at(threshold):
        return accumulate(scores, y, weights, threshold).build_evaluation(CLASSES, "test")

    def choose_threshold(**criterion):
        actual = total.build_evaluation(CLASSES, "test", ThresholdCriterion(**criterion))
        assert actual.confusion == evaluate_at(actual.threshold).confusion
        return actual

    def compute_cost(evaluation):
        return evaluation.confusion[0][1] + 5 * evaluation.confusion[1][0]

    cuts = [evaluate_at(t) for t in [0, *expit(np.unique(scores) + 0.01)]]
    assert compute_cost(choose_threshold(costs=(1, 5))) == min(map(compute_cost, cuts))
    actual = choose_threshold(precision=0.7)
    assert actual.precision >= 0.7 and actual.recall == max(
        c.recall for c in cuts if (c.precision or 0) >= 0.7
    )
    actual = choose_threshold(recall=0.9)
    assert actual.recall >= 0.9 and actual.precision == max(c.precision for c in cuts if c.recall >= 0.9)


def test_separated_rows_get_bayes_threshold():
    total = accumulate(np.array([-9.0, 9]), np.array([0, 1]))
    assert total.build_evaluation(CLASSES, "test", ThresholdCriterion(costs=(1, 3))).threshold == 0.25


@pytest.mark.parametrize(
    "criterion, message",
    [
        ({"precision": 0.9}, "the maximum is 0.5"),
        ({"precision": 90}, "at most 1"),
        ({"precision": 0.5, "recall": 0.5}, "only one"),
        ({"costs": (1, -1)}, "two positive numbers"),
    ],
)
def test_infeasible_criterion_is_refused(criterion, message):
    with pytest.raises(InputError, match=message):
        accumulate(np.array([1.0, 2]), np.array([1, 0])).build_evaluation(
            CLASSES, "test", ThresholdCriterion(**criterion)
        )


@pytest.mark.parametrize("class_count", [2, 3, 10, 40])
def test_printed_evaluation_fits_a_terminal_and_holds_no_escape(class_count):
    rng = np.random.default_rng(0)
    classes = [f"\x1b[31m{'很长' * 40}{k}" for k in range(class_count)]
    scores = rng.normal(size=(3000, class_count if class_count > 2 else 1))
    text = str(accumulate(scores, rng.integers(0, class_count, 3000)).build_evaluation(classes, "training"))
    assert max(map(measure_width, text.splitlines())) <= 80
    assert "\x1b" not in text and "3,000 training rows" in text

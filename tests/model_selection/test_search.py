"""The search for C, directly and through both front ends."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold, PredefinedSplit

import ogive
from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import get_family
from ogive.model_selection import CrossValidator, IndexSplitter, build_splitter, racing, search_C, search_grid

X, y = make_classification(200, 10, n_informative=4, flip_y=0.1, random_state=0)
TABLE = pl.DataFrame({**{f"x{j}": X[:, j] for j in range(4)}, "y": y})


def build_validator(X, y, **options):
    data = Partition(as_design_matrix(X), y)
    return CrossValidator(data, build_splitter(data, 5, "ab")[0], "ab", **options)


@pytest.fixture(scope="module")
def equivalent_tables():
    """The same trials as one row each, as a frequency for each cell and class, and as events per cell."""
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=1200) * 1.0
    trials = pl.DataFrame({"x": x, "g": rng.choice(list("abcd"), 1200), "y": rng.logistic(size=1200) < x / 2})
    trials = trials.cast({"y": int}).sort("x", "g", "y")
    counts = trials.group_by("x", "g", "y", maintain_order=True).len("n")
    events = trials.group_by("x", "g", maintain_order=True).agg(pl.col("y").sum(), n=pl.len())
    return [(trials, {}), (counts, {"weights": "n"}), (events, {"trials": "n"})]


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "ridge"},
        {"penalty": "lasso", "class_weight": "balanced"},
        {"penalty": "ridge", "cv": "loo", "class_weight": {1: 2}},
        {"penalty": "ridge", "scoring": "roc_auc"},
        {"penalty": "ridge", "cv": 2, "cluster": "g"},
    ],
)
def test_counts_select_the_C_of_repeated_rows(equivalent_tables, options):
    repeated, *others = (
        ogive.fit(table, target="y", **roles, **options) for table, roles in equivalent_tables
    )
    for model in others:
        assert_allclose(model.estimation.tuning.scores, repeated.estimation.tuning.scores, rtol=1e-6)
        assert_allclose(model.coef, repeated.coef, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"memory": "10kB"}])
def test_counts_are_validated_as_repeated_rows(equivalent_tables, options):
    repeated, *others = (
        ogive.fit(table, target="y", validate=5, **roles, **options).evaluations[1]
        for table, roles in equivalent_tables
    )
    assert [scores.rows for scores in others] == [24, 12]
    assert [scores.log_loss for scores in others] == pytest.approx([repeated.log_loss] * 2, rel=1e-8)


@pytest.mark.parametrize(
    ("cv", "scoring", "class_weight"),
    [
        (KFold(3), None, None),
        (KFold(3), "neg_log_loss", {1: 5}),
        (KFold(3), "neg_brier_score", {1: 5}),
        ("loo", "neg_log_loss", {1: 5}),
        (PredefinedSplit(np.where((y == 1) & (np.arange(200) < 30), 2, np.arange(200) % 2)), "roc_auc", None),
    ],
)
@pytest.mark.filterwarnings("ignore:Only one class is present")
def test_front_ends_agree(cv, scoring, class_weight):
    options = {"cv": cv, "class_weight": class_weight} | ({"scoring": scoring} if scoring else {})
    model = ogive.fit(TABLE, target="y", penalty="ridge", standardize=False, **options)
    tuning = model.estimation.tuning
    estimator = ogive.LogisticRegressionCV(Cs=tuning.Cs, **options).fit(X[:, :4], y)
    assert_allclose(tuning.scores, np.nanmean(estimator.scores_[:, 0], axis=0), rtol=1e-3)
    assert any("undefined on 1 of 3 folds" in note for note in model.notes) == (scoring == "roc_auc")


def test_default_criterion_is_class_weighted_log_loss():
    class_weight, Cs = np.array([1.0, 5.0]), np.array([0.1, 1])
    validator = build_validator(X, y, class_weight=class_weight)
    weighted = CrossValidator(Partition(validator.data.X, y, class_weight[y]), validator.splitter, "ab")
    assert_allclose(search_grid(validator, Cs, [0]).scores, search_grid(weighted, Cs, [0]).scores)


def test_rows_sorted_by_level_do_not_leak_between_folds():
    noise = pl.DataFrame(
        {"site": np.arange(3000) // 15, "y": np.random.default_rng(0).integers(2, size=3000)}
    )
    model = ogive.fit(noise, target="y", categorical="site", penalty="ridge", validate=5)
    assert model.evaluations[1].roc_auc < 0.54 and np.abs(model.coef[:-1]).max() < 0.3


def test_grid_is_invariant_to_column_shift():
    fits = [
        ogive.fit(TABLE.select(pl.col("x0") + shift, "y"), target="y", penalty="ridge") for shift in (0, 2e9)
    ]
    assert_allclose(fits[0].estimation.tuning.Cs, fits[1].estimation.tuning.Cs, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("scale", [1e-4, 1e4, np.r_[1e5, np.ones(9)]])
def test_adaptive_search_matches_exhaustive_grid(l1_ratio, scale):
    validator = build_validator(X * scale, y)
    result, exhaustive = (
        search_C(validator, l1_ratio),
        search_grid(validator, np.logspace(-12, 10, 34), [l1_ratio]),
    )
    assert result.losses.min() < 1.01 * -exhaustive.scores.mean(axis=0).max()
    assert result.Cs[0] < result.C < result.Cs[-1] and not result.notes


def test_choice_at_end_of_grid_has_note():
    uninformative = build_validator(np.vstack([X[:100], X[99::-1]]), np.arange(200) // 100)
    assert "strongest" in search_C(uninformative).notes[0]
    assert "weakest" in search_C(build_validator(y[:, None] + 0.0, y)).notes[0]


def test_scorer_overrides_log_loss():
    def score_small_norm(test, coefs):
        return [-abs(np.abs(coef[:-1]).sum() - 0.1) for coef in coefs]

    result = search_C(build_validator(X, y, scorer=score_small_norm))
    assert result.Cs[0] < result.C == result.Cs[result.scores.argmax()] < result.Cs[result.losses.argmin()]


def test_only_frequency_weights_allow_more_folds_than_rows():
    options = {"target": "y", "features": "x0", "weights": "w", "penalty": "ridge", "cv": 15}
    assert "15-fold" in ogive.fit(TABLE[:12].with_columns(w=3), **options).estimation.reason
    with pytest.raises(ogive.OgiveError, match="more folds than the 12 rows"):
        ogive.fit(TABLE[:12].with_columns(w=3.5), **options)


@pytest.mark.parametrize(("l1_ratio", "class_count"), [(0, 2), (1, 2), (0, 3)])
def test_race_matches_full_search_with_fewer_fits(monkeypatch, l1_ratio, class_count):
    monkeypatch.setattr(racing, "MIN_PASS_WORK", 0)
    X, y = make_classification(12_000, 20, n_informative=6, n_classes=class_count, flip_y=0.1, random_state=0)
    data = Partition(as_design_matrix(X), y, family=get_family(class_count))
    validator = CrossValidator(data, build_splitter(data, 5, "abc")[0], "abc")
    full, raced = (search_C(validator, l1_ratio, may_race=may_race) for may_race in (False, True))
    assert 2 <= raced.fold_count < full.fold_count == 5
    assert np.interp(raced.C, full.Cs, full.losses) < 1.002 * full.losses.min()


def test_race_continues_while_folds_disagree(monkeypatch):
    monkeypatch.setattr(racing, "MIN_PASS_WORK", 0)
    X, y = make_classification(3000, 10, random_state=0)
    rows = np.arange(3000)
    y[:600] = rows[:600] % 2  # The first test set is noise, so it prefers the strongest penalty.
    data = Partition(as_design_matrix(X), y)
    validator = CrossValidator(data, IndexSplitter(KFold(5).split(rows), 3000), "ab")
    full, raced = search_C(validator), search_C(validator, may_race=True)
    assert raced.fold_count == 5
    assert np.interp(raced.C, full.Cs, full.losses) < 1.005 * full.losses.min()

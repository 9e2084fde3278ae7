"""Selection of C, and evaluation on held-out rows."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, cross_val_score

import ogive

BASE_OPTIONS = {"target": "y", "features": ["a", "kind", "b"]}
RIDGE = {"target": "y", "features": ["a", "shift"], "penalty": "ridge", "standardize": False}


def compute_reference_score(table, C, **cv_options):
    peer = LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-10)
    return cross_val_score(peer, table["a", "shift"].to_numpy(), table["y"].to_numpy(), **cv_options).mean()


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc", "neg_brier_score", "accuracy"])
def test_custom_splitter_and_scorer(table, scoring):
    folds = KFold(3, shuffle=True, random_state=0)
    fit = ogive.fit(table, **RIDGE, cv=folds, scoring=scoring).estimation
    scores = dict(zip(fit.tuning.Cs, fit.tuning.scores))
    assert scores[fit.C] == pytest.approx(max(scores.values()), rel=1e-5)
    assert scores[fit.C] == pytest.approx(
        compute_reference_score(table, fit.C, cv=folds, scoring=scoring), rel=1e-5
    )


def test_splitter_receives_clusters_as_groups(table):
    table = table.with_columns(site=pl.int_range(pl.len()) % 3)
    fit = ogive.fit(table, **RIDGE, cv=GroupKFold(3), cluster="site").estimation
    expected = compute_reference_score(
        table, fit.C, cv=GroupKFold(3), groups=table["site"], scoring="neg_log_loss"
    )
    assert max(fit.tuning.scores) == pytest.approx(expected, rel=1e-4)


def test_approximate_leave_one_out_matches_exact(table):
    table = table.head(100)
    fit = ogive.fit(table, **RIDGE, cv="loo").estimation

    def scoring(peer, X, y):
        return -log_loss(y, peer.predict_proba(X), labels=[0, 1])

    expected = compute_reference_score(table, fit.C, cv=LeaveOneOut(), scoring=scoring)
    assert max(fit.tuning.scores) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elasticnet"])
def test_selected_C_is_interior_and_fitted(table, penalty):
    options = {
        "target": "y",
        "features": ["a", "b", "kind", "site"],
        "categorical": "site",
        "penalty": penalty,
    }
    model = ogive.fit(table, **options)
    C, tuning = model.estimation.C, model.estimation.tuning
    assert min(tuning.Cs) < C < max(tuning.Cs)
    assert {len(path) for path in tuning.paths.values()} == {len(tuning.Cs)}
    np.testing.assert_allclose(model.coef, ogive.fit(table, **options, C=C).coef, rtol=1e-6, atol=1e-9)


def test_test_table_is_scored_and_selects_threshold(table, make_table):
    test = make_table(1)
    model = ogive.fit(table, **BASE_OPTIONS, test=test, recall=0.9)
    training, held_out = model.evaluations
    assert (training.scored_on, held_out.scored_on) == ("training", "test")
    assert held_out.roc_auc == pytest.approx(roc_auc_score(test["y"], model.predict_proba(test)[:, 1]))
    assert model.threshold < 0.5
    assert model.predict(test.filter(y=1)).mean() == pytest.approx(held_out.recall)
    assert held_out.recall >= 0.9


def test_training_rows_are_recognized_in_any_order(table, make_table):
    model = ogive.fit(table, **BASE_OPTIONS, weights="w", test=table.reverse())
    assert model.evaluations[1].scored_on == model.evaluate(table).scored_on == "training"
    other = model.evaluate(make_table(1).drop("w"))
    assert other.scored_on == "given"
    assert any("'w'" in note and "equally" in note for note in other.notes)


def test_validation_equals_manual_refit(table):
    table = table.with_columns(site=pl.int_range(pl.len()) % 3, a=pl.when(pl.col("w") > 1).then("a"))
    options = {"target": "y", "features": ["a", "note"], "text": "note", "C": 1}
    scores = ogive.fit(table, **options, validate=3, cluster="site").evaluations[1]
    losses = [
        ogive.fit(table.filter(pl.col("site") != k), **options).evaluate(table.filter(site=k)).log_loss
        for k in range(3)
    ]
    assert (scores.scored_on, scores.rows) == ("cross-validation", len(table))
    assert scores.log_loss == pytest.approx(np.mean(losses), rel=1e-6)


def test_validation_finds_no_signal_in_noise():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(200, 60))).with_columns(y=rng.integers(0, 2, 200))
    training, held_out = ogive.fit(table, target="y", validate=4).evaluations
    assert held_out.roc_auc < 0.62 < 0.75 < training.roc_auc


def test_grouped_folds_remove_duplicate_row_optimism():
    rng = np.random.default_rng(0)
    people = pl.DataFrame(rng.normal(size=(60, 80))).with_columns(y=np.arange(60) % 2, person=np.arange(60))
    visits = pl.concat([people] * 4)[rng.permutation(240)]
    ungrouped = ogive.fit(visits, target="y", penalty="ridge", exclude="person", validate=3)
    grouped = ogive.fit(visits, target="y", penalty="ridge", cluster="person", validate=3)
    assert grouped.evaluations[1].roc_auc < 0.7 < 0.9 < ungrouped.evaluations[1].roc_auc
    assert grouped.estimation.C < ungrouped.estimation.C / 10

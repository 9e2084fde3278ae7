from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit, softmax

import ogive
import ogive.deep as torch
from ogive.errors import InputError


def test_intervals_match_statsmodels(binary_model, penguins):
    X = sm.add_constant(binary_model.inputs(penguins))
    peer = sm.GLM((penguins["sex"] == "male").to_numpy(), X, sm.families.Binomial()).fit(tol=1e-13)
    expected = peer.get_prediction(X).summary_frame()[["mean", "mean_ci_lower", "mean_ci_upper"]].to_numpy().T
    actual = np.array(binary_model.predict_proba(penguins, intervals=True))
    np.testing.assert_allclose(actual[:, :, 1], expected, rtol=1e-6)
    np.testing.assert_allclose(actual[[0, 2, 1], :, 0], 1 - expected, rtol=1e-6)


def test_intervals_for_many_classes_match_finite_differences(multinomial_model, penguins):
    X = sm.add_constant(multinomial_model.inputs(penguins) - [2008, 0])
    peer = sm.MNLogit(penguins["species"].rank("dense").to_numpy(), X).fit(disp=0, tol=1e-12)

    def compute_log_odds(flat):
        return logit(softmax(np.c_[np.zeros(len(X)), X @ flat.reshape(2, -1).T], axis=1))

    flat = peer.params.ravel("F")
    gradients = (
        np.array([compute_log_odds(flat + step) - compute_log_odds(flat - step) for step in 1e-5 * np.eye(6)])
        / 2e-5
    )
    half_width = 1.959963985 * np.sqrt(np.einsum("aik,ab,bik->ik", gradients, peer.cov_params(), gradients))
    _, low, high = multinomial_model.predict_proba(penguins, intervals=True)
    np.testing.assert_allclose(
        [low, high],
        expit([compute_log_odds(flat) - half_width, compute_log_odds(flat) + half_width]),
        rtol=1e-4,
    )


def test_intervals_are_accurate_on_timestamps(penguins):
    unshifted = penguins.select("sex", time=pl.col("body_mass_g"))
    shifted = unshifted.with_columns(pl.col("time") + 1_700_000_000)
    actual, expected = (
        ogive.fit(t, target="sex").predict_proba(t, intervals=True) for t in (shifted, unshifted)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-7)


def test_a_penalised_model_refuses_intervals(penguins):
    with pytest.raises(InputError, match="intervals"):
        ogive.fit(penguins, target="sex", C=1).predict_proba(penguins, intervals=True)


def test_a_probability_at_the_threshold_is_negative(binary_model, penguins):
    row = penguins.head(1)
    probability = binary_model.predict_proba(row)[0, 1]
    assert binary_model.with_threshold(probability).predict(row) == ["female"]
    assert binary_model.with_threshold(np.nextafter(probability, 0)).predict(row) == ["male"]
    with pytest.raises(InputError, match="threshold"):
        binary_model.with_threshold(1.5)


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["no", "yes"], [-1, 1], [2, 10]])
def test_predictions_have_the_type_of_the_target(penguins, labels):
    table = penguins.select("body_mass_g", y=pl.Series(labels).gather((penguins["sex"] == "male").cast(int)))
    model = ogive.fit(table, target="y")
    predicted = model.predict(table)
    assert [type(label) for label in model.classes] == [type(label) for label in labels]
    assert model.classes == sorted(set(predicted.tolist())) == labels
    assert (predicted == table["y"].to_numpy()).mean() > 0.6


def test_small_probabilities_are_not_rounded_to_zero(binary_model, penguins):
    extreme = replace(binary_model, coef=np.r_[0 * binary_model.coef[:-1], [[100.0]]])
    assert extreme.predict_proba(penguins)[0, 0] == pytest.approx(np.exp(-100), rel=1e-12, abs=0)


def test_predictions_table_has_expected_columns(binary_model, multinomial_model, penguins):
    table = binary_model.predictions(penguins, keep=["island"], intervals=True)
    assert table.columns == ["island", "prediction", "probability", "low", "high"]
    assert table["island"].to_list() == penguins["island"].to_list()
    np.testing.assert_array_equal(table["probability"], binary_model.predict_proba(penguins)[:, 1])
    table = multinomial_model.predictions(penguins)
    assert table.columns == ["prediction", *(f"probability[{name}]" for name in multinomial_model.classes)]
    assert table["prediction"].to_list() == multinomial_model.predict(penguins).tolist()
    with pytest.raises(InputError, match="prediction"):
        multinomial_model.predictions(penguins.with_columns(prediction=0), keep=["prediction"])


def test_no_rows_give_no_predictions(binary_model, multinomial_model, penguins):
    assert binary_model.predict_proba(penguins.head(0), intervals=True).low.shape == (0, 2)
    assert multinomial_model.predict(penguins.head(0)).shape == (0,)
    assert binary_model.predictions(penguins.head(0)).columns == ["prediction", "probability"]
    with pytest.raises(InputError, match="no row"):
        binary_model.evaluate(penguins.head(0))


def test_an_unseen_level_is_the_average_level_and_is_counted(binary_model, penguins):
    row = penguins.head(1)
    with pytest.warns(ogive.OgiveWarning, match="species") as caught:
        unseen = binary_model.predict_proba(row.with_columns(species=pl.lit("Emperor")), intervals=True)
    per_row = binary_model.predict_proba(row.drop("species").join(penguins.select("species"), how="cross"))
    assert logit(unseen.probability[0, 1]) == pytest.approx(logit(per_row[:, 1]).mean())
    assert [warning.filename for warning in caught] == [__file__]


def test_the_network_is_the_same_model_at_the_same_optimum(binary_model, multinomial_model, penguins):
    layer = binary_model.to_network()
    logits = layer(torch.tensor(binary_model.inputs(penguins)))
    np.testing.assert_allclose(expit(logits.detach().numpy()), binary_model.predict_proba(penguins)[:, 1:])
    y = torch.tensor((penguins["sex"] == "male").to_numpy()[:, None].astype(float))
    torch.nn.functional.binary_cross_entropy_with_logits(logits, y).backward()
    assert np.abs(layer.weight.grad.numpy()).max() < 1e-7
    logits = multinomial_model.to_network()(torch.tensor(multinomial_model.inputs(penguins)))
    np.testing.assert_allclose(
        softmax(logits.detach().numpy(), axis=1), multinomial_model.predict_proba(penguins)
    )


def test_inputs_align_with_coef_when_a_category_precedes_numbers(binary_model, penguins):
    inputs = binary_model.inputs(penguins)
    log_odds = inputs @ binary_model.coef[:-1, 0] + binary_model.coef[-1, 0]
    np.testing.assert_allclose(expit(log_odds), binary_model.predict_proba(penguins)[:, 1])
    np.testing.assert_array_equal(
        inputs[:, binary_model.encoder.names.index("body_mass_g")], penguins["body_mass_g"]
    )


@pytest.mark.parametrize("missing", ["auto", "drop"])
def test_complete_case_model_scores_every_row_and_recognises_its_training_table(penguins, missing):
    table = penguins.select("sex", "species", penguins["body_mass_g"].clone().scatter([0, 5, 332], None))
    model = ogive.fit(table, target="sex", missing=missing)
    assert model.estimation.rows == 330
    with pytest.warns(ogive.OgiveWarning, match="body_mass_g"):
        assert len(model.predictions(table, intervals=True)) == 333
    evaluation = model.evaluate(table)
    assert (evaluation.rows, evaluation.scored_on) == (333, "training")
    assert model.evaluate(table[2:]).scored_on == "given"


@pytest.mark.parametrize("option", ["weights", "trials"])
def test_evaluate_skips_rows_that_the_fit_left_out_for_a_missing_count(option):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"x": rng.normal(size=200), "n": [None, 3, 2, 3] * 50, "y": rng.integers(2, size=200)}
    )
    model = ogive.fit(table, target="y", **{option: "n"})
    evaluation = model.evaluate(table)
    assert evaluation.log_loss == model.evaluate(table.drop_nulls()).log_loss
    assert any(note.startswith("50 of 200 rows") for note in evaluation.notes)

"""Pairwise coverage of the options: each fit is the requested optimum, or is rejected by name."""

import itertools
import json
import random

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.cli import run
from ogive.errors import InputError

AXES = {
    "target": [{"target": "y"}, {"target": "three"}],
    "penalty": [
        {},
        {"penalty": "none"},
        {"penalty": "firth"},
        {"penalty": "ridge"},
        {"C": 0.3, "standardize": False},
        {"penalty": "lasso", "C": 0.2},
        {"penalty": "lasso", "cv": 3},
        {"penalty": "elasticnet", "l1_ratio": 0.3, "C": 0.2, "penalty_factors": {"a": 0, "kind": 2}},
    ],
    "weights": [
        {},
        {"weights": "w"},
        {"weights": "w", "weight_kind": "sampling"},
        {"weights": "w", "class_weight": "balanced"},
    ],
    "offset": [{}, {}, {"offset": "shift"}],
    "bounds": [{}, {}, {"upper": {"a": 0.2}}],
    "missing": [{}, {"missing": "drop"}, {"missing": "indicate"}],
    "terms": [
        {"features": ["a", "kind", "b"]},
        {"formula": "~ a + kind + log(b + 100) + kind:w"},
        {"features": ["a", "kind", "note"], "text": ["note"]},
    ],
    "storage": [{"storage": kind} for kind in ("polars", "pandas", "csv", "parquet", "command")],
    "streaming": [{}, {}, {"memory": "150kB"}],
    "scoring": [{}, {}, {}, {"validate": 2}],
}


def generate_cases():
    """One case of each rejection, and a few valid ones that cover every pair of values in 1,000 draws."""
    rng, rejected, valid = random.Random(0), {}, []
    for _ in range(1000):
        choices = [rng.choice(values) for values in AXES.values()]
        options = {name: value for choice in choices for name, value in choice.items()}
        if causes := list_rejection_keywords(options):
            rejected[frozenset(causes)] = options
        else:
            valid.append((options, set(itertools.combinations(enumerate(map(str, choices)), 2))))
    yield from rejected.values()
    uncovered = set().union(*(pairs for _, pairs in valid))
    while uncovered:
        options, pairs = max(valid, key=lambda case: len(case[1] & uncovered))
        uncovered -= pairs
        yield options


def list_rejection_keywords(options):
    """The words of which the error must contain one; empty if the combination is valid."""
    is_multinomial, penalty = (
        options["target"] == "three",
        options.get("penalty", "ridge" if "C" in options else "auto"),
    )
    causes = {
        "offset": is_multinomial and "offset" in options,
        "firth": is_multinomial and penalty == "firth",
        "upper": "upper" in options and penalty == "firth",
    }
    return {word for word, applies in causes.items() if applies}


def format_flags(options):
    for name, value in options.items():
        if isinstance(value, dict):
            value = [f"{key}={number}" for key, number in value.items()]
        text = ",".join(value) if isinstance(value, list) else value
        yield f"--no-{name}" if value is False else f"--{name.replace('_', '-')}={text}"


def fit_from_storage(table, options, directory, capsys):
    storage = options.pop("storage")
    path = directory / f"table.{'parquet' if storage == 'parquet' else 'csv'}"
    (table.write_parquet if storage == "parquet" else table.write_csv)(path)
    if storage != "command":
        return ogive.fit({"polars": table, "pandas": table.to_pandas()}.get(storage, path), **options)
    status = run(["fit", str(path), "--json", f"--out={directory / 'model.json'}", *format_flags(options)])
    output = capsys.readouterr()
    assert "unexpectedly" not in output.err
    if status:
        raise InputError(output.err)
    model = ogive.load(directory / "model.json")
    assert json.loads(output.out) == model.summary().to_dict()
    return model


def assert_optimal(model, table, options):
    """The first-order conditions of the objective, computed from the options alone."""
    is_penalized = model.estimation.penalty not in ("none", "firth")
    if options.get("missing", "indicate" if is_penalized else "drop") == "drop":
        table = table.drop_nulls("a")
    assert model.estimation.rows == len(table)
    X = np.c_[np.ones(len(table)), model.inputs(table)[:, model.encoder.order]]
    terms = model.coefficients()["term"].unique(maintain_order=True).to_list()
    coef = model.coef[[-1, *model.encoder.order]]
    one_hot = table[options["target"]].to_numpy()[:, None] == np.array(model.classes)
    weights = table["w"].to_numpy().astype(float) if "weights" in options else np.ones(len(table))
    centred = X - weights @ X / weights.sum()
    is_number = [term in ("a", "b") or "log" in term or ":w" in term for term in terms]
    sd = np.sqrt(weights @ centred**2 / weights.sum())
    scales = np.where(is_number, sd, 1)[:, None] if options.get("standardize", True) else 1
    if "class_weight" in options:
        weights = weights * (one_hot @ (weights.sum() / one_hot.shape[1] / (weights @ one_hot)))
    scores = X @ coef + (table["shift"].to_numpy()[:, None] if "offset" in options else 0)
    scores = np.c_[0 * scores, scores] if one_hot.shape[1] == 2 else scores
    probability = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(table), probability, rtol=1e-9)
    assert model.estimation.log_likelihood == pytest.approx(weights @ np.log(probability[one_hot]))
    gradient = (X.T @ (weights[:, None] * (probability - one_hot)))[:, -coef.shape[1] :]

    fitted, lasso = model.estimation, 0 * coef
    assert fitted.penalty == options.get("penalty", "ridge" if {"C", "text"} & set(options) else "none")
    if fitted.penalty == "firth":
        if "weight_kind" in options:
            weights = weights / weights.mean()
            gradient = X.T @ (weights * (probability - one_hot)[:, 1])[:, None]
        curvature = weights * probability.prod(axis=1)
        leverage = curvature * np.sum(X.T * np.linalg.solve(X.T @ (curvature[:, None] * X), X.T), axis=0)
        gradient -= X.T @ (leverage * (0.5 - probability[:, 1]))[:, None]
    elif fitted.penalty != "none":
        ratio = {"ridge": 0, "lasso": 1}.get(fitted.penalty, options.get("l1_ratio"))
        factors = {"intercept": 0, **options.get("penalty_factors", {})}
        columns = [term if ":" in term else term.partition("[")[0] for term in terms]
        strength = np.array([[factors.get(column, 1)] for column in columns]) / options.get("C", fitted.C)
        gradient += strength * (1 - ratio) * scales**2 * coef
        lasso = lasso + strength * ratio * scales
    violation = np.where(coef == 0, np.maximum(np.abs(gradient) - lasso, 0), gradient + lasso * np.sign(coef))
    if "upper" in options:
        row = terms.index("a")
        assert (coef[row] <= 0.2).all()
        violation[row] = np.where(coef[row] == 0.2, np.maximum(violation[row], 0), violation[row])
    if model.baseline is not None:
        assert not coef[:, model.baseline].any()
        violation[:, model.baseline] = 0
    assert np.abs(violation / np.maximum(sd, 1)[:, None]).max() < 1e-5


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
@pytest.mark.parametrize(
    "options", list(generate_cases()), ids=lambda options: " ".join(format_flags(options))
)
def test_fit_is_optimal_or_rejected_by_name(options, table, tmp_path, capsys):
    table = table.with_columns(a=pl.when(pl.col("site") > 2).then("a"))
    options, causes = dict(options), list_rejection_keywords(options)
    if "formula" in options:
        options["formula"] = options["target"] + options["formula"]
    if causes:
        with pytest.raises(InputError, match="|".join(causes)):
            fit_from_storage(table, options, tmp_path, capsys)
    else:
        model = fit_from_storage(table, options, tmp_path, capsys)
        assert_optimal(model, table, options)
        assert len(model.evaluations) == 1 + ("validate" in options)

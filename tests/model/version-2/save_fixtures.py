"""Save a version 2 file of each kind of model, with its predictions.

A file that exists is never replaced: every later release must open it as it is. To add a kind, add its
options here and run this script.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import ogive

DIRECTORY = Path(__file__).parent
TRAINING_FILES = {"libsvm": "../version-1/rows.libsvm", "locale": "../version-1/locale.csv"}
BASE = {"target": "y", "features": ["x", "kind"]}
FIT_OPTIONS = {
    "maximum-likelihood": {**BASE, "weights": "n", "offset": "shift", "cluster": "site", "recall": 0.9},
    "firth": {**BASE, "penalty": "firth", "missing": "indicate"},
    "grouped-counts": {"formula": "cbind(events, n - events) ~ x - 1", "intervals": "profile"},
    "multinomial": {**BASE, "target": "three", "baseline": {"three": 2}},
    "elastic-net": {**BASE, "target": "three", "penalty": "elasticnet", "validate": 2},
    "gradient-descent": {**BASE, "solver": "gd", "epochs": 5},
    "text": {"target": "y", "features": ["x", "note"], "text": "note", "class_weight": "balanced"},
    "array": {"target": "y", "features": ["embedding"]},
    "libsvm": {"C": 1.0},
    "locale": {"target": "paid", "C": 1.0},
    "formula": {"formula": "y ~ kind * shift + log(n) + poly(site, 2) + bs(x, df=4)"},
    "regression-splines": {"formula": "y ~ ns(x, 2) + rcs(shift, 3) + cut(n, 2) + I(kind == 'north')"},
    "empty-cell": {"formula": "y ~ kind * shop"},
    "probit": {**BASE, "link": "probit"},
    "cloglog": {**BASE, "link": "cloglog"},
    "ordinal": {**BASE, "target": "three", "family": "ordinal"},
    "survey": {**BASE, "weights": "n", "survey_strata": "shop", "cluster": "site"},
    "conditional": {**BASE, "strata": "site"},
    "fixed-effects": {**BASE, "fixed_effects": ["site"]},
    "random-intercepts": {**BASE, "random_intercepts": ["site"]},
    "crossed-intercepts": {**BASE, "random_intercepts": ["site", "shop"]},
    "splines": {**BASE, "splines": "auto", "min_level_count": 60},
    "bins": {**BASE, "bins": "auto", "monotone": "auto", "validate_by": "day"},
    "bootstrap": {**BASE, "validate": "bootstrap"},
}


def get_table_path(name):
    return DIRECTORY / TRAINING_FILES.get(name, "rows.jsonl")


def simulate_table(row_count=240):
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=row_count).round(2), rng.integers(12, size=row_count)
    kind = rng.choice(["north", "south", "été"], row_count, p=[0.45, 0.35, 0.2])
    shop = np.where(kind == "été", "a", rng.choice(["a", "b"], row_count))
    latent = x + (kind == "south") + rng.normal(size=12)[site] + rng.logistic(size=row_count)
    trial_counts = rng.integers(1, 6, row_count)
    columns = {
        "y": np.where(latent > 0, "yes", "no"),
        "three": np.digitize(latent, [-0.5, 1.5]),
        "events": rng.binomial(trial_counts, 1 / (1 + np.exp(-x))),
        "n": trial_counts,
        "x": pl.Series(np.where(np.arange(row_count) % 40 == 2, np.nan, x), nan_to_null=True),
        "kind": kind,
        "shop": shop,
        "site": site,
        "shift": rng.random(row_count).round(2),
        "day": np.datetime64("2024-01-01") + rng.integers(365, size=row_count),
        "note": [" ".join(rng.choice(["good", "poor", "film", "好吃"], 3)) for _ in range(row_count)],
        "embedding": np.column_stack([x, rng.random(row_count).round(2)]),
    }
    return pl.DataFrame(columns)


def main():
    warnings.simplefilter("ignore", ogive.OgiveWarning)
    if not get_table_path("").exists():
        simulate_table().write_ndjson(get_table_path(""))
    index_path = DIRECTORY / "predictions.json"
    index = json.loads(index_path.read_bytes()) if index_path.exists() else {}
    for name, options in FIT_OPTIONS.items():
        if not (path := DIRECTORY / f"{name}.json").exists():
            table_path = get_table_path(name)
            model = ogive.fit(table_path, **options)
            model.save(path)
            predictions = model.predictions(table_path, intervals=model.uncertainty is not None).head(8)
            table_name = table_path.relative_to(DIRECTORY).as_posix()
            index[name] = {"table": table_name, "predictions": predictions.to_dict(as_series=False)}
            index_path.write_text(json.dumps(index, sort_keys=False) + "\n")


if __name__ == "__main__":
    main()

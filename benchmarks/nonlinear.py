"""Splines against gradient boosting, and bins against optbinning: held-out scores and the time of a fit.

    python benchmarks/nonlinear.py DIRECTORY [--peer-python PATH] [--splits 5] [--only splines|bins]

DIRECTORY holds UCI_Credit_Card.csv.gz, adult.data.gz and Telco-Customer-Churn.csv.gz. PATH is a Python that
has optbinning, pandas and this file's other imports; it needs no Ogive. Each contestant fits the same pandas
frames. Scores are means over random 80/20 splits, and times are medians, after one untimed fit.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

ADULT_COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country y"
)


def read_tables(directory):
    """Each table, with a 0/1 target `y` and its labels as categories."""
    credit = pd.read_csv(directory / "UCI_Credit_Card.csv.gz").drop(columns="ID")
    credit["y"] = credit.pop("default_payment_next_month")
    adult = pd.read_csv(
        directory / "adult.data.gz", names=ADULT_COLUMNS.split(), skipinitialspace=True, na_values="?"
    )
    adult["y"] = (adult["y"] == ">50K").astype(int)
    telco = pd.read_csv(directory / "Telco-Customer-Churn.csv.gz", na_values=" ").drop(columns="customerID")
    telco["y"] = (telco.pop("Churn") == "Yes").astype(int)
    tables = {"credit": credit, "adult": adult, "telco": telco}
    return {name: t.astype(dict.fromkeys(list_label_columns(t), "category")) for name, t in tables.items()}


def list_label_columns(table):
    return list(table.select_dtypes(exclude="number"))


def fit_ogive(train, **options):
    import ogive

    return ogive.fit(train, target="y", **options).predict_proba


def fit_boosting(train):
    from sklearn.ensemble import HistGradientBoostingClassifier

    return (
        HistGradientBoostingClassifier(random_state=0).fit(train.drop(columns="y"), train["y"]).predict_proba
    )


def fit_optbinning(train):
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    X = train.drop(columns="y")
    process = BinningProcess(list(X), categorical_variables=list_label_columns(X))
    scorecard = Scorecard(process, LogisticRegression(max_iter=1000))
    return scorecard.fit(X, train["y"], metric_missing="empirical").predict_proba


CONTESTANTS = {
    "splines": {
        "linear": partial(fit_ogive, missing="indicate"),
        "splines": partial(fit_ogive, splines="auto"),
        "boosting": fit_boosting,
    },
    "bins": {
        "bins": partial(fit_ogive, bins="auto"),
        "monotone bins": partial(fit_ogive, bins="auto", monotone="auto"),
    },
    "peer": {"optbinning": fit_optbinning},
}


def measure_contestant(fit, table, split_count):
    """The mean held-out log loss and ROC AUC, and the median seconds of a fit."""
    fit(table.head(2000))
    results = []
    for seed in range(split_count):
        train, test = train_test_split(table, test_size=0.2, random_state=seed, stratify=table["y"])
        start = time.perf_counter()
        predict_proba = fit(train)
        seconds = time.perf_counter() - start
        probability = predict_proba(test.drop(columns="y"))[:, 1]
        results.append((log_loss(test["y"], probability), roc_auc_score(test["y"], probability), seconds))
    losses, aucs, times = np.transpose(results)
    return {
        "log_loss": round(losses.mean(), 4),
        "roc_auc": round(aucs.mean(), 4),
        "s": round(np.median(times), 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--peer-python")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--only", choices=CONTESTANTS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, table in read_tables(arguments.directory).items():
        for group in [arguments.only] if arguments.only else ["splines", "bins"]:
            for contestant, fit in CONTESTANTS[group].items():
                result = measure_contestant(fit, table, arguments.splits)
                print(f"{name:7} {contestant:14} {json.dumps(result)}", flush=True)
    if arguments.peer_python:
        peer_arguments = [arguments.directory, "--only=peer", f"--splits={arguments.splits}"]
        subprocess.run([arguments.peer_python, sys.argv[0], *peer_arguments], check=True)


if __name__ == "__main__":
    main()

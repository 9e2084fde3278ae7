"""Held-out accuracy and fitting time of Ogive's text defaults, beside tuned scikit-learn pipelines.

    OGIVE_DATA=path/to/data python benchmarks/text_accuracy.py [--splits N] [NAME ...]

The peer tries word and character n-grams and five values of C, and picks by cross-validation on the training
rows. Its vocabulary is learnt once for each kind of n-gram, which spares it the cost of a full grid search.
"""

import argparse
import gzip
import os
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split

import ogive

ENGLISH = [{"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2}]
CHINESE = [{"analyzer": "char", "ngram_range": (1, n), "min_df": 2} for n in (2, 3)]


def lines(path):
    return gzip.decompress(path.read_bytes()).decode().rstrip("\n").split("\n")


def corpora(files):
    """Each corpus as a frame of `label` and `text`, with the n-grams that the peer tries on it."""
    sms = [line.split("\t", 1) for line in lines(files / "SMSSpamCollection.gz")]
    reviews = [(label, line) for label in ("pos", "neg") for line in lines(files / f"rt-polarity.{label}.gz")]
    for name, rows in (("SMS spam", sms), ("rt-polarity", reviews)):
        yield name, pl.DataFrame(rows, schema=["label", "text"], orient="row"), ENGLISH
    for name in ("waimai_10k", "ChnSentiCorp_htl_all"):
        frame = pl.read_csv(files / f"{name}.csv.gz")
        yield name, frame.select("label", text=pl.col("review").fill_null("")), CHINESE


def tuned_peer(train, test, candidates):
    """The predictions of the best pipeline."""
    searches = []
    for options in candidates:
        vectoriser = TfidfVectorizer(sublinear_tf=True, **options)
        model = LogisticRegression(solver="liblinear", dual=True, tol=0.01, max_iter=5000, random_state=0)
        search = GridSearchCV(model, {"alpha": [1 / C for C in (1, 3, 10, 30, 100)]}, cv=5)
        searches.append((search.fit(vectoriser.fit_transform(train["text"]), train["label"]), vectoriser))
    search, vectoriser = max(searches, key=lambda pair: pair[0].best_score_)
    return search.predict(vectoriser.transform(test["text"]))


def defaults(train, test, candidates):
    return ogive.fit(train, target="label").predict(test)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="run only the corpora whose names start with these")
    parser.add_argument("--splits", type=int, default=1, help="random 80/20 splits to average over")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", category=FutureWarning, module="sklearn")  # liblinear is deprecated.
    print(
        "| Corpus | Ogive | scikit-learn, tuned | Ogive, time | scikit-learn, time |\n|---|---|---|---|---|"
    )
    for name, frame, candidates in corpora(Path(os.environ["OGIVE_DATA"]) / "files"):
        if not name.startswith(tuple(arguments.names) or ""):
            continue
        defaults(frame.sample(300, seed=0), frame.head(1), candidates)  # Loads the compiled kernels.
        results = {defaults: [], tuned_peer: []}
        for seed in range(arguments.splits):
            rows = train_test_split(
                np.arange(len(frame)), test_size=0.2, stratify=frame["label"], random_state=seed
            )
            train, test = (frame[part] for part in rows)
            for method, found in results.items():
                start = time.perf_counter()
                predicted = method(train, test, candidates)
                found.append((np.mean(predicted == test["label"].to_numpy()), time.perf_counter() - start))
        (ours, our_time), (peer, peer_time) = (np.mean(found, axis=0) for found in results.values())
        print(f"| {name} | {ours:.2%} | {peer:.2%} | {our_time:.1f} s | {peer_time:.1f} s |", flush=True)


if __name__ == "__main__":
    main()

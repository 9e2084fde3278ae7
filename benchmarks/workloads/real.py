"""Problems on public data. The optimiser is not tuned on those marked "held out"."""

import gzip
import tarfile

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .registry import Problem, get_data_path, register


def _read_table(name, target, **options):
    table = pd.read_csv(get_data_path(name), **options)
    return table, np.unique(table.pop(target), return_inverse=True)[1]


def _encode_dense(table):
    return np.ascontiguousarray(pd.get_dummies(table).to_numpy(float))


def _standardize(table):
    return np.ascontiguousarray(StandardScaler().fit_transform(table))


@register("tuned")
def load_higgs(rng):
    table, y = _read_table("higgs_7500.tsv.gz", 0, sep="\t", header=None)
    return Problem(_encode_dense(table), y)


@register("tuned")
def load_adult(rng):
    table, y = _read_table("adult.data.gz", 14, header=None, skipinitialspace=True)
    return Problem(_encode_dense(table), y)


@register("tuned")
def load_covtype_binary(rng):
    table, y = _read_table("covtype.csv.gz", "Cover_Type")
    return Problem(_encode_dense(table), (y == 1).astype(int))


@register("tuned")
def load_amazon(rng):
    table, y = _read_table("amazon_access.csv.gz", "ACTION")
    return Problem(OneHotEncoder().fit_transform(table), y, C=3.0)


@register("tuned")
def load_amazon_l1(rng):
    return load_amazon(rng)._replace(C=1.0, l1_ratio=1.0)


@register("tuned")
def load_flights(rng):
    table = pd.read_csv(get_data_path("flights.csv.gz")).dropna(subset="arr_delay")
    table["date"] = table.month * 32 + table.day
    levels = OneHotEncoder().fit_transform(table[["date", "hour", "carrier", "origin", "dest", "tailnum"]])
    X = sp.hstack([levels, _standardize(table[["distance"]])]).tocsr()
    return Problem(X, (table.arr_delay > 15).to_numpy(int))


@register("tuned")
def load_diabetes(rng):
    table, y = _read_table("diabetes_130.csv.gz", "readmitted", keep_default_na=False, low_memory=False)
    table = table.iloc[:, 2:]
    numeric = [name for name in table if table[name].dtype.kind == "i" and not name.endswith("_id")]
    indicators = OneHotEncoder().fit_transform(table.drop(columns=numeric).astype(str))
    return Problem(sp.hstack([indicators, _standardize(table[numeric])]).tocsr(), (y == 0).astype(int))


@register("tuned")
def load_reviews(rng):
    with tarfile.open(get_data_path("review_polarity.tar.gz")) as tar:
        texts = {m.name: tar.extractfile(m).read().decode("latin-1") for m in tar if m.name.endswith(".txt")}
    X = TfidfVectorizer(ngram_range=(1, 2), min_df=2).fit_transform(texts.values())
    return Problem(X, np.array(["/pos/" in name for name in texts], int), C=10.0)


@register("tuned")
def load_letter(rng):
    table, y = _read_table("letter.tsv.gz", "target", sep="\t")
    return Problem(_standardize(table), y)


@register("tuned")
def load_mnist(rng):
    table, y = _read_table("mnist_5k.csv.gz", 784, header=None)
    return Problem(_encode_dense(table) / 255, y)


@register("tuned")
def load_newsgroups(rng):
    table, y = _read_table("20newsgroups.csv.gz", "group")
    return Problem(TfidfVectorizer(sublinear_tf=True).fit_transform(table.text), y, C=10.0)


@register("tuned")
def load_covtype(rng):
    table, y = _read_table("covtype.csv.gz", "Cover_Type")
    return Problem(_standardize(table), y)


@register("held out")
def load_spambase(rng):
    table, y = _read_table("spambase.data.gz", 57, header=None)
    return Problem(_standardize(table), y)


@register("held out")
def load_mammography(rng):
    table, y = _read_table("mammography.csv.gz", 6, header=None)
    return Problem(_encode_dense(table), y)


@register("held out")
def load_bank(rng):
    table, y = _read_table("bank-additional-full.csv.gz", "y", sep=";")
    return Problem(_encode_dense(table), y)


@register("held out")
def load_credit_card(rng):
    table, y = _read_table("UCI_Credit_Card.csv.gz", "default_payment_next_month")
    return Problem(_standardize(table.drop(columns="ID")), y)


@register("held out")
def load_a1a(rng):
    X, y = load_svmlight_file(get_data_path("a1a.t.gz"))
    return Problem(sp.csr_matrix(X.toarray()), (y > 0).astype(int))


@register("held out")
def load_golub_l1(rng):
    table, y = _read_table("golub.csv.gz", "class")
    return Problem(_encode_dense(table), y, l1_ratio=1.0)


@register("held out")
def load_sentences(rng):
    groups = []
    for label in ("neg", "pos"):
        with gzip.open(get_data_path(f"rt-polarity.{label}.gz"), "rt", encoding="utf-8") as file:
            groups.append(file.readlines())
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(groups[0] + groups[1])
    return Problem(X, np.repeat([0, 1], list(map(len, groups))), C=10.0)


@register("held out")
def load_hotels_l1(rng):
    table, y = _read_table("ChnSentiCorp_htl_all.csv.gz", "label")
    X = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), min_df=2).fit_transform(table.review.fillna(""))
    return Problem(X, y, C=10.0, l1_ratio=1.0)


@register("held out")
def load_insteval(rng):
    table, y = _read_table("insteval.csv.gz", "y")
    return Problem(OneHotEncoder().fit_transform(table), y)


@register("held out")
def load_loan_grade(rng):
    table, y = _read_table("lending_club.csv.gz", "grade")
    numbers = table.select_dtypes("number").drop(columns="interest_rate").dropna(axis=1)
    categories = table[["state", "homeownership", "verified_income", "loan_purpose"]]
    return Problem(np.hstack([_standardize(numbers), _encode_dense(categories)]), y)

"""Text columns, against scikit-learn's TF-IDF on n-grams counted in plain Python."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from ogive.preprocessing import Spec, fit_encoder, open_table
from ogive.preprocessing.columns import ngrams, text


def list_ngrams(document):
    words = document.split()
    pairs = [f"{a} {b}" for a, b in zip(words, words[1:])]
    stems = [f"{word[:5]}*" for word in words if re.match("[a-z]{5}", word)]
    return words + pairs + stems + [f"<{len(word)}-digit>" for word in words if word.isdigit()]


def test_weights_match_scikit_learn(encoded, customers):
    documents = customers["remark"].to_list()
    counts = Counter(gram for document in documents for gram in set(list_ngrams(document)))
    vocabulary = [gram for gram, count in counts.items() if count > 1]
    peer = TfidfVectorizer(analyzer=list_ngrams, vocabulary=vocabulary, sublinear_tf=True).fit(documents)
    encoding = encoded(customers["remark", "y"])
    assert "Read 'remark' as free text" in encoding.notes
    assert set(encoding.names) == {f"remark[{gram}]" for gram in vocabulary}
    columns = [encoding.names.index(f"remark[{gram}]") for gram in vocabulary]
    np.testing.assert_allclose(encoding.X[:, columns], peer.transform(documents).toarray())
    new = ["good good unheard servicing", "", "1999"]
    np.testing.assert_allclose(
        encoding.design({"remark": new}).toarray()[:, columns], peer.transform(new).toarray()
    )


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("很好吃!", {"很", "好", "吃", "!", "很好", "好吃", "吃!", "很好吃"}),
        ("wifi快", {"wifi", "快", "wifi 快"}),
        ("DON’T ＧＯ", {"don't", "go", "don't go"}),
        ("ดีมาก", {"ด", "ี", "ม", "า", "ก", "ดี", "ีม", "มา", "าก", "ดีม", "ีมา", "มาก"}),
        ("अच्छा", {"अच्छा", "अच्छा*"}),
    ],
)
def test_scripts(document, expected, encoded):
    encoding = encoded({"t": [document, document, None], "y": [0, 1, 1]}, text=["t"])
    assert set(encoding.names) == {f"t[{gram}]" for gram in expected}
    np.testing.assert_allclose(np.linalg.norm(encoding.X, axis=1), [1, 1, 0])


def test_counts_do_not_depend_on_blocks(monkeypatch):
    monkeypatch.setattr(ngrams, "_BLOCK_TOKEN_COUNT", 7)
    monkeypatch.setattr(ngrams, "_MAX_CHUNK_ROWS", 3)
    rng, words = np.random.default_rng(0), ["a", "b", "words", "wordsmith", "12", "345"]
    documents = [
        "".join(rng.choice(words) + rng.choice([" ", "\n", "\t", "  "]) for _ in range(length))
        for length in [0, 0, *rng.integers(0, 20, 40), 1, 0]
    ]
    distinct, counts = ngrams.count_ngrams(pl.Series(documents))
    for document, start, stop in zip(documents, counts.indptr[:-1], counts.indptr[1:], strict=True):
        actual = dict(zip(distinct["gram"].gather(counts.indices[start:stop]), counts.values[start:stop]))
        assert actual == Counter(list_ngrams(document))


@pytest.mark.parametrize("class_count", [1, 3, 200])
def test_linear_predictor_equals_the_dense_product(class_count, encoded, customers):
    design = encoded(customers, text=["remark"]).examples.design
    coef = np.random.default_rng(0).normal(size=(design.shape[1] + 1, class_count))
    np.testing.assert_allclose(design.compute_linear_predictor(coef), design.toarray() @ coef[:-1] + coef[-1])


def test_text_mixes_with_other_columns(encoded, customers):
    encoding = encoded(customers, text=["remark"])
    design, kinds = encoding.examples.design, encoding.encoder.kinds
    np.testing.assert_array_equal(design.sparse.toarray(), design.toarray()[:, kinds == "word"])
    assert design.sparse.has_canonical_format
    assert set(kinds) == {"number", "missing", "word", "level"}


def test_fold_is_fitted_on_its_rows_only(encoded, customers):
    table, rows = open_table(customers["remark", "y"]), np.arange(0, 150, 2)
    fold = fit_encoder(table.read().take(rows), Spec("y"), table.source_format).encoder
    assert fold == encoded(customers["remark", "y"][rows]).encoder


def test_vocabulary_keeps_the_most_frequent_terms(encoded, monkeypatch):
    monkeypatch.setattr(text, "MAX_VOCABULARY", 2)
    assert encoded({"t": ["a", "a", "b", "b", "c"], "y": [0, 1, 0, 1, 1]}, text=["t"]).names == [
        "t[a]",
        "t[b]",
    ]

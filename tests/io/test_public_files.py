"""Public data sets, as their publishers saved them."""

import pytest

from ogive.preprocessing import Spec, fit_encoder, open_table

FILES = [
    # File, target, rows that count, terms (None for text).
    ("spector.csv", "GRADE", 32, 3),
    ("SAheart.data", "chd", 462, 9),
    ("titanic_train.csv", "Survived", 891, 10),
    ("SpaceShuttle.csv", "Fail", 23, 4),
    ("hsbdemo.csv", "prog", 200, 13),
    ("pima-indians-diabetes.csv", "column_9", 768, 8),
    ("adult.data.gz", "column_15", 32561, 100),
    ("bank-additional-full.csv.gz", "y", 41188, 53),
    ("Telco-Customer-Churn.csv.gz", "Churn", 7043, 31),
    ("UCI_Credit_Card.csv.gz", "default_payment_next_month", 30000, 23),
    ("mammography.csv.gz", "column_7", 11183, 6),
    ("golub.csv.gz", "class", 38, 3051),
    ("mnist_5k.csv.gz", "column_785", 5000, 784 - 121),
    ("heart_scale", None, 270, 13),
    ("a1a.t.gz", None, 30956, 123),
    ("SMSSpamCollection.gz", "column_1", 5574, None),
    ("spam.csv.gz", "v1", 5572, None),
    ("waimai_10k.csv.gz", "label", 11987, None),
]


def fit_file_encoder(path, target):
    table = open_table(path, None, Spec(target))
    return fit_encoder(table.read(), Spec(target), table.source_format)


@pytest.mark.parametrize(("name", "target", "rows", "terms"), FILES)
def test_file_needs_no_option(name, target, rows, terms, data_dir):
    result = fit_file_encoder(data_dir / "files" / name, target)
    assert result.row_count == rows
    assert len(result.encoder.names) == terms if terms else set(result.encoder.kinds) == {"word"}


@pytest.mark.parametrize(
    ("train", "test", "target", "rows", "positive"),
    [("adult.data.gz", "adult.test.gz", "column_15", 16281, 3846), ("a1a", "a1a.t.gz", None, 30956, 7446)],
)
def test_published_test_file_is_scored(train, test, target, rows, positive, data_dir):
    encoder = fit_file_encoder(data_dir / "files" / train, target).encoder
    examples = encoder.encode_examples(encoder.open_table(data_dir / "files" / test, outcome=True).read())
    assert (len(examples.y), examples.y.sum(), examples.design.warnings) == (rows, positive, [])

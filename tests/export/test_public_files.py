"""Models of real files give the same probabilities on those files' raw cells."""

import polars as pl
import pytest

import ogive

ADULT_COLUMNS = [f"column_{number}" for number in range(1, 16)]
FILES = {
    # A blank is a single space, so databases import TotalCharges as text.
    "Telco-Customer-Churn.csv.gz": ({"target": "Churn", "splines": "auto"}, {}),
    # Each label starts with a space, and "?" is missing.
    "adult.data.gz": (
        {"target": "column_15", "bins": "auto"},
        {"has_header": False, "new_columns": ADULT_COLUMNS},
    ),
    "titanic_train.csv": ({"target": "Pclass", "features": ["Sex", "Age", "Embarked", "Cabin"], "C": 1}, {}),
}


@pytest.fixture(scope="module", params=FILES)
def model_and_rows(request, data_dir):
    options, read_options = FILES[request.param]
    rows = pl.read_csv(data_dir / "files" / request.param, infer_schema_length=None, **read_options)
    if "TotalCharges" in rows.columns:
        rows = rows.sort("TotalCharges")
    return ogive.fit(rows.head(3000), **options), rows.head(300)


def test_public_file_carries_over(assert_same_probabilities, model_and_rows):
    assert_same_probabilities(*model_and_rows)

"""A pytest plugin that runs scikit-learn's own tests on Ogive's classes.

PYTHONPATH=tests/peers pytest -p drop_in --pyargs sklearn.linear_model.tests.test_logistic
"""

from pathlib import Path

import sklearn.linear_model

import ogive

# The test functions that depend on none of scikit-learn's internals.
PORTABLE_TESTS = set(Path(__file__).with_name("scikit_learn_tests.txt").read_text().split())

sklearn.linear_model.LogisticRegression = ogive.LogisticRegression
sklearn.linear_model.LogisticRegressionCV = ogive.LogisticRegressionCV


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.originalname in PORTABLE_TESTS]
    assert {item.originalname for item in items} == PORTABLE_TESTS, (
        "scikit-learn has renamed or dropped a test"
    )
    assert all(item.module.LogisticRegression is ogive.LogisticRegression for item in items)

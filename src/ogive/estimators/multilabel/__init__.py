"""Independent binary models for many labels."""

from ogive.estimators.multilabel.estimator import MultiLabelLogisticRegression

__all__ = ["MultiLabelLogisticRegression"]
